"""The first release's spelling of `Tool.from_schema`, which programs written for it may import."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from bactrian.tools.tool import Tool


def tool_from_schema(
    function: Callable[[dict[str, Any]], Any],
    *,
    name: str,
    schema: Mapping[str, Any],
    description: str = "",
    result_schema: Mapping[str, Any] | None = None,
    timeout: float | None = None,
) -> Tool:
    """Here `function`, sync or async, is given the arguments as one dictionary."""

    async def call_async(**arguments: Any) -> Any:
        return await function(arguments)

    call = call_async if inspect.iscoroutinefunction(function) else lambda **arguments: function(arguments)
    return Tool.from_schema(name, description, schema, call, output=result_schema, timeout=timeout)
