"""The classes that a plan may declare. They hold data only, and never change once made."""

import dataclasses
import enum
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn
from weakref import WeakSet

from pydantic import BaseModel, ValidationError

from bactrian.interpreter.values import annotations
from bactrian.interpreter.values.annotations import FieldOptions, Form, checked_form
from bactrian.interpreter.values.opaque import Opaque
from bactrian.interpreter.values.records import MISSING as MISSING
from bactrian.interpreter.values.records import (
    DataRecord,
    Declared,
    Field,
    Keyed,
    Model,
    Record,
    Row,
    Shape,
    match_args,
    new_record,
    new_row,
)
from bactrian.interpreter.values.sets import PlanFrozenSet
from bactrian.interpreter.values.to_host import ATOMS, charge, clone

MAX_MEMBERS = 1_000
MAX_ANCESTORS = 24
ENUM_BASES = (enum.Enum, enum.IntEnum, enum.StrEnum)
_DATACLASS_DEFAULTS = {
    "eq": True,
    "order": False,
    "frozen": False,
    "unsafe_hash": False,
    "kw_only": False,
    "slots": False,
}
_MODEL_OPTIONS: dict[str, type] = {
    "arbitrary_types_allowed": bool,
    "coerce_numbers_to_str": bool,
    "extra": str,
    "frozen": bool,
    "populate_by_name": bool,
    "str_max_length": int,
    "str_min_length": int,
    "str_strip_whitespace": bool,
    "str_to_lower": bool,
    "str_to_upper": bool,
    "strict": bool,
    "title": str,
    "use_enum_values": bool,
}
_defined: WeakSet[type] = WeakSet()


class Member(NamedTuple):
    """One line of a class body."""

    name: str
    annotation: Any = MISSING
    value: Any = MISSING


