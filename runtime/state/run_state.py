"""What an agent is built from, and what the plans of one run share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Protocol

from bactrian.interpreter.host import Request
from bactrian.interpreter.limits import Limits
from bactrian.interpreter.values.to_host import adopt
from bactrian.journal import kinds
from bactrian.journal.approvals import answer_fields
from bactrian.journal.events import Event
from bactrian.journal.ids import CallId, QuestionId
from bactrian.journal.journal import Journal
from bactrian.journal.records import Provenance, judged, recorded_value
from bactrian.journal.store_protocol import Store
from bactrian.policies import Decision, History
from bactrian.policies.context import RunContext
from bactrian.quarantine import Message, Model
from bactrian.results import ApprovalRequest, CallOutcome, Report, ToolCall
from bactrian.state.actions import Action
from bactrian.state.answers import Answers
from bactrian.state.attempts import Attempts, Effect
from bactrian.state.budget import Budget, MeteredModel
from bactrian.state.claims import Claims
from bactrian.state.facts import Facts
from bactrian.state.kept import Holdings
from bactrian.state.ledger import RunLedger
from bactrian.state.replay import Replay
from bactrian.threads import Flag, Overlap
from bactrian.tools.deploys import Deployment
from bactrian.tools.registry import Authority, Toolbox


class Prompt(Protocol):
    """Makes the messages that ask the planner for a plan."""

    is_packaged: bool

    def messages(
        self, request: str, *, tools: str, types: str, policy: str, today: str, history: Sequence[Message] = ()
    ) -> list[Message]: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    toolbox: Toolbox
    planner: Model | None = None
    quarantine: Model | None = None
    prompt: Prompt
    approver: Callable[[ApprovalRequest], Any] | None = None
    review: Callable[[Report], Any] | None = None
    on_event: Callable[[Event], object] | None = None
    clock: Callable[[], datetime] = datetime.now
    store: Store
    limits: Limits
    preflight: bool = True
    drafts: int = 1
    cache_plans: bool = True
    batch_approvals: bool = False
    make_deps: Callable[[RunContext[None]], Any] | None = None
    instructions: str = ""
    shadow: Callable[[Journal, object], None] | None = None
    """Is given the journal and the deps of a run that is about to pause or end."""

    def now(self) -> datetime:
        moment = self.clock()
        return adopt(moment if moment.tzinfo else moment.astimezone(), self.limits.memory)[0]  # type: ignore[no-any-return]


class CurrentContext:
    """Makes the `RunContext` for tools and facts. The run's history holds it, so it must not hold the run's state."""

    def __init__(self, authority: Authority, journal: Journal) -> None:
        self._authority, self._journal = authority, journal
        self.deps: object = None
        """The host's, for one resumption. They are never stored, copied or shown."""

    def __call__(self) -> RunContext[Any]:
        user, role, journal = self._authority.user, self._authority.role, self._journal
        return RunContext(
            deps=self.deps, user=user, role=role, run_id=journal.run_id, conversation=journal.conversation
        )


