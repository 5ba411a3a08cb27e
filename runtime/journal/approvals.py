"""Questions to a person, and their answers, as the journal keeps them. Answering needs no agent."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.limits import Limits
from bactrian.interpreter.values.to_host import adopt, given_as_json, to_json
from bactrian.journal import codec, kinds
from bactrian.journal.errors import Busy
from bactrian.journal.events import Event
from bactrian.journal.fingerprints import fingerprint
from bactrian.journal.ids import CallId, QuestionId
from bactrian.journal.journal import Interrupted, Journal
from bactrian.journal.kinds import Answered, Question
from bactrian.journal.responses import Amend, Answers, Failure, Refuse, Signed, signed
from bactrian.journal.responses import Answer as Answer
from bactrian.journal.responses import Response as Response
from bactrian.journal.responses import Vouch as Vouch
from bactrian.journal.store_protocol import Store
from bactrian.results import ApprovalRequest

_PATIENCE_SECONDS = 5.0

Fits = Callable[[str, Mapping[str, Any]], object]
"""Given a tool's name and some arguments, raises `ValueError` unless it takes them."""


def request_id(question: Question) -> str:
    """An amended call is asked about under a new id, so that a late answer to the old call cannot approve it."""
    revision = question.details.get("revision")
    return f"{question.run_id}-{question.key}" + (f"r{revision}" if revision else "")


def as_request(question: Question, arguments: Mapping[str, Any] | None = None) -> ApprovalRequest:
    details = question.details
    return ApprovalRequest(
        id=request_id(question),
        tool=details["tool"],
        arguments=question.values["arguments"] if arguments is None else arguments,
        reason=question.values["reason"],
        line=details["line"],
        expires=datetime.fromisoformat(details["expires"]) if details["expires"] else None,
        in_doubt=details["in_doubt"],
        schema=question.values.get("schema"),
        untrusted=question.values.get("untrusted", False),
        wants_result=details.get("wants_result", False),
    )


def open_questions(journal: Journal) -> list[Question]:
    """The question at which the run stopped, or the calls that the caller has; then those about the calls to follow."""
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
    if questions and questions[0].details.get("wants_result"):
        questions = _awaited_results(journal)
    questions += [ahead[key] for key in sorted(ahead, key=attrgetter("number"))]
    return [question for question in questions if not answer_to(journal, question)]


def _awaited_results(journal: Journal) -> list[Question]:
    """Of the latest plan. A result is asked for only once under each key, so any answer with that key is to it."""
    began, answered = journal.every(kinds.PLAN)[-1].sequence, {answer.key for answer in journal.every(kinds.ANSWER)}
    unanswered = (each for each in journal.every(kinds.ASK) if each.key not in answered)
    return [each for each in unanswered if each.sequence > began and "wants_result" in each.details]


def answer_to(journal: Journal, question: Question) -> Answered | None:
    answer = journal.find(kinds.ANSWER, QuestionId.parse(question.key))
    return answer if answer and answer.sequence > question.sequence else None


def handed_out(journal: Journal, key: CallId) -> Question | None:
    """The request that gave the caller the latest attempt at a call."""
    started = journal.find(kinds.START, key)
    return journal.find(kinds.ASK, QuestionId(key, started.details.get("attempt", 1) if started else 1, of_caller=True))


def has_begun(journal: Journal, key: CallId) -> bool:
    return bool(journal.find(kinds.START, key) or journal.find(kinds.RESULT, key) or handed_out(journal, key))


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
    # One result of several may be all that the plan needs to go on.
    return None if "wants_result" in question.details and kinds.ANSWER.matches(journal.events[-1]) else question


def last_answer(journal: Journal, key: CallId) -> Answered | None:
    """About a call: its approval, the answer to its question, or what was said when it was in doubt."""
    if not journal.has(kinds.ANSWER):
        return None
    started = journal.find(kinds.START, key)
    attempts = range(started.details.get("attempt", 1) if started else 0, -1, -1)
    return next(filter(None, (journal.find(kinds.ANSWER, QuestionId(key, each)) for each in attempts)), None)


def answer_fields(journal: Journal, key: CallId) -> dict[str, Any]:
    """What a `ToolCall` tells of the people who were asked about it."""
    answer, decided = last_answer(journal, key), journal.find(kinds.DECISION, key)
    if answer is None:
        return {}
    return {
        "answered_by": answer.details.get("by"),
        "refusal": answer.values.get("reason"),
        "amended": tuple(decided.details.get("amended", ())) if decided else (),
    }


def record_answers(journal: Journal, answers: Answers, fits: Fits | None = None) -> None:
    """Raises `ValueError`, having written nothing, if one does not fit. An answer given twice counts once."""
    for question, answer in _answered_now(journal, answers, fits):
        record_answer(journal, question, answer.response, answer.by)


