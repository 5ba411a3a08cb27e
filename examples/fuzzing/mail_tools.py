"""Tools for the fuzzer, which needs only their types."""

from dataclasses import dataclass


@dataclass
class Email:
    sender: str
    body: str


def search_emails(query: str) -> list[Email]:
    raise NotImplementedError


def get_salary() -> str:
    raise NotImplementedError


def send_email(to: str, body: str, bcc: str | None = None) -> None:
    raise NotImplementedError


TOOLS = [search_emails, get_salary, send_email]
