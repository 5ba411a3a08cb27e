"""Copies values across the border between the host and a plan. Nothing mutable is ever on both sides."""

import builtins
import copy
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from itertools import chain, compress, repeat
from math import isfinite
from operator import is_
from types import NoneType
from typing import Any, get_type_hints

import pydantic
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from bactrian.interpreter.values import columns
from bactrian.interpreter.values.columns import Column, Irregular
from bactrian.interpreter.values.defaults import as_first_made
from bactrian.interpreter.values.from_host import (
    ATOMS,
    MAX_DEPTH,
    SLOT_BYTES,
    adopt,
    charge,
    clone,
    in_order,
    is_ours,
    plain_leaf,
)
from bactrian.interpreter.values.mappings import DictView
from bactrian.interpreter.values.records import (
    Declared,
    Keyed,
    Model,
    Record,
    Row,
    can_mirror,
    match_args,
    mirror,
)
from bactrian.interpreter.values.sets import AnySet, PlanSet

__all__ = ["ATOMS", "adopt", "charge", "clone", "export", "to_json"]

ERROR_BYTES = 300
"""What pydantic keeps for one item that fails validation."""
_MAX_EXPONENT = 4300
_TABLE_DEPTH = 4
"""Down to here a long list is first tried as a table. Trying at every level would multiply the work."""


def export(value: Any, validate: Callable[[Any], Any] | None = None) -> Any:
    """A copy of a plan value made of host values, in which the host's classes are validated anew.

    `validate` converts the copy while its sets still have the plan's order. The caller has checked the size.
    """
    exporter = _Exporter(checked=True)
    made = exporter.copy(value, 0)
    if validate is not None:
        made = validate(made)
    return settle(made) if exporter.made_sets else made


def _unchanging(kind: Any, column: Column) -> Column:
    if kind not in ATOMS and not issubclass(kind, Enum):
        raise Irregular
    return column


def is_plain(value: Any, *, as_json: bool = False) -> bool:
    """True only for lists and dictionaries of leaves. With `as_json`, only for those that `to_json` leaves alone."""
    with suppress(Irregular):
        return bool(columns.copied([value], _already_json if as_json else _unchanging))
    return False


def deep_copy(value: Any) -> Any:
    """Of a host value."""
    with suppress(Irregular):
        return columns.copied([value], _unchanging)[0]
    return copy.deepcopy(value)


def _is_table(value: Any, depth: int) -> bool:
    return type(value) is list and len(value) >= columns.SHORTEST and depth <= _TABLE_DEPTH


def within_reach(value: Any) -> Any:
    """Refuse a short `Decimal` that pydantic would need minutes, which no limit can interrupt, to make an `int` of."""
    if type(value) is Decimal and abs(value.adjusted()) > _MAX_EXPONENT:
        raise ValueError(f"the exponent of a decimal can be at most {_MAX_EXPONENT}")
    return value


def export_for_dump(value: Any) -> Any:
    """As `export`, but no validator runs and sets keep their order."""
    return _Exporter(checked=False).copy(value, 0)


_ORDERED = {
    real: type(real.__name__, (real,), {"__iter__": lambda self: iter(self.order)}) for real in (set, frozenset)
}
"""Sets for pydantic to read: a list that it made from a real one would differ from process to process."""


