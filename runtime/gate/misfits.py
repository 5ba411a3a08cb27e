"""Tells a person who is no programmer why an answer does not fit its question."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from bactrian.grammar.diagnostics import visible
from bactrian.quarantine.schema import compile_schema

_MOST_SHOWN = 3
_KINDS = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "decimal": "a number",
    "bool": "yes or no",
    "date": "a date, such as 2030-01-31",
    "datetime": "a date and time, such as 2030-01-31 14:00",
    "time": "a time, such as 14:00",
    **dict.fromkeys(("list", "tuple", "set"), "a list"),
    **dict.fromkeys(("dict", "model", "dataclass"), "a set of named fields"),
}
"""By the first word of Pydantic's name for a value of the wrong kind, as in `int_parsing`."""


def in_plain_words(answer: Any, schema: Any) -> str | None:
    """None if the schema has nothing against it."""
    try:
        compile_schema(schema)[0].validate_json(json.dumps(answer))
    except RecursionError:
        return None
    except ValidationError as error:
        wanted: dict[str, list[str]] = {}
        problems = []
        for each in error.errors():
            steps = list(_steps(answer, each["loc"]))
            place, (kind, _, fault) = ", ".join(steps) or "the answer", each["type"].partition("_")
            if kind == "missing":
                problems.append(f"{', '.join([*steps, _step(each['loc'][-1])])} is missing")
            elif kind in _KINDS and fault.startswith(("type", "parsing", "from")):
                wanted.setdefault(place, []).append(_KINDS[kind])
            elif " should " in each["msg"]:
                problems.append(f"{place} should {each['msg'].partition(' should ')[2]}")
            else:
                problems.append(f"{place} is refused: {each['msg'].removeprefix('Value error, ')}")
        problems += [f"{place} should be {' or '.join(dict.fromkeys(kinds))}" for place, kinds in wanted.items()]
        return "that does not fit: " + visible("; ".join(problems[:_MOST_SHOWN])).replace("\n", " ")
    return None


def _steps(value: Any, path: Sequence[int | str]) -> Iterator[str]:
    """Pydantic's path also names the members of a union, which are no part of the answer."""
    for step in path:
        parts = dict(enumerate(value)) if isinstance(value, list) else value
        if isinstance(parts, dict) and step in parts:
            value = parts[step]
            yield _step(step)


def _step(step: int | str) -> str:
    return f"item {step + 1}" if isinstance(step, int) else f"`{step:.80}`"
