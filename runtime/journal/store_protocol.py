"""What a store of journals must do."""

import json
from dataclasses import dataclass
from types import EllipsisType
from typing import Protocol

from bactrian.journal.accounts import Accounts
from bactrian.journal.events import Event, digest
from bactrian.journal.saved_labels import SavedLabels
from bactrian.journal.slots import Slots

QUEUED = "queued"
"""The status of a run that was submitted to a fleet, and that no worker has taken yet."""
RUNNING = "running"
"""The status of a run that is under way, or whose process died."""
OPEN = (QUEUED, RUNNING, "paused")
ENDED = ("completed", "rejected", "blocked", "failed", "exhausted")
DAMAGED = "damaged"
"""In a list of runs, the status of one that cannot be read."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunInfo:
    id: str
    status: str
    conversation: str | None
    created: str
    updated: str
    length: int
    head: str
    """With `length`, it shows that no event is missing from the end."""
    owner: str = ""
    """Who alone may write to it now; empty for nobody."""
    lease: float = 0.0
    """Until when an owner on another machine is taken to be alive."""
    cancelled: bool = False


@dataclass(frozen=True, slots=True)
class RunFilter:
    user: str | EllipsisType | None = ...
    """`...` for anybody's runs, and None for those of no user."""
    status: str | None = None
    conversation: str | None = None


def user_key(user: object) -> str:
    """What runs are indexed by. A name may be too long for an index, or hold characters that a database refuses."""
    return digest(json.dumps(user, default=str))


class Store(Protocol):
    """Each method is atomic, and raises `StoreError` if it may not have happened."""

    name: str
    """For messages. It holds no password."""
    is_durable: bool
    """Whether it keeps payloads outside this process."""

    @property
    def labels(self) -> SavedLabels: ...

    @property
    def accounts(self) -> Accounts: ...

    @property
    def slots(self) -> Slots: ...

    def create(self, run: RunInfo, first: Event) -> None: ...

    def info(self, run_id: str) -> RunInfo | None: ...

    def events(self, run_id: str) -> list[Event]: ...

    def payload(self, run_id: str, sequence: int) -> str | None: ...

    def runs(self, *, conversation: str | None = None, limit: int = 100) -> list[RunInfo]:
        """The most recently active first. A damaged one is `DAMAGED`, or an error if a conversation is asked for."""

    def page(self, wanted: RunFilter, before: RunInfo | None, limit: int) -> list[RunInfo]:
        """The newest first, by the time that they began and then by id: an order that never changes."""

    def hand_over(self, run_id: str, owner: str, successor: str, lease: float | None = None) -> bool:
        """Give `successor` a new lease, if the owner still is `owner` and, if one is given, the lease `lease`."""

    def append(self, event: Event, owner: str, status: str) -> bool:
        """Renews the lease. Raises `Busy` unless `owner` has the run. Returns whether it is to be cancelled."""

    def cancel(self, run_id: str) -> None: ...

    def cached_plan(self, key: str) -> str | None:
        """None also if it is damaged."""

    def cache_plan(self, key: str, source: str) -> None: ...
