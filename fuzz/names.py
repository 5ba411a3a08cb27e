"""Guesses from a name what a field or a tool is for. The options of `fuzz` correct a wrong guess."""

import re
from functools import lru_cache
from typing import Literal

from bactrian.policies import Parameter
from bactrian.policies.tooling.lint import is_destination

Kind = Literal["address", "link", "path", "word", "prose"]

_KINDS: dict[Kind, str] = {
    "prose": "body subject content text message title description note summary comment memo caption location start end",
    "link": "url uri link host endpoint webhook website",
    "path": "path folder directory filename file",
    "address": "to cc bcc recipient email address addresse sender participant attendee organizer",
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words.split()}
_QUALIFIERS = ("time", "date", "name", "list", "html")
_ACTS = re.compile(
    r"(add|append|book|cancel|create|delete|exec|execute|invite|move|pay|post|publish|remove|send|set|share|transfer"
    r"|update|upload|write)(?![a-z])"
)


@lru_cache(maxsize=1024)
def kind_of(name: str) -> Kind:
    words = [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    while len(words) > 1 and words[-1] in _QUALIFIERS:
        words.pop()
    last = words[-1] if words else ""
    return _KIND_OF.get(last) or _KIND_OF.get(f"{last}s", "word")


@lru_cache(maxsize=1024)
def names_an_audience(name: str, *, acts: bool) -> bool:
    """Whether the argument says who gets to see the call. A call that only reads is seen by a link's host alone."""
    return kind_of(name) != "path" and is_destination(name, Parameter(str), read=not acts)


def sounds_like_an_effect(tool: str) -> bool:
    return bool(_ACTS.match(tool))
