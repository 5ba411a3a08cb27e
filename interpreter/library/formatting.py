"""The three ways to format text. A short template can ask for a vast result, so each is sized first."""

import _string  # type: ignore[import-not-found]
import re
from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

from bactrian.interpreter.library.bounds import SMALL, char_size, check_clock, check_decimal, foresee, reserve
from bactrian.interpreter.library.lookup import attribute

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
_NUMBER = re.compile(r"\d+")
_LONG_NUMBER = re.compile(r"\d{3}")
_SIZES = r"[-+ #0]*+(\*|[0-9]*+)(?:\.(\*|[0-9]*+))?"
_POSITIONAL_FIELD = re.compile(f"%(?!%){_SIZES}|%%")
_KEYED_FIELD = re.compile(f"[%)]{_SIZES}")
_LONGEST_FLOAT = 320


def strftime_cost(moment: object, /, format: str) -> int:
    """CPython tries buffers of up to 512 wide characters for each character of the format."""
    return 2048 * len(format)


def is_harmless(spec: str) -> bool:
    """Whether text or a number stays short when formatted with this."""
    return len(spec) < 20 and not _LONG_NUMBER.search(spec)


def format_value(value: Any, spec: str = "", /) -> str:
    if spec and isinstance(spec, str):
        if isinstance(value, Decimal):
            check_decimal(value)
        if isinstance(value, (date, time)):
            reserve(strftime_cost(value, spec))
        elif len(spec) > 3:
            foresee(len(spec) * 10)
            # A width and a precision: any more numbers than these and a fill character are an error.
            reserve(4 * sum(map(_number, _NUMBER.findall(spec)[:3])))
    return format(value, spec)


def format_field(value: Any, conversion: int, spec: str) -> str:
    """One field of an f-string; `conversion` is as in `ast.FormattedValue`."""
    if conversion != -1:
        if conversion not in _CONVERSIONS:
            raise ValueError(f"Unknown conversion specifier {chr(conversion)}")
        value = _CONVERSIONS[conversion](value)
    return format_value(value, spec) if spec else format(value)


def _number(digits: str) -> int:
    """CPython refuses a size that does not fit a machine word before it allocates anything."""
    if len(digits) > 4000:
        return 1 << 62
    size = int(digits or 0)
    return size if size < 1 << 63 else 0


def percent(template: str | bytes, values: Any) -> Any:
    """`template % values`."""
    text = template if isinstance(template, str) else template.decode("latin-1")
    foresee(10 * (text.count("%") + text.count(")")))
    if isinstance(values, dict) and "%(" in text:
        given: Sequence[Any] = list(values.values())
        # One value may be named many times.
        size = text.count("%(") * max(map(_printed_length, given), default=0)
        fields = _KEYED_FIELD.finditer(text)
    else:
        given = values if isinstance(values, tuple) else (values,)
        size = 0
        fields = (_KEYED_FIELD if "%(" in text and not isinstance(values, tuple) else _POSITIONAL_FIELD).finditer(text)
    for value in given:
        check_decimal(value)
    unused = iter(given)
    for field in fields:
        if field[0] == "%%":
            continue
        for part in field.groups(""):
            width = next(unused, 0) if part == "*" else _number(part)
            size += abs(width) if isinstance(width, int) else 0
        size += _LONGEST_FLOAT if isinstance(next(unused, None), float) else 0
    reserve(4 * size)
    return template % values


def _printed_length(value: object) -> int:
    if isinstance(value, int):
        return value.bit_length() + 8
    return _LONGEST_FLOAT if isinstance(value, float) else len(ascii(value))


class _Formatter:
    """`str.format`, with attributes read from the allow-list and the result metered as it grows."""

    def __init__(self, positional: Sequence[Any] | None, named: Mapping[str, Any]) -> None:
        self.positional = positional
        self.named = named
        self.automatic: bool | None = None
        self.next_position = 0

    def render(self, template: str, depth: int = 2) -> str:
        if not depth:
            raise ValueError("Max string recursion exceeded")
        foresee(10 * (template.count("{") + template.count("}")))
        pieces: list[str] = []
        size = 0
        for literal, name, spec, conversion in _string.formatter_parser(template):
            pieces.append(literal)
            if name is None:
                continue
            value = self.resolve(name)
            if conversion:
                value = format_field(value, ord(conversion), "")
            piece = format_value(value, self.render(spec, depth - 1) if "{" in spec else spec)
            pieces.append(piece)
            size += len(piece) + 16
            if size > SMALL:
                reserve(2 * size)
                check_clock()
        if size > SMALL:
            reserve(size * char_size(*pieces))
        return "".join(pieces)

    def resolve(self, name: str) -> Any:
        foresee(10 * len(name))
        first, path = _string.formatter_field_name_split(name)
        value = self.named[first] if first and isinstance(first, str) else self.by_position(first)
        for is_attribute, key in path:
            if is_attribute:
                value = attribute(value, key)
            elif hasattr(type(value), "__getitem__"):  # A class is never subscripted here.
                value = value[key]
            else:
                raise TypeError(f"{type(value).__name__!r} object is not subscriptable")
        return value

    def by_position(self, position: int | str) -> Any:
        automatic = position == ""
        if self.automatic is None:
            self.automatic = automatic
        elif automatic and not self.automatic:
            raise ValueError("cannot switch from manual field specification to automatic field numbering")
        elif self.automatic and not automatic:
            raise ValueError("cannot switch from automatic field numbering to manual field specification")
        if self.positional is None:
            raise ValueError("Format string contains positional fields")
        if isinstance(position, str):
            position = self.next_position
            self.next_position += 1
        if position >= len(self.positional):
            raise IndexError(f"Replacement index {position} out of range for positional args tuple")
        return self.positional[position]


def str_format(template: str, /, *positional: Any, **named: Any) -> str:
    return _Formatter(positional, named).render(template)


def str_format_map(template: str, named: Any, /) -> str:
    return _Formatter(None, named).render(template)
