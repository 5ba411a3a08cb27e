"""What the forecast knows at one point of a plan, and how control flow changes that.

The rules mirror the monitor's. Code that may not run is always visited, and what it assigns is merged with what was
there before, so no path has to be followed apart from another. Code that runs later (a function, a generator) is
visited where it is defined, in any context, and knows only the globals that are assigned once and for all.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bactrian.interpreter.analysis.resolve import Variable
from bactrian.interpreter.forecast.estimates import ANYTHING, NO_READS, Read, Reads, Sketch


class Flow:
    def __init__(self, spend: Callable[[int], None], given: dict[Variable, Sketch]) -> None:
        self.spend = spend
        self.variables = given
        self.floor = self.ceiling = NO_READS
        """The bounds of the context."""
        self.results = self.failures = NO_READS
        """What the calls so far may have given, and raised."""
        self.catches = self.acted = False
        """Whether a `try` may have been entered, and the outside world marked."""
        self.deferred = False
        self.escapes = 0
        """Counts each `break` and `continue`, so that a branch can tell whether it holds one."""
        self._settled = {variable: sketch for variable, sketch in given.items() if not variable.bindings}
        self._assigned: dict[Variable, Sketch] | None = None

    def resolve(self, most: Reads) -> Reads:
        """An upper bound with `ANYTHING` spelled out, as of now."""
        if ANYTHING.isdisjoint(most):
            return most
        return most - ANYTHING | self.results | (self.failures if self.catches else NO_READS)

    def may_call(self, tool: str, *, caught: bool) -> None:
        self.results |= {Read(tool)}
        if caught:
            self.failures |= {Read(tool, failed=True)}

    def assign(self, variable: Variable, sketch: Sketch) -> None:
        self.spend(10 + len(sketch.least) + len(sketch.inside))
        self.variables[variable] = sketch
        if self._assigned is not None:
            self._assigned[variable] = sketch.either(self._assigned.get(variable))
        elif len(variable.bindings) == 1 and not self.deferred:
            self._settled[variable] = sketch

    @contextmanager
    def branch(self, test: Sketch) -> Iterator[dict[Variable, Sketch]]:
        """For code that `test` may skip, and that may stop at any point. Gives the variables that it assigns."""
        self.spend(20 + (len(self.variables) >> 3))
        floor, ceiling, escapes, outer = self.floor, self.ceiling, self.escapes, self._assigned
        before, assigned = self.variables.copy(), dict[Variable, Sketch]()
        self.floor, self.ceiling, self._assigned = floor | test.least, ceiling | test.most, assigned
        yield assigned
        self._assigned = outer
        for variable, sketch in assigned.items():
            merged = before[variable].either(sketch) if variable in before else sketch
            self.assign(variable, merged._replace(most=merged.most | self.ceiling))
            self._settled.pop(variable, None)
        self.floor = floor
        if self.escapes == escapes:
            self.ceiling = ceiling

    def loop(self, head: Sketch, visit_round: Callable[[], object]) -> tuple[list[Variable], Reads]:
        """Visit rounds until one adds nothing. Gives the variables assigned, and all that may end the loop."""
        ceiling, escapes = self.ceiling, self.escapes
        self.ceiling |= head.most
        state = None
        while state != (state := (self.variables.copy(), self.ceiling, self.results, self.failures, self._flags())):
            with self.branch(head) as assigned:
                visit_round()
        decided, self.ceiling, self.escapes = self.ceiling, ceiling, escapes
        return list(assigned), decided

    def mark(self, variables: list[Variable], test: Sketch) -> None:
        """A branch has ended, so what it could have assigned surely has its label."""
        for variable in variables if test.least else ():
            sketch = self.variables[variable]
            self.assign(variable, sketch._replace(least=sketch.least | test.least))
            self._settled.pop(variable, None)

    @contextmanager
    def later(self) -> Iterator[None]:
        """For code that may run at any time from now on."""
        self.spend(20 + (len(self._settled) >> 3))
        outer = self.variables, self.floor, self.ceiling, self.escapes, self.deferred, self._assigned
        self.variables, self.floor, self.ceiling = self._settled.copy(), NO_READS, ANYTHING
        self.deferred, self._assigned = True, None
        yield
        self.variables, self.floor, self.ceiling, self.escapes, self.deferred, self._assigned = outer

    def _flags(self) -> tuple[bool, bool]:
        return self.catches, self.acted
