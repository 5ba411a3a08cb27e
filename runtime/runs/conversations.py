"""What the turns of a conversation leave to one another.

A turn names as its parent the last one that had ended when it began. It replays that line of turns, which gives it
what they left (see `memory.py`). Other turns cannot be replayed: they hit a limit, were cancelled, are still open, or
are not in the line. They leave no variables, but they may have acted, so the label of all that their effects wrote, the
world, is read from their journals.

INVARIANT labels: a result is labelled with all that any turn can have written before it arrived. Turns can overtake
one another, so the other journals are consulted when each result arrives. That is soon enough, because an effect's
labels are stored before it is made.

INVARIANT replay: what a turn learns in this way goes into its own journal, as an `inherit` event. A replay reads that,
and so does not depend on what the other turns have done since.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.journal import kinds
from bactrian.journal.ids import CallId
from bactrian.journal.journal import Journal, interrupting, require_run
from bactrian.journal.records import described_labels, label_fields, recorded_label, recorded_world
from bactrian.journal.storage import OPEN, RunInfo, Store
from bactrian.state.run_state import RunState
from bactrian.tools.registry import Authority

_EVERY_ROW = 2**31 - 1
_NAME_LENGTH = 200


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


def tools_called(turn: Journal) -> list[str]:
    """Once for each call that began."""
    begun = [event for event in turn.events if event.kind in (kinds.START, kinds.RESULT)]
    return list({event.key: str(event.details["tool"]) for event in begun}.values())


class Conversation:
    """The other turns, as one run sees them. For a run that is in no conversation there are none."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._journal = journal = run.journal
        self._world = CLEAN
        self._replayed = {journal.run_id}
        self._worlds: dict[tuple[str, int], Label] = {}
        # A result is labelled before the next decision or ending is written.
        moved_on = (
            event.sequence for event in journal.events if event.kind in (kinds.DECISION, kinds.PAUSE, kinds.END)
        )
        self._labelled_until = max(moved_on, default=0)

    def take_line(self) -> list[Journal]:
        """The turns that lead to this one, oldest first. The caller replays those that can be."""
        with interrupting():
            line = list(_ancestors(self._journal))[::-1]
        self._replayed.update(turn.run_id for turn in line if is_replayable(turn))
        return line

    def world(self, key: CallId, known: Label) -> Label:
        """All that may have been written when the result of a call arrived, given what its plan knows of."""
        if event := self._journal.find(kinds.INHERIT, key):
            self._world = join(self._world, recorded_label(event.values["label"]))
        result = self._journal.find(kinds.RESULT, key)
        is_new = result is not None and result.sequence > self._labelled_until
        if is_new and not join(self._world, known).covers(found := self._unreplayed()):
            self._world = join(self._world, found)
            self._journal.write(kinds.INHERIT.new(key, {}, {"label": label_fields(self._world)}))
        return join(known, self._world)

    @cached_property
    def _name(self) -> str | None:
        return require_run(self._journal.store, self._journal.run_id).conversation

    def _unreplayed(self) -> Label:
        with interrupting():
            turns = [] if self._name is None else self._journal.store.runs(conversation=self._name, limit=_EVERY_ROW)
            return join_all(self._written_by(turn) for turn in turns if turn.id not in self._replayed)

    def _written_by(self, turn: RunInfo) -> Label:
        if (turn.id, turn.length) not in self._worlds:
            journal = Journal.read(self._journal.store, turn.id)
            recorded, is_complete = recorded_world(journal)
            self._worlds[turn.id, turn.length] = recorded if is_complete else join(recorded, self._bound(journal))
        return self._worlds[turn.id, turn.length]

    def _bound(self, turn: Journal) -> Label:
        """The most that a turn can have written if it has not said: it is running, died, or is of an older release.

        An effect that it did not make tells as much as one that it made, so all that it could have read counts.
        """
        labels = (described_labels(each, self._strictest) for each in (turn, *_ancestors(turn)))
        return join_all(label for described in labels for label in described) if self._may_act(turn) else CLEAN

    def _strictest(self, tool: str) -> Label:
        """Covers whatever a tool can give: that is the label of its errors."""
        try:
            return self._run.setup.toolbox.rulebook.label_error(tool, line=0, inputs=CLEAN)
        except KeyError:  # The tool is gone, and so are its tags.
            return Label(frozenset({tool}), frozenset())

    def _may_act(self, turn: Journal) -> bool:
        offered = self._run.setup.toolbox.environment(Authority()).names
        acting = {
            name for name, tool in offered.items() if isinstance(tool, ToolRef) and (tool.has_effects or tool.ends_plan)
        }
        text = "\n".join(event.values["source"] or "" for event in turn.every(kinds.PLAN))
        named = re.findall(r"\w+", unicodedata.normalize("NFKC", text))
        return bool(turn.every(kinds.START)) or not acting.isdisjoint(named)


def _ancestors(turn: Journal) -> Iterator[Journal]:
    while parent := turn.header["parent"]:
        turn = Journal.read(turn.store, parent)
        yield turn
