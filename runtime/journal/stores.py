"""Opens the store that a URL names. Without one, journals are kept in memory."""

import os
import threading
from collections import OrderedDict
from dataclasses import replace
from heapq import nlargest
from operator import attrgetter

from bactrian.journal.accounts import MemoryAccounts
from bactrian.journal.errors import Busy
from bactrian.journal.events import Event, held_size, payload_of
from bactrian.journal.saved_labels import MemoryLabels
from bactrian.journal.slots import MemorySlots
from bactrian.journal.store_protocol import OPEN, RunFilter, RunInfo, Store, user_key

_KEPT_BYTES = 64_000_000
_KEPT_PLANS = 1_000


def open_store(url: str | None) -> Store:
    if url is None:
        return MemoryStore()
    from bactrian.journal.sql import SqlStore

    return SqlStore(url)


class MemoryStore:
    """Keeps every open run and every conversation. Of the other runs it keeps the newest 64 MB, or the last."""

    name = "memory"
    is_durable = False
    _lock = threading.RLock()
    """One for all stores, which a fork takes too, so that a child finds no change half made."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

    def __init__(self) -> None:
        self.labels, self.accounts = MemoryLabels(self._lock), MemoryAccounts(self._lock)
        self.slots = MemorySlots(self._lock)
        self._runs: dict[str, RunInfo] = {}
        self._events: dict[str, list[Event]] = {}
        self._users: dict[str, str] = {}
        self._spare: OrderedDict[str, int] = OrderedDict()
        self._spare_bytes = 0
        self._plans: OrderedDict[str, str] = OrderedDict()

    def create(self, run: RunInfo, first: Event) -> None:
        with self._lock:
            if run.id in self._runs:
                raise Busy(f"there is already a run `{run.id}`")
            self._runs[run.id], self._events[run.id] = run, [first]
            self._users[run.id] = user_key(first.values.get("user"))

    def info(self, run_id: str) -> RunInfo | None:
        return self._runs.get(run_id)

    def events(self, run_id: str) -> list[Event]:
        return list(self._events.get(run_id, ()))

    def payload(self, run_id: str, sequence: int) -> str | None:
        return next(map(payload_of, self._events.get(run_id, [])[sequence - 1 : sequence]), None)

    def runs(self, *, conversation: str | None = None, limit: int = 100) -> list[RunInfo]:
        with self._lock:
            found = [run for run in self._runs.values() if conversation in (None, run.conversation)]
        return sorted(found, key=lambda run: run.updated, reverse=True)[:limit]

    def page(self, wanted: RunFilter, before: RunInfo | None, limit: int) -> list[RunInfo]:
        user, age = None if wanted.user is ... else user_key(wanted.user), attrgetter("created", "id")
        with self._lock:
            found = [
                run
                for run in self._runs.values()
                if user in (None, self._users[run.id])
                and wanted.status in (None, run.status)
                and wanted.conversation in (None, run.conversation)
                and (before is None or age(run) < age(before))
            ]
        return nlargest(limit, found, key=age)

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
            self._runs[run.id] = RunInfo(
                id=run.id,
                status=status,
                conversation=run.conversation,
                created=run.created,
                updated=event.time,
                length=event.sequence,
                head=event.hash,
                owner=owner,
                cancelled=run.cancelled,
            )
            if status not in OPEN and run.conversation is None:
                self._make_spare(run.id)
            return run.cancelled

    def _make_spare(self, run_id: str) -> None:
        self._spare[run_id] = sum(1_500 + held_size(event) for event in self._events[run_id])
        self._spare_bytes += self._spare[run_id]
        while self._spare_bytes > _KEPT_BYTES and len(self._spare) > 1:
            oldest, size = self._spare.popitem(last=False)
            self._spare_bytes -= size
            del self._runs[oldest], self._events[oldest], self._users[oldest]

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
