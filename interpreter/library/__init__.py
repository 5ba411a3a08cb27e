"""The functions, methods and modules that plans may use, as tables that know nothing of labels."""

import ast
from collections.abc import Iterator, Mapping

from bactrian.interpreter.library import (
    containers,
    dates,
    iteration,
    json_text,
    lookup,
    numbers,
    prelude,
    regex,
    schemas,
    text,
)
from bactrian.interpreter.library.entry import Entry, Method, Module
from bactrian.interpreter.library.lookup import attribute, constructor, method_of, methods_named, property_of
from bactrian.interpreter.library.operators import OPERATORS

__all__ = [
    "ATTRIBUTES",
    "BUILTINS",
    "METHODS",
    "MODULES",
    "all_entries",
    "attribute",
    "constructor",
    "entries_named",
    "imported",
    "method_of",
    "methods_named",
    "property_of",
    "takes_every_item",
]

for _area in (prelude, text, numbers, containers, dates, iteration, json_text, regex, schemas):
    lookup.register(_area)

BUILTINS: Mapping[str, object] = {
    **lookup.PRELUDE,
    **{name: lookup.MODULES["typing"].members[name] for name in ("Literal", "Optional")},
}
MODULES: Mapping[str, Module] = lookup.MODULES
METHODS: Mapping[type, Mapping[str, Entry]] = lookup.METHODS

_MEMBERS: list[Mapping[str, object]] = [
    *METHODS.values(),
    *lookup.CLASS_MEMBERS.values(),
    *lookup.STATIC_MEMBERS.values(),
]
_IMPORTED = [module.members for module in MODULES.values()]

ATTRIBUTES: frozenset[str] = frozenset().union(*_MEMBERS, *_IMPORTED, *lookup.PROPERTIES.values())
"""Every name that may follow a dot, but for fields and the members of enums."""

_NAMED: dict[str, tuple[Entry, ...]] = {}
for _members in _MEMBERS:
    for _name, _member in _members.items():
        if isinstance(_member, Entry):
            _NAMED[_name] = (*_NAMED.get(_name, ()), _member)


def entries_named(name: str) -> tuple[Entry, ...]:
    """Every method and class member that `something.name` could be."""
    return _NAMED.get(name, ())


_TAKING_EVERY_ITEM = {
    *("dict", "frozenset", "list", "max", "min", "set", "sorted", "sum", "tuple", "str.join", "collections.Counter"),
    *("math.fsum", "math.prod", "statistics.fmean", "statistics.mean", "statistics.median"),
}


def takes_every_item(callee: object) -> bool:
    """Whether it goes through an iterator to its end, once it has begun, unless it fails. `any` does not."""
    entry = callee.entry if isinstance(callee, Method) else constructor(callee) if isinstance(callee, type) else callee
    return isinstance(entry, Entry) and entry.name in _TAKING_EVERY_ITEM


def imported(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> object:
    """What an import that has passed the check binds to this name."""
    if isinstance(node, ast.ImportFrom):
        return MODULES[node.module or ""].members[alias.name]
    return MODULES[alias.name if alias.asname else alias.name.partition(".")[0]]


def all_entries() -> Iterator[Entry]:
    """Each row of each table, once."""
    members = [
        *BUILTINS.values(),
        *lookup.TYPES.values(),
        *lookup.CONSTRUCTORS.values(),
        *OPERATORS,
        *(member for table in (*_MEMBERS, *_IMPORTED) for member in table.values()),
    ]
    return iter(dict.fromkeys(member for member in members if isinstance(member, Entry)))
