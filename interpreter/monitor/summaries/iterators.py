"""The precise rules (see precise.py) for making and advancing iterators."""

from collections.abc import Iterator, Sequence

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.labels import CLEAN, Value, join, join_all
from bactrian.interpreter.monitor.calls import call
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.iteration import advance, iterate, new_iterator, observe, pack
from bactrian.interpreter.monitor.operations import truth
from bactrian.interpreter.monitor.summaries.functions import ANY, ONE, ONE_OR_TWO, TWO, precise
from bactrian.interpreter.objects import PlanIterator, Raised, Walk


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


@precise("zip", ANY, ("strict",))
def _zip(m: Machine, site: Site, *iterables: Value, strict: Value = (False, CLEAN)) -> Value:
    exact = truth(m, strict)
    walk, sources = _sources(m, site, iterables, exact)
    return _lazy(m, site, "zip", walk, (pack(m, row, walk.label) for row in _together(m, walk, sources, exact[0])))


@precise("enumerate", ONE_OR_TWO, ("start",))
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


@precise("filter", TWO)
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


@precise("reversed", ONE, first=(list, tuple, range))
def _reversed(m: Machine, site: Site, container: Value) -> Value:
    target, walk = container[0], Walk(join(container[1], m.heap.outline(container[0])))

    def backwards(index: int) -> Iterator[Value]:
        while observe(m, walk, m.heap.outline(target)) and 0 <= index < len(target):
            yield target[index], m.heap.slot(target, index)
            index -= 1

    return _lazy(m, site, "reversed", walk, backwards(len(target) - 1))


@precise("iter", ONE)
def _iter(m: Machine, site: Site, iterable: Value) -> Value:
    if isinstance(iterable[0], PlanIterator):
        return iterable
    return new_iterator(m, site.made, "iterator", iterate(m, site, iterable)), iterable[1]


@precise("next", ONE_OR_TWO, first=PlanIterator)
def _next(m: Machine, site: Site, iterator: Value, default: Value | None = None) -> Value:
    item, label = advance(m, site, *iterator)
    if item is not None:
        return item
    if default is None:
        raise Raised(StopIteration())
    return default[0], join(default[1], label)
