"""One run, from its journal's first event to a status: its plans, and the turns before it.

A plan is followed by another for one of two reasons. After `observe` comes a step, which goes on with the work, in a
context that adds what the planner was shown and what decided that it was. After a failure or a denial comes a replan,
which tries again, in a context that adds all that the run's plans have read, since any of it may be the cause.
"""

from contextlib import suppress
from dataclasses import replace
from threading import Event as Flag
from typing import Any

from bactrian.gate.approval import Blocked, Paused
from bactrian.gate.gate import Gate
from bactrian.gate.observation import Observed
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.errors import Exhausted, Halt, Untracked
from bactrian.interpreter.labels import Label, join_all
from bactrian.interpreter.run import Outcome, run_plan
from bactrian.journal import kinds
from bactrian.journal.ids import FIRST_PLAN, PlanId
from bactrian.journal.journal import Interrupted, Journal
from bactrian.journal.records import ending_fields, label_fields
from bactrian.journal.storage import StoreError
from bactrian.planning import accounts
from bactrian.planning.drafting import plan_message
from bactrian.planning.plans import NoPlan, Setting, is_of_first_release, obtain_plan, prompt, was_redrafted
from bactrian.planning.preflight import Past
from bactrian.quarantine import Message
from bactrian.results import Run, Status
from bactrian.runs.conversations import Conversation, is_replayable, tools_called
from bactrian.runs.memory import Memory, Turn
from bactrian.state.kept import Holding
from bactrian.state.run_state import RunState, Setup
from bactrian.tools.registry import Authority

_NO_REQUEST = "Finish the work that this plan begins."


