"""The ledger in SQLite or PostgreSQL. Amounts are text, and are added up here, since SQLite has no exact decimals."""

from collections.abc import Collection
from decimal import Decimal, InvalidOperation

import sqlalchemy as sql

from bactrian.journal import tables
from bactrian.journal.accounts import Balance, Booking
from bactrian.journal.storage import Busy, StoreError

_entries = tables.entries.c
_BALANCE = sql.text(
    "SELECT version, amount, count(amount) FROM bactrian_accounts "
    "LEFT JOIN bactrian_entries ON account = id AND time >= :since WHERE id = :account GROUP BY version, amount"
)
_ADVANCE = sql.text(
    "INSERT INTO bactrian_accounts (id, version) VALUES (:account, :step) "
    "ON CONFLICT (id) DO UPDATE SET version = bactrian_accounts.version + :step RETURNING version"
)
"""It also locks the account until the transaction ends. Accounts are locked in order, so no two runs deadlock."""
_BEGINNING = -1e300


class SqlAccounts:
    def __init__(self, transaction: tables.Transaction) -> None:
        self._transaction = transaction

    def balance(self, account: str, since: float | None) -> Balance:
        with self._transaction() as connection:
            asked = {"account": account, "since": _BEGINNING if since is None else since}
            rows = connection.execute(_BALANCE, asked).all()
        total = sum((_amount(text) * times for _, text, times in rows if times), Decimal(0))
        return Balance(total, rows[0].version if rows else 0)

    def book(self, run_id: str, owner: str, booking: Booking) -> bool:
        with self._transaction() as connection:
            _require_owner(connection, run_id, owner)
            for account in sorted({*booking.amounts, *booking.versions}):
                step = int(account in booking.amounts)
                version = connection.scalar(_ADVANCE, {"account": account, "step": step}) - step
                if booking.versions.get(account, version) != version:
                    connection.rollback()
                    return False
            call = {"run_id": run_id, "call": booking.call, "time": booking.time}
            for account, amount in booking.amounts.items():
                connection.execute(tables.entries.insert(), call | {"account": account, "amount": str(amount)})
        return True

    def take_back(self, run_id: str, owner: str, calls: Collection[str]) -> None:
        doomed = tables.entries.delete().where(_entries.run_id == run_id, _entries.call.in_(calls))
        with self._transaction() as connection:
            _require_owner(connection, run_id, owner)
            for account in sorted(set(connection.scalars(doomed.returning(_entries.account)))):
                connection.execute(_ADVANCE, {"account": account, "step": 1})


def _require_owner(connection: sql.Connection, run_id: str, owner: str) -> None:
    """By a write, which keeps the run from being handed over until the transaction ends."""
    runs = tables.runs
    owned = runs.update().where(runs.c.id == run_id, runs.c.owner == owner).values(owner=owner)
    if not owner or not connection.execute(owned).rowcount:
        raise Busy(f"the run `{run_id}` was taken over by another process")


def _amount(text: str) -> Decimal:
    try:
        if (amount := Decimal(text)).is_finite() and amount > 0:
            return amount
    except (InvalidOperation, TypeError):
        pass
    raise StoreError("an amount in the table `bactrian_entries` is damaged, so the limit cannot be checked")
