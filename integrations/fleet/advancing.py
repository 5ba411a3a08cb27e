"""One attempt by a worker to carry a run on, until it ends or waits for a person."""

import logging
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from threading import Event as Flag

from bactrian.integrations.fleet.workflow import LONGEST_SLEEP, Standing
from bactrian.journal import kinds
from bactrian.journal.approvals import as_request, awaited_question
from bactrian.journal.errors import StoreError, UnknownRun, Unreplayable
from bactrian.journal.journal import Interrupted, Journal
from bactrian.runs import lifecycle
from bactrian.state.run_state import Setup

log = logging.getLogger("bactrian.fleet")

MOST_SETBACKS = 5
"""In a row. A run that crashes its workers must end, and one that only shares them with it should not."""
_PROGRESS = (kinds.PLAN, kinds.RESULT, kinds.ANSWER)
_SHORTEST_SLEEP = timedelta(seconds=0.1)


def attempt(setup: Setup, queue: str, run_id: str, leaving: Flag, age: timedelta) -> Standing | None:
    """None if it is to be tried again. `age` is the time since the first attempt."""
    try:
        with Journal.claim(setup.store, run_id) as journal:
            journal.is_leaving = leaving.is_set
            standing = _carry_on(setup, queue, journal)
    except (StoreError, Interrupted) as error:
        log.warning("run %s: %s", run_id, error)
        if isinstance(error, Unreplayable):
            return Standing("damaged")
        # It was pruned; or this worker has the wrong store, and there has been time to mend that.
        return Standing("unknown") if isinstance(error, UnknownRun) and age > LONGEST_SLEEP else None
    except BaseException:
        log.exception("run %s: an unexpected error", run_id)
        return None
    log.info("run %s: %s", run_id, standing.status)
    return standing


def _carry_on(setup: Setup, queue: str, journal: Journal) -> Standing:
    # The journal says whose tools and policy a run is for. Access to Temporal must not change that.
    if journal.queue != queue:
        log.warning("run %s: it was not submitted to the queue `%s`", journal.run_id, queue)
        return Standing("unknown")
    if standing := _standing(journal):
        return standing
    lifecycle.listen(journal, setup.on_event)
    if journal.was_abandoned:
        journal.write(kinds.SETBACK.new(None, {"cause": "lost worker"}, {}))
    if _setbacks(journal) >= MOST_SETBACKS:
        reason = f"{MOST_SETBACKS} workers in a row were lost or failed at the same step; their logs may say why"
        return Standing(lifecycle.end_unplayed(journal, reason).status)
    try:
        run = lifecycle.drive(setup, journal, lifecycle.Resumption())
    except BaseException:
        journal.write(kinds.SETBACK.new(None, {"cause": "unexpected error"}, {}))
        raise
    if standing := _standing(journal):
        return standing
    if run.error:
        raise StoreError(run.error.message)
    return Standing("paused", _SHORTEST_SLEEP.total_seconds())  # It expired, or was cancelled, as it paused.


def _setbacks(journal: Journal) -> int:
    latest = takewhile(lambda event: event.kind not in _PROGRESS, reversed(journal.events))
    return sum(kinds.SETBACK.matches(event) for event in latest)


def _standing(journal: Journal) -> Standing | None:
    """None if there is work to do."""
    if journal.ended:
        return Standing(journal.status)
    question = awaited_question(journal)
    if question is None:
        return None
    expires = as_request(question).expires
    sleep = min(expires - datetime.now(UTC), LONGEST_SLEEP) if expires else LONGEST_SLEEP
    return Standing("paused", max(sleep, _SHORTEST_SLEEP).total_seconds())
