"""A result has the type that the tool's stub promises, on a replay too; and a large argument comes back as it was."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

import pytest
import sqlalchemy as sql
from pydantic import BaseModel, SecretStr
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column
from typing_extensions import TypedDict

from bactrian import Agent, Policy
from bactrian.tools.annotations import spell_as_held

DAY, SHOWN = "2030-01-02", "datetime.date(2030, 1, 2)"


class Order(BaseModel):
    id: int
    day: date


@dataclass(frozen=True)
class Slot:
    day: date


class Line(TypedDict):
    day: date


class State(Enum):
    OPEN = "open"


class Base(DeclarativeBase): ...


class Stored(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    day: Mapped[str]
    password: Mapped[str]


class LikeDjango:
    _meta, id, day = object(), 1, DAY


def sqlite_row():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        return connection.execute("select 1 as id, ? as day", [DAY]).fetchone()


def alchemy_row():
    engine = sql.create_engine("sqlite://", poolclass=sql.NullPool)
    with engine.connect() as connection:
        return connection.execute(sql.text(f"select 1 as id, '{DAY}' as day")).one()


def printed(returns, value, expression):
    def get() -> returns:
        return value

    def put() -> None: ...

    agent = Agent(tools=[get, put], policy=Policy.parse("read get ask put"))
    paused = agent.execute(f"x = get()\nput()\nprint(repr({expression}))")
    run = agent.resume(paused.id, {paused.pending[0].id: True}) if paused.pending else paused
    return run.output.strip() or run.error.message


@pytest.mark.parametrize(
    ("returns", "value", "expression", "expected"),
    [
        (datetime | None, f"{DAY}T03:04:05Z", "x.hour", "3"),
        (dict[str, list[date]], {"a": [DAY]}, "x['a'][0]", SHOWN),
        (tuple[Decimal, State], ("1.10", "open"), "(x[0], x[1].name)", "(Decimal('1.10'), 'OPEN')"),
        (Iterator[Order], iter([{"id": 1, "day": DAY}]), "x[0].day", SHOWN),
        (Slot, Slot(DAY), "x.day", SHOWN),
        (Line, {"day": DAY, "more": 1}, "x", f"{{'day': {SHOWN}, 'more': 1}}"),
        (Line, Stored(id=1, day=DAY, password="p"), "x", f"{{'day': {SHOWN}}}"),
        (Order, LikeDjango(), "x.day", SHOWN),
        (list[Order], [sqlite_row(), alchemy_row()], "[each.day for each in x]", f"[{SHOWN}, {SHOWN}]"),
        (dict[str, Any], sqlite_row(), "x['id']", "1"),
        (Any, [sqlite_row(), alchemy_row()], "x", f"[[1, '{DAY}'], [1, '{DAY}']]"),
        (date | str, DAY, "x", repr(DAY)),
        (datetime, "1700000000", "x", "'1700000000'"),
        (date, "soon", "x", "'soon'"),
        (Order, {"id": 1}, "x", "{'id': 1}"),
        (float, 5, "x", "5"),
    ],
)
def test_a_result_is_converted_where_that_is_no_guess(returns, value, expression, expected):
    assert printed(returns, value, expression) == expected


@pytest.mark.parametrize("value", [Stored(id=1), LikeDjango()])
def test_an_orm_instance_needs_a_type_that_names_its_columns(value):
    assert "columns that plans may see" in printed(dict[str, Any], value, "x")


@pytest.mark.integration
def test_a_frame_becomes_the_declared_records():
    frame = pytest.importorskip("pandas").DataFrame({"id": [1], "day": [DAY]})
    assert printed(list[Order], frame, "x[0].day") == SHOWN


def test_rows_are_spelled_as_lists():
    assert spell_as_held(sqlite3.Row) == spell_as_held(sql.Row[tuple[int, str]]) == "list"


class Upload(BaseModel):
    data: bytes
    key: SecretStr


@pytest.mark.parametrize("size", [2, 70_000])
def test_an_argument_is_kept_as_the_tool_got_it(tmp_path, size):
    got = {}

    def send(files: list[Upload], extra: Any) -> None:
        got.update(files=files, extra=extra)

    agent = Agent(tools=[send], policy=Policy.parse("allow send"), store=f"sqlite:///{tmp_path}/runs.db")
    run = agent.execute(f"send([dict(data=bytes([255]) * {size}, key='k')], ('a' * {size}, {{1: b'b'}}))")
    assert run.error is None
    assert dict(run.calls[0].arguments) == got != {}
