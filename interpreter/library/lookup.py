"""What a plan can reach from a value: attributes, methods and constructors, all from allow-lists.

The tables here are filled once, when the package is imported. Python's own `getattr` never sees a plan's name.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import EnumType
from functools import cache, partial
from types import NoneType
from typing import Any, TypeVar

from bactrian.interpreter.library.entry import Entry, Method, Module
from bactrian.interpreter.values.records import Declared, Record, Row, field_names

Found = TypeVar("Found")

MODULES: dict[str, Module] = {}
PRELUDE: dict[str, object] = {}
METHODS: dict[type, dict[str, Entry]] = {}
CLASS_MEMBERS: dict[type, dict[str, object]] = {}
STATIC_MEMBERS: dict[type, dict[str, object]] = {}
PROPERTIES: dict[type, dict[str, Callable[[Any], object]]] = {}
CONSTRUCTORS: dict[type, Entry] = {}
TYPES: dict[type, Entry] = {}

CLASS_NAME = "__class__.__name__"
"""Read as one attribute, so that `__class__` itself stays out of reach."""

_ABSENT: Any = object()


def register(area: object) -> None:
    """Merge in whichever tables a module exports; `tables` describes them."""
    for name, module in getattr(area, "MODULES", {}).items():
        MODULES[name] = Module(name, {**MODULES.get(name, module).members, **module.members})
    PRELUDE.update(getattr(area, "PRELUDE", {}))
    CONSTRUCTORS.update(getattr(area, "CONSTRUCTORS", {}))
    TYPES.update(getattr(area, "TYPES", {}))
    by_class: dict[str, dict[type, dict[str, Any]]] = {
        "METHODS": METHODS,
        "CLASS_MEMBERS": CLASS_MEMBERS,
        "STATIC_MEMBERS": STATIC_MEMBERS,
        "PROPERTIES": PROPERTIES,
    }
    for name, merged in by_class.items():
        for cls, members in getattr(area, name, {}).items():
            merged.setdefault(cls, {}).update(members)


def methods_named(name: str) -> dict[type, Entry]:
    """For each of the library's own classes that has a method of this name, its entry."""
    return {cls: entry for cls, entry in _methods_by_name().get(name, {}).items() if not issubclass(cls, Declared)}


@cache
def _methods_by_name() -> dict[str, dict[type, Entry]]:
    found: dict[str, dict[type, Entry]] = {}
    for cls in METHODS:
        for base in reversed(cls.__mro__):
            for name, entry in METHODS.get(base, {}).items():
                found.setdefault(name, {})[cls] = entry
    return found


def property_of(cls: type, name: str) -> Callable[[Any], object] | None:
    return _inherited(PROPERTIES, cls, name, None)


def method_of(value: object, name: str) -> Entry | None:
    """The entry that `value.name(...)` runs, if that is a method."""
    own = METHODS.get(type(value))
    if own is not None and name in own:
        return own[name]
    if _field(value, name) is not _ABSENT:
        return None
    return _inherited(METHODS, type(value), name, None)


def attribute(value: Any, name: str) -> Any:
    """`value.name`, or CPython's `AttributeError`."""
    if (found := _field(value, name)) is not _ABSENT:
        return found
    cls = type(value)
    if cls is Module:
        if name in value.members:
            return value.members[name]
        raise AttributeError(f"module {value.name!r} has no attribute {name!r}")
    if read := property_of(cls, name):
        return read(value)
    if isinstance(value, type):
        return _class_attribute(value, name)
    if entry := _inherited(METHODS, cls, name, None):
        return Method(entry, value)
    if (found := _class_member(cls, name)) is not _ABSENT:
        return found
    raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")


def constructor(cls: type) -> Entry | None:
    """The entry that calling `cls` runs, if a plan may call it."""
    if cls in TYPES:
        return TYPES[cls]
    for base in cls.__mro__:
        if entry := CONSTRUCTORS.get(base):
            return replace(
                entry,
                run=partial(entry.run, cls),
                calls=tuple(place - 1 if isinstance(place, int) else place for place in entry.calls),
                cost=entry.cost and partial(entry.cost, cls),
                bound=(cls,),
            )
    return None


def type_of(value: object) -> type:
    """`type(value)`, but the interpreter's own classes are replaced by empty ones."""
    cls = type(value)
    if cls in TYPES or cls in METHODS or cls is NoneType:
        return cls
    if isinstance(value, type):
        return type
    if not CONSTRUCTORS.keys().isdisjoint(cls.__mro__):
        return cls
    if isinstance(value, Entry | Method):
        return _empty_class("builtin_function_or_method")
    return _empty_class("iterator" if isinstance(value, Iterator) else cls.__name__.lower())


@cache
def _empty_class(name: str) -> type:
    return type(name, (), {"__slots__": (), "__module__": "builtins"})


def _field(value: object, name: str) -> Any:
    if isinstance(value, Record):
        return value.__dict__.get(name, _ABSENT)
    if isinstance(value, Row) and name in (names := field_names(type(value))):
        return value[names.index(name)]
    return _ABSENT


def _inherited(tables: Mapping[type, Mapping[str, Found]], cls: type, name: str, default: Found | None) -> Found | None:
    for base in cls.__mro__:
        members = tables.get(base)
        if members is not None and name in members:
            return members[name]
    return default


def _class_member(cls: type, name: str) -> Any:
    member = _inherited(CLASS_MEMBERS, cls, name, _ABSENT)
    if member is _ABSENT:
        return _inherited(STATIC_MEMBERS, cls, name, _ABSENT)
    return Method(member, cls) if isinstance(member, Entry) else member


def _class_attribute(cls: type, name: str) -> Any:
    if isinstance(cls, EnumType):
        members: Mapping[str, object] = cls.__members__
        if name in members:
            return members[name]
    if name == "_fields" and issubclass(cls, Row):
        return field_names(cls)
    if (found := _class_member(cls, name)) is not _ABSENT:
        return found
    for base in cls.__mro__:
        if name in METHODS.get(base, ()):
            return _unbound(base, name)
    raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")


@cache
def _unbound(owner: type, name: str) -> Entry:
    """A method written in Python would accept any receiver, and might then act on the interpreter's own objects."""
    entry = METHODS[owner][name]

    def run(*arguments: Any, **keywords: Any) -> Any:
        if not arguments:
            raise TypeError(f"unbound method {entry.name}() needs an argument")
        if not isinstance(arguments[0], owner):
            raise TypeError(
                f"descriptor {name!r} for {owner.__name__!r} objects"
                f" doesn't apply to a {type(arguments[0]).__name__!r} object"
            )
        return entry.run(*arguments, **keywords)

    return replace(entry, run=run)
