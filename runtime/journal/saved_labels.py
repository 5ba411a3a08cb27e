"""The labels that a store keeps for the data in a policy's storages. They outlast the runs that saved them.

Labels are only ever added, as rows, and a key has the join of its rows. So runs that race need no lock, and a write
that is made again after a crash changes nothing.

A move or a copy cannot know what it carries until it has acted, since another run may write to its source meanwhile.
So it first adds a row that *follows* the source's storage, which makes its destination as strict as all of that. When
it has acted, it saves the labels that its sources have by then, and only then removes that row.
"""

from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from bactrian.interpreter.labels import CLEAN, Label, join_all
from bactrian.policies.storage import Location


@dataclass(frozen=True, slots=True)
class SavedLabel:
    location: Location
    label: Label = CLEAN
    follows: str = ""
    """The storage that a move under way takes its data from."""
    mover: str = ""
    """The run and the call that make that move."""

    @property
    def identity(self) -> tuple[object, ...]:
        return self.label.origins, self.label.readers, self.label.tags, self.follows, self.mover


class SavedLabels(Protocol):
    """Each method is atomic, and raises `StoreError` if it may not have happened."""

    def add(self, rows: Collection[SavedLabel]) -> None: ...

    def meeting(self, location: Location) -> list[SavedLabel]:
        """The rows of the keys that it meets. Of those that differ only in their key, one is enough."""

    def end_move(self, mover: str) -> None: ...


def label_at(saved: SavedLabels, locations: Iterable[Location], *, mover: str = "") -> Label:
    """Covers whatever is at these locations. A `mover` need not wait for itself."""
    pending = list(locations)
    seen, found = set(pending), []
    while pending:
        for row in saved.meeting(pending.pop()):
            found.append(row.label)
            if row.follows and row.mover != mover and (source := Location(row.follows)) not in seen:
                seen.add(source)
                pending.append(source)
    return join_all(found)


class MemoryLabels:
    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._rows: dict[str, dict[str, dict[object, SavedLabel]]] = {}
        """By storage, key and identity."""
        self._moves: dict[str, list[SavedLabel]] = {}

    def _at(self, location: Location) -> dict[object, SavedLabel]:
        return self._rows.setdefault(location.storage, {}).setdefault(location.key, {})

    def add(self, rows: Collection[SavedLabel]) -> None:
        with self._lock:
            for row in rows:
                self._at(row.location)[row.identity] = row
                if row.mover:
                    self._moves.setdefault(row.mover, []).append(row)

    def meeting(self, location: Location) -> list[SavedLabel]:
        exact, prefixes = location.meets()
        with self._lock:
            keyed = self._rows.get(location.storage, {})
            keys = [key for key in keyed if key in exact or key.startswith(tuple(prefixes))]
            return list({identity: row for key in keys for identity, row in keyed[key].items()}.values())

    def end_move(self, mover: str) -> None:
        with self._lock:
            for row in self._moves.pop(mover, ()):
                self._at(row.location).pop(row.identity, None)
