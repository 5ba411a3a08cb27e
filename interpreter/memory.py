"""What a plan's values are made of, and how much memory they hold."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from enum import Enum
from itertools import chain
from re import RegexFlag
from sys import getrefcount, getsizeof
from types import NoneType
from typing import Any

from bactrian.interpreter.errors import Exhausted, Untracked
from bactrian.interpreter.library.entry import Entry, Module
from bactrian.interpreter.library.regex import Match, Pattern
from bactrian.interpreter.limits import Meter
from bactrian.interpreter.objects import PlanIterator
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.mappings import DefaultDict, DictView
from bactrian.interpreter.values.opaque import Callee, Opaque
from bactrian.interpreter.values.records import Record
from bactrian.interpreter.values.sets import AnySet, PlanSet

MUTABLE = (list, dict, PlanSet, Record, deque, PlanIterator)
LARGE = 512
"""Bytes from which an object counts against the memory limit; a smaller one costs a step for every eight."""
TIMED = 8 * LARGE
"""After a call that has read more bytes than this, the clock is looked at."""
FIXED_SIZE = frozenset({NoneType, bool, float, date, datetime, time, timedelta, Match, Pattern, RegexFlag})
"""The types of the values that hold no others, and are never large enough to matter."""
SHORT = LARGE // 5
"""Text of fewer characters is not a large object, however wide they are."""
FEW = 32
"""So few items take no time to speak of."""
WORD = 1 << 62
"""Numbers below this size take constant time and space, so they need no metering of their own."""

_LEAVES = (Opaque, PlanIterator, type, Callee, range, Module, Enum, *ATOMS)
_SEQUENCES = (list, tuple, deque, AnySet)
_HEADER = 16
_RANGE_BITS = 128
_GARBAGE_BYTES = 16_000_000


def contents(target: Any) -> Iterable[Any] | None:
    """All that a library function could read through `target`, or None if there is nothing.

    INVARIANT contents: whatever `repr`, `==` or an attribute can reach is listed here. An unknown type stops the run.
    """
    if type(target) in ATOMS:
        return None
    if isinstance(target, _SEQUENCES):
        return target.members if isinstance(target, AnySet) else target
    if isinstance(target, dict):
        return chain(target, target.values(), [target.default_factory] if type(target) is DefaultDict else ())
    if isinstance(target, slice):
        return (target.start, target.stop, target.step)
    if isinstance(target, Record):
        return target.__dict__.values()
    if isinstance(target, _LEAVES):
        return None
    if isinstance(target, DictView):
        return target.mapping if target.kind == "keys" else [target.mapping]
    if isinstance(target, OSError):  # It keeps its file names out of `args`.
        return (*target.args, target.filename, target.filename2)
    if isinstance(target, BaseException):
        return target.args
    raise Untracked(f"a value of type `{type(target).__name__}` cannot be labelled")


def leaf_size(leaf: object) -> int:
    """About how many bytes a value with no contents takes to write out."""
    if type(leaf) in ATOMS:
        return leaf.__sizeof__()
    if isinstance(leaf, Opaque):
        return leaf.weight
    if isinstance(leaf, range):
        return 8 * max(0, (leaf.stop - leaf.start) // leaf.step)
    if isinstance(leaf, Enum):
        return len(repr(leaf))
    return 64 if isinstance(leaf, type) else getsizeof(leaf)


def footprint(container: object) -> int:
    """The bytes of an object itself, without its contents."""
    sized = container.members if isinstance(container, AnySet) else container
    return _HEADER + type(sized).__sizeof__(sized)


class Memory:
    """Counts large objects for as long as they live.

    `pinned` is the heap's table of notes. Each keeps its `target` alive, so the two tables are swept together.
    """

    def __init__(self, meter: Meter, pinned: dict[int, Any]) -> None:
        self.meter = meter
        self._pinned = pinned
        self._large: dict[int, tuple[object, int]] = {}
        self._held = 0
        self._sweep_at = 10_000
        self._free_at = _GARBAGE_BYTES

    def admit(self, size: int) -> None:
        """Refuse an operand so large that a few copies of it would not fit."""
        if 3 * size > self.meter.limits.memory:
            raise Exhausted("memory", "a value is too large to work on")

    def reserve(self, size: int) -> None:
        if self._held + size > self.meter.limits.memory:
            self._sweep()
            if self._held + size > self.meter.limits.memory:
                raise Exhausted("memory", "the plan needs too much memory")

    def hold(self, target: object, size: int) -> None:
        """Count a new object against the limits for as long as it lives."""
        if size < LARGE:
            self.meter.fuel -= size >> 3
        elif id(target) not in self._large:
            self.tidy()
            self.reserve(size)
            self._large[id(target)] = (target, size)
            self._held += size
            self.meter.beware(size)
            self.meter.spend(30 + (size >> 12))

    def run(self, entry: Entry, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Call a library function, if there is room for what it says that it needs."""
        if entry.cost:
            try:
                size = entry.cost(*positional, **named)
            except Exception:
                size = 0  # The function itself reports the misuse, in CPython's words.
            if size:
                self.reserve(size)
        if not (entry.mutates and positional):
            return entry.run(*positional, **named)
        before, result = footprint(positional[0]), entry.run(*positional, **named)
        self.meter.spend(max(0, footprint(positional[0]) - before) >> 3)
        return result

    def append_text(self, box: list[str], more: str) -> str:
        """`box[0] + more`. If the box holds the only reference, CPython extends it in place, in linear time."""
        text = box.pop()
        size = (len(text) + len(more)) * (1 if text.isascii() and more.isascii() else 4)
        if getrefcount(text) <= 2 + (id(text) in self._large):
            self._release(id(text))
            self.meter.fuel += size >> 12  # `hold` charges for a copy.
        self.reserve(size)
        text += more
        self.hold(text, size)
        return text

    def hold_whole(self, target: Any) -> None:
        """The same for a result that may be new at any depth."""
        if type(target) is list or isinstance(
            target, Record
        ):  # Most are a few short values, which are counted in one go.
            few = target if type(target) is list else target.__dict__.values()
            if len(few) < FEW and ATOMS.issuperset(map(type, few)) and (size := sum(map(getsizeof, few))) < 2 * LARGE:
                self.meter.fuel -= 8 + (size >> 3)
                return
        seen, waiting = {id(target)}, [target]
        while waiting:
            part = waiting.pop()
            if type(part) is range and max(abs(part.start), abs(part.stop)).bit_length() > _RANGE_BITS:
                raise Exhausted("memory", "the numbers of this range are too large")
            if (small := footprint(part)) >= LARGE:
                self.hold(part, small)
                small = 0
                if type(part) is list and set(map(type, part)) == {str} and max(map(len, part)) < LARGE:
                    self.meter.spend((40 * len(part) + sum(map(len, part))) >> 3)  # The lines of a text, in one go.
                    continue
            for inner in contents(part) or ():
                kind = type(inner)
                if kind is str and len(inner) < LARGE:
                    small += 40 + len(inner) if len(inner) > 1 else 0
                elif kind is int and inner.bit_length() < LARGE:
                    small += 0 if -5 <= inner <= 256 else 32
                elif kind is float:
                    small += 24
                elif inner is not None and kind is not bool and id(inner) not in seen:
                    seen.add(id(inner))
                    waiting.append(inner)
            self.meter.spend(small >> 3)

    def tidy(self) -> None:
        """Before a table grows."""
        if len(self._pinned) + len(self._large) > self._sweep_at:
            self._sweep()
        elif self._held > self._free_at:  # Making that many bytes has cost a step for each entry.
            self._free()

    def _sweep(self) -> None:
        self.meter.fuel -= len(self._pinned) + len(self._large)
        self._free()

    def _free(self) -> None:
        """Forget the objects that only these tables keep alive. The newest go first, and free what they hold."""
        for key in reversed(list(self._pinned)):
            if getrefcount(self._pinned[key].target) <= 2 + (key in self._large):
                del self._pinned[key]
                self._release(key)
        for key in reversed(list(self._large)):
            if getrefcount(self._large[key][0]) <= 2:
                self._release(key)
        entries = len(self._pinned) + len(self._large)
        self._sweep_at, self._free_at = 10_000 + 2 * entries, self._held + _GARBAGE_BYTES + (entries << 12)

    def _release(self, key: int) -> None:
        self._held -= self._large.pop(key, (None, 0))[1]
