"""Reading one item or attribute. The result joins the reference, the key and that one slot, but never its siblings."""

from collections.abc import Callable
from sys import getsizeof
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import Value, join
from bactrian.interpreter.library.entry import Method
from bactrian.interpreter.library.operators import GET_ITEM
from bactrian.interpreter.monitor.calls import call, call_entry
from bactrian.interpreter.monitor.containers import Arguments, item_labels, sequence
from bactrian.interpreter.monitor.control_flow import Monitor, constant
from bactrian.interpreter.monitor.native_calls import native_call
from bactrian.interpreter.monitor.writes import set_item
from bactrian.interpreter.objects import Frame
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.mappings import DefaultDict
from bactrian.interpreter.values.records import Declared, Record, Row, field_names


def truth(m: Monitor, value: Operand) -> Value:
    target, label = value
    return bool(target), label if type(target) in ATOMS else join(label, m.heap.outline(target))


def get_item(m: Monitor, site: Site, container: Operand, key: Operand) -> Value:
    (target, reference), index = container, key[0]
    if not isinstance(target, dict | list | tuple | str | bytes | range):
        return native_call(m, site, GET_ITEM, (container, key))
    label = join(reference, m.whole(key))
    if m.guards or site.inserts:
        present = join(label, m.heap.outline(target))
        if site.inserts:
            m.within(site, present, _insert_default, m, site, container, key)
        else:
            m.guard(present)
    if m.heap.unfilled:
        m.heap.wait_for(target)
    found: Any = target[index]
    if not isinstance(target, dict | list | tuple):
        m.memory.hold(found, getsizeof(found))
        return found, label
    if not isinstance(target, dict):
        if type(index) is slice:
            labels = item_labels(m, target, range(len(target))[index])
            return sequence(m, site, type(found), found, labels, join(label, m.heap.outline(target)))
        index = index if index >= 0 else index + len(target)
    return found, join(label, m.heap.slot(target, index))


def _insert_default(m: Monitor, site: Site, container: Operand, key: Operand) -> None:
    target = container[0]
    if type(target) is DefaultDict and target.default_factory is not None and key[0] not in target:
        set_item(m, site, container, key, call(m, site, constant(target.default_factory), ()))


def get_attribute(m: Monitor, owner: Operand, name: str) -> Value:
    target, reference = owner
    if m.guards:
        m.guard(reference)
    if isinstance(target, Record) and name in target.__dict__:
        return target.__dict__[name], join(reference, m.heap.slot(target, name))
    if isinstance(target, Row) and name in field_names(type(target)):
        index = field_names(type(target)).index(name)
        return target[index], join(reference, m.heap.slot(target, index))
    found = library.attribute(target, name)
    if isinstance(found, Method) or type(target) in ATOMS:
        return found, reference
    m.memory.hold_whole(found)
    return found, m.whole(owner)


def method_call(m: Monitor, site: Site, name: str, arguments: Arguments) -> Callable[[Frame, Operand], Operand]:
    """The same as calling an attribute of the receiver, but with no bound method in between."""

    def run(frame: Frame, receiver: Operand) -> Operand:
        target, label = receiver
        entry = None if isinstance(target, Declared) else library.method_of(target, name)
        if entry is None:
            return call(m, site, get_attribute(m, receiver, name), *arguments(frame))
        m.guard(label)  # With no such method, the arguments would not be evaluated.
        positional, keywords, spread = arguments(frame)
        return call_entry(m, site, entry, [(target, label), *positional], keywords, spread)

    return run