class RunState:
    """Replaying the journal rebuilds all of it."""

    def __init__(self, setup: Setup, journal: Journal, authority: Authority, stop: Flag | None = None) -> None:
        self.setup = setup
        self.journal = journal
        journal.capacity = setup.limits.memory
        self.authority = authority
        self.context = CurrentContext(authority, journal)
        self.budget = Budget(setup.limits, journal, stop)
        self.replay = Replay(setup.limits, journal, self.budget)
        self.deployment = Deployment(setup.toolbox, journal)
        self.planner = setup.planner and MeteredModel(setup.planner, self.budget)
        self.quarantine = setup.quarantine and MeteredModel(setup.quarantine, self.budget)
        self.ledger = RunLedger(journal, authority.user, setup.clock)
        self.saved_labels = journal.store.labels
        self.on_call: Callable[[CallId, Action, Request], None] = lambda key, action, request: None
        """Sees each call as it is about to be judged."""
        self._facts = Facts(setup.limits.memory)
        self.history = History(
            user=authority.user,
            role=authority.role,
            fetch_fact=self._facts.fetch,
            context=self.context,
            ledger=self.ledger,
        )
        self.overlap = Overlap()
        self.provenance = Provenance()
        self.sources: list[str] = []
        """The plans of the run's own planner that it has been shown, those of earlier turns included."""
        self.attempts = Attempts()
        self.answers = Answers(setup.limits)
        self.claims: Claims | None = None
        """For a turn of a conversation."""
        self.holdings = Holdings(setup.limits.memory)
        self.steps = 0
        self.delegations = 0
        """How many are under way, one within another."""
        self.calls: dict[CallId, ToolCall] = {}
        self.effects: dict[CallId, bool] = {}
        """For each call that has acted, whether it succeeded."""
        self._done: dict[str, list[CallId]] = {}
        """By identity, the calls that succeeded."""
        self._open_keys: dict[str, dict[str, str]] = {}
        """By tool and identity, the idempotency key of each call whose outcome is still unknown."""

    def note(self, key: CallId, action: Action, decision: Decision) -> None:
        call, arguments = action.call, action.lasting_arguments(judged(self.journal, key))
        self.calls[key] = ToolCall(
            tool=call.tool,
            arguments=arguments,
            line=call.line,
            decision=decision,
            outcome="failed",
            **answer_fields(self.journal, key),
        )

    def conclude(self, key: CallId, outcome: CallOutcome, result_key: CallId | None = None) -> None:
        journal, classes = self.journal, self.setup.toolbox.classes
        event = result_key and journal.find(kinds.RESULT, result_key)
        result = partial(recorded_value, event, classes) if event else None
        self.calls[key] = replace(self.calls[key], outcome=outcome, _result=result, **answer_fields(journal, key))

    def add_effect(self, key: CallId, action: Action, outcome: CallOutcome) -> None:
        self.effects[key] = outcome == "done"
        self.attempts.add(Effect(key, action.call.tool, is_done=outcome == "done"))
        open_keys = self._open_keys.setdefault(action.call.tool, {})
        if outcome == "done":
            self._done.setdefault(action.identity, []).append(key)
            open_keys.pop(action.identity, None)
        elif outcome == "in doubt" and action.idempotency_key:
            open_keys.setdefault(action.identity, action.idempotency_key)

    def open_keys(self, tool: str) -> Mapping[str, str]:
        """By identity, the idempotency keys under which this tool may or may not have acted."""
        return self._open_keys.get(tool, {})

    def may_repeat(self, action: Action) -> bool:
        """Whether it may repeat an effect of an earlier attempt."""
        return self.attempts.may_repeat(action.call.tool, self._done.get(action.identity, ()))

    def claim_earlier_effect(self, action: Action, key: CallId) -> CallId | None:
        """The call by which an earlier attempt made the same effect. It stands for one call of each later attempt."""
        earlier = None
        started, asked = self.journal.find(kinds.START, key), self.journal.find(kinds.ASK, QuestionId(key))
        if reuse := self.journal.find(kinds.REUSE, key):
            earlier = CallId.parse(reuse.details["of"])
        elif not started and (not asked or action.amendment):  # What was asked about was another call.
            earlier = self.attempts.reusable(self._done.get(action.identity, ()))
        if earlier:
            self.attempts.add(Effect(earlier, action.call.tool, is_done=True))
        return earlier

    def facts(self) -> dict[str, Any]:
        """The facts fetched since this was last asked."""
        return self._facts.take()

    @contextmanager
    def facts_of(self, key: CallId) -> Iterator[History]:
        """For labelling a result: its facts are those of the time when it was first read."""
        event = self.journal.find(kinds.FACTS, key)
        with self._facts.labelling(self.journal.values(event, self.setup.toolbox.classes) if event else {}) as fetched:
            yield self.history
        if fetched and not event and not self.journal.ended:
            self.journal.write(kinds.FACTS.new(key, {}, fetched))
