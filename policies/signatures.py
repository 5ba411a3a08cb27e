"""Tools as a policy sees them, and what their annotations say about the values they take and give."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from bactrian.grammar.diagnostics import suggest
from bactrian.grammar.policy_nodes import Steps

Kind = Literal["any", "none", "text", "number", "boolean", "time", "list", "dict", "record"]

_KINDS: tuple[tuple[type | tuple[type, ...], Kind], ...] = (
    (type(None), "none"),
    (bool, "boolean"),
    (str, "text"),
    ((int, float, Decimal), "number"),
    ((date, time), "time"),
    (Mapping, "dict"),
)
_ATOMS = (str, int, float, bool, type(None))
# Pydantic's string types do not derive from `str`, and importing some of them is slow.
_TEXT_TYPES = {"EmailStr", "NameEmail", "AnyUrl", "_BaseUrl", "Url", "PurePath", "UUID"}


@dataclass(frozen=True, slots=True)
class Parameter:
    annotation: Any = Any
    default: Any = inspect.Parameter.empty


@dataclass(frozen=True)
class ToolSignature:
    name: str
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    returns: Any = Any

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "ToolSignature":
        """The signature of a plain typed function."""
        hints = typing.get_type_hints(function, include_extras=True)
        declared = inspect.signature(function).parameters
        parameters = {name: Parameter(hints.get(name, Any), given.default) for name, given in declared.items()}
        return cls(function.__name__, parameters, hints.get("return", Any))


class Misfit(Exception):
    """A path does not fit a type. The arguments are a message and help."""


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, with aliases and `Annotated` unwrapped."""
    origin = get_origin(annotation)
    if origin in (Union, types.UnionType):
        return [option for member in get_args(annotation) for option in alternatives(member)]
    if origin is Annotated:
        return alternatives(get_args(annotation)[0])
    if type(annotation).__name__ == "TypeAliasType":
        return alternatives(annotation.__value__)
    if isinstance(annotation, typing.NewType):
        return alternatives(annotation.__supertype__)
    return [type(None) if annotation is None else annotation]


def choices(annotation: Any) -> list[Any] | None:
    """Every value of a type made of literals and enums, or None for any other."""
    values: list[Any] = []
    for option in alternatives(annotation):
        if get_origin(option) is Literal:
            values += get_args(option)
        elif isinstance(option, type) and issubclass(option, Enum):
            values += option
        elif option is not type(None):
            return None
    return [value.value if isinstance(value, Enum) else value for value in values] or None


def kinds(annotation: Any) -> set[Kind]:
    """What a value of this type can be, None aside."""
    found: set[Kind] = set()
    for option in alternatives(annotation):
        found |= {_kind(type(value)) for value in choices(option) or ()} or {_kind(option)}
    return found - {"none"}


def member_type(annotation: Any, depth: int = 8) -> Any:
    """The type of the members of a value that is flattened as an audience is."""
    found = []
    for option in alternatives(annotation):
        kind, parameters = _kind(option), _parameters(option)
        if kind in ("list", "dict"):
            inner = parameters[:1] if kind == "dict" else parameters
            found += [member_type(member, depth - 1) for member in inner] if inner and depth else [Any]
        else:
            found.append(option)
    return union(found)


def follow(annotation: Any, steps: Steps) -> Any:
    """The type at the end of a path. Raises `Misfit` if no value of this type has such a part."""
    for step in steps:
        found: list[Any] = []
        names: list[str] = []
        for option in alternatives(annotation):
            kind, parameters = _kind(option), _parameters(option)
            if _row_fields(option) and step is None:
                found += fields(option).values()
            elif kind == "record" or _row_fields(option):
                known = fields(option)
                names += known
                found += [known[step]] if step in known else []
            elif kind == "any":
                found.append(Any)
            elif kind == "dict":
                found.append(parameters[1] if len(parameters) == 2 else Any)
            elif kind == "list" and step is None:
                found += parameters or [Any]
        if not found:
            raise _misfit(annotation, step, names)
        annotation = union(found)
    return annotation


