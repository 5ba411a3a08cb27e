"""The library functions that keep the labels of items apart, where the general rule would join them all.

Each returns None for a call that it does not cover, and the general rule then applies. Whatever such a choice
looks at (the type of an argument, a length) must be in the label of the result either way.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.compile.containers import dictionary
from bactrian.interpreter.labels import CLEAN, Label, Value, join, join_all
from bactrian.interpreter.library.containers import TYPES
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.monitor.calls import call
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.iteration import collect, drain, each, iterate, pack
from bactrian.interpreter.monitor.native_calls import CALLABLES, run_entry
from bactrian.interpreter.monitor.operations import merged, sequence, truth
from bactrian.interpreter.objects import NOTHING, PlanIterator, Walk
from bactrian.interpreter.values.mappings import DictView
from bactrian.interpreter.values.records import Model, Record, builds_fieldwise
from bactrian.interpreter.values.sets import AnySet, PlanSet

Precise = Callable[[Machine, Site, Sequence[Value], Mapping[str, Value]], Value | None]
PRECISE: dict[str, Precise] = {}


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


ONE, TWO, ONE_OR_TWO, TWO_OR_THREE, ANY = range(1, 2), range(2, 3), range(1, 3), range(2, 4), range(1, 256)


@precise("len", ONE, first=(str, list, dict, tuple, AnySet, DictView, range, bytes))
def _len(m: Machine, site: Site, value: Value) -> Value:
    return len(value[0]), join(value[1], m.heap.outline(value[0]))


@precise("bool", ONE)
def _bool(m: Machine, site: Site, value: Value) -> Value:
    return truth(m, value)


@precise("callable", ONE)
def _callable(m: Machine, site: Site, value: Value) -> Value:
    return isinstance(value[0], CALLABLES), value[1]


@precise("isinstance", TWO)
def _isinstance(m: Machine, site: Site, value: Value, classes: Value) -> Value:
    label = join(value[1], m.whole(classes))
    m.guard(label)
    return library.BUILTINS["isinstance"].run(value[0], classes[0]), label  # type: ignore[attr-defined]


# Copies


@precise("list", ONE)
@precise("list.copy", ONE, first=list)
def _list(m: Machine, site: Site, iterable: Value) -> Value:
    return sequence(m, site, list, *collect(m, site, iterable))


@precise("tuple", ONE)
def _tuple(m: Machine, site: Site, iterable: Value) -> Value:
    return sequence(m, site, tuple, *collect(m, site, iterable))


@precise("dict.copy", ONE, first=dict)
def _copy_dict(m: Machine, site: Site, source: Value) -> Value | None:
    return merged(m, site, source) if type(source[0]) is dict else None


def from_keywords(m: Machine, named: Mapping[str, Value]) -> Value:
    return dictionary(m, Site(), [((name, CLEAN), value) for name, value in named.items()], CLEAN)


def _from_pairs(m: Machine, site: Site, iterable: Value) -> Value:
    pairs, count = drain(m, site, iterable)
    if not all(type(pair) is tuple and len(pair) == 2 for pair, _ in pairs):
        return run_entry(m, site, TYPES[dict], [pack(m, pairs, count)])
    m.guard(count := join_all([count, *(label for _, label in pairs)]))
    items = [((pair[0], m.heap.slot(pair, 0)), (pair[1], m.heap.slot(pair, 1))) for pair, _ in pairs]
    return dictionary(m, Site(), items, count)


def _dict(m: Machine, site: Site, arguments: Sequence[Value], named: Mapping[str, Value]) -> Value | None:
    if len(arguments) > 1 or not all(type(source) in (dict, list, tuple, PlanIterator) for source, _ in arguments):
        return None
    m.guard(join_all(label for _, label in arguments))
    sources = [source if type(source[0]) is dict else _from_pairs(m, site, source) for source in arguments]
    return merged(m, site, *sources, from_keywords(m, named))


PRECISE["dict"] = _dict


def _over_keys(entry: Entry, m: Machine, site: Site, *arguments: Value) -> Value | None:
    """Going through a dictionary, the last argument, reads none of its values."""
    *others, (source, reference) = arguments
    if not isinstance(source, dict):
        return None
    return run_entry(m, site, entry, [*others, (DictView(source, "keys"), reference)])


precise("set", ONE)(partial(_over_keys, TYPES[PlanSet]))
precise("str.join", TWO, first=str)(partial(_over_keys, library.METHODS[str]["join"]))


@precise("BaseModel.model_dump", ONE, first=Record)
def _model_dump(m: Machine, site: Site, model: Value) -> Value:
    record, reference = model
    fields, label = run_entry(m, site, library.METHODS[Model]["model_dump"], [model])
    if not builds_fieldwise(type(record)):  # A serializer of the host may mix the fields.
        return fields, label
    m.heap.fill(fields, ((name, m.whole((vars(record)[name], m.heap.slot(record, name)))) for name in fields), CLEAN)
    return fields, reference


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


@precise("sorted", ONE, ("key", "reverse"))
def _sorted(m: Machine, site: Site, iterable: Value, key: Value = NOTHING, reverse: Value = (False, CLEAN)) -> Value:
    snapshot = sequence(m, Site(), tuple, *collect(m, site, iterable))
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


@precise("list.sort", ONE, ("key", "reverse"), first=list)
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


precise("min", ANY, ("key", "default"))(partial(_extreme, min))
precise("max", ANY, ("key", "default"))(partial(_extreme, max))
