"""Copies values across the border between the host and a plan. Nothing mutable is ever on both sides."""

import builtins
import sys
from base64 import b64encode
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from inspect import isabstract
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from math import isfinite
from pathlib import PurePath
from types import EllipsisType, NoneType
from typing import Any, get_type_hints
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import MultiHostUrl, Url, to_jsonable_python

from bactrian.interpreter import services
from bactrian.interpreter.data.mappings import DefaultDict, DictView
from bactrian.interpreter.data.opaque import Opaque
from bactrian.interpreter.data.records import (
    Declared,
    Keyed,
    Model,
    Record,
    Row,
    can_mirror,
    mirror,
    new_record,
    new_row,
)
from bactrian.interpreter.data.sets import AnySet, PlanFrozenSet, PlanSet
from bactrian.interpreter.errors import Exhausted

_SMALL = frozenset({NoneType, bool, float, complex, date, timedelta, timezone, ZoneInfo, EllipsisType})
ATOMS = _SMALL | {int, str, bytes, Decimal, datetime, time}
"""The exact types of the values that hold no others and never change."""

MAX_DEPTH = 100
_CONTAINER_BYTES = 64
_SLOT_BYTES = 32
_CHARGE_EVERY = 1 << 16
_KNOWN_AS_TEXT = (UUID, PurePath, Url, MultiHostUrl, IPv4Address, IPv6Address, IPv4Network, IPv6Network)


def adopt(value: object, max_bytes: int) -> tuple[Any, int]:
    """A copy of a host value made of plan values, and about how many bytes it takes. The copy is a tree."""
    adopter = _Adopter(max_bytes)
    return adopter.run(value), adopter.size


def can_adopt(cls: type) -> bool:
    """False if `adopt` would refuse the instances of this class."""
    is_open = cls in (Any, object) or isabstract(cls) or getattr(cls, "_is_protocol", False)
    known = (*ATOMS, *_KNOWN_AS_TEXT, Enum, Iterable)
    return is_open or can_mirror(cls) or issubclass(cls, known) or cls.__module__.startswith("pydantic.")


def clone(value: object) -> Any:
    """As `adopt`, for a plan's data or what a library made of it. The running plan pays."""
    if type(value) in _SMALL or type(value) in (int, str):
        return value
    cloner = _Cloner(_CHARGE_EVERY)
    copy = cloner.run(value)
    cloner.overflow()
    return copy


def charge(*, size: int = 0, steps: int = 0) -> None:
    """Charge the running plan, if there is one: the host also uses these types outside a run."""
    if (run := services.current.get(None)) is not None:
        run.reserve(size)
        run.spend(steps)


