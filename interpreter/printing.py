"""Hands a plan's output to a reader while the plan runs.

Output is settled once nothing can take it back, that is, when every call before it has succeeded: see `futures`. The
reader is given it before each call, whenever a call that the plan ran past succeeds, and now and then while the plan
computes. So how often that happens depends on the calls and the time, and not on how much is printed.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from time import monotonic
from typing import Any, Protocol

from bactrian.interpreter.futures import Backlog
from bactrian.interpreter.host import Host, Postponed, Reply, Request
from bactrian.interpreter.labels import Label
from bactrian.interpreter.limits import Meter

Piece = tuple[str, Label]
_SECONDS_BETWEEN = 0.1


class Reader(Protocol):
    def lacks(self, count: int) -> bool:
        """Whether it wants any of the plan's first `count` pieces now."""

    def take(self, output: Sequence[Piece], count: int) -> None:
        """The first `count` are settled. It may raise `Halt`."""


class Printer:
    """Stands between a plan and its host, to see each call coming."""

    def __init__(self, host: Host, reader: Reader, meter: Meter) -> None:
        self._host, self._reader, self._meter = host, reader, meter
        self._due = 0.0

    def open(self, output: Sequence[Piece], backlog: Backlog) -> None:
        """Before the plan's first step."""
        self._output, self._backlog = output, backlog
        backlog.position, backlog.on_success, self._meter.on_check = output.__len__, self._flush, self._flush_if_due
        backlog.is_awaited = self._reader.lacks

    def close(self) -> None:
        """It also breaks the cycles that would keep the plan's values until the next collection."""
        self._backlog.on_success = self._meter.on_check = tuple

    def call(self, request: Request) -> Reply | Callable[[], Reply] | Postponed:
        self._flush()
        return self._host.call(request)

    def clock(self) -> Callable[[], datetime]:
        return self._host.clock()

    def remember(self, compute: Callable[[], Any]) -> Any:
        return self._host.remember(compute)

    def _flush(self) -> None:
        if self._reader.lacks(count := self._backlog.settled()):
            with self._meter.excused():
                self._reader.take(self._output, count)

    def _flush_if_due(self) -> None:
        if self._reader.lacks(self._backlog.settled()) and monotonic() >= self._due:
            self._flush()
            self._due = monotonic() + _SECONDS_BETWEEN
