"""The edge of a database: its failures become `StoreError`, and its rows are checked before they are believed."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import sqlalchemy as sql

from bactrian.journal import forks
from bactrian.journal.engines import open_engine, public_name
from bactrian.journal.errors import StoreError, Unreachable, Unreplayable

Row = Mapping[Any, Any]
Forms = Mapping[str, Callable[[Any], object]]
"""By column, a test that a value of the right type must also pass."""

_shown = reprlib.Repr()
_shown.maxstring = _shown.maxother = 80


class Database:
    def __init__(self, url: str) -> None:
        self.engine = open_engine(url)
        self.is_server = self.engine.dialect.name != "sqlite"
        self.name = public_name(self.engine.url)

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        try:
            with forks.transaction(self.engine) as connection:
                yield connection
        except (sql.exc.SQLAlchemyError, UnicodeDecodeError) as error:  # SQLite's message can quote a damaged schema.
            # The driver's own message, because SQLAlchemy's quotes the statement.
            reason = str(getattr(error, "orig", None) or type(error).__name__).strip().split("\n")[0]
            is_away = isinstance(error, sql.exc.OperationalError) or getattr(error, "connection_invalidated", False)
            kind = Unreachable if self.is_server and is_away else StoreError
            raise kind(f"the store {self.name} failed: {reason}") from error

    def rows(self, query: sql.Executable, parameters: Row | None = None) -> list[dict[str, Any]]:
        """Unchecked."""
        with self.transaction() as connection:
            return [dict(row) for row in connection.execute(query, parameters).mappings()]

    def check(self, what: str, table: sql.Table, row: Row, forms: Forms | None = None) -> None:
        """Raises if `row`, which holds some of the table's columns, is damaged. `what` names it for the user."""
        if columns := damaged_columns(table, row, forms):
            raise self.damaged(what, table, row, columns[0])

    def check_index(self, what: str, column: sql.Column[Any], *conditions: sql.ColumnElement[bool]) -> None:
        """A search would pass over a row whose key is NULL or not text. Such keys sort to an end of the index."""
        ends = (sql.select(column).where(*conditions).order_by(order).limit(1) for order in (column, column.desc()))
        for row in self.rows(sql.union_all(*(end.subquery().select() for end in ends))):
            self.check(what, column.table, row)

    def damaged(self, what: str, table: sql.Table, row: Row, column: str) -> Unreplayable:
        """Shows the row's key, and none of its data."""
        names = [each.name for each in table.primary_key if each.name in row]
        key = " and ".join(f"{name} = {_shown.repr(row[name])}" for name in names)
        place = f"`{table.name}.{column}`" + (f" where {key}" if key else "")
        return Unreplayable(f"{what} is damaged: see {place}, in the store {self.name}")


def damaged_columns(table: sql.Table, row: Row, forms: Forms | None = None) -> list[str]:
    """SQLite lets any column hold a value of any type."""
    types, forms = _types(table), forms or {}
    return [
        name for name, value in row.items() if type(value) not in types[name] or not _passes(forms.get(name), value)
    ]


@cache
def _types(table: sql.Table) -> dict[str, tuple[type, ...]]:
    return {each.name: (each.type.python_type, *([type(None)] if each.nullable else [])) for each in table.columns}


def _passes(form: Callable[[Any], object] | None, value: object) -> bool:
    try:
        return form is None or bool(form(value))
    except (ValueError, ArithmeticError):
        return False
