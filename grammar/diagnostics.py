"""The one way that a problem in a plan or a policy is reported."""

import ast
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

_WINDOW = 160  # characters of a source line that are shown
_NOT_PLAIN_ASCII = re.compile(r"[^\t\n -~]")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Zl", "Zp"})
# Letters and marks by category, but drawn as nothing.
_BLANKS = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0\U000e0100-\U000e01ef]")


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

    def __str__(self) -> str:
        place = [self.file] if self.file else []
        if self.line:
            place.append(f"{self.line}:{self.column}" if self.file else f"line {self.line}, column {self.column}")
        heading = f"{self.severity}: {self.message}"
        rows = [visible(f"{':'.join(place)}: {heading}" if place else heading)]
        if self.line and self.source_line.strip():
            rows += self._excerpt()
        if self.help:
            rows.append(f"  help: {visible(self.help)}")
        return "\n".join(rows)

    def _excerpt(self) -> list[str]:
        text, start = self.source_line, max(self.column - 1, 0)
        first = max(start - _WINDOW // 2, 0) if len(text) > _WINDOW else 0
        last = first + _WINDOW
        end = min(max(self.end_column - 1, start), last)
        before, marked, after = (
            visible(part).replace("\t", "    ") for part in (text[first:start], text[start:end], text[end:last])
        )
        before = "..." + before if first else before
        after = after + "..." if last < len(text) else after
        return [
            f"  {self.line} | {before}{marked}{after}",
            f"  {' ' * len(str(self.line))} | {' ' * _width(before)}{'^' * max(_width(marked), 1)}",
        ]


def diagnostic_at(node: ast.AST, source: str, message: str, *, help: str | None = None) -> Diagnostic:
    """Point at an `ast` node of `source`; a node that spans lines is underlined on its first."""
    line: int = getattr(node, "lineno", 0)
    lines = _lines(source)
    if not 0 < line <= len(lines):
        return Diagnostic(message=message, help=help)
    text = lines[line - 1]
    start = _characters(text, getattr(node, "col_offset", 0))
    on_one_line = getattr(node, "end_lineno", None) == line
    end = _characters(text, getattr(node, "end_col_offset", 0)) if on_one_line else len(text)
    return Diagnostic(
        message=message,
        line=line,
        column=start + 1,
        end_column=end + 1,
        source_line=text,
        help=help,
    )


def render(diagnostics: Iterable[Diagnostic], *, limit: int = 20) -> str:
    """Show the first `limit` diagnostics, and count the rest."""
    found = list(diagnostics)
    shown = [str(diagnostic) for diagnostic in found[:limit]]
    if len(found) > limit:
        shown.append(f"... and {len(found) - limit} more")
    return "\n".join(shown)


def suggest(name: str, candidates: Iterable[str]) -> str | None:
    """Offer the candidate that `name` most likely misspells."""
    from difflib import get_close_matches

    folded = {candidate.casefold(): candidate for candidate in sorted(candidates) if candidate != name}
    nearest = get_close_matches(name[:100].casefold(), folded, n=1, cutoff=0.7)
    return f"did you mean `{folded[nearest[0]]}`?" if nearest else None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def visible(text: str) -> str:
    """Escape what a terminal would obey or hide. Newlines, tabs and ordinary non-ASCII text are kept."""
    return _NOT_PLAIN_ASCII.sub(_escape_if_hidden, text)


def _escape_if_hidden(match: re.Match[str]) -> str:
    character = match[0]
    if unicodedata.category(character) in _HIDDEN_CATEGORIES or _BLANKS.match(character):
        return character.encode("unicode_escape").decode("ascii")
    return character


@lru_cache(maxsize=1)
def _lines(source: str) -> list[str]:
    """Split as Python does: `str.splitlines` also breaks at form feeds and Unicode separators."""
    return re.split(r"\r\n|\r|\n", source.removeprefix("\ufeff"))


def _characters(text: str, byte_offset: int) -> int:
    return byte_offset if text.isascii() else len(text.encode(errors="replace")[:byte_offset].decode(errors="ignore"))


def _width(text: str) -> int:
    """Count terminal cells."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 0 if unicodedata.combining(c) else 1 for c in text)
