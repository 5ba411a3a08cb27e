"""Throwing and catching.

An exception is a branch that the plan's text does not show. In `try: 1 / secret; x = 1`, the assignment runs only if
the secret is not zero. So while a `try` is active, every operation that might throw first adds the labels that decide
this to the monitor's `risk` (see `Monitor.guard`). The risk is part of the context of all that follows in the block.

A `try` is then a branch on its risk. A handler runs in that context, and is given the exception with that label. At the
end, all that the body or a handler could have written takes the risk, whether or not anything was thrown. With no `try`
active nothing is guarded, since an exception then ends the plan; `saved_variables.py` deals with what that leaves.

No Python `finally` appears here, because a halted plan and an abandoned generator must run no more of the plan's code.
"""

from collections.abc import Callable, Sequence
from typing import NoReturn

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Region, Site
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.memory import MUTABLE, contents
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.native_calls import native_call
from bactrian.interpreter.objects import NOTHING, Expression, Frame, Raised, Signal, Statement, is_catchable, raisable

Handler = tuple[Expression, Callable[[Frame, Value], Signal]]
"""Gives the classes that it catches; and runs it, given the exception."""


def throw(m: Monitor, site: Site, exception: Operand, cause: Operand = NOTHING) -> NoReturn:
    (error, label), (reason, chosen) = exception, cause
    m.guard(join(label, chosen))
    if isinstance(error, type) and issubclass(error, BaseException):
        if not (constructor := library.constructor(error)):
            raise TypeError(f"a plan cannot raise {error.__name__}")
        error = native_call(m, site, constructor, ())[0]
    if not isinstance(error, BaseException):
        raise TypeError("exceptions must derive from BaseException")
    if reason is not None and not issubclass(reason if isinstance(reason, type) else type(reason), BaseException):
        raise TypeError("exception causes must derive from BaseException")
    raise raisable(error)


def attempt(
    m: Monitor, attempted: Region, region: Region, body: Statement, handlers: Sequence[Handler], otherwise: Statement
) -> Statement:
    """`try` with `except`. `attempted` is the region of the body, and `region` that of the whole statement."""

    def run(frame: Frame) -> Signal:
        outer = m.context
        signal, error = guarded(m, body, frame)
        risk, m.context = m.risk, join(outer, m.risk)
        if not m.guards:
            m.risk = CLEAN
        if error is None:
            signal = otherwise(frame) if signal is None else signal
        else:
            m.mark(attempted, frame, risk)
            caught = error.error if isinstance(error, Raised) else error
            for classes, handle in handlers:
                wanted = classes(frame)
                m.enter(risk := join(risk, m.whole(wanted)))
                if isinstance(caught, _exception_classes(wanted[0])):
                    signal = handle(frame, (caught, risk))
                    break
            else:
                raise error
        m.leave(outer, region, frame, risk)
        return signal

    return run


def attempt_finally(m: Monitor, region: Region, body: Statement, final: Statement, *, yields: bool) -> Statement:
    """`final` runs whatever the body did, so in the context of entry; unless the body yields and is never resumed."""

    def run(frame: Frame) -> Signal:
        outer, earlier = m.context, m.risk
        signal, error = guarded(m, body, frame)
        risk, m.risk = m.risk, earlier
        m.context = join(outer, risk) if yields else outer
        m.mark(region, frame, risk)
        overriding = final(frame)
        m.guard(risk)
        m.leave(m.context, region, frame, risk if region.escapes else CLEAN)
        if overriding is None and error:
            raise error
        return signal if overriding is None else overriding

    return run


def guarded(m: Monitor, body: Statement, frame: Frame) -> tuple[Signal, Exception | None]:
    """Run a block as the body of a `try`. Afterwards `m.risk` covers every branch that it entered."""
    pending, depth = m.pending, m.depth
    signal = error = None
    m.guards += 1
    try:
        signal = body(frame)
    except Exception as raised:
        if not is_catchable(raised):
            raise
        error = raised.with_traceback(None)
        error.__context__ = error.__cause__ = None
        m.memory.hold_whole(error.error if isinstance(error, Raised) else error)
        m.meter.spend(40)
        if isinstance(error, KeyError) and m.heap.measure(error) and _can_change(error):
            raise Untracked("an exception holds a key that can change, and labels cannot follow it") from None
    m.guards -= 1
    m.pending, m.depth = pending, depth
    return signal, error


def _can_change(target: object) -> bool:
    return isinstance(target, MUTABLE) or any(map(_can_change, contents(target) or ()))


def _exception_classes(wanted: object) -> tuple[type, ...]:
    classes = wanted if type(wanted) is tuple else (wanted,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    return classes
