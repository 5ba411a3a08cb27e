"""The state of one running plan, and the rules by which control flow moves labels.

A value's label says what it was computed from. The context says what decided that this line runs at all, and goes
with every tool call and every print. In `if secret: x = 1`, the assignment runs in a secret context. When the branch
ends, `x` takes the secret's label whether or not it was assigned, since its old value tells as much as its new one.

The context has four parts:

- `context` is raised by `enter` when a branch begins, and lowered by `leave` when it ends.
- `risk` is raised by `guard`, for whatever might throw while a `try` is active: a line after it runs only because it
  did not. The `try` lowers it again. With no `try` active an exception ends the run, which the promises leave out.
- `inherited` is the context of whoever resumed the running generator.
- `progress` is marked like a variable, by a branch that could have ended the plan with `observe`. It is never lowered.

Below them all lies `floor`, the context in which the plan was written.

A branch that holds an escape (`break`, `continue`, `return`, `yield`) also decides whether the code after it runs. So
it does not lower the context. It adds its label to `pending`, for the loop or function that the escape would leave.

INVARIANT branches: whatever decides which code runs is entered first, and afterwards marks all that either side could
have written. INVARIANT foreseen: a write or a call that the analysis did not foresee stops the run, since a branch that
skipped it would not have marked it.
"""

import ast
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, Protocol

from bactrian.interpreter.analysis.places import Outside, Region, Site, Write
from bactrian.interpreter.coroutines import Coroutines
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.futures import Backlog, Operand, Overtaken, Pending
from bactrian.interpreter.host import Host
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Value, join
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.limits import Meter
from bactrian.interpreter.memory import FEW
from bactrian.interpreter.monitor.heap_labels import Heap, Marks, Note
from bactrian.interpreter.objects import Frame, PlanIterator
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.records import Record


class RunningCall(Protocol):
    """The call of a library function that is under way."""

    def receive(self, source: PlanIterator) -> Any: ...

    def nest(self, items: Iterable[Any], name: str) -> PlanIterator: ...


def constant(target: object) -> Value:
    """A value that the plan's own text supplies."""
    return target, CLEAN


def raised(value: Operand, label: Label) -> Operand:
    """The value with `label` joined in, without waiting for it."""
    if isinstance(value, tuple):
        return value if value[1] is label else (value[0], join(value[1], label))
    return _Raised(value.base, join(value.label, label)) if isinstance(value, _Raised) else _Raised(value, label)


class _Raised(Pending):
    __slots__ = ("base", "label")

    def __init__(self, base: Pending, label: Label) -> None:
        super().__init__(lambda: (base[0], join(base[1], label)))
        self.base, self.label = base, label


