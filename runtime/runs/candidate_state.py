"""What a candidate policy would have remembered across runs: its totals, and the labels of its storages.

The store's own belong to the policy that decided, and a candidate may measure and label other things. So both are
worked out again from the journals, as of the moment of the call that is being judged.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN
from bactrian.journal import kinds
from bactrian.journal.approvals import has_begun
from bactrian.journal.events import Event
from bactrian.journal.ids import CallId
from bactrian.journal.journal import Journal
from bactrian.journal.saved_labels import SavedLabel
from bactrian.journal.store_protocol import RunFilter, RunInfo, Store
from bactrian.policies import Call
from bactrian.policies.ledger import Entry, Per
from bactrian.policies.storage import Location
from bactrian.tools.annotations import as_identifier
from bactrian.tools.registry import Toolbox
from bactrian.tools.tool import validated

_EVERY_ROW = 2**31 - 1
_RUNS_REMEMBERED = 50_000


def oldest_first(store: Store, wanted: RunFilter | None = None) -> list[RunInfo]:
    return store.page(wanted or RunFilter(), None, _EVERY_ROW)[::-1]


def decisions(journal: Journal) -> list[kinds.Decided]:
    """The last on each call; and on each form of it, if a person amended it."""
    forms = {
        (each.key, each.values["amendment"]["answer"] if "amended" in each.details else 0): each
        for each in journal.every(kinds.DECISION)
    }
    return list(forms.values())


def as_decided(toolbox: Toolbox, decided: kinds.Decided, name: str) -> object:
    """An argument in its tool's type again, if it still fits that."""
    shown = decided.values["arguments"][name]
    with suppress(KeyError, TypeError, ValueError):
        return validated(toolbox.tools[as_identifier(decided.details["tool"])], name, shown)
    return shown


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


class Totals:
    """Counts the calls that really began, whatever the candidate says of them."""

    def __init__(self, toolbox: Toolbox, store: Store) -> None:
        self._toolbox, self._store = toolbox, store
        self._stored = lru_cache(_RUNS_REMEMBERED)(lambda run, head: list(self._entries(Journal.read(store, run))))

    def before(self, journal: Journal, moment: Event, scope: Per, measure: str, within: int | None) -> Decimal:
        """Raises `StoreError` if a run that counts is damaged."""
        until = _seconds(moment.time)
        since = 0 if within is None else until - within
        entries = list(self._entries(journal, moment.sequence))
        if scope == "user" or journal.conversation is not None:
            wanted = RunFilter(journal.first.values["user"], None, None if scope == "user" else journal.conversation)
            for run in oldest_first(self._store, wanted):
                if run.id != journal.run_id and not (run.updated and _seconds(run.updated) < since):
                    entries += [(time, each) for time, each in self._stored(run.id, run.head) if time < until]
        return sum((each.amount for time, each in entries if time >= since and each[:2] == (scope, measure)), Decimal())

    def _entries(self, journal: Journal, until: int = _EVERY_ROW) -> Iterator[tuple[float, Entry]]:
        rulebook = self._toolbox.rulebook
        for key, decided in {each.key: each for each in journal.every(kinds.DECISION)}.items():
            tool = decided.details["tool"]
            if decided.sequence < until and rulebook.uses_ledger(tool) and has_begun(journal, CallId.parse(key)):
                values = {name: as_decided(self._toolbox, decided, name) for name in decided.values["arguments"]}
                call = Call(tool=tool, arguments={name: Argument(value, CLEAN) for name, value in values.items()})
                yield from ((_seconds(decided.time), entry) for entry in rulebook.entries(call))


class DatedLabels:
    """Saved labels, each of which is found only from the time of its write. So runs may be replayed in any order."""

    def __init__(self) -> None:
        self.now = ""
        self._since: dict[SavedLabel, str] = {}

    def add(self, rows: Collection[SavedLabel]) -> None:
        for row in rows:
            self._since[row] = min(self.now, self._since.get(row, self.now))

    def meeting(self, location: Location) -> list[SavedLabel]:
        exact, prefixes = location.meets()
        rows = (row for row, time in self._since.items() if time <= self.now)
        near = (row for row in rows if row.location.storage == location.storage)
        return [row for row in near if row.location.key in exact or row.location.key.startswith(tuple(prefixes))]

    def end_move(self, mover: str) -> None:
        self._since = {row: time for row, time in self._since.items() if row.mover != mover}
