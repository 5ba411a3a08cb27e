"""Puts a call to a person, or finds what they said about it."""

from datetime import UTC, datetime, timedelta
from typing import Any

from bactrian.interpreter.errors import Halt
from bactrian.journal import kinds
from bactrian.journal.approvals import Vouch, as_request, has_expired, record_answer, vouched_parts
from bactrian.journal.ids import QuestionId
from bactrian.policies import Decision
from bactrian.results import ApprovalRequest
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.threads import resolved

_IN_DOUBT = (
    "this call began, and its end was not seen, so it may or may not have taken effect; "
    'find out, then approve it to make it again, answer "done" if it happened, or refuse it to stop the run'
)
_LONGEST_WAIT = 100 * 365 * 86_400


class Blocked(Halt):
    """The policy denied a call, or no person approved it."""

    def __init__(self, message: str, decision: Decision, *, by_policy: bool) -> None:
        super().__init__(message)
        self.decision = decision
        self.by_policy = by_policy


class Paused(Halt):
    def __init__(self, request: ApprovalRequest) -> None:
        super().__init__(f"`{request.tool}` is waiting for a person")
        self.request = request


def obtain(run: RunState, key: QuestionId, action: Action, decision: Decision) -> tuple[kinds.Said, list[Any]]:
    """Returns only with a yes: the answer, and the values vouched for."""
    journal, tool, in_doubt = run.journal, action.call.tool, key.attempt > 0
    if not in_doubt:
        run.conclude(key.call, "waiting")
    answer = journal.find(kinds.ANSWER, key)
    if answer is None:
        run.budget.check()
        reason = _IN_DOUBT if in_doubt else decision.explanation
        question = journal.find(kinds.ASK, key) or _ask(run, key, action, reason, in_doubt)
        answer = _answer(run, key, question, as_request(question, action.arguments()))
    verdict = answer.details["answer"]
    if verdict in ("refused", "expired"):
        run.conclude(key.call, "in doubt" if in_doubt else "refused")
        failure = answer.values.get("failure") or ("expired" if verdict == "expired" else "was refused")
        raise Blocked(f"approval for `{tool}` {failure}", decision, by_policy=False)
    vouched = vouched_parts(action.values, answer)
    for value in vouched:
        run.history.vouch(value)
    return verdict, vouched


def _ask(run: RunState, key: QuestionId, action: Action, reason: str, in_doubt: bool) -> kinds.Question:
    # A doubt does not expire: only a person can say what happened.
    expires = datetime.now(UTC) + timedelta(seconds=min(run.setup.limits.approval_seconds, _LONGEST_WAIT))
    details: kinds.QuestionDetails = {
        "tool": action.call.tool,
        "line": action.call.line,
        "in_doubt": in_doubt,
        "expires": None if in_doubt else expires.isoformat(),
    }
    return run.journal.write(kinds.ASK.new(key, details, {"arguments": action.shown, "reason": reason}))


def _answer(run: RunState, key: QuestionId, question: kinds.Question, request: ApprovalRequest) -> kinds.Answered:
    if has_expired(question):
        return record_answer(run.journal, question, False)
    # An approver may be a function that says yes to all, and that must not repeat an effect.
    if run.setup.approver is None or request.in_doubt:
        raise Paused(request)
    try:
        with run.budget.waiting_for_a_person():
            answer = resolved(run.setup.approver(request))
        return record_answer(run.journal, question, answer if isinstance(answer, Vouch) else answer is True)
    except Exception as error:
        failure: kinds.AnswerValues = {"failure": f"was not given: the approver failed with {error!r}"}
        return run.journal.write(kinds.ANSWER.new(key, {"tool": request.tool, "answer": "refused"}, failure))
