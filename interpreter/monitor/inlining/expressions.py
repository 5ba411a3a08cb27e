"""Inlines names, operators, conditions, displays and f-strings."""

import ast
from collections.abc import Callable, Hashable, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import NO_SITE, Region, Site
from bactrian.interpreter.labels import Label
from bactrian.interpreter.library.entry import Entry, Module
from bactrian.interpreter.library.formatting import is_harmless
from bactrian.interpreter.library.operators import BINARY, COMPARE, FORMAT, UNARY
from bactrian.interpreter.memory import FIXED_SIZE, LARGE, SHORT, TIMED
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.inlining.calls import KEYS, applied, by_rule, small
from bactrian.interpreter.monitor.inlining.writer import UNKNOWN, Local, Read, Writer, writes
from bactrian.interpreter.monitor.operators import concatenate, new_slice
from bactrian.interpreter.monitor.reads import get_attribute, get_item, truth
from bactrian.interpreter.objects import DROPPED, UNBOUND
from bactrian.interpreter.values.mappings import DictView
from bactrian.interpreter.values.records import Record
from bactrian.interpreter.values.sets import PlanSet

ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}

_ORDERINGS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_DATES = frozenset({date, datetime, time, timedelta})
_SCALARS = FIXED_SIZE | {int, str}
_TEXT, _CONTAINERS = frozenset({str}), frozenset({dict, list, tuple})
_KEYED = frozenset({dict, PlanSet})
_MOST_ITEMS = 8


@writes(ast.Constant)
def _constant(w: Writer, node: ast.Constant) -> Local:
    return w.constant(node.value)


@writes(ast.Name)
def _name(w: Writer, node: ast.Name) -> Local | None:
    read = w.compiled.reads.get(node)
    if not isinstance(read, Read):
        return read and w.constant(read[0])
    w.line(f"{(result := w.local(read.guess))} = frame{'.parent' * read.hops}[{read.slot}]")
    if not read.is_sure:
        is_missing = f"{result.value} is {w.name(UNBOUND)} or {result.value} is {w.name(DROPPED)}"
        w.line(f"if guarded or {is_missing}: {result} = {w.name(w.compiled.closures[node])}(frame)")
    return result


@writes(ast.Attribute)
def _attribute(w: Writer, node: ast.Attribute) -> Local:
    owner, name = w.expression(node.value), w.name(node.attr)
    rule = f"{w.name(get_attribute)}(m, {owner}, {name})"
    if isinstance(owner.guess, Module | type) and (member := _member(owner.guess, node.attr)) is not None:
        tests = [f"{owner.value} is {w.name(owner.guess)}"]
        result = w.operation(NO_SITE, [owner], tests, w.name(member), rule)
        return Local(result.value, result.label, guess=member)
    if readers := {cls: read for cls in _DATES if (read := library.property_of(cls, node.attr))}:
        work = f"{w.name(readers)}[type({owner.value})]({owner.value})"
        return w.operation(NO_SITE, [owner], [w.is_of(owner, readers)], work, rule)
    fields = f"{owner.value}.__dict__"
    tests = [f"isinstance({owner.value}, {w.name(Record)})", f"{name} in {fields}"]
    return w.operation(NO_SITE, [owner], tests, f"{fields}[{name}]", rule, (owner, f"slot({owner.value}, {name})"))


def _member(namespace: object, name: str) -> object:
    """Of a module or a class of the library, whose members never change; or None."""
    try:
        member = library.attribute(namespace, name)
    except AttributeError:
        return None
    return member if isinstance(member, Entry | Module | type) or type(member) in _SCALARS else None


@writes(ast.Subscript)
def _subscript(w: Writer, node: ast.Subscript) -> Local:
    return item(w, w.compiled.site(node), w.expression(node.value), w.expression(node.slice))


def item(w: Writer, site: Site, container: Local, key: Local) -> Local:
    target, rule = container.value, f"{w.name(get_item)}(m, {w.name(site)}, {container}, {key})"
    work, held = f"{target}[{key.value}]", (container, f"slot({target}, {key.value})")
    if type(key.constant) is slice:
        w.steps += 8
        is_text = f"{w.is_of(container, _TEXT)} and len({target}) < {SHORT}"
        is_list = f"type({target}) is list and len({target}) <= {_MOST_ITEMS} and id({target}) not in notes"
        w.steps += _MOST_ITEMS
        tests = [is_text if site.made.written else f"({is_text} or {is_list})"]
        return w.operation(site, [container, key], tests, work, rule, makes_text=True)
    has_slots = f"(id({target}) not in notes or type({target}) is dict and not guarded)"
    tests = [w.is_of(container, _CONTAINERS), w.is_of(key, KEYS), has_slots]
    return w.operation(site, [container, key], tests, work, rule, held)


@writes(ast.Slice)
def _slice(w: Writer, node: ast.Slice) -> Local:
    bounds = [w.expression(part) if part else w.constant(None) for part in (node.lower, node.upper, node.step)]
    if all(bound.constant is not UNKNOWN for bound in bounds):
        return w.constant(slice(*(bound.constant for bound in bounds)))
    return w.assigned(f"{w.name(new_slice)}(({', '.join(map(str, bounds))}))")


