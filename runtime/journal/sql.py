"""Journals in SQLite or PostgreSQL."""

import json
import logging
import math
import re
import time
import weakref
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, fields, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sql

from bactrian.journal import forks, owners, pruning, tables
from bactrian.journal.database import Database, Forms, Row, damaged_columns
from bactrian.journal.errors import Busy, StoreError, Unreachable
from bactrian.journal.events import SMALL, Event, Stored, digest, now, payload_of
from bactrian.journal.migrations import MIGRATIONS
from bactrian.journal.sql_accounts import SqlAccounts
from bactrian.journal.sql_labels import SqlLabels
from bactrian.journal.sql_slots import SqlSlots
from bactrian.journal.store_protocol import DAMAGED, ENDED, OPEN, RunFilter, RunInfo, user_key

_version, _runs, _events, _plans = tables.version, tables.runs, tables.events, tables.plans

_MIGRATION_LOCK = 0xBAC7_21A9
_RETRY_SECONDS = 0.25
_CACHE_PLAN = sql.text(
    'INSERT INTO bactrian_plans ("key", source, created) VALUES (:key, :source, :created) '
    'ON CONFLICT ("key") DO UPDATE SET source = excluded.source, created = excluded.created'
)
_CANCELLED = sql.case((_runs.c.cancelled.in_([sql.false(), sql.true()]), _runs.c.cancelled)).label("cancelled")
"""NULL if it is damaged. SQLAlchemy would take any other value for true."""
_RUNS = sql.select(*(_CANCELLED if each.name == "cancelled" else _runs.c[each.name] for each in fields(RunInfo)))
# What every run executes is built once, since building a statement costs more than running it.
_RUN = _RUNS.where(_runs.c.id == sql.bindparam("run"))
_PLAN = _plans.select().where(_plans.c.key == sql.bindparam("key"))
_NEW_RUN, _NEW_EVENT = _runs.insert(), _events.insert()
_OWNED = _runs.update().where(_runs.c.id == sql.bindparam("run"), _runs.c.owner == sql.bindparam("holder"))
"""It sets the columns that its other parameters name."""
_ADVANCE = _OWNED.where(_runs.c.length == sql.bindparam("before")).returning(_runs.c.cancelled)
_RUN_FORMS: Forms = {
    "id": str.isprintable,
    "status": (*OPEN, *ENDED).__contains__,
    "created": lambda text: datetime.fromisoformat(text).astimezone(),
    "updated": lambda text: datetime.fromisoformat(text).astimezone(),
    "length": lambda length: length > 0,
    "owner": re.compile(r"([^:]+:[0-9]{1,9}:[^:]+)?").fullmatch,
    "lease": math.isfinite,
}


