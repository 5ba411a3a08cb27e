"""The functions that read one item or attribute, or only the keys of a dictionary."""

from functools import partial, reduce

from bactrian.interpreter.analysis.places import NO_SITE, Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.monitor.calls import summary
from bactrian.interpreter.monitor.control_flow import Monitor, constant
from bactrian.interpreter.monitor.iteration import pack
from bactrian.interpreter.monitor.native_calls import native_call
from bactrian.interpreter.monitor.reads import get_attribute, get_item
from bactrian.interpreter.objects import NOTHING
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.mappings import DictView
from bactrian.interpreter.values.sets import AnySet


@summary("dict.get", range(2, 4), dict)
def look_up(m: Monitor, site: Site, entry: Entry, container: Value, key: Operand, default: Operand = NOTHING) -> Value:
    target, (name, label) = container[0], key
    if type(name) not in ATOMS:
        label = m.whole(key)
    if m.guards and label is not CLEAN:
        m.guard(label)
    if id(target) in m.heap.notes and (held := m.heap.slot(target, name)) is not label:
        label = join(label, held)
    if name in target:
        return target[name], label
    return default[0], label if default[1] is CLEAN else join(label, default[1])


@summary("in, not in", range(2, 3), object, dict | AnySet | DictView | range)
def _contains(m: Monitor, site: Site, entry: Entry, item: Value, container: Value) -> Value | None:
    target = container[0]
    if (type(target) is DictView and target.kind != "keys") or (type(target) is range and type(item[0]) is not int):
        return None
    m.guard(label := m.whole(item))
    return entry.run(item[0], target), join(label, m.heap.outline(target))


@summary("dict.keys, dict.values, dict.items", range(1, 2), dict)
def _view(m: Monitor, site: Site, entry: Entry, container: Value) -> Value:
    return entry.run(container[0]), CLEAN


@summary("set, frozenset", range(1, 2), dict)
@summary("str.join", range(2, 3), str, dict)
def _over_keys(m: Monitor, site: Site, entry: Entry, *arguments: Value) -> Value:
    """Going through a dictionary, the last argument, reads none of its values."""
    return native_call(m, site, entry, [*arguments[:-1], constant(DictView(arguments[-1][0], "keys"))])


@summary("getattr", range(2, 4), object, str)
def _getattr(m: Monitor, site: Site, entry: Entry, owner: Value, name: Value, *default: Operand) -> Operand:
    try:
        return get_attribute(m, owner, name[0])
    except AttributeError:
        if default:
            return default[0]
        raise


@summary("operator.attrgetter()", range(1, 2), object)
def _attributes(m: Monitor, site: Site, getter: Entry, owner: Value) -> Value:
    found = [reduce(partial(get_attribute, m), path.split("."), owner) for path in getter.bound]
    return found[0] if len(found) == 1 else pack(m, found, CLEAN)


@summary("operator.itemgetter()", range(1, 2), dict | list | tuple)
def _items(m: Monitor, site: Site, getter: Entry, container: Value) -> Value:
    found = [get_item(m, NO_SITE, container, constant(key)) for key in getter.bound]
    return found[0] if len(found) == 1 else pack(m, found, CLEAN)
