"""Compare addresses, URLs and paths by their parts.

Each parser accepts only forms that every mail, HTTP or file library reads the same way, and returns None for the rest.
Nothing is folded but ASCII case, so a look-alike character never equals the letter it imitates.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

_HOST = r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*"
# `%` and `!` are left out of a mailbox, since relays have read them as a route to another host.
_ADDRESS = rf"[A-Za-z0-9_+'=#&.-]+@{_HOST}"
_DISPLAY_NAME = r"""(?:"[\w .,'()-]*" *|[\w .'-]*)"""
_MAILBOX = re.compile(rf"({_ADDRESS})|{_DISPLAY_NAME}<({_ADDRESS})>")
_URL = re.compile(rf"(?:[hH][tT][tT][pP][sS]?://)?({_HOST})\.?(?::[0-9]{{1,5}})?(?:[/?#][^\s\\\x00-\x1f\x7f]*)?")
_HOST_PATTERN = re.compile(rf"(?:\*\.)?{_HOST}")
_UNCLEAR_PATH = re.compile(r"[\\\x00-\x1f\x7f]|%(?:2e|2f|5c|25|00)|[\u2024-\u2026\uff0e\uff0f\uff3c\ufe52]", re.I)
_LONGEST_MAILBOX = 400


def mail_address(text: str) -> str | None:
    """The one address in `bob@x.example` or `Bob <bob@x.example>`, in lower case."""
    match = _MAILBOX.fullmatch(text.strip(" ")) if len(text) <= _LONGEST_MAILBOX else None
    return (match[1] or match[2]).lower() if match else None


def one_spelling(text: str) -> str:
    """The address in a mailbox, and any other text as it is."""
    if "@" not in text or (text.islower() and "<" not in text and " " not in text):
        return text
    return mail_address(text) or text


def mail_domain(text: str) -> str | None:
    address = mail_address(text)
    return address and address.partition("@")[2]


def url_host(text: str) -> str | None:
    """The host of an HTTP URL, whose scheme may be left out. A URL with credentials has none."""
    match = _URL.fullmatch(text)
    return match[1].lower() if match else None


def path_parts(text: str) -> tuple[str, ...] | None:
    """The steps of a POSIX path, the first being "/" or ".". A path with `..` has none, since links can bend it."""
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if not text or _UNCLEAR_PATH.search(text) or any(not part.strip(". ") for part in parts):
        return None
    if parts and text[0] != "/" and (parts[0][0] in "~$" or ":" in parts[0]):  # a home, a variable, a drive or a URL
        return ("", *parts)
    return ("/" if text[0] == "/" else ".", *parts)


def _host_pattern(text: str) -> str | None:
    return text.lower() if _HOST_PATTERN.fullmatch(text) else None


def _host_matches(host: str, pattern: str) -> bool:
    return host.endswith(pattern[1:]) if pattern[0] == "*" else host == pattern


def _is_under(path: tuple[str, ...], folder: tuple[str, ...]) -> bool | None:
    start = path[: len(folder)]
    if start == folder:
        return True
    # Only the file system knows where a relative path starts, and whether letter case matters.
    return None if path[0] != folder[0] or "/".join(start).casefold() == "/".join(folder).casefold() else False


class Matcher(NamedTuple):
    parse: Callable[[str], object]
    parse_pattern: Callable[[str], object]
    matches: Callable[..., bool | None]
    """None when it cannot be told."""
    pattern_help: str


_HOST_HELP = 'write a name such as "corp.example", or "*.corp.example" for its subdomains, in ASCII (punycode)'
MATCHERS = {
    "in_domain": Matcher(mail_domain, _host_pattern, _host_matches, _HOST_HELP),
    "on_host": Matcher(url_host, _host_pattern, _host_matches, _HOST_HELP),
    "under": Matcher(
        path_parts,
        path_parts,
        _is_under,
        'write a folder such as "/srv/shared", with forward slashes and no `..`',
    ),
}
