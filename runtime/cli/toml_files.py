"""Reads a TOML file into a `TypedDict`. Pydantic checks it, and each problem is given its key, line and cause."""

import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from typing_extensions import is_typeddict

from bactrian.grammar.diagnostics import Diagnostic, suggest
from bactrian.grammar.errors import SourceError
from bactrian.grammar.files import describe_stray, read_source

Hint = Callable[[Sequence[str]], str | None]
"""Given the path of an unknown key, it says where that belongs."""

_PROBLEMS = {
    "missing": "is missing",
    "extra_forbidden": "is not a known key",
    "string_type": "must be text in quotes",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "bool_type": "must be true or false",
    "dict_type": "must be a table",
    "list_type": 'must be a list of texts, as in ["a", "b"]',
    "string_too_short": "is empty",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be {ge} or more",
}
_PLACE = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)
_HEADING_OR_KEY = re.compile(r"\s*(?:\[+(?P<heading>[^\]]+)\]|(?P<key>[^=#]+)=)")


class Mistake(ValueError):
    """What a validator raises. That of a whole table names the `key` that is wrong."""

    def __init__(self, problem: str, help: str | None = None, *, key: str | None = None) -> None:
        super().__init__(problem)
        self.help, self.key = help, key


def read_toml(file: Path, kind: Any, hint: Hint) -> dict[str, Any]:
    """A validator finds the file's folder in its `context`."""
    text = read_source(file)
    try:
        return TypeAdapter[dict[str, Any]](kind).validate_python(tomllib.loads(text), context=file.parent)
    except ValidationError as error:
        problems = sorted(
            {_problem(text, each, kind, hint) for each in error.errors()}, key=attrgetter("line", "message")
        )
    except (ValueError, RecursionError) as error:
        problems = [_syntax_problem(text, error)]
    raise SourceError(replace(problem, file=str(file)) for problem in problems)


def _problem(text: str, error: ErrorDetails, kind: Any, hint: Hint) -> Diagnostic:
    """Neither the value nor its line is quoted, since they may hold a secret."""
    path = [key for key in error["loc"] if isinstance(key, str)]
    context, help = error.get("ctx", {}), None
    if isinstance(mistake := context.get("error"), Mistake):
        problem, help = str(mistake), mistake.help
        path += [] if mistake.key is None else [mistake.key]
    elif wording := _PROBLEMS.get("list_type" if isinstance(error["loc"][-1], int) else error["type"]):
        problem = wording.format_map({name: bound or "zero" for name, bound in context.items()})
    else:
        problem = f"cannot be used: {error['msg']}"
    if error["type"] == "extra_forbidden":
        keys = _keys(kind, path[:-1])
        help = hint(path) or suggest(path[-1], keys) or f"the keys here are {', '.join(keys)}"
    elif error["type"] == "string_too_short":
        help = "give it a value, or leave it out"
    line, column = _place(text, path)
    return Diagnostic(message=f"`{'.'.join(path)}` {problem}", line=line, column=column, help=help)


def _keys(kind: Any, path: Sequence[str]) -> list[str]:
    """Those that the table at `path` may have."""
    if is_typeddict(kind):
        return _keys(get_type_hints(kind)[path[0]], path[1:]) if path else list(kind.__annotations__)
    return _keys(get_args(kind)[1], path[1:]) if get_origin(kind) is dict else _keys(get_args(kind)[0], path)


def _place(text: str, path: list[str]) -> tuple[int, int]:
    """`tomllib` keeps no positions. This finds the line that spells most of the path."""
    best, place = 0, (0, 0)
    heading: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if found := _HEADING_OR_KEY.match(line):
            parts = [part.strip(" \t\"'") for part in (found["heading"] or found["key"]).split(".")]
            heading, spelt = (parts, parts) if found["heading"] else (heading, heading + parts)
            shared = min(len(spelt), len(path))
            if shared > best and spelt[:shared] == path[:shared]:
                best, place = shared, (number, len(line) - len(line.lstrip()) + 1)
    return place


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
