"""How the bounds on a value follow from those on the values that it is made from. None of it looks at syntax."""

from collections.abc import Iterable, Sequence
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.forecast.estimates import NO_READS, UNKNOWN, Read, Reads, Sketch
from bactrian.interpreter.library.entry import Entry, Module
from bactrian.interpreter.monitor import joins_everything
from bactrian.interpreter.values.records import Declared

_PATH_LENGTH = 6


def of_member(value: object) -> Sketch:
    return Sketch(value=value if isinstance(value, Entry | Module | type) else UNKNOWN)


def most_of(sketches: Iterable[Sketch]) -> Reads:
    return NO_READS.union(*[sketch.most for sketch in sketches])


def whole_of(sketches: Iterable[Sketch]) -> Reads:
    return NO_READS.union(*[sketch.whole for sketch in sketches])


def derived(*inputs: Sketch) -> Sketch:
    """A value that surely joins the references of its inputs, and may join all that is in them."""
    return Sketch(most_of(inputs), NO_READS.union(*[sketch.least for sketch in inputs]))


def item_of(iterable: Sketch) -> Sketch:
    """It may be a key, which lacks the label of `[*]`. That is only counted once a field of it is read."""
    part = iterable.part and iterable.part._replace(path=(*iterable.part.path, None))
    return Sketch(iterable.most, iterable.least | iterable.each, part=part)


def step_into(found: Sketch, part: Read | None, key: str | None) -> Sketch:
    """Add what is declared one step further into a result. An index into an `_item` may be into a key's text."""
    if part is None or len(part.path) >= _PATH_LENGTH or (key is None and part not in found.least):
        return found
    part = part._replace(path=(*part.path, key))
    return found._replace(least=found.least | {part}, part=part)


def joined_by(callee: Any, positional: Sequence[Sketch], arguments: Sequence[Sketch]) -> Reads:
    """What the result of a library function surely takes from its arguments."""
    if isinstance(callee, type) and not issubclass(callee, Declared):
        callee = library.constructor(callee)
    if not isinstance(callee, Entry) or callee.prints:
        return NO_READS
    if not joins_everything(callee):
        return positional[0].least if len(positional) == 1 else NO_READS
    return whole_of(arguments)
