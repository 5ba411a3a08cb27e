"""Sets that iterate in insertion order, so that a run does not depend on the process's hash seed."""

import reprlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Self


class AnySet:
    """What `set` and `frozenset` have in common. The members are the keys of `members`."""

    __slots__ = ("members",)
    members: dict[Any, None]

    def __init__(self, *sources: Iterable[Any]) -> None:
        if len(sources) > 1:
            raise TypeError(f"{type(self).__name__} expected at most 1 argument, got {len(sources)}")
        self.members = dict.fromkeys(sources[0]) if sources else {}

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.members)

    def __contains__(self, item: object) -> bool:
        return _as_key(item) in self.members

    def __eq__(self, other: object) -> bool:
        return self.members.keys() == other.members.keys() if isinstance(other, AnySet) else NotImplemented

    def __le__(self, other: object) -> bool:
        return self.members.keys() <= other.members.keys() if isinstance(other, AnySet) else NotImplemented

    def __lt__(self, other: object) -> bool:
        return self.members.keys() < other.members.keys() if isinstance(other, AnySet) else NotImplemented

    def __ge__(self, other: object) -> bool:
        return self.members.keys() >= other.members.keys() if isinstance(other, AnySet) else NotImplemented

    def __gt__(self, other: object) -> bool:
        return self.members.keys() > other.members.keys() if isinstance(other, AnySet) else NotImplemented

    def __or__(self, other: object) -> Self:
        return self.union(other) if isinstance(other, AnySet) else NotImplemented

    def __and__(self, other: object) -> Self:
        return self.intersection(other) if isinstance(other, AnySet) else NotImplemented

    def __sub__(self, other: object) -> Self:
        return self.difference(other) if isinstance(other, AnySet) else NotImplemented

    def __xor__(self, other: object) -> Self:
        return self.symmetric_difference(other) if isinstance(other, AnySet) else NotImplemented

    def copy(self) -> Self:
        return type(self)(self.members)

    def union(self, *others: Iterable[Any]) -> Self:
        return type(self)(chain(self.members, *others))

    def intersection(self, *others: Iterable[Any]) -> Self:
        kept = list(self.members)
        for other in others:
            theirs = _members(other)
            # Of two equal members, such as 1 and True, CPython keeps the other's, unless that is the larger set.
            spelling = {} if isinstance(other, AnySet) and len(theirs) > len(kept) else {item: item for item in theirs}
            kept = [spelling.get(item, item) for item in kept if item in theirs]
        return type(self)(kept)

    def difference(self, *others: Iterable[Any]) -> Self:
        kept: Iterable[Any] = self.members
        for other in map(_members, others):
            kept = [item for item in kept if item not in other]
        return type(self)(kept)

    def symmetric_difference(self, other: Iterable[Any], /) -> Self:
        ours, theirs = self.members, _members(other)
        return type(self)([item for item in chain(ours, theirs) if (item in ours) != (item in theirs)])

    def issubset(self, other: Iterable[Any], /) -> bool:
        return self.members.keys() <= _members(other).keys()

    def issuperset(self, other: Iterable[Any], /) -> bool:
        return all(map(self.members.__contains__, other))

    def isdisjoint(self, other: Iterable[Any], /) -> bool:
        return not any(map(self.members.__contains__, other))


class PlanFrozenSet(AnySet):
    __slots__ = ()

    def __hash__(self) -> int:
        return hash(frozenset(self.members))

    @reprlib.recursive_repr("frozenset(...)")
    def __repr__(self) -> str:
        return f"frozenset({_braces(self)})" if self.members else "frozenset()"


class PlanSet(AnySet):
    """`members` stays the same dictionary for life, so that a loop over the set notices changes."""

    __slots__ = ()

    @reprlib.recursive_repr("set(...)")
    def __repr__(self) -> str:
        return _braces(self) if self.members else "set()"

    def __ior__(self, other: object) -> Self:
        if not isinstance(other, AnySet):
            return NotImplemented
        self.update(other)
        return self

    def __iand__(self, other: object) -> Self:
        if not isinstance(other, AnySet):
            return NotImplemented
        self.intersection_update(other)
        return self

    def __isub__(self, other: object) -> Self:
        if not isinstance(other, AnySet):
            return NotImplemented
        self.difference_update(other)
        return self

    def __ixor__(self, other: object) -> Self:
        if not isinstance(other, AnySet):
            return NotImplemented
        self.symmetric_difference_update(other)
        return self

    def add(self, item: Any, /) -> None:
        self.members[item] = None

    def discard(self, item: Any, /) -> None:
        key = _as_key(item)
        if key in self.members:  # Unlike `pop`, this hashes the key even when the set is empty.
            del self.members[key]

    def remove(self, item: Any, /) -> None:
        if item not in self:
            raise KeyError(item)
        self.discard(item)

    def pop(self) -> Any:
        if not self.members:
            raise KeyError("pop from an empty set")
        item = next(iter(self.members))
        del self.members[item]
        return item

    def clear(self) -> None:
        self.members.clear()

    def update(self, *others: Iterable[Any]) -> None:
        for other in others:
            for item in other:
                self.members[item] = None

    def intersection_update(self, *others: Iterable[Any]) -> None:
        kept = self.intersection(*others).members
        self.members.clear()
        self.members.update(kept)

    def difference_update(self, *others: Iterable[Any]) -> None:
        for other in others:
            for item in list(_members(other)):
                self.members.pop(item, None)

    def symmetric_difference_update(self, other: Iterable[Any], /) -> None:
        for item in list(_members(other)):
            if item in self.members:
                del self.members[item]
            else:
                self.members[item] = None


def _members(items: Iterable[Any]) -> dict[Any, None]:
    return items.members if isinstance(items, AnySet) else dict.fromkeys(items)


def _as_key(item: object) -> object:
    """As in CPython, a set may be looked up among frozen sets."""
    return PlanFrozenSet(item.members) if type(item) is PlanSet else item


def _braces(items: AnySet) -> str:
    return "{" + ", ".join(map(repr, items.members)) + "}"


for _class, _name in ((PlanSet, "set"), (PlanFrozenSet, "frozenset")):
    _class.__name__ = _class.__qualname__ = _name
    _class.__module__ = "builtins"
