"""Sorting and choosing. The keys decide the order, and each item keeps its own label."""

from typing import Any

from bactrian.interpreter.analysis.places import NO_SITE, Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Label, Value, join, join_all
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.memory import TIMED
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.calls import call, summary
from bactrian.interpreter.monitor.containers import sequence
from bactrian.interpreter.monitor.control_flow import Monitor, raised
from bactrian.interpreter.monitor.iteration import collect, iterate, metered, pack
from bactrian.interpreter.objects import NOTHING
from bactrian.interpreter.values.from_host import ATOMS


def _keyed(m: Monitor, site: Site, iterable: Operand, key: Operand) -> tuple[list[Operand], list[Any], Label]:
    """The items, their keys, and the label of all that decides how they compare."""
    walk, items, keys, compared = iterate(m, site, iterable), [], [], dict[Label, None]()
    absorbs = fast_paths.ENABLED and not (site.effects or site.calls_tools)
    for item in metered(m, walk):
        if key[0] is None:
            target, label = item
        elif absorbs:  # INVARIANT absorbed; the key function gives nothing but its result.
            target, label = call(m, site, key, ((item[0], CLEAN) if item[1] is walk.label else item,))
        else:
            target, label = call(m, site, raised(key, walk.label), (item,))
        items.append(item)
        keys.append(target)
        compared[label] = None
    m.taint(site.effects, walk.label)  # With no items, it still decided that the key was not called.
    return items, keys, _compare(m, (keys, join_all([walk.label, *compared])))


def _compare(m: Monitor, keys: Value) -> Label:
    """Before keys are compared. Much of that is followed by a look at the clock."""
    inside, size = m.heap.measure(keys[0])
    m.guard(label := join(keys[1], inside))
    if size > TIMED:
        m.meter.check_soon()
    return label


@summary("sorted", range(1, 2), object, options=("key", "reverse"))
def _sorted(
    m: Monitor, site: Site, entry: Entry, iterable: Value, key: Operand = NOTHING, reverse: Operand = (False, CLEAN)
) -> Value:
    snapshot = sequence(m, NO_SITE, tuple, *collect(m, site, iterable))
    if key[0] is None:  # The order depends on all of every item.
        label = _compare(m, snapshot)
        ordered, labels = sorted(snapshot[0], reverse=reverse[0]), []
    else:
        items, keys, label = _keyed(m, site, snapshot, key)
        order = sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse[0])
        ordered, labels = [items[index][0] for index in order], [items[index][1] for index in order]
    m.meter.spend(8)
    return sequence(m, site, list, ordered, labels, label)


@summary("list.sort", range(1, 2), list, options=("key", "reverse"))
def _sort(m: Monitor, site: Site, entry: Entry, container: Value, **options: Operand) -> Value:
    ordered, label = _sorted(m, site, entry, container, **options)
    note = m.writable(site, container[0])
    container[0][:] = ordered
    note.slots = dict(m.heap.note(ordered).slots)
    note.mark(label)
    return NOTHING


@summary("min, max", range(1, 256), object, options=("key",), keywords=("default",))
def _extreme(
    m: Monitor, site: Site, entry: Entry, *given: Operand, key: Operand = NOTHING, **default: Operand
) -> Operand | None:
    if len(given) > 1 and (default or (key is NOTHING and {type(each[0]) for each in given} <= ATOMS)):
        return None
    items, keys, label = _keyed(m, site, given[0] if len(given) == 1 else pack(m, given, CLEAN), key)
    found = default["default"] if default and not items else items[entry.run(range(len(keys)), key=keys.__getitem__)]
    m.meter.spend(8)
    return raised(found, label)
