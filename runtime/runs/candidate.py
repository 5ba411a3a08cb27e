"""Judges recorded calls by a candidate policy, for `policy replay` and for a shadow.

A candidate may label results otherwise, so the recorded labels will not do. A copy of the journal is replayed with the
candidate as its policy. The gate takes every decision, answer and result from the journal, so the plan goes the way
that it went, while its values get the candidate's labels. At each call the candidate is asked what it would have said.
What came before a run is replayed first: the earlier turns of its conversation, and the runs that wrote to storage.

INVARIANT inert: the copy has no owner, so it can neither be written to nor get the lease without which no tool runs.
Its set-up has no model and no hook, and its ledger, storage labels and variables are kept apart from the store's.

INVARIANT said: every recorded decision gets a comparison. If the replay did not come to it, or may have come to it with
the wrong labels, the comparison has a `problem`, and never counts as unchanged.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from bactrian.gate.authorization import REPEATS
from bactrian.gate.decisions import decide
from bactrian.gate.storage import StorageUse
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.host import Argument, Request
from bactrian.journal import kinds
from bactrian.journal.errors import StoreError
from bactrian.journal.ids import CallId
from bactrian.journal.journal import Interrupted, Journal
from bactrian.journal.slots import MemorySlots
from bactrian.journal.store_protocol import RunFilter, RunInfo
from bactrian.policies.ledger import Entry, Per
from bactrian.runs.archive import Archive
from bactrian.runs.candidate_state import DatedLabels, Totals, as_decided, decisions, oldest_first
from bactrian.runs.plan_loop import Session
from bactrian.runs.settling import Bounds, read_turn, settle
from bactrian.runs.snapshots import Changes, Snapshot
from bactrian.state.actions import Action
from bactrian.state.facts import fact_key
from bactrian.state.run_state import RunState, Setup

_CONVERSATIONS_REMEMBERED = 256
_OFF_COURSE = "the replay did not come to this call"


def comparison(decided: kinds.Decided, **found: Any) -> kinds.Comparison:
    details = decided.details
    return {
        "tool": details["tool"],
        "line": details["line"],
        "amended": details.get("amended", []),
        "old": {"verdict": details["verdict"], "rule": details["rule"]},
        "new": found.get("new"),
        "problem": found.get("problem"),
    }


def differs(compared: Mapping[str, Any]) -> bool:
    return compared["new"] is not None and compared["new"]["verdict"] != compared["old"]["verdict"]


class JournalCopy(Journal):
    """A journal as it stands, which counts as ended, so that all of its decisions are final."""

    def __init__(self, journal: Journal) -> None:
        last = journal.events[-1]
        info = RunInfo(
            id=journal.run_id,
            status=journal.status,
            conversation=journal.conversation,
            created=journal.first.time,
            updated=last.time,
            length=last.sequence,
            head=last.hash,
        )
        super().__init__(journal.store, info, [each for each in journal.events if each.kind != kinds.STORED])

    @property
    def ended(self) -> bool:
        return True


@dataclass
class _Conversation:
    archive: Archive
    turns: dict[str, tuple[Journal, Changes, str | None]] = field(default_factory=dict)
    """Those that have ended, each with what it leaves under the candidate, and why that is in doubt."""


class Candidate:
    """Not for two threads at once."""

    def __init__(self, setup: Setup) -> None:
        """`setup` has the candidate as its policy."""
        limits = replace(setup.limits, seconds=math.inf)
        setup = replace(setup, planner=None, quarantine=None, approver=None, review=None, on_event=None, shadow=None)
        self.setup = replace(setup, limits=limits, batch_approvals=False)
        self.totals, self.labels = Totals(setup.toolbox, setup.store), DatedLabels()
        self._writers: dict[str, str] = {}
        """The head of each run that was searched for writes to storage."""
        self._unknown_writes: dict[str, str] = {}
        """For each run whose writes could not be labelled, when it began."""
        self._conversation = lru_cache(_CONVERSATIONS_REMEMBERED)(
            lambda name: _Conversation(Archive(MemorySlots(nullcontext()), name, limits.memory))
        )

    def compare(self, journal: Journal, deps: object = None) -> list[tuple[CallId, kinds.Comparison]]:
        """One for each of the run's `decisions`."""
        replay = _Replay(self, journal, deps)
        if replay.decisions:
            replay.doubt = self._catch_up(journal)
            self._play(replay)
        return [(CallId.parse(each.key), replay.comparison(each)) for each in replay.decisions]

    def _catch_up(self, journal: Journal) -> str | None:
        """Label what other runs had written, if this one uses storage. Says so if that is not all known."""
        storage, store, until = self.setup.toolbox.storage, self.setup.store, journal.events[-1].time
        if not any(each.details["tool"] in storage.readers | storage.writers for each in decisions(journal)):
            return None
        for run in oldest_first(store):
            if run.created < until and run.id != journal.run_id and self._writers.get(run.id) != run.head:
                other = read_turn(store, run.id)
                writes = [each for each in decisions(other) if each.details["tool"] in storage.writers] if other else []
                self._unknown_writes.pop(run.id, None)
                if other and writes:
                    self._play(replay := _Replay(self, other))
                if not other or any(replay.comparison(each)["problem"] for each in writes):
                    self._unknown_writes[run.id] = run.created
                self._writers[run.id] = run.head
        unknown = next((run for run, began in self._unknown_writes.items() if began < until), None)
        return unknown and f"the run `{unknown}` may have written to storage, and cannot be replayed"

    def _play(self, replay: "_Replay") -> None:
        journal = replay.journal
        conversation = self._conversation(journal.conversation or "")
        try:
            if journal.conversation is not None:
                for run in oldest_first(self.setup.store, RunFilter(conversation=journal.conversation)):
                    if run.id in (journal.run_id, *conversation.turns) or run.created > journal.events[-1].time:
                        continue
                    if (turn := read_turn(self.setup.store, run.id)) is None:
                        replay.doubt = f"the run `{run.id}`, a turn of its conversation, is damaged"
                    elif turn.find(kinds.END) and self._follows(journal, turn):
                        self._add_turn(conversation, turn)
            self._play_turn(conversation, replay)
        except StoreError as error:
            replay.stopped = str(error)

    def _add_turn(self, conversation: _Conversation, turn: Journal) -> None:
        ending, replay = turn.find(kinds.END), _Replay(self, turn)
        replay.to_the_end = bool(ending and ending.details["replayable"])
        changes = self._play_turn(conversation, replay)
        is_known = not replay.doubt and (changes or not replay.to_the_end)
        doubt = None if is_known else f"the run `{turn.run_id}`, an earlier turn, cannot be replayed"
        conversation.turns[turn.run_id] = turn, changes or Changes(), doubt

    def _play_turn(self, conversation: _Conversation, replay: "_Replay") -> Changes | None:
        journal, bounds = replay.journal, Bounds(self.setup.toolbox, self.setup.store)
        snapshot, pinned = Snapshot(user=journal.first.values["user"]), self._pinned(journal)
        for turn, changes, doubt in conversation.turns.values():
            if self._follows(journal, turn, pinned):
                recall = turn.find(kinds.RECALL)
                number = recall.values["number"] if recall else snapshot.clock
                settle(conversation.archive, bounds, snapshot, number, turn, changes)
                replay.doubt = replay.doubt or doubt
        if pinned:
            snapshot = replace(snapshot, clock=max(snapshot.clock, pinned.clock), open=pinned.open)
        return replay.play(conversation.archive, snapshot)

    def _pinned(self, journal: Journal) -> Snapshot | None:
        """What the turn really began from. A turn of the first release names its parent instead."""
        if not (recall := journal.find(kinds.RECALL)):
            return None
        archive = Archive(self.setup.store.slots, journal.conversation or "", 0)
        return Snapshot.parse(archive.read(recall.values["snapshot"]))

    def _follows(self, journal: Journal, turn: Journal, pinned: Snapshot | None = None) -> bool:
        """Whether `journal` began from what `turn` left."""
        mine, other = journal.find(kinds.RECALL), turn.find(kinds.RECALL)
        if mine and (pinned := pinned or self._pinned(journal)):
            return turn.run_id not in pinned.open and (not other or other.values["number"] < mine.values["number"])
        parent = journal.header.get("parent")
        while parent and parent != turn.run_id:
            earlier = read_turn(self.setup.store, parent)
            parent = earlier.header.get("parent") if earlier else None
        return bool(parent)


