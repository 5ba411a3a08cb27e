"""Connections to SQLite and PostgreSQL, set up for a journal."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from bactrian.journal import owners
from bactrian.journal.storage import StoreError

_CONNECTIONS = 10


def open_engine(text: str) -> sql.Engine:
    try:
        url = sql.make_url(text)
    except (sql.exc.ArgumentError, ValueError):
        raise StoreError("a store is a URL, such as sqlite:///runs.db or postgresql://user@host/database") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return _postgresql(url)
    if url.get_backend_name() == "sqlite":
        return _sqlite(url)
    raise StoreError(f"a store is SQLite or PostgreSQL, not `{url.get_backend_name()}`")


def _postgresql(url: sql.URL) -> sql.Engine:
    patience = {"connect_timeout": "10", "tcp_user_timeout": "30000"}
    url = url.set(drivername="postgresql+psycopg", query={**patience, **url.query})
    try:
        engine = sql.create_engine(url, pool_pre_ping=True, pool_size=_CONNECTIONS, max_overflow=0, pool_timeout=120)
    except ImportError:
        hint = "in a clone of Bactrian, run `pip install '.[postgres]'`"
        raise StoreError(f"PostgreSQL needs a driver; {hint}") from None

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, record: object) -> None:
        # A process that freezes in a transaction must not keep its run's row locked against a successor.
        connection.execute(f"SET idle_in_transaction_session_timeout = {round(owners.LEASE_SECONDS * 1000 / 2)}")
        connection.commit()

    return engine


def _sqlite(url: sql.URL) -> sql.Engine:
    if url.database in (None, "", ":memory:"):
        raise StoreError("SQLite needs a file, as in sqlite:///runs.db; leave the store out to keep runs in memory")
    path = Path(str(url.database)).expanduser().absolute()
    try:
        if not path.exists():  # Closing a second descriptor would drop this process's locks on the file.
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise StoreError(f"the store {path} cannot be created: {error.strerror}") from None
    # SQLite has one writer at a time, so threads do better to queue for one connection than to poll for its lock.
    engine = sql.create_engine(
        url.set(database=str(path)), connect_args={"timeout": 60}, pool_size=1, max_overflow=0, pool_timeout=300
    )

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, record: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        with suppress(connection.OperationalError):  # Another process is setting the same, or has.
            connection.execute("PRAGMA journal_mode = WAL")

    return engine