def _answered_now(journal: Journal, answers: Answers, fits: Fits | None = None) -> list[tuple[Question, Signed]]:
    questions, given = {request_id(event): event for event in journal.every(kinds.ASK)}, signed(answers, None)
    for name, answer in given.items():
        if name not in questions:
            raise ValueError(f"the run `{journal.run_id}` has no request `{name}`")
        check_answer(journal, questions[name], answer.response, fits)
    waiting = open_questions(journal)
    return [(questions[name], answer) for name, answer in given.items() if questions[name] in waiting]


def leave_answers(store: Store, run_id: str, answers: Answers) -> list[Event]:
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


def record_answer(journal: Journal, question: Question, answer: Response, by: str | None = None) -> Answered:
    check_answer(journal, question, answer)
    verdict: kinds.Said = "done" if answer == "done" else "granted" if answer else "refused"
    details: kinds.AnswerDetails = {
        "tool": question.details["tool"],
        "answer": "expired" if has_expired(question) else verdict,
    }
    if by is not None:
        details["by"] = by
    values: kinds.AnswerValues = _vouch_fields(answer.value) if isinstance(answer, Vouch) else {}
    if isinstance(answer, Answer):
        values["value"] = to_json(answer.value)
    elif isinstance(answer, Failure):
        values["raised"], values["in_doubt"] = answer.raised, answer.in_doubt
    elif isinstance(answer, Refuse) and answer.reason:
        values["reason"] = answer.reason
    elif isinstance(answer, Amend) and details["answer"] == "granted":
        details["answer"], details["amended"], values["changes"] = "refused", list(answer.changes), _changes(answer)
    return journal.write(kinds.ANSWER.new(QuestionId.parse(question.key), details, values), journal.status)


def _vouch_fields(value: Any) -> kinds.AnswerValues:
    """JSON would make a secret, a model or an enum's member look like others, so those have a fingerprint too."""
    shown, exact = to_json(value), fingerprint(value)
    return {"vouched": shown} if exact == fingerprint(shown) else {"vouched": shown, "fingerprint": exact}


def _changes(answer: Amend) -> kinds.Fields:
    """As plan values, which the journal keeps exactly."""
    changes = {}
    for name, value in answer.changes.items():
        try:
            changes[name] = adopt(value, Limits().memory)[0]
            codec.encode(changes[name])
        except (TypeError, ValueError, RecursionError, Exhausted) as error:
            raise ValueError(f"the new value of `{name}` cannot be taken: {error}") from None
    return changes


def _check_amendment(journal: Journal, question: Question, answer: Amend, fits: Fits | None) -> None:
    tool, key = question.details["tool"], QuestionId.parse(question.key).call
    decided = journal.find(kinds.DECISION, key) or journal.find(kinds.PREVIEW, key)
    if question.details["in_doubt"]:
        raise ValueError("a call in doubt may have been made already, so it cannot be amended")
    if decided and decided.details.get("built_in"):
        raise ValueError(f"only a call of a tool can be amended; approve or refuse `{tool}`")
    names = question.values["arguments"]
    if unknown := [name for name in answer.changes if name not in names]:
        known = ", ".join(f"`{name}`" for name in names) or "none"
        raise ValueError(f"`{tool}` has no argument `{unknown[0]}`; it has {known}")
    changes = _changes(answer)
    if fits:
        fits(tool, changes)


def _check_result(value: Any) -> None:
    """The journal keeps JSON, in which an unknown object or an iterator would be only a description of itself."""
    kept = given_as_json(value)
    with suppress(Exhausted):  # The run applies its own limit.
        if to_json(adopt(value, Limits().memory)[0]) != kept:
            raise TypeError("JSON cannot hold all of it; give plain data, such as a list in place of an iterator")


def _check_value(answer: object, advice: str, check: Callable[[Any], object] = given_as_json) -> None:
    if answer is not False and not isinstance(answer, Answer):
        raise ValueError(f"this request {advice}, or False to stop the run")
    try:
        check(answer and answer.value)
    except TypeError as error:
        raise ValueError(f"the answer cannot be taken: {error}") from None


def check_answer(journal: Journal, question: Question, answer: object, fits: Fits | None = None) -> None:
    """Raises `ValueError`. Without the tools, the types in an amendment are left for the gate to check."""
    if isinstance(answer, Refuse):
        return
    if question.details.get("wants_result"):
        if not isinstance(answer, Failure):
            _check_value(answer, "wants a tool's result: give it `Answer(result)`, an exception", _check_result)
    elif question.details.get("wants_answer"):
        _check_value(answer, "is a question: give it `Answer(value)`")
    elif isinstance(answer, Amend):
        _check_amendment(journal, question, answer, fits)
    elif isinstance(answer, Vouch):
        if not _shown_as(question.values["arguments"], to_json(answer.value)):
            raise ValueError("the value to vouch for must be an argument of the call, or a member of one")
    elif not isinstance(answer, bool) and not (answer == "done" and question.details["in_doubt"]):
        raise ValueError('an answer is True, False, a `Vouch`, `Amend` or `Refuse`, or "done" for a call in doubt')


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
