"""Asks a server for its tools. One that is malformed, or listed twice, is left out."""

from collections import Counter
from typing import Any

from mcp import Client, types
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from bactrian.integrations.lock import Hints, Listing
from bactrian.integrations.mcp.settings import McpError, warn

_MOST_TOOLS = 1000


def warn_left_out(server: str, tool: object, reason: str) -> None:
    warn(f"left out the tool {tool!r:.80} of the MCP server `{server}`: {reason}")


async def list_tools(server: str, client: Client) -> tuple[Listing, Hints]:
    tools = await _pages(client) if client.server_capabilities.tools is not None else []
    listing: Listing = {}
    hints: Hints = {}
    times = Counter(tool.name for tool in tools)
    for name, tool in {tool.name: tool for tool in tools}.items():
        if times[name] > 1:
            warn_left_out(server, name, "it is listed twice")
            continue
        listing[name] = {
            "description": tool.description or "",
            "inputSchema": tool.input_schema,
            "outputSchema": tool.output_schema,
        }
        claims = tool.annotations.model_dump(by_alias=True) if tool.annotations else {}
        if flags := {key: value for key, value in claims.items() if isinstance(value, bool)}:
            hints[name] = flags
    return listing, hints


async def _pages(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor, seen = None, set()
    for _ in range(_MOST_TOOLS):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > _MOST_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return tools
        if page.tools and (cursor, page.tools[0].name) in seen:
            raise McpError(f"its pages go round, and it lists {page.tools[0].name!r:.80} twice")
        seen |= {(cursor, tool.name) for tool in page.tools}
    raise McpError(f"it lists more than {_MOST_TOOLS} tools or pages")


async def drop_malformed(server: str, message: Any, call_next: Any) -> dict[str, Any]:
    """Middleware for the SDK, which would refuse a whole page for one tool."""
    result: dict[str, Any] = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    kept = []
    for tool in result["tools"]:
        try:
            validate_server_result(message.method, message.context.protocol_version, result | {"tools": [tool]})
            types.Tool.model_validate(tool, by_name=False)
            kept.append(tool)
        except ValidationError as error:
            problem = error.errors()[0]
            name = tool.get("name") if isinstance(tool, dict) else None
            warn_left_out(server, name, f"`{'.'.join(map(str, problem['loc'][2:])):.80}`: {problem['msg']}")
    return result | {"tools": kept}