class _Exporter:
    def __init__(self, *, checked: bool) -> None:
        self.checked = checked
        self.made_sets = False
        self._items = 0

    def _allow_for_errors(self, items: int) -> None:
        """The host's validators cannot be stopped midway, so there must be room for every item to fail."""
        self._items += items
        if self.checked and items:
            charge(size=ERROR_BYTES * self._items)

    def table(self, rows: Column) -> Column:
        def leaves(kind: Any, column: Column) -> Column:
            return list(map(within_reach, column)) if kind is Decimal else _unchanging(kind, column)

        copies = columns.copied(rows, leaves)
        self._allow_for_errors(len(rows) + _items_within(copies))
        return copies

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in ATOMS or isinstance(value, Enum):
            return within_reach(value) if kind is Decimal else value
        if depth >= MAX_DEPTH:
            raise TypeError(f"a `{kind.__name__}` contains itself or is nested more than {MAX_DEPTH} deep")
        if _is_table(value, depth):
            with suppress(Irregular):
                return self.table(value)
        depth += 1
        if isinstance(value, dict):
            return {
                key if type(key) is str else self.copy(key, depth): item
                if type(item) is str
                else self.copy(item, depth)
                for key, item in value.items()
            }
        if isinstance(value, Record):
            make = _validated if self.checked and kind.__shape__.build is None else _unvalidated
            return make(value, self.copy(value.__dict__, depth - 1))
        if not isinstance(value, list | tuple | AnySet | deque | DictView | range):
            raise TypeError(f"only data can leave a plan, and a `{kind.__name__}` is not data")
        if kind is range:
            charge(size=SLOT_BYTES * len(value), steps=len(value))
        self._allow_for_errors(len(value))
        items = [item if type(item) is str else self.copy(item, depth) for item in value]
        if isinstance(value, Row):
            return tuple.__new__(kind.__shape__.host or kind, items)
        if isinstance(value, AnySet):
            self.made_sets = True
            ordered = _ORDERED[set if kind is PlanSet else frozenset](items)
            ordered.order = items
            return ordered
        return tuple(items) if kind is tuple else items


def _items_within(values: Column) -> int:
    """How many items the lists among these values have, at every depth."""
    count = 0
    while values:
        lists, dicts = (list(compress(values, map(is_, map(type, values), repeat(kind)))) for kind in (list, dict))
        count += sum(map(len, lists))
        values = list(chain.from_iterable(chain(lists, map(dict.values, dicts))))
    return count


def settle(value: Any) -> Any:
    """Make the sets in an exported value real, and turn the iterators that pydantic makes into lists."""
    if type(value) in ATOMS or isinstance(value, Enum):
        return value
    if isinstance(value, Iterator):
        return list(map(settle, value))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(settle, value))
    if isinstance(value, set | frozenset):
        return (set if isinstance(value, set) else frozenset)(map(settle, value))
    if isinstance(value, list | deque):
        items = list(map(settle, value))
        value.clear()
        value.extend(items)
    elif isinstance(value, dict):
        for key in list(value):
            value[settle(key)] = settle(value.pop(key))
    elif can_mirror(type(value)):
        settle(getattr(value, "__pydantic_extra__", None))
        for name in mirror(type(value)).__shape__.fields:
            if hasattr(value, name):
                object.__setattr__(value, name, settle(getattr(value, name)))
    return value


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
        for name, info in host.__pydantic_fields__.items():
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
    declared = host.__pydantic_fields__
    extra = {name: fields.pop(name) for name in list(fields) if name not in declared}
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


def construct(cls: type[Declared], /, *arguments: Any, **keywords: Any) -> Any:
    """Call a stand-in. A class of the host does the work itself, validators and all, on copies of the arguments."""
    if build := cls.__shape__.build:
        return build(cls, *arguments, **keywords)
    host = host_class(cls)
    if issubclass(cls, Keyed):
        return dict(*arguments, **keywords)
    if private := [name for name in keywords if name.startswith("_")]:
        raise TypeError(f"{cls.__name__}() got an unexpected keyword argument {private[0]!r}")
    if issubclass(cls, Model) and not arguments and not host.__pydantic_root_model__:
        return validate_through_host(cls, keywords)
    with host_code():
        made = clone(export((arguments, keywords), lambda given: host(*given[0], **given[1])))
    return as_first_made(made, dict(zip(match_args(cls), arguments, strict=False)) | keywords)


def validate_through_host(cls: type[Declared], value: Any) -> Any:
    """An instance of a class of the host, from whatever pydantic accepts for it."""
    if isinstance(value, cls):
        return value
    with host_code():
        # A plan knows fields by name, whatever their aliases.
        made = clone(export(value, partial(adapter(host_class(cls)).validate_python, by_name=True)))
    return as_first_made(made, value)


_PRINTABLE_BITS = 14_000
"""CPython refuses to write more than 4,300 decimal digits."""
_TEXT = frozenset({str})
_WRAPPERS = 8
"""A value of the greatest depth is still shown inside the containers of an event or a document."""


