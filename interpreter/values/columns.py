"""Converts many alike values at once, so that the loops over them run in C.

A large value is nearly always a table: many rows of one type, in which each field has one type. A walk that visits one
value at a time makes several Python calls for each cell. These functions turn the walk on its side. They gather one
field of all rows into a list, a *column*, and hand it to a function that converts it with `map`, and that calls them
again if the cells are containers. The cost in Python then grows with the number of fields, not of rows.

A function that converts a column returns the very list that it was given if no value changes, which saves putting the
rows together again. It raises `Irregular` for what it does not know. Its caller then does the same work one value at a
time, which is also where every error is found and worded.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, repeat
from operator import setitem
from typing import Any

Column = list[Any]
Convert = Callable[[Column], Column]

SHORTEST = 12
"""Fewer values than this are quicker to visit one at a time."""
WIDE = 100
"""A dictionary with this many keys is taken for an index, whose values are alike, and not for a record."""
DEEPEST = 8
"""How many levels of containers are taken in columns. A value that contains itself grows wider at each level."""
_BATCH = 250
_MOST_CELLS = 1_000_000


class Irregular(Exception):
    """These values must be visited one at a time."""


def batches(values: Column) -> Iterator[Column]:
    """Slices whose columns stay in the processor's cache."""
    return (values[start : start + _BATCH] for start in range(0, len(values), _BATCH))


def grouped(values: Column, key: Callable[[Any], Any], convert: Callable[[Any, Column], Column]) -> Column:
    """Calls `convert` once for each key, such as a type, with the values that have it."""
    keys = set(map(key, values))
    if len(keys) == 1:
        return convert(keys.pop(), values)
    groups: dict[Any, Column] = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    converted = {each: convert(each, group) for each, group in groups.items()}
    if all(converted[each] is group for each, group in groups.items()):
        return values
    queues = {each: iter(group) for each, group in converted.items()}
    return list(map(next, map(queues.__getitem__, map(key, values))))


def in_sequences(rows: Column, convert: Convert) -> Column:
    """Converts the items of lists or tuples. If any changes, the rows come back as new lists."""
    items = list(chain.from_iterable(rows))
    if (converted := convert(items)) is items:
        return rows
    return list(map(list, map(islice, repeat(iter(converted)), map(len, rows))))


def text_keys(rows: Column) -> tuple[list[str], int]:
    """The keys of all these dictionaries in order, as a list and the number of times that it repeats."""
    keys = list(chain.from_iterable(rows))
    if not {str}.issuperset(map(type, keys)):
        raise Irregular
    first = list(rows[0])
    # No row has a key twice, so if the keys repeat like this, each row has just those of the first.
    is_table = len(keys) == len(first) * len(rows) and keys == first * len(rows)
    return (first, len(rows)) if is_table else (keys, 1)


def in_dicts(rows: Column, keys: list[str], convert: Convert, *, in_place: bool = True) -> Column:
    """Converts the values of dictionaries that have these `text_keys`."""
    cells = list(chain.from_iterable(map(dict.values, rows)))
    is_table = len(keys) < len(cells)
    result = rows
    for place, column in enumerate([cells[at :: len(keys)] for at in range(len(keys))] if is_table else [cells]):
        if (converted := convert(column)) is not column:
            if result is rows and not in_place:
                result = list(map(dict.copy, rows))
            owners = result if is_table else chain.from_iterable(map(repeat, result, map(len, result)))
            deque(map(setitem, owners, repeat(keys[place]) if is_table else keys, converted), maxlen=0)
    return result


def copied(values: Column, leaves: Callable[[Any, Column], Column], depth: int = 0) -> Column:
    """New lists and dictionaries at every level. `leaves` converts the columns of any other type."""
    if depth >= DEEPEST:
        raise Irregular
    inner = partial(copied, leaves=leaves, depth=depth + 1)

    def alike(kind: Any, column: Column) -> Column:
        if kind is not list and kind is not dict:
            return leaves(kind, column)
        copies: Column = []
        for batch in batches(column):
            if sum(map(len, batch)) > _MOST_CELLS:
                raise Irregular
            rows = list(map(kind.copy, batch))
            copies += in_sequences(rows, inner) if kind is list else in_dicts(rows, text_keys(rows)[0], inner)
        return copies

    return grouped(values, type, alike)


def as_dicts(columns: dict[str, Column], count: int) -> Column:
    """`count` dictionaries, each with one value from every column."""
    rows = list(map(dict.copy, repeat(dict.fromkeys(columns), count)))
    for key, column in columns.items():
        deque(map(setitem, rows, repeat(key), column), maxlen=0)
    return rows
