"""The mistakes that small planners make, found before a plan runs and told in words that they can act on.

Once a plan has run, its planner learns little more than the class of the error, which a small model cannot mend. So its
plans get a stricter check. The check follows the tools' declared types through the plan's variables, and says nothing
where it is unsure of a type. It also refuses an address or an id that the planner can only have made up.

INVARIANT blind: a hint is made from the plan's own text, the tools' signatures and what the planner was already shown.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import GenericAlias, NoneType, UnionType
from typing import Any, Union, get_args, get_origin, is_typeddict

from bactrian.grammar import parse_plan
from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.interpreter.analysis.resolve import Scopes
from bactrian.interpreter.library import BUILTINS
from bactrian.interpreter.values.records import can_mirror
from bactrian.policies.built_in import TABLE, reserved
from bactrian.tools.annotations import bare, fields_of, spell_as_held
from bactrian.tools.tool import Tool

_MOST_HINTS, _MOST_TOOLS_NAMED, _DEEPEST = 3, 12, 12
_SCALARS = (str, int, float, bool)
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w.-]+\w|\d(?:[ ()-]{0,2}\d){6,}")
"""Of mail or of a telephone."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d-\d\d-\d{4}")
_ID = re.compile(r"(.*_)?id|number")
_CONTACTS = {r".*[._](number|phone)": (r"\d", "phone"), r".*[._]email|.*mail.*\.to": ("@", "email")}
"""Where a small model tends to give a person's name: what a `tool.parameter` must hold, and the field that has it."""

_Slip = tuple[ast.AST, str, str]
"""The place, what is wrong, and what to do."""


def with_hints(
    source: str, found: Sequence[Diagnostic], readers: Sequence[Tool], actors: Sequence[Tool], shown: str
) -> tuple[Diagnostic, ...]:
    """What to tell a small planner of its plan, given what the usual check `found` and the text that it was `shown`."""
    try:
        review = _Review(parse_plan(source), readers, actors, shown)
    except PlanSyntaxError:
        return tuple(found)
    slips = {message: diagnostic_at(node, source, message, help=advice) for node, message, advice in review.slips()}
    places = {(each.line, each.column) for each in slips.values()}
    others = [review.with_tools_named(each) for each in found if (each.line, each.column) not in places]
    return tuple(sorted([*slips.values(), *others], key=lambda each: each.severity != "error")[:_MOST_HINTS])


def item_of(annotation: Any) -> Any:
    """The type of a list's items. None for any other type."""
    return _plain(get_args(annotation)[0]) if get_origin(annotation) is list and get_args(annotation) else None


def is_record(annotation: Any) -> bool:
    return isinstance(annotation, type) and (is_typeddict(annotation) or can_mirror(annotation))


def name_field(record: type) -> str | None:
    """The field by which a person would most likely name such a record."""
    texts = [name for name, each in fields_of(record).items() if bare(each) is str and name.isidentifier()]
    likely = [name for name in texts if not name.endswith(("id", "status", "state", "type", "kind"))]
    return min(likely, key=lambda name: "name" not in name, default=None)


def read_field(value: str, record: type, field: str) -> str:
    return f'{value}["{field}"]' if is_typeddict(record) else f"{value}.{field}"


def _plain(annotation: Any) -> Any:
    """`X` for `X | None`."""
    annotation = bare(annotation)
    options = [each for each in get_args(annotation) if each is not NoneType]
    return bare(options[0]) if get_origin(annotation) in (Union, UnionType) and len(options) == 1 else annotation


def _stands_in(shown: str, text: str) -> bool:
    """Whole, though spaced or punctuated in another way."""
    characters = re.findall(r"[^\W_]", text)
    return bool(
        re.search(rf"(?<!\d){'[^a-z0-9]{0,3}'.join(characters)}{'0*' * ('.' in text)}(?!\d)", shown, re.IGNORECASE)
    )


