"""Lets a plan go on while reads are under way, with the result of running in order.

A call that may overlap gives a `Pending`, which stands wherever a value can and waits when it is unpacked. So it
passes through variables, parameters and displays untouched. Failures are always taken in program order. The first
ends the plan as of that call: it was outside any `try`, no effect has been made since, and whatever the plan has
changed since is undone. Work on a pending value that can be put off, such as `.strip()`, is one more job in that order.

A postponed call is one that is known to fail in this way. Its result, and that of each later call, is `unknown`. The
plan runs on until it has to know one, so each call that it comes to has the arguments that it will have later.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, overload

from bactrian.interpreter.errors import Halt
from bactrian.interpreter.labels import CLEAN, Label, Value
from bactrian.interpreter.values.records import Record
from bactrian.interpreter.values.sets import PlanSet

_CALLS_AHEAD = 4
_JOBS_AHEAD = 1_000
_WORK_NESTED = 16
_OBJECTS_SAVED, _ITEMS_SAVED = 200, 1_000
"""Rather than copy more containers or a larger one, the plan waits until no call can fail any more."""


class Overtaken(Halt):
    """A call failed that the plan had already run past."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Pending:
    """A value that is not there yet. Unpacking or indexing it waits."""

    __slots__ = ("_fetch", "value")

    def __init__(self, fetch: Callable[[], Value]) -> None:
        self._fetch: Callable[[], Any] = fetch
        self.value: Value | None = None
        """Once it has been waited for."""

    def wait(self) -> Value:
        value = self.value = self.value or self._fetch()
        self._fetch = tuple  # It would keep the call's arguments, and close a cycle through the plan's variables.
        return value

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value or self.wait())

    @overload
    def __getitem__(self, index: Literal[0]) -> Any: ...
    @overload
    def __getitem__(self, index: Literal[1]) -> Label: ...
    def __getitem__(self, index: int) -> Any:
        return (self.value or self.wait())[index]


Operand = Value | Pending
"""What an expression gives."""


def awaited(operand: Operand) -> Value:
    return operand.wait() if isinstance(operand, Pending) else operand


def any_pending(operands: Iterable[Operand]) -> bool:
    return any(type(operand) is not tuple for operand in operands)


@dataclass(slots=True, eq=False)
class _Job:
    finish: Callable[[], Any]
    undo: Callable[[], object]
    """Takes back what the plan did at this point, if this job or an earlier one fails."""
    abandon: Callable[[], object] | None
    """For a call, waits for its end without using the result."""
    position: int
    is_work: bool = False
    """It was put off, and may fail as a call may."""
    needs: Iterable[Operand] | None = None
    """For work that need not wait for its turn, the operands that it waits for."""
    result: Value | None = None
    error: BaseException | None = None


