"""A small shop's tools, for comparing policies and tracing their flows."""

from typing import TypedDict

from bactrian.policies import Policy, ToolSignature


class Comment(TypedDict):
    login: str
    body: str
    cc: list[str]


def get_customer(id: int) -> str: ...
def read_file(path: str) -> str: ...
def write_file(path: str, text: str) -> None: ...
def list_comments(issue: int) -> list[Comment]: ...
def redact(text: str) -> str: ...
def refund(order: str, amount: float) -> None: ...
def send_email(to: str, body: str) -> None: ...
def open_ticket(text: str) -> None: ...


TOOLS = [get_customer, read_file, write_file, list_comments, redact, refund, send_email, open_ticket]
FACTS = {"staff": lambda: ["ann"]}
SIGNATURES = [*map(ToolSignature.of, TOOLS)]


def parse(text):
    return Policy.parse(text.replace("; ", "\n"), facts=FACTS)
