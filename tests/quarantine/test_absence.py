"""What `extract` gives when the data lacks the answer, or a part of it. Every reply here is scripted."""

import json
from typing import Annotated, Any, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from bactrian.quarantine import Completion, InputTooLong, ModelError, extract
from bactrian.quarantine.extraction import MAX_CHARACTERS
from bactrian.quarantine.schema import is_strict
from bactrian.testing import NotEnoughInformation, ScriptedQuarantine
from tests.quarantine.test_extraction import Recorder, answering, reply


class Notes(BaseModel):
    due: int | None
    tags: list[str]


class Contact(BaseModel):
    name: str
    phone: str | None
    aliases: set[str]


class Firm(BaseModel):
    staff: list[Contact]
    boss: Contact


class Tree(BaseModel):
    children: list["Tree"]


class Sum(BaseModel):
    amount: float = 0


def refuse(value):
    raise ValueError("no")


def not_found(answer=None, missing=None):
    return json.dumps({"answer": answer, "found": False, "missing": missing})


ANN = Contact(name="Ann", phone=None, aliases=set())
EMPTY = [
    (list[str], []),
    (list[Contact], []),
    (set[int], set()),
    (frozenset[int], frozenset()),
    (tuple[int, ...], ()),
    (dict[str, int], {}),
    (int | None, None),
    (Literal["a", None], None),
    (list[int] | None, None),
    (str | list[str], []),
    (Contact | None, None),
    (Notes, Notes(due=None, tags=[])),
    (Tree, Tree(children=[])),
]


@pytest.mark.parametrize("said", [not_found(), not_found("a guess"), '{"found": false}', reply(None)])
@pytest.mark.parametrize(("schema", "value"), EMPTY)
def test_nothing_found_is_the_empty_value_of_a_schema_that_has_one(schema, value, said):
    result = extract(Recorder(said), "Which?", "data", schema)
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    "schema",
    [
        *(str, bool, Any, Contact, Sum, tuple[int, str]),
        Annotated[list[int], Field(min_length=1)],
        Annotated[dict[str, int], Field(min_length=1)],
        Annotated[list[int], AfterValidator(refuse)],
    ],
)
def test_with_any_other_schema_the_model_abstains(schema):
    with pytest.raises(NotEnoughInformation):
        extract(Recorder(not_found()), "Which?", "data", schema)


@pytest.mark.parametrize("given", [{"name": "Ann"}, {"name": "Ann", "phone": None, "aliases": None}])
def test_a_field_that_may_be_empty_is_when_it_is_left_out(given):
    firm = extract(answering({"staff": [given], "boss": given}), "Who?", "data", Firm | None)
    assert firm == Firm(staff=[ANN], boss=ANN)


def test_a_misspelt_field_is_not_taken_for_an_empty_one():
    model = Recorder(reply({"due": 1, "tag": ["a"]}), reply({"due": 1, "tags": ["a"]}))
    assert extract(model, "Which?", "data", Notes).tags == ["a"]


@pytest.mark.parametrize("schema", [Contact, Contact | None])
def test_lacking_a_field_that_may_be_empty_is_no_reason_to_abstain(schema):
    assert extract(Recorder(not_found({"name": "Ann"}, "phone")), "Who?", "data", schema) == ANN


def test_a_model_that_abstains_over_such_a_field_is_asked_again():
    model = Recorder(not_found(None, "phone"), reply({"name": "Ann"}))
    assert extract(model, "Who?", "data", Contact) == ANN
    assert "`phone` may be empty" in model.requests[1][-1].content
    with pytest.raises(NotEnoughInformation):
        extract(Recorder(*[not_found(None, "phone")] * 3), "Who?", "data", Contact)


@pytest.mark.parametrize("schema", [Contact, Firm])
def test_an_abstention_names_the_field_that_was_lacking(schema):
    model = Recorder(not_found({"name": "a guess"}, "name"))
    with pytest.raises(NotEnoughInformation, match="for the field `name`"):
        extract(model, "Who?", "data", schema)
    assert "name" in model.schema["properties"]["missing"]["anyOf"][0]["enum"]
    assert is_strict(model.schema)


@pytest.mark.parametrize("missing", ["MARKER", "name MARKER", "Contact", ["name"], {"name": 1}, 1])
def test_only_a_real_field_can_be_named(missing):
    with pytest.raises(NotEnoughInformation, match=r"no answer in the data$"):
        extract(Recorder(not_found(None, missing)), "Who?", "data", Contact)


@pytest.mark.parametrize("boss", [{}, {"name": None}])
def test_an_invalid_answer_names_the_field_that_it_lacks(boss):
    with pytest.raises(ModelError, match="lacks the field `name`"):
        extract(answering({"boss": boss}), "Who?", "data", Firm)


def test_a_script_names_the_field_as_the_argument_of_its_abstention():
    def abstain(text, schema):
        raise NotEnoughInformation("name")

    with pytest.raises(NotEnoughInformation, match="for the field `name`"):
        extract(ScriptedQuarantine(abstain), "Who?", "data", Contact)


@pytest.mark.parametrize(
    ("schema", "hint"),
    [(list[str], "the answer is []"), (int | None, "the answer is null"), (Contact, '"missing"'), (Contact, "[]")],
)
def test_the_model_is_told_how_to_say_that_there_is_none(schema, hint):
    model = Recorder(reply({"name": "Ann"} if schema is Contact else None))
    extract(model, "Which?", "data", schema)
    system, question = model.requests[0]
    assert hint in question.content.rpartition("\n")[2]
    assert "write" in system.content


class Failing:
    name = "failing"

    def __init__(self, error):
        self.error = error

    def complete(self, messages, *, schema=None):
        raise self.error


@pytest.mark.parametrize(
    ("error", "is_too_long"),
    [
        (InputTooLong("no"), True),
        (ModelError("prompt is too long: 250000 tokens > 200000 maximum"), True),
        (ModelError("context_length_exceeded"), True),
        (ModelError("The input token count (9) exceeds the maximum number of tokens allowed (8)"), True),
        (ModelError("the request took too long"), False),
        (ModelError("refused to answer ('this is too long')", spent=Completion(text="")), False),
    ],
)
def test_a_providers_complaint_about_length_is_recognised(error, is_too_long):
    with pytest.raises(ModelError) as raised:
        extract(Failing(error), "Which?", "data")
    assert isinstance(raised.value, InputTooLong) is is_too_long


def test_so_is_our_own_limit():
    with pytest.raises(InputTooLong):
        extract(Recorder(), "Which?", "x" * MAX_CHARACTERS)
