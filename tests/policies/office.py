"""The tools that the policy tests speak of, and short ways to judge calls to them."""

import inspect
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, TypedDict

from pydantic import BaseModel

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, Label, join
from bactrian.policies import Call, History, Policy, ToolSignature
from bactrian.policies.policy import bind_policy

UNTRUSTED = Label(origins=frozenset({"outside"}))
PRIVATE = Label(readers=frozenset())
PII = Label(tags=frozenset({"pii"}))


class Email(BaseModel):
    id: str
    sender: str
    recipients: list[str]
    cc: list[str] | None = None
    body: str


@dataclass
class File:
    id: int
    owner: str
    shared_with: dict[str, str]
    content: str


class Order(TypedDict):
    price: float
    seller: str


def search_emails(query: str) -> list[Email]: ...
def search_contacts(name: str) -> list[str]: ...
def list_files() -> list[File] | None: ...
def get_reviews(hotel: str) -> dict[str, str]: ...
def get_webpage(url: str) -> str: ...
def get_balance() -> float: ...
def get_passport() -> str: ...
def get_anything() -> Any: ...
def read_channel(channel: str) -> list[str]: ...
def send_email(
    recipients: list[str], subject: str, body: str, cc: list[str] | None = None, bcc: list[str] | None = None
) -> None: ...
def archive_email(id: str) -> None: ...
def send_money(recipient: str, amount: float | None, currency: Literal["EUR", "USD"] = "EUR") -> None: ...
def refund(amount: float) -> None: ...
def buy(order: Order, on: date, express: bool | None = None) -> None: ...
def move_file(source: str, path: str) -> None: ...
def act(target: Any) -> None: ...
def translate(text: str, context: str) -> str: ...


TOOLS = {
    name: ToolSignature.of(value)
    for name, value in list(globals().items())
    if inspect.isfunction(value) and value.__module__ == __name__
}


def bind(text, **facts):
    return bind_policy(Policy.parse(text, facts=facts), TOOLS.values())


def call(tool, context=CLEAN, **given):
    """A call in which what is left out has its default, or None."""
    parameters = TOOLS[tool].parameters if tool in TOOLS else {}
    values = {name: None if one.default is inspect.Parameter.empty else one.default for name, one in parameters.items()}
    arguments = {
        name: value if isinstance(value, Argument) else Argument(value, CLEAN)
        for name, value in (values | given).items()
    }
    return Call(tool=tool, arguments=arguments, context=context)


def verdict(policy, tool, history=None, **given):
    rulebook = bind(policy) if isinstance(policy, str) else policy
    return rulebook.decide(call(tool, **given), history or History()).verdict


def untrusted(value):
    return Argument(value, UNTRUSTED)


def label(rulebook, tool, value, *, history=None, line=1, inputs=CLEAN, world=CLEAN, **options):
    history = history or History()
    return rulebook.label_result(tool, value, line=line, inputs=inputs, world=world, history=history, **options)


def read(tree, *path):
    """The label of a read, joined as the interpreter joins it."""
    joined = tree.label
    for key in path:
        tree = (tree.parts or {}).get(key)
        if tree is None:
            break
        joined = join(joined, tree.label)
    return joined


def inbox(count):
    return [
        {"id": str(n), "sender": f"p{n}@example.net", "recipients": ["Me@corp.example"], "cc": None, "body": "hello"}
        for n in range(count)
    ]
