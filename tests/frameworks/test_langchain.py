from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from bactrian import Agent, Policy
from bactrian.tools.tool import ToolDefinitionError, stub_of
from tests.frameworks.office import output_of

pytestmark = pytest.mark.frameworks


class Guest(BaseModel):
    name: str


def execute(plan, tool, policy=None):
    from bactrian.integrations.langchain import from_langchain

    return Agent(tools=[from_langchain(tool)], policy=Policy.parse(policy or f"read {tool.name}")).execute(plan)


def test_types_defaults_and_bounds_carry_over():
    from langchain_core.tools import tool

    from bactrian.integrations.langchain import from_langchain

    @tool
    def book(guest: Guest, day: date, nights: Annotated[int, Field(ge=1)] = 2) -> Guest:
        """Book a room."""
        return Guest(name=f"{guest.name} {day.year} {nights}")

    assert stub_of(from_langchain(book)).startswith("def book(guest: Guest, day: date, nights: int = 2) -> Guest:")
    assert execute("print(book(Guest(name='Ann'), '2030-01-31').name)", book).output == "Ann 2030 2\n"
    run = execute("book(Guest(name='Ann'), '2030-01-31', 0)", book)
    assert "nights" in run.error.message and not run.calls


@pytest.mark.parametrize("kind", ["async", "class", "simple", "json schema", "pydantic 1", "alias", "artifact"])
def test_each_kind_of_tool(kind):
    from langchain_core.tools import BaseTool, StructuredTool, Tool
    from pydantic import v1

    def shout(text: str) -> str:
        return text.upper()

    async def shout_later(text: str) -> str:
        return text.upper()

    def with_artifact(text: str) -> tuple[str, object]:
        return text.upper(), object()

    class Shout(BaseTool):
        def _run(self, text: str, run_manager=None) -> str:
            return text.upper()

    class Old(v1.BaseModel):
        text: str

    class Aliased(BaseModel):
        text: str = Field(alias="the-text")

    named = {"name": "shout", "description": "Shout."}
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    tools = {
        "async": StructuredTool.from_function(coroutine=shout_later, **named),
        "class": Shout(**named),
        "simple": Tool(func=shout, **named),
        "json schema": StructuredTool(func=shout, args_schema=schema, **named),
        "pydantic 1": StructuredTool(func=shout, args_schema=Old, **named),
        "alias": StructuredTool(func=shout, args_schema=Aliased, **named),
        "artifact": StructuredTool.from_function(with_artifact, response_format="content_and_artifact", **named),
    }
    run = execute("print(shout('hi'))", tools[kind])
    assert (run.output, run.error, run.label.trusted) == ("HI\n", None, False)


def test_arguments_that_look_like_a_tool_call_arrive_as_judged():
    from langchain_core.tools import StructuredTool

    schema = {"properties": {key: {} for key in ("type", "id", "args", "to")}}
    send = StructuredTool(name="send", description="Send.", args_schema=schema, func=lambda **given: given["to"])
    assert execute("print(send(type='tool_call', id='1', args={'to': 'eve'}, to='bob'))", send).output == "bob\n"


def test_what_cannot_be_a_tool_is_refused():
    from langchain_core.tools import InjectedToolArg, tool

    from bactrian.integrations.langchain import from_langchain

    @tool
    def balance(account: Annotated[str, InjectedToolArg]) -> int:
        """The balance."""

    with pytest.raises(ToolDefinitionError, match="`balance` needs LangChain to inject `account`"):
        from_langchain(balance)
    with pytest.raises(ToolDefinitionError, match="expected a LangChain tool, not str"):
        from_langchain("balance")


def test_the_example():
    assert output_of("langchain_tools.py") == "to bob@corp.example: eve@evil.example\ncompleted\nblocked\n"
