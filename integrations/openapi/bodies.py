"""Writes a request's body: JSON, a form, a multipart form, text or bytes."""

import json
import mimetypes
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx2

from bactrian.integrations.openapi.styles import Slot, as_text, is_json, pairs, require_free, urlencoded
from bactrian.quarantine.attachments import media_type

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"

_Part = tuple[str, tuple[str | None, bytes, str | None]]
"""A field's name, with its file name, data and media type."""


@dataclass(frozen=True, slots=True)
class Body:
    """`media` may list several types, if the body is text or bytes. `fields` says how a form writes each of its own."""

    media: str
    fields: Mapping[str, Slot]

    def write(self, value: Any) -> tuple[str, bytes] | None:
        """The content type and the data. Only JSON can say null."""
        if is_json(self.media):
            return self.media, json.dumps(value).encode()
        if value is None:
            return None
        if self.media not in (FORM, MULTIPART):
            media, data = _file(self.media, value)
            return f"{media}; charset=utf-8" if media.startswith("text/") and isinstance(value, str) else media, data
        if not isinstance(value, dict):
            raise TypeError("the body of a form must be a dictionary")
        for key in value.keys() - self.fields.keys():
            require_free(key, "body", self.fields)
        taken = {*self.fields, *value}
        fields = [(self.fields.get(name, Slot("field", name)), item) for name, item in value.items()]
        if self.media == FORM:
            return FORM, "&".join(text for slot, item in fields for text in _form_fields(slot, item, taken)).encode()
        parts = [part for slot, item in fields for part in _parts(slot, item, taken)]
        request = httpx2.Request("POST", "/", files=parts)
        return request.headers.get("content-type", FORM), request.read()


def _form_fields(slot: Slot, value: Any, taken: set[str]) -> list[str]:
    """A form has no null. An empty value is how servers are told to clear a field."""
    if slot.style:
        return urlencoded(slot, pairs(slot, value, taken))
    return urlencoded(slot, [(slot.name, [_text(slot, item)]) for item in _repeated(value)])


def _parts(slot: Slot, value: Any, taken: set[str]) -> Iterator[_Part]:
    if slot.style and not slot.is_file:
        for name, texts in pairs(slot, value, taken):
            yield name, (None, slot.delimiter.join(texts).encode(), None)
        return
    for item in _repeated(value):
        if slot.is_file and item is not None:
            media, data = _file(slot.media, item)
            yield slot.name, (slot.name + (mimetypes.guess_extension(media) or ""), data, media)
        else:
            implied = "application/json" if isinstance(item, dict | list) else None
            yield slot.name, (None, _text(slot, item).encode(), _named(slot.media, implied))


def _repeated(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(slot: Slot, value: Any) -> str:
    return "" if value is None and not is_json(slot.media) else as_text(value, slot.media)


def _file(offered: str, value: Any) -> tuple[str, bytes]:
    data = value if isinstance(value, bytes) else as_text(value).encode()
    return _named(offered, media_type(data)) or "application/octet-stream", data


def _named(offered: str, found: str | None) -> str | None:
    """The type that was found if the document allows it, or else the first that the document names in full."""
    types = [each.strip() for each in offered.split(",") if each.strip()] or ["*/*"]
    if found and {found, f"{found.partition('/')[0]}/*", "*/*"} & set(types):
        return found
    return next((each for each in types if "*" not in each), None)
