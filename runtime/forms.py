"""How a person fills in the answer to a plan's question: what its JSON schema asks for, and how typed text is read.

This settles only the kind of a value. The run holds the answer to the whole schema, and asks again if it does not fit.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self

from bactrian.grammar.diagnostics import visible

Schema = Mapping[str, Any]
Kind = Literal["string", "integer", "number", "boolean", "choice", "json"]

_TRUTHS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_WANTED: dict[Kind, str] = {"string": "text", "integer": "a whole number", "number": "a number", "boolean": "yes or no"}
_FORMATS = {
    "date": "a date, as YYYY-MM-DD",
    "date-time": "a date and time, as YYYY-MM-DD HH:MM",
    "time": "a time, as HH:MM",
    "duration": "a duration, such as PT1H30M",
}
_CONTAINERS = {"object": dict, "array": list}


@dataclass(frozen=True, slots=True)
class Field:
    kind: Kind
    schema: Schema
    """With its reference followed, and without the alternative of null."""
    choices: tuple[Any, ...] = ()
    is_optional: bool = False

    @classmethod
    def of(cls, schema: Schema, root: Schema | None = None) -> Self:
        """`root` is the schema that holds this one, and the definitions that it refers to."""
        root = root or schema
        options = [_followed(option, root) for option in schema.get("anyOf", [schema])]
        others = [option for option in options if option.get("type") != "null"] or options
        is_optional, listed = len(others) < len(options), list(map(_choices, others))
        if all(listed):
            choices = tuple(choice for each in listed for choice in each)
            return cls("choice", schema, choices, is_optional or None in choices)
        only = others[0] if len(others) == 1 else {"anyOf": others}
        return cls(next((kind for kind in _WANTED if kind == only.get("type")), "json"), only, (), is_optional)

    @property
    def wanted(self) -> str:
        """What to type, in words that no outsider wrote."""
        if self.kind in _WANTED:
            words = _FORMATS.get(self.schema.get("format", ""), _WANTED[self.kind])
        elif self.choices:
            words = "one of the choices" + (", or its number" if self.numbered else "")
        else:
            words = "JSON that fits the schema"
        return f"{words}, or nothing" if self.is_optional else words

    @property
    def numbered(self) -> dict[str, Any]:
        """The choices by their numbers. Empty if a number could also be taken for one of the choices."""
        if any(str(choice).strip().isdigit() for choice in self.choices):
            return {}
        return {str(number): choice for number, choice in enumerate(self.choices, 1)}

    def read(self, text: str) -> Any:
        """The JSON value that `text` stands for. Raises `ValueError` if it is not of this kind."""
        word = text.strip()
        if self.is_optional and not word:
            return None
        with suppress(ValueError, KeyError, RecursionError):
            match self.kind:
                case "string":
                    return text
                case "integer":
                    return int(word)
                case "number":
                    return _finite(word)
                case "boolean":
                    return _TRUTHS[word.lower()]
                case "choice":
                    return self._chosen(text)
                case "json":
                    return self._parsed(text)
        raise ValueError(f"the answer must be {self.wanted}")

    def _chosen(self, text: str) -> Any:
        """Where spellings clash, a choice's JSON wins, since that is how it is shown."""
        plain = {choice: choice for choice in self.choices if isinstance(choice, str)}
        spellings = plain | self.numbered | {spelled(choice): choice for choice in self.choices}
        return spellings[text if text in spellings else text.strip()]

    def _parsed(self, text: str) -> Any:
        kinds = {option.get("type") for option in self.schema.get("anyOf", [self.schema])}
        try:
            value = json.loads(text, parse_float=_finite, parse_constant=_finite)
        except ValueError:
            if kinds.isdisjoint({"string", None}):
                raise
            return text
        if not isinstance(value, _CONTAINERS.get(self.schema.get("type", ""), object)):
            raise ValueError("another kind of value")
        return value


def spelled(value: Any) -> str:
    """As JSON that can be read on a screen and typed back."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text == visible(text) else json.dumps(value)


def _followed(schema: Schema, root: Schema) -> Schema:
    return {**root["$defs"][schema["$ref"].rpartition("/")[2]], **schema} if "$ref" in schema else schema


def _choices(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else schema.get("enum", [])


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("JSON has no such number")
    return number
