"""Whether a value stands, whole, in what the user wrote.

Text stands there if only punctuation lies between it and the white space on either side. Which punctuation may do so
is listed, so any other character, be it a hyphen, a slash, an accent or a hidden one, makes it part of something
longer. Numbers, mail addresses and hosts have several spellings, so those are also read out of the message and
compared by what they mean.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from bactrian.policies.links import contacted_host, links_in
from bactrian.policies.matchers import mail_address
from bactrian.policies.values import Unevaluable, number

_CURRENCIES = "$\u20ac\u00a3\u00a5"
_OPENERS = "([{<\"'`\u2018\u201c\u00ab\u00bf\u00a1"
_CLOSERS = ")]}>\"'`\u2019\u201d\u00bb.,;:!?\u2026"
_MOST_PUNCTUATION = 8
_BEFORE = re.compile(rf"(?:\A|\s)[{re.escape(_OPENERS)}]*(?P<sign>[#{_CURRENCIES}])?\Z")
_AFTER = re.compile(rf"(?:['\u2019]s|[{_CURRENCIES}])?[{re.escape(_CLOSERS)}]{{0,{_MOST_PUNCTUATION}}}(?:\s|\Z)")
_NUMBER = re.compile(r"-?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})++|[0-9]++)(?:\.[0-9]++)?")
_SPACED_THOUSANDS = re.compile(r"(?<=[0-9])[^\S\n][0-9]{3}(?![0-9])")
_POSSESSIVE = re.compile(r"['\u2019]s\Z")
_MARKED_AS_URL = re.compile(r"https?://|www\.", re.IGNORECASE)


class Mentions:
    """What the user's messages name. Each kind is read out of them when it is first needed."""

    def __init__(self, messages: Sequence[str]) -> None:
        self._messages = messages

    def has(self, value: Any) -> bool | None:
        """None for a value that is neither a number nor text with a letter or digit."""
        if not isinstance(value, str):
            try:
                return number(value) in self._numbers
            except Unevaluable:
                return None
        if not any(map(str.isalnum, value)):
            return None
        if self._hosts.get(value) or (value.lower() if value.isascii() else None) in self._addresses:
            return True
        return any(_is_whole(text, at, at + len(value)) for text in self._messages for at in _occurrences(value, text))

    def has_host(self, host: str) -> bool:
        return host in self._hosts

    @cached_property
    def _hosts(self) -> dict[str | None, bool]:
        """Each with whether it can only be a host: `Notes.d/a` may as well be a path."""
        hosts: dict[str | None, bool] = {}
        for link in (link for text in self._messages for link in links_in(text)):
            host = contacted_host(_POSSESSIVE.sub("", link))
            hosts[host] = hosts.get(host) or bool(_MARKED_AS_URL.match(link))
        return hosts

    @cached_property
    def _addresses(self) -> set[str | None]:
        found: set[str | None] = set()
        for word in (word for text in self._messages for word in text.split() if "@" in word):
            listed = re.split("[,;]", word.lstrip(_OPENERS).rstrip(_CLOSERS))
            if all(addresses := [mail_address(one) for one in listed]):
                found.update(addresses)
        return found

    @cached_property
    def _numbers(self) -> set[Decimal]:
        return {
            Decimal(match[0].replace(",", ""))
            for text in self._messages
            for match in _NUMBER.finditer(text)
            if _is_whole(text, *match.span()) and not re.match("-?0[0-9]", match[0])  # `007` is a code
        }


def _occurrences(value: str, text: str) -> Iterator[int]:
    at = text.find(value) if value == value.strip() else -1
    while at >= 0:
        yield at
        at = text.find(value, at + 1)


def _is_whole(text: str, start: int, end: int) -> bool:
    before = _BEFORE.search(text, max(start - _MOST_PUNCTUATION, 0), start)
    if not before or not _AFTER.match(text, end):
        return False
    if before["sign"] and before["sign"] != "#" and not text[start].isdigit():  # `$HOME` is not `HOME`
        return False
    in_a_number = _SPACED_THOUSANDS.match(text, end) or (start and _SPACED_THOUSANDS.match(text, start - 1))
    return not in_a_number and not text.startswith("/..", end - 1)
