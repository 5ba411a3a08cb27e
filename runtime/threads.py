"""Joins the synchronous interpreter to the host's asynchronous code."""

import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from bactrian.scheduler import Bound, idle, submit

if TYPE_CHECKING:
    import asyncio
    from asyncio import AbstractEventLoop

_Result = TypeVar("_Result")
_host_loop: contextvars.ContextVar["AbstractEventLoop | None"] = contextvars.ContextVar("host_loop", default=None)
_starting = threading.Lock()


class Flag:
    """Asks a run to stop, and wakes those of its threads that wait. Every queued run has one, so it is small."""

    def __init__(self) -> None:
        self._is_set = False
        self._sleepers: set[threading.Event] = set()

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        for sleeper in self._sleepers.copy():
            sleeper.set()

    def wait_or(self, future: Future[Any], seconds: float) -> None:
        """Block until the flag is set, the future is done, or the time has passed."""
        self._sleepers.add(sleeper := threading.Event())
        future.add_done_callback(lambda _: sleeper.set())
        if not self._is_set:
            with idle():
                sleeper.wait(min(seconds, threading.TIMEOUT_MAX))
        self._sleepers.discard(sleeper)


def in_thread(work: Callable[[], _Result]) -> Future[_Result]:
    """A thread of its own, because work in a bounded pool could end up waiting for work queued behind it."""
    future: Future[_Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


class Overlap:
    """Starts reads on threads once there are two. One that nothing overlaps with stays on the caller's thread."""

    def __init__(self) -> None:
        self._under_way = 0
        self._start_lone: Callable[[], object] = tuple

    def add(self, work: Callable[[], _Result]) -> Callable[[], _Result]:
        """Returns the function that waits for the result."""
        started: list[Future[_Result]] = []

        def start() -> None:
            self._start_lone = tuple
            started.append(in_thread(work))

        def finish() -> _Result:
            self._under_way -= 1
            if started:
                return _result_of(started[0])
            self._start_lone = tuple
            return work()

        self._start_lone()
        self._under_way += 1
        if self._under_way > 1:
            start()
        else:
            self._start_lone = start
        return finish


def beside_loop(work: Callable[[], _Result]) -> Awaitable[_Result]:
    """Start `work` without blocking the running loop, on which its coroutines then run."""
    import asyncio

    return asyncio.wrap_future(_context_of_loop().run(in_thread, work))


def _context_of_loop() -> contextvars.Context:
    import asyncio

    context = contextvars.copy_context()
    context.run(_host_loop.set, asyncio.get_running_loop())
    return context


async def off_loop(work: Callable[[Flag], _Result], bound: Bound | None = None) -> _Result:
    """As `beside_loop`, when the scheduler lets it. The work's flag is set if the waiting task is cancelled."""
    stop = Flag()
    try:
        return await submit(partial(work, stop), _context_of_loop(), bound)
    finally:
        stop.set()


def detached(
    work: Callable[[Flag], _Result], bound: Bound, *, on_this_loop: bool
) -> "Future[_Result] | asyncio.Future[_Result]":
    """As `off_loop`, but no task of the caller's waits for the work, so none can cancel it."""
    if on_this_loop:
        return submit(partial(work, Flag()), _context_of_loop(), bound)
    return start(off_loop(work, bound))


def resolved(result: Any) -> Any:
    """What a host function gave, awaited if need be."""
    return _result_of(start(result)) if inspect.isawaitable(result) else result


def _result_of(future: Future[_Result]) -> _Result:
    with idle():
        return future.result()


def start(awaitable: Awaitable[Any]) -> Future[Any]:
    """Cancelling the future cancels the coroutine, and the other way round."""
    import asyncio

    future: Future[Any] = Future()

    async def wait() -> None:
        _host_loop.set(None)  # A run started by this coroutine blocks the loop, so it must not wait for it.
        try:
            deliver = partial(future.set_result, await awaitable)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # Left to the task, `SystemExit` would stop the loop and never reach the run.
            if future.cancelled():
                raise
            deliver = partial(future.set_exception, error)
        if future.set_running_or_notify_cancel():
            deliver()

    def create_task() -> None:
        """The task takes its first step even if it is cancelled at once, so no coroutine is left unawaited."""
        task = loop.create_task(wait())
        task.add_done_callback(lambda _: future.cancel())
        future.add_done_callback(partial(pass_on_cancellation, task))

    def pass_on_cancellation(task: asyncio.Task[None], done: Future[Any]) -> None:
        if done.cancelled():
            with suppress(RuntimeError):  # The loop is closed.
                loop.call_soon_threadsafe(task.cancel)

    with _starting:
        loop = _host_loop.get() or _own_loop()
    loop.call_soon_threadsafe(create_task)
    return future


@cache
def _own_loop() -> "AbstractEventLoop":
    """One loop for all synchronous runs, because a tool's connections belong to the loop that opened them."""
    import asyncio

    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # The task that raised it hands it to whoever awaits it.
                loop.run_forever()

    threading.Thread(target=serve, name="bactrian-loop", daemon=True).start()
    return loop


def _start_afresh() -> None:
    """Neither the loop's thread nor one that was starting it survives a fork."""
    global _starting
    _starting = threading.Lock()
    _own_loop.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
