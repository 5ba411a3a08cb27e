"""Names each module, function and class of the library by the way in which a plan reaches it, such as `json.loads`."""

from collections.abc import Iterator
from functools import cache
from types import NoneType
from typing import Any

from bactrian.interpreter.library import lookup
from bactrian.interpreter.library.entry import Entry, Module
from bactrian.interpreter.values.records import DataRecord


def path_of(value: object) -> str | None:
    return _paths().get(id(value))


def at_path(path: str) -> Any:
    """Raises `KeyError` if the library has no such thing."""
    return _objects()[path]


@cache
def _paths() -> dict[int, str]:
    return {id(value): path for path, value in reversed(_objects().items())}


@cache
def _objects() -> dict[str, object]:
    return {path: value for path, value in _reachable() if isinstance(value, type | Entry | Module)}


def _reachable() -> Iterator[tuple[str, object]]:
    yield from lookup.PRELUDE.items()
    for name, module in lookup.MODULES.items():
        yield f"import {name}", module
        yield from ((f"{name}.{member}", value) for member, value in module.members.items())
    for cls in (*lookup.TYPES, *lookup.METHODS, NoneType, DataRecord):
        yield f"class {cls.__name__}", cls
    for members in (lookup.METHODS, lookup.STATIC_MEMBERS):
        for cls, names in members.items():
            yield from ((f"class {cls.__name__}.{name}", lookup.attribute(cls, name)) for name in names)
