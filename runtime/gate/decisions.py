"""Has the policy decide a call, and writes down what it said."""

from dataclasses import replace
from time import thread_time

from bactrian.interpreter.host import Request
from bactrian.journal import kinds
from bactrian.journal.ids import CallId
from bactrian.journal.records import decision_details
from bactrian.policies import Decision
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState

_ACTED_BEFORE = "an earlier plan of this run has already used this tool, so this call may repeat its effect"
_UNSETTLED = "an earlier call of this tool may or may not have taken effect, so this call may repeat its effect"


def decide(run: RunState, action: Action, request: Request, has_effects: bool) -> Decision:
    """Whatever the policy allows, a call that may repeat an effect needs a person, who is told so."""
    rulebook = run.setup.toolbox.rulebook
    if rulebook.uses_ledger(action.call.tool):
        run.ledger.begin_decision()
    call = replace(action.call, amended=action.amended) if action.amendment else action.call
    with charged(request):
        decision = rulebook.decide(call, run.history)
    risk = _risk_of_repeating(run, action) if has_effects else None
    if risk is None or decision.verdict == "deny":
        return decision
    if decision.verdict == "ask":
        return replace(decision, explanation=f"{decision.explanation}\n{risk}")
    return replace(decision, verdict="ask", explanation=risk, blind=risk)


def reasons_to_ask(run: RunState, action: Action, has_effects: bool) -> list[str]:
    rules = run.setup.toolbox.rulebook.asking(action.call, run.history)
    risk = _risk_of_repeating(run, action) if has_effects else None
    return [*(f"the rule {rule} asks" for rule in dict.fromkeys(rules)), *([risk] if risk else [])]


def _risk_of_repeating(run: RunState, action: Action) -> str | None:
    open_keys = run.open_keys(action.call.tool)
    if open_keys and action.identity not in open_keys:  # It may be a retry in other words, under a new key.
        return _UNSETTLED
    return _ACTED_BEFORE if run.may_repeat(action) else None


def write_decision(run: RunState, key: CallId, action: Action, decision: Decision, *, ahead: bool = False) -> None:
    call, provenance = action.call, run.provenance
    details: kinds.DecisionDetails = {**decision_details(decision, call), **action.key_field}
    details["computed"] = run.replay.computed
    if action.built_in:
        details["built_in"] = True
    values: kinds.DecisionValues = {
        "clause": decision.clause,
        "explanation": decision.explanation,
        "arguments": action.shown,
        "facts": run.facts(),
        "result_labels": {} if ahead else provenance.results(),  # First, because it ties new sources to their calls.
        "argument_labels": {name: provenance.describe(each.label) for name, each in call.arguments.items()},
        "context_label": provenance.describe(call.context),
    }
    if action.amendment:
        details["amended"], values["amendment"] = action.amended, action.amendment
    if action.defaults:
        values["defaults"] = action.defaults
    run.journal.write((kinds.PREVIEW if ahead else kinds.DECISION).new(key, details, values))


class charged:
    """For work that is the plan's, whether or not it succeeds. No tool or model may run inside."""

    def __init__(self, request: Request) -> None:
        self._meter = request.meter

    def __enter__(self) -> None:
        self._started = thread_time()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, Exception):
            self._meter.charge(thread_time() - self._started)
