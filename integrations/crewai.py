"""Bactrian as a tool in CrewAI."""

from typing import Unpack

from bactrian.agent import Agent
from bactrian.integrations import require_extra
from bactrian.integrations.handover import DESCRIPTION, NAME, Handover, Options

require_extra("crewai", "crewai")

from crewai.tools import BaseTool  # noqa: E402

__all__ = ["as_tool"]


def as_tool(agent: Agent, *, name: str = NAME, description: str = DESCRIPTION, **options: Unpack[Options]) -> BaseTool:
    """A tool that runs `agent` on the calling model's request, which is trusted like a user's."""
    handover = Handover(agent, **options)

    class BactrianTool(BaseTool):
        def _run(self, request: str) -> str:
            return handover.do(request)

        async def _arun(self, request: str) -> str:
            return await handover.ado(request)

    # A cached answer would report effects that were not made.
    return BactrianTool(name=name, description=description, cache_function=_never)


def _never(arguments: object = None, result: object = None) -> bool:
    return False
