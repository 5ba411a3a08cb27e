"""The `itertools`, `functools` and `operator` modules."""

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from enum import Enum
from typing import Any

from bactrian.interpreter.library.bounds import SLOT, SMALL, foresee, items_size, listing_cost, reserve
from bactrian.interpreter.library.entry import Entry, Result, Shares
from bactrian.interpreter.library.lookup import attribute, method_of
from bactrian.interpreter.library.operators import BINARY, COMPARE, GET_ITEM, UNARY
from bactrian.interpreter.library.tables import Members, module, rows, table
from bactrian.interpreter.services import current

_TEE_SIZE = 1024
_MAX_CAPTURED = 64


def _groupby(iterable: Iterable[Any], key: Callable[[Any], Any] | None = None) -> Iterator[Any]:
    wrap = current.get().iterator

    def expose(value: Any, group: Iterator[Any]) -> tuple[Any, Iterator[Any]]:
        return value, wrap(group, "itertools._grouper")

    return itertools.starmap(expose, itertools.groupby(iterable, key))


def _tee(iterable: Iterable[Any], n: int = 2, /) -> Iterator[Iterator[Any]]:
    """An iterator where CPython gives a tuple, as every `LAZY` result is; it unpacks the same."""
    reserve(operator.index(n) * _TEE_SIZE)
    foresee(n * 100)
    return iter([current.get().iterator(branch, "itertools._tee") for branch in itertools.tee(iterable, n)])


def _product_cost(*pools: object, repeat: int = 1) -> int:
    return listing_cost(*pools) + 3 * SLOT * len(pools) * repeat


def _selection_cost(iterable: object, r: int | None = None) -> int:
    return 3 * items_size(iterable) + 3 * SLOT * (r or 0)


def _batched(iterable: Iterable[Any], n: int) -> Iterator[tuple[Any, ...]]:
    """As in Python 3.12."""
    if operator.index(n) < 1:
        raise ValueError("n must be at least one")
    reserve(min(items_size(iterable), n * (SLOT + 80)))
    items = iter(iterable)
    return iter(lambda: tuple(itertools.islice(items, n)), ())


def _captured(name: str, *values: object) -> None:
    """Nothing looks inside an entry for labels or sizes, so it may hold only a few small, frozen values."""
    if len(values) > _MAX_CAPTURED:
        raise TypeError(f"{name}() takes at most {_MAX_CAPTURED} arguments")
    for value in values:
        if not isinstance(value, str | bytes | int | float | date | None) and not _is_plain_member(value):
            raise TypeError(f"{name}() cannot hold a {type(value).__name__!r}; use a lambda")
        if isinstance(value, str | bytes) and len(value) > SMALL:
            raise TypeError(f"{name}() cannot hold so long a text; use a lambda")


def _is_plain_member(value: object) -> bool:
    return isinstance(value, Enum) and isinstance(value.value, str | int | float)


def _getter(name: str, read: Callable[[Any, Any], Any], keys: tuple[Any, ...]) -> Entry:
    if not keys:
        raise TypeError(f"{name} expected 1 argument, got 0")
    _captured(name, *keys)

    def run(value: Any, /) -> Any:
        return read(value, keys[0]) if len(keys) == 1 else tuple([read(value, key) for key in keys])

    return Entry(f"operator.{name}()", run, Result.PART, bound=keys)


def _itemgetter(*keys: Any) -> Entry:
    return _getter("itemgetter", GET_ITEM.run, keys)


def _attrgetter(*paths: str) -> Entry:
    if not all(isinstance(path, str) for path in paths):
        raise TypeError("attribute name must be a string")
    return _getter("attrgetter", lambda value, path: functools.reduce(attribute, path.split("."), value), paths)


def _methodcaller(name: str, /, *arguments: Any, **keywords: Any) -> Entry:
    if not isinstance(name, str):
        raise TypeError("method name must be a string")
    _captured("methodcaller", name, *arguments, *keywords, *keywords.values())

    def run(value: Any, /) -> Any:
        entry = method_of(value, name)
        if entry is None:
            attribute(value, name)
        if entry is None or entry.mutates or entry.calls or entry.result is Result.LAZY:
            raise TypeError(f"methodcaller() cannot call {name!r}; use a lambda")
        if entry.cost:
            reserve(entry.cost(value, *arguments, **keywords))
        return entry.run(value, *arguments, **keywords)

    return Entry("operator.methodcaller()", run, Result.PART, bound=(name, arguments, tuple(keywords.items())))


def _itertools(names: str, **columns: Any) -> list[Entry]:
    return rows(itertools, names, Result.LAZY, **columns)


TYPES = {itertools.chain: Entry("itertools.chain", itertools.chain, Result.LAZY, shares=Shares.ITEMS)}

STATIC_MEMBERS: Members = {itertools.chain: table(*rows(itertools.chain, "from_iterable", Result.LAZY))}

MODULES = {
    **module(
        "itertools",
        *_itertools("compress count cycle zip_longest"),
        *_itertools("islice pairwise", shares=Shares.ITEMS),
        *_itertools("repeat", shares=Shares.ARGUMENT),
        *_itertools("dropwhile filterfalse starmap takewhile", shares=Shares.ITEMS, calls=(0,)),
        *_itertools("accumulate", calls=(1, "func")),
        *_itertools("combinations combinations_with_replacement permutations", cost=_selection_cost),
        *_itertools("product", cost=_product_cost),
        Entry("itertools.batched", _batched, Result.LAZY),
        Entry("itertools.groupby", _groupby, Result.LAZY, calls=(1, "key"), nests=True),
        Entry("itertools.tee", _tee, Result.LAZY, nests=True),
        chain=itertools.chain,
    ),
    **module("functools", *rows(functools, "reduce", Result.PART, calls=(0,))),
    **module(
        "operator",
        *BINARY.values(),
        *UNARY.values(),
        *(entry for kind, entry in COMPARE.items() if kind not in (ast.In, ast.NotIn)),
        GET_ITEM,
        *rows(operator, "abs contains countOf index indexOf truth", Result.FROZEN),
        Entry("operator.attrgetter", _attrgetter, Result.FROZEN),
        Entry("operator.itemgetter", _itemgetter, Result.FROZEN),
        Entry("operator.methodcaller", _methodcaller, Result.FROZEN),
    ),
}