class SqlStore:
    is_durable = True

    def __init__(self, url: str) -> None:
        self._database = database = Database(url)
        self._engine, self._transaction, self.is_server = database.engine, database.transaction, database.is_server
        self.name = database.name
        self.labels, self.accounts = SqlLabels(database), SqlAccounts(database)
        self.slots = SqlSlots(database)
        self._leases = owners.Leases(self._renew)
        weakref.finalize(self, forks.disconnect, self._engine).atexit = False  # A thread may use it to the last.
        self._migrate()
        forks.disconnect(self._engine)  # A server that loads its application and then forks may do so in C.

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
        if not connection.dialect.has_table(connection, _version.name):
            return 0
        rows = connection.scalars(_version.select()).all()
        if len(rows) != 1 or not isinstance(found := rows[0], int) or found < 1:
            raise self._database.damaged("the version of the tables", _version, {}, "version")
        if found > len(MIGRATIONS):
            raise StoreError(f"the store {self.name} has version {found}, from a newer Bactrian; upgrade to open it")
        return found

    def create(self, run: RunInfo, first: Event) -> None:
        user = user_key(first.values.get("user"))
        try:
            with self._transaction() as connection:
                if run.conversation is not None:
                    pruning.hold_off(connection)
                connection.execute(_NEW_RUN, asdict(run) | {"lease": _new_lease(), "user_key": user})
                connection.execute(_NEW_EVENT, _row(first))
        except StoreError as error:
            if isinstance(error.__cause__, sql.exc.IntegrityError):
                raise Busy(f"there is already a run `{run.id}`") from None
            raise
        if run.owner:
            self._leases.keep(run.id, run.owner)

    def info(self, run_id: str) -> RunInfo | None:
        return next(map(self._run, self._database.rows(_RUN, {"run": run_id})), None)

    def runs(
        self,
        *,
        conversation: str | None = None,
        limit: int | None = 100,
        prefix: str = "",
        only_open: bool = False,
        ids: Collection[str] | None = None,
    ) -> list[RunInfo]:
        query = _RUNS.order_by(_runs.c.updated.desc()).limit(limit)
        if conversation is not None:
            query = query.where(_runs.c.conversation == conversation)
        if prefix:
            query = query.where(_runs.c.id.startswith(prefix, autoescape=True))
        if ids is not None:
            query = query.where(_runs.c.id.in_(ids))
        if only_open:
            query = query.where(_runs.c.status.not_in(ENDED))
        # A turn that is passed over could hide what it wrote from the next.
        return list(map(_listed if conversation is None else self._run, self._database.rows(query)))

    def page(self, wanted: RunFilter, before: RunInfo | None, limit: int) -> list[RunInfo]:
        user = None if wanted.user is ... else user_key(wanted.user)
        equal = {"user_key": user, "status": wanted.status, "conversation": wanted.conversation}
        query = _RUNS.where(*(_runs.c[name] == value for name, value in equal.items() if value is not None))
        if before:
            query = query.where(sql.tuple_(_runs.c.created, _runs.c.id) < (before.created, before.id))
        query = query.order_by(_runs.c.created.desc(), _runs.c.id.desc()).limit(limit)
        return list(map(_listed, self._database.rows(query)))

    def _run(self, row: Row) -> RunInfo:
        self._database.check(_journal_of(row["id"]), _runs, row, _RUN_FORMS)
        return RunInfo(**row)

    def events(self, run_id: str) -> list[Event]:
        """Large payloads stay in the database until they are asked for."""
        small = sql.case((sql.func.length(_events.c.payload) <= SMALL, _events.c.payload)).label("payload")
        columns = [small if column.name == "payload" else column for column in _events.c]
        query = sql.select(*columns).where(_events.c.run_id == run_id).order_by(_events.c.sequence)
        return list(map(self._event, self._database.rows(query)))

    def _event(self, row: dict[str, Any]) -> Event:
        what, payload = _journal_of(row["run_id"]), row.pop("payload")
        self._database.check(what, _events, row if payload is None else row | {"payload": payload})
        if not isinstance(details := _from_json(row.pop("details")), dict):
            raise self._database.damaged(what, _events, row, "details")
        if payload is None:
            payload = Stored(self, row["run_id"], row["sequence"], row["values_hash"])
        return Event(details=details, _payload=payload, **row)

    def payload(self, run_id: str, sequence: int) -> str | None:
        key = {"run_id": run_id, "sequence": sequence}
        for row in self._database.rows(sql.select(_events.c.payload).filter_by(**key)):
            self._database.check(_journal_of(run_id), _events, key | row)
            return str(row["payload"])
        return None

    def hand_over(self, run_id: str, owner: str, successor: str, lease: float | None = None) -> bool:
        if (successor or owner) in owners.inherited:
            return False
        if not successor:
            self._leases.drop(owner)
        update = _OWNED if lease is None else _OWNED.where(_runs.c.lease == lease)
        with self._transaction() as connection:
            changed = connection.execute(update, _held(run_id, owner) | {"owner": successor}).rowcount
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
        held = _held(event.run_id, owner)
        changes = {"status": status, "updated": event.time, "length": event.sequence, "head": event.hash}
        with self._transaction() as connection:
            cancelled: bool | None = connection.scalar(_ADVANCE, held | changes | {"before": event.sequence - 1})
            if cancelled is not None:
                connection.execute(_NEW_EVENT, _row(event))
            else:  # An earlier attempt may have been committed unheard.
                cancelled = connection.scalar(
                    _OWNED.where(_runs.c.head == event.hash).returning(_runs.c.cancelled), held
                )
        if cancelled is None:
            raise Busy(f"the run `{event.run_id}` was taken over by another process")
        return cancelled

    def cancel(self, run_id: str) -> None:
        with self._transaction() as connection:
            connection.execute(_runs.update().where(_runs.c.id == run_id).values(cancelled=True))

    def cached_plan(self, key: str) -> str | None:
        for row in self._database.rows(_PLAN, {"key": key}):
            match _from_json(row["source"]):
                case [str(source), seal] if seal == digest(key + source):
                    return source
                case str():  # An earlier release wrote it, with nothing to check it by.
                    pass
                case _:
                    damage = self._database.damaged("a cached plan", _plans, row, "source")
                    logging.getLogger("bactrian").warning("%s; the request is planned afresh", damage)
        return None

    def cache_plan(self, key: str, source: str) -> None:
        sealed = json.dumps([source, digest(key + source)])
        with self._transaction() as connection:
            connection.execute(_CACHE_PLAN, {"key": key, "source": sealed, "created": now()})

    def prune(self, before: str) -> int:
        """Delete the runs that ended before this time, and say how many. A conversation goes whole or not at all."""
        return pruning.prune(self._database, before)

    def _renew(self, leases: Mapping[str, str]) -> None:
        held = _runs.update().where(_runs.c.id.in_(leases.values()), _runs.c.owner.in_(leases))
        with suppress(StoreError), self._transaction() as connection:
            renewed = held.values(lease=_new_lease()).returning(_runs.c.owner, _runs.c.cancelled)
            for owner, is_cancelled in connection.execute(renewed).all():
                if is_cancelled:  # Perhaps by another process, while the run waits in a call.
                    owners.interrupt(owner)


def _journal_of(run_id: str) -> str:
    return f"the journal of run `{run_id}`"


def _listed(row: Row) -> RunInfo:
    """Of a damaged row, what can still be read."""
    if not (columns := damaged_columns(_runs, row, _RUN_FORMS)):
        return RunInfo(**row)
    blank = RunInfo(id=ascii(row["id"]), status=DAMAGED, conversation=None, created="", updated="", length=0, head="")
    return replace(blank, **{name: row[name] for name in row if name not in (*columns, "status")})


def _from_json(text: Any) -> object:
    """None if it is not JSON."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(text)
    return None


def _held(run_id: str, owner: str) -> dict[str, Any]:
    """The parameters of `_OWNED`."""
    return {"run": run_id, "holder": owner, "lease": _new_lease()}


def _new_lease() -> float:
    return time.time() + owners.LEASE_SECONDS


def _row(event: Event) -> dict[str, Any]:
    row = event.export() | {"details": json.dumps(event.details), "payload": payload_of(event)}
    del row["format"]
    return row
