"""Keeps the labels of what a call writes to a policy's storage, and gives them to the calls that read it.

Without this, a plan could write an outsider's text to a file, and a later run could read it back as trusted. A
`storage` line of the policy names the tools that write and read such a place, and the argument that says where.

Before a writing tool acts, the label of its arguments and its context is saved in the store, under each location that
it may write. After a reading tool has acted, the labels saved for its locations are joined into its result. A move or a
copy does both, and what it carries is known only once it has acted. Until then its destination counts as holding
everything in the storage that it takes from (`journal/saved_labels.py`).

INVARIANT labels: a writer's label is saved before it acts, and a reader's is looked up after it has read. So whatever
a reader saw, in any run or process, its label was there to be found.

INVARIANT replay: what a reader found goes into its journal, as a `stored` event. A replay reads that, so it is not
affected by later writes, or by an operator who clears saved labels.

A write in a branch that was not taken saves nothing, though its absence can tell which way the branch went. Within a
run and its conversation the interpreter covers that case. For each storage it keeps the label of all that decided which
writes were made, and that is joined into every read here.
"""

from collections.abc import Iterable

from bactrian.interpreter.host import Request
from bactrian.interpreter.labels import CLEAN, Label, Source, join, join_all
from bactrian.journal import kinds
from bactrian.journal.ids import CallId
from bactrian.journal.journal import interrupting
from bactrian.journal.records import label_fields, recorded_label
from bactrian.journal.saved_labels import SavedLabel, label_at
from bactrian.policies import Call
from bactrian.policies.carrying import carried
from bactrian.policies.storage import Location
from bactrian.state.run_state import RunState


class StorageUse:
    """What one call does with storage. For most calls that is nothing."""

    def __init__(self, run: RunState, key: CallId, call: Call, request: Request) -> None:
        self._run, self._key, self._call, self._request = run, key, call, request
        self._saved = run.saved_labels
        self._mover = f"{run.journal.run_id}/{key}"
        self.footprint = run.setup.toolbox.storage.footprint(call)
        self._touched = dict.fromkeys((*self.footprint.reads, *self.footprint.writes))

    def before_writing(self) -> None:
        call, sources = self._call, dict.fromkeys(each.storage for each in self.footprint.carries)
        given = [call.context, self._request.spread, *(argument.label for argument in call.arguments.values())]
        moves = [SavedLabel(to, follows=name, mover=self._mover) for to in self.footprint.writes for name in sources]
        declared = carried(self._run.setup.toolbox.storage, call)
        kept = [
            SavedLabel(to, label) for to in self.footprint.writes if not CLEAN.covers(label := declared[to.storage])
        ]
        self._save(join_all([*given, self._decided(self.footprint.carries)]), [*moves, *kept])

    def found(self, *, in_doubt: bool) -> Label:
        """Covers the stored data that the call's result may show. It is asked once that result is in the journal."""
        if event := self._run.journal.find(kinds.STORED, self._key):
            saved = recorded_label(event.values["label"])
        else:
            saved = self._look_up(in_doubt=in_doubt) if self._touched else CLEAN
        if not CLEAN.covers(saved):  # So that a person is told where it came from.
            name = "storage " + ", ".join(dict.fromkeys(each.storage for each in self._touched))
            saved = Label(saved.origins, saved.readers, saved.tags, (Source(name, "", 0, saved),))
        return join(saved, self._decided(self._touched))

    def end_move(self, saved: Label | None = None) -> None:
        """If the call moved or copied data, give its destination what was `saved` for that."""
        if self.footprint.carries:
            self._save(label_at(self._saved, self._touched, mover=self._mover) if saved is None else saved)
            self._saved.end_move(self._mover)

    def _look_up(self, *, in_doubt: bool) -> Label:
        journal = self._run.journal
        with interrupting():
            saved = label_at(self._saved, self._touched, mover=self._mover)
            if journal.ended:  # An earlier turn, from before the storage was declared.
                return saved
            if not in_doubt:  # A move in doubt may still be under way.
                self.end_move(saved)
        journal.write(kinds.STORED.new(self._key, {}, {"label": label_fields(saved)}))
        return saved

    def _decided(self, locations: Iterable[Location]) -> Label:
        return join_all(self._request.storage.get(each.storage, CLEAN) for each in locations)

    def _save(self, label: Label, others: Iterable[SavedLabel] = ()) -> None:
        bare = Label(label.origins, label.readers, label.tags)
        rows = [*others, *(SavedLabel(each, bare) for each in self.footprint.writes if not CLEAN.covers(label))]
        if rows:
            with interrupting():
                self._saved.add(rows)
