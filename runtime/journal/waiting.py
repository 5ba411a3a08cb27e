"""Waits for a run that another process is carrying on, by looking at its store."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress

from bactrian.approvals import awaited_question
from bactrian.journal.journal import Journal, require_run
from bactrian.journal.records import stored_run
from bactrian.journal.stores import QUEUED, RUNNING, Store, Unreachable
from bactrian.results import Run

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


def wait(store: Store, run_id: str, timeout: float | None = None) -> Run:
    between_looks = pauses(run_id, timeout)
    while not (run := settled(store, run_id)):
        time.sleep(next(between_looks))
    return run


def settled(store: Store, run_id: str) -> Run | None:
    """The run, if it has ended or waits for a person."""
    with suppress(Unreachable):
        if require_run(store, run_id).status not in (QUEUED, RUNNING):
            journal = Journal.read(store, run_id)
            if journal.ended or awaited_question(journal):
                return stored_run(journal)
    return None


def pauses(run_id: str, timeout: float | None) -> Iterator[float]:
    """The times between looks, which grow with the wait. Raises `TimeoutError` at the end."""
    began, limit = time.monotonic(), math.inf if timeout is None else timeout
    while (waited := time.monotonic() - began) < limit:
        yield min(max(waited / 4, _FIRST_PAUSE), _LONGEST_PAUSE, limit - waited)
    raise TimeoutError(f"the run `{run_id}` has neither ended nor paused after {limit:g} s; it is still open")
