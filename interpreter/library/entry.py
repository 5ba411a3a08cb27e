"""The columns of the library tables.

The library knows nothing of labels. One rule labels every entry: the result, and whatever the entry changes,
carries the join of all that is reachable from its inputs. That is sound as long as each row tells the truth:

- It reads only its arguments (and the clock), the first no deeper than `reads` says, and keeps nothing between calls.
- It changes nothing but its first argument, and that only if `mutates` says so.
- It calls only the arguments listed in `calls`.
- It returns, and stores, only plan values.
- Its time and memory are about linear in its inputs, or else it has a `cost` or charges `Services` itself.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any

from bactrian.interpreter.values.opaque import Callee


class Result(Enum):
    """What a result may share with the inputs, which decides what a later write to it could hit."""

    FROZEN = auto()
    """Holds nothing that can change: text, numbers, dates, types, and tuples of these."""
    NEW = auto()
    """Newly made, though it may hold the inputs or their parts."""
    PART = auto()
    """May itself be an input, or a part of one."""
    LAZY = auto()
    """A Python iterator that goes on reading the inputs; each item counts as a `PART`."""


class Shares(Enum):
    """Which of the inputs a result may be or hold."""

    ANYTHING = auto()
    NOTHING = auto()
    """It is a new list of values that cannot change: `str.split`, `re.findall`."""
    ITEMS = auto()
    """The items of its arguments, but never an argument itself: `list`, `zip`."""
    CONTENTS = auto()
    """The same, and also its keyword arguments themselves: `dict`."""
    PICK = auto()
    """An item of the first argument, or another argument: `list.pop`, `next`."""
    LOOKUP = auto()
    """The value that a dictionary has under the second argument, or a later argument: `dict.get`."""
    CHOICE = auto()
    """As `PICK` when given one iterable, or else any argument: `max`."""
    ITERATOR = auto()
    """Anything; and if it is given an iterator, it may give that very one back: `iter`."""
    ARGUMENT = auto()
    """Its argument, which it never goes through: `repeat`."""


class Reads(Enum):
    """How far an entry looks into its first argument. The others always count as read in full."""

    TYPE = auto()
    OUTLINE = auto()
    """Its length, keys and order."""
    SLOTS = auto()
    """It may move or give out the items, but never looks inside them: `pop`, `rotate`."""
    ALL = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Entry(Callee):
    """A function, method or operator that plans may use."""

    name: str
    """Qualified as CPython would: `len`, `str.split`, `json.loads`."""
    run: Callable[..., Any]
    """A method takes its receiver first."""
    result: Result = Result.PART
    _: KW_ONLY
    reads: Reads = Reads.ALL
    shares: Shares = Shares.ANYTHING
    mutates: bool = False
    keeps: bool = False
    """It stores its other arguments in the first as they are, and none of their parts (`append`)."""
    prints: bool = False
    """Its result is text for the plan's output, and the plan gets None."""
    nests: bool = False
    """The items of its `LAZY` result hold iterators, which draw on the same source (`groupby`, `tee`)."""
    calls: tuple[int | str, ...] = ()
    """Positions and keywords that take a function. `run` receives these as Python callables."""
    cost: Callable[..., int] | None = None
    """Given the same arguments, the bytes to reserve first. If it raises, `run` is left to report the misuse."""
    bound: tuple[Any, ...] = ()
    """The frozen values that `run` already holds: a constructor's class, or a getter's keys."""

    def __repr__(self) -> str:
        return f"<built-in function {self.name}>"


@dataclass(frozen=True, slots=True, eq=False)
class Method(Callee):
    """An entry bound to its receiver."""

    entry: Entry
    receiver: Any

    @property
    def name(self) -> str:
        return self.entry.name

    def __repr__(self) -> str:
        return f"<built-in method {self.entry.name}>"


@dataclass(frozen=True, slots=True, eq=False)
class Module:
    """The allowed names of a module."""

    name: str
    members: Mapping[str, object]

    def __repr__(self) -> str:
        return f"<module {self.name!r}>"
