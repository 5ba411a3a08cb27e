"""Streams: a run's journal, read as updates while it is written.

A stream is shown the journal whenever that has grown: by its writer in this process, or by a watcher of the store. It
only keeps the journal and wakes its reader, who turns events into updates at its own pace. So the run never waits, and
nothing is buffered but what the run holds anyway.

INVARIANT once: updates are a function of the journal alone, and a replay writes nothing that the journal has. So every
reader sees the same updates under the same ids, and a stream that begins at some event repeats nothing from before it.
"""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from bactrian.journal import kinds
from bactrian.journal.approvals import as_request
from bactrian.journal.events import Event
from bactrian.journal.journal import Journal, following
from bactrian.journal.output import pieces_after, settled_output
from bactrian.journal.records import recorded_arguments, recorded_decision
from bactrian.journal.waiting import Watcher
from bactrian.results import Run
from bactrian.scheduler import Bound, idle
from bactrian.threads import Flag, detached, in_thread
from bactrian.updates import Answered, Asked, Decided, Finished, Planned, Printed, Started, Update

if TYPE_CHECKING:
    import asyncio

__all__ = ["Stream"]

Begin = Callable[[Callable[[Journal], None], bool], "Future[Run] | asyncio.Future[Run]"]
"""Is given what to show the journal to, and whether the reader is asynchronous."""
_UPDATES_IN_A_TURN = 500
BEGINNING = "0-0"
"""Comes before the id of every update."""


class Narrator:
    """Turns a run's events, in order, into updates."""

    def __init__(self, earlier: Sequence[Event] = ()) -> None:
        self.told = len(earlier)
        self.printed = len(settled_output(earlier))
        self._decisions = {event.key: event for event in earlier if kinds.DECISION.matches(event)}

    def tell(self, event: Event) -> list[Update]:
        makers = list(self._makers(event))
        self.told = event.sequence
        return [make(run_id=event.run_id, id=f"{event.sequence}-{at}") for at, make in enumerate(makers, 1)]

    def _makers(self, event: Event) -> Iterator[Callable[..., Update]]:
        for text, label in pieces_after(self.printed, event):
            self.printed += 1
            yield partial(Printed, text=text, label=label)
        if kinds.RUN.matches(event):
            yield Started
        elif kinds.PLAN.matches(event) and (source := event.values["source"]) is not None:
            may_quote = event.details.get("source") is None
            yield partial(Planned, plan=event.key, source=source, ok=event.details["ok"], may_quote_data=may_quote)
        elif kinds.DECISION.matches(event) and self._is_news(event):
            call: dict[str, Any] = {"call": event.key, "tool": event.details["tool"], "line": event.details["line"]}
            yield partial(Decided, **call, arguments=recorded_arguments(event), decision=recorded_decision(event))
        elif kinds.RESULT.matches(event):
            yield partial(Finished, call=event.key, tool=event.details["tool"], outcome=event.details["outcome"])
        elif kinds.REUSE.matches(event):
            yield partial(Finished, call=event.key, tool=event.details["tool"], outcome="reused")
        elif kinds.ASK.matches(event):
            yield partial(Asked, request=as_request(event))
        elif kinds.ANSWER.matches(event):
            yield partial(Answered, request_id=f"{event.run_id}-{event.key}", answer=kinds.said(event))

    def _is_news(self, event: kinds.Decided) -> bool:
        before, self._decisions[event.key] = self._decisions.get(event.key), event
        return before is None or _gist(before) != _gist(event)


def _gist(event: kinds.Decided) -> object:
    return event.details["verdict"], event.values["arguments"]


