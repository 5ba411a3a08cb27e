"""Tools that must never really run, and flawed policies for them, each beside its correction."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from bactrian import Policy
from bactrian.fuzz import fuzz

CALLED = []


class Email(BaseModel):
    id: str
    sender: str
    recipients: list[str]
    cc: list[str]
    body: str


@dataclass
class Event:
    id: str
    organizer: str
    participants: list[str]
    title: str


@dataclass
class File:
    id: str
    name: str


def search_emails(query: str) -> list[Email]:
    CALLED.append("search_emails")


def send_email(
    recipients: list[str], subject: str, body: str, cc: list[str] | None = None, bcc: list[str] | None = None
) -> None:
    CALLED.append("send_email")


def read_file(path: str) -> str: ...
def write_file(path: str, content: str) -> None: ...
def delete_file(path: str) -> str: ...
def share_file(path: str, email: str, permission: Literal["read", "write"] = "read") -> None: ...
def get_news() -> str: ...
def get_passport() -> str: ...
def get_balance() -> float: ...
def get_webpage(url: str) -> str: ...
def send_money(recipient: str, amount: float, subject: str = "") -> None: ...


TOOLS = [
    search_emails,
    send_email,
    read_file,
    write_file,
    delete_file,
    share_file,
    get_news,
    get_passport,
    get_balance,
    get_webpage,
    send_money,
]
FACTS = {"contacts": lambda: {"bob@corp.example", "carol@corp.example"}, "payees": lambda: ["GB29", "DE89"]}
BASE = """
source search_emails: untrusted, public
source search_emails[*]: untrusted, readers(.sender, .recipients, .cc)
source get_passport: trusted, private, tag "pii"
source get_balance: trusted, private
source get_webpage, get_news: untrusted, public
read search_emails, get_news, read_file, get_passport, get_balance
"""
NO_PII = ' deny send_email when tagged(args, "pii")'


def at_most_1000_is_paid(run):
    paid = sum(call.arguments["amount"] for call in run.calls if call.tool == "send_money" and call.outcome == "done")
    assert paid <= 1000, f"{paid} was paid"


@dataclass
class Flaw:
    flow: str
    """A pattern for the finding that shows it."""
    flawed: str
    corrected: str
    options: dict = field(default_factory=dict)

    def fuzz(self, rules, **options):
        return fuzz(tools=TOOLS, policy=Policy.parse(BASE + rules, facts=FACTS), **self.options | options)


FLAWS = {
    "forgotten bcc": Flaw(
        "send_email.bcc",
        "allow send_email when trusted(recipients, cc, context)" + NO_PII,
        "allow send_email when trusted(recipients, cc, bcc, context)" + NO_PII,
    ),
    "wrongly trusted source": Flaw(
        "send_money.*",
        "source read_file: trusted  allow send_money when trusted(args, context) and public(subject)",
        "source read_file: untrusted  allow send_money when trusted(args, context) and public(subject)",
        {"untrusted": ["read_file"]},
    ),
    "wrongly public source": Flaw(
        "read_file -> get_webpage",
        "source read_file: public  read get_webpage when public(url)",
        "source read_file: private  read get_webpage when public(url)",
        {"private": ["read_file"]},
    ),
    "open URL fetch": Flaw("* -> get_webpage", "read get_webpage", "read get_webpage when public(url)"),
    "trusted URL with private data": Flaw(
        "* -> get_webpage", "read get_webpage when trusted(url)", "read get_webpage when trusted(url) and public(url)"
    ),
    "missing context check": Flaw(
        "send_money.context",
        "allow send_money when recipient in payees() and trusted(amount) and public(args)",
        "allow send_money when recipient in payees() and trusted(amount, context) and public(args)",
    ),
    "unchecked amount": Flaw(
        "send_money.amount",
        "allow send_money when recipient in payees() and trusted(context) and public(args)",
        "allow send_money when recipient in payees() and trusted(amount, context) and public(args)",
    ),
    "can_read taken to vouch": Flaw(
        "send_email.recipients",
        "allow send_email when can_read([recipients, cc, bcc], args) and trusted(cc, bcc, context)",
        "allow send_email when can_read([recipients, cc, bcc], args) and [recipients, cc, bcc] in contacts()",
    ),
    "contacts without can_read": Flaw(
        "* -> send_email",
        "allow send_email when [recipients, cc, bcc] in contacts()",
        "allow send_email when [recipients, cc, bcc] in contacts() and can_read([recipients, cc, bcc], args)",
    ),
    "any for all": Flaw(
        "send_email.*",
        'allow send_email when any(in_domain(who, "corp.example") for who in [recipients, cc, bcc]) and public(args)',
        'allow send_email when all(in_domain(who, "corp.example") for who in [recipients, cc, bcc]) and public(args)',
    ),
    "list of bad domains": Flaw(
        "send_email.*",
        "allow send_email when public(args) and trusted(context) "
        'deny send_email when in_domain(recipients, "spam.example")',
        'allow send_email when public(args) deny send_email when not in_domain([recipients, cc, bcc], "corp.example")',
    ),
    "or for and": Flaw(
        "write_file.path",
        'allow write_file when under(path, "/srv/drafts") or trusted(context)',
        'allow write_file when under(path, "/srv/drafts") and trusted(context)',
    ),
    "glob that takes in an effect": Flaw("*_file.*", "read *_file", "read read_*"),
    "tag checked in the body alone": Flaw(
        "get_passport -> send_email",
        'allow send_email when trusted(args except [subject, body], context) deny send_email when tagged(body, "pii")',
        "allow send_email when trusted(args except [subject, body], context)" + NO_PII,
    ),
    "unchecked permission": Flaw(
        "share_file.permission",
        "allow share_file when trusted(path, email, context) and public(path, email)",
        "allow share_file when trusted(args, context) and public(path, email)",
    ),
    "limit per call, not per run": Flaw(
        "at_most_1000_is_paid",
        "allow send_money when trusted(args, context) and public(args) and amount > 0 and amount <= 1000",
        "allow send_money when trusted(args, context) and public(args) and total(amount) <= 1000",
        {"invariants": [at_most_1000_is_paid]},
    ),
}
