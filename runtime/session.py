"""One run, from a request to a status."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from bactrian.budget import Budget, MeteredModel
from bactrian.gate import Approver, Blocked, Gate, Paused
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.limits import Limits
from bactrian.interpreter.plan import Outcome, Plan, load_plan, run_plan
from bactrian.planner import PlannerPrompt, draft
from bactrian.preflight import foresee
from bactrian.quarantine import Model, ModelError
from bactrian.results import Event, Report, Run, Status
from bactrian.threads import resolved
from bactrian.toolbox import Authority, Toolbox
from bactrian.tools import describe_types


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """All that an agent was built with."""

    toolbox: Toolbox
    planner: Model | None
    quarantine: Model | None
    prompt: PlannerPrompt
    approver: Approver | None
    review: Callable[[Report], Any] | None
    on_event: Callable[[Event], object] | None
    limits: Limits
    preflight: bool

    def check(self, source: str, authority: Authority) -> tuple[Plan | None, Report]:
        plan = load_plan(source, self.toolbox.environment(authority))
        if not isinstance(plan, Plan):
            return None, Report(plan=source, diagnostics=tuple(plan))
        forecast, problems = foresee(plan, self.toolbox, authority, self.limits) if self.preflight else ((), ())
        return plan, Report(plan=source, diagnostics=problems, forecast=forecast)


class Session:
    def __init__(self, setup: Setup, authority: Authority) -> None:
        self._id = uuid.uuid4().hex[:16]
        self._setup = setup
        self._authority = authority
        self._budget = Budget(setup.limits)
        self._gate = Gate(
            run_id=self._id,
            toolbox=setup.toolbox,
            authority=authority,
            quarantine=setup.quarantine and MeteredModel(setup.quarantine, self._budget),
            approver=setup.approver,
            limits=setup.limits,
            budget=self._budget,
            emit=self._emit,
        )

    def run(self, request: str) -> Run:
        setup, tools = self._setup, self._setup.toolbox.usable(self._authority)
        assert setup.planner
        messages = setup.prompt.messages(
            request,
            tools="\n".join(tool.stub() for tool in tools),
            types=describe_types(tools),
            policy=setup.toolbox.rulebook.summary([tool.name for tool in tools], self._authority.role),
            today=date.today().isoformat(),
        )
        self._emit("planning", {"model": setup.planner.name}, {})
        try:
            written = draft(
                MeteredModel(setup.planner, self._budget),
                messages,
                lambda source: setup.check(source, self._authority)[1].diagnostics,
                setup.limits.plan_attempts,
            )
        except ModelError as error:
            return self._end("failed", error=Diagnostic(message=f"the planner failed: {error}"))
        except Exhausted as limit:
            return self._end("exhausted", error=Diagnostic(message=str(limit), help=_raise_limit(limit)))
        return self.execute(written.source)

    def execute(self, source: str) -> Run:
        plan, report = self._setup.check(source, self._authority)
        self._emit("plan", {"source": source, "ok": report.ok}, {})
        if plan is None or not report.ok:
            return self._end(
                "rejected", plan=source, error=next(d for d in report.diagnostics if d.severity == "error")
            )
        if refusal := self._review(report):
            return self._end("rejected", plan=source, error=Diagnostic(message=refusal))
        outcome = run_plan(plan, self._gate, self._setup.limits)
        status, error = _conclusion(outcome)
        return self._end(
            status,
            plan=source,
            error=error,
            output="".join(text for text, _ in outcome.output),
            label=outcome.label,
            pending=(outcome.error.request,) if isinstance(outcome.error, Paused) else (),
        )

    def _review(self, report: Report) -> str | None:
        """Why the plan may not run, if the reviewer objects."""
        if self._setup.review is None:
            return None
        try:
            with self._budget.waiting_for_a_person():
                return None if resolved(self._setup.review(report)) is True else "the plan was refused in review"
        except Exception as error:
            return f"the plan was not reviewed: the reviewer raised {error!r}"

    def _emit(self, kind: str, details: Mapping[str, Any], values: Mapping[str, Any]) -> None:
        if self._setup.on_event:
            try:
                resolved(self._setup.on_event(Event(run_id=self._id, kind=kind, details=details, values=values)))
            except Exception:
                import logging

                logging.getLogger("bactrian").exception("`on_event` raised; the run goes on")

    def _end(self, status: Status, **fields: Any) -> Run:
        self._emit("end", {"status": status}, {})
        return Run(id=self._id, status=status, calls=tuple(self._gate.calls), usage=self._budget.usage, **fields)


def _conclusion(outcome: Outcome) -> tuple[Status, Diagnostic | None]:
    match outcome.error, outcome.diagnostic:
        case ((None | Paused() as stop), _):
            return "paused" if stop else "completed", None
        case Blocked(decision=decision), Diagnostic() as diagnostic:
            return "blocked", replace(diagnostic, help=decision.explanation)
        case Exhausted() as limit, Diagnostic() as diagnostic:
            return "exhausted", replace(diagnostic, help=_raise_limit(limit))
    return "failed", outcome.diagnostic


def _raise_limit(limit: Exhausted) -> str:
    return f"if this much is expected, raise `Limits({limit.limit}=...)`"