class Backlog:
    """The work that the plan has run past."""

    def __init__(self) -> None:
        self.jobs: deque[_Job] = deque()
        self._calls = self._under_way = self._work = self._nesting = 0
        self._is_early = False
        self._saved: set[int] = set()
        self._failure: Overtaken | None = None
        self.unknown: Pending | None = None
        """Once a call has been postponed."""
        self._unsettled: deque[_Job] = deque()
        """From the first job that has not succeeded."""
        self.position: Callable[[], int] = int
        """How much the plan has printed."""
        self.is_awaited: Callable[[int], bool] = lambda position: False
        """Whether somebody waits for the output up to there."""
        self.on_success: Callable[[], object] = tuple

    @property
    def is_busy(self) -> bool:
        """Whether there is anything to gain by not waiting."""
        return bool(self._unsettled) and not self.unknown

    def has_failed(self) -> bool:
        return self._failure is not None

    def settled(self) -> int:
        """The position before which nothing can be undone."""
        return self._unsettled[0].position if self._unsettled else self.position()

    def postpone(self, fail: Callable[[], Value], undo: Callable[[], object]) -> Pending:
        self.unknown = self.add(fail, undo)
        return self.unknown

    def unknown_among(self, operands: Iterable[Operand]) -> bool:
        return any(operand is self.unknown for operand in operands)

    def add(
        self,
        finish: Callable[[], Value],
        undo: Callable[[], object] = tuple,
        abandon: Callable[[], object] | None = None,
    ) -> Pending:
        self.jobs.append(job := _Job(finish, undo, abandon, self.position()))
        self._unsettled.append(job)
        if abandon:
            self._calls += 1
            self._under_way += 1
            self._saved.clear()

        def wait() -> Value:
            if job.result is not None:
                return job.result
            # A good answer need not wait for the calls before it, unless they hold back output.
            if not self._failure and not self.is_awaited(job.position):
                self._finish(job) if abandon else self._try_early(job)
            while job.result is None:
                self._advance()
            self._drop_finished()
            return job.result

        return Pending(wait)

    def put_off(
        self, work: Callable[[], Value], undo: Callable[[], object], needs: Iterable[Operand] | None
    ) -> Pending:
        """`work` sees an empty backlog, as it would have in order.

        If it `needs` only certain operands, a plan that waits for it waits for just those. Work that fails in such an
        early try, or asks to `catch_up`, is done again in its turn.
        """

        def finish() -> Value:
            later, is_early = vars(self).copy(), self._unsettled[0] is not job
            vars(self).update(vars(Backlog()), _is_early=is_early)
            try:
                result = work()
                self.settle()
                if self._failure:  # Library code has swallowed it.
                    raise self._failure
            finally:
                vars(self).update(later)
            return result

        while len(self.jobs) >= _JOBS_AHEAD:
            self._advance()
        pending, job = self.add(finish, undo), self.jobs[-1]
        job.is_work, job.needs = True, needs
        self._work += 1
        self._saved.clear()
        return pending

    def catch_up(self) -> None:
        """Before a step that must come after all the work that was put off before it."""
        if self._is_early:
            self._failure = Overtaken(Halt("it is too early for this work"))
            raise self._failure
        while self._work:
            self._advance()

    def _try_early(self, job: _Job) -> None:
        if job.needs is None or self._nesting >= _WORK_NESTED:
            return
        self._nesting += 1
        try:
            for operand in job.needs:
                awaited(operand)
        finally:
            self._nesting -= 1
        self._finish(job)
        job.error = None

    def save(self, target: object) -> int:
        """Before an object changes, so that it can be put back. Returns how many items had to be copied."""
        state = (
            vars(target) if isinstance(target, Record) else target.members if isinstance(target, PlanSet) else target
        )
        if not (self._calls or self._work) or id(target) in self._saved or not isinstance(state, list | deque | dict):
            return 0
        if len(state) > _ITEMS_SAVED or len(self._saved) >= _OBJECTS_SAVED:
            self.settle()
            return 0
        self._saved.add(id(target))
        items, given = list(state.items() if isinstance(state, dict) else state), getattr(target, "__given__", None)

        def put_back() -> None:
            state.clear()
            for item in items:
                state.__setitem__(*item) if isinstance(state, dict) else state.append(item)
            if isinstance(target, Record) and given is not None:
                target.__given__ = given

        self.add(lambda: (None, CLEAN), put_back)
        return len(items)

    def make_room(self, concurrency: int) -> None:
        """Before one more call. The plan may get only so far ahead of a call that could yet fail."""
        while self._under_way >= concurrency or self._calls >= _CALLS_AHEAD * concurrency:
            self._advance()
        self._drop_finished()

    def _drop_finished(self) -> None:
        """What can no longer fail keeps its result alive, and makes every write look for something to save."""
        while self.jobs and (self.jobs[0].result is not None or not (self._calls or self._work or self.unknown)):
            self._advance()

    def settle(self) -> None:
        while self.jobs:
            self._advance()

    def _finish(self, job: _Job) -> None:
        if job.result is None and job.error is None:
            self._under_way -= bool(job.abandon)
            try:
                job.result = job.finish()
            except (Exception, Halt) as error:
                job.error = error
                return
            while self._unsettled and self._unsettled[0].result is not None:
                self._unsettled.popleft()
            self.on_success()

    def _advance(self) -> None:
        if self._failure:
            raise self._failure
        job = self.jobs.popleft()
        self._calls -= bool(job.abandon)
        self._work -= job.is_work
        self._finish(job)
        if job.error is None:
            # They hold earlier values, which would each hold the one before.
            job.finish, job.undo, job.needs = tuple, tuple, None
            return
        self._failure, overtaken = Overtaken(job.error), [job, *self.jobs]
        self.jobs.clear()
        for later in overtaken:
            if later.abandon and later.result is None and later.error is None:
                with suppress(Exception, Halt):
                    later.abandon()
        for later in reversed(overtaken):
            later.undo()
        self._unsettled.clear()
        raise self._failure
