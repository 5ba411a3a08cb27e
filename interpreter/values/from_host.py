"""Copies values into a plan: what a tool returned, what a library made, or a plan's own data."""

import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import partial
from inspect import isabstract
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import repeat
from operator import attrgetter, methodcaller
from pathlib import PurePath
from types import EllipsisType, NoneType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from pydantic_core import MultiHostUrl, Url

from bactrian.interpreter import services
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.values import columns
from bactrian.interpreter.values.columns import Column, Irregular
from bactrian.interpreter.values.data_libraries import advice_for, as_plain, library_class
from bactrian.interpreter.values.mappings import DefaultDict, DictView
from bactrian.interpreter.values.opaque import Opaque
from bactrian.interpreter.values.records import (
    Declared,
    Record,
    can_mirror,
    mirror,
    new_record,
    new_row,
)
from bactrian.interpreter.values.sets import AnySet, PlanFrozenSet, PlanSet

_SMALL = frozenset({NoneType, bool, float, complex, date, timedelta, timezone, ZoneInfo, EllipsisType})
ATOMS = _SMALL | {int, str, bytes, Decimal, datetime, time}
"""The exact types of the values that hold no others and never change."""

_JSON_SMALL = frozenset({NoneType, bool, float})
_JSON = _JSON_SMALL | {str, int, list, dict}
_STANDARD = ATOMS | {tuple, set, frozenset, PlanSet, PlanFrozenSet}

MAX_DEPTH = 100
_CONTAINER_BYTES = 64
SLOT_BYTES = 32
_CHARGE_EVERY = 1 << 16
_CLONED_AT_ONCE = 8_000_000
_LEAVES = (str, int, float, bytes, date, time, timedelta, Decimal)
_KNOWN_AS_TEXT = (UUID, PurePath, Url, MultiHostUrl, IPv4Address, IPv6Address, IPv4Network, IPv6Network)


def adopt(value: object, max_bytes: int) -> tuple[Any, int]:
    """A copy of a host value made of plan values, and about how many bytes it takes. The copy is a tree."""
    return adopt_result(value, max_bytes)[:2]


def adopt_result(value: object, max_bytes: int) -> tuple[Any, int, bool]:
    """As `adopt`, and whether the copy has only JSON's own types, and only keys that are text and not `$`."""
    adopter = _Adopter(max_bytes)
    return adopter.run(value), adopter.size, adopter.is_json


def can_adopt(cls: type) -> bool:
    """False if `adopt` would refuse the instances of this class."""
    is_open = cls in (Any, object) or isabstract(cls) or getattr(cls, "_is_protocol", False)
    known = (*ATOMS, *_KNOWN_AS_TEXT, Enum, Iterable)
    is_known = issubclass(cls, known) or cls.__module__.startswith("pydantic.") or library_class(cls) is not None
    return is_open or can_mirror(cls) or is_known


