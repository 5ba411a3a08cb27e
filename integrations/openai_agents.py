"""Bactrian as a tool in the OpenAI Agents SDK, and its function tools as Bactrian's."""

import copy
import json
from typing import Any, Unpack
from uuid import uuid4

from bactrian.agent import Agent
from bactrian.integrations import require_extra
from bactrian.integrations.handover import DESCRIPTION, NAME, Handover, Options
from bactrian.policies.context import RunContext
from bactrian.tools.annotations import ToolDefinitionError
from bactrian.tools.tool import Tool

require_extra("openai-agents", "agents")

from agents import FunctionTool, function_tool  # noqa: E402
from agents.tool import set_function_tool_failure_error_function  # noqa: E402
from agents.tool_context import ToolContext  # noqa: E402

__all__ = ["as_tool", "from_openai_agents"]

_RUNNER_OPTIONS = ("needs_approval", "tool_input_guardrails", "tool_output_guardrails")


def as_tool(
    agent: Agent, *, name: str = NAME, description: str = DESCRIPTION, **options: Unpack[Options]
) -> FunctionTool:
    """A tool that runs `agent` on the calling model's request, which is trusted like a user's."""
    handover = Handover(agent, **options)

    async def do_task(request: str) -> str:
        return await handover.ado(request)

    return function_tool(do_task, name_override=name, description_override=description)


def from_openai_agents(
    tool: FunctionTool, *, timeout: float | None = None, retries: int = 0, idempotent: bool = False
) -> Tool:
    """The same tool under the same name, with the options of `Tool`. Its `ctx.context` is the run's deps."""
    unmet = [name for name in _RUNNER_OPTIONS if getattr(tool, name)] + ["is_enabled"] * (tool.is_enabled is not True)
    if unmet:
        raise ToolDefinitionError(
            f"tool `{tool.name}` has `{unmet[0]}`, which only the SDK's runner applies; "
            f"drop it, and say the same in the policy, with a line such as `ask {tool.name}`"
        )
    # By default the SDK turns an exception into a result, and a failed effect would count as done.
    raising = set_function_tool_failure_error_function(copy.copy(tool), None)

    async def call(_run: RunContext[Any], /, **arguments: Any) -> Any:
        text = json.dumps(arguments)
        context = ToolContext(_run.deps, tool_name=tool.name, tool_call_id=f"call_{uuid4().hex}", tool_arguments=text)
        return await raising.on_invoke_tool(context, text)

    return Tool.from_schema(
        tool.name,
        tool.description,
        tool.params_json_schema,
        call,
        output=tool.output_json_schema,
        timeout=tool.timeout_seconds if timeout is None else timeout,
        retries=retries,
        idempotent=idempotent,
    )
