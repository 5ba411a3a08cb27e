"""Compiles names, operators, conditions and f-strings."""

import ast

from bactrian.interpreter import monitor
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.library.operators import BINARY, COMPARE, UNARY
from bactrian.interpreter.monitor import call_entry, get_attribute, get_item, negated
from bactrian.interpreter.objects import Assignment, Expression, Frame, Operation


@compiles(ast.Constant)
def _constant(c: Compiler, node: ast.Constant) -> Expression:
    value = monitor.constant(node.value)
    return lambda frame: value


@compiles(ast.Name)
def _name(c: Compiler, node: ast.Name) -> Expression:
    return c.load(c.scopes.variables[node], node)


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
    left, right = c.expression(node.left), c.expression(node.right)
    return _applying(monitor.operation(c.m, c.site(node), BINARY[type(node.op)]), left, right)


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
        return _applying(operations[0], left, c.expression(node.comparators[0]))
    links = []
    for operation, operand in zip(operations, node.comparators, strict=True):
        c.bound.add(middle := c.temporary())
        links.append(_applying(operation, left, _storing(c.expression(operand), c.store(middle))))
        left = c.load(middle)
    region = c.compiled.regions[node] = c.region(node.comparators[1:], at=node)
    return monitor.short_circuit(c.m, region, links, stops_on=False)


def _applying(operation: Operation, left: Expression, right: Expression) -> Expression:
    return lambda frame: operation(left(frame), right(frame))


def _comparison(c: Compiler, node: ast.Compare, kind: type[ast.cmpop]) -> Operation:
    if kind is ast.IsNot:
        return lambda left, right: negated(monitor.identical(left, right))
    return monitor.identical if kind is ast.Is else monitor.operation(c.m, c.site(node), COMPARE[kind])


@compiles(ast.BoolOp)
def _short_circuit(c: Compiler, node: ast.BoolOp) -> Expression:
    operands = list(map(c.expression, node.values))
    region = c.compiled.regions[node] = c.region(node.values[1:])
    return monitor.short_circuit(c.m, region, operands, stops_on=isinstance(node.op, ast.Or))


@compiles(ast.IfExp)
def _conditional(c: Compiler, node: ast.IfExp) -> Expression:
    test = c.condition(node.test)
    region = c.compiled.regions[node] = c.region([node.body, node.orelse])
    return monitor.choose(c.m, region, test, c.expression(node.body), c.expression(node.orelse))


@compiles(ast.Subscript)
def _subscript(c: Compiler, node: ast.Subscript) -> Expression:
    m, site, container, key = c.m, c.site(node), c.expression(node.value), c.expression(node.slice)
    return lambda frame: get_item(m, site, container(frame), key(frame))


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
    m, site, evaluate, spec = (
        c.m,
        c.site(node),
        c.expression(node.value),
        c.expression(node.format_spec or ast.Constant("")),
    )
    return lambda frame: monitor.formatted(m, site, evaluate(frame), node.conversion, spec(frame))


@compiles(ast.JoinedStr)
def _f_string(c: Compiler, node: ast.JoinedStr) -> Expression:
    m, parts = c.m, list(map(c.expression, node.values))
    return lambda frame: monitor.concatenate(m, [part(frame) for part in parts])


@compiles(ast.Yield)
def _yield(c: Compiler, node: ast.Yield) -> Expression:
    m, evaluate = c.m, c.expression(node.value or ast.Constant(None))
    return lambda frame: monitor.suspend(m, evaluate(frame))
