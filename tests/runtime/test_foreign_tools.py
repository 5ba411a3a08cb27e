import pytest

from bactrian import Agent, Policy
from bactrian.fuzz import FuzzError, fuzz
from bactrian.tools.foreign import as_tools
from bactrian.tools.tool import ToolDefinitionError, is_run_by_caller, stub_of

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
NAMED = {"name": "weather", "description": "Look at the sky."}


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": {**NAMED, "parameters": SCHEMA, "strict": True}},
        {"type": "function", **NAMED, "parameters": SCHEMA},
        {**NAMED, "parameters": SCHEMA},
        {**NAMED, "input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}},
        {"type": "custom", **NAMED, "input_schema": SCHEMA},
    ],
)
def test_a_definition_is_a_tool_that_the_caller_runs(definition):
    [tool] = as_tools([definition])
    assert is_run_by_caller(tool)
    assert stub_of(tool) == 'def weather(city: str) -> Any:\n    """Look at the sky."""'


def test_a_definition_may_have_no_parameters():
    [tool] = as_tools([{"type": "function", "function": {"name": "now"}}])
    assert not tool.signature.parameters


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([{"type": "web_search_20250305", "name": "web_search"}], "built into its provider.*Tool.from_schema"),
        ([{"type": "custom", "name": "sql", "format": {"type": "text"}}], "no JSON schema"),
        ([SCHEMA], "Tool.from_schema"),
        ([{}], "needs a `name`"),
        ([{**NAMED, "inputSchema": SCHEMA}], "has `inputSchema` but no `parameters`"),
        ([{**NAMED, "parameters": SCHEMA, "function": print}], "to give it code"),
        ([{**NAMED, "parameters": "city"}], "schema of tool 'weather'"),
        ([object()], "not a `object`.*Tool.from_schema"),
        (NAMED, "takes a list"),
    ],
)
def test_what_cannot_be_a_tool_is_told_what_to_call(tools, message):
    with pytest.raises(ToolDefinitionError, match=message):
        Agent(tools=tools, policy=Policy.parse(""))


def test_the_fuzzer_cannot_really_call_a_definition():
    with pytest.raises(FuzzError, match="`weather` is run by the caller"):
        fuzz(tools=[{**NAMED, "parameters": SCHEMA}], policy=Policy.parse("read weather"), real=["*"])
