"""Compiles `raise`, `assert` and `try`.

A `try` is a branch on its risk: the join of the labels of all that might have thrown inside it. No Python
`finally` appears here, because a halted plan and an abandoned generator must run no more of the plan's code.
"""

import ast
from collections.abc import Callable
from typing import Any

from bactrian.interpreter.analysis.resolve import run_with
from bactrian.interpreter.compile.compiler import Compiler, compiles, escapes
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.monitor.calls import call
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.heap_labels import MUTABLE, contents
from bactrian.interpreter.objects import UNBOUND, Frame, Raised, Statement, raisable


@compiles(ast.Raise)
def _raise(c: Compiler, node: ast.Raise) -> Statement:
    m, site = c.m, c.site(node)
    if node.exc is None and c.handled:
        evaluate = c.load(c.handled)
    else:
        evaluate = (
            c.expression(node.exc) if node.exc else lambda _: (RuntimeError("No active exception to reraise"), CLEAN)
        )
    cause = c.expression(node.cause or ast.Constant(None))

    def run(frame: Frame) -> None:
        error, label = evaluate(frame)
        reason, chosen = cause(frame)
        m.guard(join(label, chosen))
        if isinstance(error, type) and issubclass(error, BaseException):
            error = call(m, site, (error, CLEAN), (), {})[0]
        if not isinstance(error, BaseException):
            raise TypeError("exceptions must derive from BaseException")
        if reason is not None and not issubclass(reason if isinstance(reason, type) else type(reason), BaseException):
            raise TypeError("exception causes must derive from BaseException")
        raise raisable(error)

    return run


@compiles(ast.Assert)
def _assert(c: Compiler, node: ast.Assert) -> Statement:
    m, test, message = c.m, c.condition(node.test), node.msg and c.expression(node.msg)
    # A `yield` in the message puts off the failure, so the run goes on either way, as after a branch.
    pausing = c.region([node.msg]) if node.msg and escapes([node.msg]) else None

    def run(frame: Frame) -> None:
        passed, label = test(frame)
        m.guard(label)
        if passed:
            if pausing:
                m.leave(m.context, pausing, frame, label)
            return
        m.enter(label)
        if not message:
            raise AssertionError
        text, label = message(frame)
        m.guard(label)
        raise AssertionError(text)

    return run


def _guarded(m: Machine, body: Statement, frame: Frame) -> tuple[Any, Exception | None]:
    """Run a block as the body of a `try`. Afterwards `m.risk` covers every branch that it entered."""
    pending, depth = m.pending, m.depth
    signal = error = None
    m.guards += 1
    try:
        signal = body(frame)
    except (RecursionError, MemoryError):
        raise
    except Exception as raised:
        error = raised.with_traceback(None)
        error.__context__ = error.__cause__ = None
        m.heap.hold_whole(error.error if isinstance(error, Raised) else error)
        m.meter.spend(40)
        if isinstance(error, KeyError) and m.heap.measure(error) and _can_change(error):
            raise Untracked("an exception holds a key that can change, and labels cannot follow it") from None
    m.guards -= 1
    m.pending, m.depth = pending, depth
    return signal, error


def _can_change(target: object) -> bool:
    return isinstance(target, MUTABLE) or any(map(_can_change, contents(target) or ()))


@compiles(ast.Try)
def _try(c: Compiler, node: ast.Try) -> Statement:
    with c.optional():
        body = _catching(c, node) if node.handlers else c.block(node.body)
    if not node.finalbody:
        return body
    before = [*node.body, *node.handlers, *node.orelse]
    m, final, region = c.m, c.block(node.finalbody), c.region(before)
    # A generator that stops at a `yield` may never reach its `finally`.
    may_stop = any(isinstance(inner, ast.Yield | ast.YieldFrom) for part in before for inner in run_with(part))

    def run(frame: Frame) -> Any:
        outer, earlier = m.context, m.risk
        signal, error = _guarded(m, body, frame)
        risk, m.risk = m.risk, earlier
        m.context = join(outer, risk) if may_stop else outer
        m.mark(region, frame, risk)
        overriding = final(frame)
        m.guard(risk)
        m.leave(m.context, region, frame, risk if region.escapes else CLEAN)
        if overriding is None and error:
            raise error
        return signal if overriding is None else overriding

    return run


def _catching(c: Compiler, node: ast.Try) -> Statement:
    m = c.m
    attempted, region = c.region(node.body), c.region([*node.body, *node.handlers, *node.orelse])
    with c.optional():
        body, otherwise = c.block(node.body), c.block(node.orelse)
    handlers = [(handler.type and c.expression(handler.type), _handler(c, handler)) for handler in node.handlers]

    def run(frame: Frame) -> Any:
        outer = m.context
        signal, error = _guarded(m, body, frame)
        risk, m.context = m.risk, join(outer, m.risk)
        if not m.guards:
            m.risk = CLEAN
        if error is None:
            signal = otherwise(frame) if signal is None else signal
        else:
            m.mark(attempted, frame, risk)
            caught = error.error if isinstance(error, Raised) else error
            for classes, handle in handlers:
                wanted = classes(frame) if classes else (BaseException, CLEAN)
                m.enter(risk := join(risk, m.whole(wanted)))
                if isinstance(caught, _exception_classes(wanted[0])):
                    signal = handle(frame, (caught, risk))
                    break
            else:
                raise error
        m.leave(outer, region, frame, risk)
        return signal

    return run


def _exception_classes(wanted: object) -> tuple[type, ...]:
    classes = wanted if type(wanted) is tuple else (wanted,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    return classes


def _handler(c: Compiler, node: ast.ExceptHandler) -> Callable[[Frame, Value], Any]:
    outer, c.handled = c.handled, c.scope.add(f"<exception {c.scope.size}>")
    with c.optional() as bound:
        bound.add(c.handled)
        remember, store, body = c.store(c.handled), c.bind(node) if node.name else None, c.block(node.body)
    c.handled = outer
    unbound = c.initial(c.scopes.variables[node]) if node.name else (UNBOUND, CLEAN)

    def handle(frame: Frame, caught: Value) -> Any:
        remember(frame, caught)
        if not store:
            return body(frame)
        store(frame, caught)
        try:
            signal = body(frame)
        except Exception:
            store(frame, unbound)
            raise
        store(frame, unbound)
        return signal

    return handle
