"""Gives a tool's result the type that its stub promises, where it came as a database or a web service gives it.

A converter is made once from the return annotation, and is None where there can be nothing to do. It changes no object
of the host. What cannot be converted is passed on as it is: the call has happened, and a plan may still make use of it.
"""

import copy
import dataclasses
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache, partial
from itertools import chain, repeat
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import is_typeddict

from bactrian.interpreter.values.data_libraries import as_plain, is_orm_instance, is_row, library_class
from bactrian.interpreter.values.records import Declared, can_mirror
from bactrian.interpreter.values.to_host import adapter
from bactrian.tools.annotations import bare, fields_of

_WRITTEN_AS_TEXT = (datetime, date, time, timedelta, Decimal)
_SCALARS = frozenset({str, int, float})


class Converter(NamedTuple):
    convert: Callable[[Any], Any]
    spares: Callable[[list[Any]], bool] = lambda values: False
    """Whether all of these values are right as they are. It answers for a whole column without a Python loop."""

    def __call__(self, value: Any) -> Any:
        return self.convert(value)


def converter(annotation: Any, within: tuple[Any, ...] = ()) -> Converter | None:
    """`within` are the classes and aliases around it. Where a type contains itself, the inner one is left alone."""
    annotation = bare(annotation)
    if annotation in within:
        return None
    if hasattr(annotation, "__value__"):
        return converter(annotation.__value__, (*within, annotation))
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    inner = partial(converter, within=within)
    if origin in (Union, UnionType):
        choices = [each for each in arguments if each is not NoneType]
        return inner(choices[0]) if len(choices) == 1 else None
    if origin in (dict, Mapping):
        each = inner(arguments[-1]) if arguments else None
        return Converter(partial(_as_mapping, each), partial(_spares_mappings, each))
    if origin is tuple and ... not in arguments:
        return Converter(partial(_as_tuple, parts)) if any(parts := list(map(inner, arguments))) else None
    if origin in (list, tuple, Sequence, Iterable, Iterator, Generator):
        each = inner(arguments[0]) if arguments else None
        return each and Converter(partial(_as_items, each), partial(_spares_items, each))
    if origin in _WRITTEN_AS_TEXT or (isinstance(origin, type) and issubclass(origin, Enum)):
        return Converter(partial(_as_leaf, origin), lambda values: _SCALARS.isdisjoint(map(type, values)))
    if origin is BaseModel or not can_mirror(origin):
        return None
    made = {name: converter(form, (*within, origin)) for name, form in fields_of(origin).items()}
    fields = {name: each for name, each in made.items() if each}
    if is_typeddict(origin):
        return Converter(partial(_as_typed_dict, tuple(made), fields), partial(_spares_typed_dicts, fields))
    return Converter(partial(_as_record, origin, fields), partial(_spares_records, origin, fields))


def _are(values: list[Any], *kinds: type) -> bool:
    return {NoneType, *kinds}.issuperset(map(type, values))


def _spares_items(each: Converter, values: list[Any]) -> bool:
    return _are(values, list, tuple) and each.spares(list(chain.from_iterable(filter(None, values))))


def _spares_mappings(each: Converter | None, values: list[Any]) -> bool:
    cells = chain.from_iterable(map(dict.values, filter(None, values)))
    return _are(values, dict) and (not each or each.spares(list(cells)))


def _spares_typed_dicts(fields: dict[str, Converter], values: list[Any]) -> bool:
    return _are(values, dict) and all(
        each.spares(list(map(dict.get, filter(None, values), repeat(name)))) for name, each in fields.items()
    )


def _spares_records(cls: type, fields: dict[str, Converter], values: list[Any]) -> bool:
    unchecked = fields if dataclasses.is_dataclass(cls) else {}
    return _are(values, cls) and all(
        each.spares(list(map(getattr, values, repeat(name), repeat(None)))) for name, each in unchecked.items()
    )


def _as_leaf(cls: type, value: Any) -> Any:
    """A number is not taken for a time, nor are digits, since their unit would be a guess."""
    if type(value) not in _SCALARS:
        return value
    with suppress(ValueError):
        if cls is Decimal or issubclass(cls, Enum) or (type(value) is str and not value.replace(".", "").isdigit()):
            return adapter(cls).validate_python(value)
    return value


def _as_items(each: Converter, value: Any) -> Any:
    if (name := library_class(type(value))) == "pandas.DataFrame":
        value = as_plain(value, name, lambda items: None)  # Its size is checked as the plan takes it.
    if type(value) in (list, tuple):
        return value if each.spares(value) else type(value)(map(each.convert, value))
    return map(each.convert, value) if isinstance(value, Iterator) else value


def _as_tuple(parts: list[Converter | None], value: Any) -> Any:
    if type(value) not in (list, tuple) or len(value) != len(parts):
        return value
    return type(value)(each(item) if each else item for each, item in zip(parts, value, strict=True))


def _as_mapping(each: Converter | None, value: Any) -> Any:
    value = _columns(value)
    if not each or not isinstance(value, Mapping) or _spares_mappings(each, [value]):
        return value
    return {key: each(item) for key, item in value.items()}


def _as_typed_dict(names: tuple[str, ...], fields: dict[str, Converter], value: Any) -> Any:
    if not isinstance(value := _columns(value, names), Mapping) or not fields:
        return value
    return {**value, **{name: each(value[name]) for name, each in fields.items() if name in value}}


def _as_record(cls: Any, fields: dict[str, Converter], value: Any) -> Any:
    if isinstance(value, cls):
        return _with_fields(fields, value) if fields and dataclasses.is_dataclass(cls) else value
    if isinstance(value, Declared):
        return value
    if isinstance(given := _columns(value, _field_names(cls)), Mapping):
        with suppress(Exception):  # The class's validators may raise anything.
            return adapter(cls).validate_python(_as_typed_dict((), fields, dict(given)), by_name=True)
    return value


def _with_fields(fields: dict[str, Converter], value: Any) -> Any:
    """Nothing checks the fields of a plain dataclass as it is made."""
    original = value
    for name, each in fields.items():
        held = getattr(value, name, None)
        if (converted := each(held)) is not held:
            value = copy.copy(value) if value is original else value
            object.__setattr__(value, name, converted)
    return value


@cache
def _field_names(cls: type) -> tuple[str, ...]:
    return tuple(fields_of(cls))


def _columns(value: Any, names: tuple[str, ...] = ()) -> Any:
    """A database's row by name. Of an ORM instance only `names` are read, which the tool's author chose to show."""
    if type(value) is dict:
        return value
    if is_row(type(value)):
        return dict(getattr(value, "_mapping", value))
    if names and is_orm_instance(type(value)):
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return value
