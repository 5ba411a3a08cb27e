"""How a run comes by a plan: from the journal, the host, the cache or the planner; then the check and the review."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.run import Environment, Plan, load_plan
from bactrian.journal import kinds
from bactrian.journal.errors import StoreError
from bactrian.journal.events import digest
from bactrian.journal.ids import FIRST_PLAN, PlanId
from bactrian.journal.journal import Interrupted, Journal
from bactrian.planning.briefing import Brief, Briefed
from bactrian.planning.drafting import Draft, draft, plan_message
from bactrian.planning.preflight import NO_PAST, Past, foresee
from bactrian.quarantine import Message, ModelError
from bactrian.results import Report, Status
from bactrian.state.replay import metered
from bactrian.state.run_state import RunState, Setup
from bactrian.threads import resolved
from bactrian.tools.deploys import interfaces
from bactrian.tools.registry import Authority
from bactrian.tools.wanted import Wanted

_LOST = "an earlier turn assigned it, but its value was lost; work it out again"
_ANOTHER_DRAFT = "Write a different plan for the same request that is less likely to need approval or be denied."


@dataclass(frozen=True, slots=True, kw_only=True)
class Setting:
    """What a plan will run with."""

    authority: Authority
    environment: Environment
    with_variables: Callable[[str], Environment] | None = None
    """Gives the environment for one plan, with the stored variables that its source names."""
    past: Past = NO_PAST
    occasion: kinds.Occasion = "request"
    may_quote_data: bool = False
    """Its planner has been shown data, so its text is a value: it is not cached, and stays out of the audit log."""
    lost: Collection[str] = ()
    """Variables of earlier turns that could not be brought back."""
    wanted: Wanted | None = None
    """The type of the value with which it is to end the run."""

    def environment_for(self, source: str) -> Environment:
        environment = self.with_variables(source) if self.with_variables else self.environment
        return self.wanted.added_to(environment) if self.wanted else environment


@dataclass(frozen=True, slots=True)
class NoPlan:
    status: Status
    error: Diagnostic
    source: str | None


def is_of_first_release(journal: Journal, key: PlanId) -> bool:
    """Whether that release recorded this plan. It neither kept nor lent functions, so a replay must not."""
    recorded = journal.find(kinds.PLAN, key)
    return recorded is not None and "occasion" not in recorded.details


def was_redrafted(journal: Journal, key: PlanId) -> bool:
    recorded = journal.find(kinds.PLAN, key)
    return recorded is not None and "redrafted" in recorded.values


def check(setup: Setup, source: str, setting: Setting) -> tuple[Plan | None, Report]:
    plan = load_plan(source, setting.environment_for(source))
    if not isinstance(plan, Plan):
        lost = {f"`{name}` is not defined" for name in setting.lost}
        explained = (replace(each, help=_LOST) if each.message in lost else each for each in plan)
        return None, Report(plan=source, diagnostics=tuple(explained))
    is_open = not (setting.past.hidden_plans and plan.inherited)  # Or a diagnostic would tell of hidden functions.
    unanswered = setting.wanted.problems(plan) if setting.wanted and is_open else ()
    if not setup.preflight:
        return plan, Report(plan=source, diagnostics=unanswered)
    forecast, problems = foresee(plan, setup.toolbox, setting.authority, setup.limits, setting.past)
    return plan, Report(plan=source, diagnostics=problems + unanswered, forecast=forecast)


def obtain_plan(run: RunState, key: PlanId, setting: Setting, origin: str | Callable[[], Brief]) -> Plan | NoPlan:
    """`origin` is the plan's source, or makes the brief that asks for it."""
    checked = cache(lambda source: check(run.setup, source, setting))
    run.replay.reach(key)
    recorded = run.journal.find(kinds.PLAN, key)
    event = recorded or _write_plan(run, key, setting, origin, checked)
    source = event.values["source"]
    if error := event.values["error"]:
        return NoPlan("rejected" if source is not None else "failed", Diagnostic(**error), source)
    assert source is not None
    # A plan that was accepted is not forecast again: the gate judges what is left of it.
    if recorded:
        keeps_functions = not is_of_first_release(run.journal, key)
        environment = run.deployment.for_replay(setting.environment_for(source))
        plan = load_plan(source, replace(environment, keeps_functions=keeps_functions))
    else:
        plan = checked(source)[0] or []
    if not isinstance(plan, Plan):
        problem = f"its plan no longer passes the language check: {'; '.join(each.message for each in plan)}"
        suspect = min(run.deployment.unproven, default=None)
        raise run.deployment.incompatible(suspect, problem) if suspect else run.journal.mismatch(problem)
    if event.details["needs_review"]:
        review = run.journal.find(kinds.REVIEW, key) or _review(run, key, checked(source)[1])
        if (refusal := review.values["refusal"]) is not None:
            return NoPlan("rejected", Diagnostic(message=refusal), source)
    return plan