class Auto(Opaque):
    """What `enum.auto()` gives."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "auto()"


@dataclass(frozen=True, slots=True, eq=False)
class DataclassOptions(Opaque):
    """What `dataclass(...)` gives."""

    config: Mapping[str, bool]


def dataclass_options(**options: Any) -> DataclassOptions:
    for name, value in options.items():
        if name not in _DATACLASS_DEFAULTS or type(value) is not bool:
            raise TypeError(f"`dataclass` takes True or False for {_listed(_DATACLASS_DEFAULTS)}; check `{name}`")
    if options.get("order") and not options.get("eq", True):
        raise ValueError("eq must be true if order is true")
    return DataclassOptions(_DATACLASS_DEFAULTS | options)


def define_class(
    name: str, bases: list[Any], keywords: dict[str, Any], decorators: list[Any], doc: str | None, members: list[Member]
) -> type:
    """What a `class` statement makes, given its evaluated parts."""
    if type(name) is not str or not all(type(member.name) is str for member in members):
        raise TypeError("the names of a class and of its members must be text")
    if len(members) > MAX_MEMBERS:
        raise TypeError(f"a class can have at most {MAX_MEMBERS:,} members")
    annotations.measure([name, doc, *(member.name for member in members)])
    charge(size=2_000 + 500 * len(members), steps=500 + 200 * len(members))
    bases = [base for base in bases if base is not object]
    if not all(isinstance(base, type) for base in bases):
        raise TypeError(f"a base of `{name}` is not a class")
    if sum(len(base.__mro__) for base in bases) > MAX_ANCESTORS:
        raise TypeError(f"`{name}` has more than {MAX_ANCESTORS} ancestors")
    header = _Header(name, tuple(bases), doc)

    # Decorators are entries of the library, which is built on this module, so they are known by name.
    marks = [mark if isinstance(mark, DataclassOptions) else getattr(mark, "name", None) for mark in decorators]
    if marks == ["dataclasses.dataclass"]:
        marks = [dataclass_options()]
    is_enum = bool(bases) and bases[-1] in ENUM_BASES
    if len(marks) == 1 and isinstance(marks[0], DataclassOptions) and header.extends(DataRecord) and not keywords:
        return _dataclass(header, marks[0].config, members)
    if marks and not (is_enum and marks == ["enum.unique"]):
        raise TypeError(f"`{name}` cannot be decorated so; use `@dataclass` on a plain class or `@unique` on an enum")
    if bases and header.extends(Model):
        return _model(header, keywords, members)
    if bases and header.extends(Keyed) and keywords.keys() <= {"total"}:
        return _typed_dict(header, bool(keywords.get("total", True)), members)
    if keywords:
        raise TypeError(f"`{name}` takes no class keyword `{next(iter(keywords))}`")
    if is_enum:
        cls = _enum(header, members)
        return enum.unique(cls) if marks else cls
    if bases == [Row]:
        return _named_tuple(header, members)
    if bases and header.extends(Exception):
        if members:
            raise TypeError(f"the exception `{name}` cannot have members; write `pass` as its body")
        return _own(type(name, header.bases, {"__module__": "__main__", "__doc__": doc}))
    raise TypeError(
        f"`{name}` must be a `@dataclass` or extend `BaseModel`, `Enum`, `TypedDict`, `NamedTuple` or an exception"
    )


def _own(cls: type) -> type:
    _defined.add(cls)
    return cls


def is_defined_by_plan(cls: type) -> bool:
    return cls in _defined


def definition_of(cls: Any) -> list[Any]:
    """The arguments from which `define_again` makes a class like one that a plan defined."""
    header = [cls.__name__, list(cls.__bases__), cls.__doc__]
    if issubclass(cls, Declared):
        return [*header, dict(cls.__shape__.fields), dict(cls.__shape__.config)]
    members = cls.__members__ if issubclass(cls, enum.Enum) else {}
    return [*header, {name: member.value for name, member in members.items()}, {}]


def define_again(name: str, bases: list[Any], doc: str | None, body: dict[str, Any], config: dict[str, Any]) -> type:
    header = _Header(name, tuple(bases), doc)
    if not header.extends(Declared):
        return define_class(name, bases, {}, [], doc, [Member(key, value=value) for key, value in body.items()])
    builders = {Model: _build_model, DataRecord: _build_dataclass, Row: _build_row, Keyed: _build_dict}
    build: Any = next(builder for root, builder in builders.items() if header.extends(root))
    return header.create(body, None if header.extends_host_model() else build, config)


class _Header(NamedTuple):
    name: str
    bases: tuple[Any, ...]
    doc: str | None

    def extends(self, root: type) -> bool:
        return all(issubclass(base, root) for base in self.bases)

    def extends_host_model(self) -> bool:
        return self.extends(Model) and any(base is not Model and base.__shape__.build is None for base in self.bases)

    def inherited(self) -> dict[str, Field]:
        return {name: field for base in reversed(self.bases) for name, field in base.__shape__.fields.items()}

    def create(self, fields: dict[str, Field], build: Callable[..., Any] | None, config: Mapping[str, Any]) -> type:
        parts = [(name, field.form, FieldOptions(field)) for name, field in fields.items() if field.form is not MISSING]
        weight, depth = annotations.measure([self.name, self.doc, *(part for group in parts for part in group)])
        shape = Shape(fields=fields, build=build, twin=annotations.twin, config=config, weight=weight, depth=depth)
        namespace = {"__slots__": (), "__shape__": shape, "__module__": "__main__", "__doc__": self.doc}
        return _own(type(self.name, self.bases, namespace))


def _field(owner: str, member: Member) -> Field:
    if member.annotation is MISSING:
        raise TypeError(f"`{owner}.{member.name}` needs a type, as in `{member.name}: str = ...`")
    form = checked_form(member.annotation)
    if isinstance(member.value, FieldOptions):
        field = member.value.field
    else:
        field = Field(default=MISSING if member.value is MISSING else clone(member.value))
    if isinstance(form, Form) and form.origin == "Annotated" and form.arguments:
        for note in [note.field for note in form.arguments if isinstance(note, FieldOptions)]:
            default = note.default if field.default is MISSING else field.default
            alias = {"alias": note.options["alias"]} if "alias" in note.options else {}
            field = dataclasses.replace(field, default=default, options={**alias, **field.options})
    return dataclasses.replace(field, form=form)


def _model(header: _Header, keywords: dict[str, Any], members: list[Member]) -> type:
    config = {name: value for base in header.bases for name, value in base.__shape__.config.items()}
    fields = header.inherited()
    for member in members:
        if member.name == "model_config" and isinstance(member.value, dict):
            config |= member.value
        elif member.name.startswith("_") or (member.name.startswith("model_") and member.name in dir(BaseModel)):
            raise NameError(f"`{member.name}` cannot be the name of a field of `{header.name}`")
        else:
            fields[member.name] = _field(header.name, member._replace(value=MISSING) if member.value is ... else member)
    config |= keywords
    for name, value in config.items():
        if type(value) is not _MODEL_OPTIONS.get(name) or (name == "extra" and value not in ("ignore", "forbid")):
            raise TypeError(f"`{header.name}` cannot set `{name}` so; the options are {_listed(_MODEL_OPTIONS)}")
    return header.create(fields, None if header.extends_host_model() else _build_model, config)


def _build_model(cls: type[Record], /, *arguments: Any, **keywords: Any) -> Record:
    if arguments:
        raise TypeError(f"BaseModel.__init__() takes 1 positional argument but {len(arguments) + 1} were given")
    return validated(cls, keywords)


def validated(cls: type[Record], data: Any) -> Record:
    """An instance of a model that a plan declared, from a mapping of its fields."""
    validator = annotations.twin(cls, in_plan=True).__pydantic_validator__
    charge(steps=cls.__shape__.weight // 8)
    try:
        return annotations.finish(cls, validator.validate_python(data))
    except ValidationError:
        pass
    # An error keeps its input and prints it later, when the plan may have changed it. So fail again, on a copy.
    return annotations.finish(cls, validator.validate_python(clone(data)))


def _dataclass(header: _Header, config: Mapping[str, bool], members: list[Member]) -> type:
    for base in header.bases:
        if base.__shape__.build is None:
            raise TypeError(f"`{header.name}` cannot extend `{base.__name__}`, which belongs to a tool")
        if base.__shape__.config["frozen"] != config["frozen"]:
            ours, theirs = ("frozen", "non-frozen") if config["frozen"] else ("non-frozen", "frozen")
            raise TypeError(f"cannot inherit {ours} dataclass from a {theirs} one")
    fields = header.inherited()
    for member in members:
        field = _field(header.name, member)
        from_factory = isinstance(member.value, FieldOptions) and member.value.from_factory
        if not from_factory and not _hashable(field.default):
            kind = type(field.default)
            raise ValueError(f"mutable default {kind} for field {member.name} is not allowed: use default_factory")
        if not field.init and field.default is MISSING:
            raise TypeError(f"`{header.name}.{member.name}` has `init=False`, so it needs a default")
        fields[member.name] = dataclasses.replace(field, keyword_only=field.keyword_only or config["kw_only"])
    if name := _required_after_default(fields):
        raise TypeError(f"non-default argument {name!r} follows default argument")
    return header._replace(bases=header.bases or (DataRecord,)).create(fields, _build_dataclass, config)


def _hashable(value: object) -> bool:
    if isinstance(value, Record):
        config = type(value).__shape__.config
        return bool(config.get("frozen") or config.get("unsafe_hash") or not config.get("eq", True))
    return type(value).__hash__ is not None


def _required_after_default(fields: Mapping[str, Field]) -> str | None:
    defaulted = False
    for name, field in fields.items():
        if field.init and not field.keyword_only:
            if defaulted and field.default is MISSING:
                return name
            defaulted = field.default is not MISSING
    return None


def _build_dataclass(cls: type[Record], /, *arguments: Any, **keywords: Any) -> Record:
    return new_record(cls, _bind(cls, "__init__", arguments, keywords))


def _named_tuple(header: _Header, members: list[Member]) -> type:
    fields = {member.name: _field(header.name, member) for member in members}
    for name in fields:
        if name.startswith("_"):
            raise ValueError(f"Field names cannot start with an underscore: {name!r}")
    if late := _required_after_default(fields):
        raise TypeError(f"Non-default namedtuple field {late} cannot follow default field")
    return header.create(fields, _build_row, {})


def _build_row(cls: type[Row], /, *arguments: Any, **keywords: Any) -> Row:
    return new_row(cls, _bind(cls, "__new__", arguments, keywords).values())


def _bind(cls: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """The value of each field."""
    shape = cls.__shape__
    given = dict(zip(shape.positional, arguments, strict=False)) | keywords if arguments else keywords
    if len(given) < len(arguments) + len(keywords) or not shape.required <= given.keys() <= shape.accepted:
        _refuse_call(cls, method, arguments, keywords)
    if tuple(given) == shape.names:
        return given
    return {name: given[name] if name in given else clone(field.default) for name, field in shape.fields.items()}


def _refuse_call(cls: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> NoReturn:
    """With the error of the function that CPython would have generated."""
    fields, positional, called = cls.__shape__.fields, match_args(cls), f"{cls.__name__}.{method}()"
    given = dict(zip(positional, arguments, strict=False))
    for name in keywords:
        if name not in fields or not fields[name].init:
            raise TypeError(f"{called} got an unexpected keyword argument {name!r}")
        if name in given:
            raise TypeError(f"{called} got multiple values for argument {name!r}")
    if len(arguments) > len(positional):
        least, most = 1 + sum(fields[name].default is MISSING for name in positional), 1 + len(positional)
        takes = f"from {least} to {most}" if least < most else most
        raise TypeError(
            f"{called} takes {takes} positional argument{'s' * (most > 1)} but {len(arguments) + 1} were given"
        )
    given |= keywords
    missing = [name for name, field in fields.items() if name not in given and field.default is MISSING]
    first = [name for name in missing if name in positional]
    *names, last = map(repr, first or missing)
    listed = f"{', '.join(names)}{',' * (len(names) > 1)} and {last}" if names else last
    kind = "positional" if first else "keyword-only"
    raise TypeError(f"{called} missing {len(names) + 1} required {kind} argument{'s' * bool(names)}: {listed}")


def _typed_dict(header: _Header, total: bool, members: list[Member]) -> type:
    if any(base is not Keyed and base.__shape__.build is None for base in header.bases):
        raise TypeError(f"`{header.name}` cannot extend a type that belongs to a tool")
    fields = header.inherited()
    for member in members:
        field = _field(header.name, member)
        origin = field.form.origin if isinstance(field.form, Form) else None
        fields[member.name] = dataclasses.replace(
            field, required=origin == "Required" or (total and origin != "NotRequired")
        )
    return header.create(fields, _build_dict, {})


def _build_dict(cls: type[Keyed], /, *arguments: Any, **keywords: Any) -> dict[Any, Any]:
    return dict(*arguments, **keywords)


def _enum(header: _Header, members: list[Member]) -> type[Any]:
    if header.bases[:-1] not in ((), (str,), (int,), (float,)):
        raise TypeError(f"the enum `{header.name}` can mix in only `str`, `int` or `float`")
    values = [(member.name, clone(member.value)) for member in members if member.value is not MISSING]
    for name, value in values:
        if name.startswith("_"):
            raise TypeError(f"the enum member `{name}` cannot start with an underscore")
        # A mixed-in type would be called with the items of a tuple as its arguments.
        if not isinstance(value, Auto) and not (
            is_immutable(value) if header.bases == (enum.Enum,) else type(value) in ATOMS
        ):
            raise TypeError(f"`{header.name}.{name}` must be text, a number or another value that cannot change")
    charge(steps=len(values) ** 2)

    def fill(namespace: dict[str, Any]) -> None:
        namespace["__module__"], namespace["__doc__"] = "__main__", header.doc
        for name, value in values:
            namespace[name] = enum.auto() if isinstance(value, Auto) else value

    return _own(types.new_class(header.name, header.bases, exec_body=fill))


def is_immutable(value: Any) -> bool:
    if isinstance(value, tuple | PlanFrozenSet):
        return all(map(is_immutable, value))
    return type(value) in ATOMS or isinstance(value, enum.Enum)


def _listed(names: Mapping[str, object]) -> str:
    return ", ".join(f"`{name}`" for name in names)
