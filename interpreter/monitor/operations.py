"""Operators, items and attributes. What is not spelled out here follows the library's rule (crossing.py)."""

import ast
from collections.abc import Sequence
from sys import getsizeof
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library import operators
from bactrian.interpreter.library.entry import Method
from bactrian.interpreter.monitor.calls import call
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.heap_labels import MUTABLE, Note
from bactrian.interpreter.monitor.iteration import collect
from bactrian.interpreter.monitor.native_calls import run_entry
from bactrian.interpreter.objects import NOTHING, Function
from bactrian.interpreter.values.mappings import DefaultDict, DictView
from bactrian.interpreter.values.records import Record, Row, field_names, set_field
from bactrian.interpreter.values.sets import AnySet
from bactrian.interpreter.values.to_host import ATOMS

MOVED_ONE_BY_ONE = 100
"""The most items of a list whose labels are shifted along with them; beyond it they are joined."""
_NO_EFFECTS = Site()


def truth(m: Machine, value: Value) -> tuple[bool, Label]:
    target, label = value
    return bool(target), label if type(target) in ATOMS else join(label, m.heap.outline(target))


def sequence(m: Machine, site: Site, kind: type, items: Sequence[Any], labels: Sequence[Label], label: Label) -> Value:
    """A new list or tuple. `labels` are those of its items, and may be empty."""
    made = items if type(items) is kind else kind(items)
    m.heap.hold(made, 64 + 8 * len(made))
    m.heap.fill_items(made, labels, label)
    m.heap.born(made, site.made)
    return made, label


def gather_star(m: Machine, site: Site, items: list[Value], star: int, targets: int, count: Label) -> None:
    """Leave one item for each of `targets`, by putting those for the starred one into a new list."""
    middle = slice(star, len(items) - (targets - 1 - star))
    gathered, labels = [item[0] for item in items[middle]], [item[1] for item in items[middle]]
    items[middle] = [sequence(m, site, list, gathered, labels, count)]


def item_labels(m: Machine, target: Sequence[Any], indices: range | None = None) -> Sequence[Label]:
    """The labels of a sequence's slots, without its outline."""
    note = m.heap.notes.get(id(target))
    indices = range(len(target)) if indices is None else indices
    m.heap.reserve(16 * len(indices))
    m.meter.spend(len(indices) >> 2)
    if note is None or not note.slots:
        return [CLEAN] * len(indices)
    m.meter.spend(8 * len(indices))
    return [note.slots.get(index, CLEAN) for index in indices]


def binary(m: Machine, site: Site, operator: type[ast.operator], left: Value, right: Value) -> Value:
    first, second = left[0], right[0]
    if operator is ast.Add and type(first) is type(second):
        label = join(left[1], right[1])
        if type(first) is str:
            m.guard(label)
            size = (len(first) + len(second)) * (1 if first.isascii() and second.isascii() else 4)
            m.heap.reserve(size)
            m.heap.hold(text := first + second, 48 + size)
            m.taint(site.effects, label)
            return text, label
        if type(first) in (list, tuple):
            m.guard(label)
            label = join(label, join(m.heap.outline(first), m.heap.outline(second)))
            m.heap.reserve(24 * (len(first) + len(second)))
            labels = [*item_labels(m, first), *item_labels(m, second)]
            m.taint(site.effects, label)
            return sequence(m, site, type(first), first + second, labels, label)
    if operator is ast.BitOr and type(first) is type(second) is dict:
        m.guard(label := join(left[1], right[1]))
        m.taint(site.effects, label)
        return merged(m, site, left, right)
    return run_entry(m, site, operators.BINARY[operator], (left, right))


