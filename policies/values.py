"""How a policy reads and compares values, be they a host's or a plan's."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, fields, is_dataclass
from datetime import date, time
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from bactrian.grammar.policy_nodes import Steps
from bactrian.interpreter.values.records import Record, Row, field_names
from bactrian.policies.matchers import one_spelling

_ATOMS = frozenset({str, int, float, bool, type(None)})
_LONGEST_KEY = 16_384
_WRITTEN_AS_TEXT = frozenset({"NameEmail", "_BaseUrl", "AnyUrl", "Url", "UUID"})


class Unevaluable(Exception):
    """A condition has no answer for these values. The message holds none of them."""


def plain(value: Any) -> Any:
    """An enum's value, the text of a path or URL, or else the value itself."""
    if type(value) in _ATOMS or type(value) is list:
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, PurePath):
        return value.as_posix()
    return str(value) if any(base.__name__ in _WRITTEN_AS_TEXT for base in type(value).__mro__) else value


def is_collection(value: Any) -> bool:
    # A pydantic model iterates over its fields, but is one value.
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes | bytearray)
        and not hasattr(type(value), "model_fields")
    )


def flatten(value: Any) -> list[Any]:
    """The members of nested collections, without None. A dict gives its keys, and a single value itself."""
    if type(value) is str:
        return [value]
    if value is None:
        return []
    if type(value) is not list:
        value = plain(value)
        if not is_collection(value):
            return [value]
    members = []
    for member in value:
        if type(member) is str:
            members.append(member)
        elif member is not None:
            members += flatten(member)
    return members


def row_fields(value: Any) -> tuple[str, ...]:
    """The names of a named tuple's items, and none for any other value."""
    if not isinstance(value, tuple):
        return ()
    return field_names(type(value)) if isinstance(value, Row) else getattr(value, "_fields", ())


def reach(value: Any, steps: Steps) -> Any:
    """The part at a path: None where it is missing, and a list where the path has `[*]`."""
    for index, step in enumerate(steps):
        if step is None:
            if not is_collection(value):
                return None
            members = value.values() if isinstance(value, Mapping) else value
            return [reach(member, steps[index + 1 :]) for member in members]
        if type(value) is dict or isinstance(value, Mapping):
            value = value.get(step)
        elif step in getattr(value, "__dict__", ()):
            value = vars(value)[step]
        elif step in (names := row_fields(value)):
            value = value[names.index(step)]
        elif step in getattr(type(value), "__dataclass_fields__", ()):
            value = getattr(value, step)
        else:
            value = (getattr(value, "model_extra", None) or {}).get(step)
    return value


def exact(value: Any) -> Hashable:
    """A key that is equal only for values of one class that a tool could not tell apart."""
    kind: type = type(value)
    if kind in (str, int, bool, bytes) or value is None:
        return (kind, value)
    if kind is dict:
        return (kind, frozenset(zip(map(exact, value), map(exact, value.values()), strict=True)))
    if kind is list:
        return (kind, tuple(map(exact, value)))
    if isinstance(value, Enum):
        return (kind, value)
    if isinstance(value, (float, complex, Decimal, date, time)):
        return (kind, repr(value))  # `==` overlooks the sign of zero, trailing zeros and time zones
    if isinstance(text := plain(value), str):
        return (kind, str.__str__(text))
    if isinstance(value, Mapping):
        return (kind, frozenset((exact(key), exact(member)) for key, member in value.items()))
    if isinstance(value, Set):
        return (kind, frozenset(map(exact, value)))
    if isinstance(value, Sequence):
        return (kind, tuple(map(exact, value)))
    if isinstance(value, BaseModel):
        return (kind, exact([vars(value), value.model_extra, value.__pydantic_private__]))
    if is_dataclass(kind):
        return (kind, exact([getattr(value, field.name, None) for field in fields(kind)]))
    if isinstance(value, Record | Secret | SecretStr | SecretBytes):
        return (kind, exact(vars(value)))
    return (kind, value) if isinstance(value, Hashable) else object()


def comparable(value: Any) -> Hashable:
    """The key by which `==` and `in` compare. Every spelling of a mail address has one."""
    value = value if type(value) is str else plain(value)
    return _text_key(one_spelling(value)) if isinstance(value, str) else _as_written(value)


@dataclass(frozen=True, slots=True)
class LongText:
    """Stands for one by its hash, since `returned` keeps its keys for as long as the run."""

    kind: type
    digest: bytes


def _text_key(text: str | bytes) -> Hashable:
    if len(text) <= _LONGEST_KEY:
        return text
    if isinstance(text, bytes):
        return LongText(bytes, sha256(text).digest())
    return LongText(str, sha256(text.encode(errors="surrogatepass")).digest())


def _as_written(value: Any) -> Hashable:
    """A key for the value as a policy would write it: `True` is not 1, though 1.0 is."""
    value = plain(value)
    if isinstance(value, str | bytes):
        return _text_key(value)
    if isinstance(value, bool):
        return (bool, value)
    if isinstance(value, float):
        return Decimal(repr(value))
    if isinstance(value, Mapping):
        return (dict, frozenset((_as_written(key), _as_written(member)) for key, member in value.items()))
    if is_collection(value):
        return (list, tuple(map(_as_written, value)))
    if hasattr(type(value), "model_fields") or not isinstance(value, Hashable):
        names = getattr(value, "__dict__", None) or getattr(value, "__dataclass_fields__", None)
        if names is None:
            return object()
        held = {name: getattr(value, name) for name in names} | (getattr(value, "model_extra", None) or {})
        return (type(value).__name__, _as_written(held))
    return value


def reader(member: Any) -> str | None:
    """The name under which a member of an audience is listed in labels, if it can name anyone."""
    if isinstance(member, str):
        return one_spelling(member) or None
    return str(member) if type(member) is int and member.bit_length() < 200 else None


def reader_set(audience: Any) -> frozenset[str]:
    members = flatten(audience)
    try:
        text = "".join(members)
    except TypeError:
        text = ""
    # Lower-case text with no display name has one spelling already, and most audiences are just that.
    if text.islower() and "<" not in text and " " not in text and "" not in members:
        return frozenset(members)
    return frozenset(filter(None, map(reader, members)))


def number(value: Any) -> Decimal:
    """A finite number as its writer meant it, so that 0.1 and 0.2 make 0.3."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        raise Unevaluable("a value is not a number")
    result = Decimal(repr(value)) if isinstance(value, float) else Decimal(value)
    if not result.is_finite():
        raise Unevaluable("a number is not finite")
    return result


def amount(value: Any) -> Decimal:
    """What a value, or a list of them, adds to a total."""
    parts = [number(member) for member in flatten(value)]
    if any(part < 0 for part in parts):
        raise Unevaluable("an amount is negative")
    return sum(parts, Decimal(0))


def show_path(steps: Steps) -> str:
    return "".join("[*]" if step is None else f".{quote(step)}" for step in steps)


def quote(name: str) -> str:
    """A name as a policy must spell it."""
    return name if name.isidentifier() else f"`{name}`"
