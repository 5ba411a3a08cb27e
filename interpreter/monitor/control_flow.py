"""The state of one running plan, and the rules by which control flow moves labels.

The context says what decided that this line runs. It has three parts: `context`, raised inside a branch, `risk`,
raised by anything that might have thrown while a `try` is active, and `inherited`, the context of whoever resumed
the running generator. When a branch ends, all that either side could have written takes its label. A branch
that holds an escape (`break`, `continue`, `return`, `yield`) does not lower the context: it adds its label to
`pending`, for the loop or function that the escape would leave.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Protocol

from bactrian.interpreter.analysis.places import Place, Region, Site, Write
from bactrian.interpreter.coroutines import Stacks
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.futures import Backlog, Overtaken, raised
from bactrian.interpreter.host import Host
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.limits import Meter
from bactrian.interpreter.monitor.heap_labels import Heap
from bactrian.interpreter.objects import Frame, PlanIterator
from bactrian.interpreter.values.records import Record
from bactrian.interpreter.values.to_host import ATOMS


class LibraryCall(Protocol):
    def pull(self, iterator: PlanIterator) -> Any: ...

    def nest(self, items: Iterable[Any], name: str) -> PlanIterator: ...


class Machine:
    def __init__(self, host: Host, meter: Meter, precise: Mapping[str, Callable[..., Any]]) -> None:
        self.host = host
        self.meter = meter
        self.heap = Heap(meter)
        self.stacks = Stacks()
        self.backlog = Backlog()
        self.precise = precise
        self.context = self.risk = self.inherited = self.pending = CLEAN
        self.guards = 0
        """How many `try` blocks are active."""
        self.depth = 0
        self.library_call: LibraryCall | None = None
        self.world = Place().cohort()
        """The outside world, as one more variable: effects write it, and tools read it."""
        self.printed = Place().cohort()
        self.output: list[tuple[str, Label]] = []
        self.failure: tuple[BaseException | None, ast.AST | None] = (None, None)

    def full_context(self) -> Label:
        return join(join(self.inherited, self.context), self.risk)

    def guard(self, label: Label) -> None:
        """Note that data with this label decides whether the next operation throws."""
        if self.guards:
            self.risk = join(self.risk, label)

    def enter(self, label: Label) -> Label:
        """Start a branch. Returns the context to give back to `leave`."""
        outer = self.context
        if label is not outer:
            self.context = join(outer, label)
        if self.guards:
            self.risk = join(self.risk, label)
        return outer

    def leave(self, outer: Label, region: Region, frame: Frame, label: Label) -> None:
        if label is not CLEAN:
            self.mark(region, frame, label)
        if region.escapes:
            self.context = join(self.context, label)
            self.pending = join(self.pending, label)
        else:
            self.context = outer

    def mark(self, region: Region, frame: Frame, label: Label) -> None:
        """Give `label` to all that the region could have written."""
        for hops, index in region.variables:
            home = climb(frame, hops) if hops else frame
            value = home[index]
            if type(value) is not tuple or value[1] is not label:
                home[index] = raised(value, label)
        for hops, index, key, writes in region.receivers:
            target, reference = (climb(frame, hops) if hops else frame)[index]
            note = self.heap.notes.get(id(target))
            # A labelled variable may name another object in another run; a record's "method" is a field.
            if reference is CLEAN and note and note.cohort and (key or not isinstance(target, Record)):
                note.mark(label, key)
                note.cohort.place.version += 1
            elif reference is not CLEAN or type(target) not in ATOMS:
                self.taint(writes, label)
        if region.writes:
            self.taint(region.writes, label)

    def taint(self, writes: tuple[Write, ...], label: Label) -> None:
        if label is not CLEAN:
            self.meter.fuel -= len(writes)
            for place, key in writes:
                place.mark(label, key)

    def whole(self, value: Value) -> Label:
        """The label of a value with all its parts. Also refuses one that is too large to hash or compare."""
        target, label = value
        return label if type(target) in ATOMS else join(label, self.heap.measure(target)[0])

    def later(self, site: Site, make: Callable[[], Value], abandon: Callable[[], object] | None = None) -> Value:
        """A value that is made when it is needed, and takes every mark that its places get from now on."""
        cohorts = {place: place.cohort() for place in (site.made, site.inner)}

        def finish() -> Value:
            outer, self.heap.as_of = self.heap.as_of, cohorts
            value = make()
            self.heap.as_of = outer
            return value

        return self.backlog.add(finish, abandon or tuple, is_call=abandon is not None)

    def blame(self, error: BaseException, node: ast.AST) -> None:
        if self.failure[0] is not error and not isinstance(error, Overtaken):
            self.failure = (error, node)

    # The rest is `Services`, for the library.

    def reserve(self, size: int) -> None:
        self.heap.reserve(size)

    def spend(self, steps: int) -> None:
        self.meter.spend(steps)

    def seconds_left(self) -> float:
        return self.meter.seconds_left()

    def now(self) -> datetime:
        return self.host.now()

    def remember(self, compute: Callable[[], Any]) -> Any:
        return self.host.remember(compute)

    def iterator(self, items: Iterable[Any], name: str) -> Iterator[Any]:
        assert self.library_call
        return self.library_call.nest(items, name)

    def pull(self, iterator: PlanIterator) -> Any:
        if self.library_call is None:
            raise Untracked("an iterator was advanced by a route that labels cannot follow")
        return self.library_call.pull(iterator)


def climb(frame: Frame, hops: int) -> Frame:
    for _ in range(hops):
        frame = frame[0]
    return frame
