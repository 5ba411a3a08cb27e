"""Waits for a run that another process is carrying on, by looking at its store."""

import math
import time
from collections.abc import Iterator

from bactrian.journal.approvals import awaited_question
from bactrian.journal.journal import Journal, require_run
from bactrian.journal.records import stored_run
from bactrian.journal.storage import QUEUED, RUNNING, Store, Unreachable
from bactrian.results import Run

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_LONGEST_OUTAGE = 120.0


def wait(store: Store, run_id: str, timeout: float | None = None) -> Run:
    seen = looks(store, run_id, timeout)
    while not isinstance(found := next(seen), Run):
        time.sleep(found)
    return found


def looks(store: Store, run_id: str, timeout: float | None) -> Iterator[Run | float]:
    """The run, if it has ended or waits for a person; or else how long to pause, which grows with the wait."""
    began = heard = time.monotonic()
    deadline = math.inf if timeout is None else began + timeout
    while True:
        try:
            run, heard = _settled(store, run_id), time.monotonic()
        except Unreachable:
            if time.monotonic() >= min(deadline, heard + _LONGEST_OUTAGE):
                raise
            run = None
        now = time.monotonic()
        if run is None and not now < deadline:
            raise TimeoutError(f"the run `{run_id}` has neither ended nor paused after {timeout:g} s; it is still open")
        yield run or min(max((now - began) / 4, _FIRST_PAUSE), _LONGEST_PAUSE, deadline - now)


def _settled(store: Store, run_id: str) -> Run | None:
    if require_run(store, run_id).status in (QUEUED, RUNNING):
        return None
    journal = Journal.read(store, run_id)
    return stored_run(journal) if journal.ended or awaited_question(journal) else None