class _Review:
    def __init__(self, tree: ast.Module, readers: Sequence[Tool], actors: Sequence[Tool], shown: str) -> None:
        self._tree, self._scopes, self._shown = tree, Scopes(tree), shown
        self._readers = readers
        self._results = {tool: item_of(_plain(tool.returns)) or _plain(tool.returns) for tool in readers}
        self._tools = {tool.identifier: tool for tool in (*readers, *actors)}
        self._assigned: dict[ast.AST, ast.expr] = {}
        self._looped: dict[ast.AST, ast.expr] = {}
        for node in ast.walk(tree):
            match node:
                case ast.Assign(targets=[target], value=value):
                    self._assigned[target] = value
                case ast.For(target=target, iter=items) | ast.comprehension(target=target, iter=items):
                    self._looped[target] = items

    def with_tools_named(self, problem: Diagnostic) -> Diagnostic:
        """For a call of a tool that does not exist, the real ones help more than the nearest spelling."""
        called = {f"`{call.func.id}` is not defined" for call in self._scopes.calls if isinstance(call.func, ast.Name)}
        if problem.message not in called or (problem.help or "").startswith("add "):
            return problem
        is_few = 0 < len(self._tools) <= _MOST_TOOLS_NAMED
        return replace(problem, help=f"use only these: {_calls([*self._tools.values()])}") if is_few else problem

    def slips(self) -> Iterator[_Slip]:
        for node in ast.walk(self._tree):
            match node:
                case ast.FunctionDef(name=name) if name in self._tools or reserved(name):
                    yield node, f"`{name}` is already defined", "leave out this `def`, and only call it"
                case ast.Call(func=ast.Name(id=name)) if name in self._tools:
                    yield from self._of_call(node, self._tools[name])
                case ast.Call(func=ast.Name(id="sum"), args=[items]) if item_of(self._type_of(items)) is str:
                    yield items, "these are texts, which cannot be added up", "use a field that is a number"
                case ast.Attribute(value=owner, attr=field) if not hasattr(self._class_of(owner), field):
                    yield from self._of_field(node, owner, field)
                case ast.Subscript(value=owner, slice=ast.Constant(value=str(field))):
                    yield from self._of_field(node, owner, field)
                case ast.Compare():
                    yield from self._of_comparison(node)
                case ast.For(iter=items) | ast.comprehension(iter=items):
                    yield from self._of_uncalled(items)
        yield from self._of_ending()

    def _type_of(self, node: ast.AST, depth: int = _DEEPEST) -> Any:
        """None if it is not certain. The depth ends a cycle such as `a = a[0]`."""
        if not depth:
            return None
        depth -= 1
        match node:
            case ast.Name() if node in self._assigned:
                return self._type_of(self._assigned[node], depth)
            case ast.Name() if node in self._looped:
                return item_of(self._type_of(self._looped[node], depth))
            case ast.Name(ctx=ast.Load()) if 0 < len(bindings := self._scopes.variables[node].bindings) <= 2:
                first, *others = (self._type_of(each, depth) for each in bindings)
                return first if all(each == first for each in others) else None
            case ast.Call(func=ast.Name(id=name)) if name in self._tools:
                return _plain(self._tools[name].returns)
            case ast.Call(func=ast.Name(id="next" | "max" | "min"), args=[items] | [items, ast.Constant(value=None)]):
                return item_of(self._type_of(items, depth))
            case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item) if known := self._type_of(item, depth):
                return GenericAlias(list, known)
            case ast.Subscript(value=items, slice=ast.Constant(value=int())):
                return item_of(self._type_of(items, depth))
            case ast.Attribute(value=owner, attr=field) if is_record(record := self._type_of(owner, depth)):
                return _plain(fields_of(record).get(field))
        return None

    def _class_of(self, node: ast.expr) -> Any:
        known = self._type_of(node)
        return get_origin(known) or known

    def _of_uncalled(self, node: ast.expr) -> Iterator[_Slip]:
        if isinstance(node, ast.Name) and node.id in self._tools and not self._scopes.variables[node].bindings:
            yield node, f"`{node.id}` is a function", f"call it: {_calls([self._tools[node.id]])}"

    def _of_field(self, node: ast.expr, owner: ast.expr, field: str) -> Iterator[_Slip]:
        yield from self._of_uncalled(owner)
        known, value = self._type_of(owner), ast.unparse(owner)
        if item_of(known):
            yield node, f"`{value}` is a {spell_as_held(known)}", f"loop over it: `for item in {value}:`"
        elif known in _SCALARS:
            advice = "use it whole, or ask `extract` about it" if known is str else "use it as it is"
            yield node, f"`{value}` is a plain {known.__name__}, with no `{field}`", advice
        elif is_record(known):
            is_key, fields = isinstance(node, ast.Subscript), fields_of(known)
            if field not in fields or is_key != is_typeddict(known):
                offered = ", ".join(read_field(value, known, each) for each in fields)
                yield node, f"`{ast.unparse(node)}` does not exist", f"use one of: {offered}"

    def _of_call(self, call: ast.Call, tool: Tool) -> Iterator[_Slip]:
        name, variable = tool.identifier, self._scopes.variables[call.func]
        for target in filter(self._assigned.__contains__, variable.bindings):
            ended = self._assigned[target].end_lineno or 0
            if ended < call.lineno or variable.scope.parent:
                yield target, f"the variable `{name}` hides the function `{name}`", f"call the variable `my_{name}`"
        parameters = tool.signature.parameters
        given = dict(zip(parameters, call.args, strict=False)) | {each.arg: each.value for each in call.keywords}
        for parameter in parameters.values():
            if value := given.get(parameter.name):
                yield from self._of_argument(value, tool, parameter.name, _plain(parameter.annotation))

    def _of_argument(self, node: ast.expr, tool: Tool, parameter: str, wanted: Any) -> Iterator[_Slip]:
        known, value = self._type_of(node), ast.unparse(node)
        if wanted in _SCALARS and is_record(known):
            fields = [read_field(value, known, name) for name, each in fields_of(known).items()]
            yield node, f"`{value}` is a whole {spell_as_held(known)}", f"pass one of: {', '.join(fields)}"
        elif wanted in _SCALARS and item_of(known):
            yield node, f"`{value}` is a list, and `{parameter}` is one {wanted.__name__}", "loop over it, or join it"
        if isinstance(node, ast.Name) and len(bindings := self._scopes.variables[node].bindings) == 1:
            node = self._assigned.get(bindings[0], node)
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float) and node.value:
            for part, advice in self._made_up(node.value, tool, parameter, wanted):
                yield node, f"{part} is made up, and not the real `{parameter}`", advice

    def _made_up(self, value: str | float, tool: Tool, parameter: str, wanted: Any) -> Iterator[tuple[str, str]]:
        """Each part of a constant that cannot be right, and where to look instead."""
        text = value if isinstance(value, str) else str(value).removesuffix(".0")
        kinds = [kind for place, kind in _CONTACTS.items() if re.fullmatch(place, f"{tool.identifier}.{parameter}")]
        sign, word = kinds[0] if kinds else ("", parameter)
        fields = [
            f"the `{field}` of the right one in {_calls([reader])}"
            for reader, result in self._results.items()
            for field in (fields_of(result) if is_record(result) else ())
            if parameter == field or parameter.endswith(f"_{field}") or field.endswith(word)
        ]
        advice = f"use {' or '.join(fields[:_MOST_HINTS])}" if fields else _look_with(self._readers)
        # Any other number may have been worked out, as 12 is from "a dozen".
        must_be_given = _ID.fullmatch(parameter) or (wanted is float and fields)
        is_misshapen = not re.search(sign, text) or (wanted is int and text.isalpha())
        if is_misshapen or (must_be_given and not _stands_in(self._shown, text)):
            yield text, advice
        elif isinstance(value, str):
            texts = [reader for reader, result in self._results.items() if result is str]
            for part in _ADDRESS.findall(_DATE.sub(",", text)):
                if not _stands_in(self._shown, part):
                    yield part, advice if part == text else _look_with(texts or self._readers)

    def _of_comparison(self, node: ast.Compare) -> Iterator[_Slip]:
        match node.left, node.ops, node.comparators:
            case ast.Constant(value=str(word)), [ast.In()], [ast.Call(func=ast.Attribute(attr="lower"))]:
                if word != word.lower():
                    yield node, f"{word!r} is never in lower-case text", f"write {word.lower()!r}"
            case ast.Attribute(value=owner, attr=field), [ast.Eq()], [ast.Constant(value=str(word))]:
                if word.isalpha() and is_record(record := self._type_of(owner)) and field == name_field(record):
                    advice = f"write `{word.lower()!r} in {ast.unparse(node.left)}.lower()`"
                    yield node, f"the `{field}` may be longer than {word!r}", advice

    def _of_ending(self) -> Iterator[_Slip]:
        variables = self._scopes.module.variables
        asking = [name for row in TABLE if row.is_transparent for name in row.spellings]
        silent = {*(tool.identifier for tool in self._readers), *asking, *BUILTINS} - {"print"}
        match self._tree.body:
            case [*_, ast.FunctionDef(name=name) as last]:
                yield last, f"`{name}` is never called", "write the steps without `def`"
            case [*_, last] if all(each.bindings or name in silent for name, each in variables.items()):
                if not any(isinstance(node, ast.Raise) for node in ast.walk(self._tree)):
                    yield last, "the plan prints nothing and does nothing", "finish the task, and `print` the answer"


def _calls(tools: Sequence[Tool]) -> str:
    return ", ".join(f"{tool.identifier}({', '.join(tool.signature.parameters)})" for tool in tools)


def _look_with(readers: Sequence[Tool]) -> str:
    is_few = 0 < len(readers) <= _MOST_TOOLS_NAMED
    return f"first look it up, with {_calls(readers)}" if is_few else "use only what the request or a tool gives you"
