"""Labels: who could have written a value, who may read it, and where it came from."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

_TRAIL_LENGTH = 6
_JOINS_KEPT = 8
_NONE: frozenset[str] = frozenset()


class Label:
    """What is known about the data behind a value. Never changed once made.

    `origins` names the untrusted sources, `readers` is None for everyone (the user may always read), and
    `trail` is a bounded sample of the tool results behind the value. The trail explains and never decides.
    """

    __slots__ = ("_joins", "_last_join", "origins", "readers", "tags", "trail")

    def __init__(
        self,
        origins: frozenset[str] = _NONE,
        readers: frozenset[str] | None = None,
        tags: frozenset[str] = _NONE,
        trail: tuple[Source, ...] = (),
    ) -> None:
        self.origins = origins
        self.readers = readers
        self.tags = tags
        self.trail = trail
        self._last_join: tuple[Label | None, Any] = (None, None)
        self._joins: dict[Label, Label | None] | None = None

    @property
    def trusted(self) -> bool:
        return not self.origins

    @property
    def public(self) -> bool:
        return self.readers is None

    def covers(self, other: Label) -> bool:
        """Whether this label is at least as strict as `other` in origins, readers and tags."""
        return (
            other.origins <= self.origins
            and other.tags <= self.tags
            and (other.readers is None or (self.readers is not None and self.readers <= other.readers))
        )

    def __repr__(self) -> str:
        trust = f"untrusted({', '.join(sorted(self.origins))})" if self.origins else "trusted"
        readers = "public" if self.readers is None else f"{len(self.readers)} readers" if self.readers else "private"
        return f"<{', '.join([trust, readers, *(f'tag {tag!r}' for tag in sorted(self.tags))])}>"


CLEAN = Label()
"""Trusted and public: the label of what a plan itself says."""

Value = tuple[Any, Label]
"""A plain Python object, with the label of this reference to it."""


@dataclass(slots=True, eq=False)
class Source:
    """One part of one tool result, such as `search_emails[2].body`."""

    tool: str
    path: str
    line: int
    declared: Label
    """What the policy says of this part, without a trail."""
    inputs: Label = CLEAN
    """What the call was given; its trail leads further back."""
    author: str | None = None


def input_origin(name: str) -> str:
    """What stands for an input of the run, where a label or a source would name a tool."""
    return f"the input `{name}`"


def quoted(origin: str) -> str:
    """A tool's name or an input's origin, for use in a sentence."""
    return origin if origin.startswith("the input `") else f"`{origin}`"


class LabelTree(NamedTuple):
    """The labels of a tool result. A part that is not listed adds nothing to the containers around it."""

    label: Label
    parts: dict[Hashable, LabelTree] | None = None
    """By list index, dictionary key or field name."""


def join(first: Label, second: Label) -> Label:
    """The label of anything computed from both. The cost does not grow with a value's history."""
    if first is second or second is CLEAN:
        return first
    if first is CLEAN:
        return second
    # Loops join the same few labels again and again. None stands for `first`, which must not refer to itself.
    other, joined = first._last_join
    if other is second:
        return joined or first
    earlier = first._joins
    if earlier is not None and second in earlier:
        return earlier[second] or first
    if other is not None:
        first._joins = {**earlier, other: joined} if earlier and len(earlier) < _JOINS_KEPT else {other: joined}
    joined = _combine(first, second)
    first._last_join = (second, None if joined is first else joined)
    return joined


def join_all(labels: Iterable[Label]) -> Label:
    joined = CLEAN
    for label in dict.fromkeys(labels):
        joined = label if joined is CLEAN else join(joined, label)
    return joined


def _combine(first: Label, second: Label) -> Label:
    if first.covers(second) and len(first.trail) >= _TRAIL_LENGTH:
        return first
    added = tuple([source for source in second.trail if source not in first.trail])
    if not added and first.covers(second):
        return first
    trail = first.trail + added
    if len(trail) == len(second.trail) and second.covers(first):
        return second
    if first.readers is None or second.readers is None:
        readers = second.readers if first.readers is None else first.readers
    else:
        readers = first.readers & second.readers
    return Label(_union(first.origins, second.origins), readers, _union(first.tags, second.tags), _shorten(trail))


def _union(first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    return first if second <= first else first | second


def _shorten(trail: tuple[Source, ...]) -> tuple[Source, ...]:
    """Drop the sources that explain nothing new, then the oldest."""
    if len(trail) <= _TRAIL_LENGTH:
        return trail
    telling: list[Source] = []
    for source in trail:
        if not any(kept.declared.covers(source.declared) and kept.inputs.covers(source.inputs) for kept in telling):
            telling.append(source)
    spare = [source for source in trail if source not in telling]
    return tuple(telling[-_TRAIL_LENGTH:] + spare)[:_TRAIL_LENGTH]
