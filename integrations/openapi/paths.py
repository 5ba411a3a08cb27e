"""Fills a path's template so that no value leaves its place.

Servers and proxies decode a path, perhaps several times, before they route it. So a path is judged as it reads when
fully decoded, and what could move it is refused rather than escaped:

1. Every segment must stay one segment, and none may be empty, `.` or `..`. Only a parameter that the document says
   spans segments may hold slashes, and each of its segments is held to the same rule.
2. The path must not be that of another operation, for which the policy may have other rules. The branch
   `main/protection` turns `/branches/{branch}` into `/branches/{branch}/protection`, and the id `me` turns
   `/users/{id}` into `/users/me`. A template that says less than our own, such as `/{kind}/{id}`, is no rival.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote, unquote

from bactrian.integrations.openapi.styles import Slot, items_of

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
_MAX_LENGTH = 8_192


def fill_path(template: str, method: str, values: Mapping[Slot, Any], routes: Mapping[str, Collection[str]]) -> str:
    """`routes` has the methods of every template in the document, whether or not they became tools."""
    written = {slot.name: _written(slot, value) for slot, value in values.items()}
    patterns = template.split("/")
    filled = [PLACEHOLDER.sub(lambda found: written[found[1]], pattern) for pattern in patterns]
    if len(path := "/".join(filled)) > _MAX_LENGTH:
        raise ValueError(f"the path is longer than {_MAX_LENGTH:,} characters")
    for pattern, text in zip(patterns, filled, strict=True):
        if "{" in pattern and not all(map(_is_one_segment, text.split("/"))):
            raise ValueError(f"`{pattern}` cannot be empty, `.` or `..`, nor hold a slash or a control character")
    segments = [re.split("[;?#]", _decoded(segment))[0].strip() or segment for segment in path.rstrip("/").split("/")]
    spans = [index for index, text in enumerate(filled) if "/" in text]
    for other, methods in routes.items() if values else ():
        is_served = spans or method in methods or (method == "HEAD" and "GET" in methods)
        if is_served and _matches(other, segments, spans) and _fixed_parts(other) - _fixed_parts(template):
            raise ValueError(f"these values would turn `{template}` into `{other}`, which is another operation")
    return path


def _written(slot: Slot, value: Any) -> str:
    safe = ("" if isinstance(value, list | dict) else ",") + ("/" if slot.spans_segments else "")
    items = [quote(item, safe=safe) for item in items_of(slot, value)]
    if not any(items):
        raise ValueError(f"`{slot.name}` cannot be empty")
    lead = {"label": ".", "matrix": f";{quote(slot.name)}="}.get(slot.style, "")
    if isinstance(value, dict) and slot.explode and not slot.media:
        lead, items = lead[:1], list(map("=".join, zip(items[::2], items[1::2], strict=True)))
    return lead + (lead if lead and slot.explode else ",").join(items)


def _decoded(segment: str) -> str:
    while (plainer := unicodedata.normalize("NFKC", unquote(segment))) != segment:
        segment = plainer
    return segment


def _is_one_segment(segment: str) -> bool:
    text = _decoded(segment)
    # Some servers drop what follows a `;`. One that is not escaped is the matrix style's own.
    is_named = segment.startswith(";") or text.partition(";")[0].strip() not in ("", ".", "..")
    return is_named and not re.search(r"[/\\\x00-\x1f\x7f]|^\.\.?[?#]", text)


def _matches(template: str, segments: list[str], spans: list[int]) -> bool:
    """A placeholder that stands where one of ours spans segments is taken to span them too."""
    patterns = template.rstrip("/").split("/")
    extra = len(segments) - len(patterns)
    readings = [[*segments[:at], "/".join(segments[at : at + extra + 1]), *segments[at + extra + 1 :]] for at in spans]
    return any(
        len(reading) == len(patterns) and all(map(_fits, patterns, reading))
        for reading in (readings if extra > 0 else [segments])
    )


def _fits(pattern: str, segment: str) -> bool:
    if not PLACEHOLDER.search(pattern):
        return pattern.casefold() == segment.casefold()
    first, *middle, last = map(re.escape, PLACEHOLDER.split(pattern)[::2])
    # Atomic groups keep the time linear, however many placeholders the segment has.
    return bool(re.fullmatch(first + "".join(f"(?>.+?{text})" for text in middle) + f".+{last}", segment, re.I))


def _fixed_parts(template: str) -> set[tuple[int, str]]:
    """What a template says of a path: that each of its segments is there, and the words that stand in it."""
    patterns = PLACEHOLDER.sub(" ", template).rstrip("/").split("/")
    return {(index, word) for index, pattern in enumerate(patterns) for word in ["", *re.findall(r"\w+", pattern)]}
