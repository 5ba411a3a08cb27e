"""Keeps the defaults that validation fills into an argument, so that a replay gives the tool the same ones.

A default that is new each time, such as an id, can lie at any depth. The places that hold one are numbered in the
order of a walk, which depends only on what the plan passed. The call's decision stores their values by number. A
replay validates the argument as before, then puts the stored values in those places.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter

from bactrian.interpreter.values.defaults import varying_fields
from bactrian.interpreter.values.from_host import plain_leaf
from bactrian.interpreter.values.to_host import ATOMS, clone, export, is_plain
from bactrian.journal.fingerprints import fingerprint
from bactrian.tools.annotations import fields_of


def filled_defaults(value: Any) -> dict[int, Any]:
    """As plan values. What a plan could not hold, such as a secret, stays out of the journal."""
    found: dict[int, Any] = {}
    for number, (holder, name) in enumerate(() if is_plain(value) else _places(value)):
        with suppress(TypeError):
            found[number] = clone(getattr(holder, name))
    return found


def restore_defaults(value: Any, stored: Mapping[int, Any]) -> None:
    for number, (holder, name) in enumerate(list(_places(value))):
        if number in stored:
            first = revived(stored[number], getattr(holder, name), fields_of(type(holder)).get(name, Any))
            if name in (private := getattr(holder, "__pydantic_private__", None) or {}):
                private[name] = first
            else:
                object.__setattr__(holder, name, first)


def revived(stored: Any, fresh: Any, annotation: Any) -> Any:
    """The host value that was stored, given another from the same factory."""
    with suppress(TypeError):
        if fingerprint(clone(fresh)) == fingerprint(stored):
            return fresh
    if type(stored) in ATOMS and (stored is None or type(stored) is type(fresh)):
        return stored
    # A factory's value need not be of the annotated type, and a plan holds a `UUID` or a path as text.
    is_leaf = type(fresh) not in ATOMS and plain_leaf(fresh) is not None
    return export(stored, TypeAdapter(type(fresh) if is_leaf else annotation).validate_python)


def _places(value: Any) -> Iterator[tuple[Any, str]]:
    parts: Any = ()
    if isinstance(value, BaseModel) or (is_dataclass(value) and not isinstance(value, type)):
        if isinstance(value, BaseModel):
            held, given = dict(iter(value)), value.model_fields_set
        else:  # It does not say which fields were given, and to restore one that was changes nothing.
            held, given = {each.name: getattr(value, each.name, None) for each in fields(value)}, set()
        filled = [name for name in varying_fields(type(value)) if name not in given and hasattr(value, name)]
        yield from ((value, name) for name in filled)
        parts = [part for name, part in held.items() if name not in filled]
    elif isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, list | tuple | deque):
        parts = value
    for part in parts:
        if type(part) not in ATOMS:
            yield from _places(part)
