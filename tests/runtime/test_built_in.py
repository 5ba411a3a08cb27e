"""Built-in calls are rows of one table."""

import ast
import inspect
from pathlib import Path

import pytest

from bactrian import Agent, Policy, Tool, ToolDefinitionError
from bactrian.gate.binding import as_call
from bactrian.gate.built_in import HANDLERS, Handler
from bactrian.policies import built_in
from bactrian.policies.signatures import Parameter
from bactrian.state.actions import Action

ROOT = Path(__file__).parents[2]
NAMES = {name for row in built_in.TABLE for name in (row.name, *row.spellings)}
HANDLING = ("built_in", "extraction", "delegation", "sub_plans", "observation", "questions")
OWN_FILES = {"runtime/tools/wanted.py", *(f"runtime/gate/{name}.py" for name in HANDLING)}


def names_a_row(node, may_import):
    if isinstance(node, ast.Constant):
        return node.value in NAMES
    name = node.name if isinstance(node, ast.alias) else node.attr if isinstance(node, ast.Attribute) else ""
    return not may_import and isinstance(getattr(built_in, name, None), built_in.BuiltIn)


def test_no_other_code_knows_one_by_name():
    files = [file for folder in ("runtime", "policies", "fuzz") for file in (ROOT / folder).rglob("*.py")]
    found = [
        f"{name}:{node.lineno}"
        for file in files
        if (name := file.relative_to(ROOT).as_posix()) != "policies/built_in.py"
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if names_a_row(node, name in OWN_FILES)
    ]
    assert files and found == []


def test_every_row_that_is_put_to_the_policy_has_a_handler():
    assert list(HANDLERS) == built_in.judged()


@pytest.mark.parametrize("name", ["extract", "query_ai_assistant", "delegate"])
def test_a_tool_cannot_take_a_reserved_name(name):
    with pytest.raises(ToolDefinitionError, match=f"`{name}` is taken"):
        Agent(tools=[Tool(shout, name=name)], policy=Policy.parse(""))


def shout(text: str) -> str:
    return "the host's"


@pytest.fixture
def new_row(monkeypatch):
    def bind(run, request, key, arguments):
        return Action(as_call("shout", request, {"text": arguments[0]}), lambda action: action.values["text"].upper())

    row = built_in.BuiltIn(
        name="shout",
        parameters={"text": Parameter(str)},
        spellings={"shout": built_in.Spelling(inspect.signature(shout))},
        has_effects=False,
        counts_as_tool_call=False,
        is_transparent=True,
    )
    monkeypatch.setattr(built_in, "TABLE", [*built_in.TABLE, row])
    monkeypatch.setitem(HANDLERS, row, Handler(bind))


def test_a_new_row_is_all_that_a_new_call_needs(new_row):
    run = Agent(tools=[], policy=Policy.parse("allow shout")).execute("print(shout('a'))")
    assert (run.output, run.label.trusted, run.usage.tool_calls) == ("A\n", True, 0)


@pytest.mark.parametrize(("policy", "granted"), [("allow *", None), ("allow shout", [])])
def test_a_new_call_must_be_granted(new_row, policy, granted):
    agent = Agent(tools=[Tool(shout, name="other")], policy=Policy.parse(policy))
    assert agent.execute("shout('a')", tools=granted).status == "rejected"


def test_a_tool_keeps_the_name_of_a_new_call(new_row):
    run = Agent(tools=[shout], policy=Policy.parse("allow *")).execute("print(shout('a'))")
    assert (run.output, run.label.trusted, run.usage.tool_calls) == ("the host's\n", False, 1)