@writes(ast.BinOp)
def _binary(w: Writer, node: ast.BinOp) -> Local:
    site, left, right = w.compiled.site(node), w.expression(node.left), w.expression(node.right)
    return arithmetic(w, site, type(node.op), left, right, by_rule(w, site, BINARY[type(node.op)], [left, right]))


def arithmetic(w: Writer, site: Site, kind: Any, left: Local, right: Local, rule: str) -> Local:
    if kind not in ARITHMETIC:
        return w.assigned(rule)
    cases = [[w.is_number(left), w.is_number(right)]]
    if kind in (ast.Add, ast.Sub):
        cases.append([w.is_of(left, _DATES), w.is_of(right, _DATES)])
    if kind is ast.Add:
        cases.append([w.is_of(left, _TEXT), w.is_of(right, _TEXT), f"len({left.value}) + len({right.value}) < {SHORT}"])
    test = " or ".join(" and ".join(case) for case in cases if "False" not in case) or "False"
    w.steps += 8
    work, makes_text = f"{left.value} {ARITHMETIC[kind]} {right.value}", kind is ast.Add and "False" not in cases[-1]
    return w.operation(site, [left, right], [f"({test})"], work, rule, makes_text=makes_text)


@writes(ast.UnaryOp)
def _unary(w: Writer, node: ast.UnaryOp) -> Local:
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return w.constant(-number)
        case ast.UnaryOp(op=ast.Not()):
            test = condition(w, node.operand)
            return w.assigned(f"not {test.value}, {test.label}")
    return applied(w, w.compiled.site(node), UNARY[type(node.op)], [w.expression(node.operand)])


class Test(ast.expr):
    """Stands for the truth of an expression."""

    _fields = ("value",)

    def __init__(self, value: ast.expr) -> None:
        self.value = value


@writes(Test)
def _test(w: Writer, node: Test) -> Local:
    test = condition(w, node.value)
    return test if isinstance(node.value, ast.Compare) else w.assigned(f"True if {test.value} else False, {test.label}")


def condition(w: Writer, node: ast.expr) -> Local:
    """The value, with the label of its truth."""
    value = w.expression(node)
    return value if isinstance(node, ast.Compare) else _tested(w, value)


def _tested(w: Writer, value: Local) -> Local:
    has_outline = f"id({value.value}) in notes or type({value.value}) is {w.name(DictView)}"
    result = Local(value.value, w.local().label)
    w.line(f"{result.label} = {w.name(truth)}(m, {value})[1] if {has_outline} else {value.label}")
    return result


@writes(ast.Compare)
def _compare(w: Writer, node: ast.Compare) -> Local:
    site, operands = w.compiled.site(node), [w.expression(node.left)]

    def link(at: int) -> Local:
        operands.append(w.expression(node.comparators[at]))
        return _comparison(w, site, type(node.ops[at]), *operands[-2:])

    if len(node.ops) == 1:
        return link(0)
    links = [partial(link, at) for at in range(len(node.ops))]
    return _short_circuit(w, w.compiled.regions[node], links, stops_on=False)


def _comparison(w: Writer, site: Site, kind: Any, left: Local, right: Local) -> Local:
    a, b = left.value, right.value
    if kind in (ast.Is, ast.IsNot):
        label = left.label if right.label == "CLEAN" else f"join({left.label}, {right.label})"
        return w.assigned(f"{a} {'is' if kind is ast.Is else 'is not'} {b}, {label}")
    rule = by_rule(w, site, COMPARE[kind], [left, right])
    if kind in _ORDERINGS:
        tests = [w.is_of(left, _SCALARS), w.is_of(right, _SCALARS)]
        return w.operation(site, [left, right], tests, f"{a} {_ORDERINGS[kind]} {b}", rule)
    tests, work = [small(w, left)], f"{a} {'in' if kind is ast.In else 'not in'} {b}"
    w.steps += 8
    if right.constant is not UNKNOWN:
        return w.operation(site, [left, right], tests, work, rule)
    tests.append(f"(len({b}) < {TIMED} if type({b}) is str else {w.is_of(right, _KEYED)} or {small(w, right)})")
    return w.operation(site, [left, right], tests, work, rule, (right, f"m.heap.outline({b})"))


@writes(ast.BoolOp)
def _either(w: Writer, node: ast.BoolOp) -> Local:
    operands = [partial(w.expression, value) for value in node.values]
    return _short_circuit(w, w.compiled.regions[node], operands, stops_on=isinstance(node.op, ast.Or))