def in_place(m: Machine, site: Site, operator: type[ast.operator], left: Value, right: Value) -> Value:
    target, reference = left
    if not isinstance(target, MUTABLE) or not site.writable:
        return binary(m, site, operator, left, right)
    if operator is ast.Add and type(target) is list:
        outer = m.enter(reference)
        extend(m, site, left, right)
        m.context = outer
        return left
    if operator is ast.BitOr and type(target) is type(right[0]) is dict:
        update(m, site, left, right)
        return left
    result = run_entry(m, site, operators.IN_PLACE[operator], (left, right))
    return left if result[0] is target else result


def extend(m: Machine, site: Site, container: Value, iterable: Value) -> None:
    target, reference = container
    m.guard(reference)
    items, labels, count = collect(m, site if site.runs else _NO_EFFECTS, iterable)
    note = m.heap.writable(site, target)
    note.shape = join(note.shape, count)
    for index, label in enumerate(labels, len(target)):
        note.put(index, label)
    target += items
    m.taint(site.effects, reference)


def merged(m: Machine, site: Site, *sources: Value) -> Value:
    """A new dictionary with the items of these plain ones."""
    made: dict[Any, Any] = {}
    slots: dict[Any, Label] = {}
    label = CLEAN
    for source, reference in sources:
        m.meter.spend(8 * len(source))
        label = join(label, join(reference, m.heap.outline(source)))
        made |= source
        slots |= {key: m.heap.slot(source, key) for key in source}
    m.heap.hold(made, 64 + 40 * len(made))
    m.heap.fill(made, slots.items(), label)
    m.heap.born(made, site.made)
    return made, label


def update(m: Machine, site: Site, container: Value, other: Value) -> None:
    """Copy the items of one plain dictionary into another."""
    (target, reference), (source, chosen) = container, other
    m.guard(join(reference, chosen))
    m.meter.spend(12 * len(source))
    note = m.heap.writable(site, target)
    note.shape = join(note.shape, join(chosen, m.heap.outline(source)))
    for key in source:
        note.put(key, m.heap.slot(source, key))
    target.update(source)
    m.taint(site.effects, join(reference, chosen) if site.runs else reference)


def contains(m: Machine, site: Site, item: Value, container: Value) -> Value:
    target, reference = container
    keyed = isinstance(target, dict | AnySet) or (type(target) is DictView and target.kind == "keys")
    if not keyed and not (type(target) is range and type(item[0]) is int):
        return run_entry(m, site, operators.COMPARE[ast.In], (item, container))
    label = join(join(reference, m.heap.outline(target)), m.whole(item))
    m.guard(label)
    m.taint(site.effects, label)
    return item[0] in target, label


def get_item(m: Machine, site: Site, container: Value, key: Value) -> Value:
    target, reference = container
    index = key[0]
    if not isinstance(target, dict | list | tuple | str | bytes | range):
        return run_entry(m, site, operators.GET_ITEM, (container, key))
    label = join(reference, m.whole(key))
    if m.guards or site.effects:
        outline = join(label, m.heap.outline(target))
        outer = m.enter(outline)
        if type(target) is DefaultDict and target.default_factory is not None and index not in target:
            set_item(m, site, container, key, call(m, site, (target.default_factory, CLEAN), (), {}))
        m.context = outer
        m.taint(site.effects, outline)
    if m.heap.unfilled:
        m.heap.wait_for(target)
    found = target[index]
    if isinstance(target, dict):
        return found, join(label, m.heap.slot(target, index))
    if not isinstance(target, list | tuple):
        m.heap.hold(found, getsizeof(found))
        return found, label
    if type(index) is slice:
        labels = item_labels(m, target, range(len(target))[index])
        return sequence(m, site, type(found), found, labels, join(label, m.heap.outline(target)))
    return found, join(label, m.heap.slot(target, index if index >= 0 else index + len(target)))


