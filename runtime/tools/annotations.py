"""Reads the type annotations of tools, and writes them out for the planner."""

import dataclasses
import re
import types
import typing
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from datetime import date, datetime, timedelta
from enum import Enum
from functools import partial
from inspect import Parameter
from keyword import iskeyword
from typing import Annotated, Any, Literal, get_args, get_origin
from unicodedata import normalize

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

from bactrian.grammar.errors import BactrianError
from bactrian.interpreter.values.data_libraries import HELD_AS, is_row, library_class
from bactrian.interpreter.values.from_host import is_held_as_text
from bactrian.interpreter.values.records import can_mirror, field_names, mirror
from bactrian.interpreter.values.to_host import to_json

_OPEN_TYPES = (Any, object, dict, list, tuple, set, frozenset, BaseModel)
_HELD_AS: dict[type, str] = {
    **{base: base.__name__ for base in (bool, int, float, str, bytes, datetime, date, timedelta, list, tuple)},
    bytearray: "bytes",
    memoryview: "bytes",
    Mapping: "dict",
    deque: "list",
    range: "list",
}


class ToolDefinitionError(BactrianError):
    """A function cannot be used as a tool. The message says which part, and what to change."""


def as_identifier(name: str) -> str:
    word = re.sub(r"\W", "_", normalize("NFKC", name).rstrip("]"))
    return f"{word}_" if iskeyword(word) else f"tool_{word}" if word[0].isdigit() else word


def bare(annotation: Any) -> Any:
    """Without the wrappers that do not change what a value is."""
    while True:
        if get_origin(annotation) in (Annotated, typing.Required, typing.NotRequired, typing.Final):
            annotation = get_args(annotation)[0]
        elif isinstance(annotation, typing.NewType):
            annotation = annotation.__supertype__
        else:
            return annotation


def parts_of(annotation: Any, aliases: tuple[Any, ...] = ()) -> Iterator[Any]:
    """The classes and other leaves of an annotation, short of the fields of records."""
    annotation = bare(annotation)
    origin = get_origin(annotation)
    if origin is Literal:
        yield from map(type, get_args(annotation))
    elif origin is not None:
        if origin not in (typing.Union, types.UnionType):
            yield origin
        for argument in get_args(annotation):
            yield from parts_of(argument, aliases)
    elif not hasattr(annotation, "__value__"):
        yield annotation
    elif annotation not in aliases:
        yield from parts_of(annotation.__value__, (*aliases, annotation))


