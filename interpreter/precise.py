"""The library functions that keep the labels of items apart, where the general rule would join them all.

Each returns None for a call that it does not cover, and the general rule then applies. Whatever such a choice
looks at (the type of an argument, a length) must be in the label of the result either way.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.calls import call
from bactrian.interpreter.crossing import CALLABLES, run_entry
from bactrian.interpreter.data.mappings import DictView
from bactrian.interpreter.data.sets import AnySet, PlanSet
from bactrian.interpreter.displays import dictionary
from bactrian.interpreter.iteration import advance, collect, drain, each, iterate, new_iterator, observe, pack
from bactrian.interpreter.labels import CLEAN, Label, Value, join, join_all
from bactrian.interpreter.library.containers import TYPES
from bactrian.interpreter.machine import Machine
from bactrian.interpreter.objects import NOTHING, PlanIterator, Raised, Walk
from bactrian.interpreter.operations import extend, item_labels, merged, sequence, set_item, take_out, truth, update
from bactrian.interpreter.places import Site

Precise = Callable[[Machine, Site, Sequence[Value], Mapping[str, Value]], Value | None]
PRECISE: dict[str, Precise] = {}
_MOVED_ONE_BY_ONE = 100


def precise(name: str, counts: range, keywords: tuple[str, ...] = (), first: Any = object) -> Callable[[Any], Any]:
    """Cover the calls of `name` with this many arguments, these keywords, and a first argument of this type."""

    def register(function: Callable[..., Value | None]) -> Callable[..., Value | None]:
        def attempt(m: Machine, site: Site, arguments: Sequence[Value], named: Mapping[str, Value]) -> Value | None:
            if len(arguments) not in counts or not isinstance(arguments[0][0], first):
                return None
            if named and not all(keyword in keywords for keyword in named):
                return None
            if m.guards:
                m.guard(arguments[0][1])
            return function(m, site, *arguments, **named)

        PRECISE[name] = attempt
        return function

    return register


_ONE, _TWO, _ONE_OR_TWO, _TWO_OR_THREE, _ANY = range(1, 2), range(2, 3), range(1, 3), range(2, 4), range(1, 256)


@precise("len", _ONE, first=(str, list, dict, tuple, AnySet, DictView, range, bytes))
def _len(m: Machine, site: Site, value: Value) -> Value:
    return len(value[0]), join(value[1], m.heap.outline(value[0]))


@precise("bool", _ONE)
def _bool(m: Machine, site: Site, value: Value) -> Value:
    return truth(m, value)


@precise("callable", _ONE)
def _callable(m: Machine, site: Site, value: Value) -> Value:
    return isinstance(value[0], CALLABLES), value[1]


@precise("isinstance", _TWO)
def _isinstance(m: Machine, site: Site, value: Value, classes: Value) -> Value:
    label = join(value[1], m.whole(classes))
    m.guard(label)
    return library.BUILTINS["isinstance"].run(value[0], classes[0]), label  # type: ignore[attr-defined]


# Copies


@precise("list", _ONE)
@precise("list.copy", _ONE, first=list)
def _list(m: Machine, site: Site, iterable: Value) -> Value:
    return sequence(m, site, list, *collect(m, site, iterable))


@precise("tuple", _ONE)
def _tuple(m: Machine, site: Site, iterable: Value) -> Value:
    return sequence(m, site, tuple, *collect(m, site, iterable))


@precise("dict.copy", _ONE, first=dict)
def _copy_dict(m: Machine, site: Site, source: Value) -> Value | None:
    return merged(m, site, source) if type(source[0]) is dict else None


def _from_keywords(m: Machine, named: Mapping[str, Value]) -> Value:
    return dictionary(m, Site(0), [((name, CLEAN), value) for name, value in named.items()], CLEAN)


def _from_pairs(m: Machine, site: Site, iterable: Value) -> Value:
    pairs, count = drain(m, site, iterable)
    if not all(type(pair) is tuple and len(pair) == 2 for pair, _ in pairs):
        return run_entry(m, site, TYPES[dict], [pack(m, pairs, count)])
    m.guard(count := join_all([count, *(label for _, label in pairs)]))
    items = [((pair[0], m.heap.slot(pair, 0)), (pair[1], m.heap.slot(pair, 1))) for pair, _ in pairs]
    return dictionary(m, Site(0), items, count)


def _dict(m: Machine, site: Site, arguments: Sequence[Value], named: Mapping[str, Value]) -> Value | None:
    if len(arguments) > 1 or not all(type(source) in (dict, list, tuple, PlanIterator) for source, _ in arguments):
        return None
    m.guard(join_all(label for _, label in arguments))
    sources = [source if type(source[0]) is dict else _from_pairs(m, site, source) for source in arguments]
    return merged(m, site, *sources, _from_keywords(m, named))


PRECISE["dict"] = _dict


# Order and choice: only the keys decide.


def _keys(m: Machine, site: Site, walk: Walk, key: Value) -> tuple[list[Value], list[Any], Label]:
    items, keys = [], []
    m.guard(key[1])
    for item in each(m, site, walk):
        items.append(item)
        keys.append(item if key[0] is None else call(m, site, key, (item,), {}))
    plain = [target for target, _ in keys]
    label = m.whole((plain, join_all([walk.label, key[1], *(label for _, label in keys)])))
    m.guard(label)
    return items, plain, label


@precise("sorted", _ONE, ("key", "reverse"))
def _sorted(m: Machine, site: Site, iterable: Value, key: Value = NOTHING, reverse: Value = (False, CLEAN)) -> Value:
    snapshot = sequence(m, Site(0), tuple, *collect(m, site, iterable))
    if key[0] is None:  # The order depends on all of every item.
        m.guard(label := join(m.whole(snapshot), join(key[1], m.whole(reverse))))
        ordered, labels = sorted(snapshot[0], reverse=reverse[0]), []
    else:
        items, keys, label = _keys(m, site, iterate(m, site, snapshot), key)
        m.guard(label := join(label, m.whole(reverse)))
        order = sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse[0])
        ordered, labels = [items[index][0] for index in order], [items[index][1] for index in order]
    m.meter.check()
    return sequence(m, site, list, ordered, labels, label)


@precise("list.sort", _ONE, ("key", "reverse"), first=list)
def _sort(m: Machine, site: Site, container: Value, **options: Value) -> Value:
    ordered, label = _sorted(m, site, container, **options)
    note = m.heap.writable(site, container[0])
    container[0][:] = ordered
    note.shape, note.slots = join(note.shape, label), dict(m.heap.note(ordered).slots)
    m.taint(site.effects, label)
    return NOTHING


def _extreme(pick: Any, m: Machine, site: Site, *given: Value, key: Value = NOTHING, **default: Value) -> Value | None:
    if len(given) > 1 and default:
        return None
    items, keys, label = _keys(m, site, iterate(m, site, given[0] if len(given) == 1 else pack(m, given, CLEAN)), key)
    target, own = default["default"] if default and not items else items[pick(range(len(keys)), key=keys.__getitem__)]
    m.meter.check()
    return target, join(own, label)


precise("min", _ANY, ("key", "default"))(partial(_extreme, min))
precise("max", _ANY, ("key", "default"))(partial(_extreme, max))


# Iterators


def _lazy(m: Machine, site: Site, name: str, walk: Walk, items: Iterator[Value]) -> Value:
    walk.items = items
    return new_iterator(m, site.made, name, walk), walk.label


def _together(m: Machine, walk: Walk, sources: list[Walk], strict: bool = False) -> Iterator[list[Value]]:
    """One item of each source at a time. Each is asked only because those before it had not ended."""
    while True:
        row: list[Value | None] = []
        outer = m.context
        for source in sources:
            m.enter(walk.label)
            item = next(source.items, None)
            observe(m, walk, source.label)
            if item is None and (not strict or row):
                break
            row.append(item)
            if strict and (item is None) != (row[0] is None):
                raise ValueError(f"zip() argument {len(row)} is longer than argument 1")
        m.context = outer
        if strict and row and row[0] is not None and len(row) < len(sources):
            raise ValueError(f"zip() argument {len(row) + 1} is shorter than argument 1")
        if len(row) < len(sources) or row[0] is None:
            return
        yield row  # type: ignore[misc]


def _sources(m: Machine, site: Site, iterables: Sequence[Value], *others: Value) -> tuple[Walk, list[Walk]]:
    walk = Walk(join_all(label for _, label in (*iterables, *others)))
    m.guard(walk.label)
    return walk, [iterate(m, site, iterable) for iterable in iterables]


@precise("zip", _ANY, ("strict",))
def _zip(m: Machine, site: Site, *iterables: Value, strict: Value = (False, CLEAN)) -> Value:
    exact = truth(m, strict)
    walk, sources = _sources(m, site, iterables, exact)
    return _lazy(m, site, "zip", walk, (pack(m, row, walk.label) for row in _together(m, walk, sources, exact[0])))


@precise("enumerate", _ONE_OR_TWO, ("start",))
def _enumerate(m: Machine, site: Site, iterable: Value, start: Value = (0, CLEAN)) -> Value | None:
    if type(start[0]) is not int or start[0].bit_length() > 64:
        return None
    walk, sources = _sources(m, site, [iterable], start)
    rows = enumerate(_together(m, walk, sources), start[0])
    return _lazy(m, site, "enumerate", walk, (pack(m, [(index, CLEAN), *row], walk.label) for index, row in rows))


def _applied(m: Machine, site: Site, walk: Walk, function: Value, arguments: list[Value]) -> Value:
    return call(m, site, (function[0], walk.label), arguments, {})


@precise("map", range(2, 256))
def _map(m: Machine, site: Site, function: Value, *iterables: Value) -> Value:
    walk, sources = _sources(m, site, iterables, function)
    return _lazy(m, site, "map", walk, (_applied(m, site, walk, function, row) for row in _together(m, walk, sources)))


@precise("filter", _TWO)
def _filter(m: Machine, site: Site, function: Value, iterable: Value) -> Value:
    walk, sources = _sources(m, site, [iterable], function)

    def kept() -> Iterator[Value]:
        for row in _together(m, walk, sources):
            m.meter.spend(12)
            passed, label = truth(m, row[0] if function[0] is None else _applied(m, site, walk, function, row))
            observe(m, walk, label)
            if passed:
                yield row[0]

    return _lazy(m, site, "filter", walk, kept())


@precise("reversed", _ONE, first=(list, tuple, range))
def _reversed(m: Machine, site: Site, container: Value) -> Value:
    target, walk = container[0], Walk(join(container[1], m.heap.outline(container[0])))

    def backwards(index: int) -> Iterator[Value]:
        while observe(m, walk, m.heap.outline(target)) and 0 <= index < len(target):
            yield target[index], m.heap.slot(target, index)
            index -= 1

    return _lazy(m, site, "reversed", walk, backwards(len(target) - 1))


@precise("iter", _ONE)
def _iter(m: Machine, site: Site, iterable: Value) -> Value:
    if isinstance(iterable[0], PlanIterator):
        return iterable
    return new_iterator(m, site.made, "iterator", iterate(m, site, iterable)), iterable[1]


@precise("next", _ONE_OR_TWO, first=PlanIterator)
def _next(m: Machine, site: Site, iterator: Value, default: Value | None = None) -> Value:
    item, label = advance(m, site, *iterator)
    if item is not None:
        return item
    if default is None:
        raise Raised(StopIteration())
    return default[0], join(default[1], label)


# Lists


@precise("list.append", _TWO, first=list)
def _append(m: Machine, site: Site, container: Value, item: Value) -> Value:
    target, reference = container
    m.heap.writable(site, target).put(len(target), item[1])
    target.append(item[0])
    m.meter.fuel -= 6
    m.taint(site.effects, reference)
    return NOTHING


@precise("list.extend", _TWO, first=list)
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
    if type(index[0]) is not int or abs(index[0]) > len(target) or len(target) > _MOVED_ONE_BY_ONE:
        return None
    m.guard(join(index[1], m.heap.outline(target)))
    m.meter.spend(8 + len(target))
    note, labels = m.heap.writable(site, target), list(item_labels(m, target))
    target.insert(index[0], item[0])
    labels.insert(index[0], item[1])
    note.shape, note.slots = join(note.shape, index[1]), dict(enumerate(labels))
    m.taint(site.effects, reference)
    return NOTHING


@precise("list.reverse", _ONE, first=list)
def _reverse(m: Machine, site: Site, container: Value) -> Value:
    target, reference = container
    note = m.heap.writable(site, target)
    m.meter.spend(8 * len(note.slots) + (len(target) >> 4))
    target.reverse()
    note.slots = {len(target) - 1 - at: label for at, label in note.slots.items() if isinstance(at, int)}
    m.taint(site.effects, reference)
    return NOTHING


@precise("list.clear", _ONE, first=list)
@precise("dict.clear", _ONE, first=dict)
def _clear(m: Machine, site: Site, container: Value) -> Value:
    """The outline keeps its label, because an open iterator can still tell whether the size has changed."""
    m.heap.writable(site, container[0]).slots.clear()
    container[0].clear()
    m.taint(site.effects, container[1])
    return NOTHING


@precise("list.pop", _ONE_OR_TWO, first=list)
def _pop(m: Machine, site: Site, container: Value, index: Value = (-1, CLEAN)) -> Value | None:
    return take_out(m, site, container, index)


# Dictionaries and sets: one key is read, never the others.


def _look_up(m: Machine, container: Value, key: Value, default: Value) -> Value:
    target, reference = container
    label = join(reference, m.whole(key))
    m.guard(label)
    label = join(label, m.heap.slot(target, key[0]))
    return (target[key[0]], label) if key[0] in target else (default[0], join(label, default[1]))


@precise("dict.get", _TWO_OR_THREE, first=dict)
def _get(m: Machine, site: Site, container: Value, key: Value, default: Value = NOTHING) -> Value:
    return _look_up(m, container, key, default)


@precise("dict.setdefault", _TWO_OR_THREE, first=dict)
def _setdefault(m: Machine, site: Site, container: Value, key: Value, default: Value = NOTHING) -> Value:
    found = _look_up(m, container, key, default)
    set_item(m, site, container, key, found)
    return found


@precise("dict.pop", _TWO_OR_THREE, first=dict)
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
    if len(arguments) not in _ONE_OR_TWO or not all(type(target) is dict for target, _ in arguments):
        return None
    for source in (*arguments[1:], _from_keywords(m, named)):
        update(m, site, arguments[0], source)
    return NOTHING


PRECISE["dict.update"] = _update


@precise("Counter.update", _TWO, first=Counter)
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
    precise(f"dict.{_kind}", _ONE, first=dict)(partial(_view, _kind))


def _change_set(change: Callable[[PlanSet, Any], None], m: Machine, site: Site, container: Value, item: Value) -> Value:
    target, reference = container
    m.guard(label := m.whole(item))
    m.heap.writable(site, target).mark(label, None)
    change(target, item[0])
    m.meter.fuel -= 12
    m.taint(site.effects, reference)
    return NOTHING


precise("set.add", _TWO, first=PlanSet)(partial(_change_set, PlanSet.add))
precise("set.discard", _TWO, first=PlanSet)(partial(_change_set, PlanSet.discard))
