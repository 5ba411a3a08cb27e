from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone
from enum import Enum, Flag
from json import dumps
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from bactrian.interpreter.values.to_host import adopt, to_json
from bactrian.journal import codec
from tests.profiles import scaled

Colour = Enum("Colour", {"RED": 1, "PAIR": (1, 2)})
Mode = Flag("Mode", ["READ", "WRITE"])


class Point(NamedTuple):
    x: Any
    y: Any


@dataclass
class Box:
    item: Any


class Form(BaseModel):
    first: Any
    second: Any = None


zones = st.sampled_from([None, UTC, timezone(timedelta(hours=-3), "BRT"), ZoneInfo("Europe/Paris")])
texts = st.text() | st.text('$"\\u\0\ud83d\ude00\U0001f600', max_size=3)
keys = st.one_of(texts, st.integers(), st.booleans(), st.none(), st.binary(), st.dates(), st.sampled_from(Colour))
keys |= st.tuples(keys, keys) | st.frozensets(keys, max_size=2)
leaves = st.one_of(
    keys,
    st.floats(),
    st.decimals(),
    st.complex_numbers(),
    st.timedeltas(),
    st.datetimes(timezones=zones),
    st.times(timezones=zones),
    st.uuids(),
    st.sampled_from([Mode(0), Mode.READ, Mode.READ | Mode.WRITE]),
)


def containers(items):
    lists, mappings = st.lists(items, max_size=3), st.dictionaries(keys, items, max_size=3)
    records = [st.builds(Point, items, items), st.builds(Box, items), st.builds(Form, first=items)]
    return st.one_of(lists, lists.map(tuple), mappings, st.sets(keys, max_size=3), *records)


@settings(max_examples=scaled(50, 5_000))
@given(st.recursive(leaves, containers, max_leaves=8))
@example([{"$": "date", "parts": ["2030-01-01"]}])
@example({(1, 2): "\ud83d\ude00", 1: "\U0001f600", "1": -0.0})
@example([deque([1]), Counter("aab"), OrderedDict(a=1), defaultdict(list, a=[1]), range(3), bytearray(b"x")])
def test_whatever_a_tool_returns_comes_back_exactly_and_can_be_shown(returned):
    value, _ = adopt(returned, 10**8)
    text = codec.encode(value)
    decoded = codec.decode(text, {})
    assert text.isascii() and "\0" not in text
    assert (type(decoded), repr(decoded), codec.encode(decoded)) == (type(value), repr(value), text)
    assert dumps(to_json(codec.decode(text)), allow_nan=False)


def test_a_record_remembers_which_fields_were_given():
    decoded = codec.decode(codec.encode(adopt([Form(first=1), Form(first=1, second=None)], 10**8)[0]), {})
    assert [set(form.__given__) for form in decoded] == [{"first"}, {"first", "second"}]


@pytest.mark.parametrize("name", ["builtins:print", "builtins:dict", "not_imported:Thing"])
def test_a_stored_name_reaches_only_classes_of_data(name):
    with pytest.raises(codec.UnknownClass):
        codec.decode(dumps({"$": "record", "class": name, "parts": [{}, []]}), {})
