"""The names of a run's plans, calls and questions. As text they are the keys of the journal's events.

`2` is the run's second plan and `2.5` is its fifth call. If that call delegates, its sub-plan is `2.5` too, and the
sub-plan's first call is `2.5.1`. If that one observes, the sub-plan's next step is `2.5.1` in the same way. The run's
own plans are numbered in order, whether they are steps or replans. Only this module writes or reads that text.
"""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class PlanId:
    number: int
    """Which of the run's own plans this is, or is delegated from."""
    path: tuple[int, ...] = ()
    """The numbers of the calls that led to a sub-plan, outermost first."""

    @classmethod
    def parse(cls, text: str) -> PlanId:
        number, *path = map(int, text.split("."))
        return cls(number, tuple(path))

    def __str__(self) -> str:
        return ".".join(map(str, (self.number, *self.path))) if self.path else str(self.number)

    @property
    def depth(self) -> int:
        """0 for a plan of the run's own, which no outsider wrote."""
        return len(self.path)

    @property
    def parent(self) -> CallId | None:
        """For a sub-plan, the call that delegated it, or that ended the step before."""
        return CallId(PlanId(self.number, self.path[:-1]), self.path[-1]) if self.path else None


FIRST_PLAN = PlanId(1)


@dataclass(frozen=True, slots=True)
class CallId:
    plan: PlanId
    number: int
    """From 1. The clock is read between calls, so for it 0 is the time before the first."""
    _text: str = field(init=False, repr=False, compare=False)
    """The gate looks a call up in the journal a dozen times."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "_text", f"{self.plan}.{self.number}")

    @classmethod
    def parse(cls, text: str) -> CallId:
        plan, _, number = text.rpartition(".")
        return cls(PlanId.parse(plan), int(number))

    def __str__(self) -> str:
        return self._text

    @property
    def root(self) -> CallId:
        """The call that the run's own plan made: this one, or the one that led to it."""
        return self.plan.parent.root if self.plan.parent else self

    @property
    def sub_plan(self) -> PlanId:
        return PlanId(self.plan.number, (*self.plan.path, self.number))


@dataclass(frozen=True, slots=True)
class QuestionId:
    """`2.5` asks whether a call may be made, and `2.5-1` what came of the first attempt at it, or for its answer.

    `2.5-1c` asks the caller to make that attempt.
    """

    call: CallId
    attempt: int = 0
    of_caller: bool = False

    @classmethod
    def parse(cls, text: str) -> QuestionId:
        call, _, attempt = text.removesuffix("c").partition("-")
        return cls(CallId.parse(call), int(attempt or 0), text.endswith("c"))

    def __str__(self) -> str:
        return f"{self.call}-{self.attempt}{'c' * self.of_caller}" if self.attempt else str(self.call)


@dataclass(frozen=True, slots=True)
class DefaultId:
    """`2-3` is the third default that the second plan's own classes made and that could come out otherwise."""

    plan: PlanId
    number: int

    def __str__(self) -> str:
        return f"{self.plan}-{self.number}"


Key = PlanId | CallId | QuestionId | DefaultId | None
"""None, for the run as a whole, is stored as empty text."""


def key_text(key: Key) -> str:
    return "" if key is None else str(key)