def _short_circuit(w: Writer, region: Region, operands: Sequence[Callable[[], Local]], *, stops_on: bool) -> Local:
    """As `branches.short_circuit`."""
    result, branch, needs_context = w.local(), w.local(), "guarded" if region.is_inert else "True"
    outer, decided, goes_on = branch.value, branch.label, f"if {'not ' * stops_on}{result.value}"
    w.line(f"{outer} = m.context; {decided} = CLEAN")
    for at, operand in enumerate(operands):
        with w.under(goes_on if at else None):
            value = operand()
            w.line(f"{result.value} = {value.value}; {result.label} = {value.label}")
            if at < len(operands) - 1:
                label = _tested(w, result).label
                with w.under(f"if {label} is not {decided}"):
                    w.line(f"{decided} = {label} if {decided} is CLEAN else join({decided}, {label})")
                    w.line(f"if {needs_context}: m.enter({decided})")
    with w.under(f"if {decided} is not CLEAN"):
        w.line(f"if {needs_context}: m.leave({outer}, {w.name(region)}, frame, {decided})")
        w.line(f"if {result.label} is not {decided}: {result.label} = join({result.label}, {decided})")
    return result


@writes(ast.IfExp)
def _conditional(w: Writer, node: ast.IfExp) -> Local:
    """As `branches.choose`."""
    test, result, outer = condition(w, node.test), w.local(), w.local().value
    w.line(f"if {test.label} is not CLEAN: {outer} = m.enter({test.label})")
    for header, side in ((f"if {test.value}", node.body), ("else", node.orelse)):
        with w.under(header):
            w.line(f"{result} = {w.expression(side)}")
    with w.under(f"if {test.label} is not CLEAN"):
        w.line(f"m.leave({outer}, {w.name(w.compiled.regions[node])}, frame, {test.label})")
        w.line(f"{result.label} = join({result.label}, {test.label})")
    return result


@writes(ast.List, ast.Tuple, ast.Dict)
def _display(w: Writer, node: ast.List | ast.Tuple | ast.Dict) -> Local | None:
    kind = dict if isinstance(node, ast.Dict) else list if isinstance(node, ast.List) else tuple
    nodes, keys = (node.values, node.keys) if isinstance(node, ast.Dict) else (node.elts, [])
    names = [key.value for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str)]
    if len(set(names)) < len(keys) or any(isinstance(each, ast.Starred) for each in nodes):
        return None
    site, items, result = w.compiled.site(node), [*map(w.expression, nodes)], w.local()
    if kind is tuple and len(items) <= _MOST_ITEMS and all(each.constant is not UNKNOWN for each in items):
        return w.constant(tuple(each.constant for each in items))
    values = [f"{w.name(name)}: {each.value}" for name, each in zip(names, items, strict=False)]
    inside = "".join(f"{each}, " for each in values or [each.value for each in items])
    made = {dict: f"{{{inside}}}", list: f"[{inside}]", tuple: f"({inside})"}[kind]
    w.steps += 25 + 5 * len(items) if kind is dict else 8 + len(items)
    w.line(f"{result.value} = {made}")
    keys_of = [*map(w.name, names)] if names else range(len(items))
    if labels := {key: each.label for key, each in zip(keys_of, items, strict=True) if each.label != "CLEAN"}:
        slots = "".join(f"({key}, {label}), " for key, label in labels.items())
        w.line(f"if not {' is '.join(['CLEAN', *labels.values()])}: {w.name(_fill)}(m, {result.value}, ({slots}))")
    if site.made.written:
        w.line(f"m.heap.born({result.value}, {w.name(site.made)})")
    return Local(result.value)


def _fill(m: Monitor, target: object, slots: Sequence[tuple[Hashable, Label]]) -> None:
    m.heap.fill(target, [slot for slot in slots if not m.is_absorbed(slot[1])] if m.absorbs else slots)


@writes(ast.FormattedValue)
def _field(w: Writer, node: ast.FormattedValue) -> Local:
    site, value, conversion = w.compiled.site(node), w.expression(node.value), w.constant(node.conversion)
    spec = w.expression(node.format_spec) if node.format_spec else w.constant("")
    if node.conversion >= 0 or spec.constant is UNKNOWN or not is_harmless(spec.constant):
        return applied(w, site, FORMAT, [value, conversion, spec])
    is_short = f"(len({value.value}) < {LARGE} if type({value.value}) is str else {w.is_number(value)})"
    w.steps += 8
    rule = by_rule(w, site, FORMAT, [value, conversion, spec])
    return w.operation(site, [value], [is_short], f"format({value.value}, {spec.value})", rule)


@writes(ast.JoinedStr)
def _f_string(w: Writer, node: ast.JoinedStr) -> Local:
    pieces = [*map(w.expression, node.values)]
    if len(pieces) == 1 and pieces[0].constant is not UNKNOWN:
        return pieces[0]
    size, values = (
        " + ".join(["0", *(f"len({each.value})" for each in pieces)]),
        "".join(f"{each.value}, " for each in pieces),
    )
    rule = f"{w.name(concatenate)}(m, ({''.join(f'{each}, ' for each in pieces)}))"
    w.steps += 20
    return w.operation(NO_SITE, pieces, [f"{size} < {SHORT}"], f"''.join(({values}))", rule, makes_text=True)
