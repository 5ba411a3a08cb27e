"""Lets a plan go on while reads are under way, with the result of running in order.

A call that may overlap gives a `Pending`, which stands wherever a value can and waits when it is unpacked. So it
passes through variables, parameters and displays untouched. Failures are always taken in program order. The first
ends the plan as of that call: it was outside any `try`, and no effect has been made since.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from bactrian.interpreter.errors import Halt
from bactrian.interpreter.labels import Label, Value, join

_CALLS_AHEAD = 4


class Overtaken(Halt):
    """A call failed that the plan had already run past."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Pending:
    __slots__ = ("_get",)

    def __init__(self, get: Callable[[], Value]) -> None:
        self._get = get

    def __iter__(self) -> Iterator[Any]:
        return iter(self._get())

    def __getitem__(self, index: int) -> Any:
        return self._get()[index]


def raised(value: Value, label: Label) -> Value:
    """The value with `label` joined in, without waiting for it."""
    if type(value) is tuple:
        return value[0], join(value[1], label)
    return cast(Value, _Raised(value, label))


class _Raised(Pending):
    __slots__ = ("base", "label")

    def __init__(self, base: Any, label: Label) -> None:
        if isinstance(base, _Raised):  # A loop may mark a variable many times.
            base, label = base.base, join(base.label, label)
        self.base: Any = base
        self.label: Label = label
        super().__init__(lambda: (base[0], join(base[1], label)))


def any_pending(values: Iterable[Value]) -> bool:
    return any(type(value) is not tuple for value in values)


@dataclass(slots=True, eq=False)
class _Job:
    finish: Callable[[], Value]
    abandon: Callable[[], object]
    is_call: bool
    result: Value | None = None
    error: BaseException | None = None


class Backlog:
    """The work that the plan has run past."""

    def __init__(self) -> None:
        self.jobs: deque[_Job] = deque()
        self._calls = self._under_way = 0
        self._failure: Overtaken | None = None

    def add(
        self, finish: Callable[[], Value], abandon: Callable[[], object] = tuple, *, is_call: bool = False
    ) -> Value:
        """`abandon` is called instead of `finish` if an earlier job fails."""
        self.jobs.append(job := _Job(finish, abandon, is_call))
        self._calls += is_call
        self._under_way += is_call

        def get() -> Value:
            if is_call and not self._failure:  # A good answer need not wait for the calls before it.
                self._finish(job)
            while job.result is None:
                self._advance()
            return job.result

        return cast(Value, Pending(get))

    def make_room(self, concurrency: int) -> None:
        """Before one more call. The plan may get only so far ahead of a call that could yet fail."""
        while self._under_way >= concurrency or self._calls >= _CALLS_AHEAD * concurrency:
            self._advance()

    def settle(self) -> None:
        while self.jobs:
            self._advance()

    def _finish(self, job: _Job) -> None:
        if job.result is None and job.error is None:
            self._under_way -= job.is_call
            try:
                job.result = job.finish()
            except (Exception, Halt) as error:
                job.error = error

    def _advance(self) -> None:
        if self._failure:
            raise self._failure
        job = self.jobs.popleft()
        self._calls -= job.is_call
        self._finish(job)
        if job.error is None:
            return
        self._failure = Overtaken(job.error)
        while self.jobs:
            if (later := self.jobs.popleft()).result is None and later.error is None:
                with suppress(Exception, Halt):
                    later.abandon()
        raise self._failure