class Monitor:
    def __init__(self, host: Host, meter: Meter, context: Label, world: Label) -> None:
        self.host = host
        self.meter = meter
        self.heap = Heap(meter)
        self.memory = self.heap.memory
        self.coroutines = Coroutines()
        self.backlog = Backlog()
        self.context = self.risk = self.inherited = self.pending = CLEAN
        self.floor = context
        self.guards = 0
        """How many `try` blocks are active."""
        self.absorbs = False
        """Whether all of `context` was entered by branches that call no tool: see INVARIANT absorbed, in `loops.py`."""
        self.depth = 0
        self.running_call: RunningCall | None = None
        self.clock: Callable[[], datetime] | None = None
        """During work that was put off, the clock of the moment when the plan came to it."""
        self.constructors: dict[type, Entry | None] = {}
        self.outside = Outside()
        self.progress = self.heap.cohort(self.outside.progress)
        self.world = self.heap.cohort(self.outside.world)
        """The outside world, as one more variable: effects write it, and tools read it."""
        self.world.shape = world
        self.storage = dict[str, Marks]()
        """One more for each storage. It holds what decided the writes, since the host labels what they wrote."""
        self.printed = self.heap.cohort(self.outside.output)
        self.output: list[tuple[str, Label]] = []
        self.globals = Frame()
        self.finished = 0
        """How many of the plan's top-level statements have run to their end."""
        self.received = [LabelTree(context)]
        """The labels of all that the host has handed to the plan."""
        self.failure: tuple[BaseException | None, ast.AST | None] = (None, None)

    def own_context(self) -> Label:
        return join(join(self.inherited, self.context), join(self.risk, self.progress.shape))

    def full_context(self) -> Label:
        return join(self.floor, self.own_context())

    def guard(self, label: Label) -> None:
        """Data with this label decides whether the next operation throws."""
        if self.guards and label is not CLEAN and label is not self.risk:
            self.risk = join(self.risk, label)

    def is_absorbed(self, label: Label) -> bool:
        return self.absorbs and (label is self.context or join(self.context, label) is self.context)

    def enter(self, label: Label) -> Label:
        """Start a branch. Returns the context to give back to `leave`."""
        outer = self.context
        if label is not outer:
            self.context = join(outer, label)
        if self.guards:
            self.guard(label)
        return outer

    def leave(self, outer: Label, region: Region, frame: Frame, label: Label) -> None:
        if label is CLEAN or (self.absorbs and label is outer):  # INVARIANT absorbed
            self.context = self.context if region.escapes else outer
            return
        if region.changes:
            self.mark(region, frame, label)
        if not region.escapes:
            self.context = outer
        elif label is not self.context or label is not self.pending:
            self.context = join(self.context, label)
            self.pending = join(self.pending, label)

    def conclude(self, outer: Label, site: Site, label: Label, result: Operand | None) -> Operand | None:
        """`leave`, for one operation that ran as a branch of its own: data with this label decided what it did."""
        self.context = outer
        if site.effects:
            self.taint(site.effects, label)
        return result if not result or (type(result) is tuple and result[1] is label) else raised(result, label)

    def mark(self, region: Region, frame: Frame, label: Label) -> None:
        """Give `label` to all that the region could have written."""
        for hops, index in region.variables:
            home = frame.up(hops) if hops else frame
            value = home[index]
            if type(value) is not tuple or value[1] is not label:
                home[index] = raised(value, label)
        for hops, index, key, writes in region.receivers:
            target, reference = (frame.up(hops) if hops else frame)[index]
            note = self.heap.notes.get(id(target))
            # A labelled variable may name another object in another run; a record's "method" is a field.
            if reference is CLEAN and note and note.cohort and (key or not isinstance(target, Record)):
                if key or label is not note.shape:
                    note.mark(label, key)
                    note.cohort.place.version += 1
            elif reference is not CLEAN or type(target) not in ATOMS:
                self.taint(writes, label)
        if region.writes:
            self.taint(region.writes, label)

    def taint(self, writes: tuple[Write, ...], label: Label) -> None:
        """Give `label` to every object of these places."""
        if label is not CLEAN:
            heap = self.heap
            self.meter.fuel -= len(writes)
            for place, key in writes:
                if key is not None or heap.marked.get(place) is not label:
                    heap.mark_place(place, label, key)

    def whole(self, value: Operand) -> Label:
        """The label of a value with all its parts. Also refuses one that is too large to hash or compare."""
        target, label = value
        is_flat = type(target) in (list, tuple) and len(target) < FEW and ATOMS.issuperset(map(type, target))
        if type(target) in ATOMS or (is_flat and id(target) not in self.heap.notes):
            return label
        return join(label, self.heap.measure(target)[0])

    def writable(self, site: Site, target: object, *, wait: bool = True) -> Note:
        """The note of an object that is about to change. Only a write that can undo itself need not `wait`."""
        note = self.heap.notes.get(id(target))
        if note is None or note.cohort is None or note.cohort.place not in site.writable:  # INVARIANT foreseen
            raise Untracked("this changes an object by a route that labels cannot follow")
        if wait and self.backlog.jobs:
            self.heap.wait_for(target)
            self.meter.spend(self.backlog.save(target))
        note.cohort.place.version += 1
        return note

    def deferred(self, site: Site, make: Callable[[], Value]) -> Callable[[], Value]:
        """`make`, to be run later. What it makes takes every mark that its places get from now on."""
        cohorts = {place: self.heap.cohort(place) for place in (site.made, site.inner)}

        def finish() -> Value:
            outer, self.heap.as_of = self.heap.as_of, cohorts
            value = make()
            self.heap.as_of = outer
            return value

        return finish

    def blame(self, error: BaseException, node: ast.AST | None) -> None:
        if node and self.failure[0] is not error and not isinstance(error, Overtaken):
            self.failure = (error, node)

    # The rest is `Services`, for the library.

    def reserve(self, size: int) -> None:
        self.memory.reserve(size)

    def spend(self, steps: int) -> None:
        self.meter.spend(steps)

    def seconds_left(self) -> float:
        return self.meter.seconds_left()

    def now(self) -> datetime:
        self.backlog.catch_up()  # Or earlier work could read a later time.
        return (self.clock or self.host.clock())()

    def remember(self, compute: Callable[[], Any]) -> Any:
        self.backlog.catch_up()  # The host numbers these in the order of the plan.
        return self.host.remember(compute)

    def iterator(self, items: Iterable[Any], name: str) -> Iterator[Any]:
        assert self.running_call
        return self.running_call.nest(items, name)
