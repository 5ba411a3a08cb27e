"""Works out which variable each name in a plan means, by Python's rules.

A scope's variables live in one frame, each at its index. A class body has no scope: it holds only data, and its
expressions belong to the code around it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LEAVES = frozenset({ast.Name, ast.Constant, ast.arg})
_OPENERS = frozenset(FUNCTIONS + COMPREHENSIONS)
_IRREGULAR = _OPENERS | {ast.ClassDef, ast.AnnAssign}
_CHILDREN = frozenset(
    kind
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST) and (kind._fields or kind._attributes)
)
"""The kinds of node, but for operators and contexts."""
_BINDERS = frozenset(
    {*FUNCTIONS, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping, ast.alias, ast.arg}
)


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    scope: Scope
    index: int
    bindings: list[ast.AST] = field(default_factory=list)
    """The nodes that assign or delete it. None for a global that only the host or the library can supply."""
    shared: bool = False
    """Assigned by code that runs at another time: through `global` or `nonlocal`, or by a generator."""
    deleted: bool = False


@dataclass(eq=False, slots=True)
class Scope:
    node: ast.AST
    parent: Scope | None
    variables: dict[str, Variable] = field(default_factory=dict)
    declared: dict[str, ast.Global | ast.Nonlocal] = field(default_factory=dict)
    is_generator: bool = False

    def add(self, name: str) -> Variable:
        if name not in self.variables:
            self.variables[name] = Variable(name, self, len(self.variables))
        return self.variables[name]

    def hops_to(self, outer: Scope) -> int | None:
        """How many frames up `outer` is, or None if it does not enclose this scope."""
        scope: Scope | None = self
        hops = 0
        while scope is not None and scope is not outer:
            scope, hops = scope.parent, hops + 1
        return None if scope is None else hops

    @property
    def routine(self) -> Scope:
        """The function, generator expression or module as part of which this scope's code runs."""
        eager = isinstance(self.node, COMPREHENSIONS) and not self.is_generator
        return self.parent.routine if eager and self.parent else self


class Scopes:
    """The scopes of one plan. It never fails: the language check reports what makes no sense."""

    def __init__(self, tree: ast.Module) -> None:
        self.module = Scope(tree, None)
        self.opened_by: dict[ast.AST, Scope] = {tree: self.module}
        self.variables: dict[ast.AST, Variable] = {}
        """For every name that is read, and every node that binds one."""
        self.calls: list[ast.Call] = []
        self.nodes: list[tuple[ast.AST, Scope]] = []
        """Each node before its children, with the scope in which it is evaluated. The target of `:=` is left out."""
        self._mentions: list[tuple[ast.AST, str, Scope, Scope | None]] = []
        for statement in tree.body:
            self._visit(statement, self.module)
        for _, name, _, home in self._mentions:
            if home is not None and name not in home.declared:
                home.add(name)
        for node, name, scope, home in self._mentions:
            variable = self.variables[node] = self._find(name, home or scope)
            if variable.scope.is_generator and scope.routine is not variable.scope:
                variable.shared = True  # A closure can see it change whenever the generator is resumed.
            if home is not None:
                variable.bindings.append(node)
                variable.shared |= scope.routine is not variable.scope.routine
                variable.deleted |= isinstance(node, ast.ExceptHandler) or type(getattr(node, "ctx", None)) is ast.Del

    def _find(self, name: str, scope: Scope) -> Variable:
        while scope.parent is not None and not isinstance(scope.declared.get(name), ast.Global):
            if name in scope.variables:
                return scope.variables[name]
            scope = scope.parent
        return self.module.add(name)

    def _visit(self, node: ast.AST, scope: Scope) -> None:
        self.nodes.append((node, scope))
        kind = type(node)
        if type(node) is ast.Name:
            self._mentions.append((node, node.id, scope, None if type(node.ctx) is ast.Load else scope))
            return
        if kind is ast.Constant:
            return
        if name := kind in _BINDERS and _bound_name(node):
            self._mentions.append((node, name, scope, scope))
        if type(node) is ast.NamedExpr:
            home = scope
            while isinstance(home.node, COMPREHENSIONS) and home.parent:
                home = home.parent
            self._mentions.append((node.target, node.target.id, scope, home))
            self._visit(node.value, scope)
            return
        if type(node) is ast.Call:
            self.calls.append(node)
        elif type(node) is ast.Global or type(node) is ast.Nonlocal:
            scope.declared.update(dict.fromkeys(node.names, node))
        elif kind is ast.Yield or kind is ast.YieldFrom:
            scope.is_generator = True
        for child in evaluated_outside(node):
            self._visit(child, scope)
        if kind in _OPENERS:
            inner = self.opened_by[node] = Scope(node, scope, is_generator=isinstance(node, ast.GeneratorExp))
            for child in evaluated_inside(node):
                self._visit(child, inner)


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.arg():
            return node.arg
    return None


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    ordered = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [parameter for parameter in ordered if parameter]


def defaults(arguments: ast.arguments) -> dict[ast.arg, ast.expr]:
    positional = (arguments.posonlyargs + arguments.args)[::-1][: len(arguments.defaults)][::-1]
    pairs = zip(positional + arguments.kwonlyargs, arguments.defaults + arguments.kw_defaults, strict=True)
    return {parameter: default for parameter, default in pairs if default}


def evaluated_outside(node: ast.AST) -> list[ast.AST]:
    """The children that belong to the scope around `node`. Every later stage asks, so the node keeps the answer."""
    kind = type(node)
    if kind in _LEAVES:
        return []
    fields = node.__dict__
    children: list[ast.AST] | None = fields.get("_outside")
    if children is None:
        children = fields["_outside"] = []
        child: Any
        for child in _outside(node) if kind in _IRREGULAR else map(fields.get, node._fields):
            if type(child) in _CHILDREN:
                children.append(child)
            elif type(child) is list:
                children += [each for each in child if type(each) in _CHILDREN]
    return children


def _outside(node: ast.AST) -> Iterator[ast.AST]:
    """Only class fields have annotations that count."""
    if isinstance(node, FUNCTIONS):
        yield from getattr(node, "decorator_list", ())
        yield from filter(None, node.args.defaults + node.args.kw_defaults)
    elif isinstance(node, COMPREHENSIONS):
        yield node.generators[0].iter
    elif isinstance(node, ast.ClassDef):
        yield from node.decorator_list + node.bases + node.keywords
        for member in node.body:
            if isinstance(member, ast.AnnAssign):
                yield from filter(None, (member.annotation, member.value))
            else:
                yield member.value if isinstance(member, ast.Assign) else member
    elif isinstance(node, ast.AnnAssign):
        yield from filter(None, (node.value, node.target))


def evaluated_inside(node: ast.AST) -> Iterator[ast.AST]:
    """The children that belong to the scope that `node` opens."""
    if isinstance(node, FUNCTIONS):
        yield from parameters(node.args)
        yield from node.body if isinstance(node.body, list) else [node.body]
    elif isinstance(node, COMPREHENSIONS):
        first, *rest = node.generators
        yield from (first.target, *first.ifs, *rest)
        yield from (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,)


def run_with(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and all below it, but for the bodies of functions and generator expressions, which run later."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        if type(node) not in _LEAVES:
            waiting += evaluated_outside(node)
        if type(node) is ast.ListComp or type(node) is ast.SetComp or type(node) is ast.DictComp:
            waiting += evaluated_inside(node)
            yield node.generators[0]  # Its children are already on their way.
