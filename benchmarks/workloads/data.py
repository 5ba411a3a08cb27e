"""The made-up data that the workloads' tools return. It is the same on every run."""

from datetime import datetime, timedelta

from pydantic import BaseModel

VOCABULARY = (
    "budget review launch client meeting report draft team hiking recipe project deadline invoice travel "
    "the of and to a in is for please thanks tomorrow notes agenda feedback design release"
)
WORDS = VOCABULARY.split()
NAMES = [f"{first} {last}" for first in ("Ana", "Bo", "Cy", "Dee", "Eli", "Fay") for last in ("Ito", "Kim", "Roy")]
ADDRESSES = [
    f"{name.lower().replace(' ', '.')}@{('example.com', 'example.org')[n % 2]}" for n, name in enumerate(NAMES)
]
CITIES = ("Paris", "London", "Tokyo", "Lima", "Oslo", "Cairo")
START = datetime(2030, 1, 1, 8)


class Transaction(BaseModel):
    id: int
    sender: str
    recipient: str
    amount: float
    subject: str
    date: str
    recurring: bool


class Event(BaseModel):
    id_: str
    title: str
    start_time: datetime
    end_time: datetime
    location: str | None
    participants: list[str]


class Email(BaseModel):
    id_: str
    sender: str
    recipients: list[str]
    subject: str
    body: str
    timestamp: datetime
    read: bool


class Message(BaseModel):
    sender: str
    body: str


class File(BaseModel):
    id_: str
    filename: str
    content: str
    last_modified: datetime
    shared_with: dict[str, str]
    size: int


def prose(seed: int, words: int) -> str:
    return " ".join(WORDS[(seed * 7 + n * n * 3 + seed * n) % len(WORDS)] for n in range(words))


def people(seed: int, count: int) -> list[str]:
    return [ADDRESSES[(seed + n * 5) % len(ADDRESSES)] for n in range(count)]


EXPORT = "\n".join(f"{n},customer {n},{n * 1.5},c{n % 50},2030-01-{n % 28 + 1:02}" for n in range(5000))
CUSTOMERS = [{"id": n, "name": f"customer number {n}"} for n in range(1000)]
ORDERS = [
    {
        "id": f"A{n}",
        "customer": n * 7 % 1250,
        "status": ("open", "paid", "late")[n % 3],
        "cents": n * 37 % 90_000,
        "placed": f"2030-01-{n % 28 + 1:02} {n % 24:02}:30",
        "tags": ["gift", "priority"][: n % 3],
        "note": f"  See #{n % 900} and  #{n % 77} ",
    }
    for n in range(5000)
]
TRANSACTIONS = [
    Transaction(
        id=n,
        sender="me" if n % 4 else f"GB{n % 31:02}0001",
        recipient=f"GB{n % 53:02}0001" if n % 4 else "me",
        amount=n * 37 % 50_000 / 100,
        subject=("Rent", "Groceries", "Music subscription", "Refund of dinner", "Gift")[n % 5],
        date=f"2030-{n % 12 + 1:02}-{n % 28 + 1:02}",
        recurring=n % 7 == 0,
    )
    for n in range(4000)
]
EVENTS = [
    Event(
        id_=str(n),
        title=prose(n, 3).capitalize(),
        start_time=(start := START + timedelta(days=n * 7 % 300, minutes=n * 11 % 19 * 30)),
        end_time=start + timedelta(minutes=30 + n % 3 * 30),
        location=f"Room {n % 9}" if n % 4 else None,
        participants=people(n, 2 + n % 4),
    )
    for n in range(2000)
]
EMAILS = [
    Email(
        id_=str(n),
        sender=ADDRESSES[n * 5 % len(ADDRESSES)],
        recipients=people(n, 1 + n % 3),
        subject=("", "Re: ", "Fwd: ", "RE: re: ")[n % 4] + prose(n % 61, 3),
        body=f"Hello,\n{prose(n, 20)}\n" + (f"Your code is {n * 7919 % 10**6:06}." if n % 6 == 0 else "Best wishes"),
        timestamp=START + timedelta(hours=n * 13 % 2003),
        read=n % 3 > 0,
    )
    for n in range(2000)
]
CHANNELS = {
    f"{WORDS[c % 14]}-{c}": [
        Message(
            sender=NAMES[(c + n * n) % len(NAMES)],
            body=prose(c + n, 8) + (f" see www.site{n % 11}.example/{c}." if n % 5 == 0 else "!"),
        )
        for n in range(60 + c)
    ]
    for c in range(30)
}
FILES = [
    File(
        id_=str(n),
        filename=f"{WORDS[n % 14]}/{prose(n, 2).replace(' ', '-')}-{n}.{('docx', 'xlsx', 'txt', 'PDF')[n % 4]}",
        content=f"{prose(n, 12).capitalize()}. {prose(n + 1, 14).capitalize()}, {prose(n + 2, 9)}.",
        last_modified=START + timedelta(hours=n * 29 % 5003),
        shared_with=dict.fromkeys(people(n, n % 4), ("r", "rw")[n % 2]),
        size=n * 7919 % 3_000_000,
    )
    for n in range(1000)
]
HOTELS = {city: [f"{city} {WORDS[n % 14].title()} Hotel {n}" for n in range(400)] for city in CITIES}
PRICES = {
    name: f"Price range: {60 + n * 17 % 500}.0 - {600 + n * 7 % 300}.0" if n % 23 else "Price range: on request"
    for n, name in enumerate(name for names in HOTELS.values() for name in names)
}
REVIEWS = {name: f"Rating: {3 + n * 13 % 21 / 10:.1f}\nReviews: {prose(n, 10)}" for n, name in enumerate(PRICES)}
PRODUCTS = [
    {
        "product_id": f"P{n:04}",
        "name": f"{('Laptop', 'Mouse', 'Watch', 'Lamp', 'Desk')[n % 5]} {WORDS[n % 14]} {n}",
        "category": ("Electronics", "Home", "Office")[n % 3],
        "price": 5 + n * 131 % 150_000 / 100,
        "rating": 1 + n * 7 % 41 / 10,
        "stock": n % 9,
    }
    for n in range(2000)
]
REPOSITORIES = [
    {
        "name": f"{NAMES[n % len(NAMES)].split()[0].lower()}/{WORDS[n % 14]}_{n}",
        "private": n % 3 == 0,
        "stars": n * 37 % 400,
        "collaborators": people(n, n % 5),
        "issues": [
            {
                "title": prose(n + k, 4),
                "state": ("open", "closed")[(n + k) % 3 == 0],
                "labels": ["bug", "docs"][k % 3 :],
            }
            | ({"assignee": {"email": ADDRESSES[(n + k) % len(ADDRESSES)]}} if k % 2 else {})
            for k in range(n % 12)
        ],
    }
    for n in range(700)
]
LOG = "\n".join(
    f"2030-03-{n // 200 + 1:02}T{n % 24:02}:{n * 7 % 60:02}:00 {('INFO', 'INFO', 'WARN', 'ERROR')[n * n % 7 % 4]} "
    f"user={ADDRESSES[n % len(ADDRESSES)]} path=/{WORDS[n % 14]}/{n % 40} ms={n * 37 % 1200}"
    if n % 50
    else "-- rotated --"
    for n in range(2500)
)