def is_open(annotation: Any) -> bool:
    """Whether the annotation leaves the class of some part unsaid."""
    annotation = bare(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is not None:
        return origin is not Literal and (not arguments or any(map(is_open, arguments)))
    if not isinstance(annotation, type):
        return annotation is not None and annotation is not ...
    is_container = issubclass(annotation, Iterable) and not issubclass(annotation, str | bytes | Enum)
    return annotation in _OPEN_TYPES or (is_container and not can_mirror(annotation))


def may_have_more_fields(cls: type) -> bool:
    return can_mirror(cls) and (bool(cls.__subclasses__()) or getattr(cls, "model_config", {}).get("extra") == "allow")


def fields_of(cls: Any) -> dict[str, Any]:
    if issubclass(cls, Enum):
        return {}
    if issubclass(cls, BaseModel):
        cls.model_rebuild()
        return {name: info.annotation for name, info in cls.model_fields.items()}
    if hasattr(cls, "__field_descriptions__"):  # It was made from a JSON schema, so there is no text to evaluate.
        return {name: bare(annotation) for name, annotation in cls.__annotations__.items()}
    hints = typing.get_type_hints(cls, localns={cls.__name__: cls})
    return {name: hints.get(name, Any) for name in field_names(mirror(cls))}


def classes_in(annotation: Any, place: str, known: Container[type] = ()) -> dict[type, None]:
    found: dict[type, None] = {}
    pending = [annotation]
    while pending:
        for part in parts_of(pending.pop(0)):
            if (
                isinstance(part, type)
                and not (part in found or part in known or part is BaseModel)
                and (issubclass(part, Enum) or can_mirror(part))
            ):
                found[part] = None
                try:
                    pending += fields_of(part).values()
                except NameError as error:
                    raise ToolDefinitionError(
                        f"a field of `{part.__name__}`, in {place}, has the unknown type `{error.name}`; "
                        "define or import it at the top of the module"
                    ) from None
    return found


class Verbatim(str):
    """Prints without quotes in a signature."""

    __repr__ = str.__str__


def _held_name(cls: type) -> str:
    """The type that a plan gets for an instance of a class."""
    if issubclass(cls, Enum) or can_mirror(cls):
        return _own_name(cls)
    if name := library_class(cls):
        return HELD_AS[name]
    if is_held_as_text(cls):
        return "str"
    if is_row(cls):
        return "list"
    return next((name for base, name in _HELD_AS.items() if issubclass(cls, base)), _own_name(cls))


def _own_name(cls: type) -> str:
    return as_identifier(cls.__name__)


def spell_as_held(annotation: Any) -> str:
    """As a plan sees it, to which a `UUID` is a `str` and a `deque` a `list`."""
    return spell(annotation, _held_name)


def spell(annotation: Any, name_class: Callable[[type], str] = _own_name) -> str:
    annotation, inner = bare(annotation), partial(spell, name_class=name_class)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return f"Literal[{', '.join(map(show_default, arguments))}]"
    if origin in (typing.Union, types.UnionType):
        return " | ".join(dict.fromkeys(map(inner, arguments)))
    if origin is not None:
        name = "list" if origin in (Iterable, Iterator, get_origin(typing.Generator)) else inner(origin)
        if name_class is _held_name and origin is Counter and arguments:
            arguments = (*arguments, int)
        elif name_class is _held_name and isinstance(origin, type) and (library_class(origin) or is_row(origin)):
            arguments = ()
        shown = arguments[:1] if name == "list" else arguments
        return f"{name}[{', '.join(map(inner, shown))}]" if arguments and not can_mirror(origin) else name
    if annotation is None or annotation is types.NoneType:
        return "None"
    if hasattr(annotation, "__value__"):
        is_recursive = annotation.__name__ in repr(annotation.__value__)
        return "Any" if is_recursive else inner(annotation.__value__)
    return name_class(annotation) if isinstance(annotation, type) else "..." if annotation is ... else "Any"


def show_default(value: Any) -> Any:
    if value is Parameter.empty:
        return value
    if isinstance(value, Enum):
        return Verbatim(f"{type(value).__name__}.{value.name}")
    is_plain = value is None or type(value) in (bool, int, float, str) or value in ([], {}, ())
    return Verbatim(repr(value) if is_plain else "...")


def field_note(info: FieldInfo) -> str:
    names = ("gt", "ge", "lt", "le", "min_length", "max_length", "pattern")
    limits = [
        f"{name}={getattr(rule, name)}"
        for rule in info.metadata
        for name in names
        if getattr(rule, name, None) is not None
    ]
    description = info.description or _note_in(*info.metadata, info.annotation)
    return " ".join([*description.split(), *([f"({', '.join(limits)})"] if limits else [])])


def _note_in(*parts: Any) -> str:
    """The first description among these: a text, a `Doc`, a `Field`, or an annotation that holds one."""
    for part in parts:
        if isinstance(part, FieldInfo):
            note = field_note(part)
        elif isinstance(text := getattr(part, "documentation", part), str):
            note = " ".join(text.split())
        elif get_origin(part) is Annotated:
            note = _note_in(*part.__metadata__, part.__origin__)
        else:
            inner = () if get_origin(part) is Literal else get_args(part)
            note = _note_in(*filter(get_origin, inner))  # A bare text here is a forward reference.
        if note:
            return note
    return ""


def _field_notes(cls: Any) -> dict[str, str]:
    if issubclass(cls, BaseModel):
        return {name: field_note(info) for name, info in cls.model_fields.items()}
    if hasattr(cls, "__field_descriptions__"):  # It was made from a JSON schema.
        return {name: _note_in(text) for name, text in cls.__field_descriptions__.items()}
    hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    notes = {name: _note_in(hint) for name, hint in hints.items()}
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        info = field.default if isinstance(field.default, FieldInfo) else None
        notes[field.name] = _note_in(field.metadata.get("description"), info, hints.get(field.name))
    return notes


def describe_class(cls: Any) -> str:
    name = as_identifier(cls.__name__)
    if issubclass(cls, Enum):
        base = "str, Enum" if issubclass(cls, str) else "int, Enum" if issubclass(cls, int) else "Enum"
        lines = [f"{member.name} = {to_json(member.value)!r}" for member in cls]
        return "\n    ".join([f"class {name}({base}):", *(lines or ["..."])])
    lines, notes = [], _field_notes(cls)
    for field, annotation in fields_of(cls).items():
        spelled, default, note = spell_as_held(annotation), _field_default(cls, field), notes.get(field)
        if is_typeddict(cls) and field not in cls.__required_keys__:
            spelled = f"NotRequired[{spelled}]"
        lines.append(f"{field}: {spelled}{f' = {default}' if default else ''}{f'  # {note}' if note else ''}")
    base = "BaseModel" if issubclass(cls, BaseModel) else "TypedDict" if is_typeddict(cls) else "NamedTuple"
    head = f"@dataclass\nclass {name}:" if dataclasses.is_dataclass(cls) else f"class {name}({base}):"
    return "\n    ".join([head, *(lines or ["..."])])


def _field_default(cls: Any, name: str) -> str | None:
    if issubclass(cls, BaseModel):
        info = cls.model_fields[name]
        return None if info.is_required() else "..." if info.default_factory else show_default(info.default)
    if dataclasses.is_dataclass(cls):
        field = cls.__dataclass_fields__[name]
        if field.default_factory is not dataclasses.MISSING:
            return "..."
        return None if field.default is dataclasses.MISSING else show_default(field.default)
    defaults = getattr(cls, "_field_defaults", {})
    return show_default(defaults[name]) if name in defaults else None
