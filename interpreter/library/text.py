"""Strings and bytes."""

import string
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

from bactrian.interpreter.library.bounds import PIECE, SMALL, char_size, foresee, items_size, reserve
from bactrian.interpreter.library.entry import Entry, Result, Shares
from bactrian.interpreter.library.formatting import str_format, str_format_map
from bactrian.interpreter.library.tables import Members, Methods, constants, module, rows, table

# Other codecs are loaded from disk by name, and some are quadratic.
_ENCODINGS = frozenset(
    {"ascii", "usascii", "latin1", "iso88591", "cp1252", "windows1252", "utf8", "utf8sig"}
    | {f"utf{bits}{order}" for bits in (16, 32) for order in ("", "le", "be")}
)
_ERROR_HANDLERS = frozenset(
    {"strict", "ignore", "replace", "backslashreplace", "xmlcharrefreplace", "surrogateescape", "surrogatepass"}
)
_LINE_BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_SPACES = _LINE_BREAKS + " \t\x1f\xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _coded(convert: Callable[..., Any], first_keyword: str | None = None) -> Callable[..., Any]:
    """For a function of a value, an encoding and an error handler."""

    def run(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and not keywords:
            return convert(arguments[0])
        given = dict(zip(("value", "encoding", "errors"), arguments, strict=False), **keywords)
        encoding, errors = given.get("encoding"), given.get("errors")
        if isinstance(encoding, str) and encoding.lower().replace("-", "").replace("_", "") not in _ENCODINGS:
            raise LookupError(f"unknown encoding: {encoding}")
        if isinstance(errors, str) and errors not in _ERROR_HANDLERS:
            raise LookupError(f"unknown error handler name {errors!r}")
        value = given.get(first_keyword or "value", given.get("value"))
        if isinstance(value, str | bytes):
            reserve(len(value) * (16 if errors in ("backslashreplace", "xmlcharrefreplace") else 4))
        return convert(*arguments, **keywords)

    return run


def _bytes_cost(source: object = b"", *_: object, **__: object) -> int:
    return source if isinstance(source, int) else 0


def join(separator: Any, items: Iterable[Any], /) -> Any:
    if type(items) is not list:
        if not isinstance(items, Iterable):
            raise TypeError("can only join an iterable")
        reserve(items_size(items))
        items = list(items)
    try:
        size = len(separator) * len(items) + sum(map(len, items))
    except (TypeError, OverflowError):
        return separator.join(items)  # Fails before it allocates, and names the item at fault.
    if size > SMALL:
        reserve(size * char_size(separator, *items))
    return separator.join(items)


def _occurrences(text: Any, characters: str) -> int:
    return sum(text.count(c if isinstance(text, str) else ord(c) & 0xFF) for c in characters)


def _split_cost(text: Any, /, sep: Any = None, maxsplit: int = -1) -> int:
    if len(text) <= SMALL:
        return 0
    if maxsplit >= 0 and maxsplit <= SMALL:
        return maxsplit * PIECE
    pieces = min(_occurrences(text, _SPACES), len(text) // 2) if sep is None else text.count(sep)
    return len(text) + pieces * PIECE


def _reverse_split_cost(text: Any, /, sep: Any = None, maxsplit: int = -1) -> int:
    return _backward_cost(text, sep) + _split_cost(text, sep, maxsplit)


def _lines_cost(text: Any, /, keepends: object = False) -> int:
    return 0 if len(text) <= SMALL else len(text) + _occurrences(text, _LINE_BREAKS) * PIECE


def _backward_cost(text: Any, part: Any = None, /, *_: object) -> int:
    """Searching backwards, and stripping, may compare every character with every other."""
    if isinstance(part, (str, bytes)):
        foresee(len(text) * len(part) // 200)
    return 0


def _replace_cost(text: Any, old: Any, new: Any, /, count: int = -1) -> int:
    if len(text) * len(new) <= SMALL:
        return 0
    found = text.count(old)
    return (len(text) + len(new) * (found if count < 0 else min(found, count))) * char_size(text, new)


def _padding_cost(text: Any, width: int, fill: object = " ", /) -> int:
    return width * char_size(text, fill)


def _tabs_cost(text: Any, /, tabsize: int = 8) -> int:
    return (len(text) + _occurrences(text, "\t") * tabsize) * char_size(text)


def _translate_cost(text: str, mapping: Any, /) -> int:
    targets = mapping.values() if isinstance(mapping, dict) else mapping if isinstance(mapping, list | tuple) else ()
    texts = [target for target in targets if isinstance(target, str)]
    return len(text) * max(map(len, texts), default=1) * char_size(text, *texts)


def _case_cost(text: str, /) -> int:
    """Beyond ASCII, CPython works in a buffer of three wide characters for each one."""
    return 0 if text.isascii() else 12 * len(text)


def _shared_methods(cls: type) -> list[Entry]:
    return [
        *rows(cls, "count endswith find index partition removeprefix removesuffix startswith", Result.FROZEN),
        *rows(cls, "isalnum isalpha isascii isdigit islower isspace istitle isupper", Result.FROZEN),
        *rows(cls, "capitalize lower swapcase title upper", Result.FROZEN, cost=_case_cost if cls is str else None),
        *rows(cls, "lstrip rstrip strip rfind rindex rpartition", Result.FROZEN, cost=_backward_cost),
        *rows(cls, "center ljust rjust zfill", Result.FROZEN, cost=_padding_cost),
        *rows(cls, "expandtabs", Result.FROZEN, cost=_tabs_cost),
        *rows(cls, "replace", Result.FROZEN, cost=_replace_cost),
        *rows(cls, "split", Result.NEW, shares=Shares.NOTHING, cost=_split_cost),
        *rows(cls, "rsplit", Result.NEW, shares=Shares.NOTHING, cost=_reverse_split_cost),
        *rows(cls, "splitlines", Result.NEW, shares=Shares.NOTHING, cost=_lines_cost),
        Entry(f"{cls.__name__}.join", join, Result.FROZEN),
    ]


def _wrapping(wrap: Callable[..., Any]) -> Callable[..., Any]:
    def run(text: str, width: int = 70, **options: Any) -> Any:
        indents = [options.get(name, "") for name in ("initial_indent", "subsequent_indent")]
        if not all(isinstance(part, str) for part in (text, options.get("placeholder", ""), *indents)):
            raise TypeError("expected a string")
        if not all(isinstance(number, int) for number in (width, options.get("tabsize", 8))):
            raise TypeError("expected an integer")
        if any(indents) and max(map(len, indents)) >= width:  # CPython can loop for ever on these.
            raise ValueError("an indent must be shorter than the width")
        length = len(text) + text.count("\t") * max(0, options.get("tabsize", 8))
        longest_word = max(map(len, text.split()), default=0) if length < 1_000_000 else length
        foresee(length * (20 + longest_word // 10) + length * length // (1000 * max(1, width - max(map(len, indents)))))
        reserve(length * (PIECE + 4 * len(indents[1])))
        return wrap(text, width, **options)

    return run


def _indent(text: str, prefix: str) -> str:
    reserve(_lines_cost(text) * 2 + (_occurrences(text, _LINE_BREAKS) + 1) * len(prefix) * char_size(text, prefix))
    return textwrap.indent(text, prefix)


def _dedent_cost(text: str) -> int:
    foresee(20 * len(text))
    return _lines_cost(text)


def _capwords(s: str, sep: str | None = None) -> str:
    if not isinstance(s, str):
        raise TypeError("expected a string")
    reserve(2 * _split_cost(s, sep) + _case_cost(s))
    return string.capwords(s, sep)


TYPES = {
    str: Entry("str", _coded(str, "object"), Result.FROZEN),
    bytes: Entry("bytes", _coded(bytes, "source"), Result.FROZEN, cost=_bytes_cost),
}

METHODS: Methods = {
    str: table(
        *_shared_methods(str),
        *rows(str, "isdecimal isidentifier isnumeric isprintable", Result.FROZEN),
        *rows(str, "casefold", Result.FROZEN, cost=_case_cost),
        *rows(str, "translate", Result.FROZEN, cost=_translate_cost),
        Entry("str.encode", _coded(str.encode), Result.FROZEN),
        Entry("str.format", str_format, Result.FROZEN),
        Entry("str.format_map", str_format_map, Result.FROZEN),
    ),
    bytes: table(
        *_shared_methods(bytes),
        *rows(bytes, "hex translate", Result.FROZEN),
        Entry("bytes.decode", _coded(bytes.decode), Result.FROZEN),
    ),
}

STATIC_MEMBERS: Members = {
    str: table(*rows(str, "maketrans", Result.NEW)),
    bytes: table(*rows(bytes, "fromhex maketrans", Result.FROZEN)),
}

MODULES = {
    **module(
        "string",
        Entry("string.capwords", _capwords, Result.FROZEN),
        **constants(string, "ascii_letters ascii_lowercase ascii_uppercase digits hexdigits octdigits"),
        **constants(string, "printable punctuation whitespace"),
    ),
    **module(
        "textwrap",
        Entry("textwrap.wrap", _wrapping(textwrap.wrap), Result.NEW),
        Entry("textwrap.fill", _wrapping(textwrap.fill), Result.FROZEN),
        Entry("textwrap.shorten", _wrapping(textwrap.shorten), Result.FROZEN),
        Entry("textwrap.indent", _indent, Result.FROZEN),
        *rows(textwrap, "dedent", Result.FROZEN, cost=_dedent_cost),
    ),
}
