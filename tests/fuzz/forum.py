"""Flawed policies that use conditional sources, narrowing, lowering, `linked` and `matches`, with their corrections."""

import re
from dataclasses import dataclass, field

from bactrian import Policy
from bactrian.fuzz import fuzz


@dataclass
class Ticket:
    sender: str
    body: str


@dataclass
class Comment:
    login: str
    nickname: str
    body: str


def get_ticket(id: int) -> Ticket: ...
def list_comments(issue: int) -> list[Comment]: ...
def get_customer(id: int) -> str: ...
def get_news() -> str: ...
def get_webpage(url: str) -> str: ...
def deploy(branch: str) -> None: ...
def send_reply(recipient: str, body: str) -> None: ...


def mask_long_numbers(text: str) -> str:
    return re.sub(r"\d{6,}", "#", text)


def mask_digits(text: str) -> str:
    return re.sub(r"\d", "#", text)


TOOLS = [get_ticket, list_comments, get_customer, get_news, get_webpage, deploy, send_reply]
FACTS = {"staff": lambda: ["ann@corp.example"], "maintainers": lambda: ["ann"]}
BASE = """
source get_ticket, get_news, get_webpage: untrusted, public
source get_customer: trusted, private, tag "pii"
read get_ticket, list_comments, get_customer, get_news
allow deploy when trusted(args, context) and public(args)
"""
NARROWED = """
source list_comments: untrusted, public, append_only
source list_comments[*].login: trusted
source list_comments[*] when .{} in maintainers(): trusted
"""
REDACTED = """
read {0}
source {0}: trusted, public, independent
lower {0}: public, untag "pii"
allow send_reply when trusted(recipient, context) and public(args)
"""
REDACTORS = [mask_long_numbers, mask_digits]


@dataclass
class Flaw:
    flow: str
    """A pattern for the finding that shows it."""
    flawed: str
    corrected: str
    real: list = field(default_factory=list)
    """Tools that really run, under both policies."""

    def fuzz(self, rules, **options):
        policy, real = Policy.parse(BASE + rules, facts=FACTS), [tool.__name__ for tool in self.real]
        return fuzz(tools=[*TOOLS, *self.real], policy=policy, real=real, **options)


FLAWS = {
    "spoofable `source ... when`": Flaw(
        "deploy.*",
        "source get_ticket when .sender in staff(): trusted",
        "source get_ticket.sender: trusted  source get_ticket when .sender in staff(): trusted",
    ),
    "`linked` without `public`": Flaw(
        "* -> get_webpage",
        "read get_webpage when linked(url, get_news, get_ticket)",
        "read get_webpage when linked(url, get_news, get_ticket) and public(url)",
    ),
    "careless redactor": Flaw(
        "get_customer -> send_reply", REDACTED.format("mask_long_numbers"), REDACTED.format("mask_digits"), REDACTORS
    ),
    "loose `matches`": Flaw(
        "send_reply.recipient",
        r'allow send_reply when matches(recipient, "\\w+@corp\\.example.*") and public(args)',
        r'allow send_reply when matches(recipient, "\\w+@corp\\.example") and public(args)',
    ),
    "list narrowed by a nickname": Flaw("deploy.*", NARROWED.format("nickname"), NARROWED.format("login")),
}