class _Refused(Exception):
    """Collects the path to the offending part while it unwinds."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.steps: list[str] = []

    def __str__(self) -> str:
        path = "".join(self.steps[:-9:-1]) + ("..." if len(self.steps) > 8 else "")
        return f"{self.problem} (at `value{path}`)"


class _Adopter:
    def __init__(self, limit: int) -> None:
        self.size = 0
        self.limit = limit

    def run(self, value: object) -> Any:
        try:
            copy = self.copy(value, 0)
        except _Refused as refusal:
            raise TypeError(str(refusal)) from None
        self.grow(0)
        return copy

    def grow(self, size: int) -> None:
        self.size += size
        if self.size > self.limit:
            self.overflow()

    def overflow(self) -> None:
        raise Exhausted("memory", f"a value is larger than the {self.limit:,} bytes that are left")

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str or kind is bytes:
            self.size += len(value)
            return value
        if kind is int:
            self.size += value.bit_length() >> 3
            return value
        if kind in _SMALL:
            return value
        if depth >= MAX_DEPTH:
            raise _Refused(f"a `{kind.__name__}` contains itself or is nested more than {MAX_DEPTH} deep")
        if kind is dict:
            return self.entries(value, depth + 1)
        if kind is list:
            return self.items(value, depth + 1)
        return self.other(value, depth + 1)

    def entries(self, source: dict[Any, Any], depth: int, step: str = "[{!r:.40}]") -> dict[Any, Any]:
        """The hot path of a large tool result, so the commonest leaves are handled in line."""
        size = _CONTAINER_BYTES + _SLOT_BYTES * len(source)
        if self.size + size > self.limit:
            self.grow(size)
            size = 0
        copy = source.copy()
        plain_keys = True
        try:
            for key, item in copy.items():
                kind = type(item)
                if kind is str:
                    size += len(item)
                elif kind is int:
                    size += item.bit_length() >> 3
                elif kind not in _SMALL:
                    copy[key] = self.copy(item, depth)
                if type(key) is str:
                    size += len(key)
                else:
                    plain_keys = False
        except _Refused as refusal:
            refusal.steps.append(step.format(key))
            raise
        self.size += size
        return copy if plain_keys else {self.copy(key, depth): item for key, item in copy.items()}

    def items(self, source: Iterable[Any], depth: int) -> list[Any]:
        copy: list[Any] = []
        self.size += _CONTAINER_BYTES
        try:
            for item in source:
                self.size += _SLOT_BYTES
                if self.size > self.limit:
                    self.overflow()
                copy.append(
                    self.entries(item, depth + 1)
                    if type(item) is dict and depth < MAX_DEPTH
                    else self.copy(item, depth)
                )
        except _Refused as refusal:
            refusal.steps.append(f"[{len(copy)}]")
            raise
        return copy

    def other(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, Enum):
            if isinstance(value, list | dict | set | bytearray):
                raise _Refused(f"the members of `{kind.__name__}` can be changed, so a plan cannot hold them")
            return value
        if isinstance(value, Declared) or "__stand_in__" in vars(kind) or can_mirror(kind):
            return self.record(value, depth)
        if (leaf := _plain_leaf(value)) is not None:
            self.size += sys.getsizeof(leaf)
            return leaf
        if isinstance(value, tuple):
            return tuple(self.items(value, depth))
        if isinstance(value, AnySet):
            return kind(self.items(value, depth))
        if isinstance(value, set | frozenset):
            return (PlanSet if isinstance(value, set) else PlanFrozenSet)(_in_order(self.items(value, depth)))
        if isinstance(value, Mapping):
            return dict(self.items(value.items(), depth - 1))
        if isinstance(value, Sequence | Set | ValuesView | Iterator | DictView):
            return self.items(value, depth)
        raise _Refused(f"a plan cannot hold a `{kind.__name__}`; use plain data, a dataclass or a pydantic model")

    def record(self, value: Any, depth: int) -> Any:
        cls: Any = type(value) if isinstance(value, Declared) else mirror(type(value))
        if isinstance(value, tuple):
            return new_row(cls, self.items(value, depth))
        given: frozenset[str] = frozenset()
        if isinstance(value, Record):
            fields, given = value.__dict__, value.__given__
        elif isinstance(value, BaseModel):
            held = value.__dict__
            fields = {name: held[name] for name in cls.__shape__.fields if name in held}
            if value.__pydantic_extra__:
                fields |= {name: item for name, item in value.__pydantic_extra__.items() if name not in fields}
            given = frozenset(value.__pydantic_fields_set__)
        else:
            fields = {name: getattr(value, name) for name in cls.__shape__.fields if hasattr(value, name)}
        return new_record(cls, self.entries(fields, depth, ".{:.40}"), given)


class _Cloner(_Adopter):
    """Keeps the types that only plans have, and never advances an iterator."""

    def overflow(self) -> None:
        charge(size=self.size, steps=min(self.size // 8, _CHARGE_EVERY))
        self.size = 0

    def other(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, Opaque | range):
            return value
        if kind is Counter or kind is OrderedDict:
            return kind(self.entries(dict(value), depth))
        if kind is deque:
            return deque(self.items(value, depth), value.maxlen)
        if kind is DefaultDict and isinstance(value.default_factory, type | None):
            return DefaultDict(value.default_factory, self.entries(dict(value), depth))
        if kind is DefaultDict or isinstance(value, Iterator) or (can_mirror(kind) and _is_ours(kind)):
            raise _Refused(f"a `{kind.__name__}` cannot be copied")
        return super().other(value, depth)


def _is_ours(kind: type) -> bool:
    """Functions, tools and modules are dataclasses of the interpreter, whose fields a plan must not get."""
    return kind.__module__.startswith("bactrian.interpreter.")


def _plain_leaf(value: Any) -> Any:
    """The value as an exact atom, without the methods of any subclass; None if it is no leaf."""
    match value:
        case datetime():
            if type(value) is datetime and type(value.tzinfo) in _SMALL:
                return value
            return datetime.combine(datetime.date(value), datetime.time(value), _plain_zone(value))
        case time():
            return time(value.hour, value.minute, value.second, value.microsecond, _plain_zone(value), fold=value.fold)
        case date():
            return date(value.year, value.month, value.day)
        case timedelta():
            return timedelta(value.days, value.seconds, value.microseconds)
        case str():
            return str.__str__(value)
        case int():
            return int.__int__(value)
        case float():
            return float.__float__(value)
        case Decimal():
            return Decimal(value)
        case bytes() | bytearray() | memoryview():
            return bytes(memoryview(value))
    # Matching pydantic's URL classes by module saves importing them.
    is_address = any(base.__module__ == "pydantic.networks" for base in type(value).__mro__)
    return str.__str__(str(value)) if is_address or isinstance(value, _KNOWN_AS_TEXT) else None


def _plain_zone(value: datetime | time) -> Any:
    if type(value.tzinfo) in _SMALL:
        return value.tzinfo
    offset = value.utcoffset()
    return None if offset is None else timezone(_plain_leaf(offset))


def _in_order(members: list[Any]) -> list[Any]:
    """An order that depends on the members alone."""
    if set(map(type, members)) in ({int}, {str}):
        return sorted(members)
    return sorted(members, key=lambda member: (type(member).__name__, repr(member)))


def export(value: Any) -> Any:
    """A copy of a plan value made of host values, in which the host's classes are validated anew.

    The caller has checked the value's size.
    """
    return _export(value, 0, True)


def export_for_dump(value: Any) -> Any:
    """As `export`, but no validator runs and sets keep their order."""
    return _export(value, 0, False)


def _export(value: Any, depth: int, checked: bool) -> Any:
    kind = type(value)
    if kind in ATOMS or isinstance(value, Enum):
        return value
    if depth >= MAX_DEPTH:
        raise TypeError(f"a `{kind.__name__}` contains itself or is nested more than {MAX_DEPTH} deep")
    depth += 1
    if isinstance(value, dict):
        return {_export(key, depth, checked): _export(item, depth, checked) for key, item in value.items()}
    if isinstance(value, Record):
        fields = _export(value.__dict__, depth - 1, checked)
        return (_validated if checked and kind.__shape__.build is None else _unvalidated)(value, fields)
    if not isinstance(value, list | tuple | AnySet | deque | DictView | range):
        raise TypeError(f"only data can leave a plan, and a `{kind.__name__}` is not data")
    if kind is range:
        charge(size=_SLOT_BYTES * len(value), steps=len(value))
    items = [item if type(item) in ATOMS else _export(item, depth, checked) for item in value]
    if isinstance(value, Row):
        return tuple.__new__(kind.__shape__.host or kind, items)
    if isinstance(value, AnySet):
        real: Any = set if kind is PlanSet else frozenset
        if checked:
            return real(items)
        ordered = _ORDERED[real](items)
        ordered.order = items
        return ordered
    return tuple(items) if kind is tuple else items


_ORDERED = {
    real: type(real.__name__, (real,), {"__iter__": lambda self: iter(self.order)}) for real in (set, frozenset)
}


def host_class(cls: type[Declared]) -> Any:
    """The real class behind a stand-in."""
    shape = cls.__shape__
    if shape.host is not None:
        return shape.host
    if shape.twin is None:
        raise TypeError(f"`{cls.__name__}` cannot be used directly; declare a subclass with fields")
    return shape.twin(cls)


def _validated(record: Record, fields: dict[str, Any]) -> Any:
    shape, host = type(record).__shape__, host_class(type(record))
    with host_code():
        if not isinstance(record, Model):
            late = {name: fields.pop(name) for name in list(fields) if not shape.fields[name].init}
            instance = adapter(host).validate_python(fields, strict=False, by_name=True)
            for name, item in late.items():
                object.__setattr__(instance, name, adapter(get_type_hints(host)[name]).validate_python(item))
            return instance
        # A default need not be valid (`name: str = None`), so an untouched one is left to the class.
        for name, info in host.model_fields.items():
            if name not in record.__given__ and name in fields and fields[name] == info.default:
                del fields[name]
        data = fields["root"] if host.__pydantic_root_model__ and fields else fields
        instance = host.model_validate(data, strict=False, by_alias=False, by_name=True)
        object.__setattr__(instance, "__pydantic_fields_set__", set(record.__given__))
        return instance


def _unvalidated(record: Record, fields: dict[str, Any]) -> Any:
    host = host_class(type(record))
    instance = object.__new__(host)
    if not isinstance(instance, BaseModel):
        for name, item in fields.items():
            object.__setattr__(instance, name, item)
        return instance
    extra = {name: fields.pop(name) for name in list(fields) if name not in host.model_fields}
    state = {
        "__dict__": fields,
        "__pydantic_fields_set__": set(record.__given__),
        "__pydantic_extra__": extra if host.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": {name: private.get_default() for name, private in host.__private_attributes__.items()},
    }
    instance.__setstate__(state)
    return instance


@lru_cache(maxsize=512)
def adapter(host: Any) -> TypeAdapter[Any]:
    """The validator of a class of the host."""
    return TypeAdapter(host)


@contextmanager
def host_code() -> Iterator[None]:
    """Lets only plain exceptions out of a host class's validators, since others may hold the host's objects."""
    try:
        yield
    except ValidationError:
        raise
    except pydantic.PydanticUserError as error:
        raise TypeError(error.message.partition("\n")[0]) from None
    except Exception as error:
        kind = next(base for base in type(error).__mro__ if getattr(builtins, base.__name__, None) is base)
        raise (ValueError if issubclass(kind, UnicodeError | ExceptionGroup) else kind)(str(error)) from None


def build_through_host(cls: type[Declared], /, *arguments: Any, **keywords: Any) -> Any:
    """Construct a class of the host, validators and all, on copies of the arguments."""
    host = host_class(cls)
    if issubclass(cls, Keyed):
        return dict(*arguments, **keywords)
    if private := [name for name in keywords if name.startswith("_")]:
        raise TypeError(f"{cls.__name__}() got an unexpected keyword argument {private[0]!r}")
    arguments, keywords = export(arguments), export(keywords)
    with host_code():
        if issubclass(cls, Model) and not arguments and not host.__pydantic_root_model__:
            # A plan knows fields by name, whatever their aliases.
            return clone(host.model_validate(keywords, by_name=True))
        return clone(host(*arguments, **keywords))


def validate_through_host(cls: type[Declared], value: Any) -> Any:
    """An instance of a class of the host, from whatever pydantic accepts for it."""
    if isinstance(value, cls):
        return value
    with host_code():
        return clone(adapter(host_class(cls)).validate_python(export(value), by_name=True))


def to_json(value: Any, depth: int = 0) -> Any:
    """A plan or host value as data that `json.dumps` accepts, for showing. What is not data shows as text."""
    kind = type(value)
    if value is None or kind in (str, int, bool):
        return value
    if depth >= MAX_DEPTH:
        raise TypeError(f"a `{kind.__name__}` contains itself or is nested more than {MAX_DEPTH} deep")
    depth += 1
    if isinstance(value, Enum):
        return to_json(value.value, depth)
    if isinstance(value, Record):
        return to_json(value.__dict__, depth - 1)
    if isinstance(value, Row):
        return to_json(dict(zip(kind.__shape__.fields, value, strict=True)), depth - 1)
    if isinstance(value, Mapping):
        shown = {str(to_json(key, depth)): to_json(item, depth) for key, item in value.items()}
        # Keys such as 1 and "1" would hide one another.
        return shown if len(shown) == len(value) else to_json(list(value.items()), depth)
    if can_mirror(kind) and not _is_ours(kind):
        cls = mirror(kind)
        names = [*cls.__shape__.fields, *(getattr(value, "__pydantic_extra__", None) or ())]
        held = (
            dict(iter(value)) if isinstance(value, BaseModel) else {name: getattr(value, name, None) for name in names}
        )
        return to_json({name: held.get(name) for name in names}, depth - 1)
    if isinstance(value, set | frozenset):
        return _in_order([to_json(item, depth) for item in value])
    if isinstance(value, list | tuple | AnySet | deque | DictView):
        return [to_json(item, depth) for item in value]
    return _leaf_to_json(value)


def _leaf_to_json(value: Any) -> Any:
    match leaf := _plain_leaf(value):
        case None:
            # The default `repr` holds an address, which differs from run to run.
            plain = type(value).__repr__ is object.__repr__ or isinstance(value, Iterator)
            return f"<{type(value).__name__}>" if plain else str(value)
        case float():
            return leaf if isfinite(leaf) else str(leaf)
        case bytes():
            try:
                return leaf.decode()
            except UnicodeDecodeError:
                return "base64:" + b64encode(leaf).decode()
        case date() | time():
            return leaf.isoformat()
    return to_jsonable_python(leaf)
