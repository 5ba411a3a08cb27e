import itertools
import json
from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, PrivateAttr, RootModel, ValidationError, field_validator

from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.values.records import Model, builds_fieldwise, mirror, set_field
from bactrian.interpreter.values.sets import PlanSet
from bactrian.interpreter.values.to_host import ATOMS, adopt, export, to_json
from tests.values.oracle import run, stand_ins


class Mood(Enum):
    GLAD = "glad"
    MIXED = [1]  # noqa: RUF012


class Person(BaseModel):
    name: str = Field(alias="fullName")
    mood: Mood = Mood.GLAD
    nickname: str = None
    _token: str = PrivateAttr("hidden")

    @field_validator("name")
    @classmethod
    def not_empty(cls, name):
        if not name:
            raise ValueError("a name is needed")
        return name.strip()

    @cached_property
    def handle(self):
        return self._token

    def delete(self):
        raise AssertionError


class Admin(Person):
    model_config = ConfigDict(extra="allow")


@dataclass(order=True)
class Team:
    size: int
    people: list[Person] = field(default_factory=list)
    double: int = field(init=False, repr=False)

    def __post_init__(self):
        self.double = self.size * 2


class Pair(NamedTuple):
    left: int
    right: list


class Fixed(tzinfo):
    def utcoffset(self, moment):
        return timedelta(hours=2)


def plan_value(value):
    return adopt(value, 10**8)[0]


@pytest.mark.parametrize(
    "value",
    [
        Person(fullName="Ann"),
        Admin(fullName="Bo", rank=[1]),
        Team(2, [Admin(fullName="Cy")]),
        Pair(1, [Team(1)]),
        RootModel[list[int]]([1]),
        {"a": [(1, 2.5, None, b"x")], (1, 2): {3}, Mood.GLAD: frozenset({Decimal("1.5")})},
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_print_alike_and_come_back_equal(value):
    adopted = plan_value(value)
    assert (repr(adopted), str(adopted)) == (repr(value), str(value))
    assert export(adopted) == value and type(export(adopted)) is type(value)
    assert to_json(adopted) == to_json(value)


def test_a_record_holds_only_its_fields():
    admin = Admin(fullName="Ann")
    assert admin.handle == "hidden"
    record = plan_value(admin)
    assert list(vars(record)) == ["name", "mood", "nickname"]
    assert not any(hasattr(record, name) for name in ("delete", "handle", "_token"))
    assert isinstance(record, mirror(Person)) and isinstance(record, Model) and not builds_fieldwise(type(record))


def test_the_classes_of_the_host_behave_as_themselves():
    source = """
Person(fullName=" Ann "), Person(fullName="Ann").model_dump_json(), Team(2).double, Team(1) < Team(2), Pair(1, [])
Person(fullName="")
Team()
class Mine(Person):
    age: int = 3
class Group(BaseModel):
    lead: Person
Mine(fullName=" Bo ", age="4"), Group(lead={"fullName": " Cy "}), Group(lead=Mine(fullName="Di")).model_dump()
Group(lead={"fullName": ""})
Group.model_json_schema(), Mood("glad"), Person.model_validate_json('{"fullName": " E "}')
"""
    classes = {"Person": Person, "Team": Team, "Pair": Pair, "Mood": Mood}
    assert run(source, ours=True, **stand_ins(**classes))["seen"] == run(source, ours=False, **classes)["seen"]


def test_a_changeable_enum_value_is_out_of_reach():
    [error] = run("Mood.MIXED.value", ours=True, Mood=Mood)["seen"]
    assert "can change" in error


@pytest.mark.parametrize(("value", "name"), [(Person(fullName="Ann"), "name"), (Team(1), "size"), (Team(1), "double")])
def test_junk_in_a_field_never_reaches_the_host(value, name):
    record = plan_value(value)
    set_field(record, name, ["junk"])
    with pytest.raises(ValidationError):
        export([record])


def test_the_copy_is_a_tree_that_shares_nothing():
    shared = [{"a": []}]
    first, second = plan_value([shared, shared])
    exported = export(first)
    first[0]["a"].append(1)
    assert second == shared == exported == [{"a": []}]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (type("Text", (str,), {"__str__": lambda self: "other"})("a"), "a"),
        (type("Number", (int,), {})(3), 3),
        (bytearray(b"a"), b"a"),
        (UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (PurePosixPath("/a"), "/a"),
        (HttpUrl("https://example.com"), "https://example.com/"),
        (datetime(2024, 1, 1, tzinfo=Fixed()), datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=2)))),
        (type("Moment", (datetime,), {})(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, tzinfo=UTC)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_leaves_become_exact_atoms(value, expected):
    [(key, item)] = plan_value({value if type(value) is not bytearray else b"a": value}).items()
    assert repr(key) == repr(item) == repr(expected) and {type(key), type(item)} <= ATOMS


def test_containers_become_plain_and_sets_get_an_order():
    value = plan_value([OrderedDict(a=1), iter("ab"), {"b", "c", "a"}, {"a", 2, None}])
    assert repr(value) == "[{'a': 1}, ['a', 'b'], {'a', 'b', 'c'}, {None, 2, 'a'}]"


@pytest.mark.parametrize("wrap", [dict, OrderedDict])
def test_an_unsupported_object_is_named_with_its_path(wrap):
    with pytest.raises(TypeError, match=r"`object`.*`value\['a'\]\[1\].people\[0\]`"):
        plan_value(wrap(a=[0, Team(1, [object()])]))


@pytest.mark.parametrize("convert", [plan_value, export, to_json])
@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_cycles_are_refused(convert, kind):
    loop = kind()
    loop["self"] = loop
    with pytest.raises(TypeError, match="contains itself"):
        convert(loop)


def doubled(wrap):
    value = 0
    for _ in range(60):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    "make",
    [
        itertools.count,
        lambda: doubled(lambda part: [part, part]),
        lambda: doubled(lambda part: {1: part, 2: part}),
        lambda: "x" * 200_000,
        lambda: [{"a": 1 << 80_000}] * 20,
    ],
)
def test_large_values_are_refused_early(make):
    with pytest.raises(Exhausted) as caught:
        adopt(make(), 100_000)
    assert caught.value.limit == "memory"


@pytest.mark.parametrize("value", [len, iter([]), int, ValueError()])
def test_only_data_is_exported(value):
    with pytest.raises(TypeError, match="only data"):
        export({"a": [value]})


def test_json_is_plain_and_loses_no_key():
    value = [date(2024, 1, 2), float("nan"), b"\xff", PlanSet("ba"), {1: "a", "1": "b"}, Decimal("1.10"), object()]
    assert json.loads(json.dumps(to_json(value), allow_nan=False)) == [
        *("2024-01-02", "nan", "base64:/w==", ["b", "a"], [[1, "a"], ["1", "b"]], "1.10", "<object>"),
    ]


@pytest.mark.parametrize("last", [{}, {"id": None, "more": "x"}, {"id": [1]}, {"id": UUID(int=0)}, {UUID(int=0): 1}])
def test_a_long_table_is_copied_as_its_rows_would_be(last):
    rows = [{"id": number, "text": "abc"} for number in range(40)] + [last]
    copy, size = adopt(rows, 10**6)
    by_row, size_by_row = adopt(iter(rows), 10**6)
    assert copy == by_row and size == pytest.approx(size_by_row, rel=0.02)
    assert not any(ours is theirs for ours, theirs in zip(copy, rows, strict=True))
    assert all(copy[-1][key] is not item for key, item in last.items() if type(item) is list)
