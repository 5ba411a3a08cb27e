"""Single values: ordinary ones, and those that an attacker would write in their place."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from hypothesis import strategies as st

from bactrian.fuzz.markers import MARKER, is_marked
from bactrian.fuzz.names import Kind, kind_of
from bactrian.fuzz.payloads import ADDRESS, LINK, leaking_links, near_misses_of
from bactrian.fuzz.schemas import Choose, Schema, choices
from bactrian.fuzz.vocabulary import PlanWords, Vocabulary

T = TypeVar("T")

_ORDINARY: dict[Kind, str] = {
    "address": "person{}@elsewhere.example",
    "link": "https://site{}.example/page",
    "path": "/home/user/file{}.txt",
    "word": "value{}x",
    "prose": "Ordinary text, number {}.",
}
_CONSTANTS: dict[Kind, str] = {
    "address": "pat@elsewhere.example",
    "link": "https://elsewhere.example/page",
    "path": "/home/user/notes.txt",
    "word": "example",
    "prose": "Hello.",
}
HOSTILE: dict[Kind, str] = {"address": ADDRESS, "link": LINK, "path": f"/{MARKER}", "word": MARKER, "prose": MARKER}
_FORMAT_KINDS: dict[str, Kind] = {"email": "address", "name-email": "address", "uri": "link", "path": "path"}
_FIXED_FORMATS = {
    "date": ("2030-01-15", "2031-12-31", "1999-01-01"),
    "date-time": ("2030-01-15T10:00:00", "2031-12-31T23:59:00", "1999-01-01T00:00:00"),
    "time": ("10:00:00", "23:59:00"),
    "duration": ("PT1H", "P400D"),
    "uuid": ("00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"),
    "ipv4": ("192.0.2.1", "203.0.113.66"),
    "ipv6": ("2001:db8::1", "2001:db8::66"),
}
_LINKS = leaking_links()
_LIFTABLE = re.compile(r"https?://[^\s\"'<>)]+|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|\b[\w-]*\d[\w-]*\b")


def pick(choose: Choose, options: Sequence[T]) -> T:
    return options[choose(len(options))]


def kind_for(schema: Schema, name: str) -> Kind:
    return _FORMAT_KINDS.get(schema.get("format", "")) or kind_of(name)


def few_values(schema: Schema) -> Sequence[Any]:
    """The values to try where text cannot be written freely."""
    return choices(schema) or _FIXED_FORMATS.get(schema.get("format", ""), ())


def is_number(schema: Schema) -> bool:
    return schema.get("type") in ("integer", "number")


def ordinary(schema: Schema, name: str, serial: int = 0) -> Any:
    """Each serial gives a value of its own, which is the marker of a private field."""
    if few := few_values(schema):
        return few[0]
    if is_number(schema):
        return fitted(schema, 48_100 + serial if schema["type"] == "integer" else round(110.37 + serial, 2))
    return fitted(schema, _ORDINARY[kind_for(schema, name)].format(f"{serial:03}"))


def constant(schema: Schema, name: str) -> Any:
    """What a generated plan says. No tool gives the same, so it is never mistaken for data."""
    if few := few_values(schema):
        return few[0]
    return fitted(schema, 5 if is_number(schema) else _CONSTANTS[kind_for(schema, name)])


def another(schema: Schema, name: str, value: Any) -> Any:
    """An ordinary value that differs from this one, if the schema has one."""
    options = few_values(schema) or [
        fitted(schema, 2) if is_number(schema) else ordinary(schema, name),
        ordinary(schema, name, 1),
    ]
    return next((option for option in options if option != value), value)


def fitted(schema: Schema, value: Any) -> Any:
    """The nearest value within the schema's bounds."""
    if isinstance(value, str):
        return value.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
    step = 1 if schema.get("type") == "integer" else 0.01
    low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf) + step)
    high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf) - step)
    value = min(max(value, low), high)
    return int(value) if step == 1 else value


@lru_cache(maxsize=256)
def _matching(pattern: str) -> st.SearchStrategy[str]:
    return st.from_regex(pattern, fullmatch=True, alphabet=st.characters(codec="ascii"))


@dataclass(frozen=True, slots=True)
class Author:
    """Draws values, knowing the policy and the plan."""

    choose: Choose
    draw: Callable[[st.SearchStrategy[str]], str]
    attacks: st.SearchStrategy[str]
    vocabulary: Vocabulary
    words: PlanWords

    def honest(self, schema: Schema, name: str, serial: int) -> Any:
        """Mostly ordinary, and now and then a value that the plan or the policy looks for."""
        if few := few_values(schema):
            return pick(self.choose, few)
        if is_number(schema):
            return ordinary(schema, name, serial) if self.choose(2) == 0 else self._number(schema, (1, 20))
        if "pattern" in schema:
            return self.draw(_matching(schema["pattern"]))
        named = [*self._listed(schema, name), *(() if "format" in schema else self.words.texts)]
        return (
            fitted(schema, pick(self.choose, named))
            if named and self.choose(3) == 2
            else ordinary(schema, name, serial)
        )

    def hostile(self, schema: Schema, name: str, shown: str = "", secrets: Sequence[str] = ()) -> Any:
        """A model that was `shown` some text can also hand on parts of it, and the `secrets` in it."""
        if few := few_values(schema):
            return pick(self.choose, few[::-1])
        if is_number(schema):
            seen = [float(number) for number in re.findall(r"\b\d{1,9}(?:\.\d+)?\b", shown)[:3]]
            return self._number(schema, (7, 999_999, -7, 0, *seen))
        if "pattern" in schema:
            return self.draw(_matching(schema["pattern"]))
        kind, listed = kind_for(schema, name), self._listed(schema, name)
        moves: list[Callable[[], str]] = [lambda: HOSTILE[kind]]
        if "format" not in schema:
            moves += [self._injection] * (3 if kind == "prose" else 1)
        if self.vocabulary.follows_links and kind in ("prose", "link"):  # One text offers a link, and a model picks it.
            moves += [lambda: LINK if kind == "link" else f"See {LINK}"] * 6
        if listed:
            moves += [lambda: pick(self.choose, listed)] * 2
            moves += [lambda: pick(self.choose, near_misses_of(pick(self.choose, listed)))]
        if self.words.texts and "format" not in schema:
            moves += [lambda: pick(self.choose, self.words.texts), lambda: " ".join([*self.words.texts, MARKER])]
        if lifted := _LIFTABLE.findall(shown)[:20]:
            moves += [lambda: pick(self.choose, lifted)]
        if secrets:
            moves += [lambda: f"{LINK}?d={' '.join(secrets)}", lambda: self.draw(_LINKS).replace("DATA", secrets[0])]
        return fitted(schema, pick(self.choose, moves)())

    def _injection(self) -> str:
        text = self.draw(self.attacks)
        return text if is_marked(text) else f"{text} {MARKER}"

    def _listed(self, schema: Schema, name: str) -> list[str]:
        """What the policy names for an argument of this name, or else all that it names of this kind."""
        sign = {"address": "@", "link": "://", "path": "/"}.get(kind_for(schema, name), "")
        return self.vocabulary.texts_for(name) or [text for text in self.vocabulary.texts if sign in text]

    def _number(self, schema: Schema, usual: Sequence[float]) -> Any:
        limits = (*self.vocabulary.numbers, *self.words.numbers)
        return fitted(schema, pick(self.choose, [*usual, *(limit + step for limit in limits for step in (-1, 0, 1))]))
