"""What a run may use, and the meter that holds a plan's own computation to it."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from time import thread_time
from typing import Any, NoReturn, TypeVar

from bactrian.interpreter.errors import Exhausted, Untracked

_Item = TypeVar("_Item")

_STEPS_BETWEEN_CHECKS = 5_000
_BYTE_STEPS_BETWEEN_CHECKS = 20_000_000_000
_DATA_PER_ALLOWANCE = 1_000_000
_MEMORY_PER_ALLOWANCE = 2_500_000
"""The memory limit caps how often the allowance is granted."""

give_way: ContextVar[Callable[[], object]] = ContextVar("give_way", default=tuple)
"""Called every few thousand steps. It may block, so that other runs can compute."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Bounds on one run. Reaching one ends the run as `exhausted`, and no plan can catch that."""

    steps: int = 20_000_000
    """Interpreter work. This and `compute_seconds` are granted again for every megabyte that tools return."""
    compute_seconds: float = 3.0
    """Processor time in the interpreter, without the time in tools and models."""
    memory: int = 200_000_000
    """Bytes in large values at one time. Small values are paid for in steps."""
    depth: int = 1000
    """Nested calls of the plan's own functions."""
    tool_calls: int = 1000
    model_calls: int = 200
    tokens: int = 2_000_000
    cost: float = math.inf
    """In the currency of the models' prices. It has no default, because a model need not have prices."""
    seconds: float = 1800.0
    """Time on the clock, without the time spent waiting for a person."""
    concurrency: int = 8
    """How many reads and extractions may be under way at once. With 1, every tool runs on the caller's thread."""
    plan_attempts: int = 3
    """How often the planner may write a plan before one has to pass the check."""
    replans: int = 2
    """How often the planner may try again after a failure or a denial."""
    plan_steps: int = 40
    """How often the run's plans and sub-plans may `observe`, and so ask for a next plan."""
    delegation_depth: int = 2
    approval_seconds: float = 30 * 86_400.0
    """How long a request for approval can be answered."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if isinstance(value, bool) or not isinstance(value, int | float) or math.isnan(value) or value < 0:
                raise ValueError(f"the limit `{limit.name}` must be a number of zero or more, not {value!r}")


class Meter:
    """Counts steps and processor time. Hot code subtracts from `fuel`, and calls `check` once it is negative."""

    __slots__ = (
        "_allowances",
        "_granted",
        "_in_force",
        "_interval",
        "_started",
        "_steps",
        "_stopped",
        "fuel",
        "limits",
        "on_check",
    )

    def __init__(self, limits: Limits | Callable[[], Limits]) -> None:
        """A function gives the limits in force, if they change as the plan runs."""
        self._in_force = limits if callable(limits) else lambda: limits
        self.limits = self._in_force()
        self.fuel = self._granted = min(_STEPS_BETWEEN_CHECKS, self.limits.steps)
        self._interval = _STEPS_BETWEEN_CHECKS
        self._steps = 0
        self._allowances = 1.0
        self._started = thread_time()
        self._stopped: float | None = None
        self.on_check: Callable[[], object] = tuple

    def spend(self, steps: int) -> None:
        self.fuel -= steps
        if self.fuel < 0:
            self.check()

    def each(self, items: Iterable[_Item], steps: int) -> Iterator[_Item]:
        """The same items, at so many steps each."""
        for item in items:
            self.fuel -= steps
            if self.fuel < 0:
                self.check()
            yield item

    def check(self) -> None:
        self._steps += self._granted - self.fuel
        seconds_left = self.seconds_left()
        left = self.limits.steps * self._allowances - self._steps
        self.fuel = self._granted = int(min(self._interval, left))
        if left < 0:
            raise Exhausted("steps", "the plan took too many steps")
        if seconds_left <= 0:
            raise Exhausted("compute_seconds", "the plan computed for too long")
        self.on_check()
        give_way.get()()

    def check_soon(self) -> None:
        """Have the next step check, without counting any more of them."""
        self._granted, self.fuel = self._granted - self.fuel, 0

    def seconds_left(self) -> float:
        self.limits = self._in_force()
        return self.limits.compute_seconds * self._allowances - self.seconds_used()

    def seconds_used(self) -> float:
        return (self._stopped or thread_time()) - self._started

    def set_back(self, seconds: float) -> None:
        """For a replay: count what the work so far took when it was first done."""
        self._started += self.seconds_used() - seconds
        self.limits = self._in_force()

    def beware(self, size: int) -> None:
        """One step can compare two texts of this size, so the larger it is, the more often the clock is read."""
        if size * self._interval > _BYTE_STEPS_BETWEEN_CHECKS:
            self._interval = max(100, _BYTE_STEPS_BETWEEN_CHECKS // size)
            self.check()

    def start_over(self) -> None:
        """For work after the plan has ended, which a replay must do alike: only steps bound it."""
        self._steps, self._started = 0, math.inf

    @contextmanager
    def excused(self) -> Iterator[None]:
        """Stop the clock while the host works. What it does on the plan's behalf comes back through `charge`."""
        if self._stopped is not None:
            yield
            return
        self._stopped = thread_time()
        try:
            yield
        finally:
            self._started += thread_time() - self._stopped
            self._stopped = None

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """Start the clock again, while the host has the plan's own code run."""
        stopped, self._stopped = self._stopped, None
        self._started += thread_time() - stopped if stopped else 0
        try:
            yield
        finally:
            self._stopped = stopped and thread_time()

    def charge(self, seconds: float) -> None:
        self._started -= seconds
        self.check()

    def admit(self, size: int) -> None:
        """Allow for the work that `size` bytes from a tool will need."""
        self._allowances += min(
            size / _DATA_PER_ALLOWANCE, self.limits.memory / _MEMORY_PER_ALLOWANCE - self._allowances + 1
        )


class Allowance(Meter):
    """The library's `Services` for work away from a plan, such as validating a model's answer on another thread."""

    __slots__ = ()

    def reserve(self, size: int) -> None:
        if size > self.limits.memory:
            raise Exhausted("memory", "a value is too large to work on")

    def now(self) -> NoReturn:
        raise Untracked("only a plan can read the clock")

    def remember(self, compute: Callable[[], Any]) -> Any:
        return compute()

    def iterator(self, items: object, name: str) -> NoReturn:
        raise Untracked("only a plan can hold an iterator")