def _spelled(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "base64:" + b64encode(data).decode()


def to_json(value: Any, depth: int = 0, spell: Callable[[bytes], str | bytes] = _spelled) -> Any:
    """A plan or host value as data that `json.dumps` accepts, for showing. What is not data shows as text.

    `spell` says what stands for bytes.
    """
    kind = type(value)
    if value is None or kind in (str, bool):
        return value
    if kind is int:
        return value if value.bit_length() <= _PRINTABLE_BITS else hex(value)
    if kind is float and isfinite(value):
        return value
    if kind in ATOMS:
        return _leaf_to_json(value, spell)
    if depth >= MAX_DEPTH + _WRAPPERS:
        raise TypeError(f"a `{kind.__name__}` contains itself or is nested more than {MAX_DEPTH} deep")
    if _is_table(value, depth):
        with suppress(Irregular):
            return columns.copied(value, partial(_leaves_to_json, spell))
    depth += 1
    if kind is dict and _TEXT.issuperset(map(type, value)):
        return {key: item if type(item) is str else to_json(item, depth, spell) for key, item in value.items()}
    if kind is list:
        return [item if type(item) is str else to_json(item, depth, spell) for item in value]
    if isinstance(value, Enum):
        return to_json(value.value, depth, spell)
    if isinstance(value, Record):
        return to_json(value.__dict__, depth - 1, spell)
    if isinstance(value, Row):
        return to_json(dict(zip(kind.__shape__.fields, value, strict=True)), depth - 1, spell)
    if isinstance(value, Mapping):
        pairs = [[to_json(key, depth, spell), to_json(item, depth, spell)] for key, item in value.items()]
        shown = {str(key): item for key, item in pairs}
        # Keys such as 1 and "1" would hide one another, and bytes that `spell` has kept must not turn into text.
        keeps_bytes = any(isinstance(key, bytes | list | dict) and key != to_json(key) for key, _ in pairs)
        return shown if len(shown) == len(value) and not keeps_bytes else pairs
    if can_mirror(kind) and not is_ours(kind):
        cls = mirror(kind)
        names = [*cls.__shape__.fields, *(getattr(value, "__pydantic_extra__", None) or ())]
        held = (
            dict(iter(value)) if isinstance(value, BaseModel) else {name: getattr(value, name, None) for name in names}
        )
        return to_json({name: held.get(name) for name in names}, depth - 1, spell)
    if isinstance(value, set | frozenset):
        return in_order([to_json(item, depth, spell) for item in value])
    if isinstance(value, list | tuple | AnySet | deque | DictView):
        return [to_json(item, depth, spell) for item in value]
    return _leaf_to_json(value, spell)


def _already_json(kind: Any, column: Column) -> Column:
    if not (
        kind in (str, bool, NoneType)
        or (kind is int and max(map(int.bit_length, column)) <= _PRINTABLE_BITS)
        or (kind is float and all(map(isfinite, column)))
    ):
        raise Irregular
    return column


def _leaves_to_json(spell: Callable[[bytes], str | bytes], kind: Any, column: Column) -> Column:
    with suppress(Irregular):
        return _already_json(kind, column)
    if kind is date or (kind is datetime and not any(each.tzinfo for each in column)):
        return list(map(kind.isoformat, column))
    return [to_json(each, _TABLE_DEPTH + columns.DEEPEST, spell) for each in _unchanging(kind, column)]


def given_as_json(value: Any) -> Any:
    """An input or an answer. Raises `TypeError` for one that is deeper than a plan could take."""
    return to_json(value, _WRAPPERS)


def _leaf_to_json(value: Any, spell: Callable[[bytes], str | bytes]) -> Any:
    match leaf := plain_leaf(value):
        case None:
            # The default `repr` holds an address, which differs from run to run.
            kind: Any = type(value)
            plain = kind.__repr__ is object.__repr__ or isinstance(value, Iterator)
            return f"<{kind.__name__}>" if plain else str(value)
        case float():
            return leaf if isfinite(leaf) else str(leaf)
        case bytes():
            return spell(leaf)
        case date() | time():
            return leaf.isoformat()
    return to_jsonable_python(leaf)
