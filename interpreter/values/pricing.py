"""Validators that make a plan pay for work inside pydantic, which no limit can interrupt."""

import math
import re
from typing import Annotated, Any, get_args

import pydantic

from bactrian.interpreter.values.to_host import ERROR_BYTES, charge

_COUNTED = re.compile(r"([\w\].]?)\{[\s,]*(\d+)[\s,]*(\d*)")
_STATES_PER_STEP = 20


def pay_for_errors(item: Any, check: Any) -> Any:
    """pydantic keeps an error for each bad item, and aborts the process if they outgrow its memory."""
    try:
        return check(item)
    except pydantic.ValidationError as error:
        charge(steps=ERROR_BYTES * error.error_count())
        raise


class _Toll(pydantic.BeforeValidator):
    __slots__ = ()


def pay_for_matching(pattern: str) -> _Toll:
    """pydantic never backtracks, so at worst each character visits every state of the written-out pattern."""
    repeats = [(atom, max(int(least), int(most or 0), 1)) for atom, least, most in _COUNTED.findall(pattern)]
    # Repeats of one character stand side by side; any other may hold more repeats, so those multiply.
    longest = max((count for atom, count in repeats if atom), default=1)
    states = len(pattern) * longest * math.prod(count for atom, count in repeats if not atom)

    def pay(value: Any) -> Any:
        if isinstance(value, str | bytes):
            charge(steps=len(value) * states // _STATES_PER_STEP)
        return value

    return _Toll(pay)


def paying_first(annotated: Any) -> Any:
    """The same type with its tolls outermost: one between two constraints would change the order of their checks."""
    real, *notes = get_args(annotated)
    return Annotated[real, *sorted(notes, key=lambda note: isinstance(note, _Toll))]
