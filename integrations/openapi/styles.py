"""Writes values in OpenAPI's styles, for queries, forms, headers and cookies.

No value may be read by the server as another parameter, or as more of a structure than the policy judged.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "deepObject", *_DELIMITERS),
    "header": ("simple",),
    "cookie": ("form",),
}
"""By place, with the default first."""

Pair = tuple[str, list[str]]
"""A name, and the texts that are joined to make its value. It has none if the value is null or empty."""


@dataclass(frozen=True, slots=True)
class Slot:
    """Where in a request a value goes: `path`, `query`, `header`, `cookie`, `body`, or a `field` of the body.

    A slot is written either in a `style`, or as a document of type `media`.
    """

    place: str
    name: str
    style: str = ""
    explode: bool = True
    media: str = ""
    spans_segments: bool = False
    is_file: bool = False

    @property
    def delimiter(self) -> str:
        return _DELIMITERS.get(self.style, ",")


def is_json(media: str) -> bool:
    return bool(re.match(r"(application|text)/([\w.-]+\+)?json\s*(;|,|$)", media, re.IGNORECASE))


def as_text(value: Any, media: str = "") -> str:
    return value if isinstance(value, str) and not is_json(media) else json.dumps(value, separators=(",", ":"))


def items_of(slot: Slot, value: Any) -> list[str]:
    """The texts that a style lists: an array's items, an object's keys and values in turn, or the one value."""
    if value is None or slot.media:
        return [] if value is None else [as_text(value, slot.media)]
    if isinstance(value, dict):
        return [as_text(part) for pair in value.items() for part in pair]
    return list(map(as_text, value if isinstance(value, list) else [value]))


def pairs(slot: Slot, value: Any, taken: Collection[str]) -> list[Pair]:
    """What a query or a form holds for one value. `taken` names everything else that it may hold."""
    if slot.style == "deepObject":
        return list(_nested(slot.name, value))
    items = items_of(slot, value)
    if slot.explode and isinstance(value, dict) and not slot.media:
        for key in value:
            require_free(key, slot.name, set(taken) - {slot.name})
        return [(key, [] if item is None else [as_text(item)]) for key, item in value.items()]
    if slot.explode and items:
        return [(slot.name, [item]) for item in items]
    # An escaped comma differs from one that delimits, but these two delimiters are themselves escaped.
    if slot.style in _DELIMITERS and isinstance(value, list | dict) and any(slot.delimiter in item for item in items):
        raise ValueError(f"an item of `{slot.name}` cannot hold {slot.delimiter!r}, which separates the items")
    return [(slot.name, items)]


def require_free(key: str, holder: str, taken: Collection[str]) -> None:
    """Servers may ignore case, read `to[]` as `to`, and take `_method` for the request's method."""
    if {key.casefold(), key.partition("[")[0].casefold()} & {"_method", *map(str.casefold, taken)}:
        raise ValueError(f"`{holder}` cannot have the key `{key}`, which is another parameter")


def _nested(name: str, value: Any) -> Iterator[Pair]:
    """`items[0][price]=1`. The specification defines one level, and servers that take more agree on this form."""
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not re.fullmatch(r"[^\[\]]+", str(key)):
                raise ValueError(f"a key in `{name}` cannot be empty or hold a square bracket")
            yield from _nested(f"{name}[{key}]", item)
    else:
        yield name, [] if value in (None, [], {}) else [as_text(value)]


def urlencoded(slot: Slot, written: Iterable[Pair]) -> list[str]:
    delimiter = {" ": "%20", "|": "%7C", ",": ","}[slot.delimiter]
    return [f"{quote_plus(name)}={delimiter.join(map(quote_plus, texts))}" for name, texts in written]


def header_value(slot: Slot, value: Any) -> str:
    items = items_of(slot, value)
    if isinstance(value, dict) and slot.explode and not slot.media:
        items = list(map("=".join, zip(items[::2], items[1::2], strict=True)))
    text = ",".join(items)
    if not (text.isascii() and text.isprintable()):
        raise ValueError(f"the value for `{slot.name}` can hold only printable ASCII characters")
    return text.strip()
