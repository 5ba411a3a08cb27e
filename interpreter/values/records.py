"""Stand-ins for classes with named fields, whether the host or a plan declared them.

A stand-in prints, compares and hashes like the original, but an instance holds its fields and nothing else. No
method, property or private attribute of a host class can be reached from it. `to_host.construct` makes one.
"""

import dataclasses
import operator
import reprlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, Final, NotRequired, cast, get_type_hints

from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict, is_typeddict

from bactrian.interpreter.errors import Untracked

MISSING: Final[Any] = object()
"""No annotation, value or default was given."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Field:
    """How one field behaves. Only fields that a plan declared have a `form` and `options`."""

    form: Any = MISSING
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The arguments of `Field(...)`, but for the default."""
    default: Any = MISSING
    """Never handed out: each use takes a copy."""
    shown: bool = True
    compared: bool = True
    frozen: bool = False
    init: bool = True
    keyword_only: bool = False
    required: bool = True
    """Whether a typed dictionary must have this key."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Shape:
    """All that is known of a stand-in class."""

    fields: Mapping[str, Field]
    build: Callable[..., Any] | None = None
    """Takes the class and the arguments of a call. None where the host's own class does the work."""
    host: type | None = None
    """The class that this one mirrors."""
    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """A model's `model_config` or the options of `@dataclass`."""
    twin: Callable[[Any], Any] | None = None
    """Gives the real pydantic class that takes the place of a plan's class outside the plan."""
    weight: int = 64
    """About how many bytes the class takes to write out, nested classes in full."""
    depth: int = 0
    twins: dict[bool, Any] = dataclasses.field(default_factory=dict)
    """The pydantic classes made for it so far; each follows from the fields alone."""
    names: tuple[str, ...] = dataclasses.field(init=False)
    """Made once, because the alias analysis knows a constant by its identity."""

    positional: tuple[str, ...] = dataclasses.field(init=False)
    accepted: frozenset[str] = dataclasses.field(init=False)
    required: frozenset[str] = dataclasses.field(init=False)
    """The fields that a call may give by position, that it may give at all, and that it must give."""
    has_aliases: bool = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        fields, put = self.fields.items(), partial(object.__setattr__, self)
        put("names", tuple(self.fields))
        put("positional", tuple(name for name, field in fields if field.init and not field.keyword_only))
        put("accepted", frozenset(name for name, field in fields if field.init))
        put("required", frozenset(name for name, field in fields if field.default is MISSING))
        put("has_aliases", any("alias" in field.options for _, field in fields))


class Declared:
    """The base of every stand-in."""

    __slots__ = ()
    __shape__: ClassVar[Shape] = Shape(fields={})

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        if cls.__shape__.build is None:
            raise TypeError(f"`{cls.__name__}` is built by the host's own class")
        return cls.__shape__.build(cls, *arguments, **keywords)


class Record(Declared):
    """A model or a dataclass. `__dict__` holds the fields, and `__given__` the names of those set explicitly."""

    __slots__ = ("__dict__", "__given__", "__hashed__", "__weakref__")
    __given__: frozenset[str]
    __hashed__: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return new_record, (type(self), dict(self.__dict__), self.__given__)

    def __hash__(self) -> int:
        config = type(self).__shape__.config
        if not config.get("eq", True):
            return object.__hash__(self)
        if config.get("frozen") or config.get("unsafe_hash"):
            self.__hashed__ = True
            return hash(_compared(self))
        raise TypeError(f"unhashable type: {type(self).__name__!r}")

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self) or not type(self).__shape__.config.get("eq", True):
            return NotImplemented
        return self.__dict__ == other.__dict__ if isinstance(self, Model) else _compared(self) == _compared(other)


class Model(Record):
    """What a plan knows as `BaseModel`."""

    __slots__ = ()

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(_shown(self))})"

    def __str__(self) -> str:
        return " ".join(_shown(self))

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(self.__dict__.items())


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Record, Any], Any]:
    def method(record: Record, other: Any) -> Any:
        if type(other) is not type(record) or not type(record).__shape__.config.get("order"):
            return NotImplemented
        return compare(_compared(record), _compared(other))

    return method


class DataRecord(Record):
    """The base of dataclasses."""

    __slots__ = ()

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        return f"{type(self).__qualname__}({', '.join(_shown(self))})"

    __lt__ = _ordering(operator.lt)
    __le__ = _ordering(operator.le)
    __gt__ = _ordering(operator.gt)
    __ge__ = _ordering(operator.ge)


