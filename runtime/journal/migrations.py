"""The steps that bring a database to today's tables.

A new store takes every step, as an old one did. So each step spells out its own change, and none may read the
definitions in `tables.py`, which move on.
"""

from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sql

from bactrian.journal import codec
from bactrian.journal.events import digest
from bactrian.journal.store_protocol import user_key

_VERSION_1 = (
    "CREATE TABLE bactrian_version (version INTEGER NOT NULL)",
    """CREATE TABLE bactrian_runs (
        id TEXT NOT NULL,
        status TEXT NOT NULL,
        conversation TEXT,
        created TEXT NOT NULL,
        updated TEXT NOT NULL,
        length INTEGER NOT NULL,
        head TEXT NOT NULL,
        owner TEXT NOT NULL,
        lease {double} NOT NULL,
        cancelled BOOLEAN NOT NULL,
        PRIMARY KEY (id)
    )""",
    "CREATE INDEX ix_bactrian_runs_conversation ON bactrian_runs (conversation)",
    "CREATE INDEX ix_bactrian_runs_updated ON bactrian_runs (updated)",
    """CREATE TABLE bactrian_events (
        run_id TEXT NOT NULL,
        sequence INTEGER NOT NULL,
        kind TEXT NOT NULL,
        "key" TEXT NOT NULL,
        time TEXT NOT NULL,
        details TEXT NOT NULL,
        values_hash TEXT NOT NULL,
        hash TEXT NOT NULL,
        payload TEXT NOT NULL,
        PRIMARY KEY (run_id, sequence)
    )""",
    """CREATE TABLE bactrian_plans (
        "key" TEXT NOT NULL,
        source TEXT NOT NULL,
        created TEXT NOT NULL,
        PRIMARY KEY ("key")
    )""",
)

_VERSION_2 = (
    """CREATE TABLE bactrian_labels (
        storage TEXT NOT NULL,
        "key" TEXT COLLATE {bytewise} NOT NULL,
        digest TEXT NOT NULL,
        label TEXT NOT NULL,
        follows TEXT NOT NULL,
        mover TEXT NOT NULL,
        PRIMARY KEY (storage, "key", digest)
    )""",
    "CREATE INDEX ix_bactrian_labels_mover ON bactrian_labels (mover)",
    "CREATE TABLE bactrian_accounts (id TEXT NOT NULL, version BIGINT NOT NULL, PRIMARY KEY (id))",
    """CREATE TABLE bactrian_entries (
        run_id TEXT NOT NULL,
        call TEXT NOT NULL,
        account TEXT NOT NULL,
        time {double} NOT NULL,
        amount TEXT NOT NULL,
        PRIMARY KEY (run_id, call, account)
    )""",
    "CREATE INDEX ix_bactrian_entries_account ON bactrian_entries (account, time, amount)",
    """CREATE TABLE bactrian_slots (
        conversation TEXT NOT NULL,
        "key" TEXT NOT NULL,
        text TEXT NOT NULL,
        PRIMARY KEY (conversation, "key")
    )""",
    "ALTER TABLE bactrian_runs ADD COLUMN user_key TEXT",
    "CREATE INDEX ix_bactrian_runs_created ON bactrian_runs (created, id)",
    "CREATE INDEX ix_bactrian_runs_user ON bactrian_runs (user_key, created, id)",
    "CREATE INDEX ix_bactrian_runs_status ON bactrian_runs (status, created, id)",
)
_FIRST_EVENTS = "SELECT run_id, values_hash, payload FROM bactrian_events WHERE sequence = 1"
_SET_USER = "UPDATE bactrian_runs SET user_key = :user WHERE id = :run"


def _create_version_1(connection: sql.Connection) -> None:
    double = sql.Double().compile(connection.dialect)
    for statement in _VERSION_1:
        connection.exec_driver_sql(statement.format(double=double))


def _upgrade_to_version_2(connection: sql.Connection) -> None:
    double = sql.Double().compile(connection.dialect)
    bytewise = "BINARY" if connection.dialect.name == "sqlite" else '"C"'  # Keys are looked up by ranges.
    for statement in _VERSION_2:
        connection.exec_driver_sql(statement.format(double=double, bytewise=bytewise))
    _index_users(connection)


def _index_users(connection: sql.Connection) -> None:
    """A run whose first event is damaged is left as nobody's."""
    with connection.execute(sql.text(_FIRST_EVENTS).execution_options(yield_per=500)) as events:
        for batch in events.partitions():
            users = []
            for run_id, values_hash, payload in batch:
                with suppress(Exception):
                    if digest(payload) == values_hash:
                        users.append({"run": run_id, "user": user_key(codec.decode(payload)[1]["user"])})
            if users:
                connection.execute(sql.text(_SET_USER), users)


MIGRATIONS: list[Callable[[sql.Connection], None]] = [_create_version_1, _upgrade_to_version_2]
"""Step n takes a database from version n to n + 1. A released step never changes."""
