"""Rewrites a pattern of `re` for the `regex` package, whose matching can be given a time-out.

The two read many patterns differently (`[[:alpha:]]`, `a{e}`, what `\\w` and `\\s` include). So CPython's own parser
reads the plan's text, which also gives its errors, and the tree is written out again in a form with only one reading.
"""

import re
from dataclasses import dataclass
from re import _parser  # type: ignore[attr-defined, unused-ignore]
from types import SimpleNamespace
from typing import Any

from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.library.bounds import foresee

MAX_LENGTH = 10_000
MAX_UNROLLED = 20_000
"""`regex` compiles `x{n}` to `n` copies of `x`; this caps the nodes of the whole pattern."""

SAFE_STEPS = 1 << 21

_WORD = {False: r"\p{L}\p{N}_", True: "a-zA-Z0-9_"}
_CATEGORIES = {
    "DIGIT": {False: r"\p{Nd}", True: "0-9"},
    "SPACE": {False: r"\t-\r\x1c-\x20\x85\p{Z}", True: r"\t-\r\x20"},
    "WORD": _WORD,
}
_FEW_TIMES = 16
_MOST_IN_RANGES = 70_000
"""CPython compiles a range such as `[a-z]` one character at a time, and cannot be stopped meanwhile."""
_ATOMS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}


@dataclass(frozen=True, slots=True)
class Translation:
    text: str
    flags: int
    groups: int
    names: dict[str, int]
    size: int
    stacking: str
    """Matching keeps a record for each repetition of a group. This matches any run that such groups could cover."""
    longest_safe: int
    """The longest subject on which even CPython's matcher, which has no time-out, must end within `SAFE_STEPS`."""


def translate(pattern: str | bytes, flags: int) -> Translation:
    if len(pattern) > MAX_LENGTH:
        raise Exhausted("memory", f"a regular expression is longer than {MAX_LENGTH:,} characters")
    if flags & ~int(re.I | re.M | re.S | re.X | re.A | re.U):
        raise ValueError("the only flags are ASCII, DOTALL, IGNORECASE, MULTILINE, UNICODE and VERBOSE")
    tree = _parser.parse(pattern, flags)
    flags = tree.state.flags
    writer = _Writer()
    text = writer.sequence(tree, flags | (re.A.value if isinstance(pattern, bytes) else 0), 1)
    prefix = "(?a)" if flags & re.A or isinstance(pattern, bytes) else ""
    text = f"{prefix}(?i){text}" if flags & re.I else prefix + text
    stacking = f"{prefix}(?i:{'|'.join(writer.stacked)}|(?-i:{'|'.join(writer.stacked)}))*+" if writer.stacked else ""
    # From each of n starts, the matcher can try n lengths for each repeat, and every choice.
    safe = (
        0
        if writer.repeats_groups or writer.in_ranges > _MOST_IN_RANGES
        else int((SAFE_STEPS / writer.size / writer.choices) ** (1 / (writer.repeats + 1))) - 1
    )
    return Translation(text, flags, tree.state.groups - 1, tree.state.groupdict, writer.size, stacking, safe)


def parse_template(template: Any, pattern: Translation) -> list[Any]:
    """A replacement as literal text and group numbers."""
    if not isinstance(template, str | bytes):
        raise TypeError(f"expected str instance, {type(template).__name__} found")
    if not re.search(r"\\" if isinstance(template, str) else rb"\\", template):  # type: ignore[arg-type]
        return [template]
    foresee(20 * len(template))
    parsed = _parser.parse_template(template, SimpleNamespace(groups=pattern.groups, groupindex=pattern.names))
    if isinstance(parsed, list):
        return parsed
    groups, parts = parsed  # Python 3.11 lists the groups apart.
    for index, number in groups:
        parts[index] = number
    return list(parts)


def _character(code: int) -> str:
    return f"\\x{code:02x}" if code < 256 else f"\\U{code:08x}"


def _character_set(items: list[tuple[Any, Any]], is_ascii: bool) -> str:
    members: list[str] = []
    complements: list[str] = []
    negated = False
    for kind, value in items:
        if kind.name == "NEGATE":
            negated = True
        elif kind.name == "LITERAL":
            members.append(_character(value))
        elif kind.name == "RANGE":
            members.append("-".join(map(_character, value)))
        else:
            category = _CATEGORIES[value.name.rpartition("_")[2]][is_ascii]
            (complements if "_NOT_" in value.name else members).append(category)
    if not complements:
        return f"[{'^' * negated}{''.join(members)}]"
    if len(complements) == 1 and complements[0] in members:  # `[\s\S]`, the usual way to say "anything".
        return "(?!)" if negated else "(?s:.)"
    choices = [f"[^{category}]" for category in complements] + ([f"[{''.join(members)}]"] if members else [])
    if len(choices) == 1:
        return f"[{complements[0]}]" if negated else choices[0]
    return f"(?:(?{'!' if negated else '='}{'|'.join(choices)})(?s:.))"


