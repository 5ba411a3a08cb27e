"""The values that only the evaluator understands: a plan's own functions and its iterators."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Final

from bactrian.interpreter.analysis.places import Place, Site, Write
from bactrian.interpreter.labels import CLEAN, Label, Value

Frame = list[Any]
Expression = Callable[[Frame], Value]
Statement = Callable[[Frame], Any]
"""Returns None to go on, BREAK, CONTINUE, or the `Value` of a `return`."""
Assignment = Callable[[Frame, Value], None]

BREAK: Final = object()
CONTINUE: Final = object()
UNBOUND: Final = object()
NOTHING: Final[Value] = (None, CLEAN)


class Raised(Exception):
    """Carries an exception that would mean something else to the host, such as `StopIteration`."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def raisable(error: BaseException) -> Exception:
    if isinstance(error, Exception) and not isinstance(error, StopIteration | RecursionError | MemoryError):
        return error
    return Raised(error)


@dataclass(frozen=True, slots=True, kw_only=True)
class Code:
    """What all the functions made by one `def` or `lambda` have in common."""

    node: ast.AST
    name: str
    signature: inspect.Signature
    slots: dict[str, int]
    """Where each parameter goes in the frame."""
    plain_slots: tuple[int, ...] | None
    """The same in order, if every parameter can be given by position."""
    collectors: dict[str, Site]
    """The sites that make `*args` and `**kwargs`."""
    blank_frame: Frame
    shared: tuple[tuple[int, Place], ...]
    body: Statement
    effects: tuple[Write, ...]
    generator_place: Place | None


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    code: Code
    outer: Frame
    defaults: dict[str, Value]

    def __repr__(self) -> str:
        return f"<function {self.code.name}>"


class Walk:
    """One pass over an iterable. `label` says what has decided so far how many items there are."""

    __slots__ = ("items", "label", "uniform")
    items: Iterator[Value]

    def __init__(self, label: Label = CLEAN) -> None:
        self.label = label
        self.uniform: Any = None
        """The iterable itself, if it cannot change and every item has just `label`."""


@dataclass(slots=True, eq=False)
class PlanIterator:
    """A walk that a plan holds as a value. Its position is mutable state, labelled by its note."""

    name: str
    walk: Walk
    pull: Callable[[PlanIterator], Any]
    """Advances it on behalf of the library function that is running."""
    running: bool = False

    def __iter__(self) -> PlanIterator:
        return self

    def __next__(self) -> Any:
        return self.pull(self)

    def __repr__(self) -> str:
        return f"<{self.name} object>"


# These names appear in CPython's own error messages.
Function.__name__ = "function"
PlanIterator.__name__ = "generator"
