"""Tells whether two values are the same in every part and class, which neither `==` nor their JSON does."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from typing import Any

from bactrian.interpreter.values.from_host import ATOMS, plain_leaf
from bactrian.journal.events import digest


def _by_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def fingerprint(value: Any, name_class: Callable[[type], object] = _by_name) -> str:
    """By default it is the same in every process. With `id` for `name_class`, it tells classes of one name apart."""
    entered: set[int] = set()

    def spell(part: Any) -> str:
        kind = type(part)
        if kind is str:
            return repr(part)
        if kind in ATOMS:  # Their `repr` shows their class.
            return hex(part) if kind is int else repr(part)
        if isinstance(part, type):
            return f"<class {name_class(part)}>"
        if id(part) in entered:
            return "<cycle>"
        entered.add(id(part))
        inside = ",".join(contents(part))
        entered.remove(id(part))
        return f"<{name_class(kind)} {inside}>"

    def contents(part: Any) -> list[str]:
        if type(part) is dict:
            return sorted([f"{spell(key)}:{spell(item)}" for key, item in part.items()])
        if type(part) is list:
            return list(map(spell, part))
        if isinstance(part, Enum):
            return [spell(part.name), spell(part.value)]
        if isinstance(part, set | frozenset):
            return sorted(map(spell, part))
        if isinstance(part, list | tuple):
            return list(map(spell, part))
        if (leaf := plain_leaf(part)) is not None:
            return [spell(leaf)]
        # What a copy would be made from includes what is never shown: secrets and private attributes.
        with suppress(TypeError):
            return [spell(list(each) if isinstance(each, Iterator) else each) for each in part.__reduce_ex__(4)[1:]]
        return [hex(id(part))]

    return digest(spell(value))
