"""The columns of the library tables.

The library knows nothing of labels. One rule labels every entry: the result, and whatever the entry changes,
carries the join of all that is reachable from its inputs. That is sound as long as each row tells the truth:

- It reads only its arguments (and the clock), and keeps nothing between calls.
- It changes nothing but its first argument, and that only if `mutates` says so.
- It calls only the arguments listed in `calls`.
- It returns, and stores, only plan values.
- Its time and memory are about linear in its inputs, or else it has a `cost` or charges `Services` itself.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any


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


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """A function, method or operator that plans may use. Not callable, so no library can call it unseen."""

    name: str
    """Qualified as CPython would: `len`, `str.split`, `json.loads`."""
    run: Callable[..., Any]
    """A method takes its receiver first."""
    result: Result = Result.PART
    _: KW_ONLY
    mutates: bool = False
    moves_only: bool = False
    """Never looks inside the items of its first argument (`pop`, `rotate`), so they are not measured."""
    nests: bool = False
    """The items of its `LAZY` result hold iterators, which draw on the same source (`groupby`, `tee`)."""
    calls: tuple[int | str, ...] = ()
    """Positions and keywords that take a function. `run` receives these as Python callables."""
    cost: Callable[..., int] | None = None
    """Given the same arguments, the bytes to reserve first. If it raises, `run` is left to report the misuse."""

    def __repr__(self) -> str:
        return f"<built-in function {self.name}>"


@dataclass(frozen=True, slots=True, eq=False)
class Method:
    """An entry bound to its receiver."""

    entry: Entry
    receiver: Any

    def __repr__(self) -> str:
        return f"<built-in method {self.entry.name}>"


@dataclass(frozen=True, slots=True, eq=False)
class Module:
    """The allowed names of a module."""

    name: str
    members: Mapping[str, object]

    def __repr__(self) -> str:
        return f"<module {self.name!r}>"
