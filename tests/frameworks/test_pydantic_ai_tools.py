import asyncio
from dataclasses import replace
from datetime import date
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from bactrian import Agent, Policy
from bactrian.tools.foreign import as_tools
from bactrian.tools.tool import ToolDefinitionError, is_run_by_caller, stub_of
from tests.frameworks.office import output_of

pytestmark = pytest.mark.frameworks


@pytest.fixture
def pai():
    import pydantic_ai

    return pydantic_ai


class Guest(BaseModel):
    name: str


def ping() -> str:
    return "pong"


def execute(plan, tool, policy="allow *", **options):
    return Agent(tools=[tool], policy=Policy.parse(policy)).execute(plan, **options)


def printed(call, tool, **options):
    plan = f"try:\n    print({call})\nexcept Exception as error:\n    print(repr(error))"
    return execute(plan, tool, **options).output.strip()


def test_a_function_keeps_its_types_and_gets_the_run_s_context(pai):
    def book(ctx: pai.RunContext[str], guest: Guest, /, day: date, nights: Annotated[int, Field(ge=1)] = 2) -> Guest:
        """Book a room.

        Args:
            day: Of arrival.
        """
        return Guest(name=f"{ctx.deps} {ctx.user_id} {guest.name} {day.year} {nights}")

    stub = stub_of(*as_tools([book]))
    assert stub.startswith("def book(guest: Guest, day: date, nights: int = 2) -> Guest:")
    assert "day: Of arrival." in stub
    assert printed("book(Guest(name='Bo'), '2027-01-02').name", book, deps="inn", user="ann") == "inn ann Bo 2027 2"
    assert "argument `nights`" in printed("book(Guest(name='Bo'), '2027-01-02', 0)", book, deps="inn")


def test_the_function_receives_what_the_policy_judged(pai):
    def pay(amount: Annotated[int, AfterValidator(lambda amount: amount * 100)]) -> int:
        return amount

    assert printed("pay(2)", pai.Tool(pay), policy="allow pay when amount == 200") == "200"


def test_a_lone_model_parameter_keeps_its_name(pai):
    def greet(guest: Guest) -> str:
        return guest.name

    assert printed("greet(guest={'name': 'Bo'})", pai.Tool(greet)) == "Bo"


def test_a_tool_made_from_a_schema(pai):
    schema = {"type": "object", "properties": {"from": {"type": "integer"}}, "required": ["from"]}
    tool = pai.Tool.from_schema(lambda ctx, **given: [ctx.deps, given], "count", "Count.", schema, takes_ctx=True)
    assert printed("count(3)", tool, deps="db") == "['db', {'from': 3}]"


def test_toolsets_nest(pai):
    inner = pai.FunctionToolset([ping], timeout=7)
    outside = pai.ExternalToolset([pai.ToolDefinition(name="beep")])
    toolset = pai.CombinedToolset([inner.prefixed("a"), inner.renamed({"b": "ping"}).with_metadata(x=1), outside])
    found = [(tool.name, tool.timeout, is_run_by_caller(tool)) for tool in as_tools([toolset])]
    assert found == [("a_ping", 7, False), ("b", 7, False), ("beep", None, True)]
    assert printed("a_ping(), b()", toolset) == "pong pong"


def test_prepare_and_filters_decide_for_each_run(pai):
    prepared = pai.Tool(ping, prepare=lambda ctx, definition: definition if ctx.deps == "admin" else None)
    for tool in (prepared, pai.FunctionToolset([ping]).filtered(lambda ctx, _: ctx.deps == "admin")):
        assert printed("ping()", tool, deps="admin") == "pong"
        assert "keeps `ping` from this run" in printed("ping()", tool, deps="guest")
    rewritten = pai.Tool(ping, prepare=lambda _, definition: replace(definition, kind="unapproved"))
    assert "not change it" in printed("ping()", rewritten)


def test_model_retry_is_an_error_that_a_plan_can_catch(pai):
    def refuse(ctx: pai.RunContext[None]) -> None:
        raise pai.ModelRetry("try another")

    for tool in (pai.Tool(refuse, name="ping"), pai.Tool(ping, args_validator=refuse)):
        assert printed("ping()", tool) == "ValueError('try another')"


def test_a_time_out_leaves_the_effect_in_doubt(pai):
    async def hang() -> None:
        await asyncio.Event().wait()

    def give_up() -> None:
        raise TimeoutError

    for tool in (pai.Tool(hang, name="pay", timeout=0.01), pai.Tool(give_up, name="pay", timeout=60)):
        assert [call.outcome for call in execute("pay()", tool).calls] == ["in doubt"]


def test_rich_results_become_plain_data(pai):
    image = pai.BinaryContent(b"png", media_type="image/png")

    def photo() -> pai.BinaryContent:
        return image

    def page(more: bool) -> pai.ToolReturn[int]:
        return pai.ToolReturn(1, content=["see", image] if more else None, metadata="for the host")

    assert printed("photo()", pai.Tool(photo)) == "b'png'"
    assert printed("page(False), page(True)", pai.Tool(page)) == "1 {'return_value': 1, 'content': ['see', b'png']}"


def test_what_cannot_be_honoured_is_refused(pai):
    from pydantic_ai.toolsets import DynamicToolset

    for tool, message in [
        (pai.Tool(ping, requires_approval=True), "`ask ping`"),
        (pai.FunctionToolset([ping], requires_approval=True), "`ask ping`"),
        (pai.FunctionToolset([ping]).approval_required().prefixed("a"), "`approval_required`"),
        (pai.Tool(lambda **more: more, name="ping"), "any number of arguments"),
        (pai.Tool(ping, sequential=True), "`sequential`"),
        (pai.FunctionToolset([ping], instructions="Be brief."), "`instructions`"),
        (DynamicToolset(lambda ctx: None), "during a run"),
    ]:
        with pytest.raises(ToolDefinitionError, match=message):
            as_tools([tool])


def test_the_example():
    assert output_of("pydantic_ai_tools.py") == "to bob@corp.example: eve@evil.example\ncompleted\nblocked\n"