class Row(Declared, tuple[Any, ...]):
    """What a plan knows as `NamedTuple`: item `i` is the field `field_names(cls)[i]`."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return new_row, (type(self), tuple(self))

    def __repr__(self) -> str:
        fields = zip(field_names(type(self)), self, strict=True)
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in fields)})"


class Keyed(Declared):
    """What a plan knows as `TypedDict`. It has no instances: calling it gives a dictionary."""

    __slots__ = ()


for _class, _module, _name in (
    (Model, "pydantic.main", "BaseModel"),
    (Row, "typing", "NamedTuple"),
    (Keyed, "typing", "TypedDict"),
):
    _class.__name__ = _class.__qualname__ = _name
    _class.__module__ = _module


def _shown(record: Record) -> list[str]:
    fields = type(record).__shape__.fields
    return [f"{name}={value!r}" for name, value in record.__dict__.items() if name not in fields or fields[name].shown]


def _compared(record: Record) -> tuple[Any, ...]:
    fields = type(record).__shape__.fields
    return tuple([value for name, value in record.__dict__.items() if name not in fields or fields[name].compared])


def new_record(cls: type[Record], fields: dict[str, Any], given: frozenset[str] = frozenset()) -> Record:
    """An instance that takes over `fields`, unchecked."""
    record = object.__new__(cls)
    record.__dict__ = fields
    record.__given__ = given
    return record


def new_row(cls: type[Row], items: Iterable[Any]) -> Row:
    return tuple.__new__(cls, items)


def set_field(record: Record, name: str, value: Any) -> None:
    """Assign to one field. It reads no other, and does not validate: `export` does, before a tool sees it."""
    cls = type(record)
    shape = cls.__shape__
    if shape.config.get("frozen") or (name in shape.fields and shape.fields[name].frozen):
        if not isinstance(record, Model):
            raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
        kind = "frozen_instance" if shape.config.get("frozen") else "frozen_field"
        # The error must not keep an object that the plan can still change.
        shown = value if value is None or type(value) in (bool, int, float, str, bytes) else ...
        refusal = ValidationError.from_exception_data(cls.__name__, [{"type": kind, "loc": (name,), "input": shown}])
        refusal.args = ()  # They hold pydantic's own objects.
        raise refusal
    if name not in record.__dict__:
        error = ValueError if isinstance(record, Model) else AttributeError
        raise error(f'"{cls.__name__}" object has no field "{name}"')
    if hasattr(record, "__hashed__") and shape.fields[name].compared:
        # Labels are filed under keys, and a lookup compares keys without reading their labels again.
        raise Untracked(f"this changes a `{cls.__name__}` that has been used as a key, which labels cannot follow")
    record.__dict__[name] = value
    if name not in record.__given__:
        record.__given__ |= {name}


def field_names(cls: type[Declared]) -> tuple[str, ...]:
    return cls.__shape__.names


def match_args(cls: type[Declared]) -> tuple[str, ...]:
    """The fields that positional arguments, and positional patterns, stand for."""
    return cls.__shape__.positional if issubclass(cls, (DataRecord, Row)) else ()


def builds_fieldwise(cls: type[Declared]) -> bool:
    """Whether each field of a new record depends on nothing but the class and the argument of its own name."""
    shape = cls.__shape__
    if shape.host is not None:  # Only a subclass of a named tuple can have a `__new__` of its own.
        return issubclass(cls, Row) and "_fields" in vars(shape.host) and shape.host.__bases__ == (tuple,)
    return issubclass(cls, (Record, Row)) and shape.build is not None and not shape.has_aliases


def can_mirror(cls: object) -> bool:
    """Whether this is a model, dataclass, named tuple or typed dictionary of the host."""
    return isinstance(cls, type) and (
        issubclass(cls, BaseModel)
        or dataclasses.is_dataclass(cls)
        or is_typeddict(cls)
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


_mirroring = threading.RLock()


def mirror(host: type) -> Any:
    """The one stand-in for a host class. It is kept on that class, so that the two are freed together."""
    if host is BaseModel:
        return Model
    if "__stand_in__" not in vars(host):
        with _mirroring:
            if "__stand_in__" not in vars(host):
                host.__stand_in__ = _reflect(host)  # type: ignore[attr-defined]
    return vars(host)["__stand_in__"]


def _reflect(host: Any) -> type:
    root: type
    config: dict[str, Any] = {}
    if issubclass(host, BaseModel):
        root, config = Model, {"frozen": host.model_config.get("frozen", False)}
        fields = {name: Field(shown=info.repr, frozen=bool(info.frozen)) for name, info in host.model_fields.items()}
    elif is_typeddict(host):
        root, fields = Keyed, dict.fromkeys(host.__annotations__, Field())
        if sys.version_info < (3, 12) and type(host).__module__ == "typing":
            _teach_pydantic(host)
    elif issubclass(host, tuple):
        root, fields = Row, dict.fromkeys(host._fields, Field())
    else:
        root, options = DataRecord, host.__dataclass_params__
        config = {name: getattr(options, name) for name in ("eq", "order", "frozen", "unsafe_hash")}
        fields = {
            field.name: Field(
                shown=field.repr, compared=field.compare, init=field.init, keyword_only=field.kw_only is True
            )
            for field in dataclasses.fields(host)
            if not field.name.startswith("_")
        }
    bases = [mirror(base) for base in host.__bases__ if can_mirror(base)]
    namespace = {
        "__slots__": (),
        "__shape__": Shape(fields=fields, host=host, config=config),
        "__module__": host.__module__,
        "__qualname__": host.__qualname__,
    }
    return type(host.__name__, tuple(base for base in bases if issubclass(base, root)) or (root,), namespace)


def _teach_pydantic(host: Any) -> None:
    """On Python 3.11 pydantic refuses `typing.TypedDict`, so point it to an equal class that it accepts."""

    @cache
    def accepted() -> Any:
        hints = get_type_hints(host, include_extras=True)
        keys = {key: hint if key in host.__required_keys__ else NotRequired[hint] for key, hint in hints.items()}
        return cast(Any, TypedDict)(host.__name__, keys)

    host.__get_pydantic_core_schema__ = staticmethod(lambda source, handler: handler.generate_schema(accepted()))
