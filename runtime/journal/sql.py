"""Journals in SQLite or PostgreSQL."""

import json
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

import sqlalchemy as sql

from bactrian.journal import forks, owners, tables
from bactrian.journal.engines import open_engine
from bactrian.journal.events import Event, now
from bactrian.journal.migrations import MIGRATIONS
from bactrian.journal.sql_accounts import SqlAccounts
from bactrian.journal.sql_labels import SqlLabels
from bactrian.journal.storage import OPEN, Busy, RunInfo, StoreError, Unreachable, Unreplayable

_version, _runs, _events, _plans = tables.version, tables.runs, tables.events, tables.plans

_MIGRATION_LOCK = 0xBAC7_21A9
_RETRY_SECONDS = 0.25


class SqlStore:
    def __init__(self, url: str) -> None:
        self._engine = open_engine(url)
        self.is_server = self._engine.dialect.name != "sqlite"
        self._name = self._engine.url.set(query={}).render_as_string(hide_password=True)
        self._leases = owners.Leases(self._renew)
        weakref.finalize(self, forks.disconnect, self._engine).atexit = False  # A thread may use it to the last.
        self._migrate()
        forks.disconnect(self._engine)  # A server that loads its application and then forks may do so in C.

    @property
    def labels(self) -> SqlLabels:
        return SqlLabels(self._transaction)

    @property
    def accounts(self) -> SqlAccounts:
        return SqlAccounts(self._transaction)

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        try:
            with forks.transaction(self._engine) as connection:
                yield connection
        except sql.exc.SQLAlchemyError as error:
            # The driver's own message, because SQLAlchemy's quotes the statement.
            reason = str(getattr(error, "orig", None) or type(error).__name__).strip().split("\n")[0]
            is_away = isinstance(error, sql.exc.OperationalError) or getattr(error, "connection_invalidated", False)
            kind = Unreachable if self.is_server and is_away else StoreError
            raise kind(f"the store {self._name} failed: {reason}") from error

    def _migrate(self) -> None:
        with self._transaction() as connection:
            if self._found_version(connection) == len(MIGRATIONS):
                return
        with self._transaction() as connection:
            if self.is_server:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            else:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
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
        if run.owner:
            self._leases.keep(run.id, run.owner)

    def info(self, run_id: str) -> RunInfo | None:
        return next(iter(self._select_runs(_runs.select().where(_runs.c.id == run_id))), None)

    def runs(
        self, *, conversation: str | None = None, limit: int | None = 100, prefix: str = "", only_open: bool = False
    ) -> list[RunInfo]:
        query = _runs.select().order_by(_runs.c.updated.desc()).limit(limit)
        if conversation is not None:
            query = query.where(_runs.c.conversation == conversation)
        if prefix:
            query = query.where(_runs.c.id.startswith(prefix, autoescape=True))
        if only_open:
            query = query.where(_runs.c.status.in_(OPEN))
        return self._select_runs(query)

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
            raise Unreplayable(f"the journal of run `{run_id}` is damaged: an event is not JSON") from None

    def hand_over(self, run_id: str, owner: str, successor: str, lease: float | None = None) -> bool:
        if (successor or owner) in owners.inherited:
            return False
        if not successor:
            self._leases.drop(owner)
        update = _owned(run_id, owner) if lease is None else _owned(run_id, owner).where(_runs.c.lease == lease)
        with self._transaction() as connection:
            changed = connection.execute(update.values(owner=successor, lease=_new_lease())).rowcount
        if changed and successor:
            self._leases.keep(run_id, successor)
        return changed == 1

    def append(self, event: Event, owner: str, status: str) -> bool:
        """Outwaits a restart of the server, which would otherwise leave every effect under way in doubt."""
        if owner in owners.inherited:
            raise Busy(f"the run `{event.run_id}` belongs to the process that this one was forked from")
        deadline = time.monotonic() + owners.LEASE_SECONDS
        while True:
            try:
                return self._append(event, owner, status)
            except Unreachable:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    def _append(self, event: Event, owner: str, status: str) -> bool:
        update = _owned(event.run_id, owner).returning(_runs.c.cancelled).values(lease=_new_lease())
        changes = {"status": status, "updated": event.time, "length": event.sequence, "head": event.hash}
        with self._transaction() as connection:
            cancelled: bool | None = connection.scalar(
                update.where(_runs.c.length == event.sequence - 1).values(changes)
            )
            if cancelled is not None:
                connection.execute(_events.insert(), _row(event))
            else:  # An earlier attempt may have been committed unheard.
                cancelled = connection.scalar(update.where(_runs.c.head == event.hash))
        if cancelled is None:
            raise Busy(f"the run `{event.run_id}` was taken over by another process")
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
        """Delete the runs that ended before this time. A conversation goes whole or not at all.

        Saved labels and the ledger stay: their data is still there, and any policy may ask for any window.
        """
        stale = sql.and_(_runs.c.updated < before, _runs.c.status.not_in(OPEN))
        live = sql.select(_runs.c.conversation).where(~stale, _runs.c.conversation.is_not(None)).correlate(None)
        doomed = sql.and_(stale, sql.or_(_runs.c.conversation.is_(None), _runs.c.conversation.not_in(live)))
        with self._transaction() as connection:
            connection.execute(_plans.delete().where(_plans.c.created < before))
            ids = list(connection.scalars(_runs.delete().where(doomed).returning(_runs.c.id)))
            for start in range(0, len(ids), 500):
                connection.execute(_events.delete().where(_events.c.run_id.in_(ids[start : start + 500])))
        return len(ids)

    def _renew(self, leases: Mapping[str, str]) -> None:
        held = _runs.update().where(_runs.c.id.in_(leases.values()), _runs.c.owner.in_(leases))
        with suppress(StoreError), self._transaction() as connection:
            connection.execute(held.values(lease=_new_lease()))


def _owned(run_id: str, owner: str) -> sql.Update:
    return _runs.update().where(_runs.c.id == run_id, _runs.c.owner == owner)


def _new_lease() -> float:
    return time.time() + owners.LEASE_SECONDS


def _row(event: Event) -> dict[str, Any]:
    row = event.export() | {"details": json.dumps(event.details), "payload": event._payload}
    del row["format"]
    return row
