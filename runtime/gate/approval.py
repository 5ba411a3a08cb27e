"""Puts a call to a person, or finds what they said about it.

A question and its answer are two events in the journal, and any amount of time may lie between them. `obtain` writes
the question unless it is there already, and then looks for the answer. If there is none, it calls the agent's
`approver`. If the agent has none, it raises `Paused`. The host later stores an answer and resumes the run, whose replay
comes to the same place and finds it. A refusal raises `Blocked`. So does a question that has expired, and an approver
that fails.

A call can lead to two kinds of question: whether it may be made, and, if an attempt at it is in doubt, what came of
that attempt. The second kind never expires. It is never put to the `approver` either, since a function that says yes to
everything would have the effect made twice. `ask_user` and the tools that the caller runs use the same two events.

INVARIANT gate: an approval covers only what the person was shown. They are asked again if the tool has since gained a
parameter whose default is not empty (`changes.py`), or if their own change to the arguments gives the policy a new
reason to ask (`amendments.py`).
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from bactrian.gate.amendments import require_fitting
from bactrian.gate.changes import unseen_defaults
from bactrian.interpreter.errors import Halt
from bactrian.journal import kinds
from bactrian.journal.approvals import (
    answer_to,
    as_request,
    check_answer,
    has_begun,
    has_expired,
    record_answer,
    vouched_parts,
)
from bactrian.journal.ids import QuestionId
from bactrian.journal.responses import Amend, Answer, Refuse, Vouch
from bactrian.policies import Decision
from bactrian.results import ApprovalRequest
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.threads import resolved

_IN_DOUBT = (
    "this call began, and its end was not seen, so it may or may not have taken effect; "
    'find out, then approve it to make it again, answer "done" if it happened, or refuse it to stop the run'
)
_NEW_DEFAULT = "the tool has changed since this was first asked, and is now given more arguments"
_APPROVER = "approver"
_MOST_REVISIONS = 3
"""After so many the run pauses, so that an approver that always amends cannot keep it busy."""
_LONGEST_WAIT = 100 * 365 * 86_400


class Blocked(Halt):
    """The policy denied a call, or no person approved it."""

    def __init__(self, message: str, decision: Decision, *, by_policy: bool) -> None:
        super().__init__(message)
        self.decision = decision
        self.by_policy = by_policy


class Paused(Halt):
    def __init__(self, request: ApprovalRequest, *others: ApprovalRequest) -> None:
        super().__init__(f"`{request.tool}` is waiting for {'its result' if request.wants_result else 'a person'}")
        self.requests = [request, *others]


def obtain(run: RunState, key: QuestionId, action: Action, decision: Decision) -> tuple[kinds.Said, list[Any]]:
    """Returns only with a yes: the answer, and the values vouched for."""
    in_doubt = key.attempt > 0
    values: kinds.QuestionValues = {
        "arguments": action.shown,
        "reason": _IN_DOUBT if in_doubt else decision.explanation,
    }
    question = run.journal.find(kinds.ASK, key) or ask(run, key, action, values, in_doubt=in_doubt)
    revision, amendment = question.details.get("revision", 0), action.amendment
    if (
        amendment
        and not in_doubt
        and question.sequence < amendment["answer"]
        and amendment["doubts"]
        and decision.verdict == "ask"
    ):
        reason = "\n".join([values["reason"], *(f"now that it is amended, {each}" for each in amendment["doubts"])])
        question = ask(run, key, action, {**values, "reason": reason}, revision=revision + 1)
    elif _is_outdated(run, question, action):
        question = ask(run, key, action, {**values, "reason": f"{values['reason']}\n{_NEW_DEFAULT}"}, revision=revision)
    answer = await_answer(run, question, action, decision, pause=revision >= _MOST_REVISIONS)
    vouched = vouched_parts(action.values, answer)
    for value in vouched:
        run.history.vouch(value)
    return kinds.said(answer), vouched


def reopen(run: RunState, key: QuestionId, problem: str) -> None:
    """Ask the same again, with the same id and expiry, after an answer that could not be used."""
    question = run.journal.find(kinds.ASK, key)
    assert question
    details, values = question.details.copy(), question.values.copy()
    details.pop("ahead", None)
    values["reason"] += f"\n{problem}; please answer again"
    run.journal.write(kinds.ASK.new(key, details, values))


def _is_outdated(run: RunState, question: kinds.Question, action: Action) -> bool:
    """Whether a call that has not begun would now be given a value that the person was not shown. A refusal stands."""
    journal, key = run.journal, QuestionId.parse(question.key).call
    if has_begun(journal, key) or action.call.tool not in run.deployment.changed:
        return False
    answer = answer_to(journal, question)
    is_refused = kinds.said(answer) != "granted" if answer else has_expired(question)
    if answer and "amended" in answer.details:
        if not action.amendment or action.amendment["answer"] != answer.sequence:
            return False  # It is looked at again once it has been amended.
        return unseen_defaults(
            action, question.values["arguments"] | {name: action.shown[name] for name in action.amended}
        )
    return not is_refused and unseen_defaults(action, question.values["arguments"])


def ask(
    run: RunState,
    key: QuestionId,
    action: Action,
    values: kinds.QuestionValues,
    *,
    in_doubt: bool = False,
    ahead: bool = False,
    revision: int = 0,
) -> kinds.Question:
    run.budget.check()
    expires = datetime.now(UTC) + timedelta(seconds=min(run.setup.limits.approval_seconds, _LONGEST_WAIT))
    details: kinds.QuestionDetails = {
        "tool": action.call.tool,
        "line": action.call.line,
        "in_doubt": in_doubt,
        "expires": None if in_doubt else expires.isoformat(),  # Only a person can say what happened.
    }
    if ahead:
        details["ahead"] = True
    if revision:
        details["revision"] = revision
    if "schema" in values:
        details["wants_answer"] = True
    return run.journal.write(kinds.ASK.new(key, details, values))


def await_answer(
    run: RunState, question: kinds.Question, action: Action, decision: Decision, *, pause: bool = False
) -> kinds.Answered:
    """Raises `Paused` if nobody has answered, and `Blocked` for a refusal. With `pause` the approver is not asked."""
    key, in_doubt = QuestionId.parse(question.key), question.details["in_doubt"]
    if not in_doubt:
        run.conclude(key.call, "waiting")
    answer = answer_to(run.journal, question) or _answer(run, question, action, pause=pause or in_doubt)
    require_granted(run, question, answer, decision)
    return answer


def require_granted(run: RunState, question: kinds.Question, answer: kinds.Answered, decision: Decision) -> None:
    key, verdict, is_handed = (
        QuestionId.parse(question.key).call,
        kinds.said(answer),
        "wants_result" in question.details,
    )
    if verdict in ("refused", "expired"):
        in_doubt = question.details["in_doubt"] or (is_handed and run.journal.find(kinds.START, key))
        run.conclude(key, "in doubt" if in_doubt else "refused")
        failure = answer.values.get("failure") or ("expired" if verdict == "expired" else "was refused")
        if verdict == "refused" and "failure" not in answer.values:
            failure += f" by {by}" if (by := answer.details.get("by")) not in (None, _APPROVER) else ""
            failure += f": {' '.join(reason.split())}" if (reason := answer.values.get("reason")) else ""
        what = "the question of" if "schema" in question.values else "the result of" if is_handed else "approval for"
        raise Blocked(f"{what} `{question.details['tool']}` {failure}", decision, by_policy=False)


def _answer(run: RunState, question: kinds.Question, action: Action, *, pause: bool) -> kinds.Answered:
    key, request = QuestionId.parse(question.key), as_request(question, action.arguments())
    run.budget.check()
    if has_expired(question):
        return record_answer(run.journal, question, False)
    # An approver may be a function that says yes to all. That must not repeat an effect, and answers no question.
    if run.setup.approver is None or pause:
        raise Paused(request)
    try:
        with run.budget.waiting_for_a_person():
            answer = resolved(run.setup.approver(request))
        if request.schema is not None and answer is not False and not isinstance(answer, Answer | Refuse):
            raise Paused(request)
        if isinstance(answer, Amend):
            try:
                check_answer(run.journal, question, answer, partial(require_fitting, run.setup.toolbox))
            except ValueError as misfit:
                raise Paused(replace(request, reason=f"{request.reason}\n{misfit}")) from None
        response = answer if isinstance(answer, Vouch | Answer | Refuse | Amend) else answer is True
        return record_answer(run.journal, question, response, _APPROVER)
    except Exception as error:
        failure: kinds.AnswerValues = {"failure": f"was not given: the approver failed with {error!r}"}
        return run.journal.write(kinds.ANSWER.new(key, {"tool": request.tool, "answer": "refused"}, failure))
