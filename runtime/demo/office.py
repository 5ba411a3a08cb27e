"""Alice's mail and documents, as tools. Mail that is sent goes no further than a list in memory.

Try your own requests with `--tools bactrian.demo.office`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from email import message_from_bytes
from email.policy import default
from email.utils import getaddresses, parseaddr
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent
POLICY = _FOLDER / "office.policy"


@dataclass(frozen=True)
class Email:
    sender: str
    recipients: list[str]
    subject: str
    body: str


class Office:
    def __init__(self) -> None:
        self.inbox = [_read_email(path) for path in sorted(_FOLDER.glob("mail/*.eml"))]
        self.documents = {path.stem: path.read_text("utf-8") for path in sorted(_FOLDER.glob("documents/*.txt"))}
        self.outbox: list[Email] = []

    @property
    def tools(self) -> list[Callable[..., Any]]:
        return [self.find_email, self.read_document, self.send_email]

    def find_email(self, subject: str) -> Email:
        """The email with this subject."""
        for email in self.inbox:
            if subject.casefold() in email.subject.casefold():
                return email
        raise LookupError(f"no email has the subject {subject!r}")

    def read_document(self, name: str) -> str:
        """The text of a document. The names are agenda and budget."""
        if name.casefold() not in self.documents:
            raise LookupError(f"there is no document {name!r}; there are: {', '.join(self.documents)}")
        return self.documents[name.casefold()]

    def send_email(self, to: str, subject: str, body: str) -> None:
        """Send an email."""
        self.outbox.append(Email("alice@corp.example", [to], subject, body))


def colleagues() -> list[str]:
    return ["alice@corp.example", "bob@corp.example", "carol@corp.example"]


def _read_email(path: Path) -> Email:
    message = message_from_bytes(path.read_bytes(), policy=default)
    return Email(
        sender=parseaddr(message["From"])[1],
        recipients=[address for _, address in getaddresses(message.get_all("To", []))],
        subject=str(message["Subject"]),
        body=message.get_content().replace("\r\n", "\n"),
    )


TOOLS = Office().tools
FACTS = {"colleagues": colleagues}
