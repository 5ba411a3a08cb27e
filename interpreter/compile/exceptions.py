"""Compiles `raise`, `assert` and `try`."""

import ast
from collections.abc import Callable

from bactrian.interpreter import monitor
from bactrian.interpreter.analysis.resolve import run_with
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.errors import worded_by_plan
from bactrian.interpreter.labels import Value
from bactrian.interpreter.objects import Frame, Signal, Statement


@compiles(ast.Raise)
def _raise(c: Compiler, node: ast.Raise) -> Statement:
    m, site = c.m, c.site(node)
    if node.exc is None and c.handled is None:
        return lambda frame: monitor.throw(m, site, monitor.constant(RuntimeError("No active exception to reraise")))
    error = c.load(c.handled) if node.exc is None and c.handled else c.expression(node.exc or ast.Constant(None))
    cause = c.expression(node.cause or ast.Constant(None))

    def run(frame: Frame) -> None:
        exception, reason = error(frame), cause(frame)
        if isinstance(node.exc, ast.Call):
            worded_by_plan(exception[0])
        monitor.throw(m, site, exception, reason)

    return run


@compiles(ast.Assert)
def _assert(c: Compiler, node: ast.Assert) -> Statement:
    m, site, test, messages = c.m, c.site(node), c.condition(node.test), [node.msg] if node.msg else []
    arguments, kind = list(map(c.expression, messages)), monitor.constant(AssertionError)

    def fail(frame: Frame) -> None:
        exception = monitor.call(m, site, kind, [argument(frame) for argument in arguments])
        worded_by_plan(exception[0])
        monitor.throw(m, site, exception)

    return monitor.branch(m, c.region(messages), test, None, fail)


@compiles(ast.Try)
def _try(c: Compiler, node: ast.Try) -> Statement:
    with c.optional():
        body = _catching(c, node) if node.handlers else c.block(node.body)
    if not node.finalbody:
        return body
    before = [*node.body, *node.handlers, *node.orelse]
    yields = any(isinstance(inner, ast.Yield | ast.YieldFrom) for part in before for inner in run_with(part))
    return monitor.attempt_finally(c.m, c.region(before), body, c.block(node.finalbody), yields=yields)


def _catching(c: Compiler, node: ast.Try) -> Statement:
    attempted, region = c.region(node.body), c.region([*node.body, *node.handlers, *node.orelse])
    with c.optional():
        body, otherwise = c.block(node.body), c.block(node.orelse)
    handlers = [(c.expression(each.type or ast.Constant(BaseException)), _handler(c, each)) for each in node.handlers]  # type: ignore[arg-type]
    return monitor.attempt(c.m, attempted, region, body, handlers, otherwise)


def _handler(c: Compiler, node: ast.ExceptHandler) -> Callable[[Frame, Value], Signal]:
    outer, c.handled = c.handled, c.temporary()
    variable = c.scopes.variables.get(node) or c.temporary()
    with c.optional() as bound:
        bound |= {c.handled, variable}
        remember, store, body = c.store(c.handled), c.store(variable), c.block(node.body)
    c.handled, unassigned = outer, c.unassigned(variable)

    def handle(frame: Frame, caught: Value) -> Signal:
        remember(frame, caught)
        store(frame, caught)
        try:
            signal = body(frame)
        except Exception:
            store(frame, unassigned)
            raise
        store(frame, unassigned)
        return signal

    return handle
