"""Saved labels in SQLite or PostgreSQL."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import sqlalchemy as sql

from bactrian.interpreter.labels import Label
from bactrian.journal import tables
from bactrian.journal.database import Database, Row
from bactrian.journal.errors import Unreplayable
from bactrian.journal.events import digest
from bactrian.journal.saved_labels import SavedLabel
from bactrian.policies.storage import Location

_rows = tables.labels.c
_INSERT = sql.text(
    'INSERT INTO bactrian_labels (storage, "key", digest, label, follows, mover) '
    "VALUES (:storage, :key, :digest, :label, :follows, :mover) ON CONFLICT DO NOTHING"
)


class SqlLabels:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, rows: Collection[SavedLabel]) -> None:
        # In one order, so that two runs never wait for each other's rows.
        fields = sorted(map(_fields, rows), key=lambda row: (row["storage"], row["key"], row["digest"]))
        with self._database.transaction() as connection:
            connection.execute(_INSERT, fields)

    def meeting(self, location: Location) -> list[SavedLabel]:
        exact, prefixes = location.meets()
        here = _rows.storage == location.storage
        keys = [_rows.key.in_(exact), *map(_begins_with, prefixes)]
        # One statement, so that it sees either a move under way or the label that the move has saved.
        columns = _rows.digest, _rows.label, _rows.follows, _rows.mover
        query = sql.union(*(sql.select(*columns).where(here, each) for each in keys))
        self._database.check_index("a saved label", _rows.storage)
        self._database.check_index(_label_of(location.storage), _rows.key, here)
        return [self._saved(location, row) for row in self._database.rows(query)]

    def end_move(self, mover: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(tables.labels.delete().where(_rows.mover == mover))

    def every(self, storage: str | None = None) -> list[SavedLabel]:
        query = tables.labels.select().order_by(_rows.storage, _rows.key)
        found = self._database.rows(query if storage is None else query.where(_rows.storage == storage))
        return [self._saved(Location(row["storage"], row["key"]), row) for row in found]

    def clear(self, storage: str, key: str | None = None) -> list[str]:
        """Forget the labels of one key and the keys below it, or of all. Returns the keys that had any."""
        doomed = tables.labels.delete().where(_rows.storage == storage)
        if key is not None:
            doomed = doomed.where(sql.or_(_rows.key == key, _begins_with(f"{key}/")))
        with self._database.transaction() as connection:
            return sorted(set(map(str, connection.scalars(doomed.returning(_rows.key)))))

    def _saved(self, location: Location, row: Row) -> SavedLabel:
        what = _label_of(location.storage)
        self._database.check(what, tables.labels, row)
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            if row["digest"] == _digest(row["label"], row["follows"], row["mover"]):
                return SavedLabel(location, _label(json.loads(row["label"])), row["follows"], row["mover"])
        damage = self._database.damaged(what, tables.labels, row, "label")
        raise Unreplayable(f"{damage}; `bactrian labels clear` removes it")


def _label_of(storage: str) -> str:
    return f"a saved label of the storage `{storage}`"


def _begins_with(prefix: str) -> sql.ColumnElement[bool]:
    """As a range, which the primary key can serve. The prefix ends in `/`, and `0` is the next character."""
    return sql.and_(_rows.key >= prefix, _rows.key < f"{prefix[:-1]}0")


def _fields(row: SavedLabel) -> dict[str, Any]:
    readers = None if row.label.readers is None else sorted(row.label.readers)
    label = json.dumps({"origins": sorted(row.label.origins), "readers": readers, "tags": sorted(row.label.tags)})
    return {
        "storage": row.location.storage,
        "key": row.location.key,
        "digest": _digest(label, row.follows, row.mover),
        "label": label,
        "follows": row.follows,
        "mover": row.mover,
    }


def _digest(label: str, follows: str, mover: str) -> str:
    return digest(json.dumps([label, follows, mover]))


def _label(fields: Any) -> Label:
    readers = None if fields["readers"] is None else _names(fields["readers"])
    return Label(_names(fields["origins"]), readers, _names(fields["tags"]))


def _names(listed: object) -> frozenset[str]:
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise TypeError
    return frozenset(listed)
