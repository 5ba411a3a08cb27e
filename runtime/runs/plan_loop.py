"""One run, from its journal's first event to a status: its plans, and what it leaves to its conversation.

A plan is followed by another for one of two reasons. After `observe` comes a step, which goes on with the work, in a
context that adds what the planner was shown and what decided that it was. After a failure or a denial comes a replan,
which tries again, in a context that adds all that the run's plans have read, since any of it may be the cause.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from bactrian.gate.answering import AnsweringGate, concluded
from bactrian.gate.approval import Blocked, Paused
from bactrian.gate.observation import Observed
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.errors import Exhausted, Halt, Untracked
from bactrian.interpreter.labels import Label, join, join_all
from bactrian.interpreter.run import Environment, Glance, Outcome, Plan, run_plan
from bactrian.journal import kinds
from bactrian.journal.errors import StoreError, Unreplayable
from bactrian.journal.ids import FIRST_PLAN, CallId, PlanId
from bactrian.journal.journal import Interrupted, Journal, JournalFull, interrupting
from bactrian.journal.records import ending_fields, label_fields, shadow_decision
from bactrian.planning import accounts
from bactrian.planning.briefing import Brief
from bactrian.planning.drafting import plan_message
from bactrian.planning.plans import NoPlan, Setting, is_of_first_release, obtain_plan, was_redrafted
from bactrian.planning.preflight import Past
from bactrian.quarantine import Message
from bactrian.results import Run, Status, ToolCall
from bactrian.runs.archive import Archive
from bactrian.runs.conversations import Conversation
from bactrian.runs.inputs import Inputs, clash
from bactrian.runs.memory import Turn
from bactrian.runs.recall import Recall, results_of
from bactrian.runs.snapshots import Changes, Snapshot
from bactrian.runs.transcript import Transcript
from bactrian.state.claims import Claims
from bactrian.state.kept import Holding
from bactrian.state.run_state import RunState, Setup
from bactrian.threads import Flag
from bactrian.tools.registry import Authority
from bactrian.tools.wanted import Wanted

_NO_REQUEST = "Finish the work that this plan begins."


class Session:
    def __init__(self, setup: Setup, journal: Journal, stop: Flag | None = None) -> None:
        self._setup = setup
        self._journal = journal
        self._header = journal.header
        self._given = journal.values(journal.first, setup.toolbox.classes)
        self._inputs = Inputs.of(journal, setup.toolbox.classes)
        self._request = self._given["request"] or _NO_REQUEST
        granted = tuple(self._header.get("granted", ()))  # An earlier turn may have ended in its queue.
        authority = Authority(user=self._given["user"], role=self._header["role"], tools=granted)
        self._run = RunState(setup, journal, authority, stop)
        self._conversation = Conversation(self._run, partial(Session._replay, setup))
        self._before = self._conversation.snapshot
        self._result = Run(id=journal.run_id, status="failed")
        self._transcript = Transcript(self._run)
        self._wanted = Wanted.by(journal, setup.toolbox)
        self._sources: list[str] = []
        self._replans = 0
        self._park: Callable[[Run], None] | None = None
        self._run.provenance.recall(journal)

    def take_up(self, stop: Flag | None, deps: object = None) -> None:
        """Give a parked run all that belongs to one resumption."""
        self._run.budget.take_up(stop)
        self._run.context.deps = deps

    def drive(self, park: Callable[[Run], None] | None = None) -> Run:
        """Go on until the run ends or pauses. Raises `Interrupted` if the journal cannot be followed or written.

        A run that can wait where it stands is handed to `park` instead, and goes on when that returns.
        """
        turn, is_whole, self._park = None, False, park
        try:
            self.require_tools()
            turn = self._take_turn()
            is_whole = self._work(turn)
        except Interrupted:
            raise
        except Halt as halt:
            self._conclude(*_ending(halt, Diagnostic(message=str(halt))))
        run = self._shadowed()
        self._write_ending(run, turn, is_whole=is_whole)
        first, drafted = self._journal.find(kinds.PLAN, FIRST_PLAN), self._journal.find(kinds.PLANNING, FIRST_PLAN)
        cache_key = first.values.get("cache_key") if first and drafted else None
        if run.status == "completed" and not self._replans and cache_key:
            with suppress(StoreError):
                self._setup.store.cache_plan(cache_key, self._sources[0])
        return run

    def require_tools(self) -> None:
        self._run.deployment.require_compatible()

    def so_far(self) -> Run:
        recall = self._journal.find(kinds.RECALL)
        return replace(
            self._transcript.completing(self._result),
            calls=self._calls(),
            usage=self._run.budget.usage,
            lost_variables=tuple(recall.values["lost"]) if recall else (),
        )

    def _calls(self) -> tuple[ToolCall, ...]:
        journal, calls = self._journal, self._run.calls
        shadowed = {CallId.parse(event.key) for event in journal.every(kinds.SHADOW)}
        return tuple(
            replace(call, shadow=shadow_decision(journal, key)) if key in shadowed else call
            for key, call in calls.items()
        )

    def _shadowed(self) -> Run:
        """The run as it pauses or ends. The shadow's time is not in its usage."""
        run = self.so_far()
        if self._setup.shadow is None:
            return run
        self._setup.shadow(self._journal, self._run.context.deps)
        return replace(run, calls=self._calls())

    def _take_turn(self) -> Turn:
        conversation = self._conversation
        conversation.begin()
        turn = self._begin_from(conversation.archive, conversation.snapshot)
        if recall := self._journal.find(kinds.RECALL):
            name, waiting = conversation.archive.name, conversation.snapshot.open.keys()
            self._run.claims = Claims(self._journal, name, recall.values["number"], waiting)
        return self._among_others(turn)

    def _among_others(self, turn: Turn) -> Turn:
        if recall := self._journal.find(kinds.RECALL):
            turn.lost |= dict.fromkeys(name for name in recall.values["lost"] if name in turn.names)
            turn.unreadable.update(recall.values.get("unreadable", ()))
            turn.recall.new_fields |= recall.values.get("new_fields", {})
        for _, request, changes in self._conversation.overlapping:
            self._run.history.requests = [*self._run.history.requests, request]
            turn.has_seen_data |= changes.shows_data
        return turn

    def _begin_from(self, archive: Archive, snapshot: Snapshot) -> Turn:
        self._before, history = snapshot, self._run.history
        history.earlier = recall = Recall(archive, snapshot, self._setup.toolbox.classes)
        history.requests = [self._given["request"]] if self._given["request"] else []
        self._run.sources += [plans for _, _, plans in snapshot.shown]
        return Turn(recall, saw_every_plan=is_of_first_release(self._journal, FIRST_PLAN))

    @staticmethod
    def _replay(setup: Setup, journal: Journal, archive: Archive, snapshot: Snapshot) -> Changes | None:
        """What a turn of an earlier release would have stored."""
        with suppress(Halt):
            old = Session(setup, journal)
            try:
                old.require_tools()
                turn = old._begin_from(archive, snapshot)
                is_same = old._work(turn) and old._result.status == journal.status
                return turn.changes(results_of(old._run.history)) if is_same else None
            except Interrupted as interruption:
                if not isinstance(interruption.cause, Unreplayable):
                    raise interruption.cause from None  # The store may come back, so nothing is lost yet.
        return None

    def rehearse(self, archive: Archive, snapshot: Snapshot, attach: Callable[[RunState], None]) -> Changes | None:
        """Replay a journal that has ended, from a snapshot that need not be its own. None if it stops short."""
        self.require_tools()
        attach(self._run)
        self._conversation.snapshot = snapshot
        turn = self._among_others(self._begin_from(archive, snapshot))
        return turn.changes(results_of(self._run.history)) if self._work(turn) else None

    def _write_ending(self, run: Run, turn: Turn | None, *, is_whole: bool) -> None:
        details, values = ending_fields(run, replayable=is_whole)
        values["result_labels"] = self._run.provenance.results()
        if turn:
            if is_whole and self._conversation.is_turn:
                values["changes"] = vars(turn.changes(results_of(self._run.history)))
                with interrupting():
                    self._conversation.archive.save()
            elif run.status == "paused" and self._conversation.is_turn:
                values["changes"] = turn.so_far
            values["world"] = label_fields(join_all([turn.world, turn.secrecy, *turn.storage.values()]))
        kind = kinds.PAUSE if run.status == "paused" else kinds.END
        self._journal.write(kind.new(None, details, values), run.status)
        if self._journal.ended:
            self._conversation.end()

    def _work(self, turn: Turn) -> bool:
        """Plan and run, as often as it takes. Returns whether the turn got to its end, and so leaves its variables."""
        holding = Holding(turn.variables)
        with self._run.holdings.counting(holding):
            return self._plan_and_run(turn, holding)

    def _earlier_turns(self) -> list[Message]:
        waiting = [
            (number, accounts.of_waiting(text), each.plans) for number, text, each in self._conversation.overlapping
        ]
        turns = sorted([*self._before.shown, *waiting], key=lambda each: each[0])
        return [message for _, request, plans in turns for message in (Message("user", request), plan_message(plans))]

    def _plan_and_run(self, turn: Turn, holding: Holding) -> bool:
        run = self._run
        request = self._request + self._introduce_variables(turn)
        request += self._wanted.instructions if self._wanted else ""
        dialogue = list[Message]()
        occasion: kinds.Occasion = "request"

        def brief() -> Brief:
            return Brief(run.authority, request, self._earlier_turns(), dialogue=dialogue)

        while True:
            key, given = PlanId(len(self._sources) + 1), None if self._sources else self._given["plan"]
            plan = obtain_plan(run, key, self._setting(turn, key, occasion), brief if given is None else given)
            if isinstance(plan, NoPlan):
                if occasion != "replan":  # Otherwise the failure that led here is the one to report.
                    self._conclude("failed" if self._sources else plan.status, plan.error, plan=plan.source)
                return True
            if plan.environment.secret.keys() & plan.environment.names.keys() or was_redrafted(run.journal, key):
                turn.use_secrets()
            self._sources.append(plan.source)
            run.sources.append(plan.source)
            outcome = self._run_plan(turn, key, plan)
            error = outcome.error
            if isinstance(error, Interrupted):
                raise error
            run.replay.require_unhindered(key, error)
            turn.ran(plan, outcome)
            outcome, returned = concluded(self._wanted, plan, outcome)
            error, self._result = outcome.error, replace(self._result, returned=returned)
            self._take(plan.source, outcome, turn.decided_by)
            if isinstance(error, Halt) and not isinstance(error, Blocked | Untracked | Observed):
                return False
            again = isinstance(error, Observed) or self._should_replan(error)
            if again or self._conversation.is_turn or self._journal.ended:
                turn.keep(plan, outcome)
            if again:
                self._make_room(holding, turn, outcome)
                self._transcript.follow_on(self._result.pieces)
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

    def _introduce_variables(self, turn: Turn) -> str:
        """Give the turn the inputs of its request, and say what the planner has. A given plan binds its own."""
        inputs = self._inputs if self._given["plan"] is None else Inputs()
        # Whoever queued the run knew neither the tools nor the limits.
        if inputs.given and not self._journal.find(kinds.PLAN, FIRST_PLAN):
            if problem := clash(inputs.given, self._setup.toolbox):
                raise Halt(problem)
            if sum(given.kept.size for given in inputs.given.values()) > self._setup.limits.memory:
                raise Exhausted("memory", "the inputs need too much memory")
        older, lost = (
            [name for name in names if name not in inputs.given] for names in (turn.names, self._before.lost)
        )
        turn.receive(inputs)
        return accounts.of_inputs(inputs.stubs) + accounts.of_variables(older) + accounts.of_lost(lost)

    def _run_plan(self, turn: Turn, key: PlanId, plan: Plan) -> Outcome:
        run, glances = self._run, list[Glance]()

        def wait(pause: Paused) -> None:
            assert self._park
            self._park(copy(self)._pause(copy(turn), plan, *glances[0](pause)))

        gate = AnsweringGate(
            self._wanted, run, key, run.authority, self._conversation.world, wait if self._park else None
        )
        outcome = run_plan(
            plan,
            gate,
            run.replay.limits,
            context=turn.context,
            world=turn.world,
            storage=turn.storage,
            watch=glances.append,
            reader=self._transcript,
        )
        if not isinstance(outcome.error, Paused):
            gate.give_up_reads()
        return outcome

    def _pause(self, turn: Turn, plan: Plan, outcome: Outcome, unmade: Label) -> Run:
        """Write what the plan's ending here would. It is done on copies, since the plan is to go on."""
        turn.ran(plan, replace(outcome, world=join(outcome.world, unmade)))
        self._take(plan.source, outcome, turn.decided_by)
        self._write_ending(run := self._shadowed(), turn, is_whole=False)
        return run

    def _make_room(self, holding: Holding, turn: Turn, outcome: Outcome) -> None:
        """For the next plan. Variables of earlier turns give way to those of this one."""
        holding.output += [text for text, _ in outcome.output]
        holding.shrink(self._setup.limits.memory, spared=turn.changed)
        if not self._journal.find(kinds.PLAN, PlanId(len(self._sources) + 1)):
            self._run.holdings.check()

    def _setting(self, turn: Turn, key: PlanId, occasion: kinds.Occasion) -> Setting:
        toolbox, authority, before = self._setup.toolbox, self._run.authority, self._before
        inputs = Inputs() if self._sources else self._inputs

        def with_variables(source: str) -> Environment:
            turn.recall.is_replaying = self._journal.find(kinds.PLAN, key) is not None
            known = set(turn.unreadable), dict(turn.recall.new_fields)
            variables, secret = turn.offered(source)
            if (turn.unreadable, turn.recall.new_fields) != known:
                self._note_differences(turn)
            environment = toolbox.environment(authority, variables)
            environment = replace(environment, inputs=inputs.given, untold=variables.keys() - turn.names, secret=secret)
            return environment if self._given["plan"] is None else inputs.offered_to(source, environment)

        return Setting(
            authority=authority,
            environment=Environment({}),
            with_variables=with_variables,
            past=Past(
                plans=bool(self._sources or before.shown),
                hidden_plans=before.has_hidden_plans,
                effects=self._run.attempts.earlier_effects(),
            ),
            occasion=occasion,
            wanted=self._wanted,
            may_quote_data=turn.has_seen_data,
            lost=turn.lost,
        )

    def _note_differences(self, turn: Turn) -> None:
        """A plan that has begun must find what it found before, so only a new one can do without a variable."""
        recall = self._journal.find(kinds.RECALL)
        if recall is None or turn.recall.is_replaying:
            raise self._journal.mismatch(
                "a variable that it began with is damaged, or its class is gone or has changed"
            )
        lost = list(dict.fromkeys([*recall.values["lost"], *turn.lost]))
        values: kinds.Recalled = {**recall.values, "lost": lost, "unreadable": sorted(turn.unreadable)}
        values["new_fields"] = dict(turn.recall.new_fields)
        self._journal.write(kinds.RECALL.new(None, {}, values))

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
    if isinstance(error, JournalFull):
        return "exhausted", replace(diagnostic, help=error.help)
    if isinstance(error, Exhausted):
        return "exhausted", replace(diagnostic, help=f"if this much is expected, raise `Limits({error.limit}=...)`")
    return "failed", diagnostic
