"""Compiles the expressions that build containers: displays, comprehensions and generator expressions."""

import ast
from collections.abc import Sequence

from bactrian.interpreter import monitor
from bactrian.interpreter.analysis.places import Region, Site
from bactrian.interpreter.compile.assignment import assignment
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.objects import Expression

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_KINDS: dict[type[ast.expr], type] = {
    ast.List: list,
    ast.Tuple: tuple,
    ast.Set: set,
    ast.ListComp: list,
    ast.SetComp: set,
    ast.DictComp: dict,
}


def starrable(c: Compiler, nodes: Sequence[ast.expr]) -> list[tuple[Expression, Site | None]]:
    """Each expression, with its site if it is starred."""
    return [
        (c.expression(node.value), c.site(node)) if isinstance(node, ast.Starred) else (c.expression(node), None)
        for node in nodes
    ]


@compiles(ast.List, ast.Tuple, ast.Set)
def _display(c: Compiler, node: ast.List | ast.Tuple | ast.Set) -> Expression:
    m, site, kind, items = c.m, c.site(node), _KINDS[type(node)], monitor.items_of(c.m, starrable(c, node.elts))
    return lambda frame: monitor.build(m, site, kind, *items(frame))


@compiles(ast.Dict)
def _dict_display(c: Compiler, node: ast.Dict) -> Expression:
    parts = [
        (c.expression(key) if key else None, c.expression(value))
        for key, value in zip(node.keys, node.values, strict=True)
    ]
    m, site, pairs = c.m, c.site(node), monitor.pairs_of(c.m, parts)
    return lambda frame: monitor.build(m, site, dict, *pairs(frame))


@compiles(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
def _comprehension(c: Compiler, node: Comprehension) -> Expression:
    first = monitor.over(c.m, c.site(node.generators[0]), c.operand(node.generators[0].iter))
    # A generator stops at each element, so whether it gave one decides whether the calls of the next round are made.
    body = c.write_sets.routines[node] if isinstance(node, ast.GeneratorExp) else None
    lazy = body is not None and (body.may_call_tool() or body.may_print(c.m.outside))
    with c.inside(node):
        (clauses, region), layout = _clause(c, node, 0, lazy=lazy), c.layout()
    site, kind = c.site(node), _KINDS.get(type(node))
    return monitor.comprehension(c.m, site, kind, layout, first, clauses, suspends=lazy, calls_tools=region.calls_tools)


def _clause(c: Compiler, node: Comprehension, position: int, *, lazy: bool) -> tuple[monitor.Clause, Region]:
    """One `for` with its `if`s, and all that follows it."""
    clause, later, before = node.generators[position], node.generators[position + 1 :], c.weight
    elements = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    rounds = monitor.Rounds(
        region=c.region([clause.target, *clause.ifs, *later, *elements], escaping=lazy, at=clause),
        assign=assignment(c, clause.target),
        slot=c.local_slot(clause.target),
    )
    tests = clause.ifs if len(clause.ifs) < 2 else [ast.BoolOp(ast.And(), clause.ifs)]
    test = c.condition(tests[0], alone=True) if tests else None
    filtered = c.region([*later, *elements], escaping=lazy) if tests else rounds.region
    if later:
        inner = (
            monitor.over(c.m, c.site(later[0]), c.operand(later[0].iter)),
            _clause(c, node, position + 1, lazy=lazy)[0],
        )
        return monitor.clause(c.m, rounds, test, filtered, inner, 12 + c.weight - before), rounds.region
    first, *second = map(c.operand, elements)
    element = (lambda frame: (first(frame), second[0](frame))) if second else first
    return monitor.clause(c.m, rounds, test, filtered, element, 12 + c.weight - before), rounds.region
