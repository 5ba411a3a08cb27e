"""Bactrian as a node of a LangGraph graph, where a pause becomes an interrupt.

LangGraph runs a node again from its top after an interrupt, a retry or a crash. Three things make that harmless:

- The run's id is derived from the user's message, so each pass finds the same run and resumes it.
- The checkpoint records that the run was begun, so a store that has lost it gives an error and no second run.
- Answers name their requests, so one that LangGraph plays back cannot approve a later call. A question whose
  answer did not fit is asked again under the same id, so an answer that the journal already holds is dropped.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Unpack

from bactrian.agent import Agent
from bactrian.integrations import require_extra
from bactrian.integrations.handover import Handover, Options
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal import kinds
from bactrian.journal.approvals import awaited_question
from bactrian.journal.errors import StoreError
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from bactrian.journal.responses import Amend, Answer, Answers, Refuse, Response, Vouch, signed
from bactrian.journal.store_protocol import OPEN
from bactrian.results import ApprovalRequest, Run
from bactrian.runs import lifecycle
from bactrian.threads import Flag, off_loop

require_extra("langgraph", "langgraph")

from langchain_core.messages import AIMessage, HumanMessage, convert_to_messages  # noqa: E402
from langchain_core.runnables import Runnable, RunnableLambda  # noqa: E402
from langgraph.config import get_config  # noqa: E402
from langgraph.func import task  # noqa: E402
from langgraph.types import interrupt  # noqa: E402

__all__ = ["as_node"]

_Update = dict[str, list[AIMessage]]


def as_node(agent: Agent, **options: Unpack[Options]) -> Runnable[Any, _Update]:
    """A node that carries out the last human message in the state's `messages`, once, and adds the answer.

    A pause interrupts the graph with the request. Go on with `Command(resume={request["id"]: answer})`, where the
    answer is `True`, `False`, `{"vouch": value}`, or `"done"` for a call in doubt. A request with a `schema` is a
    question for the user, and takes `{"answer": value}` or `False`. `request["pending"]` lists all the requests of a
    batch, and one reply may answer any of them. `{"refuse": reason}` and `{"amend": arguments}` are as `Refuse` and
    `Amend`, and `"by"`, beside the ids, names who answers.
    """
    handover = Handover(agent, **options)

    def node(state: Any, stop: Flag | None = None) -> _Update:
        run = _finish(agent, _begin_once(handover, _request_in(state)), stop)
        metadata = {"run_id": run.id, "status": run.status}
        return {"messages": [AIMessage(handover.answer(run), response_metadata=metadata)]}

    async def async_node(state: Any) -> _Update:
        return await off_loop(lambda stop: node(state, stop))

    return RunnableLambda(node, async_node, name="bactrian")


def _request_in(state: Any) -> HumanMessage:
    """Other messages come from models and tools, and must not reach the planner."""
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    for message in reversed(convert_to_messages(messages or ())):
        if isinstance(message, HumanMessage):
            return message
    raise ValueError("the state's `messages` hold no human message to take as the request")


def _begin_once(handover: Handover, message: HumanMessage) -> str:
    setup, config = handover.agent._setup, get_config()
    authority = handover.agent._planning_authority(handover.user, handover.role, handover.tools)
    thread, step = config["configurable"].get("thread_id"), config["configurable"]["checkpoint_ns"]
    # A message's id outlasts `update_state`, which gives the step a new one.
    nodes = [part.partition(":")[0] for part in step.split("|")]
    occasion = step if thread is None or message.id is None else [str(thread), nodes, message.id]
    run_id = hashlib.sha256(json.dumps([occasion, handover.user, message.text]).encode()).hexdigest()[:32]

    @task
    def begin_run() -> str:
        if setup.store.info(run_id) is None:
            with lifecycle.begin(setup, run_id, authority, lifecycle.Task(request=str(message.text))):
                pass
        return run_id

    return begin_run().result()


def _advance(agent: Agent, run_id: str, answers: Answers, stop: Flag | None) -> Run:
    """Without new answers a waiting run is only read: a looser policy could make a call that the next reply refuses."""
    with suppress(StoreError):
        journal = Journal.read(agent._setup.store, run_id)
        answered = {f"{run_id}-{event.key}" for event in journal.every(kinds.ANSWER)}
        if answers.keys() <= answered and awaited_question(journal):
            waiting = stored_run(journal)
            if answers.keys().isdisjoint(request.id for request in waiting.pending):
                return waiting
    return lifecycle.resume(agent._setup, run_id, lifecycle.Resumption(answers=answers, stop=stop))


def _finish(agent: Agent, run_id: str, stop: Flag | None) -> Run:
    run, problem = _advance(agent, run_id, {}, stop), None
    while run.status == "paused":
        reply = interrupt(_question(run, problem))
        try:
            answers = _not_yet_given(Journal.read(agent._setup.store, run_id), _answers(reply, run.pending[0]))
            run, problem = _advance(agent, run_id, signed(answers, reply.get("by", "LangGraph")), stop), None
        except (TypeError, ValueError) as error:
            problem = str(error)  # Raising would wedge the thread, because LangGraph plays the reply back each time.
    stored = agent._setup.store.info(run_id)
    if run.error and (stored is None or stored.status in OPEN):
        raise StoreError(f"the run `{run_id}` cannot be taken up: {run.error.message}")
    return run


def _question(run: Run, problem: str | None) -> dict[str, Any]:
    """Plain data, which any checkpointer can keep."""
    return {**_fields(run.pending[0]), "run_id": run.id, "error": problem, "pending": [*map(_fields, run.pending)]}


def _fields(request: ApprovalRequest) -> dict[str, Any]:
    return {
        "id": request.id,
        "tool": request.tool,
        "arguments": to_json(dict(request.arguments)),
        "reason": request.reason,
        "line": request.line,
        "expires": request.expires and request.expires.isoformat(),
        "in_doubt": request.in_doubt,
        "schema": request.schema,
        "untrusted": request.untrusted,
        "wants_result": request.wants_result,
    }


def _answers(reply: object, waiting: ApprovalRequest) -> dict[str, Response]:
    if not isinstance(reply, Mapping):
        raise ValueError("an answer must name its request, as in `Command(resume={request['id']: True})`")
    answers = {request_id: _response(answer) for request_id, answer in reply.items() if request_id != "by"}
    given = answers.get(waiting.id, False)
    if waiting.schema is not None and given is not False and not isinstance(given, Answer | Refuse):
        raise ValueError('this request is a question: give it `{"answer": value}`, or False to stop the run')
    return answers


def _response(answer: Any) -> Any:
    match list(answer.items()) if isinstance(answer, Mapping) else None:
        case [("vouch", value)]:
            return Vouch(value)
        case [("answer", value)]:
            return Answer(value)
        case [("error", message)]:
            return RuntimeError(message)
        case [("refuse", reason)]:
            return Refuse(reason)
        case [("amend", changes)]:
            return Amend(**changes)
    return answer


def _not_yet_given(journal: Journal, answers: Mapping[str, Response]) -> dict[str, Response]:
    given = {
        (f"{journal.run_id}-{event.key}", json.dumps(event.values["value"]))
        for event in journal.every(kinds.ANSWER)
        if "value" in event.values
    }
    return {
        request_id: answer
        for request_id, answer in answers.items()
        if not (isinstance(answer, Answer) and (request_id, json.dumps(to_json(answer.value))) in given)
    }
