"""What can be known of a value before a plan runs."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from bactrian.interpreter.labels import CLEAN, Label


class _Unknown(Enum):
    UNKNOWN = "unknown"


UNKNOWN = _Unknown.UNKNOWN


@dataclass(frozen=True, slots=True)
class Estimate:
    """Bounds on the label of a whole value, in every run: it covers `least`, and `most` covers it."""

    least: Label = CLEAN
    most: Label | None = None
    """None when there is no known bound."""
    value: Any = UNKNOWN
    """The value itself, when it is the same in every run."""


class Read(NamedTuple):
    """A part of a tool's result, or its exception. It stands for whatever label the policy gives that."""

    tool: str
    path: tuple[str | None, ...] = ()
    """Field names and keys, with None for any index."""
    failed: bool = False


Reads = frozenset[Read]
NO_READS: Reads = frozenset()
ANYTHING: Reads = frozenset({Read("<anything>")})
"""In an upper bound: all that the plan may have read by the time that the value is used."""
FOREIGN: Reads = frozenset({Read("<foreign>")})
"""In an upper bound: data of which the policy declares nothing, such as a value kept from an earlier turn."""


class Sketch(NamedTuple):
    """A value as the forecast sees it: bounds on its labels, in terms of reads."""

    most: Reads = NO_READS
    """Covers the whole value."""
    least: Reads = NO_READS
    """Surely on the reference, and so on all that is read through it."""
    inside: Reads = NO_READS
    """Surely on some part."""
    each: Reads = NO_READS
    """Surely on every item."""
    value: Any = UNKNOWN
    """A scalar, a list of scalars, a tool or a member of the library, when it is the same in every run."""
    part: Read | None = None
    """The part of a result that it is."""

    @property
    def whole(self) -> Reads:
        return self.least | self.inside

    def either(self, other: "Sketch | None") -> "Sketch":
        """What holds of a value that may be this one or the other."""
        if other is None or other is self:
            return self
        # Unlike `==`, this tells 1 from True.
        same = self.value is other.value or (self.value == other.value and repr(self.value) == repr(other.value))
        least = self.least & other.least
        return Sketch(
            self.most | other.most,
            least,
            (self.whole & other.whole) - least,
            self.each & other.each,
            self.value if same else UNKNOWN,
            self.part if self.part == other.part else None,
        )


OPAQUE = Sketch(ANYTHING)
"""A value of which nothing is known."""