def is_held_as_text(cls: type) -> bool:
    """Matching pydantic's URL and e-mail classes by module saves importing them."""
    return issubclass(cls, _KNOWN_AS_TEXT) or any(base.__module__ == "pydantic.networks" for base in cls.__mro__)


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
        self.is_regular = self.is_json = True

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

    def require_room(self, items: int) -> None:
        if self.size + SLOT_BYTES * items > self.limit:
            self.overflow()

    def overflow(self) -> None:
        raise Exhausted("memory", f"a value is larger than the {self.limit:,} bytes that are left")

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self.is_json &= kind in _JSON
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

    def at_once(self, values: Column, depth: int) -> Column | None:
        """Copies of all the values; or None, and then nothing has been counted."""
        if not self.is_regular or depth + columns.DEEPEST >= MAX_DEPTH:
            return None
        copies: Column = []
        size = 0
        try:
            for batch in columns.batches(values):
                copier = _ColumnCopier(self.room() - size)
                copies += copier.copy(batch, 0)
                size += copier.size
                self.is_json &= copier.is_json
        except Exception:
            self.is_regular = False  # Trying again at each level would multiply the work.
            return None
        self.grow_at_once(size)
        return copies

    def room(self) -> int:
        return self.limit - self.size

    def grow_at_once(self, size: int) -> None:
        self.grow(size)

    def entries(self, source: dict[Any, Any], depth: int, step: str = "[{!r:.40}]") -> dict[Any, Any]:
        size = _CONTAINER_BYTES + SLOT_BYTES * len(source)
        if self.size + size > self.limit:
            self.grow(size)
            size = 0
        copy = source.copy()
        if self.is_json:
            self.is_json = {str}.issuperset(map(type, copy)) and "$" not in copy
        if len(copy) >= columns.WIDE and (both := self.at_once([*copy, *copy.values()], depth)):
            self.size += size
            return dict(zip(both[: len(copy)], both[len(copy) :], strict=True))
        plain_keys = True
        try:
            for key, item in copy.items():
                kind = type(item)
                if kind is str:
                    size += len(item)
                elif kind is int:
                    size += item.bit_length() >> 3
                elif kind not in _JSON_SMALL:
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
        self.size += _CONTAINER_BYTES
        if isinstance(source, list | tuple) and type(source) in (list, tuple) and len(source) >= columns.SHORTEST:
            self.require_room(len(source))
            if copies := self.at_once(list(source), depth):
                self.grow(SLOT_BYTES * len(copies))
                return copies
        copy: list[Any] = []
        try:
            for item in source:
                self.size += SLOT_BYTES
                if self.size > self.limit:
                    self.overflow()
                copy.append(self.copy(item, depth))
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
        if _has_fields(kind):
            return self.record(value, depth)
        if kind not in _STANDARD and (name := library_class(kind)):
            return self.copy(as_plain(value, name, self.require_room), depth - 1)
        if (leaf := plain_leaf(value)) is not None:
            self.size += sys.getsizeof(leaf)
            return leaf
        if isinstance(value, tuple):
            return tuple(self.items(value, depth))
        if isinstance(value, AnySet):
            return kind(self.items(value, depth))
        if isinstance(value, set | frozenset):
            return (PlanSet if isinstance(value, set) else PlanFrozenSet)(in_order(self.items(value, depth)))
        if isinstance(value, Mapping):
            self.grow(SLOT_BYTES * len(value))
            return self.entries(dict(value), depth)
        if isinstance(value, Sequence | Set | ValuesView | Iterator | DictView):
            return self.items(value, depth)
        raise _Refused(f"a plan cannot hold a `{kind.__name__}`; {advice_for(kind)}")

    def record(self, value: Any, depth: int) -> Any:
        cls: Any = type(value) if isinstance(value, Declared) else mirror(type(value))
        if isinstance(value, tuple):
            return new_row(cls, self.items(value, depth))
        fields, given = _fields_of(value, cls)
        return new_record(cls, self.entries(fields, depth, ".{:.40}"), given)


def _has_fields(kind: type) -> bool:
    return issubclass(kind, Declared) or "__stand_in__" in vars(kind) or can_mirror(kind)


def _fields_of(value: Any, cls: type[Record]) -> tuple[dict[str, Any], frozenset[str]]:
    """The fields that a plan may see, and the names of those that were set explicitly."""
    if isinstance(value, Record):
        return value.__dict__, value.__given__
    if not isinstance(value, BaseModel):
        return {name: getattr(value, name) for name in cls.__shape__.fields if hasattr(value, name)}, frozenset()
    held = value.__dict__
    fields = {name: held[name] for name in cls.__shape__.fields if name in held}
    if value.__pydantic_extra__:
        fields |= {name: item for name, item in value.__pydantic_extra__.items() if name not in fields}
    return fields, frozenset(value.__pydantic_fields_set__)


