"""Places: names for the mutable state that a piece of a plan could write, whether or not it runs.

A place stands for all the objects that one expression makes. Objects join their place's newest cohort when they
are made, so marking a place reaches every object that exists by then, none made later, and needs no heap walk.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from bactrian.interpreter.analysis.resolve import Variable
from bactrian.interpreter.labels import CLEAN, Label, join

Write = tuple["Place", str | None]
"""A place, and the one key or field that is written, if that is known."""


class Marks:
    """The labels on a container, beside the label of each reference to it."""

    __slots__ = ("layout", "shape", "slots")

    def __init__(self) -> None:
        self.shape = CLEAN
        """Joined into every read."""
        self.layout = CLEAN
        """Joined into reads of length and order, but not into a read by key."""
        self.slots: dict[Hashable, Label] = {}

    def mark(self, label: Label, key: str | None) -> None:
        if key is None:
            self.shape = join(self.shape, label)
        else:
            self.layout = join(self.layout, label)
            self.slots[key] = join(self.slots.get(key, CLEAN), label)


class Cohort(Marks):
    """The objects that a place made between two markings."""

    __slots__ = ("place",)

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place


class Place:
    __slots__ = ("cohorts", "factories", "meaning", "parts", "runs", "version", "written")

    def __init__(self, meaning: Any = None) -> None:
        self.meaning = meaning
        """What calling it does: a function's node, a library value, a method's name. None for plain data."""
        self.parts: dict[str | int | None, set[Place]] = {}
        """What it may hold, by key; None stands for any key."""
        self.runs: Site | None = None
        """For an iterator, what advancing it does."""
        self.factories: set[Place] = set()
        """For a `defaultdict`, what a missing key calls."""
        self.written = False
        self.cohorts: list[Cohort] = []
        self.version = 0

    def cohort(self) -> Cohort:
        """The cohort for an object made now."""
        if not self.cohorts or self.cohorts[-1].shape is not CLEAN or self.cohorts[-1].layout is not CLEAN:
            self.cohorts.append(Cohort(self))
        return self.cohorts[-1]

    def mark(self, label: Label, key: str | None = None) -> None:
        for cohort in reversed(self.cohorts):
            present = cohort.shape if key is None else cohort.slots.get(key, CLEAN)
            if present is label or present.covers(label):
                break  # An older cohort has had every mark that a newer one has.
            cohort.mark(label, key)
            self.version += 1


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
    callees: set[object] = field(default_factory=set)
    receiver: Variable | None = None
    """The variable that names the changed object, as in `found.append(x)`."""
    receiver_writes: set[Write] = field(default_factory=set)
    receiver_is_own: bool = False
    """The receiver is always made by the same call of the function that changes it."""
    writable: frozenset[Place] = frozenset()
    effects: tuple[Write, ...] = ()
    """All that it could write, itself or through what it runs. Filled in by the compiler."""

    @property
    def line(self) -> int:
        return getattr(self.node, "lineno", 0)

    def indirect_writes(self) -> set[Write]:
        """What the code that it runs could write, of the state that exists before it starts."""
        writes: set[Write] = set()
        seen = set(self.runs)
        waiting = list(seen)
        while waiting:
            site = waiting.pop()
            writes |= site.writes if site.receiver_is_own else site.writes | site.receiver_writes
            waiting += site.runs - seen
            seen |= site.runs
        return writes


@dataclass(frozen=True, slots=True)
class Region:
    """Code that may or may not run, and all that it could write. Variables are (hops, index) from its frame."""

    variables: tuple[tuple[int, int], ...]
    receivers: tuple[tuple[int, int, str | None, tuple[Write, ...]], ...]
    """Variables that it never assigns but writes through: the key, and the places to fall back on."""
    writes: tuple[Write, ...]
    escapes: bool
    """It holds a `break`, `continue`, `return` or `yield` that decides whether later code runs."""
