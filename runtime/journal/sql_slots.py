"""The slots of conversations in SQLite or PostgreSQL."""

from collections.abc import Mapping

import sqlalchemy as sql

from bactrian.journal import tables
from bactrian.journal.database import Database

_SLOT = 'conversation = :conversation AND "key" = :key'
_INSERT = 'INSERT INTO bactrian_slots (conversation, "key", text) VALUES (:conversation, :key, :text) ON CONFLICT'
_GET = sql.text(f"SELECT CAST(text AS TEXT) FROM bactrian_slots WHERE {_SLOT}")
_FILL = sql.text(f"{_INSERT} DO NOTHING")
_PUT = sql.text(
    f'{_INSERT} (conversation, "key") DO UPDATE SET text = excluded.text WHERE bactrian_slots.text <> excluded.text'
)
_REPLACE = sql.text(f"UPDATE bactrian_slots SET text = :text WHERE {_SLOT} AND CAST(text AS TEXT) = :old")


class SqlSlots:
    def __init__(self, database: Database) -> None:
        self._database, self._transaction = database, database.transaction

    def get(self, conversation: str, key: str) -> str | None:
        with self._transaction() as connection:
            row = connection.execute(_GET, {"conversation": conversation, "key": key}).first()
        if row and not isinstance(row[0], str):  # No swap could ever match it.
            place = {"conversation": conversation, "key": key}
            raise self._database.damaged(f"the conversation `{conversation}`", tables.slots, place, "text")
        return row[0] if row else None

    def put(self, conversation: str, texts: Mapping[str, str]) -> None:
        with self._transaction() as connection:
            _put(connection, conversation, texts)

    def swap(self, conversation: str, key: str, old: str | None, new: str, texts: Mapping[str, str]) -> bool:
        slot = {"conversation": conversation, "key": key, "text": new, "old": old}
        with self._transaction() as connection:
            if is_unchanged := connection.execute(_FILL if old is None else _REPLACE, slot).rowcount == 1:
                _put(connection, conversation, texts)
        return is_unchanged


def _put(connection: sql.Connection, conversation: str, texts: Mapping[str, str]) -> None:
    # In one order, so that two turns never wait for each other's rows.
    if rows := [{"conversation": conversation, "key": key, "text": texts[key]} for key in sorted(texts)]:
        connection.execute(_PUT, rows)
