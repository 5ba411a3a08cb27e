"""Loops and comprehensions. A loop is one branch, on all that decides how many rounds there are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from bactrian.interpreter.analysis.places import Region, Site
from bactrian.interpreter.futures import Operand, awaited
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.containers import build, sequence
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.iteration import iterate, new_iterator, observe, suspended
from bactrian.interpreter.monitor.variables import new_frame
from bactrian.interpreter.objects import (
    BREAK,
    CONTINUE,
    NOTHING,
    Assignment,
    Expression,
    Frame,
    Layout,
    Signal,
    Statement,
    Walk,
)

Clause = Callable[[Frame, Walk, Walk], Iterator[Any]]
"""Takes the walk to go through, and one that gathers all that decides how many elements there are."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Rounds:
    """What a loop does with each item."""

    region: Region
    """All that is repeated, the advancing of an iterator included."""
    assign: Assignment
    slot: int | None = None
    """Where in the frame the item can be put without a call."""


def over(m: Monitor, site: Site, iterable: Expression) -> Callable[[Frame], Walk]:
    return lambda frame: iterate(m, site, iterable(frame))


def as_long_as(m: Monitor, test: Expression) -> Callable[[Frame], Walk]:
    def rounds(frame: Frame, walk: Walk) -> Iterator[Value]:
        while True:
            passed, label = test(frame)
            observe(m, walk, label)
            if not passed:
                return
            yield NOTHING

    def start(frame: Frame) -> Walk:
        walk = Walk()
        walk.items = rounds(frame, walk)
        return walk

    return start


def loop(
    m: Monitor,
    start: Callable[[Frame], Walk],
    rounds: Rounds,
    body: Statement,
    otherwise: tuple[Statement, Region] | None = None,
    *,
    breaks: bool = False,
    continues: bool = False,
) -> Statement:
    """`for`, `while` and `yield from`."""
    meter, region, assign, slot = m.meter, rounds.region, rounds.assign, rounds.slot
    always_goes_on = not (breaks or region.escapes)

    def run(frame: Frame) -> Signal:
        walk = start(frame)
        outer, pending, entered = m.context, m.pending, CLEAN
        signal: Signal = None
        m.pending = CLEAN
        for item in walk.items:
            if walk.label is not entered:
                m.enter(entered := walk.label)
            if meter.fuel < 0:
                meter.check()
            if slot is None:
                assign(frame, item)
            else:
                frame[slot] = item
            signal = body(frame)
            if signal is not None and signal is not CONTINUE:
                break
            signal = None
            if continues and m.pending is not CLEAN:
                m.mark(region, frame, m.pending)
                if always_goes_on:
                    m.context, m.pending = join(outer, entered), CLEAN
        label, m.pending = join(walk.label, m.pending), pending
        m.leave(outer, region, frame, label)
        if not otherwise:
            return None if signal is BREAK else signal
        decided = label if breaks else CLEAN
        outer = m.enter(decided)
        signal = otherwise[0](frame) if signal is None else None if signal is BREAK else signal
        m.leave(outer, otherwise[1], frame, decided)
        return signal

    return run


def suspend(m: Monitor, value: Operand) -> Value:
    """`yield`. A branch that holds one stays entered, and so tells the consumer what decided it."""
    m.coroutines.suspend(awaited(value))
    return NOTHING


def clause(
    m: Monitor,
    rounds: Rounds,
    test: Expression | None,
    filtered: Region,
    rest: tuple[Callable[[Frame], Walk], Clause] | Callable[[Frame], Any],
    weight: int,
) -> Clause:
    """One `for` of a comprehension. `rest` is the next one, or else gives the element; `filtered` is its region."""
    meter, assign, slot = m.meter, rounds.assign, rounds.slot
    idle = fast_paths.ENABLED and filtered == Region((), (), (), escapes=False)

    def run(frame: Frame, walk: Walk, count: Walk) -> Iterator[Any]:
        outer, entered = m.context, CLEAN
        for item in walk.items:
            if walk.label is not entered:
                m.enter(entered := walk.label)
            meter.fuel -= weight
            if meter.fuel < 0:
                meter.check()
            if slot is None:
                assign(frame, item)
            else:
                frame[slot] = item
            passed, decided = test(frame) if test else (True, CLEAN)
            if decided is entered and idle:
                decided = CLEAN  # The loop has already entered this label, and there is nothing to mark.
            if decided is not CLEAN:
                context = m.enter(decided)
                count.label = join(count.label, decided)
            if passed and isinstance(rest, tuple):
                yield from rest[1](frame, rest[0](frame), count)
            elif passed:
                yield rest(frame)  # type: ignore[operator]
            if decided is not CLEAN:
                m.leave(context, filtered, frame, decided)
        count.label = join(count.label, walk.label)
        m.leave(outer, rounds.region, frame, walk.label)

    return run


def comprehension(
    m: Monitor, site: Site, kind: type | None, layout: Layout, first: Callable[[Frame], Walk], clauses: Clause
) -> Expression:
    """Builds a container of this kind, or with None a generator."""

    def run(frame: Frame) -> Operand:
        count = Walk()
        elements = clauses(new_frame(m, layout, frame), first(frame), count)
        if kind is None:
            count.items = suspended(m, count, partial(next, elements, None))
            return new_iterator(m, site.made, "generator", count)
        targets: list[Any] = []
        labels: list[Label] = []
        # A list keeps no pair for each item, since the garbage collector would go over them all again and again.
        for item in elements:
            if kind is not list or type(item) is not tuple:
                items = [*zip(targets, labels, strict=True), item, *elements]
                return build(m, site, kind, items, count.label)
            targets.append(item[0])
            labels.append(item[1])
        return (
            sequence(m, site, list, targets, labels, count.label) if targets else build(m, site, kind, [], count.label)
        )

    return run
