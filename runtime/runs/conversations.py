"""A turn's place in its conversation: what it begins from, and what it learns of the turns that overlap it.

A conversation's head is its latest snapshot. It changes only by compare-and-swap, which gives the turns one order in
every process. A turn begins by entering itself in the head as open, and pins the snapshot of that moment in its
journal. When it has ended it settles itself. If it cannot, as after a crash or a cancellation, the next turn does.

INVARIANT labels: a result is labelled with all that any turn can have written before it arrived. Turns can overtake
one another, so the head and the open turns are consulted when each result arrives. That is soon enough, because an
effect's labels are stored before it is made.

INVARIANT replay: what a turn learns in this way goes into its own journal, as an `inherit` event. A replay reads that,
and so does not depend on what the other turns have done since.
"""

import json
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.journal import kinds
from bactrian.journal.errors import StoreError, Unreplayable
from bactrian.journal.events import digest
from bactrian.journal.ids import CallId
from bactrian.journal.journal import Journal, interrupting, require_run
from bactrian.journal.records import label_fields, recorded_label
from bactrian.journal.store_protocol import Store
from bactrian.runs.archive import Archive
from bactrian.runs.settling import Bounds, changes_of, read_turn, settle
from bactrian.runs.snapshots import TURNS_SHOWN, Changes, Snapshot, added_since
from bactrian.runs.upgrading import Replay, rebuild, turns_of
from bactrian.state.run_state import RunState

_NAME_LENGTH = 200
_HEAD, _USER = "head", "user"


def require_name(conversation: object) -> None:
    if not (isinstance(conversation, str) and conversation.isprintable() and len(conversation) <= _NAME_LENGTH):
        raise ValueError(f"a conversation's name is printable text of up to {_NAME_LENGTH} characters")


def admit(store: Store, conversation: str, user: str | None) -> None:
    """The first user to come owns a conversation. Raises `ValueError` for any other."""
    require_name(conversation)
    while (owner := _unsealed(text := store.slots.get(conversation, _USER))) is None:
        turns = [turn for _, turn in turns_of(store, conversation)]
        if turns and not any(turns):
            raise Unreplayable(f"every turn of the conversation `{conversation}` is damaged, so its user is not known")
        first = next((turn.first.values["user"] for turn in turns if turn), user)
        store.slots.swap(conversation, _USER, text, _sealed(json.dumps(first)), {})
    if json.loads(owner) != user:
        raise ValueError(f"the conversation `{conversation}` belongs to another user")


def _sealed(text: str) -> str:
    return f"{digest(text)} {text}"


def _unsealed(sealed: str | None) -> str | None:
    """None if it is missing or damaged."""
    checksum, _, text = (sealed or "").partition(" ")
    return text if checksum == digest(text) else None


class Conversation:
    """The other turns, as one run sees them. For a run that is in no conversation there are none."""

    def __init__(self, run: RunState, replay: Replay) -> None:
        self._journal = journal = run.journal
        self._store, self._user, self._replay = journal.store, run.authority.user, replay
        self._bounds = Bounds(run.setup.toolbox, journal.store)
        self.archive = Archive(journal.store.slots, "", run.setup.limits.memory)
        self.snapshot = Snapshot(user=self._user)
        """What this turn began from."""
        self.is_turn = False
        self._world = CLEAN
        self._worlds: dict[tuple[str, str | None], Label] = {}
        # A result is labelled before the next decision or ending is written.
        moved_on = (
            event.sequence for event in journal.events if event.kind in (kinds.DECISION, kinds.PAUSE, kinds.END)
        )
        self._labelled_until = max(moved_on, default=0)

    def begin(self) -> None:
        with interrupting():
            if (name := require_run(self._store, self._journal.run_id).conversation) is None:
                return
            self.archive.name = name
            recall = self._journal.find(kinds.RECALL)
            number, pin = (recall.values["number"], recall.values["snapshot"]) if recall else self._enter()
            self.snapshot = Snapshot.parse(self.archive.read(pin))
        self.is_turn = True
        if not recall:
            seen, lost = self.snapshot.seen, self.snapshot.unreported
            self._journal.write(
                kinds.RECALL.new(None, {}, {"snapshot": pin, "number": number, "seen": seen, "lost": lost})
            )

    def _enter(self) -> tuple[int, str]:
        run_id = self._journal.run_id
        while True:
            stored, head = self._head()
            if head.user != self._user:
                raise self._journal.mismatch("its conversation belongs to another user")
            for other in [each for each in head.open if each != run_id]:
                if (turn := read_turn(self._store, other)) is None or turn.ended:
                    self._settle(head, other, turn)
            if run_id not in head.open:
                head.open[run_id] = head.clock, self.archive.add(head.text())
                head = replace(head, clock=head.clock + 1, unreported=[])
            if self.archive.swap(_HEAD, stored, _sealed(head.text())):
                return head.open[run_id]

    def end(self) -> None:
        """If this fails, it is left to the next turn."""
        with suppress(StoreError):
            while self.is_turn:
                stored, head = self._head()
                if self._journal.run_id in head.open:
                    self._settle(head, self._journal.run_id, self._journal)
                if self.archive.swap(_HEAD, stored, _sealed(head.text())):
                    return

    def _settle(self, head: Snapshot, run_id: str, turn: Journal | None) -> None:
        number, _ = head.open.pop(run_id)
        settle(self.archive, self._bounds, head, number, turn, changes_of(turn))

    def _head(self) -> tuple[str | None, Snapshot]:
        name, slots = self.archive.name, self._store.slots
        if text := _unsealed(stored := slots.get(name, _HEAD)):
            return stored, Snapshot.parse(text)
        with suppress(ValueError):  # A turn of an earlier release was never admitted.
            admit(self._store, name, self._user)
        user = json.loads(_unsealed(slots.get(name, _USER)) or "null")
        return stored, rebuild(self._store, self.archive, self._bounds, user, self._replay)

    @cached_property
    def overlapping(self) -> list[tuple[int, str, Changes]]:
        """The latest turns that were open when this one began, each with its number and request."""
        newest = list(self.snapshot.open.items())[-TURNS_SHOWN:]
        with interrupting():
            turns = [(number, read_turn(self._store, run_id)) for run_id, (number, _) in newest]
        mine = [(number, turn) for number, turn in turns if turn and turn.first.values["user"] == self._user]
        return [(number, turn.first.values["request"] or "", changes_of(turn)) for number, turn in mine]

    def world(self, key: CallId, known: Label) -> Label:
        """All that may have been written when the result of a call arrived, given what its plan knows of."""
        if event := self._journal.find(kinds.INHERIT, key):
            self._world = join(self._world, recorded_label(event.values["label"]))
        result = self._journal.find(kinds.RESULT, key)
        is_new = self.is_turn and result is not None and result.sequence > self._labelled_until
        if is_new and not join(self._world, known).covers(found := self._written_by_others()):
            self._world = join(self._world, found)
            self._journal.write(kinds.INHERIT.new(key, {}, {"label": label_fields(self._world)}))
        return join(known, self._world)

    def _written_by_others(self) -> Label:
        with interrupting():
            _, head = self._head()
            under_way = [self._written_by(run_id) for run_id in head.open if run_id != self._journal.run_id]
        settled = added_since(head.writes, self.snapshot.clock)
        return join_all([recorded_label(self.snapshot.unfinished), settled, *under_way])

    def _written_by(self, run_id: str) -> Label:
        info = self._store.info(run_id)
        if (state := (run_id, info.head if info else None)) not in self._worlds:
            self._worlds[state] = self._bounds.written(read_turn(self._store, run_id))
        return self._worlds[state]