def by_name(annotation: Any, path: Iterable[Hashable]) -> Iterator[Hashable]:
    """A path of indices and keys, with the field's name in place of each index into a named tuple."""
    for key in path:
        options = [option for option in alternatives(annotation) if option is not type(None)]
        names = _row_fields(options[0]) if len(options) == 1 else ()
        step = names[key] if isinstance(key, int) and -len(names) <= key < len(names) else key
        yield step
        try:
            annotation = follow(annotation, (step if isinstance(step, str) else None,))
        except Misfit:
            annotation = Any


def fields(record: Any) -> dict[str, Any]:
    """The fields of a model, dataclass, named tuple or TypedDict."""
    record = get_origin(record) or record
    if hasattr(record, "model_fields"):
        return {name: info.annotation for name, info in record.model_fields.items()}
    try:
        return dict.fromkeys(_row_fields(record), Any) | typing.get_type_hints(record)
    except (NameError, TypeError):
        return {name: Any for base in record.__mro__ for name in getattr(base, "__annotations__", ())}


def keeps(annotation: Any, value: Any) -> bool:
    """Whether validation surely hands this value on as it is. A validator or a conversion may change any other."""
    if annotation is Any:
        return type(value) in _ATOMS or (type(value) is list and all(keeps(Any, member) for member in value))
    origin, parameters = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):
        options = [option for option in parameters if option is not type(None)]
        simple = len(options) == 1 or all(option in _ATOMS for option in options)
        return (value is None and options != list(parameters)) or (simple and any(keeps(one, value) for one in options))
    if origin is Literal:
        return any(type(value) is type(choice) and value == choice for choice in parameters)
    if origin is list and parameters:
        return type(value) is list and all(keeps(parameters[0], member) for member in value)
    if annotation is float and type(value) is int:
        return abs(value) < 2**53
    return type(value) in _ATOMS and type(value) is annotation


def union(options: Iterable[Any]) -> Any:
    return Union[tuple(options) or (None,)]  # noqa: UP007 - built from a tuple


def describe(annotation: Any) -> str:
    names = {"text": "text", "any": "any value"}
    return " or ".join(sorted(names.get(kind, f"a {kind}") for kind in kinds(annotation))) or "nothing"


def _kind(option: Any) -> Kind:
    kind = get_origin(option) or option
    if not isinstance(kind, type) or kind is Any:
        return "any"
    if any(base.__name__ in _TEXT_TYPES for base in kind.__mro__):
        return "text"
    is_typed_dict = issubclass(kind, dict) and hasattr(kind, "__total__")
    if is_typed_dict or hasattr(kind, "model_fields") or dataclasses.is_dataclass(kind):
        return "record"
    for bases, name in _KINDS:
        if issubclass(kind, bases):
            return name
    if _row_fields(kind):  # a named tuple is both a list and a record
        return "any"
    return "list" if issubclass(kind, Iterable) and not issubclass(kind, bytes | bytearray) else "any"


def _row_fields(option: Any) -> tuple[str, ...]:
    kind = get_origin(option) or option
    return getattr(kind, "_fields", ()) if isinstance(kind, type) and issubclass(kind, tuple) else ()


def _parameters(option: Any) -> list[Any]:
    return [parameter for parameter in get_args(option) if parameter is not ...]


def _misfit(annotation: Any, step: str | None, names: list[str]) -> Misfit:
    if step is None:
        return Misfit(f"`[*]` needs a list or a dict, but this is {describe(annotation)}", None)
    if names:
        return Misfit(f"unknown field `{step}`", suggest(step, names) or f"the fields are: {', '.join(names)}")
    help = f"write `[*].{step}` for that field of every member" if "list" in kinds(annotation) else None
    return Misfit(f"{describe(annotation)} has no field `{step}`", help)
