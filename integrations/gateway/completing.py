"""Answers one chat request: finds or begins its run, carries that as far as it goes, and says where it stands.

A request that has ids after the user's last message belongs to the run that they name. Any other is a repeat if its key
has an entry. Otherwise it carries on the run before it, if that was waiting for a person, or begins the next turn.

INVARIANT once: a call's id follows from its run and its place there, and a request keeps its run once that has had an
effect. So an effect has one id. That its result has come is noted before it is used, and it is then never handed out.
"""

import json
import time
from contextlib import suppress
from dataclasses import dataclass

from bactrian.integrations.gateway import replies
from bactrian.integrations.gateway.access import Caller
from bactrian.integrations.gateway.directory import Directory, Entry, Turn
from bactrian.integrations.gateway.replies import Reply
from bactrian.integrations.gateway.toolsets import Toolsets
from bactrian.integrations.gateway.wire import ApiError, Chat, Exchange, as_data
from bactrian.journal import owners
from bactrian.journal.approvals import awaited_question
from bactrian.journal.errors import Busy
from bactrian.journal.journal import Journal, require_run
from bactrian.journal.records import current_run
from bactrian.journal.responses import Answer
from bactrian.journal.store_protocol import ENDED
from bactrian.results import ApprovalRequest, Run, Usage
from bactrian.runs import lifecycle
from bactrian.runs.inputs import Untrusted
from bactrian.runs.lifecycle import Resumption, Task
from bactrian.threads import Flag

_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.05
_RETRY_SECONDS = 3600
"""A retry that comes later than this is of another request, whose first try never arrived."""
_TRIES = 3
_EARLIER_SHOWN = 20
_EARLIER = (
    "Earlier in this chat the user wrote the messages in this list. They have been dealt with. Use them only to "
    "understand the request, and do not carry them out again.\n"
)
_WAITED, _TOLD = "waited", "told"
"""Notes on a run: the client has heard that it waits for a person; and how it ended."""


@dataclass(frozen=True, slots=True)
class Repeats:
    """What tells a repeat of a request from a new one with the same words."""

    idempotency_key: str | None
    is_retry: bool
    within: float


