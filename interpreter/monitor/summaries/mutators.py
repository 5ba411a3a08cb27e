"""The methods and operators that change a list, a dictionary or a set."""

from collections import Counter

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand, Pending
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.calls import summary
from bactrian.interpreter.monitor.containers import entries, item_labels
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.iteration import collect, iterate, metered
from bactrian.interpreter.monitor.summaries.selectors import look_up
from bactrian.interpreter.monitor.writes import MOVED_ONE_BY_ONE, fill_later, set_item, take_out
from bactrian.interpreter.objects import NOTHING, PlanIterator
from bactrian.interpreter.values.sets import PlanSet


@summary("list.append", range(2, 3), list)
def _append(m: Monitor, site: Site, entry: Entry, container: Value, item: Operand) -> Value:
    target = container[0]
    if isinstance(item, Pending):
        fill_later(m, m.writable(site, target, wait=False), len(target), item)
    else:
        note = m.writable(site, target)
        if item[1] is not CLEAN or note.slots:
            note.put(len(target), item[1])
        target.append(item[0])
    m.meter.fuel -= 6
    return NOTHING


@summary("list.extend, operator.iadd", range(2, 3), list)
def _extend(m: Monitor, site: Site, entry: Entry, container: Value, iterable: Operand) -> Value:
    target = container[0]
    if isinstance(iterable[0], PlanIterator):
        # A generator sees, and an exception leaves, the items that are already in.
        walk = iterate(m, site, iterable)
        for item in metered(m, walk):
            _append(m, site, entry, container, item)
    else:
        items, labels, count = collect(m, site, iterable)
        note = m.writable(site, target)
        note.mark(count)
        for index, label in enumerate(labels, len(target)):
            note.put(index, label)
        target += items
    return NOTHING if entry.name == "list.extend" else container


@summary("list.insert", range(3, 4), list)
def _insert(m: Monitor, site: Site, entry: Entry, container: Value, index: Operand, item: Operand) -> Value | None:
    target, (position, chosen), (new, label) = container[0], index, item
    if type(position) is not int or position.bit_length() > 32 or len(target) > MOVED_ONE_BY_ONE:
        return None
    m.guard(chosen)
    m.meter.spend(8 + len(target))
    note, labels = m.writable(site, target), list(item_labels(m, target))
    target.insert(position, new)
    labels.insert(position, label)
    note.slots = dict(enumerate(labels))
    note.mark(chosen)
    return NOTHING


@summary("list.reverse", range(1, 2), list)
def _reverse(m: Monitor, site: Site, entry: Entry, container: Value) -> Value:
    note = m.writable(site, target := container[0])
    m.meter.spend(8 * len(note.slots) + (len(target) >> 4))
    target.reverse()
    note.slots = {len(target) - 1 - at: label for at, label in note.slots.items() if isinstance(at, int)}
    return NOTHING


@summary("list.clear", range(1, 2), list)
@summary("dict.clear", range(1, 2), dict)
def _clear(m: Monitor, site: Site, entry: Entry, container: Value) -> Value:
    """The outline keeps its label, because an open iterator can still tell whether the size has changed."""
    m.writable(site, container[0]).slots.clear()
    container[0].clear()
    return NOTHING


@summary("list.pop", range(1, 3), list)
def _pop(m: Monitor, site: Site, entry: Entry, container: Value, index: Operand = (-1, CLEAN)) -> Value | None:
    return take_out(m, site, container, index)


@summary("dict.setdefault", range(2, 4), dict)
def _setdefault(
    m: Monitor, site: Site, entry: Entry, container: Value, key: Operand, default: Operand = NOTHING
) -> Value:
    found = look_up(m, site, entry, container, key, default)
    set_item(m, site, container, key, found)
    return found


@summary("dict.pop", range(2, 4), dict)
def _pop_key(m: Monitor, site: Site, entry: Entry, container: Value, key: Operand, *default: Operand) -> Value:
    found = look_up(m, site, entry, container, key, *default)
    if not default:
        m.guard(m.heap.outline(container[0]))
    note = m.writable(site, container[0])
    entry.run(container[0], key[0], *[None for _ in default])
    note.mark(m.whole(key))
    note.put(key[0], CLEAN)
    return found


@summary("dict.update, operator.ior", range(1, 3), dict, keywords=None)
def _update(
    m: Monitor, site: Site, entry: Entry, container: Value, /, *other: Operand, **named: Operand
) -> Value | None:
    target = container[0]
    if type(target) is not dict or (other and type(other[0][0]) is not dict):
        return None
    if site.runs and other:  # In another run it may be an iterator of pairs.
        m.taint(site.effects, other[0][1])
    given, outline = entries(m, other[0]) if other else ({}, CLEAN)
    new = [(key, value[0], value[1]) for key, value in (given | named).items()]
    note = m.writable(site, target)
    note.mark(outline)
    for key, item, label in new:
        target[key] = item
        note.put(key, label)
    return NOTHING if entry.name == "dict.update" else container


@summary("Counter.update", range(2, 3), Counter)
def _count(m: Monitor, site: Site, entry: Entry, container: Value, iterable: Operand) -> Value | None:
    """A quick path: the same labels as the general rule, without measuring all the counts each time."""
    target, items = container[0], iterable[0]
    if not fast_paths.ENABLED or m.guards or site.runs or type(items) not in (list, str):
        return None
    if not all(type(item) is str and type(target[item]) is int for item in items):
        return None
    m.meter.spend(12 * len(items))
    label = join(m.heap.surface(target), m.whole(iterable))
    note = m.writable(site, target)
    note.mark(label)
    note.slots.clear()
    target.update(items)
    return None, label


@summary("set.update", range(2, 3), PlanSet)
def _widen_set(m: Monitor, site: Site, entry: Entry, container: Value, items: Operand) -> Value | None:
    if site.runs or type(items[0]) not in (list, tuple):
        return None
    m.memory.reserve(60 * len(items[0]))
    m.meter.fuel -= 12 * len(items[0])
    return _change_set(m, site, entry, container, items)


@summary("set.add, set.discard", range(2, 3), PlanSet)
def _change_set(m: Monitor, site: Site, entry: Entry, container: Value, item: Operand) -> Value:
    m.guard(label := m.whole(item))
    note = m.writable(site, container[0])
    if label is not CLEAN:
        note.mark(label)
    entry.run(container[0], item[0])
    m.meter.fuel -= 12
    return NOTHING
