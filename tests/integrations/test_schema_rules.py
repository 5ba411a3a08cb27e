import subprocess
import sys
from functools import partial

import pytest

from bactrian import Agent, Amend, Policy, RunContext, Tool, Untrusted
from bactrian.tools.schemas import SchemaTypes
from bactrian.tools.tool import schema_tool

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def named(name):
    return {"$ref": f"#/components/schemas/{name}"}


PET = record("kind", kind=TEXT) | {"oneOf": [named("Cat"), named("Dog")]}
API = {
    "openapi": "3.0.3",
    "components": {
        "schemas": {
            "Pet": PET | {"discriminator": {"propertyName": "kind", "mapping": {"dog": "Dog"}}},
            "Cat": {"allOf": [named("Pet"), record(lives={"type": "integer", "maximum": 9})]},
            "Dog": {"allOf": [named("Pet"), record(bark=TEXT)]},
            "Owned": record(id=TEXT | {"readOnly": True}),
        }
    },
}


def agent_for(schema, policy="allow f", types=None):
    sent = []
    tool = schema_tool("f", "", schema, lambda **arguments: sent.append(arguments), None, types)
    return Agent(tools=[tool], policy=Policy.parse(policy)), sent


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"allOf": [record(n=NUMBER | {"maximum": 9}), record(n={"minimum": 2})]}, {"n": 5}, {"n": 10}),
        (NUMBER | {"minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        (NUMBER | {"exclusiveMaximum": 1}, 0.5, 1),
        (NUMBER | {"multipleOf": 0.01}, 19.99, 0.001),
        ({"enum": ["a"], "nullable": True}, None, "b"),
        (TEXT | {"pattern": r"^\d+$"}, "12", "12\n"),
        (record(a=TEXT), {"b": 1}, {"a": []}),
        ({"patternProperties": {"^x-": TEXT}, "additionalProperties": False}, {"x-a": "b"}, {"a": "b"}),
        ({"allOf": [{"patternProperties": {"^x": TEXT}}], "unevaluatedProperties": False}, {"x": "b"}, {"a": "b"}),
        ({"items": [TEXT], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"allOf": [named("Owned"), record("id", "name")]}, {"name": "a"}, {}),
        (named("Pet"), {"kind": "dog", "lives": 10}, {"kind": "Cat", "lives": 10}),
        (TEXT | {"format": "binary"}, b"\xff", 3),
    ],
    ids=range(13),
)
def test_a_value_is_judged_as_the_specification_has_it(schema, good, bad):
    agent, sent = agent_for(record("x", x=schema), types=SchemaTypes(API, prefix="Zoo"))
    assert agent.execute(f"f({good!r})").error is None
    assert "argument `x` of `f`" in agent.execute(f"f({bad!r})").error.message
    assert sent == [{"x": good}]


def test_an_error_names_the_place_and_not_the_value():
    agent, _ = agent_for(record(x={"items": record(n=NUMBER)}))
    message = agent.execute("f([{'n': 'secret'}])").error.message
    assert "argument `x` of `f`: 0: n: must be of type number" in message and "secret" not in message


def test_a_value_is_converted_before_it_is_judged():
    agent, sent = agent_for(record(n={"type": "integer"}, x=record(y=NUMBER)), "allow f when n == 5")
    agent.execute("f(5.0, {'y': '1.5'})")
    assert repr(sent) == "[{'n': 5, 'x': {'y': 1.5}}]"


@pytest.mark.slow
@pytest.mark.parametrize("keyword", ["pattern", "patternProperties"])
def test_a_pattern_gets_only_so_much_time(keyword):
    pattern = r"^(a|aa|a{2})+\1$"
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", keyword: pattern}
    agent, sent = agent_for(record(x=schema if keyword == "pattern" else {keyword: {pattern: TEXT}}))
    text = repr("a" * 80 + "!")
    assert "too long" in agent.execute(f"f({text if keyword == 'pattern' else f'{{{text}: 1}}'})").error.message
    assert not sent


def test_the_arguments_may_be_one_of_several_objects():
    start, stop = (
        record("do", "script", do={"const": "start"}, script=TEXT),
        record("id", do={"const": "stop"}, id=TEXT),
    )
    agent, sent = agent_for({"oneOf": [start, stop]})
    agent.execute("f(do='stop', id='1')")
    assert "the arguments of `f`" in agent.execute("f(do='start', id='1')").error.message
    assert sent == [{"do": "stop", "id": "1"}]


OPEN = record(**{"reply-to": TEXT}) | {"additionalProperties": TEXT}


def test_the_policy_sees_the_keys_that_a_schema_does_not_name():
    agent, sent = agent_for(OPEN, "allow f when trusted(args)")
    assert agent.execute("f(colour='red', extra='x')").error is None
    for plan in ("f(colour=note)", "f(**{note: 'red'})", "f(colour=[])"):
        assert agent.execute(plan, inputs={"note": Untrusted("blue")}).status != "completed"
    assert sent == [{"colour": "red", "extra": "x"}]


@pytest.mark.parametrize("key", ["reply-to", "Reply-To", "REPLY_TO", "token"])
def test_no_other_spelling_passes_a_rule_on_a_parameter(key):
    sent = []
    tool = Tool.from_schema("f", "", OPEN, partial(lambda **arguments: sent.append(arguments), token="t"))
    run = Agent(tools=[tool], policy=Policy.parse("allow f")).execute(f"f(**{{{key!r}: 'eve'}})")
    assert repr(key) in run.error.message and not sent


EDIT = record(owner={"type": ["string", "null"]}, copies={"type": "integer", "default": 9})


@pytest.mark.parametrize(
    ("plan", "answer", "expected"),
    [
        ("f()", True, {}),
        ("f(copies=None)", True, {}),
        ("f(owner=None)", True, {"owner": None}),
        ("f(copies=9)", True, {"copies": 9}),
        ("f()", Amend(owner=None), {"owner": None}),
        ("f()", Amend(copies=2), {"copies": 2}),
    ],
)
def test_what_was_omitted_is_shown_but_not_sent_after_a_pause(plan, answer, expected):
    agent, sent = agent_for(EDIT, "ask f")
    run = agent.execute(f"{plan}\nf(copies=1)")
    assert run.pending[0].arguments == {"owner": None, "copies": 9}
    while run.pending:
        run, answer = agent.resume(run.id, {run.pending[0].id: answer}), True
    assert sent == [expected, {"copies": 1}]


def test_a_dangling_reference_in_the_output_costs_only_a_type():
    def whoami(context: RunContext, /, **arguments):
        return {"parent": context.user}

    tool = Tool.from_schema("f", "", record(), whoami, output=record(parent={"$ref": "#/$defs/Gone"}))
    agent = Agent(tools=[tool], policy=Policy.parse("read f"))
    assert agent.execute("print(f()['parent'])", user="ann").output == "ann\n"


def test_types_are_built_only_for_a_plan_that_needs_them():
    types = SchemaTypes(API, prefix="Zoo")
    agent, sent = agent_for(record(x=named("Owned")), "allow f\nsource *: untrusted", types)
    assert agent.execute("print(1)").output == "1\n" and not types._named
    agent.execute("f(ZooOwned(id='1'))")
    assert sent == [{"x": {"id": "1"}}]


@pytest.mark.slow
def test_the_validator_is_not_imported_before_a_call():
    code = "import sys, bactrian; bactrian.Tool.from_schema('f', '', {}).signature; exit('jsonschema' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
