"""The language check: everything that a plan may not say, found at once and before anything runs."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property
from inspect import Signature

from bactrian.grammar import parse_plan
from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at, suggest
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.interpreter.analysis.resolve import COMPREHENSIONS, Scope, Scopes, evaluated_outside, parameters
from bactrian.interpreter.library import ATTRIBUTES, BUILTINS, MODULES
from bactrian.interpreter.library.entry import Module
from bactrian.interpreter.library.lookup import CLASS_NAME

_MAX_PROBLEMS = 50
_NO_IO = "a plan reaches the outside only through its tools"
_UNSUPPORTED: dict[type[ast.AST], tuple[str, str]] = {
    ast.With: ("`with`", f"use `try` and `finally`; {_NO_IO}"),
    ast.AsyncWith: ("`async`", "write plain calls; independent ones overlap by themselves"),
    ast.AsyncFor: ("`async`", "write a plain `for`"),
    ast.AsyncFunctionDef: ("`async`", "write a plain `def`; tools are called without `await`"),
    ast.Await: ("`await`", "call the tool directly"),
    ast.TryStar: ("`except*`", "write a plain `except`"),
}
_NAME_HINTS = {
    **dict.fromkeys(("open", "input", "os", "sys", "subprocess", "requests", "pathlib", "socket"), _NO_IO),
    **dict.fromkeys(("eval", "exec", "compile"), "use `json.loads`, `int` or `float`, or `extract` to read text"),
    **dict.fromkeys(("exit", "quit", "SystemExit"), "use `if` and `else`, or raise `ValueError` to stop"),
    **dict.fromkeys(("vars", "dir", "locals", "globals", "setattr"), "name the field, or use `model_dump()`"),
    **dict.fromkeys(("id", "random", "uuid"), "a plan must give the same result each time it is replayed"),
    "time": "use `datetime.now()`",
    "bytearray": "use `bytes`, or a list of numbers",
    "dateutil": "use `datetime.fromisoformat`, `datetime.strptime` and `timedelta`",
    "pprint": "use `print`, or `json.dumps(x, indent=2, default=str)`",
    "urllib": "take a URL apart with `re` or `str.split`, and fetch it with a tool",
    "pytz": "use `zoneinfo.ZoneInfo`",
}
_FIELDS_HINT = "use `model_dump()` or `asdict(...)`, whose keys are the fields"
_ATTRIBUTE_HINTS = {
    **dict.fromkeys(("__dict__", "__fields__", "fields", "model_fields"), _FIELDS_HINT),
    **dict.fromkeys(("field_validator", "model_validator", "validator"), "use `Field(...)`, or check with `if`"),
    **dict.fromkeys(("getcontext", "localcontext"), "decimals have 28 digits; round with `quantize`"),
    **dict.fromkeys(("send", "throw"), "a generator can only be iterated"),
    **dict.fromkeys(("cache", "lru_cache"), "keep the results in a dictionary"),
    "partial": "use a lambda",
    "wraps": "leave it out",
    "__class__": "use `type(x)`",
    "__getitem__": "use `x[key]`, in a lambda if need be",
    "__members__": "loop over the enum, and read each member's `name`",
    "model_fields_set": "use `model_dump(exclude_unset=True)`",
}


def prepare_tree(tree: ast.Module, source: str) -> None:
    """Parse the quoted types of class fields ourselves, so that no library ever evaluates them.

    The same pass makes `x.__class__.__name__` one attribute, since the tree must not change once it has scopes.
    """
    for node in ast.walk(tree) if "class" in source else ():
        match node:
            case ast.ClassDef():
                for member in node.body:
                    if isinstance(member, ast.AnnAssign):
                        member.annotation = unquoted(member.annotation)
            case ast.Attribute(value=ast.Attribute(value=owner, attr="__class__"), attr="__name__", ctx=ast.Load()):
                node.value, node.attr = owner, CLASS_NAME


def unquoted(node: ast.expr) -> ast.expr:
    match node:
        case ast.Constant(value=str(text)) if len(text) < 200:
            try:
                (statement,) = parse_plan(text.strip()).body
            except (PlanSyntaxError, ValueError):
                return node
            for part in ast.walk(statement):
                ast.copy_location(part, node)
            return statement.value if isinstance(statement, ast.Expr) else node
        case ast.BinOp():
            node.left, node.right = unquoted(node.left), unquoted(node.right)
        case ast.Tuple():
            node.elts = list(map(unquoted, node.elts))
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name)) if name != "Literal":
            if name == "Annotated" and isinstance(node.slice, ast.Tuple):
                node.slice.elts[:1] = map(unquoted, node.slice.elts[:1])
            else:
                node.slice = unquoted(node.slice)
    return node


class _TooMany(Exception):
    pass


def check_plan(
    source: str,
    scopes: Scopes,
    known: Collection[str],
    attributes: Collection[str],
    tools: Mapping[str, Signature],
    *,
    told: Collection[str],
    inherited: Set[ast.AST],
) -> list[Diagnostic]:
    """`known` names the host's globals, and `attributes` the fields of its types (`*` for any).

    The plan's author reads the diagnostics. So they name only the globals that it has been `told`, and nothing in the
    `inherited` code, which was checked with the plan that wrote it.
    """
    checker = _Checker(source, scopes, known, attributes, tools, told, inherited)
    with suppress(_TooMany):
        for node, scope in scopes.nodes:
            if (rule := _RULES.get(type(node))) and node not in inherited:
                rule(checker, node, scope)
        checker.check_attributes()
    return sorted(checker.problems, key=lambda problem: (problem.line, problem.column))


class _Checker:
    def __init__(
        self,
        source: str,
        scopes: Scopes,
        known: Collection[str],
        fields: Collection[str],
        tools: Mapping[str, Signature],
        told: Collection[str],
        inherited: Set[ast.AST],
    ) -> None:
        self.problems: list[Diagnostic] = []
        self._source = source
        self._scopes = scopes
        self._known = known
        self._told = told
        self._inherited = inherited
        self._fields = {*fields, "__name__"}
        self._tools = tools
        self._attributes: list[ast.Attribute] = []
        self._modules: dict[ast.AST, Module] = {}
        self._starrable: set[ast.AST] = set()

    def refuse(self, node: ast.AST, message: str, help: str | None = None) -> None:
        self.problems.append(diagnostic_at(node, self._source, message, help=help))
        if len(self.problems) >= _MAX_PROBLEMS:
            raise _TooMany

    def refuse_kind(self, node: ast.AST, scope: Scope) -> None:
        what, hint = _UNSUPPORTED[type(node)]
        self.refuse(node, f"{what} is not supported", hint)

    def _check_Break(self, node: ast.Break | ast.Continue, scope: Scope) -> None:
        if node not in self._in_loops:
            self.refuse(node, f"`{type(node).__name__.lower()}` is outside a loop")

    _check_Continue = _check_Break

    @cached_property
    def _in_loops(self) -> set[ast.AST]:
        """The nodes in the body of a loop of their own scope."""
        found: set[ast.AST] = set()
        for node, _ in self._scopes.nodes:
            if node in found:
                found.update(evaluated_outside(node))
            elif isinstance(node, ast.For | ast.While):
                found.update(node.body)
        return found

    def _check_Name(self, node: ast.Name, scope: Scope) -> None:
        name = node.id
        if self._scopes.variables[node].bindings or name in self._known or name in BUILTINS or name == "__name__":
            return
        assigned = [each.name for each in self._scopes.variables.values() if not self._inherited >= {*each.bindings}]
        homes = [module.name for module in MODULES.values() if name in module.members]
        hint = (
            _NAME_HINTS.get(name)
            or (f"add `import {name}`" if name in MODULES else None)
            or (f"add `from {homes[0]} import {name}`" if homes else None)
            or suggest(name, {*self._told, *BUILTINS, *assigned})
            or "only the listed tools exist; assign any other name before it is used"
        )
        self.refuse(node, f"`{name}` is not defined", hint)

    def _check_Attribute(self, node: ast.Attribute, scope: Scope) -> None:
        if node.attr.startswith("_") and node.attr not in ATTRIBUTES:
            hint = _ATTRIBUTE_HINTS.get(node.attr, "use a field's name, `model_dump()` or `type(x).__name__`")
            self.refuse(node, f"`{node.attr}` is private", hint)
        elif isinstance(node.ctx, ast.Del):
            self.refuse(node, "an attribute cannot be deleted", "set it to None")
        else:
            self._attributes.append(node)

    def check_attributes(self) -> None:
        """Last, because a class may be declared below the function that reads its fields."""
        for node in self._attributes:
            variable = self._scopes.variables.get(node.value)
            module = self._modules.get(variable.bindings[0]) if variable and len(variable.bindings) == 1 else None
            if module:
                self._check_member(node, module, node.attr)
            elif not ("*" in self._fields or node.attr in self._fields or node.attr in ATTRIBUTES):
                hint = _ATTRIBUTE_HINTS.get(node.attr) or suggest(node.attr, self._fields | ATTRIBUTES)
                hint = hint or "see the tools' types for their fields"
                self.refuse(node, f"no value in this plan has an attribute `{node.attr}`", hint)

    def _check_member(self, node: ast.AST, module: Module, name: str) -> None:
        if name not in module.members:
            offered = f"it offers {', '.join(sorted(module.members))}"
            hint = _ATTRIBUTE_HINTS.get(name) or suggest(name, module.members) or offered
            self.refuse(node, f"`{module.name}.{name}` is not available", hint)

    def _module(self, node: ast.AST, name: str) -> Module | None:
        if name not in MODULES:
            offered = ", ".join(sorted(MODULES.keys() - {"__future__"}))
            hint = _NAME_HINTS.get(name.partition(".")[0]) or suggest(name, MODULES) or f"the modules are {offered}"
            self.refuse(node, f"the module `{name}` is not available", hint)
        return MODULES.get(name)

    def _check_Import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            if module := self._module(alias, alias.name):
                self._modules[alias] = module if alias.asname else MODULES[alias.name.partition(".")[0]]

    def _check_ImportFrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        module = self._module(node, "." * node.level + (node.module or ""))
        for alias in node.names:
            if alias.name == "*":
                self.refuse(alias, "`import *` is not supported", "list the names")
            elif module:
                self._check_member(alias, module, alias.name)

    def _check_Call(self, node: ast.Call, scope: Scope) -> None:
        self._starrable.update(node.args)
        if names := [keyword.arg for keyword in node.keywords if keyword.arg]:
            self._refuse_repeats(node, names, "the argument")
        called = node.func.id if isinstance(node.func, ast.Name) else getattr(node.func, "attr", None)
        if called in ("namedtuple", "NamedTuple", "Enum", "IntEnum", "StrEnum"):
            self._fields.add("*")
        if (
            called not in self._tools
            or not isinstance(node.func, ast.Name)
            or self._scopes.variables[node.func].bindings
        ):
            return
        signature, plain = self._tools[node.func.id], [arg for arg in node.args if not isinstance(arg, ast.Starred)]
        complete = len(plain) == len(node.args) and len(names) == len(node.keywords)
        try:
            (signature.bind if complete else signature.bind_partial)(*plain, **dict.fromkeys(names))
        except TypeError as error:
            unknown = next((name for name in names if name not in signature.parameters), None)
            hint = unknown and suggest(unknown, signature.parameters)
            problem = f"it has no parameter `{unknown}`" if unknown else str(error)
            self.refuse(
                node,
                f"`{called}` cannot be called so: {problem}",
                hint or f"it takes ({', '.join(signature.parameters)})",
            )

    def _refuse_repeats(self, node: ast.AST, names: Iterable[str], what: str) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                self.refuse(node, f"{what} `{name}` appears twice")

    def _check_FunctionDef(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> None:
        self._refuse_repeats(node, [parameter.arg for parameter in parameters(node.args)], "the parameter")

    _check_Lambda = _check_FunctionDef

    def _check_ClassDef(self, node: ast.ClassDef, scope: Scope) -> None:
        for keyword in node.keywords:
            if keyword.arg in (None, "metaclass"):
                self.refuse(keyword, "a class takes only plain options, such as `frozen=True`")
        earlier: set[str] = set()
        for member in node.body:
            match member:
                case ast.Pass() | ast.Expr(value=ast.Constant()):
                    continue
                case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
                    self._fields.add(name)
                    self._check_field(node, member, earlier)
                    earlier |= {name} if member.value else set()
                case ast.FunctionDef():
                    self.refuse(member, "a class cannot have methods", "write a plain function that takes the object")
                case _:
                    self.refuse(member, "a class can hold only fields", "write `name: type` or `name = value`")

    def _check_field(self, cls: ast.ClassDef, member: ast.AnnAssign | ast.Assign, earlier: set[str]) -> None:
        for node in ast.walk(member.value) if member.value else ():
            if isinstance(node, ast.Name) and node.id in earlier and node.id not in BUILTINS:
                self.refuse(node, f"a default cannot refer to the field `{node.id}`", "write the value out")
        for node in ast.walk(member):
            used = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id == cls.name
            if used and len(self._scopes.variables[node].bindings) == 1:
                self.refuse(node, f"`{cls.name}` cannot refer to itself", "use a flat list of items with ids")

    def _check_Return(self, node: ast.Return | ast.Yield | ast.YieldFrom, scope: Scope) -> None:
        if not isinstance(scope.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            word = "return" if isinstance(node, ast.Return) else "yield"
            self.refuse(node, f"`{word}` is outside a function", "a plan gives its answer with `print`")

    _check_Yield = _check_YieldFrom = _check_Return

    def _check_Global(self, node: ast.Global | ast.Nonlocal, scope: Scope) -> None:
        for name in node.names:
            home = scope.parent
            while home and name not in home.variables and not isinstance(home.declared.get(name), ast.Global):
                home = home.parent
            if isinstance(node, ast.Nonlocal) and not (home and home.parent and name in home.variables):
                self.refuse(node, f"no enclosing function has a variable `{name}`", "use `global` at the top level")
            elif type(scope.declared[name]) is not type(node):
                self.refuse(node, f"`{name}` is both `global` and `nonlocal`")
            elif isinstance(scope.node, ast.FunctionDef) and name in (each.arg for each in parameters(scope.node.args)):
                self.refuse(node, f"`{name}` is already a parameter")

    _check_Nonlocal = _check_Global

    def _check_List(self, node: ast.List | ast.Tuple | ast.Set, scope: Scope) -> None:
        stars = [element for element in node.elts if isinstance(element, ast.Starred)]
        self._starrable.update(stars)
        if len(stars) > 1 and isinstance(stars[1].ctx, ast.Store):
            self.refuse(stars[1], "only one target can be starred")

    _check_Tuple = _check_Set = _check_List

    def _check_Starred(self, node: ast.Starred, scope: Scope) -> None:
        if node not in self._starrable:
            self.refuse(node, "`*` cannot be used here", "put it in a list, a tuple or a call")

    def _check_BinOp(self, node: ast.BinOp | ast.AugAssign, scope: Scope) -> None:
        if isinstance(node.op, ast.MatMult):
            self.refuse(node, "`@` is not supported", "no value in a plan is a matrix")

    _check_AugAssign = _check_BinOp

    def _check_comprehension(self, node: ast.comprehension, scope: Scope) -> None:
        if node.is_async:
            self.refuse(node.target, "`async` is not supported", "write a plain `for`")

    def _check_ListComp(self, node: ast.ListComp, scope: Scope) -> None:
        self._check_comprehension(node.generators[0], scope)
        if len(node.generators) > 20:
            self.refuse(node, "a comprehension can have at most 20 `for` clauses")

    _check_SetComp = _check_DictComp = _check_GeneratorExp = _check_ListComp

    def _check_NamedExpr(self, node: ast.NamedExpr, scope: Scope) -> None:
        while isinstance(scope.node, COMPREHENSIONS) and scope.parent:
            if node.target.id in scope.variables:
                self.refuse(node, f"`:=` cannot rebind the comprehension's variable `{node.target.id}`")
            scope = scope.parent

    def _check_Try(self, node: ast.Try, scope: Scope) -> None:
        for handler in node.handlers[:-1]:
            if handler.type is None:
                self.refuse(handler, "a bare `except` must come last")

    def _check_Match(self, node: ast.Match, scope: Scope) -> None:
        for case in node.cases:
            self._refuse_repeats(case.pattern, _captures(case.pattern), "the name")
            if case is not node.cases[-1] and not case.guard and _matches_anything(case.pattern):
                self.refuse(
                    case.pattern, "this matches anything, so later cases are unreachable", "quote text; put `_` last"
                )

    def _check_MatchOr(self, node: ast.MatchOr, scope: Scope) -> None:
        if len({frozenset(_captures(option)) for option in node.patterns}) > 1:
            self.refuse(node, "these alternatives bind different names")

    def _check_MatchClass(self, node: ast.MatchClass, scope: Scope) -> None:
        self._refuse_repeats(node, node.kwd_attrs, "the attribute")
        for name in node.kwd_attrs:
            if name.startswith("_") and name not in ATTRIBUTES:
                self.refuse(node, f"`{name}` is private", "match on a field")

    def _check_MatchSequence(self, node: ast.MatchSequence, scope: Scope) -> None:
        if sum(isinstance(part, ast.MatchStar) for part in node.patterns) > 1:
            self.refuse(node, "only one part of a pattern can be starred")


_RULES = {
    getattr(ast, kind): rule
    for name, rule in vars(_Checker).items()
    if hasattr(ast, kind := name.removeprefix("_check_")) and name.startswith("_check_")
} | dict.fromkeys(_UNSUPPORTED, _Checker.refuse_kind)


def _captures(node: ast.AST) -> Iterator[str]:
    if name := getattr(node, "name", None) or getattr(node, "rest", None):
        yield name
    for child in node.patterns[:1] if isinstance(node, ast.MatchOr) else ast.iter_child_nodes(node):
        yield from _captures(child)


def _matches_anything(node: ast.pattern | None) -> bool:
    if isinstance(node, ast.MatchOr):
        return any(map(_matches_anything, node.patterns))
    return node is None or (isinstance(node, ast.MatchAs) and _matches_anything(node.pattern))
