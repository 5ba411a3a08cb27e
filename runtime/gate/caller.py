"""Tools that the caller runs. A call that has passed the gate is handed out as a request, whose answer is its result.

A request is written once for each attempt, so whoever asks again is given the same one. Reads that may overlap are
handed out as the plan comes to them, and the run pauses only when the plan needs a result that has not come.

INVARIANT labels: an answer only takes the place of what the tool's function would have returned or raised. The gate
labels it as it does that.
"""

from dataclasses import replace

from bactrian.gate.approval import Paused, require_granted
from bactrian.gate.execution import Result, error_fields, received, recorded_error, unmetered
from bactrian.gate.failures import leaves_doubt, translated
from bactrian.gate.host_classes import static_class_name
from bactrian.journal import kinds
from bactrian.journal.approvals import answer_to, as_request, open_questions
from bactrian.journal.ids import QuestionId
from bactrian.journal.responses import Answers, Failure, Signed, signed
from bactrian.state.actions import Action
from bactrian.state.causes import Cause, with_cause
from bactrian.state.run_state import RunState
from bactrian.tools.tool import sent_arguments

_REASON = "the caller runs this tool; make the call once, and give its result"


def storable(answers: Answers) -> Answers:
    """With each exception in the form that the plan will see, since another process may carry the run on."""
    return {name: _storable(answer) for name, answer in signed(answers, None).items()}


def _storable(answer: Signed) -> Signed:
    if not isinstance(error := answer.response, Exception):
        return answer
    seen = with_cause(translated(error), Cause(host_class=static_class_name(error)))
    return replace(answer, response=Failure(error_fields(seen), in_doubt=leaves_doubt(error, None)))


def hand_out(run: RunState, key: QuestionId, action: Action) -> kinds.Question:
    if question := run.journal.find(kinds.ASK, key):
        return question
    assert action.tool
    details: kinds.QuestionDetails = {
        "tool": action.call.tool,
        "line": action.call.line,
        "in_doubt": False,
        "expires": None,  # Time says nothing of whether the call was made.
        "wants_result": True,
    }
    values: kinds.QuestionValues = {"arguments": sent_arguments(action.tool, action.sent()), "reason": _REASON}
    return run.journal.write(kinds.ASK.new(key, details, values))


def collect(run: RunState, question: kinds.Question, action: Action) -> Result:
    """Raises `Paused` until the result has come, and `Blocked` if the caller says that it never will."""
    journal, key = run.journal, QuestionId.parse(question.key).call
    run.conclude(key, "in doubt" if journal.find(kinds.START, key) else "failed")
    if not (answer := answer_to(journal, question)):
        if not run.replay.is_under_way:
            run.budget.check()
        run.conclude(key, "waiting")
        # A replay also comes to reads that a failure overtook, which are no longer open.
        raise Paused(*map(as_request, open_questions(journal) or [question]))
    require_granted(run, question, answer, run.calls[key].decision)
    values = journal.values(answer, {})
    if "raised" in values:
        return Result(error=recorded_error(values["raised"]), in_doubt=values["in_doubt"])
    return unmetered(run).run(received, run, action, values["value"])
