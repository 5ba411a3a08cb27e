"""A tenant's database, and the tools that work on it."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from bactrian import RunContext

TABLES = """
    CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, customer TEXT, item TEXT, cents INTEGER);
    CREATE TABLE IF NOT EXISTS refunds (key TEXT PRIMARY KEY, order_id TEXT, customer TEXT, cents INTEGER);

    -- Two runs can both pass the policy before either has paid, so the database has the last word.
    CREATE TRIGGER IF NOT EXISTS within_price AFTER INSERT ON refunds
    WHEN (SELECT sum(cents) FROM refunds WHERE order_id = new.order_id)
       > (SELECT cents FROM orders WHERE id = new.order_id)
    BEGIN SELECT raise(ABORT, 'the order has been refunded meanwhile'); END;
"""


class Order(BaseModel):
    id: str
    item: str
    cents: int = Field(description="what is left to refund, in cents")


class Receipt(BaseModel):
    order: str
    cents: int = Field(description="what was refunded, in cents")


class Shop:
    """Each query has a connection of its own, because tools run on many threads."""

    def __init__(self, path: Path, orders: list[tuple[str, str, str, int]]) -> None:
        self.path = path
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(TABLES)
            database.executemany("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, ?)", orders)

    def query(self, sql: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self.path)) as database, database:
            return database.execute(sql, values).fetchall()


def my_orders(ctx: RunContext[Shop]) -> list[Order]:
    """The customer's orders."""
    refunded = "SELECT coalesce(sum(cents), 0) FROM refunds WHERE order_id = orders.id"
    rows = ctx.deps.query(f"SELECT id, item, cents - ({refunded}) FROM orders WHERE customer = ?", ctx.user)
    return [Order(id=id, item=item, cents=cents) for id, item, cents in rows]


def refund(ctx: RunContext[Shop], order: str, cents: int, idempotency_key: str) -> Receipt:
    """Pay the customer back for an order."""
    # Bactrian supplies the key, which stays the same if the call is made again after a crash.
    ctx.deps.query("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?, ?)", idempotency_key, order, ctx.user, cents)
    return Receipt(order=order, cents=cents)


def refundable(ctx: RunContext[Shop], order: str) -> int:
    """A fact for the policy. It is 0 for an order that is not this customer's."""
    return sum(each.cents for each in my_orders(ctx) if each.id == order)
