"""Waits for runs that other processes are carrying on, by looking at their store.

Nothing tells a client that a run has ended, so it has to look: often at first, and then once a second. One thread does
that for all who wait, with one query for all the runs that are due. It reads a journal only when that has changed.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakSet

from bactrian.journal.approvals import awaited_question
from bactrian.journal.errors import Unreachable
from bactrian.journal.journal import Journal, require_run
from bactrian.journal.records import stored_run
from bactrian.journal.store_protocol import QUEUED, RUNNING, RunInfo
from bactrian.results import Run

if TYPE_CHECKING:
    from bactrian.journal.sql import SqlStore

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_LONGEST_OUTAGE = 120.0
_RUNS_IN_A_QUERY = 500
_all_watchers: "WeakSet[Watcher]" = WeakSet()


@dataclass(eq=False)
class _Wait:
    run_id: str
    timeout: float
    began: float
    heard: float
    """When the store last answered."""
    due: float
    see: Callable[[Journal], None] | None
    head: str | None = None
    """How far the journal went when it was last read."""
    future: Future[Run] = field(default_factory=Future)

    def end(self, outcome: Run | Exception) -> None:
        with suppress(InvalidStateError):  # It was cancelled meanwhile.
            if isinstance(outcome, Run):
                self.future.set_result(outcome)
            else:
                self.future.set_exception(outcome)

    def go_on(self, outage: Unreachable | None = None) -> None:
        now, deadline = time.monotonic(), self.began + self.timeout
        self.heard = self.heard if outage else now
        if not now < min(deadline, self.heard + _LONGEST_OUTAGE):
            late = f"the run `{self.run_id}` has neither ended nor paused after {self.timeout:g} s; it is still open"
            self.end(outage or TimeoutError(late))
        longest = _LONGEST_PAUSE / 4 if self.see else _LONGEST_PAUSE
        self.due = min(now + min((now - self.began) / 4, longest), deadline)


class Watcher:
    def __init__(self, store: "SqlStore") -> None:
        self._store = store
        self.reset()
        _all_watchers.add(self)

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._waits: list[_Wait] = []
        """There is a thread for as long as there are any."""

    def watch(self, run_id: str, timeout: float | None, see: Callable[[Journal], None] | None = None) -> Future[Run]:
        """The run, once it has ended or waits for a person. Cancelling the future ends the wait.

        Until then, `see` is shown the journal whenever that has grown.
        """
        now = time.monotonic()
        wait = _Wait(run_id, math.inf if timeout is None else float(timeout), now, heard=now, due=now, see=see)
        with self._changed:
            if not self._waits:
                threading.Thread(target=self._serve, name="bactrian-watcher", daemon=True).start()
            self._waits.append(wait)
            self._changed.notify()
        return wait.future

    def wait(self, run_id: str, timeout: float | None) -> Run:
        watched = self.watch(run_id, timeout)
        try:
            return watched.result()
        finally:
            watched.cancel()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._waits = [wait for wait in self._waits if not wait.future.done()]
                if not self._waits:
                    return
                self._changed.wait(min(wait.due for wait in self._waits) - time.monotonic())
                now = time.monotonic()
                due = [wait for wait in self._waits if wait.due <= now]
            for start in range(0, len(due), _RUNS_IN_A_QUERY):
                self._look(due[start : start + _RUNS_IN_A_QUERY])
            time.sleep(_FIRST_PAUSE)

    def _look(self, waits: list[_Wait]) -> None:
        ids = [wait.run_id for wait in waits if isinstance(wait.run_id, str) and wait.run_id.isprintable()]
        try:
            found = {info.id: info for info in self._store.runs(ids=ids, limit=None)}
        except Unreachable as outage:
            for wait in waits:
                wait.go_on(outage)
            return
        except Exception:  # One damaged row must not end every wait, so each asks for its own.
            found = {}
        for wait in waits:
            try:
                info = found.get(str(wait.run_id)) or require_run(self._store, wait.run_id)
                if run := self._settled(wait, info):
                    wait.end(run)
                else:
                    wait.go_on()
            except Unreachable as outage:
                wait.go_on(outage)
            except Exception as error:
                wait.end(error)

    def _settled(self, wait: _Wait, info: RunInfo) -> Run | None:
        if (info.status in (QUEUED, RUNNING) and not wait.see) or info.head == wait.head:
            return None
        journal = Journal.read(self._store, info.id)
        if wait.see:
            wait.see(journal)
        run = stored_run(journal) if journal.ended or awaited_question(journal) else None
        wait.head = info.head
        return run


def wait(store: "SqlStore", run_id: str, timeout: float | None = None) -> Run:
    return Watcher(store).wait(run_id, timeout)


def _after_fork_in_child() -> None:
    for watcher in _all_watchers:
        watcher.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
