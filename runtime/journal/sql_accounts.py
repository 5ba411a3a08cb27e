"""The ledger in SQLite or PostgreSQL. Amounts are text, and are added up here, since SQLite has no exact decimals."""

import math
from collections.abc import Collection
from decimal import Decimal

import sqlalchemy as sql

from bactrian.journal import tables
from bactrian.journal.accounts import Balance, Booking
from bactrian.journal.database import Database, Forms
from bactrian.journal.errors import Busy

_entries = tables.entries.c
_BALANCE = sql.text(
    "SELECT version, NULL AS amount, NULL AS time, 0 AS times FROM bactrian_accounts WHERE id = :account UNION ALL "
    "SELECT NULL, amount, max(time), count(*) FROM bactrian_entries "
    "WHERE account = :account AND time >= :since GROUP BY amount UNION ALL "
    "SELECT NULL, amount, time, 1 FROM bactrian_entries WHERE account = :account AND time IS NULL"
)
"""One statement, so that the entries are those of that version. A time that is no number sorts last, or is NULL."""
_ADVANCE = sql.text(
    "INSERT INTO bactrian_accounts (id, version) VALUES (:account, :step) "
    "ON CONFLICT (id) DO UPDATE SET version = bactrian_accounts.version + :step RETURNING version"
)
"""It also locks the account until the transaction ends. Accounts are locked in order, so no two runs deadlock."""
_BEGINNING = -1e300
_LEDGER = "the ledger, without which a limit cannot be checked,"
_ENTRY_FORMS: Forms = {"time": math.isfinite, "amount": lambda text: 0 < +Decimal(text) < math.inf}


class SqlAccounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def balance(self, account: str, since: float | None) -> Balance:
        self._database.check_index(_LEDGER, _entries.account)
        rows = self._database.rows(_BALANCE, {"account": account, "since": _BEGINNING if since is None else since})
        total = Decimal(0)
        for row in rows:
            if row["times"]:
                entry = {"account": account, "time": row["time"], "amount": row["amount"]}
                self._database.check(_LEDGER, tables.entries, entry, _ENTRY_FORMS)
                total += Decimal(row["amount"]) * row["times"]
        version = next((row["version"] for row in rows if not row["times"]), None if rows else 0)
        self._database.check(_LEDGER, tables.accounts, {"id": account, "version": version})
        return Balance(total, version or 0)

    def book(self, run_id: str, owner: str, booking: Booking) -> bool:
        with self._database.transaction() as connection:
            _require_owner(connection, run_id, owner)
            for account in sorted({*booking.amounts, *booking.versions}):
                step = int(account in booking.amounts)
                version = connection.scalar(_ADVANCE, {"account": account, "step": step})
                self._database.check(_LEDGER, tables.accounts, {"id": account, "version": version})
                if account in booking.versions and booking.versions[account] != version - step:
                    connection.rollback()
                    return False
            call = {"run_id": run_id, "call": booking.call, "time": booking.time}
            for account, amount in booking.amounts.items():
                connection.execute(tables.entries.insert(), call | {"account": account, "amount": str(amount)})
        return True

    def take_back(self, run_id: str, owner: str, calls: Collection[str]) -> None:
        doomed = tables.entries.delete().where(_entries.run_id == run_id, _entries.call.in_(calls))
        with self._database.transaction() as connection:
            _require_owner(connection, run_id, owner)
            for account in sorted(set(connection.scalars(doomed.returning(_entries.account))), key=str):
                connection.execute(_ADVANCE, {"account": account, "step": 1})


def _require_owner(connection: sql.Connection, run_id: str, owner: str) -> None:
    """By a write, which keeps the run from being handed over until the transaction ends."""
    runs = tables.runs
    owned = runs.update().where(runs.c.id == run_id, runs.c.owner == owner).values(owner=owner)
    if not owner or not connection.execute(owned).rowcount:
        raise Busy(f"the run `{run_id}` was taken over by another process")
