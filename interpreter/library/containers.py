"""Lists, tuples, ranges, dictionaries and sets, with the `collections`, `copy` and `heapq` modules."""

import heapq
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Sized
from functools import partial
from typing import Any

from bactrian.interpreter.library.bounds import PIECE, SLOT, check_clock, foresee, items_size, listing_cost, paced
from bactrian.interpreter.library.entry import Entry, Reads, Result, Shares
from bactrian.interpreter.library.tables import Members, Methods, Properties, module, properties, rows, table
from bactrian.interpreter.values.annotations import Form
from bactrian.interpreter.values.mappings import DefaultDict, DictView
from bactrian.interpreter.values.opaque import Callee
from bactrian.interpreter.values.records import Record, Row, new_record
from bactrian.interpreter.values.sets import PlanFrozenSet, PlanSet

_CHANGES: dict[str, Any] = {"mutates": True}
_MOVES: dict[str, Any] = {"mutates": True, "reads": Reads.SLOTS}
_ADDS: dict[str, Any] = {**_MOVES, "keeps": True}
_TAKES: dict[str, Any] = {**_MOVES, "shares": Shares.PICK}


def sorting_cost(items: Sized, /, **_: object) -> int:
    foresee(len(items) * len(items).bit_length() // 4)
    return 2 * SLOT * len(items)


def _extension_cost(receiver: object, items: object, /) -> int:
    return items_size(items)


def _hashing(name: str, function: Callable[..., Any], result: Result, sources: slice, **columns: Any) -> Entry:
    """An entry that hashes the items of the arguments at `sources`."""

    def run(*arguments: Any, **keywords: Any) -> Any:
        given = list(arguments)
        given[sources] = map(paced, given[sources])
        return function(*given, **keywords)

    def cost(*arguments: Any, **_: object) -> int:
        if len(arguments) > 2 and isinstance(arguments[0], Sized):
            foresee(len(arguments[0]) * len(arguments))
        size = 0
        for source in arguments[sources]:  # Others are already as large as their table, or hold few distinct items.
            size += 3 * items_size(source) if type(source) is range else 0
        return size

    return Entry(name, run, result, cost=cost, **columns)


def _builder(name: str, build: Callable[..., Any], shares: Shares = Shares.ANYTHING) -> Entry:
    return _hashing(name, build, Result.NEW, slice(1), shares=shares)


def _merging(cls: type, names: str, result: Result, **columns: Any) -> list[Entry]:
    return [_hashing(row.name, row.run, result, slice(1, None), **columns) for row in rows(cls, names, result)]


def _set_methods(cls: type) -> list[Entry]:
    return [
        *rows(cls, "copy", Result.NEW),
        *_merging(cls, "difference intersection symmetric_difference union", Result.NEW),
        *_merging(cls, "isdisjoint issubset issuperset", Result.FROZEN),
    ]


def _mapping_methods(cls: type) -> list[Entry]:
    return [
        *rows(cls, "clear", Result.FROZEN, **_MOVES),
        *rows(cls, "pop", Result.PART, shares=Shares.LOOKUP, **_MOVES),
        *rows(cls, "popitem", Result.PART, **_MOVES),
        *rows(cls, "setdefault", Result.PART, shares=Shares.LOOKUP, **_ADDS),
        *rows(cls, "copy", Result.NEW),
        *_merging(cls, "update", Result.FROZEN, **_MOVES),
    ]


def _view(kind: str) -> Entry:
    def run(mapping: dict[Any, Any], /) -> DictView:
        return DictView(mapping, kind)

    return Entry(f"dict.{kind}", run, Result.NEW, reads=Reads.TYPE)


def _default_dict(factory: Any = None, /, *sources: Any, **items: Any) -> DefaultDict:
    if not isinstance(factory, Callee | type | Form | None):
        raise TypeError("first argument must be callable or None")
    return DefaultDict(factory, *map(paced, sources), **items)


def _from_keys(cls: type[dict[Any, Any]]) -> dict[str, Entry]:
    return table(_builder(f"{cls.__name__}.fromkeys", cls.fromkeys))


def _most_common_cost(counter: Counter[Any], /, n: object = None) -> int:
    return sorting_cost(counter) + PIECE * len(counter)


def _ranking_cost(n: int, iterable: object, key: object = None) -> int:
    return items_size(iterable) + (sorting_cost(iterable) if isinstance(iterable, Sized) else 0)


def _copied(value: Any, copy_part: Callable[[Any], Any], seen: dict[int, Any]) -> Any:
    """Only containers and records are copied: the `copy` module would also duplicate the interpreter's objects."""
    if id(value) in seen:
        return seen[id(value)]
    if type(value) is tuple or isinstance(value, Row):
        return seen.setdefault(id(value), tuple.__new__(type(value), list(map(copy_part, value))))
    if isinstance(value, Record):
        record = seen[id(value)] = new_record(type(value), {}, value.__given__)
        vars(record).update({name: copy_part(part) for name, part in vars(value).items()})
        return record
    if not isinstance(value, list | deque | dict | PlanSet):
        return value
    clone = seen[id(value)] = value.copy()
    if isinstance(clone, dict):
        for key, part in list(clone.items()):
            clone[key] = copy_part(part)
    elif isinstance(clone, list | deque):
        clone.clear()
        clone.extend(map(copy_part, value))
    return clone


def _deep_copy(value: Any, seen: dict[int, Any]) -> Any:
    if len(seen) % 1024 == 1023:
        check_clock()
    return _copied(value, partial(_deep_copy, seen=seen), seen)


TYPES = {
    list: Entry("list", list, Result.NEW, shares=Shares.ITEMS, cost=listing_cost),
    tuple: Entry("tuple", tuple, Result.NEW, shares=Shares.ITEMS, cost=listing_cost),
    range: Entry("range", range, Result.FROZEN),
    slice: Entry("slice", slice, Result.NEW),
    dict: _builder("dict", dict, Shares.CONTENTS),
    PlanSet: _builder("set", PlanSet, Shares.ITEMS),
    PlanFrozenSet: _builder("frozenset", PlanFrozenSet, Shares.ITEMS),
    Counter: _builder("collections.Counter", Counter, Shares.CONTENTS),
    OrderedDict: _builder("collections.OrderedDict", OrderedDict),
    DefaultDict: Entry("collections.defaultdict", _default_dict, Result.NEW),
    deque: Entry("collections.deque", deque, Result.NEW, cost=listing_cost),
}

METHODS: Methods = {
    list: table(
        *rows(list, "append insert", Result.FROZEN, **_ADDS),
        *rows(list, "clear reverse", Result.FROZEN, **_MOVES),
        *rows(list, "extend", Result.FROZEN, cost=_extension_cost, **_MOVES),
        *rows(list, "pop", Result.PART, **_TAKES),
        *rows(list, "remove", Result.FROZEN, **_CHANGES),
        *rows(list, "sort", Result.FROZEN, calls=("key",), cost=sorting_cost, **_CHANGES),
        *rows(list, "copy", Result.NEW),
        *rows(list, "count index", Result.FROZEN),
    ),
    tuple: table(*rows(tuple, "count index", Result.FROZEN)),
    range: table(*rows(range, "count index", Result.FROZEN)),
    dict: table(
        *_mapping_methods(dict),
        *rows(dict, "get", Result.PART, reads=Reads.SLOTS, shares=Shares.LOOKUP),
        *map(_view, ("items", "keys", "values")),
    ),
    DictView: table(*_merging(DictView, "isdisjoint", Result.FROZEN)),
    DefaultDict: table(*rows(DefaultDict, "copy", Result.NEW)),
    OrderedDict: table(*_mapping_methods(OrderedDict), *rows(OrderedDict, "move_to_end", Result.FROZEN, **_MOVES)),
    Counter: table(
        *_merging(Counter, "subtract update", Result.FROZEN, **_CHANGES),
        *rows(Counter, "copy", Result.NEW),
        *rows(Counter, "most_common", Result.NEW, cost=_most_common_cost),
        *rows(Counter, "elements", Result.LAZY),
        *rows(Counter, "total", Result.FROZEN),
    ),
    PlanFrozenSet: table(*_set_methods(PlanFrozenSet)),
    PlanSet: table(
        *_set_methods(PlanSet),
        *rows(PlanSet, "add", Result.FROZEN, **_ADDS),
        *rows(PlanSet, "clear discard remove", Result.FROZEN, **_MOVES),
        *rows(PlanSet, "pop", Result.PART, **_TAKES),
        *_merging(PlanSet, "difference_update symmetric_difference_update update", Result.FROZEN, **_MOVES),
        *_merging(PlanSet, "intersection_update", Result.FROZEN, **_CHANGES),
    ),
    deque: table(
        *rows(deque, "append appendleft insert", Result.FROZEN, **_ADDS),
        *rows(deque, "clear reverse rotate", Result.FROZEN, **_MOVES),
        *rows(deque, "extend extendleft", Result.FROZEN, cost=_extension_cost, **_MOVES),
        *rows(deque, "pop popleft", Result.PART, **_TAKES),
        *rows(deque, "remove", Result.FROZEN, **_CHANGES),
        *rows(deque, "copy", Result.NEW),
        *rows(deque, "count index", Result.FROZEN),
    ),
}

STATIC_MEMBERS: Members = {cls: _from_keys(cls) for cls in (dict, OrderedDict, DefaultDict)}

PROPERTIES: Properties = {range: properties("start step stop"), deque: properties("maxlen")}

MODULES = {
    **module("collections", Counter=Counter, OrderedDict=OrderedDict, defaultdict=DefaultDict, deque=deque),
    **module(
        "copy",
        Entry("copy.copy", lambda x: _copied(x, lambda part: part, {}), Result.PART),
        Entry("copy.deepcopy", lambda x: _deep_copy(x, {}), Result.PART),
    ),
    **module(
        "heapq",
        *rows(heapq, "heapify heappush", Result.FROZEN, **_CHANGES),
        *rows(heapq, "heappop", Result.PART, **_CHANGES),
        *rows(heapq, "nlargest nsmallest", Result.NEW, calls=(2, "key"), cost=_ranking_cost),
    ),
}
