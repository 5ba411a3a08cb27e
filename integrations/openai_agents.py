"""Bactrian as a tool in the OpenAI Agents SDK."""

from typing import Unpack

from bactrian.agent import Agent
from bactrian.integrations import require_extra
from bactrian.integrations.handover import DESCRIPTION, NAME, Handover, Options

require_extra("openai-agents", "agents")

from agents import FunctionTool, function_tool  # noqa: E402

__all__ = ["as_tool"]


def as_tool(
    agent: Agent, *, name: str = NAME, description: str = DESCRIPTION, **options: Unpack[Options]
) -> FunctionTool:
    """A tool that runs `agent` on the calling model's request, which is trusted like a user's."""
    handover = Handover(agent, **options)

    async def do_task(request: str) -> str:
        return await handover.ado(request)

    return function_tool(do_task, name_override=name, description_override=description)
