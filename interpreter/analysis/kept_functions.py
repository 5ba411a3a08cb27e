"""Hands a plan's functions on to the next plan.

A function is compiled for one plan, so it is handed on as its source, and defined again at the top of a later plan that
uses it. Its globals are then that plan's, as in an interactive session. What data decided travels as a kept variable:
which definition of the name was in force, and the values of its defaults. So `f` comes back as

    if <f>[0] == 0:
        def f(text, limit=<f>[1]): ...

and the branch gives it its label. Only plain definitions are handed on. A closure or a decorated function is dropped.
"""

import ast
import copy
from collections.abc import Iterable, Iterator, Mapping

from bactrian.grammar import parse_plan
from bactrian.interpreter.analysis.check import prepare_tree
from bactrian.interpreter.analysis.resolve import Variable, run_with
from bactrian.interpreter.host import Kept

Definition = ast.FunctionDef | ast.Lambda


def definitions(tree: ast.Module, variables: Iterable[Variable]) -> dict[Variable, list[Definition]]:
    """The globals that only plain definitions assign, with those definitions."""
    found: dict[ast.AST, Definition] = {}
    for node in run_with(tree):
        match node:
            case ast.FunctionDef(decorator_list=[]):
                found[node] = node
            case ast.Assign(targets=[target], value=ast.Lambda() as function):
                found[target] = function
    plain = [each for each in variables if each.bindings and found.keys() >= set(each.bindings)]
    return {each: [found[node] for node in each.bindings] for each in plain}


def source_of(name: str, function: Definition) -> str:
    """With None in place of each default."""
    bare = copy.copy(function)
    bare.args = copy.copy(function.args)
    _set_defaults(bare.args, iter(lambda: ast.Constant(None), None))
    return ast.unparse(bare) if isinstance(bare, ast.FunctionDef) else f"{name} = {ast.unparse(bare)}"


def define_again(tree: ast.Module, offered: Mapping[str, object]) -> dict[str, object]:
    """Put the kept functions that a plan uses at its top. Returns what it is then offered."""
    kept = {name: each for name, each in offered.items() if isinstance(each, Kept) and each.definitions}
    names = {name: each for name, each in offered.items() if name not in kept}
    replaced = {statement.name for statement in tree.body if isinstance(statement, ast.FunctionDef)}
    # Errors and calls are put down to the place where this plan first names the function.
    uses = [(use, use) for use in _uses(tree)] if kept else []
    while uses:
        use, place = uses.pop(0)
        if use.id not in replaced and (function := kept.pop(use.id, None)):
            names[f"<{use.id}>"] = function
            statements = [_definition(use.id, *each, place) for each in enumerate(function.definitions)]
            uses += [(inner, place) for statement in statements for inner in _uses(statement)]
            tree.body[:0] = statements
    return names


def _uses(tree: ast.AST) -> list[ast.Name]:
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)]
    return sorted(names, key=lambda node: (node.lineno, node.col_offset))


def _definition(name: str, number: int, source: str, place: ast.AST) -> ast.stmt:
    def saved(index: int) -> ast.expr:
        return ast.Subscript(ast.Name(f"<{name}>", ast.Load()), ast.Constant(index), ast.Load())

    prepare_tree(module := parse_plan(source), source)
    signature = next(node for node in ast.walk(module) if isinstance(node, ast.arguments))
    _set_defaults(signature, map(saved, range(1, len(source))))
    statement = ast.If(ast.Compare(saved(0), [ast.Eq()], [ast.Constant(number)]), module.body, [])
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def _set_defaults(signature: ast.arguments, values: Iterator[ast.expr]) -> None:
    signature.defaults = [next(values) for _ in signature.defaults]
    signature.kw_defaults = [next(values) if default else None for default in signature.kw_defaults]
