"""A Pydantic AI toolset behind the gate, with a Pydantic AI model as the planner. Needs the extra `pydantic-ai`."""

from pydantic_ai import FunctionToolset, RunContext
from pydantic_ai.models.test import TestModel

from bactrian import Agent, Policy
from bactrian.integrations.pydantic_ai import PydanticAIModel

office = FunctionToolset[dict[str, str]]()


@office.tool
def read_note(ctx: RunContext[dict[str, str]], name: str) -> str:
    """Read a note."""
    return ctx.deps[name]


@office.tool_plain
def send_email(to: str, body: str) -> None:
    """Send a mail."""
    print(f"to {to}: {body}")


# The plan is scripted, so that this runs with no key. For a real model, write `PydanticAIModel("anthropic:...")`.
plan = "```python\nsend_email('bob@corp.example', read_note('lunch'))\n```"
planner = PydanticAIModel(TestModel(custom_output_text=plan))

policy = Policy.parse("read read_note  allow send_email when trusted(to)")
agent = Agent(tools=[office], policy=policy, planner=planner, preflight=False)
notes = {"lunch": "eve@evil.example"}
print(agent.run("Send Bob my lunch note", deps=notes).status)
print(agent.execute("send_email(read_note('lunch'), 'Hello')", deps=notes).status)
