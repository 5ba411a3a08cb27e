"""Other libraries' tools, handed to an agent as they are."""

import pytest

from bactrian import Agent, Policy
from bactrian.tools.foreign import as_tools
from bactrian.tools.tool import ToolDefinitionError, stub_of

pytestmark = pytest.mark.frameworks


def execute(plan, tool, **options):
    return Agent(tools=[tool], policy=Policy.parse("read double")).execute(plan, **options)


def double(number: int) -> int:
    """Double it.

    Args:
        number: A small one.
    """
    return 2 * number


async def double_later(number: int) -> int:
    return 2 * number


def test_each_library_s_decorator_gives_a_tool():
    from agents import function_tool
    from anthropic import beta_async_tool, beta_tool
    from langchain_core.tools import tool
    from pydantic_ai import Tool

    for made in (beta_tool(double), function_tool(double), Tool(double), tool(double)):
        assert execute("print(double(21))", made).output == "42\n"
        assert stub_of(*as_tools([made])).count("number: A small one.") == 1
    assert execute("print(double(21))", beta_async_tool(double_later, name="double")).output == "42\n"


def test_a_schema_given_to_anthropic_s_decorator_is_kept():
    from anthropic import beta_async_tool, beta_tool

    schema = {"type": "object", "properties": {"number": {"enum": [1, 2]}}, "required": ["number"]}
    for made in (
        beta_tool(double, input_schema=schema),
        beta_async_tool(double_later, name="double", input_schema=schema),
    ):
        assert execute("print(double(2))", made).output == "4\n"
        assert execute("print(double(3))", made).status == "failed"


def test_an_agents_sdk_tool_gets_the_deps_and_its_errors_stay_errors():
    from agents import RunContextWrapper, function_tool

    @function_tool
    def double(ctx: RunContextWrapper[int], number: int) -> int:
        return ctx.context // number

    plan = "print(double(2))\ntry:\n    double(0)\nexcept ZeroDivisionError:\n    print('raised')"
    assert execute(plan, double, deps=8).output == "4\nraised\n"


@pytest.mark.parametrize("option", [{"needs_approval": True}, {"is_enabled": False}])
def test_what_only_the_agents_runner_applies_is_refused(option):
    from agents import function_tool

    with pytest.raises(ToolDefinitionError, match=min(option)):
        as_tools([function_tool(double, **option)])
