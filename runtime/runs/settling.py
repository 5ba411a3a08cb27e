"""Merges a turn that has ended into a snapshot of its conversation.

A turn that did not get to its end leaves no variables: it hit a limit, was cancelled, or is damaged. But it may have
acted, so the label of all that it can have written is worked out from its journal.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.journal import kinds
from bactrian.journal.errors import UnknownRun, Unreplayable
from bactrian.journal.journal import Journal
from bactrian.journal.records import described_labels, label_fields, recorded_label, recorded_world
from bactrian.journal.store_protocol import Store
from bactrian.runs.archive import Archive
from bactrian.runs.inputs import labels_of
from bactrian.runs.snapshots import NAMES_TOLD, TURNS_SHOWN, Changes, Entry, Snapshot, extended, joined
from bactrian.tools.registry import Authority, Toolbox


def words(source: str) -> list[str]:
    """Every name that a plan uses is among them. `\\w` alone would split a name at a vowel sign or an accent."""
    return list(dict.fromkeys(re.findall(r"[\w\x80-\U0010ffff]+", unicodedata.normalize("NFKC", source))))


def read_turn(store: Store, run_id: str) -> Journal | None:
    """None if it is damaged."""
    try:
        return Journal.read(store, run_id)
    except (Unreplayable, UnknownRun):
        return None


def changes_of(turn: Journal | None) -> Changes:
    ending = turn and turn.ending
    return Changes(**ending.values.get("changes", {})) if ending else Changes()


class Bounds:
    """The labels that a turn cannot have exceeded. None stands for a damaged turn, which can have done anything."""

    def __init__(self, toolbox: Toolbox, store: Store) -> None:
        self._toolbox, self._store = toolbox, store

    def written(self, turn: Journal | None) -> Label:
        """If the turn has not said, all that it could have read counts: an effect that it did not make tells too."""
        if turn is None:
            return self.handed(None)
        recorded, is_complete = recorded_world(turn)
        if is_complete or not self._may_act(turn):
            return recorded
        return join_all([recorded, self.handed(turn), self._inherited(turn)])

    def handed(self, turn: Journal | None) -> Label:
        if turn is None:
            return join_all([Label(frozenset({"a damaged turn"}), frozenset()), *map(self._any, self._toolbox.tools)])
        return join_all([*described_labels(turn, self._any), *labels_of(turn)])

    def _inherited(self, turn: Journal | None) -> Label:
        label = CLEAN
        while turn and (parent := turn.header.get("parent")):
            turn = read_turn(self._store, parent)
            label = join(label, self.handed(turn))
        recall = turn and turn.find(kinds.RECALL)
        return join(label, recorded_label(recall.values["seen"])) if recall else label

    def _any(self, tool: str) -> Label:
        """Covers whatever a tool can give: that is the label of its errors."""
        try:
            return self._toolbox.rulebook.label_error(tool, line=0, inputs=CLEAN)
        except KeyError:  # The tool is gone, and so are its tags.
            return Label(frozenset({tool}), frozenset())

    def _may_act(self, turn: Journal) -> bool:
        offered = self._toolbox.environment(Authority()).names
        acting = {
            name for name, tool in offered.items() if isinstance(tool, ToolRef) and (tool.has_effects or tool.ends_plan)
        }
        acting |= turn.header.get("tools", {}).keys() - offered.keys()  # One that is gone may have had effects.
        text = "\n".join(event.values["source"] or "" for event in turn.every(kinds.PLAN))
        return bool(turn.every(kinds.START)) or not acting.isdisjoint(words(text))


def settle(
    archive: Archive, bounds: Bounds, snapshot: Snapshot, number: int, turn: Journal | None, changes: Changes
) -> None:
    snapshot.clock = max(snapshot.clock, number) + 1
    _merge_labels(snapshot, bounds, turn, changes)
    _merge_variables(archive, snapshot, number, changes)
    snapshot.shows_data |= changes.shows_data
    snapshot.has_hidden_plans |= changes.has_hidden_plans
    if turn and turn.first.values["user"] == snapshot.user:  # An earlier release let two users begin at once.
        request = turn.first.values["request"] or ""
        shown = [*snapshot.shown, (number, request, changes.plans)]
        snapshot.shown = sorted(shown, key=lambda each: each[0])[-TURNS_SHOWN:]
        begun = {each.key: each.details["tool"] for each in turn.events if each.kind in (kinds.START, kinds.RESULT)}
        snapshot.calls = dict(Counter(snapshot.calls) + Counter(begun.values()))
        archive.append(snapshot, {"request": request, "results": changes.results})


def _merge_labels(snapshot: Snapshot, bounds: Bounds, turn: Journal | None, changes: Changes) -> None:
    if changes.world is None:
        written = bounds.written(turn)
        snapshot.unfinished = joined(snapshot.unfinished, written)
    else:
        written = join_all(map(recorded_label, [changes.world, *changes.storage.values()]))
        snapshot.world = joined(snapshot.world, recorded_label(changes.world))
    for name, label in changes.storage.items():
        snapshot.storage[name] = joined(snapshot.storage.get(name, label_fields(CLEAN)), recorded_label(label))
    snapshot.writes = extended(snapshot.writes, snapshot.clock, written)
    snapshot.secrecy = extended(snapshot.secrecy, snapshot.clock, recorded_label(changes.secrecy))
    snapshot.seen = joined(snapshot.seen, bounds.handed(turn))
    snapshot.contexts = joined(snapshot.contexts, recorded_label(changes.contexts))


def _merge_variables(archive: Archive, snapshot: Snapshot, number: int, changes: Changes) -> None:
    assigned = {name: Entry(*fields, number, changes.since) for name, fields in changes.variables.items()}
    # A name that a later turn has assigned again is not lost.
    entries = {name: archive.entry(snapshot, name) for name in changes.lost if name not in changes.told}
    lost = [name for name, entry in entries.items() if entry is None or entry.is_secret or entry.turn < number]
    archive.assign(snapshot, {**dict.fromkeys(lost), **assigned})
    snapshot.told = _latest(snapshot.told, changes.told, without=lost)
    snapshot.lost = _latest(snapshot.lost, lost, without=changes.told)


def _latest(old: list[str], new: list[str], *, without: Iterable[str]) -> list[str]:
    """In the order in which they first came. If there are too many, those that `new` names stay."""
    gone = set(without)
    names = [name for name in dict.fromkeys([*old, *new]) if name not in gone]
    gone = set([name for name in names if name not in new][: max(0, len(names) - NAMES_TOLD)])
    return [name for name in names if name not in gone]
