"""The store's ledger, as one run's policy sees it.

A call is booked after its last decision and before it begins. So one that waits for a person holds nothing, and a
replay, which finds the call begun, books nothing. A crash can fall between the booking and the beginning. Such a call
is judged afresh on resuming, so its booking is first taken back.

INVARIANT limits: a call is booked only if no account that its decision read has changed since.
"""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property

from bactrian.journal import kinds
from bactrian.journal.accounts import Booking
from bactrian.journal.events import digest
from bactrian.journal.ids import CallId
from bactrian.journal.journal import Journal, interrupting, require_run
from bactrian.policies.ledger import Entry, Per


class RunLedger:
    def __init__(self, journal: Journal, user: str | None, clock: Callable[[], datetime]) -> None:
        self._journal, self._user, self._clock = journal, user, clock
        self._accounts = journal.store.accounts
        begun = {event.key for event in journal.events if event.kind in (kinds.START, kinds.RESULT)}
        self._unbegun = {event.key for event in journal.every(kinds.DECISION)} - begun
        self._totals: dict[tuple[str, int | None], Decimal] = {}
        self._versions: dict[str, int] = {}
        self._assumed: list[Entry] | None = None

    def begin_decision(self) -> None:
        """Forget what the last one read."""
        self._totals, self._versions = {}, {}
        if self._unbegun and not self._journal.ended:
            with interrupting():
                self._accounts.take_back(self._journal.run_id, self._journal.owner, self._unbegun)
            self._unbegun = set()

    def total(self, scope: Per, measure: str, within: int | None) -> Decimal:
        """A store that fails stops the run, which can be resumed, where a denial would stand."""
        with interrupting():
            account = self._account(scope, measure)
            if (account, within) not in self._totals:
                since = None if within is None else self._clock().timestamp() - within
                self._totals[account, within], version = self._accounts.balance(account, since)
                self._versions.setdefault(account, version)
        assumed = (each.amount for each in self._assumed or () if (each.scope, each.measure) == (scope, measure))
        return sum(assumed, self._totals[account, within])

    def book(self, key: CallId, entries: Sequence[Entry]) -> bool:
        """For a call that is about to begin. False if it must be decided again first."""
        amounts: dict[str, Decimal] = {}
        with interrupting():
            for scope, measure, amount in entries:
                account = self._account(scope, measure)
                amounts[account] = amounts.get(account, Decimal(0)) + amount
            booking = Booking(call=str(key), time=self._clock().timestamp(), amounts=amounts, versions=self._versions)
            return self._accounts.book(self._journal.run_id, self._journal.owner, booking)

    def look_ahead(self) -> None:
        """From now on the run makes no call. Those that it is told of count only for its own decisions."""
        self._assumed = []

    def add(self, entries: Sequence[Entry]) -> None:
        """A call that really goes ahead has been booked already."""
        if self._assumed is not None:
            self._assumed += entries

    def _account(self, scope: Per, measure: str) -> str:
        """Stores hold these digests, so their form must not change."""
        return digest(json.dumps([self._user, None if scope == "user" else self._conversation, measure]))

    @cached_property
    def _conversation(self) -> list[str]:
        name = require_run(self._journal.store, self._journal.run_id).conversation
        return ["run", self._journal.run_id] if name is None else ["conversation", name]
