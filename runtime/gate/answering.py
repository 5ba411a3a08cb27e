"""`final_answer`: ends a run with the value that its host asked for.

The value goes only to the host, with its label, as printed text does. So no policy judges it. That label joins the
value's own with the context of the call, which covers every branch that could have ended the plan sooner.

Only the run's own plans are served by this gate. A sub-plan's call of the same name ends the sub-plan alone.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from bactrian.gate.binding import given_arguments
from bactrian.gate.decisions import charged
from bactrian.gate.gate import Gate
from bactrian.interpreter.errors import Ended
from bactrian.interpreter.host import Postponed, Reply, Request
from bactrian.interpreter.labels import Label, join
from bactrian.interpreter.run import Outcome, Plan
from bactrian.journal.ids import DefaultId, PlanId
from bactrian.journal.kinds import PLAN
from bactrian.journal.return_types import VALIDATION, Validation, restored
from bactrian.returned import Returned
from bactrian.state.causes import Cause, with_cause
from bactrian.tools.wanted import Wanted, at_the_end

_MESSAGE_LENGTH = 10_000


class Finished(Ended):
    def __init__(self, returned: Returned, branch: Label) -> None:
        super().__init__("the plan gave its answer")
        self.returned = returned
        self.decided_by = branch


class AnsweringGate(Gate):
    def __init__(self, wanted: Wanted | None, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._wanted = wanted
        self._offers = 0

    def _call(self, request: Request) -> Reply | Callable[[], Reply] | Postponed:
        wanted = self._wanted
        if wanted is None or request.tool != wanted.name:
            return super()._call(request)
        if self._run.delegations:
            raise TypeError(f"a function that is lent to a sub-plan cannot call `{wanted.name}`")
        request.settle()
        (argument,) = given_arguments(wanted.signature, request).values()
        value = None
        try:
            with charged(request):
                value, data = wanted.validated(argument.value)
            now: Validation = {"data": data, "problem": None}
        except (TypeError, ValueError) as misfit:
            now = {"data": None, "problem": str(misfit)[:_MESSAGE_LENGTH]}
        first = self._as_first_judged(now)
        if first["problem"] is not None:
            account = f"The value given to `{wanted.name}` does not fit its type."
            raise with_cause(ValueError(first["problem"]), Cause(account=account))
        is_at_hand = wanted.found.is_hosts and first == now
        make = (lambda: value) if is_at_hand else partial(restored, wanted.found, first["data"])
        raise Finished(Returned(first["data"], join(argument.label, request.context), make), request.branch)

    def _as_first_judged(self, now: Validation) -> Validation:
        self._offers += 1
        journal, key = self._run.journal, DefaultId(self._plan, self._offers)
        if event := journal.find(VALIDATION, key):
            return event.values
        if journal.ended or journal.find(PLAN, PlanId(self._plan.number + 1)):  # A validator had stopped it sooner.
            return {"data": None, "problem": "the value was refused when the plan first ran"}
        self._run.budget.check()
        journal.write(VALIDATION.new(key, {}, now))
        return now


def concluded(wanted: Wanted | None, plan: Plan, outcome: Outcome) -> tuple[Outcome, Returned | None]:
    """Where a value is wanted, a plan that gave it has run to its end, and one that ran out without it has failed."""
    if isinstance(outcome.error, Finished):
        returned = outcome.error.returned
        return replace(outcome, error=None, diagnostic=None, label=join(outcome.label, returned.label)), returned
    if wanted is None or outcome.error is not None:
        return outcome, None
    message = f"the plan ended without calling `{wanted.name}`"
    error = with_cause(ValueError(message), Cause(account=f"It ended without calling `{wanted.name}`."))
    return replace(outcome, error=error, diagnostic=at_the_end(plan, message)), None
