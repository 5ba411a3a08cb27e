"""The iterators that pass items on without looking at them.

Such a function cannot tell a labelled value from a plain one. So Python's own `zip` or `islice` does the work, on walks
of labelled values, and each item comes out with the label that it went in with.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.monitor.calls import call, summary
from bactrian.interpreter.monitor.control_flow import Monitor, raised
from bactrian.interpreter.monitor.iteration import advance, iterate, metered, new_iterator, observe, pack
from bactrian.interpreter.monitor.reads import truth
from bactrian.interpreter.objects import PlanIterator, Raised, Walk


class _Feed:
    """What one such iterator draws on. Its walk gathers all that decides whether it has another item."""

    def __init__(self, m: Monitor, site: Site, entry: Entry) -> None:
        self.m, self.site, self.entry, self.walk = m, site, entry, Walk()

    def items(self, iterable: Operand) -> Iterator[Operand]:
        return self._drawn(iterate(self.m, self.site, iterable))

    def _drawn(self, source: Walk) -> Iterator[Operand]:
        m, walk = self.m, self.walk
        if source.uniform is not None:  # It runs no code, and its label stays as it is.
            observe(m, walk, source.label)
            yield from metered(m, source)
            return
        while True:
            m.meter.spend(4)
            outer = m.enter(walk.label)  # It is asked only because of what the other sources gave.
            item = next(source.items, None)
            m.context = outer
            observe(m, walk, source.label)
            if item is None:
                return
            yield item

    def row(self, items: Sequence[Operand]) -> Value:
        return pack(self.m, items, self.walk.label)

    def applied(self, function: Operand, *arguments: Operand) -> Operand:
        return call(self.m, self.site, raised(function, self.walk.label), arguments)

    def passes(self, test: Operand) -> bool:
        passed, label = truth(self.m, test)
        observe(self.m, self.walk, label)
        return bool(passed)


def _passing(
    names: str, counts: range, *types: Any, **keywords: Any
) -> Callable[[Callable[..., Iterator[Operand]]], None]:
    def register(items: Callable[..., Iterator[Operand]]) -> None:
        @summary(names, counts, *types, **keywords)
        def rule(m: Monitor, site: Site, entry: Entry, *arguments: Operand, **options: Operand) -> Value:
            feed = _Feed(m, site, entry)
            feed.walk.items = items(feed, *arguments, **options)
            return new_iterator(m, site.made, entry.name.rpartition(".")[2], feed.walk)

    return register


@_passing("zip", range(1, 256), object, options=("strict",))
def _zip(feed: _Feed, *iterables: Operand, strict: Operand = (False, CLEAN)) -> Iterator[Operand]:
    return map(feed.row, zip(*map(feed.items, iterables), strict=strict[0]))


@_passing("enumerate", range(1, 3), object, int, options=("start",))
def _enumerate(feed: _Feed, iterable: Operand, start: Operand = (0, CLEAN)) -> Iterator[Operand]:
    feed.m.memory.hold_whole(range(start[0]))  # Refuses a number that is too long to repeat for every item.
    return map(feed.row, zip(zip(itertools.count(int(start[0])), itertools.repeat(CLEAN)), feed.items(iterable)))  # noqa: B905


@_passing("itertools.pairwise", range(1, 2), object)
def _pairwise(feed: _Feed, iterable: Operand) -> Iterator[Operand]:
    return map(feed.row, itertools.pairwise(feed.items(iterable)))


@_passing("itertools.islice", range(2, 5), object, int | None, int | None, int | None)
def _islice(feed: _Feed, iterable: Operand, *bounds: Value) -> Iterator[Operand]:
    return itertools.islice(feed.items(iterable), *(bound for bound, _ in bounds))


@_passing("itertools.chain", range(1, 256), object)
def _chain(feed: _Feed, *iterables: Operand) -> Iterator[Operand]:
    return itertools.chain.from_iterable(map(feed.items, iterables))


@_passing("chain.from_iterable", range(1, 2), object)
def _flatten(feed: _Feed, iterables: Operand) -> Iterator[Operand]:
    return itertools.chain.from_iterable(map(feed.items, feed.items(iterables)))


@_passing("map", range(2, 256), object)
def _map(feed: _Feed, function: Operand, *iterables: Operand) -> Iterator[Operand]:
    return map(lambda *row: feed.applied(function, *row), *map(feed.items, iterables))


@_passing("filter, itertools.filterfalse, itertools.takewhile, itertools.dropwhile", range(2, 3), object)
def _select(feed: _Feed, function: Operand, iterable: Operand) -> Iterator[Operand]:
    by_truth = function[0] is None and "filter" in feed.entry.name
    chosen: Iterator[Operand] = feed.entry.run(
        lambda item: feed.passes(item if by_truth else feed.applied(function, item)), feed.items(iterable)
    )
    return chosen


@_passing("reversed", range(1, 2), list | tuple | range)
def _reversed(feed: _Feed, container: Value) -> Iterator[Operand]:
    m, target = feed.m, container[0]

    def backwards(index: int) -> Iterator[Value]:
        while observe(m, feed.walk, m.heap.outline(target)) and 0 <= index < len(target):
            yield target[index], m.heap.slot(target, index)
            index -= 1

    return backwards(len(target) - 1)


@summary("iter", range(1, 2), object)
def _iter(m: Monitor, site: Site, entry: Entry, iterable: Value) -> Value:
    is_iterator = isinstance(iterable[0], PlanIterator)
    return iterable if is_iterator else new_iterator(m, site.made, "iterator", iterate(m, site, iterable))


@summary("next", range(1, 3), PlanIterator)
def _next(m: Monitor, site: Site, entry: Entry, iterator: Value, *default: Operand) -> Value:
    item, label = advance(m, site, iterator[0], iterator[1])
    if item is not None:
        return item
    if not default:
        raise Raised(StopIteration())
    return default[0][0], join(default[0][1], label)
