"""The ledger that a store keeps for limits across runs.

An account holds what the calls of one user or conversation have added to one measure. Its version goes up with every
change. A run notes the versions that a decision read, and books the call only if they still stand. So the calls that
are booked were judged as if one after another, and no lock is held while a policy runs or a person thinks.
"""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Protocol


class Balance(NamedTuple):
    total: Decimal
    version: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Booking:
    call: str
    time: float
    amounts: Mapping[str, Decimal]
    """By account."""
    versions: Mapping[str, int]
    """Of the accounts that the call was judged by."""


class Accounts(Protocol):
    """Each method is atomic, and raises `StoreError` if it may not have happened. Only a run's owner may write."""

    def balance(self, account: str, since: float | None) -> Balance: ...

    def book(self, run_id: str, owner: str, booking: Booking) -> bool:
        """False, with nothing changed, if an account has another version by now."""

    def take_back(self, run_id: str, owner: str, calls: Collection[str]) -> None:
        """Remove what was booked for these calls, if anything."""


class MemoryAccounts:
    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._entries: dict[str, dict[tuple[str, str], tuple[float, Decimal]]] = {}
        """By account, then by run and call."""
        self._versions: dict[str, int] = {}

    def balance(self, account: str, since: float | None) -> Balance:
        with self._lock:
            entries = self._entries.get(account, {}).values()
            total = sum((amount for time, amount in entries if since is None or time >= since), Decimal(0))
            return Balance(total, self._versions.get(account, 0))

    def book(self, run_id: str, owner: str, booking: Booking) -> bool:
        with self._lock:
            if any(self._versions.get(account, 0) != version for account, version in booking.versions.items()):
                return False
            for account, amount in booking.amounts.items():
                self._entries.setdefault(account, {})[run_id, booking.call] = (booking.time, amount)
                self._versions[account] = self._versions.get(account, 0) + 1
            return True

    def take_back(self, run_id: str, owner: str, calls: Collection[str]) -> None:
        with self._lock:
            for account, entries in self._entries.items():
                for call in calls:
                    if entries.pop((run_id, call), None):
                        self._versions[account] += 1
