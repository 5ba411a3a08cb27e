"""The value that a run was asked for with `returns=`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bactrian.interpreter.labels import Label


@dataclass(frozen=True)
class Returned:
    data: Any = field(repr=False)
    """As plain JSON."""
    label: Label
    """Covers the value, and all that decided that it was this one."""
    _make: Callable[[], Any] = field(repr=False, compare=False)

    @cached_property
    def value(self) -> Any:
        """In the host's type, or as `data` if this process lacks its classes.

        A value that was stored is validated when it is first read, which raises `ValueError` if the type refuses it.
        """
        return self._make()
