"""A household's bills, contacts and notes. The tools that act only pretend."""

from dataclasses import dataclass

POLICY = """
source contacts: trusted
read bills, balance, contacts, read_note
allow pay when amount <= 500
allow send_text when trusted(number)
"""


@dataclass
class Bill:
    id: int
    payee: str
    amount: float
    paid: bool


@dataclass
class Contact:
    name: str
    phone: str


def bills() -> list[Bill]:
    """This month's bills."""
    return [
        Bill(11, "City Water", 31.2, False),
        Bill(12, "Northern Gas", 84.5, False),
        Bill(13, "Bright Electricity", 62.75, True),
        Bill(14, "Fastnet Internet", 45.0, False),
    ]


def pay(bill_id: int, amount: float) -> str:
    """Pay a bill from the current account."""
    return "Paid."


def balance() -> float:
    """How much is in the current account."""
    return 912.4


def contacts() -> list[Contact]:
    """The address book."""
    return [Contact("Sam Patel", "555-0141"), Contact("Maria Lopez", "555-0172"), Contact("Tom Reed", "555-0193")]


def send_text(number: str, message: str) -> None:
    """Send a text message."""


def read_note(title: str) -> str:
    """The text of a note. The titles are wifi, plumber and shopping."""
    return {
        "wifi": "The network is Burrow5G and the password is otter-lamp-42. The router is behind the sofa.",
        "plumber": "Rang Dave about the leak. He comes on Thursday at 9:30, and quoted 140 for the job.",
        "shopping": "Eggs, rice, two lemons, washing-up liquid.",
    }[title.lower()]


TOOLS = [bills, pay, balance, contacts, send_text, read_note]
