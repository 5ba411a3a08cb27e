"""Builders for the strings of plan.lark: escapes, f-strings and adjacent literals."""

import ast
import re
import sys
import unicodedata
from itertools import groupby
from typing import Any, cast

from bactrian.grammar.plan_tokens import Refusal, Token, place

_SIMPLE_ESCAPES = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}
_BYTE_ESCAPES = r"[0-7]{1,3}|x[0-9a-fA-F]{2}"
_TEXT_ESCAPES = _BYTE_ESCAPES + r"|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[^{}]*\}"
_IN_BYTES = re.compile(rf"\\({_BYTE_ESCAPES}|[^uUN])")
_IN_TEXT = re.compile(rf"\\({_TEXT_ESCAPES}|.)", re.DOTALL)
_IN_FSTRING = re.compile(rf"\\({_TEXT_ESCAPES}|[^}}])|\}}\}}")


def unescape(text: str, *, at: Token, in_fstring: bool = False, in_bytes: bool = False) -> str:
    """Replace backslash escapes, and in an f-string `}}`, which can only be told from the end of `\\N{...}` here."""

    if "\\" not in text and "}}" not in text:
        return text

    def replace(match: re.Match[str]) -> str:
        escape = match[1]
        if escape is None:
            return "}"
        if escape[0] in "01234567":
            return chr(int(escape, 8) & 0xFF if in_bytes else int(escape, 8))
        if escape[0] not in "xuUN":
            return _SIMPLE_ESCAPES.get(escape, match[0])
        try:
            # `ord` refuses a name that stands for several characters, as CPython does.
            return chr(ord(unicodedata.lookup(escape[2:-1])) if escape[0] == "N" else int(escape[1:], 16))
        except (KeyError, TypeError, ValueError, OverflowError):
            help = 'for a literal backslash write `\\\\`, or use a raw string such as r"..."'
            raise Refusal(f"invalid escape `\\{escape[:40]}`", at=at, help=help) from None

    return (_IN_FSTRING if in_fstring else _IN_BYTES if in_bytes else _IN_TEXT).sub(replace, text)


def strings(*literals: Token | ast.JoinedStr) -> ast.expr:
    if len(literals) == 1 and isinstance(literals[0], Token):
        return _constant(literals[0])
    pieces = [_constant(literal) if isinstance(literal, Token) else literal for literal in literals]
    if len({isinstance(piece, ast.Constant) and isinstance(piece.value, bytes) for piece in pieces}) > 1:
        raise Refusal("bytes and text literals cannot be joined", help="give both the prefix `b`, or neither")
    parts = [part for piece in pieces for part in (piece.values if isinstance(piece, ast.JoinedStr) else [piece])]
    if all(isinstance(literal, Token) for literal in literals):
        return _concatenate(cast("list[ast.Constant]", parts))
    whole = place(ast.JoinedStr(_merge_text(parts)), pieces[0], pieces[-1])
    if sys.version_info < (3, 12):
        _coarsen_places(whole, pieces)
    return whole


def fstring(_start: Token, *parts: ast.expr) -> ast.JoinedStr:
    return ast.JoinedStr(list(parts))


def fstring_text(token: Token) -> ast.Constant:
    return ast.Constant(token.text, None)


def field(value: ast.expr, echo: Token | None, conversion: Token | None, spec: ast.expr | None) -> ast.FormattedValue:
    default = ord("r") if echo and not spec else -1
    return ast.FormattedValue(value, ord(conversion.text) if conversion else default, spec)


def format_spec(*parts: ast.expr) -> ast.JoinedStr:
    return ast.JoinedStr(_merge_text(list(parts)))


def _constant(token: Token) -> ast.Constant:
    quoted = token.text.lstrip("rRbBuU")
    prefix = token.text[: -len(quoted)]
    text = quoted[3:-3] if quoted.startswith(quoted[0] * 3) else quoted[1:-1]
    is_bytes = "b" in prefix.lower()
    if is_bytes and not text.isascii():
        raise Refusal("a bytes literal can hold only ASCII characters", at=token, help='write "...".encode()')
    if "\\" in text and "r" not in prefix.lower():
        text = unescape(text, at=token, in_bytes=is_bytes)
    return place(ast.Constant(text.encode("latin-1") if is_bytes else text, "u" if prefix == "u" else None), token)


def _concatenate(constants: list[ast.Constant]) -> ast.Constant:
    if len(constants) == 1:
        return constants[0]
    values: list[Any] = [constant.value for constant in constants]
    return place(ast.Constant(values[0][:0].join(values), constants[0].kind), constants[0], constants[-1])


def _merge_text(parts: list[ast.expr]) -> list[ast.expr]:
    merged: list[ast.expr] = []
    for node_type, run in groupby(parts, type):
        if node_type is not ast.Constant:
            merged += run
        elif (text := _concatenate(cast("list[ast.Constant]", list(run)))).value:
            merged.append(text)
    return merged


def _coarsen_places(whole: ast.JoinedStr, pieces: list[ast.Constant | ast.JoinedStr]) -> None:
    """Place the parts of an f-string as Python 3.11 does, which knows only where each literal starts and ends."""
    for piece in pieces:
        for part in piece.values if isinstance(piece, ast.JoinedStr) else ():
            if isinstance(part, ast.FormattedValue) and isinstance(spec := part.format_spec, ast.JoinedStr):
                place(spec, piece)
                for inner in spec.values:
                    place(inner, piece if inner is spec.values[-1] and isinstance(inner, ast.Constant) else whole)
    for part in whole.values:
        place(part, whole)
        if isinstance(part, ast.Constant):
            part.kind = getattr(pieces[0], "kind", None)
