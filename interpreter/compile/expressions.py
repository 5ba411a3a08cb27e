"""Compiles names, operators, conditions and f-strings."""

import ast
from functools import partial

from bactrian.interpreter import monitor
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.library.operators import BINARY, COMPARE, FORMAT, UNARY
from bactrian.interpreter.monitor import call_entry, fast_paths, get_attribute, negated
from bactrian.interpreter.objects import Assignment, Expression, Frame


@compiles(ast.Constant)
def _constant(c: Compiler, node: ast.Constant) -> Expression:
    value = monitor.constant(node.value)
    return lambda frame: value


@compiles(ast.Name)
def _name(c: Compiler, node: ast.Name) -> Expression:
    return c.load(c.scopes.variables[node])


@compiles(ast.NamedExpr)
def _walrus(c: Compiler, node: ast.NamedExpr) -> Expression:
    return _storing(c.expression(node.value), c.store(c.scopes.variables[node.target]))


def _storing(evaluate: Expression, store: Assignment) -> Expression:
    def run(frame: Frame) -> Operand:
        store(frame, value := evaluate(frame))
        return value

    return run


@compiles(ast.BinOp)
def _binary(c: Compiler, node: ast.BinOp) -> Expression:
    m, site, left, right = c.m, c.site(node), c.expression(node.left), c.expression(node.right)
    return fast_paths.arithmetic(m, site, node, left, right, monitor.operation(m, site, BINARY[type(node.op)]))


@compiles(ast.UnaryOp)
def _unary(c: Compiler, node: ast.UnaryOp) -> Expression:
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return _constant(c, ast.Constant(-number))
        case ast.UnaryOp(op=ast.Not()):
            test = c.condition(node.operand)
            return lambda frame: negated(test(frame))
    m, site, operand, entry = c.m, c.site(node), c.expression(node.operand), UNARY[type(node.op)]
    return lambda frame: call_entry(m, site, entry, (operand(frame),))


@compiles(ast.Compare)
def _compare(c: Compiler, node: ast.Compare) -> Expression:
    """`a < b < c` is `a < b and b < c`, with `b` evaluated once."""
    left, operations = c.expression(node.left), [_comparison(c, node, type(operator)) for operator in node.ops]
    if len(operations) == 1:
        return fast_paths.comparison(c.m, c.site(node), node, left, c.expression(node.comparators[0]), operations[0])
    links = []
    for operation, operand in zip(operations, node.comparators, strict=True):
        c.bound.add(middle := c.temporary())
        links.append(_applying(operation, left, _storing(c.expression(operand), c.store(middle))))
        left = c.load(middle)
    return monitor.short_circuit(c.m, c.region(node.comparators[1:], at=node), links, stops_on=False)


def _applying(operation: monitor.Operation, left: Expression, right: Expression) -> Expression:
    return lambda frame: operation(left(frame), right(frame))


def _comparison(c: Compiler, node: ast.Compare, kind: type[ast.cmpop]) -> monitor.Operation:
    if kind is ast.IsNot:
        return lambda left, right: negated(monitor.identical(left, right))
    return monitor.identical if kind is ast.Is else monitor.operation(c.m, c.site(node), COMPARE[kind])


@compiles(ast.BoolOp)
def _short_circuit(c: Compiler, node: ast.BoolOp) -> Expression:
    operands = list(map(c.expression, node.values))
    return monitor.short_circuit(c.m, c.region(node.values[1:]), operands, stops_on=isinstance(node.op, ast.Or))


@compiles(ast.IfExp)
def _conditional(c: Compiler, node: ast.IfExp) -> Expression:
    test, region = c.condition(node.test), c.region([node.body, node.orelse])
    return monitor.choose(c.m, region, test, c.expression(node.body), c.expression(node.orelse))


@compiles(ast.Subscript)
def _subscript(c: Compiler, node: ast.Subscript) -> Expression:
    m, site, container, key = c.m, c.site(node), c.expression(node.value), c.expression(node.slice)
    return fast_paths.field(m, site, node, container, key, partial(monitor.get_item, m, site))


@compiles(ast.Slice)
def _slice(c: Compiler, node: ast.Slice) -> Expression:
    bounds = [c.expression(part or ast.Constant(None)) for part in (node.lower, node.upper, node.step)]
    return lambda frame: monitor.new_slice([bound(frame) for bound in bounds])


@compiles(ast.Attribute)
def _attribute(c: Compiler, node: ast.Attribute) -> Expression:
    m, owner, name = c.m, c.expression(node.value), node.attr
    return lambda frame: get_attribute(m, owner(frame), name)


@compiles(ast.FormattedValue)
def _field(c: Compiler, node: ast.FormattedValue) -> Expression:
    m, site, evaluate, conversion = c.m, c.site(node), c.expression(node.value), monitor.constant(node.conversion)
    if node.conversion < 0 and node.format_spec is None:
        no_spec = monitor.constant("")
        return fast_paths.plain_field(
            m, evaluate, lambda value: call_entry(m, site, FORMAT, (value, conversion, no_spec))
        )
    spec = c.expression(node.format_spec or ast.Constant(""))
    return lambda frame: call_entry(m, site, FORMAT, (evaluate(frame), conversion, spec(frame)))


@compiles(ast.JoinedStr)
def _f_string(c: Compiler, node: ast.JoinedStr) -> Expression:
    return monitor.concatenation(c.m, list(map(c.expression, node.values)))


@compiles(ast.Yield)
def _yield(c: Compiler, node: ast.Yield) -> Expression:
    m, evaluate = c.m, c.expression(node.value or ast.Constant(None))
    return lambda frame: monitor.suspend(m, evaluate(frame))
