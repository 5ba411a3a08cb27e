"""Functions under the Anthropic SDK's `@beta_tool` or `@beta_async_tool` as Bactrian's tools."""

import inspect
from contextlib import suppress
from typing import Any

from bactrian.tools.foreign import documented
from bactrian.tools.tool import Tool

__all__ = ["from_anthropic"]


def from_anthropic(tool: Any, *, timeout: float | None = None, retries: int = 0, idempotent: bool = False) -> Tool:
    """The same tool under the same name, with the options of `Tool`. Its description reaches the planner."""
    options: dict[str, Any] = {"timeout": timeout, "retries": retries, "idempotent": idempotent}
    if _follows_signature(tool):
        return documented(tool.func, tool.input_schema, tool.description, name=tool.name, **options)

    def call(**arguments: Any) -> Any:
        return tool.call(arguments)

    async def call_async(**arguments: Any) -> Any:
        return await tool.call(arguments)

    function = call_async if inspect.iscoroutinefunction(tool.call) else call
    return Tool.from_schema(tool.name, tool.description, tool.input_schema, function, **options)


def _follows_signature(tool: Any) -> bool:
    """A schema that the host gave may be narrower than the function's types."""
    with suppress(Exception):  # The SDK can make no schema of this function, so the host gave one.
        return bool(type(tool)(tool.func).input_schema == tool.input_schema)
    return False
