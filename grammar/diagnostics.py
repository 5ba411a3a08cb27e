"""The one way that a problem in a plan or a policy is reported."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnostic:
    """A message, the place it is about, and how to mend it.

    Lines and columns count characters from 1, and `end_column` is exclusive. Line 0 means no place.
    """

    message: str
    line: int = 0
    column: int = 0
    end_column: int = 0
    source_line: str = ""
    help: str | None = None
    file: str | None = None
    severity: Literal["error", "warning"] = "error"
