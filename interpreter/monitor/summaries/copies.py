"""The functions that make a new container or record from the items of others."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Label, Value, join, join_all
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.library.operators import concatenation_cost
from bactrian.interpreter.monitor.calls import summary
from bactrian.interpreter.monitor.containers import build, dictionary, entries, item_labels, sequence
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.iteration import collect, drain, pack
from bactrian.interpreter.monitor.native_calls import native_call
from bactrian.interpreter.objects import PlanIterator
from bactrian.interpreter.values.records import Model, Record, Row, builds_fieldwise, field_names, match_args
from bactrian.interpreter.values.serializers import dumps_fieldwise


@summary("list, tuple", range(1, 2), object)
@summary("list.copy", range(1, 2), list)
def _listed(m: Monitor, site: Site, entry: Entry, iterable: Value) -> Value:
    return sequence(m, site, tuple if entry.name == "tuple" else list, *collect(m, site, iterable))


@summary("operator.add", range(2, 3), list | tuple | str, list | tuple | str)
def _concatenated(m: Monitor, site: Site, entry: Entry, left: Value, right: Value) -> Value:
    first, second = left[0], right[0]
    if isinstance(first, str):
        m.memory.reserve(size := concatenation_cost(first, second))
        m.memory.hold(text := first + second, 48 + size)
        return text, CLEAN
    count = join(m.heap.outline(first), m.heap.outline(second))
    m.memory.reserve(24 * (len(first) + len(second)))
    both = first + second
    is_noted = id(first) in m.heap.notes or id(second) in m.heap.notes
    labels = [*item_labels(m, first), *item_labels(m, second)] if is_noted else ()
    m.meter.spend(len(both) >> 2)
    return sequence(m, site, type(both), both, labels, count)


@summary("dict.copy", range(1, 2), dict)
@summary("operator.or_", range(2, 3), dict, dict)
def _merged(m: Monitor, site: Site, entry: Entry, /, *sources: Operand, **named: Operand) -> Operand | None:
    if not all(type(source[0]) is dict for source in sources):
        return None
    parts = [entries(m, source) for source in sources]
    values = {key: value for given, _ in parts for key, value in given.items()}
    return dictionary(m, site, values | named, join_all([outline for _, outline in parts]))


@summary("dict", range(2), dict | list | tuple | PlanIterator, keywords=None)
def _dict(m: Monitor, site: Site, entry: Entry, /, *given: Value, **named: Operand) -> Operand | None:
    if not given or isinstance(given[0][0], dict):
        return _merged(m, site, entry, *given, **named)
    if named:
        return _merged(m, site, entry, _from_pairs(m, site, entry, given[0]), **named)
    return _from_pairs(m, site, entry, given[0])


def _from_pairs(m: Monitor, site: Site, entry: Entry, iterable: Value) -> Operand:
    pairs, count = drain(m, site, iterable)
    items, decided, heap = [], count, m.heap
    for pair, label in pairs:
        if (type(pair) is not tuple and type(pair) is not list) or len(pair) != 2:
            return native_call(m, site, entry, [pack(m, pairs, count)])
        first = second = CLEAN
        if id(pair) in heap.notes:
            label, first, second = join(label, heap.outline(pair)), heap.slot(pair, 0), heap.slot(pair, 1)
        decided = decided if label is decided else join(decided, label)
        items.append(((pair[0], first), (pair[1], second)))
    m.taint(site.effects, decided)  # A pair might be an iterator.
    return build(m, site, dict, items, decided)


@summary("record", range(1_000), keywords=None)
def _record(m: Monitor, site: Site, entry: Entry, /, *arguments: Operand, **keywords: Operand) -> Value | None:
    """Each field takes the label of its own argument only."""
    (cls,) = entry.bound
    if site.effects or not builds_fieldwise(cls) or not keywords.keys() <= set(field_names(cls)):
        return None
    record, label = native_call(m, site, entry, arguments, keywords)
    if label is CLEAN:
        return record, CLEAN
    given, labels = dict(zip(match_args(cls), arguments, strict=False)) | keywords, list[tuple[Hashable, Label]]()
    for name, value in given.items():
        if isinstance(record, Row):
            labels.append((field_names(cls).index(name), m.whole(value)))
        else:
            is_shared = isinstance(value[0], Record) and vars(record)[name] is value[0]
            labels.append((name, value[1] if is_shared else m.whole(value)))
    m.heap.fill(record, labels)
    return record, CLEAN


@summary("copy.copy, copy.deepcopy, dataclasses.asdict", range(1, 2), object)
@summary("BaseModel.model_dump, BaseModel.dict", range(1, 2), Model, options=("mode", "include", "exclude"))
def _copied(m: Monitor, site: Site, entry: Entry, original: Value, **options: Operand) -> Value:
    copy, label = native_call(m, site, entry, [original], options)
    if label is original[1] or site.runs:
        return copy, label
    follows = dumps_fieldwise if entry.name.startswith("BaseModel") else lambda cls: True
    return copy, _Copying(m, follows).label(original[0], copy, {})


@summary("BaseModel.model_copy, BaseModel.copy", range(1, 2), Model, options=("deep",), keywords=("update",))
def _model_copy(m: Monitor, site: Site, entry: Entry, original: Value, **options: Operand) -> Value | None:
    update = options.get("update", ({}, CLEAN))
    if type(update[0]) is not dict or site.runs:
        return None
    copy, (changes, outline) = native_call(m, site, entry, [original], options)[0], entries(m, update)
    return copy, join(outline, _Copying(m, lambda cls: True).label(original[0], copy, changes))


class _Copying:
    """Gives each slot of a copy the label of the slot that it came from, as deep as the two have the same form."""

    def __init__(self, m: Monitor, follows: Callable[[type[Record]], bool]) -> None:
        self._heap = m.heap
        self._follows = follows
        self._done: set[int] = set()

    def label(self, original: Any, copy: Any, changes: Mapping[Any, Operand]) -> Label:
        """Returns what a reference to the copy must add to one to the original."""
        heap, before, after = self._heap, _slots(original), _slots(copy)
        if copy is original:
            return CLEAN
        if before is None or after is None or not self._is_alike(original, before, after):
            return heap.measure(original)[0]
        if id(copy) not in self._done:
            self._done.add(id(copy))
            sources = {key: changes.get(key) or (before[key], heap.slot(original, key)) for key in after}
            heap.fill(copy, [(key, join(old[1], self.label(old[0], after[key], {}))) for key, old in sources.items()])
        if not isinstance(original, Record):
            return heap.outline(original)
        if isinstance(copy, Record):  # A record's fields are fixed, but it knows which of them were set.
            heap.note(copy).layout = heap.outline(original)
        return CLEAN

    def _is_alike(self, original: Any, before: Mapping[Any, Any], after: Mapping[Any, Any]) -> bool:
        if isinstance(original, list | tuple):
            return after.keys() == before.keys()
        return after.keys() <= before.keys() and (not isinstance(original, Record) or self._follows(type(original)))


def _slots(target: Any) -> Mapping[Any, Any] | None:
    if isinstance(target, list | tuple):
        return dict(enumerate(target))
    if isinstance(target, dict):
        return target if all(type(key) is str for key in target) else None
    return vars(target) if isinstance(target, Record) else None
