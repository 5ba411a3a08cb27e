"""Reading one item or attribute. The result joins the reference, the key and that one slot, but never its siblings."""

from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.library.entry import Method
from bactrian.interpreter.library.operators import GET_ITEM
from bactrian.interpreter.monitor.calls import call, rule_for
from bactrian.interpreter.monitor.containers import Arguments, item_labels, sequence
from bactrian.interpreter.monitor.control_flow import Monitor, constant
from bactrian.interpreter.monitor.native_calls import native_call
from bactrian.interpreter.monitor.writes import set_item
from bactrian.interpreter.objects import Expression, Frame
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.mappings import DefaultDict
from bactrian.interpreter.values.records import Declared, Record, Row, field_names

_CONTAINERS = (dict, list, tuple)
_INDEXED = (*_CONTAINERS, str, bytes, range)


def truth(m: Monitor, value: Operand) -> Value:
    target, label = value
    if type(target) not in ATOMS and (outline := m.heap.outline(target)) is not CLEAN:
        label = join(label, outline)
    return True if target else False, label  # noqa: SIM210


def get_item(m: Monitor, site: Site, container: Operand, key: Operand) -> Value:
    (target, label), (index, chosen), heap = container, key, m.heap
    if not isinstance(target, _INDEXED):
        return native_call(m, site, GET_ITEM, (container, key))
    if type(index) not in ATOMS:
        chosen = m.whole(key)
    if chosen is not CLEAN and chosen is not label:
        label = join(label, chosen)
    if site.inserts:
        outer = m.enter(present := join(label, heap.outline(target)))
        _insert_default(m, site, container, key)
        m.conclude(outer, site, present, None)
    elif m.guards:
        m.guard(join(label, heap.outline(target)))
    if heap.unfilled:
        heap.wait_for(target)
    found: Any = target[index]
    if not isinstance(target, _CONTAINERS):
        m.memory.hold(found, found.__sizeof__())
        return found, label
    if type(index) is slice and not isinstance(target, dict):
        labels = item_labels(m, target, range(len(target))[index])
        return sequence(m, site, type(found), found, labels, join(label, heap.outline(target)))
    if id(target) not in heap.notes:
        return found, label
    held = heap.slot(target, index if isinstance(target, dict) or index >= 0 else index + len(target))
    return found, label if held is label else join(label, held)


def _insert_default(m: Monitor, site: Site, container: Operand, key: Operand) -> None:
    target = container[0]
    if type(target) is DefaultDict and target.default_factory is not None and key[0] not in target:
        set_item(m, site, container, key, call(m, site, constant(target.default_factory), ()))


def get_attribute(m: Monitor, owner: Operand, name: str) -> Value:
    target, reference = owner
    if m.guards and reference is not CLEAN:
        m.guard(reference)
    if isinstance(target, Record) and name in (fields := target.__dict__):
        return fields[name], join(reference, m.heap.slot(target, name)) if id(target) in m.heap.notes else reference
    if isinstance(target, Row) and name in field_names(type(target)):
        index = field_names(type(target)).index(name)
        return target[index], join(reference, m.heap.slot(target, index))
    found = library.attribute(target, name)
    if type(target) in ATOMS or isinstance(found, Method):
        return found, reference
    m.memory.hold_whole(found)
    return found, m.whole(owner)


def method_call(m: Monitor, site: Site, name: str, owner: Expression, arguments: Arguments) -> Expression:
    """The same as calling an attribute of the receiver, but with no bound method in between."""

    def run(frame: Frame) -> Operand:
        target, label = receiver = owner(frame)
        entry = None if isinstance(target, Declared) else library.method_of(target, name)
        if entry is None:
            return call(m, site, get_attribute(m, receiver, name), *arguments(frame))
        m.guard(label)  # With no such method, the arguments would not be evaluated.
        positional, keywords, spread = arguments(frame)
        return rule_for(entry)(m, site, entry, [(target, label), *positional], keywords, spread, call)

    return run
