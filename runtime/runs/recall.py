"""Reads what earlier turns stored, and only as far as a plan or the policy asks for it."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from bactrian.interpreter.host import Kept
from bactrian.interpreter.labels import CLEAN, LabelTree
from bactrian.interpreter.monitor import relabelled
from bactrian.interpreter.objects import DROPPED
from bactrian.journal.errors import Unreplayable
from bactrian.journal.journal import interrupting
from bactrian.journal.kinds import Fields
from bactrian.journal.variables import UnreadableVariable, dump, load
from bactrian.policies import History
from bactrian.policies.calls import Returned, Turns
from bactrian.policies.values import Unevaluable
from bactrian.runs.archive import Archive
from bactrian.runs.snapshots import Entry, Snapshot, added_since

GONE = Kept(DROPPED, LabelTree(CLEAN))


class Recall:
    def __init__(self, archive: Archive, snapshot: Snapshot, classes: Mapping[str, type]) -> None:
        self.archive, self.snapshot, self._classes = archive, snapshot, classes
        self.calls = Counter(snapshot.calls)
        self.new_fields: dict[str, list[str]] = {}
        """By variable, the fields that it was given because its classes had gained them."""
        self.is_replaying = False
        self._variables: dict[str, object | None] = {}
        self._shared: dict[Hashable, Any] = {}

    def entry(self, name: str) -> Entry | None:
        with interrupting():
            return self.archive.entry(self.snapshot, name)

    def variable(self, name: str) -> object | None:
        """None if there is none, or it cannot be brought back."""
        if name not in self._variables:
            entry = self.entry(name)
            self._variables[name] = entry and (self._load(name, entry) if entry.digest else GONE)
        return self._variables[name]

    def _load(self, name: str, entry: Entry) -> object | None:
        with interrupting():
            try:
                kept = load(self.archive.read(entry.digest), self._classes, self._shared, partial(self._adds, name))
            except (Unreplayable, UnreadableVariable):
                return None
        secrecy = added_since(self.snapshot.secrecy, entry.since)
        return kept if secrecy is CLEAN else relabelled(kept, secrecy)

    def _adds(self, name: str, field: str) -> bool:
        """A new plan is written for today's classes. A replay must find the fields that it found before."""
        if not self.is_replaying and field not in self.new_fields.get(name, []):
            self.new_fields[name] = [*self.new_fields.get(name, []), field]
        return field in self.new_fields.get(name, [])

    def turns(self) -> Iterator[Turns]:
        """To the policy, it stands for all the earlier turns."""
        yield self

    @cached_property
    def _log(self) -> list[Fields]:
        with interrupting():
            try:
                return list(self.archive.log(self.snapshot))
            except Unreplayable as error:
                raise Unevaluable(str(error)) from None

    @cached_property
    def requests(self) -> Sequence[str]:
        return [record["request"] for record in self._log]

    @cached_property
    def _results(self) -> tuple[Returned, Returned]:
        found: tuple[Returned, Returned] = {}, {}
        for text in {record["results"] for record in self._log} - {None}:
            try:
                kept = load(text, self._classes, self._shared)
            except UnreadableVariable:
                kept = GONE
            if not isinstance(kept, Kept) or kept.value is DROPPED:
                raise Unevaluable("what an earlier turn's tools returned cannot be read back")
            for is_echoed, place, key in kept.value:
                found[is_echoed].setdefault(place, set()).add(key)
        return found

    @property
    def returned(self) -> Returned:
        return self._results[0]

    @property
    def echoed(self) -> Returned:
        return self._results[1]


def results_of(history: History) -> str | None:
    """As `Recall` reads them."""

    def rows() -> Iterator[tuple[bool, Hashable, Hashable]]:
        for is_echoed, found in ((False, history.returned), (True, history.echoed)):
            yield from ((is_echoed, place, key) for place, keys in found.items() for key in keys)

    return dump(Kept(listed, LabelTree(CLEAN))) if (listed := list(rows())) else None
