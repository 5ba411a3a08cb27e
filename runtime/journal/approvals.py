"""Questions to a person, and their answers, as the journal keeps them. Answering needs no agent."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Literal

from bactrian.interpreter.values.to_host import given_as_json, to_json
from bactrian.journal import kinds
from bactrian.journal.errors import Busy
from bactrian.journal.events import Event
from bactrian.journal.fingerprints import fingerprint
from bactrian.journal.ids import CallId, QuestionId
from bactrian.journal.journal import Interrupted, Journal
from bactrian.journal.kinds import Answered, Question
from bactrian.journal.storage import Store
from bactrian.results import ApprovalRequest

_PATIENCE_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Vouch:
    """Approves a call, and lets one of its values count as trusted for the rest of the run.

    For `delegate`, vouching for the instructions endorses them.
    """

    value: Any


@dataclass(frozen=True, slots=True)
class Answer:
    """The user's answer to a plan's question. It counts as trusted and private."""

    value: Any = field(repr=False)


Response = bool | Vouch | Answer | Literal["done"]
"""What a person can say to a request. `done` says of a call in doubt that it did happen."""


def as_request(question: Question, arguments: Mapping[str, Any] | None = None) -> ApprovalRequest:
    details = question.details
    return ApprovalRequest(
        id=f"{question.run_id}-{question.key}",
        tool=details["tool"],
        arguments=question.values["arguments"] if arguments is None else arguments,
        reason=question.values["reason"],
        line=details["line"],
        expires=datetime.fromisoformat(details["expires"]) if details["expires"] else None,
        in_doubt=details["in_doubt"],
        schema=question.values.get("schema"),
        untrusted=question.values.get("untrusted", False),
    )


def open_questions(journal: Journal) -> list[Question]:
    """The question at which the run stopped, and then those about the calls that are to follow."""
    own: Event | None = None
    ahead: dict[CallId, Question] = {}
    # All before the first preview is outdone by the last question or start among it.
    previews = journal.every(kinds.PREVIEW)
    first = previews[0].sequence - 1 if previews else len(journal.events) - 1
    while first and journal.events[first].kind not in (kinds.ASK, kinds.START):
        first -= 1
    for event in journal.events[first:]:
        if kinds.ASK.matches(event) and event.details.get("ahead"):
            ahead[CallId.parse(event.key)] = event
        elif event.kind in (kinds.ASK, kinds.START):
            own = event
        elif event.kind in (kinds.PLANNING, kinds.PLAN, kinds.END):
            own, ahead = None, {}
        if ahead and event.kind in (kinds.DECISION, kinds.START, kinds.RESULT):
            call = CallId.parse(event.key)
            passed = call.number - (event.kind == kinds.DECISION)
            ahead = {key: each for key, each in ahead.items() if key.plan == call.plan and key.number > passed}
    questions = [own] if own and kinds.ASK.matches(own) else []
    questions += [ahead[key] for key in sorted(ahead, key=attrgetter("number"))]
    return [question for question in questions if not answer_to(journal, question)]


def answer_to(journal: Journal, question: Question) -> Answered | None:
    answer = journal.find(kinds.ANSWER, QuestionId.parse(question.key))
    return answer if answer and answer.sequence > question.sequence else None


def has_expired(question: Question) -> bool:
    expires = question.details["expires"]
    return expires is not None and datetime.fromisoformat(expires) <= datetime.now(UTC)


def current_question(journal: Journal) -> Question | None:
    """The open question about the call at which the run stands. A call that it has yet to come to has no decision."""
    question = next(iter(open_questions(journal)), None)
    is_reached = question is not None and journal.find(kinds.DECISION, QuestionId.parse(question.key).call) is not None
    return question if is_reached else None


def awaited_question(journal: Journal) -> Question | None:
    """What a run waits on, if there is nothing to do for it until a person answers."""
    question = current_question(journal)
    if question is None or journal.status != "paused" or journal.cancelled or has_expired(question):
        return None
    return question


def record_answers(journal: Journal, answers: Mapping[str, Response]) -> None:
    """Raises `ValueError`, having written nothing, if one does not fit. An answer given twice counts once."""
    for question, answer in _answered_now(journal, answers):
        record_answer(journal, question, answer)


def _answered_now(journal: Journal, answers: Mapping[str, Response]) -> list[tuple[Question, Response]]:
    if not isinstance(answers, Mapping):
        raise TypeError("`approvals` gives each request's id its answer, as in {run.pending[0].id: True}")
    questions = {f"{journal.run_id}-{event.key}": event for event in journal.every(kinds.ASK)}
    for request_id, answer in answers.items():
        if request_id not in questions:
            raise ValueError(f"the run `{journal.run_id}` has no request `{request_id}`")
        _check(questions[request_id], answer)
    waiting = open_questions(journal)
    return [(questions[each], answer) for each, answer in answers.items() if questions[each] in waiting]


def leave_answers(store: Store, run_id: str, answers: Mapping[str, Response]) -> list[Event]:
    """Record answers for whoever resumes the run. Returns the events written; raises as `record_answers` does."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            with Journal.claim(store, run_id) as journal:
                before = len(journal.events)
                record_answers(journal, answers)
                return journal.events[before:]
        except Interrupted as interruption:
            raise interruption.cause from None
        except Busy:  # Whoever asked may be just about to let go, or be acting on an earlier answer.
            journal = Journal.read(store, run_id)
            if not _answered_now(journal, answers):
                return []
            if time.monotonic() >= deadline:
                raise
            time.sleep(_PATIENCE_SECONDS / 50)


