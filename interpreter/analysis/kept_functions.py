"""Hands a plan's functions on to the next plan.

A function is compiled for one plan, so it is handed on as its source, and defined again at the top of a later plan that
uses it. Its globals are then that plan's, as in an interactive session. What data decided travels as a kept variable:
which definition of the name was in force, and the values of its defaults. So `f` comes back as

    if <f>[0] == 0:
        def f(text, limit=<f>[1]): ...

and the branch gives it its label. Only plain definitions are handed on. A closure or a decorated function is dropped.

An alias, such as `tools = [f, page]`, is handed on in the same way, if it still holds just what its source says. So it
means the functions and tools of the later plan, and can never bring that plan a tool which it was not granted.
"""

import ast
import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from bactrian.grammar import parse_plan
from bactrian.interpreter.analysis.check import prepare_tree
from bactrian.interpreter.analysis.resolve import Scopes, Variable, evaluated_inside, evaluated_outside, run_with
from bactrian.interpreter.host import Kept

Definition = ast.FunctionDef | ast.Lambda
_LONGEST_CHAIN = 8
"""Of aliases that name one another."""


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


def aliases(scopes: Scopes, callees: Collection[Variable]) -> dict[Variable, list[ast.expr]]:
    """The globals that are only assigned one of `callees`, another alias, or a list or tuple of those."""
    assignments = (node for node in run_with(scopes.module.node) if isinstance(node, ast.Assign))
    values: dict[ast.AST, ast.expr] = {node.targets[0]: node.value for node in assignments if len(node.targets) == 1}
    waiting = [each for each in scopes.module.variables.values() if each.bindings and values.keys() >= {*each.bindings}]
    found: dict[Variable, list[ast.expr]] = {}

    def is_alias(variable: Variable) -> bool:
        named = (scopes.variables.get(part) for node in variable.bindings for part in _parts(values[node]))
        return variable not in found and all(each in callees or each in found for each in named)

    for _ in range(_LONGEST_CHAIN):
        found |= {each: [values[node] for node in each.bindings] for each in filter(is_alias, waiting)}
    return found


def _parts(value: ast.expr) -> list[ast.expr]:
    return value.elts if isinstance(value, ast.List | ast.Tuple) and value.elts else [value]


def still_gives(value: ast.expr, target: object, read: Callable[[str], object]) -> bool:
    """Whether an alias's source would give `target` again."""
    if isinstance(value, ast.Name):
        return target is read(value.id)
    parts = _parts(value)
    is_alike = isinstance(target, list | tuple) and len(target) == len(parts)
    return is_alike and all(still_gives(part, target[at], read) for at, part in enumerate(parts))  # type: ignore[index]


def define_again(tree: ast.Module, offered: Mapping[str, object]) -> tuple[dict[str, object], list[ast.stmt]]:
    """Put the kept definitions that a plan uses at its top. Returns what it is then offered, and those statements."""
    kept = {name: each for name, each in offered.items() if isinstance(each, Kept) and each.definitions}
    names = {name: each for name, each in offered.items() if name not in kept}
    functions: list[ast.stmt] = []
    others: list[ast.stmt] = []
    replaced: set[str] = set()

    def bring(name: str, place: ast.AST) -> None:
        """Errors and calls are put down to the place where this plan first needs the name."""
        waiting = [name]
        while waiting:
            if not (each := kept.pop(name := waiting.pop(), None)):
                continue
            names[f"<{name}>"] = each
            statements = [_definition(name, *source, place) for source in enumerate(each.definitions)]
            used = [inner for inner, _ in _uses(ast.Module(list(statements), []), set())]
            if each.is_alias:  # Unlike a body, it is evaluated at once, so what it names must come first.
                for inner in used:
                    bring(inner, place)
                others.extend(statements)
            else:
                functions.extend(statements)
                waiting += [inner for inner in used if inner not in replaced]

    for name, place in _uses(tree, replaced) if kept else ():
        bring(name, place)
    tree.body[:0] = functions + others
    return names, functions + others


def _uses(tree: ast.Module, replaced: set[str]) -> Iterator[tuple[str, ast.AST]]:
    """Each mention of a global that may still have its old value. `replaced` follows those that surely have not."""
    scopes = Scopes(tree)

    def mentions(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.AST]]:
        for node in (inner for outer in nodes for inner in ast.walk(outer)):
            variable = scopes.variables.get(node)
            if variable and variable.scope is scopes.module and variable.name not in replaced:
                yield variable.name, node

    for statement in tree.body:
        match statement:
            case ast.FunctionDef(name=name):
                yield from mentions(evaluated_outside(statement))
                replaced.add(name)
                yield from mentions(evaluated_inside(statement))
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                yield from mentions([value])
                replaced.add(name)
            case _:
                yield from mentions([statement])


def _definition(name: str, number: int, source: str, place: ast.AST) -> ast.stmt:
    def saved(index: int) -> ast.expr:
        return ast.Subscript(ast.Name(f"<{name}>", ast.Load()), ast.Constant(index), ast.Load())

    prepare_tree(module := parse_plan(source), source)
    if signature := next((node for node in ast.walk(module) if isinstance(node, ast.arguments)), None):
        _set_defaults(signature, map(saved, range(1, len(source))))
    statement = ast.If(ast.Compare(saved(0), [ast.Eq()], [ast.Constant(number)]), module.body, [])
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def _set_defaults(signature: ast.arguments, values: Iterator[ast.expr]) -> None:
    signature.defaults = [next(values) for _ in signature.defaults]
    signature.kw_defaults = [next(values) if default else None for default in signature.kw_defaults]
