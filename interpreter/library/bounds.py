"""Checks that run before work that is larger or slower than its inputs."""

from collections.abc import Iterator, Sized
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.services import current

MAX_INT_BITS = 100_000
MAX_DECIMAL_DIGITS = 2000
MAX_CALL_STEPS = 20_000_000
"""The worst case that one uninterruptible call may risk, in steps of about 0.1 microseconds."""
SMALL = 4096
"""Sizes up to this are left to the accounting that follows every call."""
SLOT = 8
PIECE = 60
"""The bytes of one short string in a list."""

_BATCH = 1024


def reserve(size: int) -> None:
    if size > SMALL:
        current.get().reserve(size)


def foresee(steps: int) -> None:
    """Refuse a call that could not be stopped in time."""
    if steps > MAX_CALL_STEPS:
        raise Exhausted("compute_seconds", "one operation would take too long")


def out_of_time() -> Exhausted:
    return Exhausted("compute_seconds", "the plan computed for too long")


def check_clock() -> float:
    """The seconds left, if there are any."""
    left = current.get().seconds_left()
    if left <= 0:
        raise out_of_time()
    return left


def check_bits(bits: float) -> None:
    if bits > MAX_INT_BITS:
        raise Exhausted("memory", f"an integer would be longer than {MAX_INT_BITS:,} bits")


def check_decimal(value: object) -> None:
    """A short decimal can stand for a vast integer, and a long one is slow to convert."""
    if not isinstance(value, Decimal) or not value.is_finite():
        return
    if abs(value.adjusted()) > MAX_DECIMAL_DIGITS or len(str(value)) > MAX_DECIMAL_DIGITS:
        raise Exhausted("memory", f"a decimal would be longer than {MAX_DECIMAL_DIGITS:,} digits")


def decimal_cost(*arguments: object, **keywords: object) -> int:
    for value in (*arguments, *keywords.values()):
        check_decimal(value)
    return 0


def char_size(*texts: object) -> int:
    """The most bytes that a character takes once these texts are put together."""
    for text in texts:
        if isinstance(text, str) and not text.isascii():
            return 4
    return 1


def items_size(items: object) -> int:
    """The bytes of a list of these items. An iterator counts for nothing here, since each item is metered."""
    if isinstance(items, str):
        return len(items) * (SLOT if items.isascii() else SLOT + 80)
    if isinstance(items, range):
        return max(0, (items.stop - items.start) // items.step) * (SLOT + 32)
    return len(items) * SLOT if isinstance(items, Sized) else 0


def listing_cost(*sources: object, **named: object) -> int:
    """For a call that makes a list of each argument."""
    return sum(map(items_size, (*sources, *named.values())))


def paced(items: Any) -> Any:
    """The same items, with a look at the clock between batches: hashing numbers that collide is quadratic."""
    if isinstance(items, (list, tuple, range)) and len(items) > _BATCH:
        return chain.from_iterable(_batches(iter(items)))
    return items


def _batches(items: Iterator[Any]) -> Iterator[list[Any]]:
    while batch := list(islice(items, _BATCH)):
        check_clock()
        yield batch