def _write_plan(
    run: RunState,
    key: PlanId,
    setting: Setting,
    origin: str | Callable[[], Brief],
    checked: Callable[[str], tuple[Any, Report]],
) -> kinds.Planned:
    source: str | None = None
    cache_key = planner = None
    run.budget.check()
    since = len(run.journal.events)
    try:
        if isinstance(origin, str):
            source = origin
        else:
            planner = Briefed(run, origin(), _earlier_queries(run, key, setting), inner=bool(key.depth))
            if planner.is_small:
                checked = cache(partial(_check_with_hints, planner, checked))
            is_cached = (
                key == FIRST_PLAN
                and run.setup.cache_plans
                and not (setting.may_quote_data or setting.past.hidden_plans)
            )
            cache_key = _cache_key(run, planner.messages()) if is_cached else None
            source = _cached(run, cache_key, checked) or _best_draft(run, key, planner, checked).source
        error = next((each for each in checked(source)[1].diagnostics if each.severity == "error"), None)
    except ModelError as failure:
        error = Diagnostic(message=f"the planner failed: {failure}")
    details: kinds.PlanDetails = {
        "ok": error is None,
        "needs_review": run.setup.review is not None,
        "occasion": setting.occasion,
    }
    if not setting.may_quote_data:
        details["source"] = source
    values: kinds.PlanValues = {"source": source, "error": asdict(error) if error else None, "cache_key": cache_key}
    if source is not None and error is None and (plan := checked(source)[0]):
        values["interfaces"] = interfaces(run.setup.toolbox, plan)
        values["limits"] = metered(run.setup.limits)
    if planner and planner.queries:
        values["looked_up"] = planner.queries
    if planner and sum(map(kinds.MODEL.matches, run.journal.events[since:])) - planner.lookups > 1:
        values["redrafted"] = True
    return run.journal.write(kinds.PLAN.new(key, details, values))


def _check_with_hints(
    planner: Briefed, checked: Callable[[str], tuple[Any, Report]], source: str
) -> tuple[Any, Report]:
    plan, report = checked(source)
    return plan, replace(report, diagnostics=planner.hinted(source, report.diagnostics))


def _earlier_queries(run: RunState, key: PlanId, setting: Setting) -> list[str]:
    """What the same planner has asked to see. They pass neither into a delegation nor out of one."""
    if setting.occasion == "request":
        return []
    previous = run.journal.find(kinds.PLAN, key.parent.plan if key.parent else PlanId(key.number - 1))
    return previous.values.get("looked_up", []) if previous else []


def _cache_key(run: RunState, messages: Sequence[Message]) -> str:
    """The messages hold the request, the instructions, the tools, the earlier turns and the date."""
    texts = [*(message.content for message in messages), run.journal.first.values.get("returns")]
    return digest(
        json.dumps([texts, run.setup.toolbox.policy_digest, run.planner and run.planner.name, asdict(run.authority)])
    )


def _cached(run: RunState, cache_key: str | None, checked: Callable[[str], tuple[Any, Report]]) -> str | None:
    try:
        source = cache_key and run.setup.store.cached_plan(cache_key)
    except StoreError as error:
        raise Interrupted(error) from error
    return source if source and checked(source)[1].ok else None


def _best_draft(run: RunState, key: PlanId, planner: Briefed, checked: Callable[[str], tuple[Any, Report]]) -> Draft:
    if run.planner is None:
        raise ModelError("this agent has no planner")

    def write(conversation: list[Message]) -> Draft:
        attempts = max(1, run.setup.limits.plan_attempts)
        return draft(planner, conversation, lambda source: checked(source)[1].diagnostics, attempts)

    def trouble(candidate: Draft) -> tuple[bool, int, int]:
        outlooks = [call.outlook for call in checked(candidate.source)[1].forecast]
        return not candidate.ok, outlooks.count("will ask"), outlooks.count("depends on data")

    run.journal.write(kinds.PLANNING.new(key, {"model": planner.name}, {}))
    best = write([])
    for _ in range(run.setup.drafts - 1):
        if not any(trouble(best)):
            break
        try:
            best = min(best, write([plan_message(best.source), Message("user", _ANOTHER_DRAFT)]), key=trouble)
        except ModelError:
            break
    return best


def _review(run: RunState, key: PlanId, report: Report) -> kinds.Entry[kinds.ReviewDetails, kinds.ReviewValues]:
    refusal: str | None = "the plan was refused in review"
    try:
        with run.budget.waiting_for_a_person():
            if run.setup.review and resolved(run.setup.review(report)) is True:
                refusal = None
    except Exception as error:
        refusal = f"the plan was not reviewed: the reviewer raised {error!r}"
    return run.journal.write(kinds.REVIEW.new(key, {"accepted": refusal is None}, {"refusal": refusal}))
