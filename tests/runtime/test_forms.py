"""What a person types is read by the schema of the question."""

from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from bactrian.forms import Field
from bactrian.quarantine.schema import compile_schema


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Tree(BaseModel):
    children: list["Tree"]


def field(annotation):
    return Field.of(compile_schema(annotation)[1])


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        (str, " Bob 12", " Bob 12"),
        (str, "12", "12"),
        (str | None, "", None),
        (date, "2030-01-31", "2030-01-31"),
        (int, " -3 ", -3),
        (int | None, "3", 3),
        (float, "2.5", 2.5),
        (bool, "Yes", True),
        (bool, "n", False),
        (Literal["tea", "coffee"], "coffee", "coffee"),
        (Literal["tea", "coffee"], "1", "tea"),
        (Literal["tea"], '"tea"', "tea"),
        (Literal["tea", None], "", None),
        (Literal[2, 1], "1", 1),
        (Literal["2", "1"], "1", "1"),
        (Literal['"a"', "a"], '"a"', "a"),
        (Literal["a\u202e", "7"], '"a\\u202e"', "a\u202e"),
        (Size, "large", "large"),
        (Size | None, "2", "large"),
        (list[int], "[1, 2]", [1, 2]),
        (Tree, '{"children": []}', {"children": []}),
        (int | str, "many", "many"),
        (Decimal, "1.5", 1.5),
        (Any, "word", "word"),
    ],
)
def test_text_is_read_as_the_kind_that_is_wanted(annotation, text, value):
    assert repr(field(annotation).read(text)) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "text", "wanted"),
    [
        (int, "2.5", "a whole number"),
        (int, "", "a whole number"),
        (float, "nan", "a number"),
        (bool, "maybe", "yes or no"),
        (Size, "3", "one of the choices"),
        (Literal["bob", "7"], "1", "one of the choices"),
        (list[float], "[1e999]", "JSON"),
        (list[int], "1", "JSON"),
        (Tree, "oak", "JSON"),
        pytest.param(list[Any], "[" * 100_000, "JSON", id="deep"),
    ],
)
def test_text_of_another_kind_is_refused(annotation, text, wanted):
    with pytest.raises(ValueError, match=f"the answer must be {wanted}"):
        field(annotation).read(text)
