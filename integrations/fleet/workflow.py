"""All that Temporal knows of a run: have a worker advance it, sleep while it waits for a person, and again.

INVARIANT ids only: the run's id goes in, statuses and waiting times come out, and the signal carries nothing.
Open workflows are replayed by later releases, so a change to these steps needs `workflow.patched`.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from bactrian.journal import owners

WORKFLOW, ADVANCE, WAKE = "bactrian.run.v1", "bactrian.advance.v1", "wake"
LONGEST_SLEEP = timedelta(days=1)
"""So long at most does a run lie still whose answer was stored by a client that then failed to wake it."""


@dataclass(frozen=True)
class Standing:
    status: str
    seconds: float = 0.0
    """How long a paused run may sleep."""


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, run_id: str) -> str:
        while True:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(run_id)
            self._woken = False
            standing = await _advance(run_id)
            if standing.status != "paused":
                return standing.status
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._woken, timeout=standing.seconds)


async def _advance(run_id: str) -> Standing:
    """A second attempt is always safe, since the journal lets only one worker have the run."""
    lease = timedelta(seconds=owners.LEASE_SECONDS)
    standing: Standing = await workflow.execute_activity(
        ADVANCE,
        run_id,
        result_type=Standing,
        start_to_close_timeout=LONGEST_SLEEP,
        heartbeat_timeout=lease,
        retry_policy=RetryPolicy(initial_interval=lease / 30, maximum_interval=lease),
    )
    return standing
