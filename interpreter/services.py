"""What label-free code (the library and the data types) may ask of the run that called it."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Protocol


class Services(Protocol):
    def reserve(self, size: int) -> None:
        """Stop the run unless `size` more bytes fit. Called before allocating them."""

    def spend(self, steps: int) -> None:
        """Charge for work before doing it; a step is about 0.1 microseconds."""

    def seconds_left(self) -> float:
        """How long one uninterruptible operation may still compute."""

    def now(self) -> datetime:
        """The host's clock, with a time zone."""

    def remember(self, compute: Callable[[], Any]) -> Any:
        """For code of the host that may give another value each time: a replay gets the first."""

    def iterator(self, items: Iterable[Any], name: str) -> Iterator[Any]:
        """An iterator that may be placed inside the result of a `LAZY` entry."""


current: ContextVar[Services] = ContextVar("bactrian_services")
