"""The tools of MCP servers, as `Tool`s.

Only a tool's name, description and schemas are used, and all are pinned. Its hints, such as `readOnlyHint`, and the
server's instructions are dropped: what is a read, and what is trusted, is for the policy alone to say.
"""

import asyncio
import json
import os
import re
from base64 import b64decode
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import types

from bactrian.integrations.json_schema import tool_from_schema
from bactrian.integrations.mcp.connection import Connection
from bactrian.integrations.mcp.lock import hold_to_lock
from bactrian.integrations.mcp.settings import McpError, read_servers
from bactrian.interpreter.errors import ToolError
from bactrian.quarantine.attachments import media_type
from bactrian.tools.annotations import ToolDefinitionError, as_identifier
from bactrian.tools.tool import Tool


class McpTools:
    """Connects to the servers for the length of a `with` block, in which `tools` serves `run` and `arun` alike.

    `servers` is the path of an `mcpServers` JSON file, or that mapping. `lock` is where the tools are pinned on first
    use; for `mcp.json` it is `mcp.lock` by default. Changed tools raise `McpError`, unless `update_lock` accepts them.
    """

    def __init__(
        self,
        servers: str | os.PathLike[str] | Mapping[str, Any],
        *,
        lock: str | os.PathLike[str] | None = None,
        update_lock: bool = False,
    ) -> None:
        source = servers if isinstance(servers, Mapping) else Path(servers)
        self._servers = read_servers(source)
        if lock is None and not isinstance(source, Path):
            raise McpError("servers given as a mapping need `lock=`, the file in which to pin their tools")
        self._lock = source.with_suffix(".lock") if lock is None and isinstance(source, Path) else Path(lock or "")
        self._update_lock = update_lock
        self._tools: list[Tool] | None = None

    @property
    def tools(self) -> list[Tool]:
        if self._tools is None:
            raise McpError("MCP tools exist only inside `with McpTools(...)`")
        return list(self._tools)

    def __enter__(self) -> Self:
        if self._tools is not None:
            raise McpError("these MCP servers are connected already")
        connections = [Connection(name, settings) for name, settings in self._servers.items()]
        with ExitStack() as stack:
            # A session belongs to the loop that opened it, and runs come from any loop or none.
            portal = stack.enter_context(start_blocking_portal(name="bactrian-mcp"))
            stack.callback(portal.call, _close, connections)
            portal.call(_open, connections)
            hold_to_lock(self._lock, {each.name: each.listing for each in connections}, update=self._update_lock)
            self._tools = [_tool(portal, *offer, name) for name, offer in _named(connections).items()]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._tools = None
        self._stack.close()


async def _open(connections: list[Connection]) -> None:
    await asyncio.gather(*(connection.open() for connection in connections))


async def _close(connections: list[Connection]) -> None:
    await asyncio.gather(*(connection.close() for connection in connections))


def _named(connections: list[Connection]) -> dict[str, tuple[Connection, str]]:
    """Names collide if plans would spell them alike. All that collide are prefixed, so none can pose as another."""
    offers = [(connection, tool) for connection in connections for tool in connection.listing]
    uses = Counter(_spelling(tool) for _, tool in offers)
    named: dict[str, tuple[Connection, str]] = {}
    owners: dict[str, str] = {}
    for connection, tool in offers:
        prefix = re.sub(r"\W", "_", connection.name)
        name = f"{prefix}_{tool}" if uses[_spelling(tool)] > 1 else tool
        owner = f"{tool!r} of `{connection.name}`"
        if (first := owners.setdefault(_spelling(name), owner)) != owner:
            raise McpError(f"the MCP tools {first} and {owner} would both be called `{_spelling(name)}`")
        named[name] = connection, tool
    return named


def _spelling(name: str) -> str:
    return as_identifier(name) if re.match(r"\w", name) else name


def _tool(portal: BlockingPortal, connection: Connection, remote_name: str, name: str) -> Tool:
    pinned = connection.listing[remote_name]
    output = pinned["outputSchema"]
    inner = _wrapped_schema(output) if output else None

    async def call(arguments: dict[str, Any]) -> Any:
        try:
            answer = portal.start_task_soon(connection.call, remote_name, arguments)
        except RuntimeError:
            raise McpError(f"`{name}` was called after its `with McpTools(...)` block had ended") from None
        result = await asyncio.wrap_future(answer)
        if result.is_error:
            raise ToolError(_text(result))
        if not output:
            return _content(result)
        return result.structured_content if inner is None else result.structured_content["result"]

    returns = inner if inner is not None else output or {"type": "string"}
    try:
        return tool_from_schema(
            call, name=name, schema=pinned["inputSchema"], description=pinned["description"], result_schema=returns
        )
    except ToolDefinitionError as error:
        raise McpError(f"the MCP server `{connection.name}` offers a tool that cannot be used: {error}") from None


def _wrapped_schema(output: dict[str, Any]) -> dict[str, Any] | None:
    """The schema of the value, if a server has wrapped it as `{"result": value}` to make an object of it."""
    match output:
        case {"type": "object", "properties": {"result": dict(inner), **others}, "required": ["result"]} if not others:
            return inner | {key: output[key] for key in ("$defs", "definitions") if key in output}
    return None


def _content(result: types.CallToolResult) -> str | bytes | list[str | bytes]:
    """Its text; or a lone image or PDF as bytes; or, if it has more than that, each part in order."""
    parts = [_attachment(block) or _block_text(block) for block in result.content]
    if all(isinstance(part, str) for part in parts):
        return _text(result)
    return parts[0] if len(parts) == 1 else parts


def _attachment(block: types.ContentBlock) -> bytes | None:
    match block:
        case types.ImageContent(data=text) | types.EmbeddedResource(resource=types.BlobResourceContents(blob=text)):
            with suppress(ValueError):
                return data if media_type(data := b64decode(text)) else None
    return None


def _text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content)
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
    return f"[{block.type} left out]"
