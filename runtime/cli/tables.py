"""Reads a TOML file strictly: a key must be known and of its type, and an error says where it is."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, Self, get_args, get_origin

from bactrian.grammar.diagnostics import Diagnostic, suggest
from bactrian.grammar.errors import SourceError
from bactrian.grammar.files import describe_stray, read_source

_KINDS: Mapping[Any, str] = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a table",
    list[str]: 'a list of texts, as in ["a", "b"]',
    dict[str, str]: "a table of texts",
    str | dict: "a file's name or a table",
}
_PLACE = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)
_HEADING_OR_KEY = re.compile(r"\s*(?:\[+(?P<heading>[^\]]+)\]|(?P<key>[^=#]+)=)")


@dataclass(frozen=True, slots=True)
class Table:
    file: Path
    text: str
    values: dict[str, Any]
    path: tuple[str, ...] = ()

    @classmethod
    def read(cls, file: Path) -> Self:
        text = read_source(file)
        try:
            return cls(file, text, tomllib.loads(text))
        except (ValueError, RecursionError) as error:
            raise SourceError([replace(_syntax_problem(text, error), file=str(file))]) from None

    def within(self, key: str) -> Self:
        self.require(key, dict)
        return replace(self, values=self.values.get(key, {}), path=(*self.path, key))

    def require(self, key: str, kind: Any) -> None:
        if key in self.values and not _is_a(self.values[key], kind):
            self.fail(key, f"must be {_KINDS[kind]}")

    def check(self, kinds: Mapping[str, Any], hints: Mapping[str, str]) -> None:
        """`hints` are for keys that people may well write, and that do not belong here."""
        for key, value in self.values.items():
            if key not in kinds:
                known = f"the keys here are {', '.join(kinds)}"
                self.fail(key, "is not a known key", hints.get(key) or suggest(key, kinds) or known)
            self.require(key, kinds[key])
            if kinds[key] in (str, str | dict) and value == "":
                self.fail(key, "is empty", "give it a value, or leave it out")

    def fail(self, key: str, problem: str, help: str | None = None) -> NoReturn:
        """The line is not quoted, since it may hold a secret."""
        path = (*self.path, key)
        line, column = self._place(path)
        message = f"`{'.'.join(path)}` {problem}"
        raise SourceError([Diagnostic(message=message, line=line, column=column, help=help, file=str(self.file))])

    def _place(self, path: tuple[str, ...]) -> tuple[int, int]:
        """`tomllib` keeps no positions. This finds the line that spells most of the path."""
        best, place = 0, (0, 0)
        heading: tuple[str, ...] = ()
        for number, line in enumerate(self.text.split("\n"), 1):
            if found := _HEADING_OR_KEY.match(line):
                parts = tuple(part.strip(" \t\"'") for part in (found["heading"] or found["key"]).split("."))
                heading, spelt = (parts, parts) if found["heading"] else (heading, heading + parts)
                shared = min(len(spelt), len(path))
                if shared > best and spelt[:shared] == path[:shared]:
                    best, place = shared, (number, len(line) - len(line.lstrip()) + 1)
        return place


def _is_a(value: Any, kind: Any) -> bool:
    container = get_origin(kind)
    if container in (list, dict):
        members = value.values() if isinstance(value, dict) else value
        return isinstance(value, container) and all(_is_a(member, get_args(kind)[-1]) for member in members)
    return isinstance(value, bool) == (kind is bool) and isinstance(value, int | float if kind is float else kind)


def _syntax_problem(text: str, error: Exception) -> Diagnostic:
    found = _PLACE.fullmatch(str(error))
    if not found:
        return Diagnostic(message="this is not valid TOML: a value is too long or too deeply nested")
    lines = text.split("\n")
    line, column = int(found[2] or len(lines)), int(found[3] or len(lines[-1]) + 1)
    reason, help = found[1][:1].lower() + found[1][1:], None
    character = lines[line - 1][column - 1 : column]
    if not character.isascii():
        reason, help = describe_stray(character)
    elif "\\" in lines[line - 1]:
        help = "write a path with / or in single quotes"
    elif reason == "invalid value":
        help = 'text goes in quotes, as in policy = "agent.policy"'
    return Diagnostic(message=f"this is not valid TOML: {reason}", line=line, column=column, help=help)
