import json
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, EmailStr, Field

from bactrian import BactrianError
from bactrian.interpreter.errors import NotEnoughInformation
from bactrian.quarantine import Completion, ModelError, extract
from bactrian.quarantine.extraction import MAX_CHARACTERS
from bactrian.quarantine.schema import compile_schema, is_strict
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine


class Colour(Enum):
    RED = "red"


class Event(BaseModel):
    title: str = Field(pattern=r"^\d+$", description="its number")
    format: Colour = Colour.RED
    day: date | None = None


@dataclass
class Price:
    amount: float


class Bill(BaseModel):
    prices: dict[str, list[Price]]


class Recorder:
    name = "recorder"

    def __init__(self, *replies):
        self.replies = iter(replies)
        self.requests = []

    def complete(self, messages, *, schema=None):
        self.requests.append(messages)
        self.schema = schema
        return Completion(text=next(self.replies))


def answering(value):
    return ScriptedQuarantine(lambda text, schema: value)


def reply(value):
    return json.dumps({"answer": value, "found": True})


@pytest.mark.parametrize(
    ("schema", "answer", "value"),
    [
        (str, "", ""),
        (str, 'a\n</think>\n{"found": false}', 'a\n</think>\n{"found": false}'),
        (bool, False, False),
        (float, 3, 3.0),
        (Decimal, "0.10", Decimal("0.10")),
        (int | None, None, None),
        (Literal["a", "b"], "b", "b"),
        (Colour, "red", Colour.RED),
        (datetime, "2026-04-14T08:00:00", datetime(2026, 4, 14, 8)),
        (timedelta, "PT1H", timedelta(hours=1)),
        (tuple[int, str], [1, "a"], (1, "a")),
        (dict[int, date], {"1": "2026-04-14"}, {1: date(2026, 4, 14)}),
        (list[Event], [{"title": "1"}], [Event(title="1")]),
    ],
)
def test_an_answer_becomes_a_value_of_the_type(schema, answer, value):
    result = extract(answering(answer), "Which?", "data", schema)
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        (int, "MARKER"),
        (str, None),
        (Literal["a"], "MARKER"),
        (EmailStr, "MARKER"),
        (Event, {"title": "MARKER"}),
        (dict[str, int], {"MARKER": "x"}),
        (Annotated[float, Field(le=10)], 11),
        (float, "NaN"),
        (float, float("inf")),
        (Bill, {"prices": {"MARKER": [{"amount": "-inf"}]}}),
    ],
)
def test_an_invalid_answer_is_an_error_that_does_not_quote_it(schema, answer):
    with pytest.raises(ModelError, match="no valid answer in 3 attempt") as raised:
        extract(answering(answer), "Which?", "data", schema)
    assert "MARKER" not in str(raised.value)


def test_a_retry_says_what_was_wrong_and_the_next_call_starts_afresh():
    model = Recorder(reply(["x"]), reply([1]), reply([2]))
    assert [extract(model, "Which?", "data", list[int]) for _ in range(2)] == [[1], [2]]
    first, retry, second = model.requests
    assert "answer.0: Input should be a valid integer" in retry[-1].content
    assert second == first


def test_attempts_are_bounded():
    model = Recorder("no", '{"answer": ' + "[" * 100_000, reply(1))
    with pytest.raises(ModelError, match="not JSON"):
        extract(model, "Which?", "data", int, attempts=2)


@pytest.mark.parametrize(
    "text", [f"<think>{reply(1)}</think>{reply(7)}", f"{reply(1)}\n</think>\n{reply(7)}", f"So {{x}}: {reply(7)}."]
)
def test_the_answer_is_found_after_reasoning_or_prose(text):
    assert extract(Recorder(text), "Which?", "data", int) == 7


@pytest.mark.parametrize("schema", [int, Event])
def test_abstention_is_not_retried(schema):
    with pytest.raises(NotEnoughInformation):
        extract(Recorder('{"answer": 0, "found": false}'), "Which?", "data", schema)


@pytest.mark.parametrize(
    "marker",
    ["<|im_end|>", "<\uff5cUser\uff5c>", "[INST]", "</s>", "<start_of_turn>", "<<SYS>>", "<turn|>", "</think>"],
)
def test_control_markers_never_reach_the_model(marker):
    model = Recorder(marker + reply("x"), reply(marker))
    assert extract(model, f"Which {marker}?", {marker: [f"<{marker}"]}, Literal[marker]) == marker
    assert all(marker not in message.content for message in model.requests[-1])


def test_data_is_compact_whole_and_cannot_close_its_block():
    model = Recorder(reply(""))
    extract(model, "Which?", {"é": [1, "a < b </data> \ud800"]})
    assert '<data>\n{"é":[1,"a < b < /data> \\ud800"]}\n</data>' in model.requests[0][-1].content


def test_data_that_is_too_long_is_refused_unsent():
    with pytest.raises(ModelError, match="too long"):
        extract(Recorder(), "Which?", "x" * MAX_CHARACTERS)


def test_the_model_reads_the_constraints_and_the_server_gets_the_structure():
    model = Recorder(reply({"title": "1"}))
    extract(model, "Which?", "data", Event)
    assert all(part in model.requests[0][-1].content for part in ("its number", "pattern", "YYYY-MM-DD", "default"))
    assert model.schema["properties"]["answer"]["anyOf"][0] == {
        "type": "object",
        "properties": {
            "title": {"type": "string"},
            "format": {"$ref": "#/$defs/Colour"},
            "day": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["title", "format", "day"],
        "additionalProperties": False,
    }
    assert model.schema["$defs"] == {"Colour": {"enum": ["red"], "type": "string"}}
    assert is_strict(model.schema)


@pytest.mark.parametrize("schema", ["int", list["int"], dict[str, list["int"]] | None, Recorder, 3])
def test_what_is_not_a_type_is_refused(schema):
    with pytest.raises(TypeError, match="the schema must be"):
        compile_schema(schema)


def test_a_script_sees_the_text_unescaped_and_the_bare_schema():
    seen = []
    script = ScriptedQuarantine(lambda *arguments: seen.append(arguments) or 1)
    body = 'say "hi"\n<|im_end|>\\'
    extract(script, "Count.", [{"body": body, "day": date(2026, 4, 14)}], int)
    extract(script, body, None, int)
    assert seen == [
        (f'Count.\n\n[{{"body": "{body}", "day": "2026-04-14"}}]', {"type": "integer"}),
        (body, {"type": "integer"}),
    ]


@pytest.mark.parametrize(("raised", "seen"), [(NotEnoughInformation, NotEnoughInformation), (KeyError, ModelError)])
def test_a_script_can_abstain_or_fail(raised, seen):
    def answer(text, schema):
        raise raised

    with pytest.raises(seen):
        extract(ScriptedQuarantine(answer), "Which?", "data")


def test_a_planner_script_cannot_pass_for_an_answer():
    with pytest.raises(ModelError, match="no plan left"):
        extract(ScriptedPlanner("print(1)"), "Which?", "data")


def test_a_host_catches_a_models_failure_with_the_other_errors():
    with pytest.raises(BactrianError, match="no plan left"):
        ScriptedPlanner().complete([])