def _missing_deps(fail: Callable[[str], None]) -> object:
    """Tells on a fact that uses them, even if that catches the error."""

    class Missing:
        def __getattribute__(self, name: object) -> Any:
            fail("a fact needs the run's `deps`, which are not stored")
            raise LookupError("there are no deps")

        __getitem__ = __getattribute__

    return Missing()


class _Replay:
    """One run under a candidate. To the candidate's rules it is the ledger, and it fetches their facts."""

    def __init__(self, candidate: Candidate, journal: Journal, deps: object = None) -> None:
        self._candidate, self._deps = candidate, deps
        self.journal, self.decisions = journal, decisions(journal)
        self.to_the_end = False
        self.doubt: str | None = None
        """Why the labels from here on may not be the candidate's."""
        self.stopped = _OFF_COURSE
        self._waiting: dict[str, list[kinds.Decided]] = {}
        for each in self.decisions:
            self._waiting.setdefault(each.key, []).append(each)
        self._found: dict[int, kinds.Comparison] = {}
        self._judging: kinds.Decided | None = None
        self._problem: str | None = None

    def comparison(self, decided: kinds.Decided) -> kinds.Comparison:
        return self._found.get(decided.sequence) or comparison(decided, problem=self.stopped)

    def play(self, archive: Archive, snapshot: Snapshot) -> Changes | None:
        if not (self._waiting or self.to_the_end):
            return None
        try:
            return Session(self._candidate.setup, JournalCopy(self.journal)).rehearse(archive, snapshot, self._attach)
        except Interrupted as interruption:
            self.stopped = str(interruption)
        except Halt:  # Its message may quote data.
            pass
        return None

    def _attach(self, run: RunState) -> None:
        lacks_deps = self._deps is None and self.journal.header.get("needs_deps")
        run.context.deps = _missing_deps(self._fail) if lacks_deps else self._deps
        run.saved_labels, run.on_call = self._candidate.labels, partial(self._see, run)
        run.history.ledger, run.history.fetch_fact = self, partial(self._fetch, run.history.fetch_fact)

    def _see(self, run: RunState, key: CallId, action: Action, request: Request) -> None:
        journal = run.journal
        for decided in self._waiting.pop(str(key), ()):
            self._found[decided.sequence] = self._judge(run, decided, action, request)
        result, started = journal.find(kinds.RESULT, key), journal.find(kinds.START, key)
        reused = journal.find(kinds.REUSE, key)
        if moment := result or started or reused:
            self._candidate.labels.now = moment.time
        if (started and "attempt" in started.details) or reused:
            use = StorageUse(run, key, action.call, request)
            use.before_writing()
            if result and result.details["outcome"] != "in doubt":
                use.end_move()
        if not (self._waiting or self.to_the_end):
            raise Interrupted(StoreError("every call has been judged"))

    def _judge(self, run: RunState, decided: kinds.Decided, action: Action, request: Request) -> kinds.Comparison:
        old, toolbox, call = comparison(decided), run.setup.toolbox, action.call
        if decided.details["blind"] == REPEATS or run.journal.find(kinds.REUSE, CallId.parse(decided.key)):
            return comparison(decided, new=old["old"])  # No policy has a say in these.
        earlier = {
            name: Argument(as_decided(toolbox, decided, name), call.arguments[name].label)
            for name in action.amended
            if decided.values["arguments"].get(name, action.shown[name]) != action.shown[name]
        }
        action = replace(action, call=replace(call, arguments={**call.arguments, **earlier}))
        self._judging, self._problem = decided, None
        decision = decide(run, action, request, not action.built_in and toolbox.rulebook.has_effects(call.tool))
        self._judging = None
        if self._problem:
            return comparison(decided, problem=self._problem)
        new = {"verdict": decision.verdict, "rule": asdict(decision.rule) if decision.rule else None}
        return comparison(decided, new=new, problem=self.doubt)

    def _fail(self, problem: str) -> None:
        if self._judging:
            self._problem = self._problem or problem
        else:
            self.doubt = self.doubt or problem

    def _fetch(self, fetch: Callable[..., Any], name: str, arguments: Any, compute: Callable[[], Any]) -> Any:
        def answer() -> Any:
            if self._judging:
                with suppress(KeyError):
                    facts = self.journal.values(self._judging, self._candidate.setup.toolbox.classes)["facts"]
                    return facts[fact_key(name, arguments)]
            try:
                return compute()
            except BaseException as error:
                self._fail(f"the fact `{name}` raised {type(error).__name__}")
                raise

        return fetch(name, arguments, answer)

    def total(self, scope: Per, measure: str, within: int | None) -> Decimal:
        assert self._judging
        try:
            return self._candidate.totals.before(self.journal, self._judging, scope, measure, within)
        except StoreError as error:
            self._fail(f"a total is not known: {error}")
            raise

    def add(self, entries: Sequence[Entry]) -> None:
        """The journal holds them already."""
