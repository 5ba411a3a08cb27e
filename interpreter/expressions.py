"""Compiles names, operators, conditions, f-strings and calls."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.calls import call, call_entry
from bactrian.interpreter.compiler import Compiler, compiles
from bactrian.interpreter.crossing import NO_KEYWORDS, run_entry
from bactrian.interpreter.data.records import Declared
from bactrian.interpreter.displays import items_of, spread_mapping
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.heap import LARGE
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.operators import COMPARE, FORMAT, UNARY
from bactrian.interpreter.objects import NOTHING, Expression, Frame
from bactrian.interpreter.operations import binary, contains, get_attribute, get_item, truth
from bactrian.interpreter.overlap import raised

# Numbers below this size take constant time and space, so they need no metering of their own.
WORD = 1 << 62
NUMBERS = frozenset({int, float})
ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_SCALARS = frozenset({int, float, str, bool, type(None)})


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
    compute = ARITHMETIC.get(kind)
    if compute is None or site.effects:
        return lambda frame: binary(m, site, kind, left(frame), right(frame))

    def run(frame: Frame) -> Value:
        a, first = left(frame)
        b, second = right(frame)
        if type(a) in NUMBERS and type(b) in NUMBERS and -WORD < a < WORD and -WORD < b < WORD:
            label = first if second is CLEAN else join(first, second)
            if m.guards:
                m.guard(label)
            return compute(a, b), label
        return binary(m, site, kind, (a, first), (b, second))

    return run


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
    compare, negated = entry.run, kind in (ast.IsNot, ast.NotIn)

    def identity(left: Value, right: Value) -> Value:
        return (left[0] is right[0]) is not negated, join(left[1], right[1])

    def membership(left: Value, right: Value) -> Value:
        (item, first), (text, second) = left, right
        if type(item) is str and type(text) is str and len(text) < LARGE and not (m.guards or site.effects):
            return (item in text) is not negated, join(first, second)
        found, label = contains(m, site, left, right)
        return found is not negated, label

    def ordering(left: Value, right: Value) -> Value:
        (a, first), (b, second) = left, right
        if type(a) in _SCALARS and type(b) in _SCALARS and not m.guards:
            return compare(a, b), first if second is CLEAN else join(first, second)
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
        return lambda frame: compare(first(frame), second(frame))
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
    return lambda frame: get_item(m, site, container(frame), key(frame))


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


def _arguments(c: Compiler, node: ast.Call) -> Callable[[Frame], tuple[list[Value], Any, Label]]:
    m, positional = c.m, items_of(c, node.args)
    named = [(keyword.arg, c.expression(keyword.value)) for keyword in node.keywords]

    def run(frame: Frame) -> tuple[list[Value], Any, Label]:
        arguments, spread = positional(frame)
        if not named:
            return arguments, NO_KEYWORDS, spread
        keywords: dict[str, Value] = {}
        for name, evaluate in named:
            given, outline = ({name: evaluate(frame)}, CLEAN) if name else spread_mapping(m, evaluate(frame))
            spread = join(spread, outline)
            for key in given:
                if not isinstance(key, str):
                    raise TypeError("keywords must be strings")
                if key in keywords:
                    raise TypeError(f"got multiple values for keyword argument {key!r}")
            keywords |= given
        return arguments, keywords, spread

    return run


@compiles(ast.Call)
def _call(c: Compiler, node: ast.Call) -> Expression:
    m, site = c.m, c.site(node)
    c.weight += 6
    if isinstance(node.func, ast.Attribute):
        return _method_call(c, node, node.func)
    callee, arguments = c.expression(node.func), _arguments(c, node)

    def run(frame: Frame) -> Value:
        try:
            return call(m, site, callee(frame), *arguments(frame))
        except (Exception, Halt) as error:
            m.blame(error, node)
            raise

    return run


def _method_call(c: Compiler, node: ast.Call, method: ast.Attribute) -> Expression:
    """The same as calling the attribute, but with no bound method in between."""
    m, site, name = c.m, c.site(node), method.attr
    owner, arguments = c.expression(method.value), _arguments(c, node)

    def run(frame: Frame) -> Value:
        target, choice = owner(frame)
        entry = None if isinstance(target, Declared) else library.method_of(target, name)
        if entry is None:
            return call(m, site, get_attribute(m, (target, choice), name), *arguments(frame))
        m.guard(choice)
        positional, keywords, spread = arguments(frame)
        outer = m.enter(choice)
        result, label = call_entry(m, site, entry, [(target, CLEAN), *positional], keywords, spread)
        m.context = outer
        if site.effects:
            m.taint(site.effects, choice)
        return result, join(choice, label)

    return run


@compiles(ast.Yield)
def _yield(c: Compiler, node: ast.Yield) -> Expression:
    stacks, evaluate = c.m.stacks, c.expression(node.value or ast.Constant(None))

    def run(frame: Frame) -> Value:
        stacks.suspend(tuple(evaluate(frame)))
        return NOTHING

    return run
