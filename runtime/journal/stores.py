"""Where journals are kept: what a store must do, and the default one, in memory."""

import os
import threading
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Protocol

from bactrian.grammar.errors import BactrianError
from bactrian.journal.events import Event

QUEUED = "queued"
"""The status of a run that was submitted to a fleet, and that no worker has taken yet."""
RUNNING = "running"
"""The status of a run that is under way, or whose process died."""
OPEN = (QUEUED, RUNNING, "paused")

_KEPT_BYTES = 64_000_000
_KEPT_PLANS = 1_000


class StoreError(BactrianError):
    """A store cannot be used, or does not hold what it should."""


class Busy(StoreError):
    """Another process or thread has the run."""


class UnknownRun(StoreError):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"there is no run `{run_id}` in this store")


class Unreplayable(StoreError):
    """A journal is damaged, or does not fit this agent. Waiting does not help."""


class Unreachable(StoreError):
    """A database server is away, and may come back."""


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


class Store(Protocol):
    """Each method is atomic, and raises `StoreError` if it may not have happened."""

    def create(self, run: RunInfo, first: Event) -> None: ...

    def info(self, run_id: str) -> RunInfo | None: ...

    def events(self, run_id: str) -> list[Event]: ...

    def runs(self, *, conversation: str | None = None, limit: int = 100) -> list[RunInfo]:
        """The most recently active first."""

    def hand_over(self, run_id: str, owner: str, successor: str, lease: float | None = None) -> bool:
        """Give `successor` a new lease, if the owner still is `owner` and, if one is given, the lease `lease`."""

    def append(self, event: Event, owner: str, status: str) -> bool:
        """Renews the lease. Raises `Busy` unless `owner` has the run. Returns whether it is to be cancelled."""

    def cancel(self, run_id: str) -> None: ...

    def cached_plan(self, key: str) -> str | None: ...

    def cache_plan(self, key: str, source: str) -> None: ...


def open_store(url: str | None) -> Store:
    if url is None:
        return MemoryStore()
    from bactrian.journal.sql import SqlStore

    return SqlStore(url)


class MemoryStore:
    """Keeps every open run and every conversation. Of the other runs it keeps the newest 64 MB."""

    _lock = threading.RLock()
    """One for all stores, which a fork takes too, so that a child finds no change half made."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

    def __init__(self) -> None:
        self._runs: dict[str, RunInfo] = {}
        self._events: dict[str, list[Event]] = {}
        self._spare: OrderedDict[str, int] = OrderedDict()
        self._spare_bytes = 0
        self._plans: OrderedDict[str, str] = OrderedDict()

    def create(self, run: RunInfo, first: Event) -> None:
        with self._lock:
            if run.id in self._runs:
                raise Busy(f"there is already a run `{run.id}`")
            self._runs[run.id], self._events[run.id] = run, [first]

    def info(self, run_id: str) -> RunInfo | None:
        return self._runs.get(run_id)

    def events(self, run_id: str) -> list[Event]:
        return list(self._events.get(run_id, ()))

    def runs(self, *, conversation: str | None = None, limit: int = 100) -> list[RunInfo]:
        with self._lock:
            found = [run for run in self._runs.values() if conversation in (None, run.conversation)]
        return sorted(found, key=lambda run: run.updated, reverse=True)[:limit]

    def hand_over(self, run_id: str, owner: str, successor: str, lease: float | None = None) -> bool:
        with self._lock:
            run = self._runs.get(run_id)
            if run is None or run.owner != owner:
                return False
            self._runs[run_id] = replace(run, owner=successor)
            return True

    def append(self, event: Event, owner: str, status: str) -> bool:
        with self._lock:
            run = self._runs[event.run_id]
            if run.owner != owner:
                raise Busy(f"the run `{run.id}` was taken over")
            self._events[run.id].append(event)
            self._runs[run.id] = replace(run, status=status, updated=event.time, length=event.sequence, head=event.hash)
            if status not in OPEN and run.conversation is None:
                self._make_spare(run.id)
            return run.cancelled

    def _make_spare(self, run_id: str) -> None:
        while self._spare_bytes > _KEPT_BYTES:
            oldest, size = self._spare.popitem(last=False)
            self._spare_bytes -= size
            del self._runs[oldest], self._events[oldest]
        self._spare[run_id] = sum(1_500 + len(event._payload) for event in self._events[run_id])
        self._spare_bytes += self._spare[run_id]

    def cancel(self, run_id: str) -> None:
        with self._lock:
            if run_id in self._runs:
                self._runs[run_id] = replace(self._runs[run_id], cancelled=True)

    def cached_plan(self, key: str) -> str | None:
        return self._plans.get(key)

    def cache_plan(self, key: str, source: str) -> None:
        with self._lock:
            self._plans[key] = source
            if len(self._plans) > _KEPT_PLANS:
                self._plans.popitem(last=False)
