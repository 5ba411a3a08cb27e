"""Decides when the runs of asynchronous callers begin, and which of them compute.

A run is synchronous code on a thread of its own. Threads that wait cost little, but those that compute compete with the
host's loop for the interpreter lock, and a few dozen starve it. So there are two bounds:

- A `Bound` has a number of places. A job keeps one from its beginning to its end; the others queue without a thread.
- In the whole process only a few jobs have the floor, that is, may compute. A job gives it up while it is `idle`, as in
  a tool, a model or a hook, and then lines up for it again. A plan that computes for long does so after each turn.
  Only one job that has not begun is in that line at a time, so a burst does not hold up the jobs under way.

Jobs may start each other and wait for each other. One started by a live job needs no place. One that keeps the floor
for long, because it blocks where nobody expected it, goes on but does not count until it next lines up.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from bactrian.interpreter.limits import give_way

if TYPE_CHECKING:
    from asyncio import Future

_Result = TypeVar("_Result")
_FLOOR = 2
_TURN, _SHORTEST_STAY, _LONGEST_STAY = 0.02, 0.05, 0.5
_IDLE_SHARE = 0.1
"""With less of a processor than this, those who have the floor are taken to be blocked."""


@dataclass(frozen=True, eq=False)
class Bound:
    places: int


@dataclass
class _Queue:
    free: int
    jobs: deque["_Job"] = field(default_factory=deque)


@dataclass(slots=True, eq=False)
class _Job:
    """It is kept small, since the garbage collector stops the loop for longer with every object that is queued."""

    work: Callable[[], Any]
    context: Context
    future: "Future[Any]"
    queue: _Queue | None = None
    thread: int | None = None
    """Set while it is at work on that thread, and not idle."""
    called: threading.Event | None = None
    """Set when it gets the floor again. None if it has not begun."""
    seconds_in_line: float = 0.0
    has_ended: bool = False

    def deliver(self, setter: Callable[[Any], None], outcome: object) -> None:
        with suppress(RuntimeError):  # The loop is closed.
            self.future.get_loop().call_soon_threadsafe(lambda: None if self.future.cancelled() else setter(outcome))


_current: ContextVar[_Job | None] = ContextVar("job", default=None)


class _Scheduler:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queues: WeakKeyDictionary[Bound, _Queue] = WeakKeyDictionary()
        self._placed: deque[_Job] = deque()
        """Not yet begun. The first is in the line."""
        self._line: deque[_Job] = deque()
        self._floor: dict[_Job, float] = {}
        self._has_thread = False

    def add(self, job: _Job, bound: Bound | None) -> None:
        with self._changed:
            if not self._has_thread:
                threading.Thread(target=self._serve, name="bactrian-scheduler", daemon=True).start()
                self._has_thread = True
            if bound is None:
                self._place(job)
            else:
                job.queue = self._queues.setdefault(bound, _Queue(bound.places))
                job.queue.jobs.append(job)
                self._fill(job.queue)

    def _fill(self, queue: _Queue) -> None:
        while queue.free and queue.jobs:
            queue.free -= 1
            self._place(queue.jobs.popleft())

    def _place(self, job: _Job) -> None:
        self._placed.append(job)
        if len(self._placed) == 1:
            self._line.append(job)

    def wake(self) -> None:
        with self._changed:
            if self._line:
                self._changed.notify()

    def take_floor(self, job: _Job) -> None:
        with self._changed:
            if not self._line and len(self._floor) < _FLOOR:
                self._floor[job] = time.monotonic()
                return
            job.called = called = threading.Event()
            self._line.append(job)
            self._changed.notify()
        since = time.monotonic()
        called.wait()
        job.seconds_in_line += time.monotonic() - since

    def leave_floor(self, job: _Job) -> None:
        with self._changed:
            self._floor.pop(job, None)
            self.wake()

    def is_turn_over(self, job: _Job) -> bool:
        since = self._floor.get(job)
        return since is None or (bool(self._line) and time.monotonic() - since > _TURN)

    def _serve(self) -> None:
        while True:
            self._call_next()

    def _call_next(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._line)
            while len(self._floor) >= _FLOOR:
                self._wait_for_room()
            job = self._line.popleft()
            self._floor[job] = time.monotonic()
            if job.called:
                return job.called.set()
            self._placed.popleft()
            if self._placed:
                self._line.append(self._placed[0])
        if job.future.cancelled() or job.future.get_loop().is_closed():
            return self._end(job)
        try:
            threading.Thread(target=job.context.run, args=(self._run, job), daemon=True).start()
        except RuntimeError as error:  # The system has no more threads.
            job.deliver(job.future.set_exception, error)
            self._end(job)

    def _wait_for_room(self) -> None:
        used = time.process_time()
        if self._changed.wait_for(lambda: len(self._floor) < _FLOOR, _SHORTEST_STAY):
            return
        job, since = next(iter(self._floor.items()))
        is_blocked = time.process_time() - used < _SHORTEST_STAY * _IDLE_SHARE
        if is_blocked or time.monotonic() - since > _LONGEST_STAY:
            del self._floor[job]

    def _run(self, job: _Job) -> None:
        _current.set(job)
        give_way.set(_give_way)
        job.thread = threading.get_ident()
        try:
            job.deliver(job.future.set_result, job.work())
        except BaseException as error:
            job.deliver(job.future.set_exception, error)
        finally:
            _current.set(None)  # The job holds this context, and the cycle would keep its result.
            if self is _scheduler:
                self._end(job)

    def _end(self, job: _Job) -> None:
        with self._changed:
            job.thread, job.has_ended = None, True
            if job.queue:
                job.queue.free += 1
                self._fill(job.queue)
            self.leave_floor(job)


_scheduler = _Scheduler()


def submit(work: Callable[[], _Result], context: Context, bound: Bound | None) -> "Future[_Result]":
    """Do `work` on a thread, in its turn. If the future is cancelled before then, it is never begun."""
    import asyncio

    loop, parent = asyncio.get_running_loop(), _current.get()
    job = _Job(work, context, loop.create_future())
    _scheduler.add(job, None if parent and not parent.has_ended else bound)
    loop.call_soon(_scheduler.wake)  # Not at once, so that the loop takes in a whole burst without competition.
    return job.future


@contextmanager
def idle() -> Iterator[None]:
    """Around whatever may block. It does nothing on a thread that is not a job's own."""
    job = _current.get()
    if job is None or job.thread != threading.get_ident():
        yield
        return
    job.thread = None
    _scheduler.leave_floor(job)
    try:
        yield
    finally:
        _scheduler.take_floor(job)
        job.thread = threading.get_ident()


def _give_way() -> None:
    if (job := _current.get()) and _scheduler.is_turn_over(job):
        with idle():
            pass


def seconds_in_line() -> float:
    """How long the current job, if there is one, has waited for the floor since it began."""
    job = _current.get()
    return job.seconds_in_line if job else 0.0


def _start_afresh() -> None:
    """A child has none of its parent's jobs."""
    global _scheduler
    _scheduler = _Scheduler()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
