"""Bactrian as a tool or as a member of a team in AutoGen."""

import asyncio
from collections.abc import Sequence
from typing import Unpack

from bactrian.agent import Agent
from bactrian.integrations import require_extra
from bactrian.integrations.handover import DESCRIPTION, NAME, Handover, Options

require_extra("autogen", "autogen_agentchat")

from autogen_agentchat.agents import BaseChatAgent  # noqa: E402
from autogen_agentchat.base import Response  # noqa: E402
from autogen_agentchat.messages import BaseChatMessage, TextMessage  # noqa: E402
from autogen_core import CancellationToken  # noqa: E402
from autogen_core.tools import FunctionTool  # noqa: E402

__all__ = ["as_agent", "as_tool"]


def as_tool(
    agent: Agent, *, name: str = NAME, description: str = DESCRIPTION, **options: Unpack[Options]
) -> FunctionTool:
    """A tool that runs `agent` on the calling model's request, which is trusted like a user's."""
    handover = Handover(agent, **options)

    async def do_task(request: str, cancellation_token: CancellationToken) -> str:
        return await _do(handover, request, cancellation_token)

    return FunctionTool(do_task, name=name, description=description)


def as_agent(
    agent: Agent,
    *,
    name: str = "bactrian",
    description: str = "Carries out the user's task with tools, under a security policy.",
    source: str = "user",
    **options: Unpack[Options],
) -> BaseChatAgent:
    """A team member that takes requests from `source` alone, since the others may have read an injection."""
    return _Member(name, description, source, Handover(agent, **options))


class _Member(BaseChatAgent):
    def __init__(self, name: str, description: str, source: str, handover: Handover) -> None:
        super().__init__(name, description)
        self._source = source
        self._handover = handover

    @property
    def produced_message_types(self) -> Sequence[type[BaseChatMessage]]:
        return (TextMessage,)

    async def on_messages(self, messages: Sequence[BaseChatMessage], cancellation_token: CancellationToken) -> Response:
        """A team passes only the messages since this member last spoke, so no request is carried out twice."""
        request = "\n\n".join(message.to_model_text() for message in messages if message.source == self._source)
        if request:
            answer = await _do(self._handover, request, cancellation_token)
        else:
            answer = f"There is no new request from `{self._source}`."
        return Response(chat_message=TextMessage(content=answer, source=self.name))

    async def on_reset(self, cancellation_token: CancellationToken) -> None:
        """Nothing is kept between requests."""


async def _do(handover: Handover, request: str, cancellation: CancellationToken) -> str:
    running = asyncio.ensure_future(handover.ado(request))
    cancellation.link_future(running)
    return await running