class _ColumnCopier:
    """Makes the same copies as `_Adopter`, a column at a time. It uses nothing up, so it may give up at any point.

    It looks only at containers that it has already copied, which no thread of the host can change.
    """

    def __init__(self, room: int) -> None:
        self.size = 0
        self.room = room
        self.is_json = True

    def grow(self, size: int) -> None:
        self.size += size
        if self.size > self.room:
            raise Irregular

    def copy(self, values: Column, depth: int) -> Column:
        if depth >= columns.DEEPEST:
            raise Irregular
        return columns.grouped(values, type, partial(self.alike, depth + 1))

    def alike(self, depth: int, kind: Any, values: Column) -> Column:
        self.is_json &= kind in _JSON
        if kind is str or kind is bytes:
            self.grow(sum(map(len, values)))
        elif kind is int:
            self.grow(sum(map(int.bit_length, values)) >> 3)
        elif kind is dict:  # Rows of one length tend to have the same keys.
            return columns.grouped(values, len, lambda _, rows: self.dicts(rows, depth))
        elif kind is list or kind is tuple:
            return self.sequences(kind, values, depth)
        elif kind not in _SMALL:
            return self.others(kind, values, depth)
        return values

    def sequences(self, make: Callable[[Any], Any], values: Column, depth: int) -> Column:
        self.grow(_CONTAINER_BYTES * len(values) + SLOT_BYTES * sum(map(len, values)))
        rows = list(map(make, values))
        copies = columns.in_sequences(rows, partial(self.copy, depth=depth))
        return copies if copies is rows or make is list else list(map(make, copies))

    def dicts(self, values: Column, depth: int, only: tuple[str, ...] | None = None) -> Column:
        """With `only`, each must have just those keys, in that order."""
        self.grow(_CONTAINER_BYTES * len(values) + SLOT_BYTES * sum(map(len, values)))
        rows = list(map(dict.copy, values))
        keys, times = columns.text_keys(rows)
        if only is not None and (tuple(keys), times) != (only, len(rows)):
            raise Irregular
        self.is_json &= "$" not in keys
        self.grow(times * sum(map(len, keys)))
        return columns.in_dicts(rows, keys, partial(self.copy, depth=depth))

    def others(self, kind: Any, values: Column, depth: int) -> Column:
        if issubclass(kind, Enum) and not issubclass(kind, list | dict | set | bytearray):
            return values
        if kind is set or kind is frozenset:
            members = map(in_order, self.sequences(list, values, depth))
            return list(map(PlanSet if kind is set else PlanFrozenSet, members))
        if issubclass(kind, Enum | Opaque | Iterator) or is_ours(kind):
            raise Irregular
        if _has_fields(kind):
            return self.records(kind, values, depth)
        if library_class(kind) or not (issubclass(kind, _LEAVES) or is_held_as_text(kind)):
            raise Irregular
        if kind is not Decimal and not (kind is datetime and _SMALL.issuperset(map(type, map(_zone, values)))):
            values = list(map(plain_leaf, values))
        self.grow(sum(map(methodcaller("__sizeof__"), values)))
        return values

    def records(self, kind: Any, values: Column, depth: int) -> Column:
        cls = kind if issubclass(kind, Declared) else mirror(kind)
        if issubclass(kind, tuple):
            return self.sequences(partial(tuple.__new__, cls), values, depth)
        names, only = cls.__shape__.names, None
        given: Iterable[frozenset[str]] = repeat(frozenset())
        if not issubclass(kind, BaseModel | Record):
            fields = columns.as_dicts({name: list(map(attrgetter(name), values)) for name in names}, len(values))
        elif issubclass(kind, Record) or any(map(attrgetter("__pydantic_extra__"), values)):
            fields, given = map(list, zip(*map(_fields_of, values, repeat(cls)), strict=True))
        else:
            fields, only = list(map(vars, values)), names
            given = _frozen(list(map(attrgetter("__pydantic_fields_set__"), values)))
        return list(map(new_record, repeat(cls), self.dicts(fields, depth, only), given))


_zone = attrgetter("tzinfo")


def _frozen(sets: list[set[str]]) -> Iterable[frozenset[str]]:
    """Equal sets share one copy, which would otherwise be larger than the record that it belongs to."""
    if sets.count(sets[0]) == len(sets):
        return repeat(frozenset(sets[0]))
    copies = list(map(frozenset, sets))
    return map(dict[frozenset[str], frozenset[str]]().setdefault, copies, copies)


class _Cloner(_Adopter):
    """Keeps the types that only plans have, and never advances an iterator."""

    def overflow(self) -> None:
        charge(size=self.size, steps=min(self.size // 8, _CHARGE_EVERY))
        self.size = 0

    def room(self) -> int:
        return _CLONED_AT_ONCE

    def grow_at_once(self, size: int) -> None:
        charge(size=size, steps=size // 8)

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
        if kind is DefaultDict or isinstance(value, Iterator) or (can_mirror(kind) and is_ours(kind)):
            raise _Refused(f"a `{kind.__name__}` cannot be copied")
        return super().other(value, depth)


def is_ours(kind: type) -> bool:
    """Functions, tools and modules are dataclasses of the interpreter, whose fields a plan must not get."""
    return kind.__module__.startswith("bactrian.interpreter.")


def plain_leaf(value: Any) -> Any:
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
    return str.__str__(str(value)) if is_held_as_text(type(value)) else None


def _plain_zone(value: datetime | time) -> Any:
    if type(value.tzinfo) in _SMALL:
        return value.tzinfo
    offset = value.utcoffset()
    return None if offset is None else timezone(plain_leaf(offset))


def in_order(members: list[Any]) -> list[Any]:
    """An order that depends on the members alone."""
    if set(map(type, members)) in ({int}, {str}):
        return sorted(members)
    return sorted(members, key=lambda member: (type(member).__name__, repr(member)))
