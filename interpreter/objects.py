"""What only the evaluator understands: frames, compiled code, and a plan's own functions and iterators."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Final, Protocol

from bactrian.interpreter.analysis.places import Place, Site, Write
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Label, Value
from bactrian.interpreter.values.opaque import Callee

_FORMS_KEPT = 8


class Marked(Protocol):
    shape: Label


class Frame(list[Operand]):
    """The variables of one run of a scope, by their index."""

    __slots__ = ("cohorts", "parent")
    parent: Frame
    """The frame of the enclosing scope."""
    cohorts: dict[int, Marked]
    """For each shared variable, the marks that it has had since it was last assigned."""

    def up(self, hops: int) -> Frame:
        frame = self
        while hops:
            frame, hops = frame.parent, hops - 1
        return frame


@dataclass(frozen=True, slots=True)
class Layout:
    """How the frames of one scope begin."""

    blank: Sequence[Value]
    shared: tuple[tuple[int, Place], ...]


class Jump(Enum):
    BREAK = auto()
    CONTINUE = auto()


Signal = Jump | Operand | None
"""How a statement ended: with a jump, with the value of a `return`, or by reaching its end."""
Expression = Callable[[Frame], Operand]
Operation = Callable[[Operand, Operand], Operand]
Statement = Callable[[Frame], Signal]
Assignment = Callable[[Frame, Operand], None]

BREAK: Final = Jump.BREAK
CONTINUE: Final = Jump.CONTINUE
END: Final = object()
UNBOUND: Final = object()
DROPPED: Final = object()
"""Stands for a value that an earlier plan could not hand on."""
NOTHING: Final[Value] = (None, CLEAN)


class Raised(Exception):
    """Carries an exception that would mean something else to the host, such as `StopIteration`."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def raisable(error: BaseException) -> Exception:
    if isinstance(error, Exception) and not isinstance(error, StopIteration | RecursionError | MemoryError):
        return error
    return Raised(error)


def is_catchable(error: BaseException) -> bool:
    """Whether a plan may catch it. Running out of stack or memory is a limit like any other."""
    return isinstance(error, Exception) and not isinstance(error, RecursionError | MemoryError)


@dataclass(frozen=True, slots=True, kw_only=True)
class Code:
    """What all the functions made by one `def` or `lambda` have in common."""

    node: ast.AST
    name: str
    signature: inspect.Signature
    slots: dict[str, int]
    """Where each parameter goes in the frame."""
    arity: int | None
    """How many parameters there are, if each can be given by position. They are the first of the frame."""
    collectors: dict[str, Site]
    """The sites that make `*args` and `**kwargs`."""
    body: Statement
    layout: Layout
    effects: tuple[Write, ...]
    generator_place: Place | None
    callees: Callable[[], set[object]]
    """All that its body could call, at any depth."""
    global_named: Callable[[str], object]
    _positions: dict[object, dict[str, Any]] = field(default_factory=dict)

    def positions(self, count: int, keywords: Iterable[str]) -> dict[str, Any]:
        """Which argument each parameter takes, if the positional ones and then these keywords are numbered from 0."""
        if (found := self._positions.get(form := (count, *keywords))) is None:
            try:
                found = self.signature.bind(
                    *range(count), **{name: at for at, name in enumerate(keywords, count)}
                ).arguments
            except TypeError as error:
                raise TypeError(f"{self.name}() {error}") from None
            if not self.collectors and len(self._positions) < _FORMS_KEPT:
                self._positions[form] = found
        return found


@dataclass(frozen=True, slots=True, eq=False)
class Function(Callee):
    code: Code
    outer: Frame
    defaults: dict[str, Operand]

    @property
    def name(self) -> str:
        return self.code.name

    def __repr__(self) -> str:
        return f"<function {self.name}>"


class Walk:
    """One pass over an iterable. `label` says what has decided so far how many items there are."""

    __slots__ = ("is_metered", "items", "label", "uniform")
    items: Iterator[Operand]

    def __init__(self, label: Label = CLEAN) -> None:
        self.label, self.is_metered = label, False
        self.uniform: Any = None
        """The iterable itself, if it cannot change and every item has just `label`."""


@dataclass(slots=True, eq=False)
class PlanIterator:
    """A walk that a plan holds as a value. Its position is mutable state, labelled like a container's shape."""

    name: str
    walk: Walk
    place: Place
    monitor: Any
    """Has the library function that is running, if one is, and on whose behalf it then advances."""
    running: bool = False

    def __iter__(self) -> PlanIterator:
        return self

    def __next__(self) -> Any:
        if (call := self.monitor.running_call) is None:
            raise Untracked("an iterator was advanced by a route that labels cannot follow")
        if (item := call.receive(self)) is END:
            raise StopIteration
        return item

    def __repr__(self) -> str:
        return f"<{self.name} object>"


# These names appear in CPython's own error messages.
Function.__name__ = "function"
PlanIterator.__name__ = "generator"
