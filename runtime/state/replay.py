"""How far a replay has come, and the limits that hold until it has caught up.

The plans and calls in a journal show that the work before them passed. Until the last of them is reached, a plan runs
under limits that are never lower than those it had, with ample time, since the same work can take longer on another
day. Each decision holds its plan's processor time so far, and the gate sets the meter back to that.

INVARIANT bounded: the first plan or call that the journal lacks ends the replay. So new work has only what is left of
today's limits, however often the run pauses.
"""

import math
import sys
import traceback
from dataclasses import replace
from functools import cached_property

from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.limits import Limits
from bactrian.journal import kinds
from bactrian.journal.ids import CallId, PlanId
from bactrian.journal.journal import Journal
from bactrian.journal.records import judged
from bactrian.state.budget import Budget

_METERED = ("steps", "compute_seconds", "memory", "depth")
_SLOWDOWN = 10
_LEAST_SECONDS = 60.0
STACK_IS_FULL = "too little of Python's stack is left; resume it from a shallower call"


def metered(limits: Limits) -> dict[str, float]:
    """Those that the interpreter enforces."""
    return {name: getattr(limits, name) for name in _METERED}


def is_stack_half_full() -> bool:
    return 2 * sum(1 for _ in traceback.walk_stack(None)) > sys.getrecursionlimit()


class Replay:
    def __init__(self, limits: Limits, journal: Journal, budget: Budget) -> None:
        self._limits, self._journal, self._budget = limits, journal, budget
        self._places: dict[tuple[bool, str], int] = {}
        """By whether it is a call and by its key, the order in which the run came to each."""
        self.computed = 0.0
        """The processor time that the calling plan had taken when it came to the latest call."""
        self._reached: float = 0
        self._last_made = 0
        """The place of the last one that is more than a preview."""
        for event in journal.events:
            if event.kind in (kinds.PLANNING, kinds.PLAN, kinds.DECISION, kinds.PREVIEW):
                step = event.kind in (kinds.DECISION, kinds.PREVIEW), event.key
                place = self._places.setdefault(step, len(self._places) + 1)
                self._last_made = self._last_made if event.kind == kinds.PREVIEW else max(self._last_made, place)
        self._earlier = [event.values.get("limits", {}) for event in journal.every(kinds.PLAN)]

    @cached_property
    def _ample(self) -> Limits:
        now = metered(self._limits)
        most = {name: max([now[name], *(each.get(name, 0) for each in self._earlier)]) for name in now}
        most["compute_seconds"] = max(_SLOWDOWN * most["compute_seconds"], _LEAST_SECONDS)
        return replace(self._limits, **most)  # type: ignore[arg-type]

    @property
    def is_under_way(self) -> bool:
        return self._reached < len(self._places) or self._journal.ended

    def reach(self, key: PlanId | CallId) -> None:
        self._reached = max(self._reached, self._places.get((isinstance(key, CallId), str(key)), math.inf))
        if self._reached >= self._last_made:
            self._budget.start_clock()

    def is_off_course(self, key: CallId) -> bool:
        """Whether this call is new, though the run went on from its plan to another."""
        return (True, str(key)) not in self._places and self._has_successor(key.plan)

    def limits(self) -> Limits:
        """Those in force now. The meter asks often, so a long replay hears here that it is cancelled."""
        if not self.is_under_way:
            return self._limits
        self._budget.poll_replay()
        return self._ample

    def require_unhindered(self, plan: PlanId, error: BaseException | None) -> None:
        """A limit or a failure must not end a run in work that has passed. It stays open, for a better deploy."""
        if self._last_made and isinstance(error, Exhausted) and error.limit == "depth" and is_stack_half_full():
            raise self._journal.mismatch(STACK_IS_FULL)
        has_failed = isinstance(error, Exception) and not self._has_successor(plan)
        if self._reached >= self._last_made or not (has_failed or isinstance(error, Exhausted)):
            return
        is_call, key = list(self._places)[int(self._reached)]
        decided = judged(self._journal, CallId.parse(key)) if is_call else None
        step = f"call {key}, of `{decided.details['tool']}`" if decided else f"plan {key}"
        hint = (
            f"raise `Limits({error.limit}=...)`"
            if isinstance(error, Exhausted)
            else "has a type or a validator changed?"
        )
        raise self._journal.mismatch(f"it stops short of {step}; {hint}")

    def _has_successor(self, plan: PlanId) -> bool:
        return (False, str(PlanId(plan.number + 1))) in self._places
