"""The earlier spelling of `Tool.from_schema`."""

import inspect
from collections.abc import Callable
from typing import Any

from bactrian.tools import schemas
from bactrian.tools.schemas import SchemaError, SchemaTooLarge, follow, member
from bactrian.tools.tool import Tool

__all__ = ["SchemaError", "SchemaTooLarge", "SchemaTypes", "follow", "member", "tool_from_schema"]


def _by_keywords(function: Callable[[dict[str, Any]], Any]) -> Callable[..., Any]:
    async def call_async(**arguments: Any) -> Any:
        return await function(arguments)

    return call_async if inspect.iscoroutinefunction(function) else lambda **arguments: function(arguments)


def tool_from_schema(
    function: Any, *, name: str, schema: Any, description: str = "", result_schema: Any = None, timeout: Any = None
) -> Tool:
    return Tool.from_schema(name, description, schema, _by_keywords(function), output=result_schema, timeout=timeout)


class SchemaTypes(schemas.SchemaTypes):
    def tool(self, function: Any, *, name: str, schema: Any, description: str, returns: Any, timeout: Any) -> Tool:
        return Tool.from_schema(name, description, schema, _by_keywords(function), types=self)
