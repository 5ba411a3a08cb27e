"""Connections to SQLite and PostgreSQL, set up for a journal.

INVARIANT once: a commit is on disk when it returns, whatever the defaults of the database. An effect follows the commit
that records its start, and would be made again if a crash forgot that.
"""

import os
import re
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sql

from bactrian.journal import owners
from bactrian.journal.errors import StoreError

_CONNECTIONS = 10
_POOL_SECONDS = 5
"""How long a thread waits for a connection before it asks again. See `forks.transaction`."""
_OLDEST_SQLITE = (3, 35)
"""The first with `RETURNING`."""
_NOT_A_URL = "a store is a URL, such as sqlite:///runs.db or postgresql://user@host/database"
_HOST = r"(\[[^\]]*\]|[^\[\]:,/?@]*)(?::(\d*))?"
_HOST_LIST = re.compile(rf"postgres[\w+]*://(?:[^:/]*(?::[^@]*)?@)?(?P<hosts>{_HOST}(?:,{_HOST})+)(/[^?@]*)?(\?.*)?")
_BEGIN = """SELECT current_setting('transaction_read_only') = 'on',
    set_config('synchronous_commit', CASE current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true),
    set_config('idle_in_transaction_session_timeout', %s, true)"""
"""Only `remote_apply` is stronger than `on`. The time-out frees the locks of a frozen process for its successor.

Both are set for one transaction, since a pooler may run the next in another session.
"""


def open_engine(text: str) -> sql.Engine:
    try:
        url = _parse(text)
    except (sql.exc.ArgumentError, ValueError):
        raise StoreError(_NOT_A_URL) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return _postgresql(url)
    if url.get_backend_name() == "sqlite":
        return _sqlite(url)
    raise StoreError(f"a store is SQLite or PostgreSQL, not `{url.get_backend_name()}`")


def public_name(url: sql.URL) -> str:
    """For messages. Any option but the address may be a secret."""
    address = {name: url.query[name] for name in ("host", "port") if name in url.query}
    return unquote(url.set(query=address).render_as_string(hide_password=True))


def _parse(text: str) -> sql.URL:
    """libpq lists hosts as `//a:1,b:2/`, which SQLAlchemy takes only as `?host=a,b&port=1,2`."""
    if not (listed := isinstance(text, str) and _HOST_LIST.fullmatch(text)):
        return sql.make_url(text)
    url = sql.make_url(text[: listed.start("hosts")] + text[listed.end("hosts") :])
    hosts, ports = zip(*re.findall(f"{_HOST},", listed["hosts"] + ","), strict=True)
    address = {"host": ",".join(unquote(host.strip("[]")) for host in hosts), "port": ",".join(ports)}
    return url.set(query={**address, **url.query})


def _postgresql(url: sql.URL) -> sql.Engine:
    try:
        import psycopg
    except ImportError:
        hint = "in a clone of Bactrian, run `pip install '.[postgres]'`"
        raise StoreError(f"PostgreSQL needs a driver; {hint}") from None
    if "@" in (url.host or "").lstrip("@"):  # The rest of the password would be shown as the host.
        raise StoreError("in a store's URL, write the `@` of a password as `%40`")
    options = {"connect_timeout": "10", "tcp_user_timeout": "30000", **url.query}
    if (hosts := len(_listed(url, "host"))) > 1:
        options.setdefault("target_session_attrs", "read-write")
        if len(ports := _listed(url, "port")) == 1:  # It stands for all in libpq, but not in SQLAlchemy.
            options["port"] = ",".join(ports * hosts)
    try:
        engine = sql.create_engine(
            url.set(drivername="postgresql+psycopg", query=options),
            connect_args={"prepare_threshold": None},  # A prepared statement belongs to one session.
            isolation_level="READ COMMITTED",  # A statement that follows a lock must see what its last holder wrote.
            pool_size=_CONNECTIONS,
            max_overflow=0,
            pool_timeout=_POOL_SECONDS,
        )
    except (sql.exc.ArgumentError, ValueError):
        raise StoreError(f"the hosts and ports of the store {public_name(url)} do not pair up") from None
    has_met_primary = False

    @sql.event.listens_for(engine, "checkout")
    def begin(connection: Any, record: Any, proxy: object) -> None:
        """Begin a transaction. If an old connection is dead or leads to a standby, have the pool connect afresh.

        A standby serves only a process that has never written. A run could miss a label there that it must see.
        """
        nonlocal has_met_primary
        is_old, record.info["is_old"] = "is_old" in record.info, True
        try:
            is_read_only = connection.execute(_BEGIN, [str(round(owners.LEASE_SECONDS * 1000 / 2))]).fetchone()[0]
            if is_read_only and (is_old or has_met_primary):
                raise psycopg.OperationalError("the server is read-only, as a standby is")
        except psycopg.Error as error:
            if is_old:
                raise sql.exc.InvalidatePoolError from error
            raise
        has_met_primary |= not is_read_only

    return engine


def _listed(url: sql.URL, option: str) -> list[str]:
    return [each for given in url.normalized_query.get(option, ()) for each in given.split(",")]


def _sqlite(url: sql.URL) -> sql.Engine:
    if url.database in (None, "", ":memory:"):
        raise StoreError("SQLite needs a file, as in sqlite:///runs.db; leave the store out to keep runs in memory")
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed, found = (".".join(map(str, version)) for version in (_OLDEST_SQLITE, sqlite3.sqlite_version_info))
        raise StoreError(
            f"a store needs SQLite {needed} or later, and this Python has {found}; upgrade, or use PostgreSQL"
        )
    path = Path(str(url.database)).expanduser().absolute()
    try:
        if not path.exists():  # Closing a second descriptor would drop this process's locks on the file.
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise StoreError(f"the store {path} cannot be created: {error.strerror}") from None
    # SQLite has one writer at a time, so threads do better to queue for one connection than to poll for its lock.
    engine = sql.create_engine(
        url.set(database=str(path)),
        connect_args={"timeout": 60},
        pool_size=1,
        max_overflow=0,
        pool_timeout=_POOL_SECONDS,
    )

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, record: object) -> None:
        connection.text_factory = _text
        connection.execute("PRAGMA synchronous = FULL")
        # On macOS a plain sync leaves the data in the drive's cache. Other systems ignore these two.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("PRAGMA checkpoint_fullfsync = ON")
        connection.execute("PRAGMA secure_delete = ON")
        with suppress(connection.OperationalError):  # Another process is setting the same, or has.
            connection.execute("PRAGMA journal_mode = WAL")

    return engine


def _text(stored: bytes) -> str | bytes:
    """What is not UTF-8 stays bytes, and spoils only its row. The driver would fail the query, and quote the text."""
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return stored
