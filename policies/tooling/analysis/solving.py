"""Look for a call that meets a goal: show that there is none, or give one that the real rulebook confirms.

The goal is first put to all calls. If it is unsatisfiable there, it is impossible. Otherwise it is put to the small
calls that a test can state, and each model is played against the real rulebook until one is confirmed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic

import z3

from bactrian.grammar.errors import PolicyError
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.tooling.analysis.encoding import Encoder
from bactrian.policies.tooling.analysis.examples import SmallCall
from bactrian.policies.tooling.analysis.logic import Formula, either
from bactrian.policies.tooling.analysis.unknowns import AnyCall
from bactrian.policies.tooling.analysis.witnesses import Witness

SECONDS = 10.0
_TRIES = 12

Goal = Callable[[Encoder], Formula]


@dataclass(frozen=True, slots=True)
class Impossible:
    """No call meets the goal."""


@dataclass(frozen=True, slots=True)
class Unknown:
    why: str
    timed_out: bool = False


class Search:
    """Over the calls to one tool. Each question may take `seconds` of the solver's time."""

    def __init__(self, signature: ToolSignature, seconds: float = SECONDS) -> None:
        self._signature = signature
        self._seconds = seconds
        self._all = Encoder(AnyCall(signature))

    def excludes(self, goal: Goal) -> bool:
        """Whether the goal is shown to be impossible."""
        try:
            return self._excludes(goal)
        except TimeoutError:
            return False

    def find(self, goal: Goal, confirm: Callable[[Witness], bool]) -> Impossible | Witness | Unknown:
        """`goal` is called for each kind of call, so it must build its formula from the encoder that it is given."""
        why = "no call that a test can state is an example, but others may be"
        try:
            if self._excludes(goal):
                return Impossible()
            for witness in self._candidates(goal):
                why = "the real rulebook confirmed none of the solver's examples"
                if found := _confirmed(witness, confirm):
                    return found
        except TimeoutError:
            return Unknown(f"the solver ran out of time after {self._seconds:g} s", timed_out=True)
        return Unknown(why)

    def _excludes(self, goal: Goal) -> bool:
        formula, call = goal(self._all), self._all.call
        solver = _Solver(self._seconds, formula, *call.assumed)
        if solver.check() == z3.unsat:
            return True
        solver.add(*(laws := call.tables() + call.overlaps() + call.windows()))
        return bool(laws) and solver.check() == z3.unsat

    def _candidates(self, goal: Goal) -> Iterator[Witness]:
        call = SmallCall(self._signature)
        formula = goal(Encoder(call))
        solver = _Solver(self._seconds, formula, *call.tables(), *call.assumed)
        for _ in range(_TRIES):
            if solver.check() != z3.sat:
                return
            model = solver.plainest(call.wishes)
            yield call.witness(model)
            solver.add(either(*(choice != model.eval(choice, True) for choice in call.choices())))


def _confirmed(witness: Witness, confirm: Callable[[Witness], bool]) -> Witness | None:
    """With the fewest repeats, so that a mended policy still allows those before the last."""
    try:
        return next(filter(confirm, (replace(witness, repeats=times) for times in range(witness.repeats + 1))), None)
    except PolicyError:
        return None


class _Solver:
    """Raises `TimeoutError` once its checks have used up their time."""

    def __init__(self, seconds: float, *formulas: Formula) -> None:
        self._left = seconds
        self._solver = z3.SimpleSolver()
        # Models come from the small calls, which have no quantifiers. Seeking one for all calls may never end.
        self._solver.set(mbqi=False)
        self.add(*formulas)

    def add(self, *formulas: Formula) -> None:
        self._solver.add(*formulas)

    def check(self, *assumptions: Formula) -> z3.CheckSatResult:
        started = monotonic()
        self._solver.set(timeout=int(min(max(self._left, 0.001), 1e6) * 1000))
        answer = self._solver.check(*assumptions)
        self._left -= monotonic() - started
        if self._left <= 0 or (answer == z3.unknown and self._solver.reason_unknown() in ("timeout", "canceled")):
            raise TimeoutError
        return answer

    def plainest(self, wishes: Sequence[Formula]) -> z3.ModelRef:
        """After a check that found a model. Of wishes that conflict, the earlier is kept."""
        model = self._solver.model()
        kept = {wish.get_id(): wish for wish in wishes if not isinstance(wish, bool)}
        with suppress(TimeoutError):
            while (answer := self.check(*kept.values())) == z3.unsat:
                core = {wish.get_id() for wish in self._solver.unsat_core()}
                del kept[next(key for key in reversed(kept) if key in core)]
            if answer == z3.sat:
                return self._solver.model()
        return model
