"""Code that runs or not, as data decides. `control_flow.py` explains the rule that each of these follows."""

from collections.abc import Callable, Sequence

from bactrian.interpreter.analysis.places import Region
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, join
from bactrian.interpreter.monitor.control_flow import Monitor, raised
from bactrian.interpreter.monitor.reads import truth
from bactrian.interpreter.objects import Expression, Frame, Signal, Statement


def branch(
    m: Monitor, region: Region, test: Expression, then: Statement | None, otherwise: Statement | None
) -> Statement:
    """`if` and `assert`. The test gives True or False."""

    def run(frame: Frame) -> Signal:
        passed, label = test(frame)
        side = then if passed else otherwise
        if label is CLEAN:
            return side(frame) if side else None
        outer = m.enter(label)
        signal = side(frame) if side else None
        m.leave(outer, region, frame, label)
        return signal

    return run


def choose(m: Monitor, region: Region, test: Expression, then: Expression, otherwise: Expression) -> Expression:
    """A conditional expression."""

    def run(frame: Frame) -> Operand:
        passed, label = test(frame)
        if label is CLEAN:
            return then(frame) if passed else otherwise(frame)
        outer = m.enter(label)
        value = then(frame) if passed else otherwise(frame)
        m.leave(outer, region, frame, label)
        return raised(value, label)

    return run


def short_circuit(m: Monitor, region: Region, operands: Sequence[Expression], *, stops_on: bool) -> Expression:
    """`and`, `or` and a chain of comparisons. The region is that of all operands but the first."""
    *tests, last = operands

    def run(frame: Frame) -> Operand:
        outer, decided = m.context, CLEAN
        for test in tests:
            passed, label = value = test(frame)
            if type(passed) is not bool:
                passed, label = truth(m, value)
            if label is not decided:
                m.enter(decided := join(decided, label))
            if passed is stops_on:
                break
        else:
            value = last(frame)
        if decided is CLEAN:
            return value
        m.leave(outer, region, frame, decided)
        return raised(value, decided)

    return run


class Decision:
    """One branch that rests on any number of tests, as `match` does."""

    def __init__(self, m: Monitor) -> None:
        self._m = m
        self.label = CLEAN

    def holds(self, test: Operand) -> bool:
        """Whether a test gave True. All that follows depends on it."""
        self.label = join(self.label, test[1])
        self._m.enter(self.label)
        return bool(test[0])

    def chosen(self, value: Operand) -> Operand:
        """A value that the tests so far have picked out."""
        return raised(value, self.label)


def decide(
    m: Monitor, region: Region, subject: Expression, body: Callable[[Frame, Operand, Decision], Signal]
) -> Statement:
    def run(frame: Frame) -> Signal:
        value, outer, decision = subject(frame), m.context, Decision(m)
        signal = body(frame, value, decision)
        m.leave(outer, region, frame, decision.label)
        return signal

    return run
