"""One server's session: opened, listed, called, and opened again after it is lost. All on one event loop."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from functools import partial
from typing import IO, Any, TextIO, cast

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError

from bactrian.integrations.mcp.lock import Listing
from bactrian.integrations.mcp.settings import McpError, ServerSettings

_START_SECONDS = 60
_MOST_TOOLS = 1000
_LOG_BYTES_SHOWN = 600
_UNCLEAR_OVER_HTTP = (types.INTERNAL_ERROR, types.INVALID_REQUEST, types.PARSE_ERROR, types.CONNECTION_CLOSED)
"""The SDK also reports a gateway's error page or a broken reply with these codes."""


class Connection:
    def __init__(self, name: str, settings: ServerSettings) -> None:
        self.name = name
        self.listing: Listing = {}
        self._settings = settings
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._release = asyncio.Event()
        self._reopening = asyncio.Lock()

    async def open(self) -> None:
        self._client, self.listing = await self._connect()

    async def close(self) -> None:
        self._release.set()
        if self._holder:
            if self._client is None:
                self._holder.cancel()
            await asyncio.wait([self._holder])
        self._client = self._holder = None

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Raises `TimeoutError`, which leaves an effect in doubt, whenever the server may have acted unheard."""
        client = await self._live_client()
        try:
            return await client.call_tool(tool, arguments)
        except MCPError as error:
            lost = isinstance(error, ConnectionClosedError | RequestTimeoutError)
            if not lost and not (self._settings.url and error.code in _UNCLEAR_OVER_HTTP):
                raise
            if client is self._client and (lost or error.code == types.INVALID_REQUEST):
                self._release.set()
            reason = _reason(error)
        except Exception as error:
            reason = _reason(error)
        raise TimeoutError(f"the MCP server `{self.name}` gave no usable answer to `{tool}`: {reason}")

    async def _live_client(self) -> Client:
        async with self._reopening:
            if self._client is None or self._release.is_set():
                await self.close()
                client, listing = await self._connect()
                if listing != self.listing:
                    await self.close()
                    raise McpError(f"the MCP server `{self.name}` came back with tools other than those pinned")
                self._client = client
            return self._client

    async def _connect(self) -> tuple[Client, Listing]:
        ready: asyncio.Future[tuple[Client, Listing]] = asyncio.get_running_loop().create_future()
        self._release = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(ready, self._release))
        return await ready

    async def _hold(self, ready: asyncio.Future[tuple[Client, Listing]], release: asyncio.Event) -> None:
        """The SDK's contexts must be left by the task that entered them, so each session has a task."""
        # A server's log is its own text, and is kept off our terminal.
        with tempfile.TemporaryFile() as log:
            try:
                async with asyncio.timeout(_START_SECONDS) as starting, AsyncExitStack() as stack:
                    client = await self._enter(stack, log)
                    ready.set_result((client, await _list_tools(client)))
                    starting.reschedule(None)
                    await release.wait()
            except Exception as error:
                if not ready.done():
                    reason = f"no answer in {_START_SECONDS} s" if starting.expired() else _reason(error)
                    ready.set_exception(McpError(f"the MCP server `{self.name}` cannot be used: {reason}{_tail(log)}"))
            finally:
                ready.cancel()
                release.set()

    async def _enter(self, stack: AsyncExitStack, log: IO[bytes]) -> Client:
        server = self._settings
        if server.url:
            http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(_START_SECONDS, read=None))
            http.event_hooks["response"].append(partial(_log_status, log))
            transport = streamable_http_client(server.url, http_client=await stack.enter_async_context(http))
        else:
            process = StdioServerParameters(command=server.command, args=server.args, env=server.env, cwd=server.cwd)
            transport = stdio_client(process, errlog=cast(TextIO, log))
        # With no callbacks, a server gets no model, no folders and no person to ask.
        return await stack.enter_async_context(Client(transport, cache=None))


async def _list_tools(client: Client) -> Listing:
    listing: Listing = {}
    cursor = None
    if client.server_capabilities.tools is None:
        return listing
    for _ in range(_MOST_TOOLS):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            if tool.name in listing:
                raise McpError(f"it lists {tool.name!r} twice")
            listing[tool.name] = {
                "description": tool.description or "",
                "inputSchema": tool.input_schema,
                "outputSchema": tool.output_schema,
            }
        if len(listing) > _MOST_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return listing
    raise McpError(f"it lists more than {_MOST_TOOLS} tools or pages")


async def _log_status(log: IO[bytes], response: httpx2.Response) -> None:
    """The SDK's errors leave out the status, which is what tells a wrong token from a wrong address."""
    if response.is_error:
        log.write(f"HTTP {response.status_code} ".encode())


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    first_line = str(error).partition("\n")[0] or type(error).__name__
    return first_line if first_line.isprintable() else ascii(first_line)


def _tail(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, 2) - _LOG_BYTES_SHOWN))
    text = log.read().decode(errors="replace").strip()
    return f"; its log ends with {text!r}" if text else ""
