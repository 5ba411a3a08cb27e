"""The `Fleet`. A client writes to a run's journal, and then asks Temporal to have a worker look at it."""

import asyncio
import json
from collections.abc import Collection, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from bactrian.agent import Agent
from bactrian.gate.caller import storable
from bactrian.integrations.fleet import worker
from bactrian.integrations.fleet.temporal import FleetError, Temporal
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal import kinds
from bactrian.journal.approvals import leave_answers
from bactrian.journal.errors import Busy, StoreError
from bactrian.journal.events import digest
from bactrian.journal.journal import Journal
from bactrian.journal.responses import Response, signed
from bactrian.journal.sql import SqlStore
from bactrian.journal.waiting import Watcher
from bactrian.results import Run
from bactrian.runs import lifecycle
from bactrian.runs.reading import RunReader
from bactrian.streams import BEGINNING, Stream, of_store
from bactrian.threads import in_thread
from bactrian.tools.registry import Authority


class Fleet(RunReader):
    """One task queue: its clients, which need no tools, and its workers. Threads and tasks may share it.

    - `store` is the URL of the PostgreSQL database that all of them use.
    - `address` and `namespace` are Temporal's. By default they are `TEMPORAL_ADDRESS` and `TEMPORAL_NAMESPACE`.
    - `queue` names the task queue. Its workers all serve the same agent.
    """

    def __init__(
        self, *, store: str, address: str | None = None, namespace: str | None = None, queue: str = "bactrian"
    ) -> None:
        if not isinstance(store, str) or not store.startswith("postgres"):
            raise StoreError(
                "a fleet keeps its runs in PostgreSQL: give a store such as postgresql://user@host/database"
            )
        if not isinstance(queue, str) or not queue:
            raise ValueError("`queue` must be a name")
        self._temporal = Temporal(address, namespace)
        self._store = SqlStore(store)
        self._watcher = Watcher(self._store)
        self._queue = queue

    def submit(
        self,
        request: str | None = None,
        *,
        plan: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        user: str | None = None,
        role: str | None = None,
        tools: Collection[str] | None = None,
        conversation: str | None = None,
        instructions: str | None = None,
        returns: Any = None,
        key: str | None = None,
    ) -> str:
        """Queue a request, as for `Agent.run`, or a `plan`, as for `Agent.execute`. Returns the run's id.

        A `key` makes it safe to submit again after a failure: the same user and key always name the same run.
        """
        task = lifecycle.Task(
            request=request,
            plan=plan,
            inputs=inputs,
            conversation=conversation,
            returns=returns,
            instructions=instructions,
        )
        _check_submission(task, user, role, tools, key)
        _finish(self._temporal.client())  # A wrong address or namespace shows before a run is stored.
        run_id = lifecycle.new_run_id() if key is None else digest(json.dumps([self._queue, user, key]))[:16]
        details: kinds.Placement = {"queue": self._queue, "asked": None if tools is None else sorted(map(str, tools))}
        try:
            lifecycle.create(self._store, run_id, Authority(user=user, role=role), details, task)
        except Busy:
            earlier = Journal.read(self._store, run_id)
            work: dict[str, Any] = {**lifecycle.work_of(task, run_id, user, None)}
            if earlier.first.values["inputs"] is not None:  # An earlier release stored them, as JSON.
                work |= {"inputs": to_json(inputs), "variables": None}
            given = {
                **earlier.header,
                **earlier.first.values,
                "conversation": earlier.conversation,
            }
            wanted = {
                **dict.fromkeys(earlier.first.values),
                **details,
                **work,
                "role": role,
                "conversation": conversation,
            }
            if _text({name: given.get(name) for name in wanted}) != _text(wanted):
                raise ValueError(f"this key was used for other work, in the run `{run_id}`") from None
        self._wake(run_id)
        return run_id

    def wait(self, run_id: str, *, timeout: float | None = None) -> Run:
        """The run, once it has ended or waits for a person. Raises `TimeoutError` after `timeout` seconds."""
        return self._watcher.wait(run_id, timeout)

    async def await_run(self, run_id: str, *, timeout: float | None = None) -> Run:
        """As `wait`. Cancelling the task leaves the run alone."""
        return await asyncio.wrap_future(self._watcher.watch(run_id, timeout))

    def resume(self, run_id: str, approvals: Mapping[str, Response] | None = None, *, by: str | None = None) -> None:
        """Store the `approvals` and who they are `by`, as for `Agent.resume`, and have a worker carry the run on."""
        self._require_ours(run_id)
        if answers := signed(approvals, by):
            leave_answers(self._store, run_id, storable(answers))
        self._wake(run_id)

    def stream(self, request: str | None = None, **options: Any) -> Stream:
        """As `submit`, but gives updates as workers write them, and last the `Run`."""
        work = dict(options)
        user, role, tools, key = (work.pop(name, None) for name in ("user", "role", "tools", "key"))
        task = lifecycle.Task(request=request, **work)
        _check_submission(task, user, role, tools, key)
        lifecycle.require_valid(task, None)
        return of_store(self._watcher, partial(self.submit, request, **options), BEGINNING)

    def stream_resume(
        self,
        run_id: str,
        approvals: Mapping[str, Response] | None = None,
        *,
        by: str | None = None,
        after: str | None = None,
    ) -> Stream:
        """As `resume`, with the updates from here on; or with all `after` the one that has this id."""
        signed(approvals, by)  # So that a mistake raises here.

        def resume() -> str:
            self.resume(run_id, approvals, by=by)
            return run_id

        return of_store(self._watcher, resume, after, partial(Journal.read, self._store, run_id))

    def follow(self, run_id: str, *, after: str | None = None) -> Stream:
        """The updates of a run from its beginning, or `after` the one that has this id. It only reads."""
        return of_store(self._watcher, lambda: run_id, after or BEGINNING)

    def cancel(self, run_id: str) -> None:
        """End a run before its next call, whether it is queued, under way or waiting."""
        self._require_ours(run_id)
        lifecycle.cancel(self._store, run_id)
        with suppress(FleetError):  # It can make no further call. Its workflow finds that out by itself, only later.
            self._wake(run_id)

    async def serve(self, agent: Agent, *, concurrency: int = 50) -> None:
        """Be a worker, with up to `concurrency` runs at once, until cancelled. The agent's own store is not used."""
        if not isinstance(agent, Agent):
            raise TypeError(f"`agent` must be an `Agent`, not {type(agent).__name__}")
        if not isinstance(concurrency, int) or concurrency < 1:
            raise ValueError("`concurrency` must be a whole number, 1 or more")
        await worker.serve(self._temporal, self._queue, replace(agent._setup, store=self._store), concurrency)

    def _require_ours(self, run_id: str) -> None:
        if Journal.read(self._store, run_id).queue != self._queue:
            raise ValueError(f"the run `{run_id}` was not submitted to the queue `{self._queue}`")

    def _wake(self, run_id: str) -> None:
        try:
            _finish(self._temporal.wake(run_id, self._queue))
        except FleetError as error:
            safe = f"the run `{run_id}` is stored with its answers, but may lie still until you resume it"
            raise FleetError(f"{error}; {safe}", run_id=run_id) from error


def _check_submission(
    task: lifecycle.Task, user: str | None, role: str | None, tools: Collection[str] | None, key: str | None
) -> None:
    request, plan, conversation = task.request, task.plan, task.conversation
    if (request is None) == (plan is None):
        raise ValueError("give a request or a plan, and not both")
    if conversation is not None and request is None:
        raise ValueError("a conversation is made of requests, not of plans")
    texts = {"request": request, "plan": plan, "user": user, "role": role, "conversation": conversation, "key": key}
    for name, text in texts.items():
        if text is not None and not isinstance(text, str):
            raise TypeError(f"`{name}` must be text, not {type(text).__name__}")
    if isinstance(tools, str):
        raise TypeError("`tools` takes a list of names, not one string")
    if request is not None and not request.strip():
        raise ValueError("the request is empty")
    if key == "":
        raise ValueError("the key is empty")


def _text(work: Mapping[str, Any]) -> str:
    """Python takes 1 and True for equal."""
    return json.dumps(work, sort_keys=True)


def _finish(work: Coroutine[Any, Any, object]) -> None:
    """On a loop of its own, since the caller may be blocking one."""
    in_thread(lambda: asyncio.run(work)).result()