def _atom(kind: str, value: Any, flags: int) -> str:
    """A node that matches one character."""
    if kind == "IN":
        return _character_set(value, bool(flags & re.A))
    if kind == "ANY":
        return "(?s:.)" if flags & re.S else "."
    return _character(value) if kind == "LITERAL" else f"[^{_character(value)}]"


def _position(name: str, flags: int) -> str:
    word = f"[{_WORD[bool(flags & re.A)]}]"
    return {
        "AT_BEGINNING": "(?m:^)" if flags & re.M else r"\A",
        "AT_BEGINNING_STRING": r"\A",
        "AT_END": "(?m:$)" if flags & re.M else "$",
        "AT_END_STRING": r"\Z",
        "AT_BOUNDARY": f"(?:(?<!{word})(?={word})|(?<={word})(?!{word}))",
        "AT_NON_BOUNDARY": rf"(?:(?<={word})(?={word})|(?<!{word})(?!{word})(?!\A\Z))",
    }[name]


class _Writer:
    def __init__(self) -> None:
        self.size = self.in_ranges = 0
        self.atoms: list[str] = []
        self.stacked: dict[str, None] = {}
        self.repeats, self.choices, self.repeats_groups = 0, 1, False

    def sequence(self, nodes: Any, flags: int, copies: int) -> str:
        self.size += copies
        return "".join([self.node(kind.name, value, flags, copies) for kind, value in nodes])

    def node(self, kind: str, value: Any, flags: int, copies: int) -> str:
        self.size += copies * (len(value) if kind == "IN" else 8 if kind == "AT" else 1)
        if self.size > MAX_UNROLLED:
            raise Exhausted("memory", "a regular expression is too large once its counted repeats are written out")
        if kind == "IN":
            self.in_ranges += sum(item[1] - item[0] for form, item in value if form.name == "RANGE")
        if kind in _ATOMS:
            self.atoms.append(_atom(kind, value, flags))
            return self.atoms[-1]
        match kind:
            case "AT":
                return _position(value.name, flags)
            case "FAILURE":
                return "(?!)"
            case "BRANCH":
                self.choices = min(SAFE_STEPS, self.choices * len(value[1]))
                return f"(?:{'|'.join([self.sequence(choice, flags, copies) for choice in value[1]])})"
            case "ATOMIC_GROUP":
                return f"(?>{self.sequence(value, flags, copies)})"
            case "SUBPATTERN":
                return self.group(value, flags, copies)
            case "GROUPREF":
                self.repeats += 1
                self.atoms.append("(?s:.)")
                return f"\\g<{value}>"
            case "GROUPREF_EXISTS":
                group, present, absent = value
                return (
                    f"(?({group}){self.sequence(present, flags, copies)}|{self.sequence(absent or (), flags, copies)})"
                )
            case "ASSERT" | "ASSERT_NOT":
                direction, body = value
                if direction < 0 and len(set(body.getwidth())) > 1:
                    raise re.error("look-behind requires fixed-width pattern")
                return (
                    f"(?{'<' * (direction < 0)}{'=' if kind == 'ASSERT' else '!'}{self.sequence(body, flags, copies)})"
                )
        least, most, body = value
        if most - least > _FEW_TIMES:
            self.repeats += 1
        else:
            self.choices = min(SAFE_STEPS, self.choices * (most - least + 1))
        first = len(self.atoms)
        text = self.sequence(body, flags, copies * (least + 1))
        if most > 1 and (len(body) != 1 or body[0][0].name not in _ATOMS):
            self.stacked |= dict.fromkeys(self.atoms[first:])
            self.repeats_groups = True
        return f"(?:{text}){{{least},{'' if most == _parser.MAXREPEAT else most}}}{_REPEATS[kind]}"

    def group(self, parts: tuple[int | None, int, int, Any], flags: int, copies: int) -> str:
        number, added, removed, body = parts
        if added & re.U:
            flags &= ~re.A.value
        opening = "(" if number else "(?i:" if added & re.I else "(?-i:" if removed & re.I else "(?:"
        return f"{opening}{self.sequence(body, (flags | added) & ~removed, copies)})"
