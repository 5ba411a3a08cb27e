"""Compiles the nodes that `analysis/deferrable.py` has found, with their operands apart from their own work."""

import ast
from copy import copy
from operator import itemgetter
from typing import Any

from bactrian.interpreter import monitor
from bactrian.interpreter.analysis.deferrable import Consumption, Operation
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.objects import Expression


class _Given(ast.expr):
    """An operand that has been evaluated. The operation is handed the list of these in place of a frame."""

    def __init__(self, position: int = 0) -> None:
        self.position = position


@compiles(_Given)
def _given(c: Compiler, node: _Given) -> Expression:
    return itemgetter(node.position)


@compiles(Operation)
def _operation(c: Compiler, node: ast.expr) -> Expression:
    """A method call becomes two operations, as in Python: the attribute is read before the arguments are evaluated."""
    operands: list[Expression] = []

    def hollowed(outer: Any) -> Any:
        hollow = copy(outer)
        for name, field in ast.iter_fields(outer):
            setattr(hollow, name, list(map(given, field)) if isinstance(field, list) else given(field))
        return hollow

    def given(child: Any) -> Any:
        if isinstance(child, ast.keyword):
            return hollowed(child)
        if not isinstance(child, ast.expr) or isinstance(child, ast.Constant):
            return child
        operands.append(c.expression(child))
        return _Given(len(operands) - 1)

    site = c.write_sets.sites[hollow := hollowed(node)] = c.site(node)
    return monitor.deferrable(c.m, site, node, operands, c.expression(hollow))


@compiles(Consumption)
def _consumption(c: Compiler, node: ast.Call) -> Expression:
    callee, positional = c.expression(node.func), [(c.expression(each), None) for each in node.args]
    arguments = monitor.arguments_of(c.m, positional, [(each.arg, c.expression(each.value)) for each in node.keywords])
    return monitor.consumption(c.m, c.site(node), node, c.site(node.args[0]).made, callee, arguments)
