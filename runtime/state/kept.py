"""The memory that a run holds between its plans: their variables, and what they printed."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.host import Kept
from bactrian.interpreter.labels import LabelTree
from bactrian.interpreter.objects import DROPPED


@dataclass(slots=True)
class Holding:
    """What the plans of one planner have left."""

    variables: dict[str, object] = field(default_factory=dict)
    output: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        sizes = (each.size for each in self.variables.values() if isinstance(each, Kept))
        return sum(sizes) + sum(map(len, self.output))

    def shrink(self, limit: int, spared: Collection[str] = ()) -> None:
        """Drop the oldest variables until the rest fit."""
        excess = self.size - limit
        for name, kept in self.variables.items():
            if excess > 0 and name not in spared and isinstance(kept, Kept) and kept.size and not kept.definitions:
                self.variables[name] = Kept(DROPPED, LabelTree(kept.labels.label))
                excess -= kept.size


class Holdings:
    """Those of the run's own planner and of the sub-planners at work, which share one limit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: list[Holding] = []

    @contextmanager
    def counting(self, holding: Holding) -> Iterator[None]:
        self._open.append(holding)
        try:
            yield
        finally:
            self._open.pop()

    def check(self) -> None:
        if sum(each.size for each in self._open) > self._limit:
            raise Exhausted("memory", "the variables and the output of the run's plans need too much memory")