def set_item(m: Machine, site: Site, container: Value, key: Value, value: Value) -> None:
    target, reference = container
    index = key[0]
    if not isinstance(target, dict) and not (type(target) is list and type(index) is int):
        run_entry(m, site, operators.SET_ITEM, (container, key, value))
        return
    chosen = key[1] if type(index) is str else m.whole(key)
    if m.guards:
        m.guard(join(join(reference, chosen), m.heap.outline(target)))
    later = type(value) is not tuple and isinstance(target, dict) and index not in target
    note = m.heap.writable(site, target, wait=not later)
    target[index], label = (None, CLEAN) if later else value
    note.shape = join(note.shape, chosen)
    note.put(index + len(target) if type(target) is list and index < 0 else index, label)
    if later:
        fill_later(m, note, index, value)
    if reference is not CLEAN:
        m.taint(site.effects, reference)


def fill_later(m: Machine, note: Note, key: Any, item: Value) -> None:
    """Put a pending item in the new slot that has been made for it. If it never comes, the slot is taken away."""
    target: Any = note.target

    def finish() -> Value:
        target[key], label = item
        note.put(key, join(note.slots.get(key, CLEAN), label))
        if m.heap.unfilled[id(target)] is filled:
            del m.heap.unfilled[id(target)]
        return NOTHING

    def abandon() -> None:
        m.heap.unfilled.pop(id(target), None)
        del target[slice(key, None) if type(target) is list else key]

    filled = m.heap.unfilled[id(target)] = m.backlog.add(finish, abandon)


def delete_item(m: Machine, site: Site, container: Value, key: Value) -> None:
    target, reference = container
    if not isinstance(target, dict):
        if not (type(target) is list and take_out(m, site, container, key)):
            run_entry(m, site, operators.DELETE_ITEM, (container, key))
        return
    chosen = m.whole(key)
    m.guard(join(join(reference, chosen), m.heap.outline(target)))
    note = m.heap.writable(site, target)
    del target[key[0]]
    note.shape = join(note.shape, chosen)
    note.slots.pop(key[0], None)
    m.taint(site.effects, reference)


def take_out(m: Machine, site: Site, container: Value, key: Value) -> Value | None:
    """Remove one item from a list, and move the labels of those after it. None if that cannot be done quickly."""
    (target, reference), (index, chosen) = container, key
    if type(index) is not int or not -len(target) <= index < len(target):
        return None
    note, index = m.heap.writable(site, target), index % len(target)
    if note.slots and len(target) - index > MOVED_ONE_BY_ONE:
        return None
    m.guard(join(join(reference, chosen), m.heap.outline(target)))
    label = join(join(reference, chosen), m.heap.slot(target, index))
    for later in range(index, len(target)) if note.slots else ():
        note.put(later, note.slots.get(later + 1, CLEAN))
    m.meter.spend((len(target) - index) >> 6)
    note.shape = join(note.shape, chosen)
    m.taint(site.effects, reference)
    return target.pop(index), label


def get_attribute(m: Machine, owner: Value, name: str) -> Value:
    target, reference = owner
    if m.guards:
        m.guard(reference)
    if isinstance(target, Record) and name in target.__dict__:
        return target.__dict__[name], join(reference, m.heap.slot(target, name))
    if isinstance(target, Row) and name in field_names(type(target)):
        index = field_names(type(target)).index(name)
        return target[index], join(reference, m.heap.slot(target, index))
    if name == "__name__" and isinstance(target, Function):
        return target.code.name, reference
    found = library.attribute(target, name)
    if isinstance(found, Method) or type(target) in ATOMS:
        return found, reference
    m.heap.hold_whole(found)
    return found, m.whole(owner)


def set_attribute(m: Machine, site: Site, owner: Value, name: str, value: Value) -> None:
    target, reference = owner
    m.guard(reference)
    if not isinstance(target, Record):
        raise AttributeError(f"{type(target).__name__!r} object has no attribute {name!r} that can be set")
    note = m.heap.writable(site, target)
    try:
        set_field(target, name, value[0])
    except Exception:
        m.guard(value[1])  # The error may quote it.
        raise
    note.put(name, value[1])
    m.taint(site.effects, reference)
