"""A worker: takes the ids of runs from the queue, and tells Temporal how each then stands."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Event as Flag

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from bactrian.integrations.fleet.advancing import attempt, log
from bactrian.integrations.fleet.temporal import Temporal
from bactrian.integrations.fleet.workflow import ADVANCE, LONGEST_SLEEP, RunWorkflow, Standing
from bactrian.journal import owners
from bactrian.state.run_state import Setup
from bactrian.threads import beside_loop, in_thread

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
        age = datetime.now(UTC) - activity.info().scheduled_time
        work = asyncio.wrap_future(in_thread(lambda: attempt(setup, queue, run_id, leaving, age)))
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
    log.info("serving the queue `%s`, with up to %d runs at once", queue, concurrency)
    await asyncio.wrap_future(in_thread(leaving.wait))
    log.info("stopping, once the calls under way have ended")
    with temporal.failures_translated():
        if not running.done():
            await worker.shutdown()
        await running
