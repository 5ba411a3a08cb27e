"""Finds the work that a plan can put off while a read is under way, so that it comes to its next read sooner.

Work can be put off if it does the same whenever it is done: it runs no code of the plan's, changes nothing, and reads
nothing that the plan ever changes. `extract(question, text).strip()` is such an operation.

Only an operation on a read of the same round counts, where a round is one pass through a loop's body, a comprehension
or a function. So it runs about as often as a read does, and no other code is slowed by looking for pending values.

A call such as `sum(extract(question, text, int) for text in texts)` is a consumption. What the function does with each
item can be put off in the same way, as long as neither it nor the generator changes anything but an iterator.
"""

import ast

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.analysis.resolve import Variable, evaluated_inside, evaluated_outside
from bactrian.interpreter.analysis.write_sets import WriteSets
from bactrian.interpreter.host import ToolRef

_STRICT = (ast.BinOp, ast.UnaryOp, ast.Subscript, ast.Slice, ast.Attribute, ast.FormattedValue, ast.JoinedStr)


class Operation(ast.expr):
    """The kind of a node that can be put off."""


class Consumption(ast.expr):
    """The kind of a call whose generator may run ahead of it."""


def deferrable(write_sets: WriteSets) -> dict[ast.AST, type[ast.expr]]:
    finder = _Finder(write_sets)
    finder.visit(write_sets.scopes.module.node, set())
    return finder.found


def _is_strict(node: ast.AST) -> bool:
    """Whether it evaluates each of its operands, in order, and only then does its own work."""
    if isinstance(node, ast.Call):
        return not any(isinstance(each, ast.Starred) for each in node.args) and all(each.arg for each in node.keywords)
    if isinstance(node, ast.Compare):
        return len(node.ops) == 1
    if isinstance(node, ast.Dict):
        return all(isinstance(key, ast.Constant) for key in node.keys)
    if isinstance(node, ast.List | ast.Tuple):
        return isinstance(node.ctx, ast.Load) and not any(isinstance(each, ast.Starred) for each in node.elts)
    return isinstance(node, _STRICT) and not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def _tools(site: Site) -> list[ToolRef]:
    return [callee for each in (site, *site.reached()) for callee in each.callees if isinstance(callee, ToolRef)]


class _Finder:
    def __init__(self, write_sets: WriteSets) -> None:
        self._write_sets = write_sets
        self._scopes = write_sets.scopes
        self.found: dict[ast.AST, type[ast.expr]] = {}

    def visit(self, node: ast.AST, fresh: set[Variable]) -> bool:
        """Whether its value may be pending. `fresh` has the variables that this round has given such a value."""
        if type(node) is ast.Name or type(node) is ast.Constant:
            return self._scopes.variables.get(node) in fresh
        children = evaluated_outside(node)
        if node in self._scopes.opened_by and not isinstance(node, ast.Module):
            children, fresh = [*children, *evaluated_inside(node)], set()
        elif type(node) is ast.For or type(node) is ast.While:
            fresh = set()
        is_pending = False
        for child in children:
            is_pending |= self.visit(child, fresh)
        if is_pending and isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            fresh.update(self._scopes.variables[each] for each in targets if isinstance(each, ast.Name))
        elif is_pending and _is_strict(node):
            if self._is_timeless(node):
                self.found[node] = Operation
            elif isinstance(node, ast.Call) and self._is_consumption(node):
                self.found[node] = Consumption
        return is_pending or (isinstance(node, ast.Call) and self._may_read(self._write_sets.sites[node]))

    def _may_read(self, site: Site) -> bool:
        return bool(site.callees) and not all(tool.has_effects for tool in _tools(site))

    def _is_timeless(self, node: ast.AST) -> bool:
        site = self._write_sets.sites.get(node)
        if site and site.acts:
            return False
        return not any(map(self._write_sets.may_change, evaluated_outside(node)))

    def _is_consumption(self, node: ast.Call) -> bool:
        if not (node.args and isinstance(generator := node.args[0], ast.GeneratorExp)):
            return False
        site, body = self._write_sets.sites[node], self._write_sets.routines[generator]
        callbacks = Site(runs=site.runs - {body}, callees=site.callees)
        changed = site.writes | site.receiver_writes | callbacks.indirect_writes()
        return (
            changed <= {(self._write_sets.sites[generator].made, None)}
            and not _tools(callbacks)
            and all(place.runs for place, _ in body.indirect_writes())
        )
