"""Deletes old runs from a database, while other processes go on using it.

It lists what looks old enough, and then deletes a few hundred at a time, so that no writer waits long. Each batch looks
again, under a lock that keeps new turns out. So a turn is either stored first, and keeps its whole conversation, or
finds the conversation gone.

Saved labels and the ledger stay: their data is still there, and any policy may ask for any window.
"""

from collections.abc import Sequence

import sqlalchemy as sql

from bactrian.journal import tables
from bactrian.journal.database import Database
from bactrian.journal.store_protocol import ENDED

_runs = tables.runs
_BATCH = 500
_LOCK = 0xBAC7_21AA


def hold_off(connection: sql.Connection) -> None:
    """Until this transaction ends, nothing is pruned. In SQLite any write has that effect."""
    if connection.dialect.name != "sqlite":
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock_shared(_LOCK)))


def prune(database: Database, before: str) -> int:
    other = _runs.alias()
    is_live = sql.exists().where(other.c.conversation == _runs.c.conversation, _ended(other, before).is_not(sql.true()))
    doomed = sql.and_(_ended(_runs, before), ~is_live)
    with database.transaction() as connection:
        connection.execute(tables.plans.delete().where(tables.plans.c.created < before))
    found = database.rows(sql.select(_runs.c.id, _runs.c.conversation).where(doomed))
    alone = [row["id"] for row in found if row["conversation"] is None]
    conversations = list(dict.fromkeys(row["conversation"] for row in found if row["conversation"] is not None))
    return sum(
        _delete(database, doomed, column.in_(batch))
        for column, names in ((_runs.c.id, alone), (_runs.c.conversation, conversations))
        for batch in _batches(names)
    )


def _ended(runs: sql.FromClause, before: str) -> sql.ColumnElement[bool]:
    """A run whose status or time is damaged may be open or recent, so it stays."""
    return sql.and_(runs.c.status.in_(ENDED), runs.c.updated.like("____-__-__T%"), runs.c.updated < before)


def _delete(database: Database, *conditions: sql.ColumnElement[bool]) -> int:
    with database.transaction() as connection:
        if database.is_server:
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_LOCK)))
        gone = connection.execute(_runs.delete().where(*conditions).returning(_runs.c.id, _runs.c.conversation)).all()
        for batch in _batches([run.id for run in gone]):
            connection.execute(tables.events.delete().where(tables.events.c.run_id.in_(batch)))
        conversations = {run.conversation for run in gone} - {None}
        connection.execute(tables.slots.delete().where(tables.slots.c.conversation.in_(conversations)))
    return len(gone)


def _batches(names: Sequence[str]) -> list[Sequence[str]]:
    return [names[start : start + _BATCH] for start in range(0, len(names), _BATCH)]
