"""Where each plan and call stands in its run, for whoever shows a journal.

Keys do not tell. A sub-plan's next step is keyed under the call that ended the step before, so keys grow longer at one
depth of delegation; and the calls that a lent function makes for a sub-plan are keyed in the plan that lent it. So an
outline follows the events in order, and keeps a stack of the delegations under way.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from bactrian.journal import kinds
from bactrian.journal.events import Event
from bactrian.journal.ids import FIRST_PLAN, CallId, PlanId
from bactrian.policies import built_in


@dataclass(frozen=True, slots=True)
class PlanPlace:
    key: PlanId
    occasion: kinds.Occasion = "request"
    within: tuple[CallId, ...] = ()
    """The delegations under way, outermost first. It serves the last."""
    step: int = 1
    """Its number among the plans of its delegation."""
    after: CallId | None = None
    """For a step, the call that ended the plan before it."""

    @property
    def name(self) -> str:
        if not self.within:
            return f"plan {self.key}"
        return f"sub-plan {self.within[-1]}" + (f", step {self.step}" if self.step > 1 else "")


@dataclass(frozen=True, slots=True)
class CallPlace:
    depth: int = 0
    row: built_in.BuiltIn | None = None
    caller: PlanPlace | None = None
    """If a lent function made the call, the sub-plan that had called the function."""


class Outline:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._plans: dict[PlanId, PlanPlace] = {}
        self._calls: dict[CallId, CallPlace] = {}
        self._running: list[PlanPlace] = []
        """For each delegation under way, its latest plan."""
        self._last_ending: CallId | None = None
        for event in events:
            self.add(event)

    def plan(self, key: PlanId) -> PlanPlace:
        return self._plans.get(key) or PlanPlace(key)

    def call(self, key: CallId) -> CallPlace:
        return self._calls.get(key, CallPlace())

    def is_under_way(self, delegation: CallId) -> bool:
        return bool(self._running) and delegation in self._running[-1].within

    def add(self, event: Event) -> None:
        if kinds.PLAN.matches(event):
            place = self._plans[PlanId.parse(event.key)] = self._place(PlanId.parse(event.key), event.details)
            self._running = [*self._running[: len(place.within) - 1], place] if place.within else []
        elif kinds.DECISION.matches(event):
            key, inner = CallId.parse(event.key), self._running[-1] if self._running else None
            caller = inner if inner and inner.key != key.plan else None
            self._calls.setdefault(key, CallPlace(len(self._running), built_in_row(event.details), caller))
        elif kinds.RESULT.matches(event):
            key = CallId.parse(event.key)
            self._running = [place for place in self._running if key not in place.within]
            if (row := self.call(key).row) and row.ends_plan:
                self._last_ending = key

    def _place(self, key: PlanId, details: kinds.PlanDetails) -> PlanPlace:
        # The first release wrote no occasion, and had no steps.
        occasion = details.get("occasion", "request" if key == FIRST_PLAN or key.parent else "replan")
        place = PlanPlace(key, occasion, after=self._last_ending if occasion == "step" else None)
        if not key.parent:
            return place
        if occasion == "step":
            before = self.plan(key.parent.plan)
            return replace(place, within=before.within, step=before.step + 1)
        return replace(place, within=(*(each.within[-1] for each in self._running), key.parent))


def built_in_row(details: kinds.DecisionDetails) -> built_in.BuiltIn | None:
    """The first release did not mark its built-in calls, but no tool can have their names."""
    if details.get("built_in"):
        return next(iter(built_in.named_in({details["tool"]})), None)
    return built_in.reserved(details["tool"])
