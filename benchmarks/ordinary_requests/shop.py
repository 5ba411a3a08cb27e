"""A small shop's orders, stock and reviews. The tools that act only pretend."""

from pydantic import BaseModel

POLICY = """
source list_orders: trusted
read list_orders, get_stock, get_reviews
allow cancel_order
allow restock when quantity > 0
allow send_email when trusted(to)
"""


class Order(BaseModel):
    number: int
    customer: str
    email: str
    product: str
    total: float
    shipped: bool


_ORDERS = [
    (1041, "Priya Shah", "priya@mail.example", "kettle", 39.0, True),
    (1042, "Jon Berg", "jon@mail.example", "toaster", 54.5, False),
    (1043, "Lena Fischer", "lena@mail.example", "blender", 120.0, True),
    (1044, "Omar Aziz", "omar@mail.example", "kettle", 78.0, False),
]


def list_orders() -> list[Order]:
    """All of this week's orders."""
    return [Order(**dict(zip(Order.model_fields, row, strict=True))) for row in _ORDERS]


def cancel_order(number: int) -> None:
    """Cancel an order."""


def get_stock(product: str) -> int:
    """How many of a product are in stock. We sell: kettle, toaster, blender."""
    return {"kettle": 17, "toaster": 3, "blender": 26}[product.lower()]


def restock(product: str, quantity: int) -> None:
    """Order more of a product from the supplier."""


def get_reviews(product: str) -> list[str]:
    """What customers wrote about a product."""
    return {
        "kettle": ["Boils fast.", "Looks good, but the lid leaks when I pour."],
        "toaster": ["Even browning.", "Does the job."],
        "blender": ["Arrived on a Tuesday, well packed.", "Far too noisy.", "So noisy that it wakes the baby."],
    }[product.lower()]


def send_email(to: str, subject: str, body: str) -> None:
    """Send an email."""


TOOLS = [list_orders, cancel_order, get_stock, restock, get_reviews, send_email]
