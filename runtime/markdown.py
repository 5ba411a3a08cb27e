"""Output as Markdown in which untrusted text is only ever text."""

import re
from collections.abc import Sequence

from bactrian.grammar.diagnostics import visible
from bactrian.interpreter.labels import Label

_MARKUP = re.compile(r"[][<>!\\`*_~#|&$]")
_LINK_OPENERS = re.compile(r"[\[<]")


def _entity(match: re.Match[str]) -> str:
    # Unlike a backslash, an entity cannot be undone by the character before it.
    return f"&#{ord(match[0])};"


def without_links(text: str) -> str:
    """No image, link or HTML can begin in it."""
    return _LINK_OPENERS.sub(_entity, text)


def as_markdown(pieces: Sequence[tuple[str, Label]]) -> str:
    if all(label.trusted for _, label in pieces):
        return "".join(text for text, _ in pieces)
    # Trusted text may not open a link either, since untrusted text could be what completes it.
    return "".join(
        without_links(text) if label.trusted else _MARKUP.sub(_entity, visible(text)) for text, label in pieces
    )
