"""Keeps a few paused runs where they stand, so that one with many approvals is not replayed for each of them.

A run with a long journal is resumed on a stack of its own, a greenlet. When it comes to a question it writes its pause
as any run does, and the stack is parked. Replay stays the general way: a parked run is carried on only by the agent
and the thread that parked it, if its journal still has the same head, and if the resumer has a value for each context
variable that the run can see. Otherwise it is dropped. Asynchronous callers have no thread of their own, so they share
a few that last.

INVARIANT replay: a run that is carried on does what its replay would. The gate judges the waiting call afresh, and
all goes on in the resumer's context variables.

INVARIANT idle: a parked run has no owner, so it holds no lease and can write nothing. Dropping it raises `Interrupted`
in the gate, which no plan can catch.

INVARIANT bounded: the process has only so many stacks, and each is within its run's limit on memory.
"""

import decimal
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from queue import SimpleQueue
from typing import Any

from greenlet import getcurrent, greenlet

from bactrian.interpreter import services
from bactrian.journal.errors import StoreError
from bactrian.journal.journal import Interrupted, Journal
from bactrian.results import Run
from bactrian.runs.plan_loop import Session
from bactrian.scheduler import idle
from bactrian.state.run_state import Setup

SHORT_JOURNAL = 12
"""Up to this many events, a replay costs too little to be worth a place."""
_PLACES, _PLACES_PER_THREAD, _LASTING_THREADS = 16, 3, 4
_places = threading.Semaphore(_PLACES)


def _variables_of_a_plan() -> set[ContextVar[Any]]:
    (context := Context()).run(decimal.getcontext)
    return {services.current, *context}


_PLANS_OWN = _variables_of_a_plan()


class Parked:
    """A session on its own stack. It has one of the places until it ends or is dropped."""

    def __init__(self, setup: Setup, journal: Journal, session: Session) -> None:
        self.setup, self.journal, self.session = setup, journal, session
        self.is_taken = False
        """Whether it has left the lot, and has been neither driven nor dropped since."""
        self._root = self._top = greenlet(lambda _: session.drive(self._park))
        self._root.gr_context = self._context = copy_context()

    def fits_context(self) -> bool:
        """A variable can be given another value, but it cannot be taken away."""
        return {*self._context, *(self._top.gr_context or ())} <= {*copy_context(), *_PLANS_OWN}

    def drive(self) -> Run:
        """As `Session.drive`."""
        given = copy_context()
        self._context.run(_assign, given, set())
        try:
            return self._switch(given)
        finally:
            if not self._root.dead:
                _lot.runs[self.journal.run_id] = self

    def drop(self) -> None:
        with suppress(Interrupted):
            self._switch(None)

    def _switch(self, given: Context | None) -> Run:
        self._root.parent, self.is_taken = getcurrent(), False
        try:
            run: Run = self._top.switch(given)
            return run
        finally:
            if self._root.dead:
                _places.release()

    def _park(self, paused: Run) -> None:
        """On the run's stack, or on that of one of its generators."""
        self._top = getcurrent()
        assert self._root.parent is not None
        if (given := self._root.parent.switch(paused)) is None:
            raise Interrupted(StoreError("the run is no longer parked"))
        _assign(given, _PLANS_OWN)


def _assign(given: Context, spared: set[ContextVar[Any]]) -> None:
    for variable in set(given) - spared:
        variable.set(given[variable])


class _Runs(dict[str, Parked]):
    """By id, the oldest first."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def __del__(self, me: Callable[[], int] = threading.get_ident) -> None:
        """Only its own thread can unwind a stack, and no collector frees one. The process's end needs neither."""
        if self and self._thread.ident == me() and self._thread.name != "MainThread":
            for parked in self.values():
                parked.drop()


class _Lot(threading.local):
    def __init__(self) -> None:
        self.runs = _Runs()


_lot = _Lot()


def take(setup: Setup, run_id: str) -> Parked | None:
    """The run, if it is parked here and fits. The caller must drive it or drop it."""
    if parked := _lot.runs.pop(run_id, None):
        if parked.setup is setup and parked.fits_context():
            parked.is_taken = True
            return parked
        parked.drop()
    return None


def drive(setup: Setup, journal: Journal, session: Session) -> Run:
    """As `Session.drive`, but parks the run at its next question if there is room."""
    runs = _lot.runs
    while len(runs) >= _PLACES_PER_THREAD or not _places.acquire(blocking=False):
        if not runs:
            return session.drive()
        runs.pop(next(iter(runs))).drop()
    return Parked(setup, journal, session).drive()


class _LastingThread:
    """It begins when it is first needed, and does one piece of work at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._work: SimpleQueue[tuple[Context, Callable[[], Run], Future[Run]]] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="bactrian-parking", daemon=True)

    def do(self, work: Callable[[], Run]) -> Run:
        if self._thread.ident is None:
            self._thread.start()
        self._work.put((copy_context(), work, future := Future[Run]()))
        with idle():
            return future.result()

    def _serve(self) -> None:
        while True:
            self._do_next(*self._work.get())

    def _do_next(self, context: Context, work: Callable[[], Run], future: Future[Run]) -> None:
        try:
            future.set_result(context.run(work))
        except BaseException as error:
            future.set_exception(error)


_threads: list[_LastingThread] = []


def on_lasting_thread(run_id: str, work: Callable[[], Run]) -> Run | None:
    """Each run always has the same one. None if another run is using it."""
    thread = _threads[hash(run_id) % len(_threads)]
    if not thread.lock.acquire(blocking=False):
        return None
    try:
        return thread.do(work)
    finally:
        thread.lock.release()


def _start_afresh() -> None:
    """No other thread survives a fork."""
    _threads[:] = [_LastingThread() for _ in range(_LASTING_THREADS)]


_start_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