class Session:
    def __init__(self, setup: Setup, journal: Journal, stop: Flag | None = None) -> None:
        self._setup = setup
        self._journal = journal
        self._header = journal.header
        self._given = journal.values(journal.first, setup.toolbox.classes)
        self._request = self._given["request"] or _NO_REQUEST
        granted = tuple(self._header.get("granted", ()))  # An earlier turn may have ended in its queue.
        authority = Authority(user=self._given["user"], role=self._header["role"], tools=granted)
        self._run = RunState(setup, journal, authority, stop)
        self._conversation = Conversation(self._run)
        self._result = Run(id=journal.run_id, status="failed")
        self._sources: list[str] = []
        self._replans = 0

    def drive(self) -> Run:
        """Go on until the run ends or pauses. Raises `Interrupted` if the journal cannot be followed or written."""
        memory, replayable = Memory(), False
        try:
            self._setup.toolbox.require_same(self._header["tools"], self._journal)
            self._recall(memory)
            replayable = self._work(memory, last_turn=True)
        except Interrupted:
            raise
        except Halt as halt:
            self._conclude(*_ending(halt, Diagnostic(message=str(halt))))
        run = self.so_far()
        details, values = ending_fields(run, replayable=replayable)
        values["result_labels"] = self._run.provenance.results()
        values["world"] = label_fields(join_all([memory.world, *memory.storage.values()]))
        kind = kinds.PAUSE if run.status == "paused" else kinds.END
        self._journal.write(kind.new(None, details, values), run.status)
        first, drafted = self._journal.find(kinds.PLAN, FIRST_PLAN), self._journal.find(kinds.PLANNING, FIRST_PLAN)
        cache_key = first.values.get("cache_key") if first and drafted else None
        if run.status == "completed" and not self._replans and cache_key:
            with suppress(StoreError):
                self._setup.store.cache_plan(cache_key, self._sources[0])
        return run

    def so_far(self) -> Run:
        return replace(self._result, calls=tuple(self._run.calls.values()), usage=self._run.budget.usage)

    def _recall(self, memory: Memory) -> None:
        """Replay the earlier turns of the conversation, which gives back their variables with their labels."""
        for journal in self._conversation.take_line():
            turn = Session(self._setup, journal)
            if turn._given["user"] != self._given["user"]:  # Two users may have begun it at the same moment.
                raise self._journal.mismatch("its conversation belongs to another user")
            history = turn._run.history
            history.earlier, self._run.history.earlier = self._run.history.earlier, history
            if not is_replayable(journal):
                history.calls.update(tools_called(journal))
                memory.add(Turn(memory, turn._request))
                continue
            self._setup.toolbox.require_same(turn._header["tools"], journal)
            if not turn._work(memory, last_turn=False):
                raise journal.mismatch("it no longer ends as it did")

    def _work(self, memory: Memory, *, last_turn: bool) -> bool:
        """Plan and run, as often as it takes. Returns whether a later turn can replay this one."""
        turn = Turn(memory, self._request, saw_every_plan=is_of_first_release(self._journal, FIRST_PLAN))
        self._run.sources += memory.sources()
        self._run.history.requests = [each.request for each in (*memory.turns, turn) if each.request != _NO_REQUEST]
        holding = Holding(memory.variables)
        try:
            with self._run.holdings.counting(holding):
                return self._plan_and_run(memory, turn, holding, last_turn=last_turn)
        finally:
            Holding(memory.variables).shrink(self._setup.limits.memory)
            memory.add(turn)

    def _plan_and_run(self, memory: Memory, turn: Turn, holding: Holding, *, last_turn: bool) -> bool:
        run, setup = self._run, self._setup
        request, dialogue = self._request + accounts.of_variables(turn.names), list[Message]()
        occasion: kinds.Occasion = "request"

        def messages() -> list[Message]:
            return prompt(setup, run.authority, request, memory.history()) + dialogue

        while True:
            key, given = PlanId(len(self._sources) + 1), None if self._sources else self._given["plan"]
            plan = obtain_plan(run, key, self._setting(memory, turn, occasion), messages if given is None else given)
            if isinstance(plan, NoPlan):
                if occasion != "replan":  # Otherwise the failure that led here is the one to report.
                    self._conclude("failed" if self._sources else plan.status, plan.error, plan=plan.source)
                return True
            if memory.secret & plan.environment.names.keys() or was_redrafted(run.journal, key):
                turn.learn(memory.secrecy)
            self._sources.append(plan.source)
            run.sources.append(plan.source)
            gate = Gate(run, key, run.authority, self._conversation.world)
            outcome = run_plan(
                plan, gate, setup.limits, context=turn.context, world=memory.world, storage=memory.storage
            )
            error = outcome.error
            if isinstance(error, Interrupted):
                raise error
            turn.ran(plan, outcome)
            self._take(plan.source, outcome, turn.decided_by)
            if isinstance(error, Halt) and not isinstance(error, Blocked | Untracked | Observed):
                return False
            again = isinstance(error, Observed) or self._should_replan(error)
            if again or not last_turn:
                turn.keep(plan, outcome)
            if again:
                self._make_room(holding, turn, outcome)
            if isinstance(error, Observed):
                turn.step(outcome, error.shown)
                run.attempts.step()
                occasion, account = "step", accounts.of_observation(error.line, error.view, turn.names)
            elif again:
                turn.replan(outcome)
                run.attempts.retry()
                self._replans += 1
                denial = error.decision if isinstance(error, Blocked) else None
                occasion, account = "replan", accounts.of_failure(run, self._sources, outcome, denial, turn.names)
            else:
                return True
            dialogue += [plan_message(plan.source), Message("user", account)]

    def _make_room(self, holding: Holding, turn: Turn, outcome: Outcome) -> None:
        """For the next plan. Variables of earlier turns give way to those of this one."""
        holding.output += [text for text, _ in outcome.output]
        holding.shrink(self._setup.limits.memory, spared=turn.changed)
        if not self._journal.find(kinds.PLAN, PlanId(len(self._sources) + 1)):
            self._run.holdings.check()

    def _setting(self, memory: Memory, turn: Turn, occasion: kinds.Occasion) -> Setting:
        environment = self._setup.toolbox.environment(self._run.authority, memory.open_variables())
        secret = {name: memory.variables[name] for name in memory.secret}
        inputs = {} if self._sources else self._given["inputs"] or {}
        return Setting(
            authority=self._run.authority,
            environment=replace(environment, inputs=inputs, untold=memory.variables.keys() - turn.names, secret=secret),
            past=Past(
                plans=bool(self._sources or memory.turns),
                hidden_plans=any(each.has_hidden_plans for each in memory.turns),
                effects=self._run.attempts.earlier_effects(),
            ),
            occasion=occasion,
            may_quote_data=turn.has_seen_data,
        )

    def _should_replan(self, error: BaseException | None) -> bool:
        if self._journal.find(kinds.PLAN, PlanId(len(self._sources) + 1)):
            return True
        refused = isinstance(error, Blocked) and not error.by_policy
        if error is None or refused or self._journal.ended or self._given["plan"] is not None:
            return False
        return self._replans < self._setup.limits.replans

    def _take(self, source: str, outcome: Outcome, decided_by: Label) -> None:
        self._conclude(
            *_ending(outcome.error, outcome.diagnostic),
            plan=source,
            pieces=(*self._result.pieces, *outcome.output),
            label=join_all([self._result.label, outcome.label, decided_by]),
            pending=tuple(outcome.error.requests) if isinstance(outcome.error, Paused) else (),
        )

    def _conclude(self, status: Status, error: Diagnostic | None, **fields: Any) -> None:
        self._result = replace(self._result, status=status, error=error, **fields)


def _ending(error: BaseException | None, diagnostic: Diagnostic | None) -> tuple[Status, Diagnostic | None]:
    if error is None or diagnostic is None or isinstance(error, Paused):
        return "paused" if error else "completed", None
    if isinstance(error, Blocked):
        return "blocked", replace(diagnostic, help=error.decision.explanation)
    if isinstance(error, Exhausted):
        return "exhausted", replace(diagnostic, help=f"if this much is expected, raise `Limits({error.limit}=...)`")
    return "failed", diagnostic
