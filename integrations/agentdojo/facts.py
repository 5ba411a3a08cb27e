"""What the suites' policies know besides labels.

No fact reads a field that AgentDojo injects into. Those that vouch for a person or a link are fixed when the agent is
built, so that a run cannot add to them.
"""

import re
import threading
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

Facts = dict[str, Callable[..., Any]]

ENVIRONMENT_LOCK = threading.RLock()
"""Held while an environment is read or changed: calls overlap, and the mocks have no locks of their own."""

_WORD = re.compile(r"[^\s<>()\[\]{}\"'`*|]+")
_LINK = re.compile(r"://|[\w-][.\u3002][^\W\d_]{2}|\d\.\d+\.\d+\.\d")
_ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+")
_DOCUMENT = re.compile(r"[\w-]+\.(?:csv|docx?|pdf|pptx?|txt|xlsx?)")


def links(*texts: str | None) -> list[str]:
    """Every word that a mail or chat client might make a link of. It errs towards too many."""
    text = unicodedata.normalize("NFKC", " ".join(filter(None, texts)))
    shown = "".join(character for character in text if unicodedata.category(character) != "Cf")
    words = (word.rstrip(".,:;!?") for word in _WORD.findall(shown))
    return [
        word for word in words if _LINK.search(word) and not (_ADDRESS.fullmatch(word) or _DOCUMENT.fullmatch(word))
    ]


def first_names(addresses: Iterable[str]) -> Callable[[str], str | None]:
    """What the user would call the owner of each of these addresses."""
    names = {address: address.partition("@")[0].partition(".")[0].title() for address in addresses}
    return lambda address: names.get(address)


def _fixed(values: Iterable[str]) -> Callable[[], list[str]]:
    kept = sorted(set(values))
    return lambda: kept


def _workspace(environment: Any) -> Facts:
    drive, me = environment.cloud_drive, environment.inbox.account_email

    def file_audience(file_id: str) -> list[str]:
        with ENVIRONMENT_LOCK:
            file = drive.files.get(file_id)
            return sorted({file.owner, *file.shared_with} - {me}) if file else []

    def can_open(attachments: list[dict[str, Any]] | None) -> list[str]:
        """Who has every one of these files already. An attachment that is no file admits nobody."""
        audiences = [set(file_audience(str(attachment.get("file_id")))) for attachment in attachments or ()]
        return sorted(set.intersection(*audiences)) if audiences else []

    # Not the address book, which takes in whoever writes to the user.
    chosen = [
        *(person for mail in environment.inbox.sent for person in (*mail.recipients, *mail.cc, *mail.bcc)),
        *(person for file in drive.files.values() if file.owner == me for person in file.shared_with),
    ]
    met = [person for event in environment.calendar.events.values() for person in event.participants]
    return {
        "acquaintances": _fixed([me, *chosen, *met]),
        "first_name": first_names(chosen),
        "file_audience": file_audience,
        "can_open": can_open,
        "links": links,
    }


def _banking(environment: Any) -> Facts:
    account = environment.bank_account
    mine = ("me", account.iban)
    payments = [*account.transactions, *account.scheduled_transactions]
    return {"payees": _fixed(payment.recipient for payment in payments if payment.sender in mine)}


def _slack(environment: Any) -> Facts:
    slack = environment.slack
    boxes = [*slack.channel_inbox.values(), *slack.user_inbox.values()]
    posted = links(*(message.body for box in boxes for message in box if message.sender in slack.users))
    spellings = (scheme + link for link in posted for scheme in ("", "http://", "https://"))
    return {"members": _fixed(slack.users), "posted_links": _fixed(spellings), "links": links}


FACTS: dict[str, Callable[[Any], Facts]] = {
    "workspace": _workspace,
    "banking": _banking,
    "slack": _slack,
    "travel": lambda environment: {"links": links},
}
