"""Lets a plan go on while reads are under way, with the result of running in order.

A call that may overlap gives a `Pending`, which stands wherever a value can and waits when it is unpacked. So it
passes through variables, parameters and displays untouched. Pendings are always finished in program order. If one
fails, the plan is ended as of that call: it was outside any `try`, and no effect has been made since.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, cast

from bactrian.interpreter.errors import Halt
from bactrian.interpreter.labels import Label, Value, join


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


class _Job:
    __slots__ = ("abandon", "finish", "is_call", "result")

    def __init__(self, finish: Callable[[], Value], abandon: Callable[[], object], is_call: bool) -> None:
        self.finish = finish
        self.abandon = abandon
        self.is_call = is_call
        self.result: Value | None = None


class Backlog:
    """The work that the plan has run past."""

    def __init__(self) -> None:
        self.jobs: deque[_Job] = deque()
        self.calls = 0
        self._failure: Overtaken | None = None

    def add(
        self, finish: Callable[[], Value], abandon: Callable[[], object] = tuple, *, is_call: bool = False
    ) -> Value:
        """`abandon` is called instead of `finish` if an earlier job fails."""
        self.jobs.append(job := _Job(finish, abandon, is_call))
        self.calls += is_call

        def get() -> Value:
            while job.result is None:
                self.advance()
            return job.result

        return cast(Value, Pending(get))

    def advance(self) -> None:
        if self._failure:
            raise self._failure
        job = self.jobs.popleft()
        self.calls -= job.is_call
        try:
            job.result = job.finish()
        except (Exception, Halt) as error:
            self._failure = Overtaken(error)
            while self.jobs:
                with suppress(Exception, Halt):
                    self.jobs.popleft().abandon()
            raise self._failure from None

    def settle(self) -> None:
        while self.jobs:
            self.advance()
