"""Journals in SQLite or PostgreSQL."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from bactrian.journal import owners
from bactrian.journal.events import Event, now
from bactrian.journal.stores import OPEN, Busy, RunInfo, StoreError

_tables = sql.MetaData()


def _column(name: str, kind: Any = sql.Text, **options: Any) -> sql.Column[Any]:
    return sql.Column(name, kind, **{"nullable": False, **options})


_version = sql.Table("bactrian_version", _tables, _column("version", sql.Integer))
_runs = sql.Table(
    "bactrian_runs",
    _tables,
    _column("id", primary_key=True),
    _column("status"),
    _column("conversation", nullable=True, index=True),
    _column("created"),
    _column("updated", index=True),
    _column("length", sql.Integer),
    _column("head"),
    _column("owner"),
    _column("lease", sql.Double),
    _column("cancelled", sql.Boolean),
)
_events = sql.Table(
    "bactrian_events",
    _tables,
    _column("run_id", primary_key=True),
    _column("sequence", sql.Integer, primary_key=True),
    *map(_column, ("kind", "key", "time", "details", "values_hash", "hash", "payload")),
)
_plans = sql.Table("bactrian_plans", _tables, _column("key", primary_key=True), _column("source"), _column("created"))

MIGRATIONS: list[Callable[[sql.Connection], None]] = [_tables.create_all]
"""Step n takes a database from version n to n + 1. A released step never changes."""
_MIGRATION_LOCK = 0xBAC7_21A9


class SqlStore:
    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        self._name = self._engine.url.set(query={}).render_as_string(hide_password=True)
        self._leases: dict[str, str] = {}
        self._lock = threading.Lock()
        self._renewing = False
        self._migrate()

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sql.exc.SQLAlchemyError as error:
            # The driver's own message, because SQLAlchemy's quotes the statement.
            reason = str(getattr(error, "orig", None) or type(error).__name__).strip().split("\n")[0]
            raise StoreError(f"the store {self._name} failed: {reason}") from error

    def _migrate(self) -> None:
        with self._transaction() as connection:
            if self._found_version(connection) == len(MIGRATIONS):
                return
        with self._transaction() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            for step in MIGRATIONS[self._found_version(connection) :]:
                step(connection)
            connection.execute(_version.delete())
            connection.execute(_version.insert().values(version=len(MIGRATIONS)))

    def _found_version(self, connection: sql.Connection) -> int:
        exists = connection.dialect.has_table(connection, _version.name)
        found: int = (connection.scalar(sql.select(_version.c.version)) or 0) if exists else 0
        if found > len(MIGRATIONS):
            raise StoreError(f"the store {self._name} has version {found}, from a newer Bactrian; upgrade to open it")
        return found

    def create(self, run: RunInfo, first: Event) -> None:
        try:
            with self._transaction() as connection:
                connection.execute(_runs.insert(), asdict(run) | {"lease": _new_lease()})
                connection.execute(_events.insert(), _row(first))
        except StoreError as error:
            if isinstance(error.__cause__, sql.exc.IntegrityError):
                raise Busy(f"there is already a run `{run.id}`") from None
            raise
        self._keep_lease(run.id, run.owner)

    def info(self, run_id: str) -> RunInfo | None:
        return next(iter(self._select_runs(_runs.select().where(_runs.c.id == run_id))), None)

    def runs(self, *, status: str | None = None, conversation: str | None = None, limit: int = 100) -> list[RunInfo]:
        wanted = {
            name: value for name, value in (("status", status), ("conversation", conversation)) if value is not None
        }
        return self._select_runs(_runs.select().filter_by(**wanted).order_by(_runs.c.updated.desc()).limit(limit))

    def _select_runs(self, query: sql.Select[Any]) -> list[RunInfo]:
        with self._transaction() as connection:
            return [RunInfo(**row) for row in connection.execute(query).mappings()]

    def events(self, run_id: str) -> list[Event]:
        with self._transaction() as connection:
            query = _events.select().where(_events.c.run_id == run_id).order_by(_events.c.sequence)
            rows = [dict(row) for row in connection.execute(query).mappings()]
        try:
            return [
                Event(details={**json.loads(row.pop("details"))}, _payload=row.pop("payload"), **row) for row in rows
            ]
        except (ValueError, TypeError):
            raise StoreError(f"the journal of run `{run_id}` is damaged: an event is not JSON") from None

    def hand_over(self, run_id: str, owner: str, successor: str) -> bool:
        if not successor:
            self._leases.pop(owner, None)
        with self._transaction() as connection:
            changed = connection.execute(_owned(run_id, owner).values(owner=successor, lease=_new_lease())).rowcount
        if changed and successor:
            self._keep_lease(run_id, successor)
        return changed == 1

    def append(self, event: Event, owner: str, status: str) -> bool:
        update = _owned(event.run_id, owner).where(_runs.c.length == event.sequence - 1).returning(_runs.c.cancelled)
        with self._transaction() as connection:
            changes = {"status": status, "updated": event.time, "length": event.sequence, "head": event.hash}
            cancelled: bool | None = connection.scalar(update.values(changes))
            if cancelled is None:
                raise Busy(f"the run `{event.run_id}` was taken over by another process")
            connection.execute(_events.insert(), _row(event))
        return cancelled

    def cancel(self, run_id: str) -> None:
        with self._transaction() as connection:
            connection.execute(_runs.update().where(_runs.c.id == run_id).values(cancelled=True))

    def cached_plan(self, key: str) -> str | None:
        with self._transaction() as connection:
            source: str | None = connection.scalar(sql.select(_plans.c.source).where(_plans.c.key == key))
        return source and json.loads(source)

    def cache_plan(self, key: str, source: str) -> None:
        with self._transaction() as connection:
            connection.execute(_plans.delete().where(_plans.c.key == key))
            connection.execute(_plans.insert().values(key=key, source=json.dumps(source), created=now()))

    def prune(self, before: str) -> int:
        """Delete the runs that ended before this time. A conversation goes whole or not at all."""
        stale = sql.and_(_runs.c.updated < before, _runs.c.status.not_in(OPEN))
        live = sql.select(_runs.c.conversation).where(~stale, _runs.c.conversation.is_not(None)).correlate(None)
        doomed = sql.and_(stale, sql.or_(_runs.c.conversation.is_(None), _runs.c.conversation.not_in(live)))
        with self._transaction() as connection:
            connection.execute(_plans.delete().where(_plans.c.created < before))
            ids = list(connection.scalars(_runs.delete().where(doomed).returning(_runs.c.id)))
            for start in range(0, len(ids), 500):
                connection.execute(_events.delete().where(_events.c.run_id.in_(ids[start : start + 500])))
        return len(ids)

    def _keep_lease(self, run_id: str, owner: str) -> None:
        with self._lock:
            self._leases[owner] = run_id
            if not self._renewing:
                self._renewing = True
                threading.Thread(target=self._renew_leases, name="bactrian-leases", daemon=True).start()

    def _renew_leases(self) -> None:
        while True:
            time.sleep(owners.LEASE_SECONDS / 4)
            with self._lock:
                leases = dict(self._leases)
                if not leases:
                    self._renewing = False
                    return
            for owner, run_id in leases.items():
                with suppress(StoreError), self._transaction() as connection:
                    connection.execute(_owned(run_id, owner).values(lease=_new_lease()))


def _owned(run_id: str, owner: str) -> sql.Update:
    return _runs.update().where(_runs.c.id == run_id, _runs.c.owner == owner)


def _new_lease() -> float:
    return time.time() + owners.LEASE_SECONDS


def _row(event: Event) -> dict[str, Any]:
    row = event.export() | {"details": json.dumps(event.details), "payload": event._payload}
    del row["format"]
    return row


def _engine(text: str) -> sql.Engine:
    try:
        url = sql.make_url(text)
    except (sql.exc.ArgumentError, ValueError):
        raise StoreError("a store is a URL, such as sqlite:///runs.db or postgresql://user@host/database") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
        try:
            return sql.create_engine(url, pool_pre_ping=True, pool_timeout=120)
        except ImportError:
            raise StoreError("PostgreSQL needs a driver: in a clone of Bactrian, `pip install '.[postgres]'`") from None
    if url.get_backend_name() != "sqlite":
        raise StoreError(f"a store is SQLite or PostgreSQL, not `{url.get_backend_name()}`")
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
