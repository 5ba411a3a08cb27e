"""Compiles names, operators, conditions and f-strings."""

import ast
from collections.abc import Callable
from functools import partial

from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.futures import raised
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.library.operators import COMPARE, FORMAT, UNARY
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.fast_paths import NUMBERS, WORD
from bactrian.interpreter.monitor.heap_labels import LARGE
from bactrian.interpreter.monitor.native_calls import run_entry
from bactrian.interpreter.monitor.operations import binary, contains, get_attribute, get_item, truth
from bactrian.interpreter.objects import NOTHING, Expression, Frame


@compiles(ast.Constant)
def _constant(c: Compiler, node: ast.Constant) -> Expression:
    value = (node.value, CLEAN)
    return lambda frame: value


@compiles(ast.Name)
def _name(c: Compiler, node: ast.Name) -> Expression:
    return c.load(c.scopes.variables[node])


@compiles(ast.NamedExpr)
def _walrus(c: Compiler, node: ast.NamedExpr) -> Expression:
    evaluate, store = c.expression(node.value), c.store(c.scopes.variables[node.target])

    def run(frame: Frame) -> Value:
        store(frame, value := evaluate(frame))
        return value

    return run


@compiles(ast.BinOp)
def _binary(c: Compiler, node: ast.BinOp) -> Expression:
    m, site, kind = c.m, c.site(node), type(node.op)
    left, right = c.expression(node.left), c.expression(node.right)
    general = partial(binary, m, site, kind)
    return fast_paths.arithmetic(m, site, node, left, right, general) or (
        lambda frame: general(left(frame), right(frame))
    )


@compiles(ast.UnaryOp)
def _unary(c: Compiler, node: ast.UnaryOp) -> Expression:
    m, site = c.m, c.site(node)
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return _constant(c, ast.Constant(-number))
        case ast.UnaryOp(op=ast.Not()):
            test = c.condition(node.operand)

            def negate(frame: Frame) -> Value:
                passed, label = test(frame)
                return not passed, label

            return negate
    operand, entry = c.expression(node.operand), UNARY[type(node.op)]
    return lambda frame: run_entry(m, site, entry, (operand(frame),))


def _comparison(c: Compiler, node: ast.Compare, kind: type[ast.cmpop]) -> Callable[[Value, Value], Value]:
    m, site, entry = c.m, c.site(node), COMPARE[kind]
    negated = kind in (ast.IsNot, ast.NotIn)

    def identity(left: Value, right: Value) -> Value:
        return (left[0] is right[0]) is not negated, join(left[1], right[1])

    def membership(left: Value, right: Value) -> Value:
        found, label = contains(m, site, left, right)
        return found is not negated, label

    def ordering(left: Value, right: Value) -> Value:
        return run_entry(m, site, entry, (left, right))

    return identity if kind in (ast.Is, ast.IsNot) else membership if kind in (ast.In, ast.NotIn) else ordering


@compiles(ast.Compare)
def _compare(c: Compiler, node: ast.Compare) -> Expression:
    m, first = c.m, c.expression(node.left)
    links = [
        (_comparison(c, node, type(op)), c.expression(operand))
        for op, operand in zip(node.ops, node.comparators, strict=True)
    ]
    if len(links) == 1:
        compare, second = links[0]
        quick = fast_paths.comparison(m, c.site(node), node, first, second, compare)
        return quick or (lambda frame: compare(first(frame), second(frame)))
    rest, effects = c.region(node.comparators[1:]), c.site(node).effects

    def chain(frame: Frame) -> Value:
        left, outer, decided = first(frame), m.context, CLEAN
        for compare, operand in links:
            m.enter(decided)
            passed, label = compare(left, left := operand(frame))
            decided = join(decided, label)
            if not passed:
                break
        m.leave(outer, rest, frame, decided)
        m.guard(decided)
        m.taint(effects, decided)
        return passed, decided

    return chain


