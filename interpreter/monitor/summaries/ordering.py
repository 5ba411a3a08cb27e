"""Sorting and choosing. The keys decide the order, and each item keeps its own label."""

from typing import Any

from bactrian.interpreter.analysis.places import NO_SITE, Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Label, Value, join_all
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.monitor.calls import call, summary
from bactrian.interpreter.monitor.containers import sequence
from bactrian.interpreter.monitor.control_flow import Monitor, raised
from bactrian.interpreter.monitor.iteration import collect, iterate, metered, pack
from bactrian.interpreter.objects import NOTHING


def _keyed(m: Monitor, site: Site, iterable: Operand, key: Operand) -> tuple[list[Operand], list[Any], Label]:
    """The items, their keys, and the label of all that decides how they compare."""
    walk, items, keys = iterate(m, site, iterable), [], []
    for item in metered(m, walk):
        items.append(item)
        keys.append(item if key[0] is None else call(m, site, raised(key, walk.label), (item,)))
    m.taint(site.effects, walk.label)  # With no items, it still decided that the key was not called.
    plain = [target for target, _ in keys]
    m.guard(label := m.whole((plain, join_all([walk.label, *(label for _, label in keys)]))))
    return items, plain, label


@summary("sorted", range(1, 2), object, options=("key", "reverse"))
def _sorted(
    m: Monitor, site: Site, entry: Entry, iterable: Value, key: Operand = NOTHING, reverse: Operand = (False, CLEAN)
) -> Value:
    snapshot = sequence(m, NO_SITE, tuple, *collect(m, site, iterable))
    if key[0] is None:  # The order depends on all of every item.
        m.guard(label := m.whole(snapshot))
        ordered, labels = sorted(snapshot[0], reverse=reverse[0]), []
    else:
        items, keys, label = _keyed(m, site, snapshot, key)
        order = sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse[0])
        ordered, labels = [items[index][0] for index in order], [items[index][1] for index in order]
    m.meter.check()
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
    if len(given) > 1 and default:
        return None
    items, keys, label = _keyed(m, site, given[0] if len(given) == 1 else pack(m, given, CLEAN), key)
    found = default["default"] if default and not items else items[entry.run(range(len(keys)), key=keys.__getitem__)]
    m.meter.check()
    return raised(found, label)
