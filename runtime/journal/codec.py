"""Plan values as JSON text and back, exactly. Decoding runs no code of the host and imports nothing.

JSON's own types stand for themselves. Any other value is an object whose key `$` names its kind.
"""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from functools import partial, wraps
from itertools import repeat
from operator import attrgetter
from types import NoneType
from typing import Any, ParamSpec, TypeVar
from zoneinfo import ZoneInfo

import pydantic_core

from bactrian.interpreter.values import columns
from bactrian.interpreter.values.columns import Column, Irregular
from bactrian.interpreter.values.records import Record, Row, field_names, new_record, new_row
from bactrian.interpreter.values.sets import PlanFrozenSet, PlanSet
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal.class_names import AmbiguousClass, find, full_name, remember
from bactrian.journal.class_names import UnknownClass as UnknownClass

P = ParamSpec("P")
T = TypeVar("T")

_PLAIN = frozenset({str, int, float, bool, NoneType})
_TEXT = frozenset({str})
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": PlanSet, "frozenset": PlanFrozenSet}
_LEAVES: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "bytes": (bytes, lambda value: [b64encode(value).decode()], b64decode),
    "int": (int, lambda value: [hex(value)], partial(int, base=16)),
    "decimal": (Decimal, lambda value: [str(value)], Decimal),
    "complex": (complex, lambda value: [value.real, value.imag], complex),
    "date": (date, lambda value: [value.isoformat()], date.fromisoformat),
    "timedelta": (timedelta, lambda value: [value.days, value.seconds, value.microseconds], timedelta),
    "timezone": (timezone, lambda value: list(value.__getinitargs__()), timezone),
    "zone": (ZoneInfo, lambda value: [value.key], ZoneInfo),
    "ellipsis": (type(...), lambda value: [], lambda: ...),
    **{
        kind.__name__: (
            kind,
            lambda value: [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold],
            lambda text, zone, fold, kind=kind: kind.fromisoformat(text).replace(tzinfo=zone, fold=fold),
        )
        for kind in (datetime, time)
    },
}
_KINDS = {kind: name for name, kind in _COLLECTIONS.items()} | {leaf[0]: name for name, leaf in _LEAVES.items()}
_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")

_HOLE, _HOLE_TEXT = {"$": 0}, b'{"$":0}'
"""No value is written so: a tag's kind is a name, and inside a string the quotes would be escaped."""
_dumps = partial(json.dumps, separators=(",", ":"))

Describe = Callable[[Any], tuple[str, list[Any]] | None]
"""Gives the kind and the parts of a value that the codec does not know, or None to leave it to the codec."""


@dataclass(frozen=True, slots=True)
class Untagged:
    """Stands for a value that is known to need no tags, which saves looking through it."""

    value: Any


def _at_any_depth(function: Callable[P, T]) -> Callable[P, T]:
    """What could be written must be readable however little of the caller's stack is left. A new thread has all."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except RecursionError:
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(function, *arguments, **keywords).result()

    return call


@_at_any_depth
def encode(value: Any, describe: Describe | None = None) -> str:
    """The text is ASCII, which every database can hold."""
    tables: list[list[bytes]] = []
    try:
        text = _json(_tagged(value, describe, tables))
    except pydantic_core.PydanticSerializationError:
        return _encode_slowly(_tagged(value, describe))
    if tables:
        pieces, *rest = ([piece] for piece in text.split(_HOLE_TEXT))
        for table, after in zip(tables, rest, strict=True):
            pieces += table + after
        text = b"".join(pieces)
    return text.decode("ascii")


def _json(tagged: Any) -> bytes:
    text = pydantic_core.to_json(tagged, inf_nan_mode="constants")
    # Escaping takes twice as long, even where there is nothing to escape.
    return text if text.isascii() else pydantic_core.to_json(tagged, inf_nan_mode="constants", ensure_ascii=True)


def _table(rows: Column, describe: Describe | None) -> list[bytes]:
    """A long list's text, in pieces. The tags of each batch are freed at once, which spares the garbage collector."""
    pieces = []
    for batch in columns.batches(rows):
        pieces += [b",", _json(_all_tagged(batch, describe, 0))[1:-1]]
    return [b"[", *pieces[1:], b"]"]


def _encode_slowly(tagged: Any) -> str:
    """For what pydantic refuses: surrogates, and values that are very deep."""
    try:
        text = _dumps(tagged)
    except ValueError:
        text = _dumps(tagged := _long_numbers_tagged(tagged))
    # JSON would read two escaped surrogates in a row as one character.
    if "\\ud" in text and _SURROGATE_PAIR.search(raw := json.dumps(tagged, ensure_ascii=False)):
        return json.dumps({"$": "unescaped", "parts": [b64encode(raw.encode(errors="surrogatepass")).decode()]})
    return text


