"""Taking a large value a column at a time gives just what visiting one value at a time does."""

import random
from collections import OrderedDict
from contextvars import Context
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum, IntEnum
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict

from bactrian.interpreter import services
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.limits import Allowance, Limits
from bactrian.interpreter.memory import MUTABLE, contents
from bactrian.interpreter.values import columns
from bactrian.interpreter.values.from_host import adopt_result
from bactrian.interpreter.values.to_host import adopt, clone, deep_copy, export, is_plain, to_json
from bactrian.journal import codec
from bactrian.journal.fingerprints import fingerprint
from tests.profiles import scaled

Colour = Enum("Colour", {"RED": 1, "PAIR": (1, 2)})
Level = IntEnum("Level", ["LOW", "HIGH"])


class Text(str):
    __slots__ = ()


class Zone(tzinfo):
    def utcoffset(self, moment):
        return timedelta(hours=2)


class Point(NamedTuple):
    x: Any
    y: Any


@dataclass
class Box:
    item: Any
    _hidden: str = "secret"


class Form(BaseModel):
    first: Any
    second: Any = None

    @cached_property
    def cached(self):
        return "secret"


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    first: Any


def used(form):
    return form.cached and form


USUAL = [
    ["", "a", "é😀", '"\\\0\x7f', "$", '{"$":0}'],
    [0, -1, 300, 2**70],
    [0.5, -0.0, 1e300, float("nan"), float("inf")],
    [None, True],
    [date(1, 1, 1), date(2030, 12, 31)],
    [datetime(1, 1, 1), datetime(2030, 1, 2, 3, 4, 5, 120_000), datetime(2030, 1, 1, fold=1)],
    [datetime(2030, 1, 1, tzinfo=zone) for zone in (None, UTC, timezone(timedelta(hours=1), "CET"), Zone())],
    [Decimal("1.50"), Decimal("NaN"), time(1, 2), timedelta(3), 1j, b"\xff"],
    [*Colour, *Level],
    [Text("t"), UUID(int=5)],
    [{2, 1}, frozenset("ba"), set()],
]
ODD = ["\ud83d\ude00", "\ud800", 10**5000, bytearray(b"x"), OrderedDict(a=1), {1: 2}, {"$": 0}, {Text("k"): 1}, print]


def maker(rng, depth, oddness):
    """Makes values of one shape, with now and then an odd one."""
    if depth == 0 or rng.random() < 0.2:
        leaves = rng.choice(USUAL)
        return lambda: rng.choice(ODD if rng.random() < oddness else leaves)
    a, b = maker(rng, depth - 1, oddness), maker(rng, depth - 1, oddness)
    shared = a()
    return rng.choice(
        [
            lambda: {"a": a(), "b": b()},
            lambda: {key: a() for key in rng.sample("abc", rng.randrange(4))},
            lambda: {key: a() for key in rng.sample("ab", 2)},
            lambda: [a() for _ in range(rng.randrange(3))],
            lambda: (a(), b()),
            lambda: rng.choice([a, b])(),
            lambda: shared,
            lambda: Point(a(), b()),
            lambda: Box(a()),
            lambda: Form(first=a(), **rng.choice([{}, {"second": b()}])),
            lambda: used(Form(first=a())),
            lambda: Open(first=a(), **rng.choice([{}, {"more": b()}])),
        ]
    )


def table(seed):
    rng = random.Random(seed)
    make = maker(rng, 3, rng.choice([0, 0, 0.03]))
    rows = [make() for _ in range(14)]
    return dict(zip("abcdefghijklmn", rows, strict=True)) if seed % 5 == 0 else rows


def parts(value):
    yield value
    for part in contents(value) or ():
        yield from parts(part)


def taken_in(value):
    try:
        copy, size, is_json = adopt_result(value, 10**8)
    except TypeError as error:
        return str(error), 0
    changeable = [id(part) for part in parts(copy) if isinstance(part, MUTABLE)]
    assert len(set(changeable)) == len(changeable)
    if is_json:
        assert codec.encode(codec.Untagged(copy)) == codec.encode(copy)
    exported, shown = export(copy), to_json(copy)
    passed_out = fingerprint([exported, shown, to_json(exported)])
    assert not is_plain(exported) or fingerprint(deep_copy(exported)) == fingerprint(exported)
    assert not is_plain(copy, as_json=True) or fingerprint(shown) == fingerprint(copy)
    return (codec.encode(copy), codec.encode(clone(copy)), list(map(type, parts(copy))), passed_out, is_json), size


