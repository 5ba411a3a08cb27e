"""Changing one item or attribute.

The slot takes the label of the new value, and the container's shape that of the key. The reference decides which object
changes, so its label goes to every object that the write could have hit.
"""

from typing import Any

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand, Pending
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.operators import DELETE_ITEM, SET_ITEM
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.heap_labels import Note
from bactrian.interpreter.monitor.native_calls import native_call
from bactrian.interpreter.objects import NOTHING
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.records import Record, set_field

MOVED_ONE_BY_ONE = 100
"""The most items of a list whose labels are shifted along with them; beyond it the general rule joins them."""


def write(m: Monitor, site: Site, container: Operand, key: Label, *, wait: bool = True) -> Note:
    """All that comes before a change at a key with this label, which may turn out to be missing."""
    target, reference = container
    if m.guards:
        m.guard(join(join(reference, key), m.heap.outline(target)))
    note = m.writable(site, target, wait=wait)
    if key is not note.shape and key is not CLEAN:
        note.mark(key)
    if reference is not CLEAN:
        m.taint(site.effects, reference)
    return note


def set_item(m: Monitor, site: Site, container: Operand, key: Operand, value: Operand) -> None:
    target, (index, chosen) = container[0], key
    if not isinstance(target, dict) and not (type(target) is list and type(index) is int):
        native_call(m, site, SET_ITEM, (container, key, value))
        return
    if type(index) not in ATOMS:
        chosen = m.whole(key)
    if isinstance(value, Pending) and isinstance(target, dict) and not m.guards and index not in target:
        fill_later(m, write(m, site, container, chosen, wait=False), index, value)
        return
    item, label = value
    note = write(m, site, container, chosen)
    target[index] = item
    if note.slots or label is not note.shape:
        note.put(index + len(target) if type(target) is list and index < 0 else index, label)


def fill_later(m: Monitor, note: Note, key: Any, item: Pending) -> None:
    """Add a slot for an item that is not there yet. If it never comes, the slot is taken away again."""
    target: Any = note.target

    def finish() -> Value:
        target[key], label = item
        note.put(key, join(note.slots.get(key, CLEAN), label))
        if m.heap.unfilled[id(target)] is filled:
            del m.heap.unfilled[id(target)]
        return NOTHING

    def undo() -> None:
        m.heap.unfilled.pop(id(target), None)
        del target[key]

    if type(target) is list:
        target.append(None)
    else:
        target[key] = None
    filled = m.heap.unfilled[id(target)] = m.backlog.add(finish, undo)


def delete_item(m: Monitor, site: Site, container: Operand, key: Operand) -> None:
    if isinstance(target := container[0], dict):
        note = write(m, site, container, m.whole(key))
        del target[key[0]]
        note.put(key[0], CLEAN)
    elif not (type(target) is list and take_out(m, site, container, key)):
        native_call(m, site, DELETE_ITEM, (container, key))


def take_out(m: Monitor, site: Site, container: Operand, key: Operand) -> Value | None:
    """Remove one item from a list, and move the labels of those after it. None if that cannot be done quickly."""
    target, (index, chosen) = container[0], key
    if type(index) is not int or not -len(target) <= index < len(target):
        return None
    note, index = write(m, site, container, chosen), index % len(target)
    if note.slots and len(target) - index > MOVED_ONE_BY_ONE:
        return None
    label = m.heap.slot(target, index)
    for later in range(index, len(target)) if note.slots else ():
        note.put(later, note.slots.get(later + 1, CLEAN))
    m.meter.spend((len(target) - index) >> 6)
    return target.pop(index), label


def set_attribute(m: Monitor, site: Site, owner: Operand, name: str, value: Operand) -> None:
    (target, reference), (item, label) = owner, value
    m.guard(reference)
    if not isinstance(target, Record):
        raise AttributeError(f"{type(target).__name__!r} object has no attribute {name!r} that can be set")
    note = m.writable(site, target)
    try:
        set_field(target, name, item)
    except Exception:
        m.guard(label)  # The error may quote it.
        raise
    note.put(name, label)
    m.taint(site.effects, reference)
