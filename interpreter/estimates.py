"""What can be known of a value before a plan runs."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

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