def _tagged(value: Any, describe: Describe | None, tables: list[list[bytes]] | None = None) -> Any:
    """The value as JSON can hold it. With `tables`, a long list is written there, and leaves a hole in its place."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is list:
        if _PLAIN.issuperset(map(type, value)):
            return value
        if tables is not None and len(value) >= columns.SHORTEST:
            with suppress(Irregular):
                tables.append(_table(value, describe))
                return _HOLE
        return list(map(_tagged, value, repeat(describe), repeat(tables)))
    if kind is dict and "$" not in value and _TEXT.issuperset(map(type, value)):
        if _PLAIN.issuperset(map(type, value.values())):
            return value
        if tables is not None and len(value) >= columns.WIDE:
            with suppress(Irregular):
                return dict(zip(value, _all_tagged(list(value.values()), describe, 0), strict=True))
        return {key: item if type(item) in _PLAIN else _tagged(item, describe, tables) for key, item in value.items()}
    if kind is Untagged:
        return value.value
    head, parts = _taken_apart(value, describe)
    return head | {"parts": _tagged(parts, describe, tables)}


def _taken_apart(value: Any, describe: Describe | None) -> tuple[dict[str, str], list[Any]]:
    kind = type(value)
    if kind is dict:
        return {"$": "dict"}, list(map(list, value.items()))
    if name := _KINDS.get(kind):
        return {"$": name}, _LEAVES[name][1](value) if name in _LEAVES else list(value)
    if describe and (described := describe(value)):
        return {"$": described[0]}, described[1]
    if isinstance(value, Record):
        return {"$": "record", "class": remember(kind)}, [value.__dict__, sorted(value.__given__)]
    if isinstance(value, Row):
        return {"$": "row", "class": remember(kind)}, list(value)
    if isinstance(value, Enum):
        return {"$": "enum", "class": remember(kind)}, [value.name, to_json(value.value)]
    raise TypeError(f"a `{kind.__name__}` cannot be stored")


def _long_numbers_tagged(tagged: Any) -> Any:
    """`json` refuses to write an integer of more than some hundreds or thousands of digits, as the host has chosen."""
    if type(tagged) is list:
        return list(map(_long_numbers_tagged, tagged))
    if type(tagged) is dict:
        return dict(zip(tagged, map(_long_numbers_tagged, tagged.values()), strict=True))
    return {"$": "int", "parts": [hex(tagged)]} if type(tagged) is int and tagged.bit_length() > 2_000 else tagged


def _all_tagged(values: Column, describe: Describe | None, depth: int) -> Column:
    """As `_tagged`, a column at a time."""
    if depth >= columns.DEEPEST:
        raise Irregular
    inner = partial(_all_tagged, describe=describe, depth=depth + 1)

    def alike(kind: Any, values: Column) -> Column:
        if kind in _PLAIN:
            return values
        if kind is list:
            return columns.in_sequences(values, inner)
        if kind is dict:
            return columns.grouped(values, len, dicts)
        name = _KINDS.get(kind)
        if name in _COLLECTIONS:
            return [{"$": name, "parts": parts} for parts in inner(list(map(list, values)))]
        if kind is date:  # pydantic writes dates and times as `isoformat` does, only sooner.
            return [{"$": name, "parts": (each,)} for each in values]
        if kind is datetime:
            if any(zones := list(map(attrgetter("tzinfo"), values))):
                zones, values = inner(zones), list(map(datetime.combine, values, map(datetime.time, values)))
            parts = zip(values, zones, map(attrgetter("fold"), values), strict=True)
            return [{"$": name, "parts": each} for each in parts]
        if kind is Decimal:
            return [{"$": name, "parts": (each,)} for each in map(str, values)]
        if describe and not name:  # It may depend on the order in which it meets the values.
            raise Irregular
        if issubclass(kind, Record | Row):
            name, cls = "record" if issubclass(kind, Record) else "row", remember(kind)
            return [{"$": name, "class": cls, "parts": parts} for parts in parts_of(kind, values)]
        # Enum members and time zones are a few objects, each met many times.
        once = {key: _tagged(value, describe) for key, value in dict(zip(map(id, values), values, strict=True)).items()}
        return list(map(once.__getitem__, map(id, values)))

    def dicts(_: int, rows: Column) -> Column:
        keys, _ = columns.text_keys(rows)
        if "$" in keys:
            raise Irregular
        return columns.in_dicts(rows, keys, inner, in_place=False)

    def parts_of(kind: type, values: Column) -> Iterable[Any]:
        if issubclass(kind, Row):
            return inner(list(map(list, values)))
        given = list(map(attrgetter("__given__"), values))
        in_order = {names: sorted(names) for names in set(given)}
        return zip(inner(list(map(vars, values))), map(in_order.__getitem__, given), strict=True)

    return columns.grouped(values, type, alike)


@_at_any_depth
def decode(
    text: str,
    classes: Mapping[str, type] | None = None,
    tool: str | None = None,
    makers: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """`classes` are the tools' types; without them, records come back as dictionaries, for showing.

    `tool` is where the value came from, which tells classes of one name apart. `makers` undo a `Describe`, by kind.
    """
    if '"$"' not in text:
        return _loads(text)
    known: dict[tuple[Any, ...], Any] = {}

    def class_of(name: str, fits: Callable[..., bool], *evidence: Any) -> Any:
        if (key := (name, fits, evidence)) not in known:
            known[key] = find(name, partial(fits, *evidence), classes or {}, tool)
        return known[key]

    def record_class(name: str, fields: tuple[str, ...]) -> Any:
        try:
            return class_of(name, _is_record_of, fields)
        except AmbiguousClass:
            raise
        except UnknownClass:  # A field may never have been set, or the class may have changed since.
            return class_of(name, _may_have_changed, name, fields)

    def revive(found: dict[str, Any]) -> Any:
        if "$" not in found:
            return found
        kind, parts = found["$"], found["parts"]
        if kind in _LEAVES:
            return _LEAVES[kind][2](*parts)
        if makers and kind in makers:
            return makers[kind](*parts)
        if kind == "unescaped":
            return decode(b64decode(parts[0]).decode(errors="surrogatepass"), classes, tool, makers)
        if classes is None:
            return _for_showing(kind, parts)
        if "class" not in found:
            return _COLLECTIONS.get(kind, dict)(parts)
        name = found["class"]
        if kind == "record":
            make: Callable[..., Any] = (makers or {}).get("host record", new_record)
            return make(record_class(name, tuple(parts[0])), parts[0], frozenset(parts[1]))
        if kind == "row":
            return new_row(class_of(name, _is_row_of, len(parts)), parts)
        if kind == "enum":
            cls = class_of(name, _is_member_of, parts[0], encode(parts[1]))
            return cls(parts[1]) if issubclass(cls, Flag) else cls[parts[0]]
        raise UnknownClass(name)

    return _loads(text, revive)


def _loads(text: str, revive: Callable[[Any], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_hook=revive)
    except ValueError as error:  # `int` refuses more digits than the host has chosen, and `Decimal` does not.
        if "int_max_str_digits" not in str(error):
            raise
    return json.loads(text, object_hook=revive, parse_int=lambda digits: int(Decimal(digits)))


def is_as_shown(text: str) -> bool:
    """Whether `to_json` would leave the decoded value of a short text as it is."""
    return '"$"' not in text and "NaN" not in text and "Infinity" not in text


def _for_showing(kind: str, parts: list[Any]) -> Any:
    if kind == "dict":
        shown = {str(to_json(key)): item for key, item in parts}
        return shown if len(shown) == len(parts) else parts
    return parts[0] if kind == "record" else parts[1] if kind == "enum" else parts


def _is_record_of(fields: tuple[str, ...], cls: Any) -> bool:
    """The record has each field of the class, and others only if the class allows them."""
    if not issubclass(cls, Record):
        return False
    declared = set(field_names(cls))
    is_open = getattr(cls.__shape__.host, "model_config", {}).get("extra") == "allow"
    return declared <= set(fields) if is_open else declared == set(fields)


def _may_have_changed(name: str, fields: tuple[str, ...], cls: Any) -> bool:
    """The class has other fields than the record, but the very name, or at least all that the record holds."""
    return issubclass(cls, Record) and (full_name(cls) == name or set(fields) <= set(field_names(cls)))


def _is_row_of(length: int, cls: Any) -> bool:
    return issubclass(cls, Row) and len(field_names(cls)) == length


def _is_member_of(name: str | None, value: str, cls: Any) -> bool:
    """`value` is encoded. A combination of flags has a name too, which spells out its parts."""
    if issubclass(cls, Flag):
        with suppress(ValueError, TypeError):
            return bool(cls(decode(value)).name == name)
        return False
    return issubclass(cls, Enum) and name in cls.__members__ and encode(to_json(cls[name].value)) == value