class Stream:
    """The updates of a run, and last the `Run` as it ended or paused. Read it with `async for` or with `for`.

    Its work begins when the first update is asked for. From then on the run goes on, whatever becomes of the reader.
    """

    def __init__(self, begin: Begin, after: str | None = None, *, on_close: Callable[[], object] = tuple) -> None:
        """Without `after`, it leaves out what the journal holds when it is first shown."""
        if after is not None and not (isinstance(after, str) and re.fullmatch(r"[0-9]{1,18}-[0-9]{1,18}", after)):
            raise ValueError(f"`after` takes the `id` of an update, such as '12-1', not {after!r}")
        self._begin: Begin | None = begin
        self._on_close = on_close
        self._after = None if after is None else _place(after)
        self._events: Sequence[Event] = ()
        self._narrator: Narrator | None = None
        self._ready: deque[Update | Run] = deque()
        self._outcome: Future[Run] | asyncio.Future[Run] | None = None
        self._changed: Future[None] = Future()
        self._is_closed = False
        self._lock = threading.Lock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Update | Run:
        while isinstance(item := self._next(is_async=False), Future):
            with idle():
                item.result()
        if item is None:
            raise StopIteration
        return item

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update | Run:
        """Cancelling it, as a time-out does, loses no update."""
        import asyncio

        if len(self._ready) % _UPDATES_IN_A_TURN == 1:  # A long output must not keep the loop from its other work.
            await asyncio.sleep(0)
        while isinstance(item := self._next(is_async=True), Future):
            await asyncio.wrap_future(item)
        if item is None:
            raise StopAsyncIteration
        return item

    async def start(self) -> Self:
        """Wait for the first update, and leave it to be read. So a route can raise before it begins its response."""
        if (first := await anext(self, None)) is not None:
            self._ready.appendleft(first)
        return self

    def close(self) -> None:
        """Stop reading. The run goes on."""
        self._is_closed, self._begin, self._events = True, None, ()
        self._ready.clear()
        self._on_close()
        self._wake()

    async def aclose(self) -> None:
        self.close()

    def _see(self, journal: Journal) -> None:
        """On the writer's thread, so it takes no lock."""
        if self._after is None:
            self._after = len(journal.events) + 1, 0
        if not self._is_closed:
            self._events = journal.events
            self._wake()

    def _wake(self, _: object = None) -> None:
        with suppress(InvalidStateError):  # The reader is awake already, or has left.
            self._changed.set_result(None)

    def _next(self, *, is_async: bool) -> Update | Run | Future[None] | None:
        """None at the end; or a future, which is done when it is worth asking again."""
        with self._lock:
            if begin := self._begin:
                self._begin = None
                self._outcome = begin(self._see, is_async)
                self._outcome.add_done_callback(self._wake)
            if self._ready:
                return self._ready.popleft()
            # In this order, so that nothing can happen unnoticed between a look and the wait.
            self._changed = changed = Future[None]()
            if self._is_closed or self._outcome is None:
                return None
            has_ended = self._outcome.done()
            while not self._ready and self._read_event():
                pass
            if self._ready:
                return self._ready.popleft()
            if not has_ended:
                return changed
            try:
                return self._as_told(self._outcome.result())
            finally:
                self.close()

    def _read_event(self) -> bool:
        if not (events := self._events) or (after := self._after) is None:
            return False
        self._narrator = narrator = self._narrator or Narrator(events[: max(after[0] - 1, 0)])
        if narrator.told >= len(events):
            return False
        event = events[narrator.told]
        self._ready += narrator.tell(event)[after[1] if event.sequence == after[0] else 0 :]
        return True

    def _as_told(self, run: Run) -> Run:
        """Output that a failing store did not take is left for the resumption to tell."""
        return replace(run, pieces=run.pieces[: self._narrator.printed]) if self._narrator else run


def _place(update_id: str) -> tuple[int, int]:
    sequence, number = update_id.split("-")
    return int(sequence), int(number)


def of_work(work: Callable[[Flag], Run], bound: Bound, run_id: str | None = None, after: str | None = None) -> Stream:
    """`work` carries on the run `run_id` in this process, or else starts one."""

    def followed(see: Callable[[Journal], None], stop: Flag) -> Run:
        with following(run_id, see):
            return work(stop)

    def begin(see: Callable[[Journal], None], is_async: bool) -> "Future[Run] | asyncio.Future[Run]":
        return detached(partial(followed, see), bound, on_this_loop=is_async)

    return Stream(begin, BEGINNING if run_id is None else after)


def of_store(
    watcher: Watcher, prepare: Callable[[], str], after: str | None, resumed: Callable[[], Journal] | None = None
) -> Stream:
    """For a run that other processes carry on. `prepare` sets that going, on a thread, and gives the run's id.

    `resumed` reads the journal as it is before then.
    """
    closed = Future[None]()

    def begin(see: Callable[[Journal], None], is_async: bool) -> Future[Run]:
        outcome = Future[Run]()

        def named_run() -> str:
            if resumed:
                see(resumed())
            return prepare()

        def watch(named: Future[str]) -> None:
            if error := named.exception():
                outcome.set_exception(error)
                return
            watched = watcher.watch(named.result(), None, see)
            watched.add_done_callback(pass_on)
            closed.add_done_callback(lambda _: watched.cancel())

        def pass_on(watched: Future[Run]) -> None:
            if not watched.cancelled():
                outcome.set_exception(error) if (error := watched.exception()) else outcome.set_result(watched.result())

        in_thread(named_run).add_done_callback(watch)
        return outcome

    return Stream(begin, after, on_close=closed.cancel)