def record_answer(journal: Journal, question: Question, answer: Response) -> Answered:
    _check(question, answer)
    verdict: kinds.Said = "done" if answer == "done" else "granted" if answer else "refused"
    details: kinds.AnswerDetails = {
        "tool": question.details["tool"],
        "answer": "expired" if has_expired(question) else verdict,
    }
    values: kinds.AnswerValues = _vouch_fields(answer.value) if isinstance(answer, Vouch) else {}
    if isinstance(answer, Answer):
        values["value"] = to_json(answer.value)
    return journal.write(kinds.ANSWER.new(QuestionId.parse(question.key), details, values), journal.status)


def _vouch_fields(value: Any) -> kinds.AnswerValues:
    """JSON would make a secret, a model or an enum's member look like others, so those have a fingerprint too."""
    shown, exact = to_json(value), fingerprint(value)
    return {"vouched": shown} if exact == fingerprint(shown) else {"vouched": shown, "fingerprint": exact}


def _check(question: Question, answer: object) -> None:
    if question.details.get("wants_answer"):
        if answer is not False and not isinstance(answer, Answer):
            raise ValueError("this request is a question: give it `Answer(value)`, or False to stop the run")
        try:
            given_as_json(answer and answer.value)
        except TypeError as error:
            raise ValueError(f"the answer cannot be taken: {error}") from None
    elif isinstance(answer, Vouch):
        if not _shown_as(question.values["arguments"], to_json(answer.value)):
            raise ValueError("the value to vouch for must be an argument of the call, or a member of one")
    elif not isinstance(answer, bool) and not (answer == "done" and question.details["in_doubt"]):
        raise ValueError('an answer is True, False, a `Vouch`, or "done" for a call in doubt')


def vouched_parts(arguments: Mapping[str, Any], answer: Answered) -> list[Any]:
    """The argument, or the member of one, that an answer vouches for. If several could be meant, none is."""
    if "vouched" not in answer.values:
        return []
    shown, exact = answer.values["vouched"], answer.values.get("fingerprint")
    alike = _shown_as(arguments, shown)
    wanted = exact or fingerprint(shown)
    meant = [part for part in alike if fingerprint(part) == wanted]
    if not meant and not exact:  # Whoever has only the journal can name a value only by its JSON.
        meant = alike
    return meant[:1] if len({fingerprint(part, id) for part in meant}) == 1 else []


def _shown_as(arguments: Mapping[str, Any], shown: Any) -> list[Any]:
    """Compares text, since `==` takes 1, 1.0 and True for the same."""
    text = json.dumps(shown, sort_keys=True)
    return [part for part in _parts(arguments) if json.dumps(to_json(part), sort_keys=True) == text]


def _parts(arguments: Mapping[str, Any]) -> Iterator[Any]:
    for argument in arguments.values():
        yield argument
        if isinstance(argument, list | tuple | set | frozenset):
            yield from argument
