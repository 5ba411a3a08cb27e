"""Finds the class of a stored record, row or enum member.

A journal names a class as `module:qualified name`, which is not enough. A factory makes many classes of one name, and
a module can be renamed between a pause and its resume. So only a class that *fits* the stored value is considered: it
has those fields, that many items, or that member with that value. These places are searched in turn:

1. the classes of the tool that the value came from: of the same module, and then of any;
2. the classes of all tools, of the same module;
3. the module itself, if it is loaded;
4. the classes of all tools, of any module;
5. the classes that this process has stored.

The first place with a class that fits decides. If it has several, the value is refused, and never guessed at.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any
from weakref import WeakKeyDictionary

from bactrian.interpreter.values.records import Declared, can_mirror, field_names, mirror

_stored: WeakKeyDictionary[type, str] = WeakKeyDictionary()


class UnknownClass(Exception):
    """A stored value is of a class that this process does not have."""


class AmbiguousClass(UnknownClass):
    """A stored value could be of several classes."""


def full_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def remember(cls: type) -> str:
    """Returns the name to store. A class made inside a function can be found again only by remembering it."""
    return _stored.get(cls) or _stored.setdefault(cls, full_name(cls))


def find(name: str, fits: Callable[[type], bool], classes: Mapping[str, type], tool: str | None) -> type:
    """Each key of `classes` is a tool's name, a space and one more word."""
    for place in _places(name, classes, tool):
        found = set(filter(fits, place))
        if len(found) == 1:
            return found.pop()
        if found:
            users = sorted({_tool_of(key) for key, cls in classes.items() if cls in found})
            where = f", in the tools {', '.join(users)}" if users else ""
            raise AmbiguousClass(f"the class `{name}` is ambiguous: {len(found)} of that name fit the value{where}")
    raise UnknownClass(name)


def find_class(name: str, stored: tuple[str, ...], classes: Mapping[str, type]) -> type:
    """For a class that was stored by itself, with its `outline`. It may have gained fields or members since."""
    try:
        return find(name, lambda cls: outline(cls) == stored, classes, None)
    except AmbiguousClass:
        raise
    except UnknownClass:
        return find(name, lambda cls: set(stored) <= set(outline(cls)), classes, None)


def _places(name: str, classes: Mapping[str, type], tool: str | None) -> Iterator[Iterable[type]]:
    module, _, path = name.partition(":")
    namesakes = {key: cls for key, cls in classes.items() if cls.__qualname__ == path}
    own = [cls for key, cls in namesakes.items() if _tool_of(key) == tool]
    yield [cls for cls in own if cls.__module__ == module]
    yield own
    yield [cls for cls in namesakes.values() if cls.__module__ == module]
    if module in sys.modules:
        yield _defined_in(sys.modules[module], path)
        yield _stored_as(name)
    yield namesakes.values()
    yield _stored_as(name)


def _tool_of(key: str) -> str:
    return key.rpartition(" ")[0]


def _defined_in(found: Any, path: str) -> list[type]:
    for part in path.split("."):
        found = vars(found).get(part) if hasattr(found, "__dict__") else None
    if isinstance(found, type) and issubclass(found, Enum | Declared):
        return [found]
    return [mirror(found)] if can_mirror(found) else []


def _stored_as(name: str) -> Iterable[type]:
    """A function may define its class anew at each call. Of those with the same fields or members, the last counts."""
    alive = [cls for reference in _stored.keyrefs() if (cls := reference()) and _stored.get(cls) == name]
    return {outline(cls): cls for cls in alive}.values()


def outline(cls: Any) -> tuple[str, ...]:
    return tuple(map(repr, cls)) if issubclass(cls, Enum) else field_names(cls)
