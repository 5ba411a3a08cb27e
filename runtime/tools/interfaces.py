"""What a plan relies on in a tool, and whether the tool that is deployed now still offers it.

A plan's event holds the interface of each tool that it names. Types are kept as the planner read them, as text. A
change is compatible if every call that fitted the old interface fits the new one and means the same, and every field of
a result is still there.
"""

import ast
from collections.abc import Iterator
from enum import Enum
from inspect import Parameter
from typing import Any
from weakref import WeakKeyDictionary

from bactrian.journal.kinds import Interface
from bactrian.tools.annotations import _field_default, classes_in, fields_of, spell
from bactrian.tools.tool import Tool

_WIDER = {"int": {"float"}, "list": {"Sequence", "Collection"}, "dict": {"Mapping"}}
_interfaces: WeakKeyDictionary[Tool, Interface] = WeakKeyDictionary()


def interface(tool: Tool, by_position: int) -> Interface:
    """`by_position` is the most arguments that the plan gives it without their names."""
    whole = _interfaces.get(tool) or _interfaces.setdefault(tool, _whole_interface(tool))
    return {**whole, "order": whole["order"][:by_position]}


def _whole_interface(tool: Tool) -> Interface:
    parameters = tool.signature.parameters
    takes = {name: spell(each.annotation) for name, each in parameters.items()}
    required = [name for name, each in parameters.items() if each.default is Parameter.empty]
    for cls in (cls for each in parameters.values() for cls in classes_in(each.annotation, tool.name)):
        takes |= _members(cls)
        required += [f"{cls.__name__}.{name}" for name in fields_of(cls) if _is_required(cls, name)]
    gives = {"": spell(tool.returns)}
    for cls in classes_in(tool.returns, tool.name):
        gives |= _members(cls)
    return {
        "takes": takes,
        "required": required,
        "order": [name for name, each in parameters.items() if each.kind is not Parameter.KEYWORD_ONLY],
        "gives": gives,
        "idempotent": tool.idempotent,
    }


def _members(cls: type) -> dict[str, str]:
    members = dict.fromkeys(cls.__members__) if issubclass(cls, Enum) else fields_of(cls)
    return {f"{cls.__name__}.{name}": spell(annotation) for name, annotation in members.items()}


def _is_required(cls: Any, name: str) -> bool:
    return name in cls.__required_keys__ if issubclass(cls, dict) else _field_default(cls, name) is None


def breaking_changes(old: Interface, tool: Tool) -> Iterator[str]:
    new = interface(tool, len(old["order"]))
    for name, was in old["takes"].items():
        if name not in new["takes"]:
            yield f"`{name}` is gone"
        elif not _admits(new["takes"][name], was):
            yield f"`{name}` was `{was}` and is now `{new['takes'][name]}`"
    known_classes = {name.rpartition(".")[0] for name in ("", *old["takes"])}
    for name in new["required"]:
        if name not in old["required"] and name.rpartition(".")[0] in known_classes:
            yield f"`{name}` is now required"
    if new["order"] != old["order"]:
        yield f"it no longer begins with {', '.join(f'`{name}`' for name in old['order'])}, given by position"
    for name, was in old["gives"].items():
        now, part = new["gives"].get(name), f"`{name}` of its result" if name else "its result"
        if now is None:
            yield f"{part} is gone"
        elif not (_admits(now, was) or _admits(was, now) or was == "None"):
            yield f"{part} was `{was}` and is now `{now}`"


def _admits(wide: str, narrow: str) -> bool:
    try:
        return wide == narrow or _covers(ast.parse(wide, mode="eval").body, ast.parse(narrow, mode="eval").body)
    except SyntaxError:
        return False


def _covers(wide: ast.expr, narrow: ast.expr) -> bool:
    return all(any(_covers_one(each, option) for each in _options(wide)) for option in _options(narrow))


def _options(form: ast.expr) -> list[ast.expr]:
    """The members of a union or of a `Literal`."""
    if isinstance(form, ast.BinOp):
        return _options(form.left) + _options(form.right)
    name, arguments = _split(form)
    return arguments if name == "Literal" else [form]


def _covers_one(wide: ast.expr, narrow: ast.expr) -> bool:
    (name, arguments), (narrow_name, narrow_arguments) = _split(wide), _split(narrow)
    names = {narrow_name, type(narrow.value).__name__} if isinstance(narrow, ast.Constant) else {narrow_name}
    if name not in {"Any", "object"}.union(names, *(_WIDER.get(each, ()) for each in names)):
        return False
    return not arguments or (len(arguments) == len(narrow_arguments) and all(map(_covers, arguments, narrow_arguments)))


def _split(form: ast.expr) -> tuple[str, list[ast.expr]]:
    if not isinstance(form, ast.Subscript):
        return ast.unparse(form), []
    return ast.unparse(form.value), form.slice.elts if isinstance(form.slice, ast.Tuple) else [form.slice]
