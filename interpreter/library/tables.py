"""The shapes of the library's tables, and helpers that fill them.

Each area of the library exports some of these, and `lookup` merges them:

- `MODULES`: what a plan may import, by name.
- `METHODS`: by class and name; `run` takes the receiver first. Subclasses inherit.
- `CLASS_MEMBERS`: by class and name; a constant, or an entry whose `run` takes the class first. Subclasses inherit.
- `STATIC_MEMBERS`: the same, but `run` takes no class.
- `CONSTRUCTORS`: by base class; `run` takes the class being called first. Subclasses inherit.
- `TYPES`: how one exact class is called; `run` takes no class.
- `PROPERTIES`: by class and name, a function that reads a frozen value. Subclasses inherit.
- `PRELUDE`: names that need no import.

Record fields, the fields of named tuples and the members of an enum class need no rows.
"""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from bactrian.interpreter.library.entry import Entry, Module, Result

Methods = Mapping[type, Mapping[str, Entry]]
Members = Mapping[type, Mapping[str, object]]
Properties = Mapping[type, Mapping[str, Callable[[Any], object]]]


def rows(owner: Any, names: str, result: Result, *, prefix: str | None = None, **columns: Any) -> list[Entry]:
    """Entries that point straight at the functions of a class or module."""
    prefix = f"{owner.__name__}." if prefix is None else prefix
    return [Entry(prefix + name, getattr(owner, name), result, **columns) for name in names.split()]


def table(*entries: Entry) -> dict[str, Entry]:
    """Entries by the last part of their names."""
    return {entry.name.rpartition(".")[2]: entry for entry in entries}


def module(name: str, *entries: Entry, **constants: object) -> dict[str, Module]:
    return {name: Module(name, {**table(*entries), **constants})}


def constants(owner: Any, names: str) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names.split()}


def properties(names: str) -> dict[str, Callable[[Any], object]]:
    """Readers for attributes that are safe to take as they are."""
    return {name: attrgetter(name) for name in names.split()}
