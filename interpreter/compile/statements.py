"""Compiles simple statements, branches and loops."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.compile.assignment import assignment, deletion
from bactrian.interpreter.compile.compiler import Compiler, compiles, escapes
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.fast_paths import ARITHMETIC, NUMBERS, WORD
from bactrian.interpreter.monitor.iteration import iterate
from bactrian.interpreter.monitor.operations import binary, get_attribute, get_item, in_place, set_attribute, set_item
from bactrian.interpreter.objects import BREAK, CONTINUE, NOTHING, Assignment, Expression, Frame, Statement, Walk
from bactrian.interpreter.values.to_host import ATOMS


@compiles(ast.Pass, ast.Global, ast.Nonlocal, ast.Break, ast.Continue)
def _signal(c: Compiler, node: ast.stmt) -> Statement:
    signal = BREAK if isinstance(node, ast.Break) else CONTINUE if isinstance(node, ast.Continue) else None
    return lambda frame: signal


@compiles(ast.Return)
def _return(c: Compiler, node: ast.Return) -> Statement:
    return c.expression(node.value or ast.Constant(None))


@compiles(ast.Expr)
def _expression(c: Compiler, node: ast.Expr) -> Statement:
    evaluate = c.expression(node.value)

    def run(frame: Frame) -> None:
        evaluate(frame)

    return run


@compiles(ast.Assign, ast.AnnAssign)
def _assign(c: Compiler, node: ast.Assign | ast.AnnAssign) -> Statement:
    if node.value is None:
        return lambda frame: None
    evaluate = c.expression(node.value)
    nodes = node.targets if isinstance(node, ast.Assign) else [node.target]
    targets = [assignment(c, target) for target in nodes]

    def run(frame: Frame) -> None:
        value = evaluate(frame)
        for assign in targets:
            assign(frame, value)

    only, slot = targets[0], c.local_slot(nodes[0])

    def run_local(frame: Frame) -> None:
        frame[slot] = evaluate(frame)

    return run if len(targets) > 1 else run_local if slot else lambda frame: only(frame, evaluate(frame))


def _in_place(c: Compiler, node: ast.AugAssign) -> Callable[[Value, Value], Value]:
    m, site, kind = c.m, c.site(node), type(node.op)
    compute, quiet = ARITHMETIC.get(kind), replace(site, effects=())

    def operate(left: Value, right: Value) -> Value:
        (a, first), (b, second) = left, right
        if type(a) not in ATOMS:
            return in_place(m, site, kind, left, right)
        if site.effects:
            m.taint(site.effects, first)  # In another run it may be a list.
        if compute and type(a) in NUMBERS and type(b) in NUMBERS and -WORD < a < WORD and -WORD < b < WORD:
            m.guard(label := join(first, second))
            return compute(a, b), label
        return binary(m, quiet, kind, left, right)

    return operate


@compiles(ast.AugAssign)
def _augmented(c: Compiler, node: ast.AugAssign) -> Statement:
    m, target, operand, operate = c.m, node.target, c.expression(node.value), _in_place(c, node)
    if isinstance(target, ast.Name):
        load, store = c.load(c.scopes.variables[target]), c.bind(target)
        effects, adds = c.site(node).effects, isinstance(node.op, ast.Add)

        def on_name(frame: Frame) -> None:
            (current, first), (more, second) = load(frame), operand(frame)
            if not (adds and type(current) is str and type(more) is str):
                return store(frame, operate((current, first), (more, second)))
            m.guard(label := join(first, second))
            m.taint(effects, first)
            box = [current]
            del current
            store(frame, NOTHING)
            return store(frame, (m.heap.append_text(box, more), label))

        return on_name
    site, container = c.site(target), c.expression(target.value)
    if isinstance(target, ast.Attribute):

        def on_attribute(frame: Frame) -> None:
            owner = container(frame)
            set_attribute(m, site, owner, target.attr, operate(get_attribute(m, owner, target.attr), operand(frame)))

        return on_attribute
    index = c.expression(target.slice)
    c.weight += 12
    # The read writes nothing, unless it is from a `defaultdict`.
    reading = site if site.callees or site.writes else replace(site, effects=())

    def on_item(frame: Frame) -> None:
        owner, key = container(frame), index(frame)
        set_item(m, site, owner, key, operate(get_item(m, reading, owner, key), operand(frame)))

    return on_item


@compiles(ast.Delete)
def _delete(c: Compiler, node: ast.Delete) -> Statement:
    delete = deletion(c, ast.Tuple(node.targets))

    def run(frame: Frame) -> None:
        delete(frame)

    return run


@compiles(ast.Import, ast.ImportFrom)
def _import(c: Compiler, node: ast.Import | ast.ImportFrom) -> Statement:
    names = [(c.bind(alias), (library.imported(node, alias), CLEAN)) for alias in node.names]

    def run(frame: Frame) -> None:
        for store, value in names:
            store(frame, value)

    return run


@compiles(ast.If)
def _if(c: Compiler, node: ast.If) -> Statement:
    m, test, region = c.m, c.condition(node.test), c.region(node.body + node.orelse)
    with c.optional() as bound_then:
        then = c.block(node.body)
    with c.optional() as bound_otherwise:
        otherwise = c.block(node.orelse) if node.orelse else None
    c.bound |= bound_then & bound_otherwise
    mark = fast_paths.marker(m, region)

    def run(frame: Frame) -> Any:
        passed, label = test(frame)
        side = then if passed else otherwise
        if label is CLEAN:
            return side(frame) if side else None
        if label is m.context and not (m.guards or region.escapes):  # There is no context to raise or lower.
            signal = side(frame) if side else None
            mark(frame, label)
            return signal
        outer = m.enter(label)
        signal = side(frame) if side else None
        m.leave(outer, region, frame, label)
        return signal

    return run


@compiles(ast.For)
def _for(c: Compiler, node: ast.For) -> Statement:
    m, site, iterable = c.m, c.site(node), c.expression(node.iter)
    with c.optional():
        assign, body = assignment(c, node.target), c.block(node.body)
    return _loop(c, node, node.target, lambda frame: iterate(m, site, iterable(frame)), assign, body)


@compiles(ast.While)
def _while(c: Compiler, node: ast.While) -> Statement:
    test = c.condition(node.test)
    with c.optional():
        body = c.block(node.body)

    def rounds(frame: Frame, walk: Walk) -> Iterator[Value]:
        while True:
            passed, label = test(frame)
            c.m.guard(label)
            walk.label = join(walk.label, label)
            if not passed:
                return
            yield NOTHING

    def start(frame: Frame) -> Walk:
        walk = Walk()
        walk.items = rounds(frame, walk)
        return walk

    return _loop(c, node, node.test, start, lambda frame, item: None, body)


def _loop(
    c: Compiler,
    node: ast.For | ast.While,
    head: ast.expr,
    start: Callable[[Frame], Walk],
    assign: Assignment,
    body: Statement,
) -> Statement:
    m, meter, effects = c.m, c.m.meter, c.site(node).effects
    slot = c.local_slot(head) if isinstance(node, ast.For) else 0
    ways = escapes([head, *node.body])
    repeated = c.region([head, *node.body], escaping=ast.Return in ways)
    skips, only_skips = ast.Continue in ways, ways == {ast.Continue}
    with c.optional():
        otherwise, after = c.block(node.orelse) if node.orelse else None, c.region(node.orelse)

    def run(frame: Frame) -> Any:
        walk = start(frame)
        outer, pending, entered, signal = m.context, m.pending, CLEAN, None
        m.pending = CLEAN
        for item in walk.items:
            if walk.label is not entered:
                m.enter(entered := walk.label)
            if meter.fuel < 0:
                meter.check()
            if slot:
                frame[slot] = item
            else:
                assign(frame, item)
            signal = body(frame)
            if signal is not None and signal is not CONTINUE:
                break
            signal = None
            if skips and m.pending is not CLEAN:
                m.mark(repeated, frame, m.pending)
                if only_skips:  # The next round runs either way.
                    m.context, m.pending = join(outer, entered), CLEAN
        label, m.pending = join(walk.label, m.pending), pending
        m.leave(outer, repeated, frame, label)
        m.taint(effects, label)
        if otherwise:
            decided = label if ast.Break in ways else CLEAN
            outer = m.enter(decided)
            signal = otherwise(frame) if signal is None else None if signal is BREAK else signal
            m.leave(outer, after, frame, decided)
            return signal
        return None if signal is BREAK else signal

    return run


@compiles(ast.YieldFrom)
def _yield_from(c: Compiler, node: ast.YieldFrom) -> Expression:
    m, site, iterable = c.m, c.site(node), c.expression(node.value)
    region = c.region([node])

    def run(frame: Frame) -> Value:
        walk = iterate(m, site, iterable(frame))
        for item in walk.items:
            m.enter(walk.label)
            m.stacks.suspend(item)
        m.leave(m.context, region, frame, walk.label)
        return NOTHING

    return run
