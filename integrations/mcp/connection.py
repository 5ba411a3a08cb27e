"""One server's session: opened, listed, called, and opened again after it is lost. All on one event loop."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from functools import partial
from typing import IO, Any, TextIO, cast

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError

from bactrian.integrations.lock import Hints, Listing
from bactrian.integrations.mcp.listing import drop_malformed, list_tools
from bactrian.integrations.mcp.oauth import authenticator
from bactrian.integrations.mcp.settings import McpError, OAuthSettings, ServerSettings, warn
from bactrian.interpreter.errors import ToolError

_START_SECONDS = 60
_LOG_BYTES_READ = 1 << 16
_LOG_SHOWN = 600
_UNCLEAR_OVER_HTTP = (types.INTERNAL_ERROR, types.INVALID_REQUEST, types.PARSE_ERROR, types.CONNECTION_CLOSED)
"""The SDK also reports a gateway's error page or a broken reply with these codes."""


class Connection:
    def __init__(self, name: str, settings: ServerSettings) -> None:
        self.name = name
        self.listing: Listing = {}
        self.hints: Hints = {}
        self.settings = settings
        self._oauth = OAuthSettings() if settings.oauth is True else settings.oauth or None
        self._is_sse = settings.type == "sse"
        self._statuses: set[int] = set()
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._release = asyncio.Event()
        self._reopening = asyncio.Lock()

    async def open(self) -> None:
        while self._client is None:
            try:
                self._client, self.listing, self.hints = await self._connect()
            except McpError:
                if not self._adapt():
                    raise
                await self.close()
        for key, tools in (("toolTimeouts", self.settings.tool_timeouts), ("attachments", self.settings.attachments)):
            for tool in sorted(set(tools) - self.listing.keys()):
                warn(f"`{self.name}.{key}.{tool}` has no effect, since the MCP server has no such tool")

    def _adapt(self) -> bool:
        """Hosts' files need not say that a server wants OAuth or the older transport. Its refusal does."""
        server = self.settings
        has_token = "authorization" in map(str.lower, server.headers)
        if 401 in self._statuses and self._oauth is None and server.oauth is None and not has_token:
            self._oauth = OAuthSettings()
        elif 405 in self._statuses and not self._is_sse and server.type in (None, "http"):
            self._is_sse = True
        else:
            return False
        return True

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
        seconds = self.settings.tool_timeouts.get(tool, self.settings.timeout)
        try:
            return await client.call_tool(tool, arguments, read_timeout_seconds=seconds)
        except RequestTimeoutError:
            reason = f"none came in {seconds:g} s"
        except OAuthError as error:
            raise McpError(f"the MCP server `{self.name}` refused `{tool}`: {self._reason(error)}") from None
        except MCPError as error:
            lost = isinstance(error, ConnectionClosedError)
            gave_up = error.code == types.REQUEST_TIMEOUT  # A proxy says so of the server behind it.
            if not (lost or gave_up or (self.settings.url and error.code in _UNCLEAR_OVER_HTTP)):
                raise ToolError(self.settings.redact(str(error))) from None
            if client is self._client and (lost or error.code == types.INVALID_REQUEST):
                self._release.set()
            reason = self._reason(error)
        except Exception as error:
            reason = self._reason(error)
        raise TimeoutError(f"the MCP server `{self.name}` gave no usable answer to `{tool}`: {reason}")

    async def _live_client(self) -> Client:
        async with self._reopening:
            if self._client is None or self._release.is_set():
                await self.close()
                client, listing, _ = await self._connect()
                if listing != self.listing:
                    await self.close()
                    raise McpError(f"the MCP server `{self.name}` came back with tools other than those pinned")
                self._client = client
            return self._client

    async def _connect(self) -> tuple[Client, Listing, Hints]:
        ready: asyncio.Future[tuple[Client, Listing, Hints]] = asyncio.get_running_loop().create_future()
        self._release = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(ready, self._release))
        return await ready

    async def _hold(self, ready: asyncio.Future[tuple[Client, Listing, Hints]], release: asyncio.Event) -> None:
        """The SDK's contexts must be left by the task that entered them, so each session has a task."""
        # A server's log is its own text, and is kept off our terminal.
        with tempfile.TemporaryFile() as log:
            try:
                async with asyncio.timeout(_START_SECONDS) as starting, AsyncExitStack() as stack:
                    client = await self._enter(stack, log, starting)
                    ready.set_result((client, *await list_tools(self.name, client)))
                    starting.reschedule(None)
                    await release.wait()
            except Exception as error:
                if not ready.done():
                    reason = f"no answer in {_START_SECONDS} s" if starting.expired() else self._reason(error)
                    reason += self._tail(log)
                    ready.set_exception(McpError(f"the MCP server `{self.name}` cannot be used: {reason}"))
            finally:
                ready.cancel()
                release.set()

    async def _enter(self, stack: AsyncExitStack, log: IO[bytes], starting: asyncio.Timeout) -> Client:
        server = self.settings
        if server.url:
            http = await self._http_client(log, starting)
            if self._is_sse:
                transport = sse_client(server.url, httpx_client_factory=lambda *_, **__: http)
            else:
                transport = streamable_http_client(server.url, http_client=await stack.enter_async_context(http))
        else:
            env = {name: value for name, value in server.env.items() if value is not None}
            process = StdioServerParameters(command=server.command, args=server.args, env=env, cwd=server.cwd)
            transport = stdio_client(process, errlog=cast(TextIO, log))
        # With no callbacks, a server gets no model, no folders and no person to ask.
        client = Client(transport, cache=None, middleware=[partial(drop_malformed, self.name)])
        return await stack.enter_async_context(client)

    async def _http_client(self, log: IO[bytes], starting: asyncio.Timeout) -> httpx2.AsyncClient:
        async def log_status(response: httpx2.Response) -> None:
            """The SDK's errors leave out the status, which is what tells a wrong token from a wrong address."""
            if response.is_error:
                self._statuses.add(response.status_code)
                log.write(f"HTTP {response.status_code} ".encode())
            if response.is_server_error:  # The SDK would go by the code in a JSON body, which may read as a refusal.
                response.headers.pop("content-type", None)

        def allow_time(seconds: float) -> None:
            if deadline := starting.when():
                starting.reschedule(deadline + seconds)

        return httpx2.AsyncClient(
            headers=self.settings.headers,
            auth=await authenticator(self.settings.url, self._oauth, allow_time) if self._oauth else None,
            timeout=httpx2.Timeout(_START_SECONDS, read=None),
            event_hooks={"response": [log_status]},
        )

    def _reason(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = str(error).replace(self.settings.url, "its URL") if self.settings.url else str(error)
        first_line = self.settings.redact(text).partition("\n")[0] or type(error).__name__
        return first_line if first_line.isprintable() else ascii(first_line)

    def _tail(self, log: IO[bytes]) -> str:
        log.seek(max(0, log.seek(0, 2) - _LOG_BYTES_READ))
        text = self.settings.redact(log.read().decode(errors="replace"))[-_LOG_SHOWN:].strip()
        return f"; its log ends with {text!r}" if text else ""
