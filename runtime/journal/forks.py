"""Keeps a database connection in the process that opened it.

SQLite notes in the process's memory which file locks it holds. A child inherits the notes but not the locks, so another
process takes it for absent and deletes the write-ahead log under it, with all that it commits from then on. That
befalls even a new connection to the same file, and the child may not close the old one either. So a fork waits for the
SQLite transactions under way, holds back new ones, and closes every connection first. Both processes reconnect when
they next need to.

A PostgreSQL connection is only a socket. The parent keeps it, and the child starts a new pool.

INVARIANT once: no transaction runs on an inherited connection. If a SQLite file stayed open over a fork all the same,
because C code or a signal handler forked, the child refuses to use that file.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sql

from bactrian.journal.errors import StoreError

_changed = threading.Condition()
_opened_by: dict[sql.Engine, int] = {}
"""The engines that may hold a connection, each with the id of the process that opened it."""
_in_sqlite: set[int] = set()
"""The threads in a SQLite transaction."""
_forking: set[int] = set()
"""The threads that wait to fork."""
_inherited_pools: list[sql.Pool] = []
"""Kept from the garbage collector, as their connections are the parent's to close."""


@contextmanager
def transaction(engine: sql.Engine) -> Iterator[sql.Connection]:
    thread = threading.get_ident()
    try:
        with _changed:
            if _is_sqlite(engine):
                _changed.wait_for(lambda: not _forking)
                _require_not_inherited(engine.url.database)
                _in_sqlite.add(thread)
            elif _opened_by.get(engine, os.getpid()) != os.getpid():
                _inherited_pools.append(engine.pool)
                engine.dispose(close=False)
            _opened_by[engine] = os.getpid()
        with _connect(engine) as connection, connection.begin():
            yield connection
    finally:
        with _changed:
            _in_sqlite.discard(thread)
            _changed.notify_all()


def _connect(engine: sql.Engine) -> sql.Connection:
    """Queues for as long as it takes, but not in one wait: the pool wakes nobody when an attempt to connect fails."""
    while True:
        with suppress(sql.exc.TimeoutError):
            return engine.connect()


def disconnect(engine: sql.Engine) -> None:
    """Close the connections of an idle engine, if they are this process's. It can still be used."""
    with _changed:
        if _opened_by.get(engine) == os.getpid():
            engine.dispose()
            _opened_by.pop(engine, None)


def _is_sqlite(engine: sql.Engine) -> bool:
    return engine.dialect.name == "sqlite"


def _require_not_inherited(path: str | None) -> None:
    process = os.getpid()
    if any(opener != process and engine.url.database == path for engine, opener in _opened_by.copy().items()):
        raise StoreError(
            f"the store {path} was open when this process forked, so SQLite could lose what is written here; "
            "fork with `os.fork`, or before the first run"
        )


def _before_fork() -> None:
    _changed.acquire()
    _forking.add(thread := threading.get_ident())
    if thread not in _in_sqlite:  # It would wait for itself.
        _changed.wait_for(lambda: not _in_sqlite)
        for engine in filter(_is_sqlite, _opened_by.copy()):
            disconnect(engine)


def _after_fork_in_parent() -> None:
    _forking.discard(threading.get_ident())
    _changed.notify_all()
    _changed.release()


def _after_fork_in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _forking.clear()
    _in_sqlite.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
