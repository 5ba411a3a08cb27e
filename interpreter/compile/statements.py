"""Compiles simple statements, branches and loops."""

import ast
from collections.abc import Callable

from bactrian.interpreter import library, monitor
from bactrian.interpreter.analysis.write_sets import may_change_operand
from bactrian.interpreter.compile.assignment import assignment, deletion
from bactrian.interpreter.compile.compiler import Compiler, compiles, escapes
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.library.operators import BINARY
from bactrian.interpreter.monitor import get_attribute, get_item, set_attribute, set_item
from bactrian.interpreter.objects import BREAK, CONTINUE, NOTHING, Assignment, Expression, Frame, Statement, Walk


@compiles(ast.Pass, ast.Global, ast.Nonlocal, ast.Break, ast.Continue)
def _signal(c: Compiler, node: ast.stmt) -> Statement:
    signal = BREAK if isinstance(node, ast.Break) else CONTINUE if isinstance(node, ast.Continue) else None
    return lambda frame: signal


@compiles(ast.Return)
def _return(c: Compiler, node: ast.Return) -> Statement:
    return c.expression(node.value or ast.Constant(None))


@compiles(ast.Expr, ast.Delete)
def _for_effect(c: Compiler, node: ast.Expr | ast.Delete) -> Statement:
    evaluate = c.expression(node.value) if isinstance(node, ast.Expr) else deletion(c, ast.Tuple(node.targets))

    def run(frame: Frame) -> None:
        evaluate(frame)

    return run


@compiles(ast.Assign, ast.AnnAssign)
def _assign(c: Compiler, node: ast.Assign | ast.AnnAssign) -> Statement:
    if node.value is None:
        return lambda frame: None
    evaluate = c.expression(node.value)
    nodes = node.targets if isinstance(node, ast.Assign) else [node.target]
    targets, slot = [assignment(c, target) for target in nodes], c.local_slot(nodes[0])

    def run(frame: Frame) -> None:
        value = evaluate(frame)
        for assign in targets:
            assign(frame, value)

    if slot is None or len(targets) > 1:
        return run

    def run_local(frame: Frame) -> None:
        frame[slot] = evaluate(frame)

    return run_local


@compiles(ast.AugAssign)
def _augmented(c: Compiler, node: ast.AugAssign) -> Statement:
    m, target, operand, kind, own = c.m, node.target, c.operand(node.value), type(node.op), c.site(node)
    operate = monitor.in_place(m, own, kind) if may_change_operand(node) else monitor.operation(m, own, BINARY[kind])
    operate = c.compiled.operations[node] = monitor.fast_paths.counting(m, own, node, operate)
    if isinstance(target, ast.Name):
        load, store = c.expression(target), assignment(c, target)
        return monitor.fast_paths.accumulation(m, own, node, load, operand, store, operate)
    site, container = c.site(target), c.expression(target.value)
    if isinstance(target, ast.Attribute):

        def on_attribute(frame: Frame) -> None:
            owner = container(frame)
            set_attribute(m, site, owner, target.attr, operate(get_attribute(m, owner, target.attr), operand(frame)))

        return on_attribute
    index = c.expression(target.slice)
    c.weight += 12

    def on_item(frame: Frame) -> None:
        owner, key = container(frame), index(frame)
        set_item(m, site, owner, key, operate(get_item(m, site, owner, key), operand(frame)))

    return on_item


@compiles(ast.Import, ast.ImportFrom)
def _import(c: Compiler, node: ast.Import | ast.ImportFrom) -> Statement:
    names = [(c.bind(alias), monitor.constant(library.imported(node, alias))) for alias in node.names]

    def run(frame: Frame) -> None:
        for store, value in names:
            store(frame, value)

    return run


@compiles(ast.If)
def _if(c: Compiler, node: ast.If) -> Statement:
    test = c.condition(node.test)
    region = c.compiled.regions[node] = c.region(node.body + node.orelse)
    with c.optional() as bound_then:
        then = c.block(node.body)
    with c.optional() as bound_otherwise:
        otherwise = c.block(node.orelse) if node.orelse else None
    c.bound |= bound_then & bound_otherwise
    return monitor.branch(c.m, region, test, then, otherwise)


@compiles(ast.For)
def _for(c: Compiler, node: ast.For) -> Statement:
    start = monitor.over(c.m, c.site(node), c.operand(node.iter))
    with c.optional(), c.repeated():
        assign, body = assignment(c, node.target), c.block(node.body)
    return _loop(c, node, node.target, start, assign, body)


@compiles(ast.While)
def _while(c: Compiler, node: ast.While) -> Statement:
    with c.repeated():
        start = monitor.as_long_as(c.m, c.condition(node.test, alone=True))
    with c.optional(), c.repeated():
        body = c.block(node.body)
    return _loop(c, node, node.test, start, lambda frame, item: None, body)


def _loop(
    c: Compiler,
    node: ast.For | ast.While,
    head: ast.expr,
    start: Callable[[Frame], Walk],
    assign: Assignment,
    body: Statement,
) -> Statement:
    ways = escapes([head, *node.body])
    rounds = monitor.Rounds(
        region=c.region([head, *node.body], escaping=ast.Return in ways, at=node),
        assign=assign,
        slot=c.local_slot(head) if isinstance(node, ast.For) else None,
    )
    with c.optional():
        otherwise = (c.block(node.orelse), c.region(node.orelse)) if node.orelse else None
    breaks, continues, yields = ast.Break in ways, ast.Continue in ways, c.scope.routine.is_generator
    return monitor.loop(c.m, start, rounds, body, otherwise, breaks=breaks, continues=continues, yields=yields)


@compiles(ast.YieldFrom)
def _yield_from(c: Compiler, node: ast.YieldFrom) -> Expression:
    m, start = c.m, monitor.over(c.m, c.site(node), c.expression(node.value))

    def pass_on(frame: Frame, item: Operand) -> None:
        monitor.suspend(m, item)

    rounds = monitor.Rounds(region=c.region([node]), assign=pass_on)
    loop = monitor.loop(m, start, rounds, lambda frame: None, yields=True)

    def run(frame: Frame) -> Operand:
        loop(frame)
        return NOTHING

    return run
