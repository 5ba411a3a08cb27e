"""What the turns of a conversation leave to one another.

A turn names as its parent the last one that had ended when it began. It replays that line of turns, which gives it
their variables and two labels: the context that their replans raised, and the world, which covers all that their
effects wrote. Other turns cannot be replayed: they hit a limit, were cancelled, are still open, or are not in the line.
They leave no variables, but they may have acted, so their two labels are read from their journals.

INVARIANT labels: a result is labelled with all that any turn can have written before it arrived. Turns can overtake
one another, so the other journals are consulted when each result arrives. That is soon enough, because an effect's
labels are stored before it is made.

INVARIANT replay: what a turn learns in this way goes into its own journal, as an `inherit` event. A replay reads that,
and so does not depend on what the other turns have done since.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.journal import kinds
from bactrian.journal.ids import FIRST_PLAN, CallId, PlanId
from bactrian.journal.journal import Interrupted, Journal, require_run
from bactrian.journal.records import Bequest, described_labels, label_fields, recorded_bequests, recorded_label
from bactrian.journal.storage import OPEN, RunInfo, Store, StoreError
from bactrian.planning.drafting import plan_message
from bactrian.quarantine import Message
from bactrian.state.run_state import RunState
from bactrian.tools.registry import Authority

_TURNS_SHOWN = 20
_EVERY_ROW = 2**31 - 1
_NAME_LENGTH = 200


@dataclass(slots=True)
class Memory:
    """What a plan inherits from those before it, in its run and its conversation."""

    variables: dict[str, object] = field(default_factory=dict)
    world: Label = CLEAN
    context: Label = CLEAN
    """What may have decided that a plan was replaced. It outlasts the turn, since later planners see both plans."""
    turns: list[list[Message]] = field(default_factory=list)

    def add_turn(self, request: str, sources: list[str]) -> None:
        self.turns.append([Message("user", request), plan_message("\n".join(sources) or "pass")])

    def history(self) -> list[Message]:
        """What the planner is shown of the earlier turns."""
        return [message for turn in self.turns[-_TURNS_SHOWN:] for message in turn]


def last_turn(store: Store, conversation: str, user: str | None) -> str | None:
    """The parent of a turn that begins now."""
    if not (isinstance(conversation, str) and conversation.isprintable() and len(conversation) <= _NAME_LENGTH):
        raise ValueError(f"a conversation's name is printable text of up to {_NAME_LENGTH} characters")
    turns = store.runs(conversation=conversation, limit=_EVERY_ROW)
    if turns and store.events(turns[0].id)[0].values["user"] != user:
        raise ValueError(f"the conversation `{conversation}` belongs to another user")
    return next((turn.id for turn in turns if turn.status not in OPEN), None)


def is_replayable(turn: Journal) -> bool:
    ending = turn.find(kinds.END)
    return bool(ending and ending.details["replayable"])


class Conversation:
    """The other turns, as one run sees them. For a run that is in no conversation there are none."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._journal = journal = run.journal
        self._world = CLEAN
        self._replayed = {journal.run_id}
        self._bequests: dict[tuple[str, int], Bequest] = {}
        # A result is labelled before the next decision or ending is written.
        moved_on = (
            event.sequence for event in journal.events if event.kind in (kinds.DECISION, kinds.PAUSE, kinds.END)
        )
        self._labelled_until = max(moved_on, default=0)

    def take_line(self) -> list[Journal]:
        """The turns that lead to this one, oldest first. The caller replays those that can be."""
        with _reading():
            line = list(_ancestors(self._journal))[::-1]
        self._replayed.update(turn.run_id for turn in line if is_replayable(turn))
        return line

    def context(self, known: Label) -> Label:
        """The context of the turn's first plan, given that of the turns that it replays."""
        is_new = not (self._journal.find(kinds.PLAN, FIRST_PLAN) or self._journal.ended)
        return self._inherit(None, known, self._unreplayed().context if is_new else CLEAN)

    def world(self, key: CallId, known: Label) -> Label:
        """All that may have been written when the result of a call arrived, given what its plan knows of."""
        result = self._journal.find(kinds.RESULT, key)
        is_new = result is not None and result.sequence > self._labelled_until
        self._world = self._inherit(key, self._world, self._unreplayed().world if is_new else CLEAN, known)
        return join(known, self._world)

    def _inherit(self, key: CallId | None, label: Label, found: Label, beside: Label = CLEAN) -> Label:
        """Raises `label` by what the journal holds under `key`, and by `found` unless that adds nothing."""
        if event := self._journal.find(kinds.INHERIT, key):
            label = join(label, recorded_label(event.values["label"]))
        if not join(label, beside).covers(found):
            label = join(label, found)
            self._journal.write(kinds.INHERIT.new(key, {}, {"label": label_fields(label)}))
        return label

    @cached_property
    def _name(self) -> str | None:
        return require_run(self._journal.store, self._journal.run_id).conversation

    def _unreplayed(self) -> Bequest:
        with _reading():
            turns = [] if self._name is None else self._journal.store.runs(conversation=self._name, limit=_EVERY_ROW)
            return _joined([self._bequest(turn) for turn in turns if turn.id not in self._replayed])

    def _bequest(self, turn: RunInfo) -> Bequest:
        if (turn.id, turn.length) not in self._bequests:
            journal = Journal.read(self._journal.store, turn.id)
            recorded, is_complete = recorded_bequests(journal)
            self._bequests[turn.id, turn.length] = _joined(recorded + ([] if is_complete else [self._bound(journal)]))
        return self._bequests[turn.id, turn.length]

    def _bound(self, turn: Journal) -> Bequest:
        """The most that a turn can have left if it has not said: it is running, died, or is of an older release.

        An effect that it did not make tells as much as one that it made, so all that it could have read counts.
        """
        labels = (described_labels(each, self._strictest) for each in (turn, *_ancestors(turn)))
        held = join_all(label for described in labels for label in described)
        return Bequest(
            context=held if turn.find(kinds.PLAN, PlanId(2)) else CLEAN, world=held if self._may_act(turn) else CLEAN
        )

    def _strictest(self, tool: str) -> Label:
        """Covers whatever a tool can give: that is the label of its errors."""
        try:
            return self._run.setup.toolbox.rulebook.label_error(tool, line=0, inputs=CLEAN)
        except KeyError:  # The tool is gone, and so are its tags.
            return Label(frozenset({tool}), frozenset())

    def _may_act(self, turn: Journal) -> bool:
        offered = self._run.setup.toolbox.environment(Authority()).names
        acting = {name for name, tool in offered.items() if isinstance(tool, ToolRef) and tool.has_effects}
        text = "\n".join(event.values["source"] or "" for event in turn.every(kinds.PLAN))
        named = re.findall(r"\w+", unicodedata.normalize("NFKC", text))
        return bool(turn.every(kinds.START)) or not acting.isdisjoint(named)


def _ancestors(turn: Journal) -> Iterator[Journal]:
    while parent := turn.header["parent"]:
        turn = Journal.read(turn.store, parent)
        yield turn


def _joined(bequests: list[Bequest]) -> Bequest:
    return Bequest(join_all(each.context for each in bequests), join_all(each.world for each in bequests))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Interrupted(error) from error
