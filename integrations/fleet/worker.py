"""A worker: takes the id of a run from the queue, and carries the run on until it ends or waits for a person."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Event as Flag

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from bactrian import runner
from bactrian.approvals import as_request, awaited_question
from bactrian.integrations.fleet.temporal import Temporal
from bactrian.integrations.fleet.workflow import ADVANCE, LONGEST_SLEEP, RunWorkflow, Standing
from bactrian.journal import owners
from bactrian.journal.journal import Journal
from bactrian.journal.stores import StoreError, UnknownRun
from bactrian.state import Setup
from bactrian.threads import beside_loop, in_thread

_log = logging.getLogger("bactrian.fleet")
_SHORTEST_SLEEP = timedelta(seconds=0.1)
_WORKFLOW_TASKS = 5
"""A busy worker that takes more of a backlog lets them time out, and then they are all done twice."""


async def serve(temporal: Temporal, queue: str, setup: Setup, concurrency: int) -> None:
    """Until it is cancelled. The calls under way then finish, and their runs go on at another worker."""
    leaving = Flag()
    # On a loop of its own, so that neither a tool that blocks the host's nor the end of that loop can stall it.
    serving = asyncio.ensure_future(
        beside_loop(lambda: asyncio.run(_serve(temporal, queue, setup, concurrency, leaving)))
    )
    try:
        await asyncio.shield(serving)
    finally:
        leaving.set()
        while not serving.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([serving])


async def _serve(temporal: Temporal, queue: str, setup: Setup, concurrency: int, leaving: Flag) -> None:
    beat = timedelta(seconds=owners.LEASE_SECONDS / 4)

    @activity.defn(name=ADVANCE)
    async def advance(run_id: str) -> Standing:
        work = asyncio.wrap_future(in_thread(lambda: _advance(setup, queue, run_id, leaving)))
        while not work.done():
            # If Temporal gives this attempt up, the run still goes on here for as long as the journal allows.
            with suppress(asyncio.CancelledError):
                if not (await asyncio.wait([work], timeout=beat.total_seconds()))[0]:
                    activity.heartbeat()
        if standing := work.result():
            return standing
        # INVARIANT ids only: a failure enters the history, so its cause goes to the log alone.
        reason = "the run was not carried on; the worker's log says why"
        raise ApplicationError(reason, type="Interrupted", category=ApplicationErrorCategory.BENIGN)

    worker = Worker(
        await temporal.client(),
        task_queue=queue,
        workflows=[RunWorkflow],
        activities=[advance],
        build_id="bactrian",
        max_concurrent_activities=concurrency,
        max_cached_workflows=0,  # A paused run keeps nothing here, and no task waits for one particular worker.
        max_concurrent_workflow_tasks=_WORKFLOW_TASKS,
        max_heartbeat_throttle_interval=beat,
        graceful_shutdown_timeout=LONGEST_SLEEP,
    )
    running = asyncio.create_task(worker.run())
    running.add_done_callback(lambda _: leaving.set())
    _log.info("serving the queue `%s`, with up to %d runs at once", queue, concurrency)
    await asyncio.wrap_future(in_thread(leaving.wait))
    _log.info("stopping, once the calls under way have ended")
    with temporal.failures_translated():
        if not running.done():
            await worker.shutdown()
        await running


def _advance(setup: Setup, queue: str, run_id: str, leaving: Flag) -> Standing | None:
    """None if it is to be tried again."""
    try:
        standing = _carry_on(setup, queue, run_id, leaving)
    except StoreError as error:
        _log.warning("run %s: %s", run_id, error)
        # It was pruned; or this worker has the wrong store, and there has been time to mend that.
        is_gone = isinstance(error, UnknownRun) and datetime.now(UTC) - activity.info().scheduled_time > LONGEST_SLEEP
        return Standing("unknown") if is_gone else None
    except BaseException:
        _log.exception("run %s: an unexpected error", run_id)
        return None
    _log.info("run %s: %s", run_id, standing.status)
    return standing


def _carry_on(setup: Setup, queue: str, run_id: str, leaving: Flag) -> Standing:
    with Journal.claim(setup.store, run_id) as journal:
        # The journal says whose tools and policy a run is for. Access to Temporal must not change that.
        if journal.queue != queue:
            _log.warning("run %s: it was not submitted to the queue `%s`", run_id, queue)
            return Standing("unknown")
        if standing := _standing(journal):
            return standing
        journal.is_leaving = leaving.is_set
        run = runner.drive(setup, journal, {})
        if standing := _standing(journal):
            return standing
        if run.error:
            raise StoreError(run.error.message)
        return Standing("paused", _SHORTEST_SLEEP.total_seconds())  # It expired, or was cancelled, as it paused.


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
