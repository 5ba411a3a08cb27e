"""The precise rules (see precise.py) for the methods of lists, dictionaries and sets."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.iteration import each, iterate
from bactrian.interpreter.monitor.operations import (
    MOVED_ONE_BY_ONE,
    extend,
    fill_later,
    item_labels,
    set_item,
    take_out,
    update,
)
from bactrian.interpreter.monitor.summaries.functions import (
    ONE,
    ONE_OR_TWO,
    PRECISE,
    TWO,
    TWO_OR_THREE,
    from_keywords,
    precise,
)
from bactrian.interpreter.objects import NOTHING, PlanIterator
from bactrian.interpreter.values.mappings import DictView
from bactrian.interpreter.values.sets import PlanSet

# Lists


@precise("list.append", TWO, first=list)
def _append(m: Machine, site: Site, container: Value, item: Value) -> Value:
    target, reference = container
    if type(item) is tuple:
        m.heap.writable(site, target).put(len(target), item[1])
        target.append(item[0])
    else:
        fill_later(m, m.heap.writable(site, target, wait=False), len(target), item)
        target.append(None)
    m.meter.fuel -= 6
    m.taint(site.effects, reference)
    return NOTHING


@precise("list.extend", TWO, first=list)
def _extend(m: Machine, site: Site, container: Value, iterable: Value) -> Value | None:
    if not isinstance(iterable[0], PlanIterator):
        extend(m, site, container, iterable)
        return NOTHING
    # A generator sees, and an exception leaves, the items that are already in.
    walk = iterate(m, site, iterable)
    for item in each(m, site, walk):
        _append(m, site, container, item)
        m.heap.note(container[0]).mark(walk.label, None)
    return NOTHING


@precise("list.insert", range(3, 4), first=list)
def _insert(m: Machine, site: Site, container: Value, index: Value, item: Value) -> Value | None:
    target, reference = container
    if type(index[0]) is not int or abs(index[0]) > len(target) or len(target) > MOVED_ONE_BY_ONE:
        return None
    m.guard(join(index[1], m.heap.outline(target)))
    m.meter.spend(8 + len(target))
    note, labels = m.heap.writable(site, target), list(item_labels(m, target))
    target.insert(index[0], item[0])
    labels.insert(index[0], item[1])
    note.shape, note.slots = join(note.shape, index[1]), dict(enumerate(labels))
    m.taint(site.effects, reference)
    return NOTHING


@precise("list.reverse", ONE, first=list)
def _reverse(m: Machine, site: Site, container: Value) -> Value:
    target, reference = container
    note = m.heap.writable(site, target)
    m.meter.spend(8 * len(note.slots) + (len(target) >> 4))
    target.reverse()
    note.slots = {len(target) - 1 - at: label for at, label in note.slots.items() if isinstance(at, int)}
    m.taint(site.effects, reference)
    return NOTHING


@precise("list.clear", ONE, first=list)
@precise("dict.clear", ONE, first=dict)
def _clear(m: Machine, site: Site, container: Value) -> Value:
    """The outline keeps its label, because an open iterator can still tell whether the size has changed."""
    m.heap.writable(site, container[0]).slots.clear()
    container[0].clear()
    m.taint(site.effects, container[1])
    return NOTHING


@precise("list.pop", ONE_OR_TWO, first=list)
def _pop(m: Machine, site: Site, container: Value, index: Value = (-1, CLEAN)) -> Value | None:
    return take_out(m, site, container, index)


# Dictionaries and sets: one key is read, never the others.


def _look_up(m: Machine, container: Value, key: Value, default: Value) -> Value:
    target, reference = container
    label = join(reference, m.whole(key))
    m.guard(label)
    label = join(label, m.heap.slot(target, key[0]))
    return (target[key[0]], label) if key[0] in target else (default[0], join(label, default[1]))


@precise("dict.get", TWO_OR_THREE, first=dict)
def _get(m: Machine, site: Site, container: Value, key: Value, default: Value = NOTHING) -> Value:
    return _look_up(m, container, key, default)


@precise("dict.setdefault", TWO_OR_THREE, first=dict)
def _setdefault(m: Machine, site: Site, container: Value, key: Value, default: Value = NOTHING) -> Value:
    found = _look_up(m, container, key, default)
    set_item(m, site, container, key, found)
    return found


@precise("dict.pop", TWO_OR_THREE, first=dict)
def _pop_key(m: Machine, site: Site, container: Value, key: Value, default: Value | None = None) -> Value:
    target, reference = container
    found = _look_up(m, container, key, default or NOTHING)
    note = m.heap.writable(site, target)
    if default is None:
        m.guard(m.heap.outline(target))
    target.pop(key[0], *([None] if default else []))
    note.shape = join(note.shape, m.whole(key))
    note.slots.pop(key[0], None)
    m.taint(site.effects, reference)
    return found


def _update(m: Machine, site: Site, arguments: Sequence[Value], named: Mapping[str, Value]) -> Value | None:
    if len(arguments) not in ONE_OR_TWO or not all(type(target) is dict for target, _ in arguments):
        return None
    for source in (*arguments[1:], from_keywords(m, named)):
        update(m, site, arguments[0], source)
    return NOTHING


PRECISE["dict.update"] = _update


@precise("Counter.update", TWO, first=Counter)
def _count(m: Machine, site: Site, container: Value, iterable: Value) -> Value | None:
    """The same labels as the general rule, without measuring all the counts each time."""
    (target, reference), items = container, iterable[0]
    if site.runs or type(items) not in (list, str):
        return None
    if not all(type(item) is str and type(target[item]) is int for item in items):
        return None
    m.meter.spend(12 * len(items))
    m.heap.writable(site, target).collapse(m.whole(iterable))
    m.guard(m.heap.outline(target))
    target.update(items)
    m.taint(site.effects, reference)
    return None, join(reference, m.heap.outline(target))


def _view(kind: str, m: Machine, site: Site, container: Value) -> Value:
    return DictView(container[0], kind), container[1]


for _kind in ("keys", "values", "items"):
    precise(f"dict.{_kind}", ONE, first=dict)(partial(_view, _kind))


def _change_set(change: Callable[[PlanSet, Any], None], m: Machine, site: Site, container: Value, item: Value) -> Value:
    target, reference = container
    m.guard(label := m.whole(item))
    m.heap.writable(site, target).mark(label, None)
    change(target, item[0])
    m.meter.fuel -= 12
    m.taint(site.effects, reference)
    return NOTHING


precise("set.add", TWO, first=PlanSet)(partial(_change_set, PlanSet.add))
precise("set.discard", TWO, first=PlanSet)(partial(_change_set, PlanSet.discard))
