"""Loops and comprehensions. A loop is one branch, on all that decides how many rounds there are.

In `for row in rows: total += row["amount"]`, the label of `rows` decides how often the body runs. So the body runs in
that context, and afterwards `total` takes the label even if there were no rows. A `break`, `continue` or `return` under
a branch decides more of the same, and its label (see `pending` in `control_flow.py`) is added to the loop's.

INVARIANT absorbed: an item needs no label of its own if that is the very label that the loop has entered, and the loop
calls no tool. Whatever is made from the item can only leave the loop in something that the loop writes, prints, yields,
returns or throws, and each of those takes the loop's label anyway. Only a tool call shows an argument's label apart
from the context. A call that comes later counts too: in `[lambda v=x: send(v) for x in rows]`, the label of a function
becomes the context of its body, and not the label of `v`. So most loops over a tool's result run on clean values, which
is what makes them quick. For the same reason, inside such a loop a new container and a further branch need not repeat
a label that the context already has.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, TypeVar

from bactrian.interpreter.analysis.places import Region, Site
from bactrian.interpreter.futures import Operand, awaited
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.containers import build, sequence
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.iteration import generated, iterate, new_iterator, observe, suspended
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

_Result = TypeVar("_Result")
_PASSED: Value = (True, CLEAN)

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


def _absorbing(m: Monitor, work: Callable[[Frame, Walk], _Result], frame: Frame, walk: Walk) -> _Result:
    """Run an outermost loop that calls no tool, and is never suspended."""
    m.absorbs = True
    try:
        return work(frame, walk)
    finally:
        m.absorbs = False


def _has_labelled_items(walk: Walk) -> bool:
    """For a loop that absorbs. If every item has just the walk's label, that is left off once and for all."""
    if walk.uniform is not None and walk.label is not CLEAN:
        walk.items = zip(walk.uniform, repeat(CLEAN))
    return walk.uniform is None


def loop(
    m: Monitor,
    start: Callable[[Frame], Walk],
    rounds: Rounds,
    body: Statement,
    otherwise: tuple[Statement, Region] | None = None,
    *,
    breaks: bool = False,
    continues: bool = False,
    yields: bool = False,
) -> Statement:
    """`for`, `while` and `yield from`."""
    meter, region, assign, slot = m.meter, rounds.region, rounds.assign, rounds.slot
    absorbs = fast_paths.ENABLED and not region.calls_tools
    always_goes_on = not (breaks or region.escapes)

    def run(frame: Frame) -> Signal:
        walk = start(frame)
        if m.absorbs or yields or otherwise or not absorbs or m.context is not CLEAN:
            return go_round(frame, walk)
        return _absorbing(m, go_round, frame, walk)

    def go_round(frame: Frame, walk: Walk) -> Signal:
        outer, pending, entered = m.context, m.pending, CLEAN
        signal: Signal = None
        m.pending, strips = CLEAN, absorbs and _has_labelled_items(walk)
        for item in walk.items:
            if walk.label is not entered:
                m.enter(entered := walk.label)
            if meter.fuel < 0:
                meter.check()
            if strips and type(item) is tuple and item[1] is entered:  # INVARIANT absorbed
                item = item[0], CLEAN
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
    absorbs, is_inert = fast_paths.ENABLED and not rounds.region.calls_tools, fast_paths.ENABLED and filtered.is_inert

    def run(frame: Frame, walk: Walk, count: Walk) -> Iterator[Any]:
        outer, entered, strips = m.context, CLEAN, absorbs and _has_labelled_items(walk)
        for item in walk.items:
            if walk.label is not entered:
                m.enter(entered := walk.label)
                count.label = join(count.label, entered)
            meter.fuel -= weight
            if meter.fuel < 0:
                meter.check()
            if strips and type(item) is tuple and item[1] is entered:  # INVARIANT absorbed
                item = item[0], CLEAN
            if slot is None:
                assign(frame, item)
            else:
                frame[slot] = item
            passed, decided = test(frame) if test else _PASSED
            if decided is not CLEAN:
                count.label = join(count.label, decided)
                context, decided = (m.context, CLEAN) if is_inert and not m.guards else (m.enter(decided), decided)
            if passed and type(rest) is tuple:
                yield from rest[1](frame, rest[0](frame), count)
            elif passed:
                yield rest(frame)  # type: ignore[operator]
            if decided is not CLEAN:
                m.leave(context, filtered, frame, decided)
        if walk.label is not entered:
            count.label = join(count.label, walk.label)
        m.leave(outer, rounds.region, frame, walk.label)

    return run


def comprehension(
    m: Monitor,
    site: Site,
    kind: type | None,
    layout: Layout,
    first: Callable[[Frame], Walk],
    clauses: Clause,
    *,
    suspends: bool,
    calls_tools: bool,
) -> Expression:
    """Builds a container of this kind, or with None a generator.

    Only tool calls and prints look at the context. So only a generator that can reach one `suspends`, which is to keep
    its own context from step to step. For any other, `count` gathers the same labels, and `advance` does the rest.
    """

    def run(frame: Frame) -> Operand:
        walk = first(frame)
        if m.absorbs or kind is None or calls_tools or m.context is not CLEAN or not fast_paths.ENABLED:
            return gather(frame, walk)
        return _absorbing(m, gather, frame, walk)

    def gather(frame: Frame, walk: Walk) -> Operand:
        count = Walk()
        elements = clauses(new_frame(m, layout, frame), walk, count)
        if kind is None:
            count.items = generated(suspended(m, count, partial(next, elements, None)) if suspends else elements)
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
            sequence(m, site, list, targets, labels, count.label)
            if kind is list
            else build(m, site, kind, [], count.label)
        )

    return run