@compiles(ast.BoolOp)
def _short_circuit(c: Compiler, node: ast.BoolOp) -> Expression:
    m, stops_on = c.m, isinstance(node.op, ast.Or)
    *tests, last = map(c.expression, node.values)
    rest = c.region(node.values[1:])

    def run(frame: Frame) -> Value:
        outer, decided = m.context, CLEAN
        for test in tests:
            passed, label = truth(m, value := test(frame))
            if label is not decided:
                m.enter(decided := join(decided, label))
            if passed is stops_on:
                break
        else:
            value = last(frame)
        if decided is CLEAN:
            return value
        m.leave(outer, rest, frame, decided)
        return value[0], join(value[1], decided)

    return run


@compiles(ast.IfExp)
def _conditional(c: Compiler, node: ast.IfExp) -> Expression:
    m, test, region = c.m, c.condition(node.test), c.region([node.body, node.orelse])
    then, otherwise = c.expression(node.body), c.expression(node.orelse)

    def run(frame: Frame) -> Value:
        passed, decided = test(frame)
        outer = m.enter(decided)
        value = then(frame) if passed else otherwise(frame)
        m.leave(outer, region, frame, decided)
        return raised(value, decided)

    return run


@compiles(ast.Subscript)
def _subscript(c: Compiler, node: ast.Subscript) -> Expression:
    m, site, container, key = c.m, c.site(node), c.expression(node.value), c.expression(node.slice)
    general = partial(get_item, m, site)
    return fast_paths.field(m, site, node, container, general) or (lambda frame: general(container(frame), key(frame)))


@compiles(ast.Slice)
def _slice(c: Compiler, node: ast.Slice) -> Expression:
    bounds = [c.expression(part or ast.Constant(None)) for part in (node.lower, node.upper, node.step)]

    def run(frame: Frame) -> Value:
        (start, first), (stop, second), (step, third) = [bound(frame) for bound in bounds]
        return slice(start, stop, step), join(join(first, second), third)

    return run


@compiles(ast.Attribute)
def _attribute(c: Compiler, node: ast.Attribute) -> Expression:
    m, owner, name = c.m, c.expression(node.value), node.attr
    return lambda frame: get_attribute(m, owner(frame), name)


@compiles(ast.FormattedValue)
def _field(c: Compiler, node: ast.FormattedValue) -> Expression:
    m, site, evaluate = c.m, c.site(node), c.expression(node.value)
    conversion, spec = (node.conversion, CLEAN), c.expression(node.format_spec or ast.Constant(""))
    plain = node.conversion < 0 and node.format_spec is None

    def run(frame: Frame) -> Value:
        target, label = evaluate(frame)
        if plain and not m.guards and (type(target) is str or (type(target) in NUMBERS and -WORD < target < WORD)):
            return str(target), label
        return run_entry(m, site, FORMAT, ((target, label), conversion, spec(frame)))

    return run


@compiles(ast.JoinedStr)
def _f_string(c: Compiler, node: ast.JoinedStr) -> Expression:
    heap, parts = c.m.heap, list(map(c.expression, node.values))

    def run(frame: Frame) -> Value:
        pieces, label, size = [], CLEAN, 48
        for part in parts:
            piece, own = part(frame)
            pieces.append(piece)
            size += len(piece)
            if own is not CLEAN:
                label = join(label, own)
        if size >= LARGE:
            heap.reserve(size := size if all(map(str.isascii, pieces)) else 4 * size)
        heap.hold(text := "".join(pieces), size)
        return text, label

    return run


@compiles(ast.Yield)
def _yield(c: Compiler, node: ast.Yield) -> Expression:
    stacks, evaluate = c.m.stacks, c.expression(node.value or ast.Constant(None))

    def run(frame: Frame) -> Value:
        stacks.suspend(tuple(evaluate(frame)))
        return NOTHING

    return run