def test_columns_give_the_same_copy_size_error_and_stored_text(monkeypatch):
    for seed in range(scaled(40, 10_000)):
        outcomes = []
        for least in (12, 10**9):
            monkeypatch.setattr(columns, "SHORTEST", least)
            monkeypatch.setattr(columns, "WIDE", least)
            outcomes.append(taken_in(table(seed)))
        (quick, size), (plain, plain_size) = outcomes
        assert quick == plain, seed
        assert size == pytest.approx(plain_size, rel=0.03), seed


@pytest.mark.parametrize("length", [1, 150])
def test_only_json_is_stored_without_a_second_look(length):
    odd = [date(2030, 1, 1), b"", (), set(), {1: 2}, {"$": 0}, {Level.LOW: 1}, Level.LOW, Box(1), Decimal(1), ...]
    for cell, expected in [({"a": [1, 1.5, None, True, "$"]}, True), *((each, False) for each in odd)]:
        rows = [*[{"cell": 0}] * length, {"cell": cell}]
        for value in (cell, rows, [0] * length + [cell], {str(n): row for n, row in enumerate(rows)}):
            assert adopt_result(value, 10**6)[2] is expected, cell
    assert not adopt_result(dict.fromkeys(range(length)), 10**6)[2]


def test_a_copy_shares_nothing_that_can_change():
    rows = [{"tags": ["a"], "form": Form(first=[1]), "box": Box({})} for _ in range(1200)]
    copy, _ = adopt(rows, 10**8)
    for row in copy:
        row["tags"].clear()
        row["form"].first.clear()
        row["box"].item["new"] = row["new"] = 1
    assert len(copy) == 1200
    assert rows == [{"tags": ["a"], "form": Form(first=[1]), "box": Box({})}] * 1200


@pytest.mark.parametrize("text", ['{"$":0}', "é", "\ud800"])
def test_long_lists_are_stored_in_their_places(text):
    rows = [{"n": n, "day": date(2030, 1, 1 + n % 28), "text": text * (n == 700)} for n in range(1100)]
    value = [text, {"first": rows, "$": (rows[:20], 0)}, [[*rows[:30], {1: rows[:15]}]], rows[::-1]]
    assert codec.decode(codec.encode(value), {}) == value


def test_a_wide_cycle_is_refused_and_shared_parts_are_paid_for_each_time():
    cycle = []
    cycle += [cycle] * 20
    with pytest.raises(TypeError, match="contains itself"):
        adopt(cycle, 10**6)
    for shared in ([[[0] * 100] * 100] * 100, [{"k" * 10_000: 1}] * 200):
        with pytest.raises(Exhausted):
            adopt(shared, 10**6)


@pytest.mark.parametrize("copy", [export, to_json, deep_copy])
def test_what_goes_out_shares_nothing_that_can_change(copy):
    rows = [{"tags": [["a"]], "inner": {"n": n}} for n in range(600)]
    made = copy(rows)
    assert made == rows
    assert not {id(part) for part in parts(rows) if isinstance(part, MUTABLE)} & set(map(id, parts(made)))


@pytest.mark.parametrize("copy", [export, to_json])
def test_a_wide_cycle_cannot_go_out(copy):
    cycle = []
    cycle += [cycle] * 20
    with pytest.raises(TypeError, match="contains itself"):
        copy(cycle)


def test_a_table_goes_out_only_with_room_for_every_item_to_fail():
    def export_with(memory):
        services.current.set(Allowance(Limits(memory=memory)))
        return export([{"cells": [[0] * 9]}] * 20)

    assert Context().run(export_with, 300 * 220)
    with pytest.raises(Exhausted):
        Context().run(export_with, 300 * 220 - 1)


def test_an_iterator_in_a_row_is_read_once():
    assert adopt([{"n": iter([n])} for n in range(20)], 10**6)[0] == [{"n": [n]} for n in range(20)]
