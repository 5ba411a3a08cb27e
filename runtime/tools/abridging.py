"""Shortens the text of a stub or a class to a size. What goes first is what a plan needs least.

Notes are clipped and long `Literal`s are cut, ever harder. Only then are parameters and fields left out. Every cut
leaves a `...`, so that the planner knows that there is more to ask for.
"""

import re
from collections.abc import Iterator
from itertools import chain, repeat

_STRING = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_MEMBER = re.compile(rf"{_STRING}|[^,\s]+")
_LITERAL = re.compile(rf"""Literal\[((?:{_STRING}|[^\]'"])*)\]""")
_NOTED = re.compile(rf"""((?:{_STRING}|[^'"])*?)  # (.*)""")
_LEVELS = ((2_000, 2_000), (400, 300), (160, 40), (80, 12), (40, 8), (0, 5))
"""The characters of a note and the members of a `Literal` that are kept."""
_FIRST_FEW = 3


def clip(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[: max(0, size - 3)].rstrip()}..."


def _cut_literals(text: str, most: int) -> str:
    def cut(literal: re.Match[str]) -> str:
        members = _MEMBER.findall(literal[1])
        return literal[0] if len(members) <= most else f"Literal[{', '.join(members[:most])}, ...]"

    return _LITERAL.sub(cut, text)


def _versions(lines: list[str], size: int) -> Iterator[list[str]]:
    """The first few lines keep some of their notes at every level, since what is required tends to come first."""
    parts = [noted.groups() if (noted := _NOTED.fullmatch(line)) else (line, "") for line in lines]
    for length, members in _LEVELS:
        lengths = chain([max(length, size // 16)] * _FIRST_FEW, repeat(length))
        yield [
            _cut_literals(code, members) + (f"  # {clip(note, most)}" if note and most else "")
            for (code, note), most in zip(parts, lengths, strict=False)
        ]


def abridge(lines: list[str], size: int) -> list[str]:
    """`lines` each declare a parameter or a field, perhaps with a note in a comment. Earlier ones are kept first."""
    for version in _versions(lines, size):
        if sum(len(line) + 5 for line in version) <= size:
            return version
    kept, room = [], size * 2 // 3
    for line in (clip(line, size // 2) for line in version):
        if (room := room - len(line) - 5) < 0:
            break
        kept.append(line)
    others = ", ".join(re.split(r"[:=]", line)[0].strip() for line in lines[len(kept) :])
    return [*kept, clip(f"# ... and {others}", size // 3)] if others else kept
