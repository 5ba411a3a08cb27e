import pytest

from bactrian import Agent, Policy, Tool
from bactrian.tools.tool import ToolDefinitionError, describe_types, stub_of

TEXT = {"type": "string"}
NODE = {
    "type": "object",
    "properties": {"the-id": {"type": "integer"}, "kids": {"type": "array", "items": {"$ref": "#/$defs/Node"}}},
    "required": ["the-id"],
}
SCHEMA = {
    "type": "object",
    "$defs": {"Node": NODE},
    "properties": {
        "note": {"anyOf": [TEXT, {"type": "null"}], "description": "What to say.", "default": None},
        "from": {"type": "string", "maxLength": 10},
        "x-y": {"enum": ["a", "b"]},
        "x_y": {"type": ["number", "null"], "minimum": 0.5},
        "idempotency_key": TEXT,
        "tree": {"$ref": "#/$defs/Node"},
        "free": {},
    },
    "required": ["from"],
}


def call(plan, schema=SCHEMA, policy="allow f"):
    received = []
    tool = Tool.from_schema("f", "", schema, lambda **arguments: received.append(arguments))
    return Agent(tools=[tool], policy=Policy.parse(policy)).execute(plan), received


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ("f('a')", {}),
        ("f(from_='a', note=None, x_y_=None)", {"note": None}),
        ("f('a', x_y_='b', x_y=2, idempotency_key_='k')", {"x-y": "b", "x_y": 2, "idempotency_key": "k"}),
        ("f('a', tree={'the-id': 1, 'kids': [{'the-id': 2}]})", {"tree": {"the-id": 1, "kids": [{"the-id": 2}]}}),
        (
            "f('a', free=(1, date(2020, 1, 2)), note=date(2020, 1, 2))",
            {"free": [1, "2020-01-02"], "note": "2020-01-02"},
        ),
    ],
)
def test_the_function_gets_plain_json_under_the_original_names(plan, expected):
    run, received = call(plan)
    assert (run.error, received) == (None, [{"from": "a", **expected}])


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "'a' * 11",
        "'a', x_y_='c'",
        "'a', x_y=0",
        "'a', x_y=float('inf')",
        "'a', tree={'the-id': 1, 'kids': [{}]}",
    ],
)
def test_invalid_arguments_never_arrive(arguments):
    run, received = call(f"f({arguments})")
    assert run.status in ("failed", "rejected") and not received


def test_the_policy_judges_a_default():
    schema = {"properties": {"copies": {"type": "integer", "default": 9}}}
    assert call("f()", schema, "allow f\ndeny f when copies > 5")[1] == []
    assert call("f()", schema, "allow f when copies == 9")[1] == [{}]


def test_an_async_function_is_awaited():
    async def echo(**arguments):
        return arguments

    tool = Tool.from_schema("echo", "", SCHEMA, echo, output=SCHEMA)
    assert Agent(tools=[tool], policy=Policy.parse("read echo")).execute("print(echo('a')['from'])").output == "a\n"


def test_the_planner_reads_types_and_descriptions():
    tool = Tool.from_schema("f", "", SCHEMA)
    assert "from_: str, note: str | None = None" in stub_of(tool) and "note: What to say." in stub_of(tool)
    assert "kids: NotRequired[list[FNode]]" in describe_types([tool])


def test_no_text_of_a_schema_is_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    inner = {"title": code, "properties": {code: {"type": "array", "items": {"enum": [code]}}}}
    run, received = call(f"f({{{code!r}: [{code!r}]}})", {"properties": {code: inner}})
    assert (run.error, received) == (None, [{code: {code: [code]}}])
    assert not list(tmp_path.iterdir())


def nested(depth, wrap):
    return wrap(nested(depth - 1, wrap)) if depth else TEXT


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"$ref": "other.json#/a"}, "is not local"),
        ({"$ref": "#/nowhere"}, "names nothing"),
        ({"$ref": "#/properties/a"}, "circle"),
        ({"type": "text"}, "not a JSON type"),
        ({"properties": []}, "`properties` must be a dict"),
        (7, "must be an object"),
        (nested(100, lambda inner: {"items": inner}), "nested more than"),
        (nested(25, lambda inner: {"anyOf": [inner, inner]}), "more than 5,000 parts"),
    ],
    ids=range(8),
)
def test_a_bad_schema_is_refused_with_its_place(schema, message):
    with pytest.raises(ToolDefinitionError, match=f"tool 'f': in `a`, .*{message}"):
        Tool.from_schema("f", "", {"properties": {"a": schema}})