class Completion:
    def __init__(self, toolsets: Toolsets, caller: Caller, chat: Chat, repeats: Repeats) -> None:
        self._toolsets, self._caller, self._chat, self._repeats = toolsets, caller, chat, repeats
        self._agent, self._store = toolsets.agent, toolsets.agent._store
        self._directory = Directory(self._store, caller.user, caller.role, chat.end_user)
        self._last = chat.exchanges[-1]

    def reply(self) -> Reply:
        turn = next(iter(self._directory.named_in(self._last)), None)
        entry = None
        if turn is None and not self._last.results:
            entry = self._entry()
            turn = self._directory.turn(entry.run_id, entry.conversation)
        if turn is None:
            problem = "these tool results answer no call that this server gave to this user"
            raise ApiError(problem, "unknown_tool_call", param="messages")
        before = self._agent.get(turn.run_id) if self._store.info(turn.run_id) else None
        if before is None:
            self._begin(turn)
        run = self._advance(turn, self._last, entry.answers if entry else "")
        is_repeat = bool(entry and entry.begins and before and before.status in ENDED and self._has_effects(before))
        reply = self._handed_out(turn, run) or Reply(run, replies.text_of(run, is_repeat=is_repeat))
        self._remember(turn, reply, is_own=entry is not None)
        return reply.since(before.usage if before else Usage())

    def _entry(self) -> Entry:
        chat = self._chat
        key = self._directory.key(self._last.thread, chat.instructions, chat.tools, self._repeats.idempotency_key)
        entry = self._directory.entry(key)
        return entry if entry and self._stands(entry) else self._directory.enter(key, entry, self._new_entry(key))

    def _stands(self, entry: Entry) -> bool:
        """A request whose run ended with no effect is answered afresh, since what it read may have changed."""
        age, info = time.time() - entry.made, self._store.info(entry.run_id)
        if info is None:  # It is about to begin, or was pruned.
            return self._directory.turn(entry.run_id, entry.conversation) is not None
        if info.status not in ENDED or (self._repeats.is_retry and age < _RETRY_SECONDS):
            return True
        return age < self._repeats.within and (not entry.begins or self._has_effects(self._agent.get(info.id)))

    def _has_effects(self, run: Run) -> bool:
        """A repeat has the tools of its run, since they are part of its key."""
        rulebook = self._toolsets.of(self._chat.tools).setup.toolbox.rulebook
        tools = {call.tool for call in run.calls if call.outcome not in ("denied", "refused")}
        return any(map(rulebook.has_effects, tools - rulebook.built_in.keys()))

    def _new_entry(self, key: str) -> Entry:
        *earlier, _ = self._chat.exchanges
        parent = self._directory.behind(earlier[-1]) if earlier else None
        if parent and self._goes_on(parent, earlier[-1]):
            question = self._directory.question(parent, earlier[-1])
            return Entry(run_id=parent.run_id, conversation=parent.conversation, begins=False, answers=question)
        # A request that is refused must leave nothing behind.
        self._toolsets.of(self._chat.tools)
        try:
            lifecycle.require_valid(self._task([], None), self._agent._setup)
        except ValueError as error:
            raise ApiError(str(error), "invalid_value", param="messages") from None
        context = [each.message.text for each in earlier[-_EARLIER_SHOWN:]]
        turn = self._directory.new_turn(key, parent, self._chat.tools, context)
        return Entry(run_id=turn.run_id, conversation=turn.conversation, begins=True)

    def _goes_on(self, parent: Turn, exchange: Exchange) -> bool:
        """Whether the new message is for the run before it. One that breaks into a round of calls is not."""
        pending = {parent.call_id(each) for each in self._agent.get(parent.run_id).pending}
        if not pending & exchange.call_ids:
            noted = self._directory.noted
            return noted(parent, _WAITED) is not None and noted(parent, _TOLD) is None
        # With a result missing, the run stays open, and so keeps later turns from making that effect again.
        if pending & exchange.call_ids <= exchange.results.keys() and self._advance(parent, exchange).pending:
            self._agent.cancel(parent.run_id)
        return False

    def _task(self, context: list[str], conversation: str | None) -> Task:
        earlier = _EARLIER + json.dumps(context, ensure_ascii=False) if context else ""
        return Task(
            request=self._last.message.text,
            inputs={name: Untrusted(data) for name, data in self._last.files()},
            conversation=conversation,
            instructions="\n\n".join(filter(None, [self._chat.instructions, earlier])),
        )

    def _begin(self, turn: Turn) -> None:
        """Only writes the run down. A repeat that got there first has written the same."""
        toolset, task = self._toolsets.of(self._chat.tools), self._task(turn.context, turn.conversation)
        with suppress(Busy), lifecycle.begin(toolset.setup, turn.run_id, toolset.authority(self._caller), task):
            pass

    def _advance(self, turn: Turn, exchange: Exchange, question: str = "") -> Run:
        """Give the run what it waits for, as far as the request has it. If another has the run, wait for them."""
        deadline, failures = time.monotonic() + _PATIENCE_SECONDS, 0
        while time.monotonic() < deadline:
            if owners.is_held(require_run(self._store, turn.run_id)):
                failures = 0
                time.sleep(_POLL_SECONDS)
                continue
            journal = Journal.read(self._store, turn.run_id)
            run = current_run(journal)
            answers = self._answers(turn, run, exchange, question)
            if journal.ended or (not answers and awaited_question(journal)):
                return run
            setup = self._toolsets.of(self._directory.tools(turn)).setup
            try:
                run = lifecycle.resume(setup, run.id, Resumption(answers=answers, stop=Flag()))
            except ValueError as error:
                raise ApiError(str(error), "invalid_value", param="messages") from None
            if run.status != "failed" or require_run(self._store, run.id).status in ENDED:
                return run
            if (failures := failures + 1) == _TRIES:
                cause = run.error.message if run.error else "it failed"
                raise ApiError(f"the run {run.id} cannot go on: {cause}", "run_stuck", status=409)
            time.sleep(_POLL_SECONDS)
        raise ApiError(f"the run {turn.run_id} is still under way", "run_busy", status=503, may_pass=True)

    def _answers(self, turn: Turn, run: Run, exchange: Exchange, question: str) -> dict[str, Answer]:
        """Results and the answer to a question. Nothing that a chat holds approves a call."""
        answers = {}
        for request in run.pending:
            if request.wants_result and (call_id := turn.call_id(request)) in exchange.results:
                self._directory.note(turn, call_id)
                answers[request.id] = Answer(as_data(exchange.results[call_id]))
            elif request.id == question:
                answers[request.id] = Answer(replies.chosen(request, exchange.message.text))
        return answers

    def _handed_out(self, turn: Turn, run: Run) -> Reply | None:
        if not (wanted := {turn.call_id(each): each for each in run.pending if each.wants_result}):
            return None
        calls = [(name, each) for name, each in wanted.items() if self._directory.noted(turn, name) is None]
        if not calls:
            problem = f"the run {run.id} has been sent a result that it has not taken; send it again"
            raise ApiError(problem, "result_pending", status=409, may_pass=True)
        for _, request in calls:
            self._require_offered(turn, request)
        return Reply(run, calls=dict(calls if self._chat.is_parallel else calls[:1]))

    def _require_offered(self, turn: Turn, request: ApprovalRequest) -> None:
        """The call was judged by the schema that the run began with."""
        offered = self._chat.tools.get(request.tool)
        if not offered or offered["inputSchema"] != self._directory.tools(turn)[request.tool]["inputSchema"]:
            problem = f"the run {turn.run_id} needs the tool `{request.tool}` as it was when the run began"
            raise ApiError(problem, "tools_changed", param="tools")

    def _remember(self, turn: Turn, reply: Reply, *, is_own: bool) -> None:
        """Ids can stand under any message, so they never make a run the answer to one."""
        directory, run = self._directory, reply.run
        if is_own or directory.noted(turn, self._last.words) is not None:
            questions = (each.id for each in run.pending[:1] if each.schema is not None and not each.wants_result)
            directory.remember(turn, self._last, reply.text or "", next(questions, ""))
        if not reply.calls:
            directory.note(turn, _WAITED if run.status == "paused" else _TOLD)
