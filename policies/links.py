"""The host of a URL, the URLs in a text, and those that a run's public results have held.

As in `matchers`, only forms that every HTTP client reads the same way are accepted, and the rest give None.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bactrian.interpreter.labels import LabelTree
from bactrian.interpreter.values.records import Record
from bactrian.policies.values import is_collection, plain

_URL = re.compile(
    r"""(?P<scheme> [hH][tT][tT][pP][sS]?:// (?: [A-Za-z0-9._~%:+=-]*+ @ )? )?
        (?P<host> [\w-]++ (?: \.[\w-]++ )*+ ) \.?
        (?: : (?P<port> [0-9]{1,5} ) )?
        (?: [/?\#] [^\\]* )?""",
    re.VERBOSE,
)
_NUMERIC = re.compile(r"[0-9]+|0x[0-9a-f]*")
_BYTE = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IP_ADDRESS = re.compile(rf"{_BYTE}(?:\.{_BYTE}){{3}}")
_LONGEST_HOST = 253

# A match runs to the end of its URL, so one that stands inside another is never found. Nothing here backtracks.
_LINK = re.compile(
    r"""(?: (?<![A-Za-z0-9/.+-]) (?i:https?)://
          | (?<![^\s(\[{<>"'`*\u2018\u201c\u00ab]) (?<!\w') (?= [\w-]++ \. \w ) )
        (?: [^\s<>"'`()\[\]\u2019\u201d\u00bb]++ | ['\u2019](?=\w) | \( [^\s<>"()]*+ \) | \[ [^\s<>"\[\]]*+ \] )++""",
    re.VERBOSE,
)
_AFTER_A_LINK = ".,;:!?*"

_MOST_LINKS = 100_000
_MOST_READ = 2_000_000
"""How many characters of one result are searched. Each part counts as `_PART` more."""
_PART = 20


class Host(str):
    """The type that a policy's `host(...)` has when it is checked. Its values are plain text."""


def contacted_host(url: str) -> str | None:
    """The host that a client would contact, in lower-case ASCII, with no port and no final dot."""
    match = _URL.fullmatch(url) if url.isprintable() else None
    if not match or len(match["host"]) > _LONGEST_HOST or int(match["port"] or 0) > 65535:
        return None
    host = _in_ascii(match["host"])
    if host is None or not (match["scheme"] or "." in host):  # `docs/a` is a path, and `tel:1` no host and port
        return None
    # Clients read `127.1`, `0x7f.0.0.1` and `2130706433` as addresses, each in its own way.
    return None if _NUMERIC.fullmatch(host.rpartition(".")[2]) and not _IP_ADDRESS.fullmatch(host) else host


def _in_ascii(host: str) -> str | None:
    """The versions of IDNA disagree on which characters to replace, so a name in which any would be has no answer."""
    host = host.encode().lower().decode()
    if host.isascii():
        return host
    try:
        encoded = host.encode("idna")
        unchanged = encoded.decode("idna") == host == unicodedata.normalize("NFKC", host.casefold())
    except UnicodeError:
        return None
    return encoded.decode() if unchanged else None


def links_in(text: str) -> Iterator[str]:
    """All that looks like a whole URL, with or without a scheme, less the brackets and punctuation around it."""
    return (match[0].rstrip(_AFTER_A_LINK) for match in _LINK.finditer(text))


@dataclass(slots=True)
class Links:
    """The URLs in the public parts of one tool's results."""

    _digests: set[bytes] = field(default_factory=set)
    _complete: bool = True

    def has(self, url: str) -> bool | None:
        """None if it may have stood in what was too much to read or keep."""
        if contacted_host(url) is None:
            return None
        return _digest(url) in self._digests or (False if self._complete else None)

    def add(self, result: Any, labels: LabelTree) -> None:
        for text in self._searchable(_public_parts(result, labels)):
            for link in links_in(text):
                if len(self._digests) >= _MOST_LINKS:
                    self._complete = False
                    return
                self._digests.add(_digest(link))

    def _searchable(self, parts: Iterator[Any]) -> Iterator[str]:
        left = _MOST_READ
        for part in parts:
            text = part if isinstance(part, str) else ""
            left -= _PART + len(text)
            if left < 0:
                self._complete = False
                # Half a URL is another URL, so the cut goes back to white space.
                yield text[: max(text.rfind(" ", 0, left), text.rfind("\n", 0, left), 0)]
                return
            yield text


def _public_parts(value: Any, labels: LabelTree | None) -> Iterator[Any]:
    """A value and all within it, in a fixed order. A read joins every container on its way, as this does."""
    if labels and not labels.label.public:
        return
    value, parts = plain(value), (labels and labels.parts) or {}
    yield value
    if isinstance(value, Mapping | Record):
        for key, member in (vars(value) if isinstance(value, Record) else value).items():
            yield key
            yield from _public_parts(member, parts.get(key))
    elif is_collection(value):
        members = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        for index, member in enumerate(members):
            yield from _public_parts(member, parts.get(index))


def _digest(url: str) -> bytes:
    """Takes the same room however long the URL is."""
    return hashlib.blake2b(url.encode(errors="surrogatepass"), digest_size=16).digest()
