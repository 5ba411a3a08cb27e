"""What a model is given for the bytes in a plan's data.

An image or a PDF, known by its first bytes, is an attachment: it travels beside the text, where a marker keeps its
place. Bytes that are plain UTF-8 text are that text. No other bytes reach a model, in any spelling.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from bactrian.interpreter.values.to_host import to_json

MAX_ATTACHMENTS = 20
MAX_ATTACHED_BYTES = 20_000_000
"""Both are for one question."""

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a[^\0]*+\0"),  # A sentence may begin so too, but holds no zero.
    "image/webp": re.compile(rb"RIFF.{4}WEBPVP8", re.DOTALL),
    "application/pdf": re.compile(rb"(?:\xef\xbb\xbf)?\s{0,16}%PDF-\d"),
}
_NOT_IN_TEXT = re.compile(rb"[\x00-\x06\x0e-\x1a]")
_LONGEST_KEY = 40


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a PDF. `marker` stands for it in the text of its message."""

    marker: str
    media_type: str
    data: bytes = field(repr=False)


def media_type(data: bytes) -> str | None:
    """None unless it is an image or a PDF."""
    return next((name for name, signature in _SIGNATURES.items() if signature.match(data)), None)


def text_or_bytes(data: bytes) -> str | bytes:
    if not (media_type(data) or _NOT_IN_TEXT.search(data)):
        with suppress(UnicodeDecodeError):
            return data.decode()
    return data


def with_bytes(value: Any) -> Any:
    """A plan value as JSON, but for the bytes that are not text, which stay as they are."""
    return to_json(value, spell=text_or_bytes)


def described(data: Any) -> Any:
    """What `with_bytes` gave, as JSON for a person or a journal. The digest ties an approval to the very bytes."""

    def describe(found: bytes) -> str:
        return f"<{media_type(found) or 'binary data'}, {len(found):,} bytes, sha256 {sha256(found).hexdigest()}>"

    return to_json(data, spell=describe)


def detached(data: Any) -> tuple[Any, tuple[Attachment, ...]]:
    """What `with_bytes` gave, with a marker for each image or PDF; and those. Other bytes raise `ValueError`."""
    attachments: dict[bytes, Attachment] = {}

    def mark(found: bytes, place: str) -> str:
        if not (kind := media_type(found)):
            raise ValueError(
                f"`{place}` holds bytes that are neither UTF-8 text nor a PNG, JPEG, GIF, WebP or PDF file; "
                'if they are text, call `.decode()` with their encoding, as in `.decode("latin-1")`'
            )
        return attachments.setdefault(found, Attachment(f"[attachment {len(attachments) + 1}]", kind, found)).marker

    return _replaced(data, mark, "data"), tuple(attachments.values())


def _replaced(data: Any, replace: Callable[[bytes, str], str], place: str) -> Any:
    if isinstance(data, list):
        return [_replaced(item, replace, f"{place}[{index}]") for index, item in enumerate(data)]
    if isinstance(data, dict):
        return {key: _replaced(item, replace, f"{place}[{key[:_LONGEST_KEY]!r}]") for key, item in data.items()}
    return replace(data, place) if isinstance(data, bytes) else data
