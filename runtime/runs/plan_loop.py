"""One run, from its journal's first event to a status: its plans, its replans, and the turns before it."""

import builtins
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from threading import Event as Flag
from typing import Any

from bactrian.gate.approval import Blocked, Paused
from bactrian.gate.gate import Gate
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.errors import Exhausted, Halt, NotEnoughInformation, ToolError, Untracked
from bactrian.interpreter.labels import join, join_all
from bactrian.interpreter.run import Outcome, run_plan
from bactrian.journal import kinds
from bactrian.journal.ids import FIRST_PLAN, PlanId
from bactrian.journal.journal import Interrupted, Journal
from bactrian.journal.records import Bequest, ending_fields
from bactrian.journal.storage import StoreError
from bactrian.planning.drafting import plan_message
from bactrian.planning.plans import NoPlan, Setting, obtain_plan, prompt
from bactrian.planning.preflight import Past
from bactrian.quarantine import Message
from bactrian.results import Run, Status
from bactrian.runs.conversations import Conversation, Memory, is_replayable
from bactrian.state.run_state import RunState, Setup
from bactrian.tools.registry import Authority

# All that the planner learns of an exception is the first of these that fits.
_ERROR_KINDS: list[type] = [
    NotEnoughInformation,
    ToolError,
    *(getattr(builtins, f"{name}Error") for name in ("Key", "Index", "Attribute", "Type", "Name", "ZeroDivision")),
    *(getattr(builtins, f"{name}Error") for name in ("Assertion", "Timeout", "Value")),
    StopIteration,
]


class Session:
    def __init__(self, setup: Setup, journal: Journal, stop: Flag | None = None) -> None:
        self._setup = setup
        self._journal = journal
        self._header = journal.header
        self._given = journal.values(journal.first, setup.toolbox.classes)
        self._request = self._given["request"] or ""
        granted = tuple(self._header.get("granted", ()))  # An earlier turn may have ended in its queue.
        authority = Authority(user=self._given["user"], role=self._header["role"], tools=granted)
        self._run = RunState(setup, journal, authority, stop)
        self._conversation = Conversation(self._run)
        self._result = Run(id=journal.run_id, status="failed")
        self._sources: list[str] = []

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
        values["bequest"] = Bequest(memory.context, memory.world).fields()
        kind = kinds.PAUSE if run.status == "paused" else kinds.END
        self._journal.write(kind.new(None, details, values), run.status)
        first, drafted = self._journal.find(kinds.PLAN, FIRST_PLAN), self._journal.find(kinds.PLANNING, FIRST_PLAN)
        cache_key = first.values.get("cache_key") if first and drafted else None
        if run.status == "completed" and len(self._sources) == 1 and cache_key:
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
            if is_replayable(journal):
                self._setup.toolbox.require_same(turn._header["tools"], journal)
                if not turn._work(memory, last_turn=False):
                    raise journal.mismatch("it no longer ends as it did")
            memory.add_turn(turn._request, turn._sources)

    def _work(self, memory: Memory, *, last_turn: bool) -> bool:
        """Plan, run, and plan again after a failure. Returns whether a later turn can replay this one."""
        run, setup, context = self._run, self._setup, self._conversation.context(memory.context)
        names, dialogue = list(memory.variables), list[Message]()

        def messages() -> list[Message]:
            request = self._request + _variables_note(names)
            return prompt(setup, run.authority, request, memory.history()) + dialogue

        while True:
            key = PlanId(len(self._sources) + 1)
            environment = setup.toolbox.environment(run.authority, memory.variables)
            environment = replace(environment, inputs=self._given["inputs"] or {})
            past = Past(plans=bool(self._sources or memory.turns), effects=run.earlier_effects(key))
            setting = Setting(authority=run.authority, environment=environment, past=past)
            plan = obtain_plan(run, key, setting, messages if self._given["plan"] is None else self._given["plan"])
            if isinstance(plan, NoPlan):
                if not self._sources:  # Otherwise the failure that led here is the one to report.
                    self._conclude(plan.status, plan.error, plan=plan.source)
                return True
            self._sources.append(plan.source)
            memory.context = context
            gate = Gate(run, key, run.authority, self._conversation.world)
            outcome = run_plan(plan, gate, setup.limits, context=context, world=memory.world)
            if isinstance(outcome.error, Interrupted):
                raise outcome.error
            self._take(plan.source, outcome)
            memory.world = outcome.world
            if isinstance(outcome.error, Halt) and not isinstance(outcome.error, Blocked | Untracked):
                return False
            again = self._should_replan(outcome.error)
            if again or not last_turn:
                memory.variables |= outcome.variables()
            if not again:
                return True
            context = join_all([gate.seen(), outcome.decided_by])
            dialogue += [plan_message(plan.source), Message("user", self._blind_account(outcome, memory.variables))]

    def _should_replan(self, error: BaseException | None) -> bool:
        if self._journal.find(kinds.PLAN, PlanId(len(self._sources) + 1)):
            return True
        refused = isinstance(error, Blocked) and not error.by_policy
        if error is None or refused or self._journal.ended or self._given["plan"] is not None:
            return False
        return len(self._sources) <= self._setup.limits.replans

    def _blind_account(self, outcome: Outcome, variables: Mapping[str, object]) -> str:
        """INVARIANT blind: made only of line numbers, fixed words, the policy's text and names from the plans."""
        if isinstance(outcome.error, Blocked):
            what = f"A call was denied: {outcome.error.decision.blind}"
        else:
            what = next((kind.__name__ for kind in _ERROR_KINDS if isinstance(outcome.error, kind)), "An error")
            what += " was raised"
        calls = self._run.calls
        # A sub-plan's lines are its author's choice, so its effects are put down to the `delegate` that began it.
        done = {(calls[key.root].line, calls[key].tool) for key, ok in self._run.effects.items() if ok}
        effects = ", ".join(f"`{tool}` (line {line})" for line, tool in sorted(done)) or "none"
        return (
            f"The plan stopped on line {outcome.diagnostic and outcome.diagnostic.line}. {what.rstrip('.')}.\n"
            f"Effects already made, which must not be made again: {effects}.\n"
            f"Write a plan for the rest of the request.{_variables_note(list(variables))}"
        )

    def _take(self, source: str, outcome: Outcome) -> None:
        self._conclude(
            *_ending(outcome.error, outcome.diagnostic),
            plan=source,
            pieces=(*self._result.pieces, *outcome.output),
            label=join(self._result.label, outcome.label),
            pending=(outcome.error.request,) if isinstance(outcome.error, Paused) else (),
        )

    def _conclude(self, status: Status, error: Diagnostic | None, **fields: Any) -> None:
        self._result = replace(self._result, status=status, error=error, **fields)


def _variables_note(names: list[str]) -> str:
    return (
        f"\n\nEarlier plans left these variables, if they got as far as assigning them: {', '.join(names)}."
        if names
        else ""
    )


def _ending(error: BaseException | None, diagnostic: Diagnostic | None) -> tuple[Status, Diagnostic | None]:
    if error is None or diagnostic is None or isinstance(error, Paused):
        return "paused" if error else "completed", None
    if isinstance(error, Blocked):
        return "blocked", replace(diagnostic, help=error.decision.explanation)
    if isinstance(error, Exhausted):
        return "exhausted", replace(diagnostic, help=f"if this much is expected, raise `Limits({error.limit}=...)`")
    return "failed", diagnostic
