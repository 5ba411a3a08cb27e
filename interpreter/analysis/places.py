"""Places: names for the mutable state that a piece of a plan could write, whether or not it runs.

A place stands for all the objects that one expression makes. A site is one node of the plan, with the places that it
could write. A region is a stretch of code that may or may not run.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, Final

from bactrian.interpreter.analysis.resolve import Variable
from bactrian.interpreter.host import ToolRef

Write = tuple["Place", str | None]
"""A place, and the one key or field that is written, if that is known."""
Key = str | int | EllipsisType | None
KEYS: Final = ...


class Place:
    __slots__ = ("factories", "meaning", "parts", "runs", "version", "written")

    def __init__(self, meaning: Any = None) -> None:
        self.meaning = meaning
        """What calling it does: a function's node, a library value, a method's name. None for plain data."""
        self.parts: dict[Key, set[Place]] = {}
        """What it may hold, by key; None stands for any key, and `KEYS` for a dictionary's keys themselves."""
        self.runs: Site | None = None
        """For an iterator, what advancing it does."""
        self.factories: set[Place] = set()
        """For a `defaultdict`, what a missing key calls."""
        self.written = False
        self.version = 0
        """Goes up whenever one of its objects changes, or gains a label."""


@dataclass(frozen=True, slots=True)
class Outside:
    """The state beyond a plan's variables and objects, as more places."""

    world: Place = field(default_factory=Place)
    storage: dict[str, Place] = field(default_factory=lambda: defaultdict(Place))
    """The parts of the world that the host labels itself, by name."""
    output: Place = field(default_factory=Place)
    progress: Place = field(default_factory=Place)
    """That the plan has not ended yet."""


@dataclass(eq=False, slots=True)
class Site:
    """What one node of the plan could do. A routine's site runs all the sites in its body."""

    node: ast.AST | None = None
    made: Place = field(default_factory=Place)
    """The object that it gives, when that is new."""
    inner: Place = field(default_factory=Place)
    """New objects inside that one."""
    writes: set[Write] = field(default_factory=set)
    runs: set[Site] = field(default_factory=set)
    advances: set[Place] = field(default_factory=set)
    """The iterators that it advances and that are stored nowhere, as in `sum(x for x in xs)`. Since no other code can
    tell how far they have come, advancing them is not a write."""
    callees: set[object] = field(default_factory=set)
    receiver: Variable | None = None
    """The variable that names the changed object, as in `found.append(x)`."""
    receiver_writes: set[Write] = field(default_factory=set)
    receiver_is_own: bool = False
    """The receiver is always made by the same call of the function that changes it."""
    inserts: bool = False
    """It reads an item of what may be a `defaultdict`, so it may write."""
    writable: frozenset[Place] = frozenset()
    effects: tuple[Write, ...] = ()
    """All that it could write, itself or through what it runs. Filled in by the compiler."""
    calls_tools: bool = True

    @property
    def line(self) -> int:
        return getattr(self.node, "lineno", 0)

    @property
    def acts(self) -> bool:
        """Whether it could write anything, or run a tool or other code of the plan."""
        return bool(self.writes or self.receiver_writes or self.runs or self.callees)

    def indirect_writes(self) -> set[Write]:
        """What the code that it runs could write, of the state that exists before it starts."""
        writes: set[Write] = set()
        for site in self.reached():
            writes |= site.writes if site.receiver_is_own else site.writes | site.receiver_writes
        return writes

    def may_call_tool(self) -> bool:
        """Whether it, or the code that it runs, could."""
        return any(isinstance(callee, ToolRef) for site in (self, *self.reached()) for callee in site.callees)

    def may_print(self, outside: Outside) -> bool:
        return (outside.output, None) in self.writes | self.indirect_writes()

    def reached(self) -> set[Site]:
        """All that it could run, at any depth."""
        seen = set(self.runs)
        waiting = list(seen)
        while waiting:
            site = waiting.pop()
            waiting += site.runs - seen
            seen |= site.runs
        return seen


NO_SITE = Site()
"""For work that writes nothing, and makes only objects that are never changed."""


@dataclass(frozen=True, slots=True)
class Region:
    """Code that may or may not run, and all that it could write. Variables are (hops, index) from its frame."""

    variables: tuple[tuple[int, int], ...]
    receivers: tuple[tuple[int, int, str | None, tuple[Write, ...]], ...]
    """Variables that it never assigns but writes through: the key, and the places to fall back on."""
    writes: tuple[Write, ...]
    escapes: bool
    """It holds a `break`, `continue`, `return` or `yield` that decides whether later code runs."""
    calls_tools: bool = True
    """It could call a tool, or share values with a function or a generator that calls one later."""
    changes: bool = field(init=False)
    """It could write something."""
    is_inert: bool = field(init=False)
    """It only works out a value, so that nothing in it has a use for the context, and nothing has to be marked."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "changes", bool(self.variables or self.receivers or self.writes))
        object.__setattr__(self, "is_inert", not (self.changes or self.escapes or self.calls_tools))
