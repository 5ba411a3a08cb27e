"""The tools of MCP servers, as `Tool`s.

Only a tool's name, description and schemas are used, and all are pinned. Its hints, such as `readOnlyHint`, are only
recorded, and the server's instructions are dropped: what is a read, and what is trusted, only the policy says.
"""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from anyio.from_thread import BlockingPortal, start_blocking_portal
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for

from bactrian.integrations.lock import Listing
from bactrian.integrations.mcp.connection import Connection
from bactrian.integrations.mcp.listing import warn_left_out
from bactrian.integrations.mcp.lock import hold_to_lock, read_lock
from bactrian.integrations.mcp.results import error_text, value_of, value_schema
from bactrian.integrations.mcp.settings import Configuration, McpError, Source, warn
from bactrian.interpreter.errors import ToolError
from bactrian.policies.built_in import reserved
from bactrian.tools.annotations import ToolDefinitionError, as_identifier
from bactrian.tools.schema_document import SchemaError as UnusableSchema
from bactrian.tools.schemas import SchemaTypes
from bactrian.tools.tool import Tool

_Offer = tuple[str, str]
"""A server's name, and its own name for a tool."""


class McpTools:
    """Connects to the servers for the length of a `with` block, in which `tools` serves `run` and `arun` alike.

    `servers` is the path of a host's JSON file of servers, or its data. `lock` is where the tools are pinned on first
    use; for `mcp.json` it is `mcp.lock` by default. Changed tools raise `McpError`, unless `update_lock` accepts them.
    """

    def __init__(
        self,
        servers: str | os.PathLike[str] | Mapping[str, Any],
        *,
        lock: str | os.PathLike[str] | None = None,
        update_lock: bool = False,
    ) -> None:
        source, self._lock = _files(servers, lock)
        self._servers = Configuration(source).servers()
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
            listings = {each.name: each.listing for each in connections}
            hints = {each.name: each.hints for each in connections}
            hold_to_lock(self._lock, listings, update=self._update_lock, hints=hints)
            by_name = {each.name: each for each in connections}
            attached = {name: settings.attachments for name, settings in self._servers.items()}
            made = _tools(listings, attached, lambda server, tool: partial(_call, portal, by_name[server], tool))
            self._tools = list(made.values())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._tools = None
        self._stack.close()


@dataclass(frozen=True, slots=True)
class PinnedTool:
    tool: Tool
    """It has the name and types of the live tool, and cannot be called."""
    server: str
    hints: Mapping[str, bool]
    """What the server claims, such as `readOnlyHint`."""


def pinned_tools(
    servers: str | os.PathLike[str] | Mapping[str, Any], *, lock: str | os.PathLike[str] | None = None
) -> list[PinnedTool]:
    """The tools that `McpTools` would give, made from the lock. It starts no server and reads no variable."""
    source, path = _files(servers, lock)
    names, (listings, hints) = Configuration(source).entries, read_lock(path)
    for name in names:
        if name not in listings:
            raise McpError(f"the MCP server `{name}` is not pinned in `{path}`; run `bactrian pin`")
        if name not in hints:
            warn(f"`{path}` lacks the hints of `{name}` and the order of its parameters; `bactrian pin` adds them")
    attached = {name: entry.get("attachments", ()) for name, entry in names.items()}
    made = _tools({name: listings[name] for name in names}, attached, lambda server, tool: partial(_refuse, server))
    return [PinnedTool(tool, server, hints.get(server, {}).get(name, {})) for (server, name), tool in made.items()]


def _files(
    servers: str | os.PathLike[str] | Mapping[str, Any], lock: str | os.PathLike[str] | None
) -> tuple[Source, Path]:
    if not isinstance(servers, Mapping):
        return Path(servers), Path(servers).with_suffix(".lock") if lock is None else Path(lock)
    if lock is None:
        raise McpError("servers given as a mapping need `lock=`, the file in which to pin their tools")
    return servers, Path(lock)


async def _open(connections: list[Connection]) -> None:
    await asyncio.gather(*(connection.open() for connection in connections))


async def _close(connections: list[Connection]) -> None:
    await asyncio.gather(*(connection.close() for connection in connections))


async def _call(portal: BlockingPortal, connection: Connection, tool: str, /, **arguments: Any) -> Any:
    try:
        answer = portal.start_task_soon(connection.call, tool, arguments)
    except RuntimeError:
        raise McpError(f"`{tool}` was called after its `with McpTools(...)` block had ended") from None
    result = await asyncio.wrap_future(answer)
    if result.is_error:
        raise ToolError(connection.settings.redact(error_text(result)))
    return value_of(result, connection.listing[tool]["outputSchema"], attach=tool in connection.settings.attachments)


async def _refuse(server: str, /, **arguments: Any) -> Any:
    raise McpError(f"this tool was made from the lock file, and the MCP server `{server}` is not connected")


def _tools(
    listings: Mapping[str, Listing],
    attached: Mapping[str, Collection[str]],
    function: Callable[[str, str], Callable[..., Any]],
) -> dict[_Offer, Tool]:
    names, tools = _names(listings), {}
    for server, listing in listings.items():
        for tool, pinned in listing.items():
            try:
                if (server, tool) in names:
                    attach = tool in attached[server]
                    tools[server, tool] = _tool(names[server, tool], pinned, function(server, tool), attach=attach)
            except ToolDefinitionError as error:
                warn_left_out(server, tool, str(error))
    return tools


def _tool(name: str, pinned: Mapping[str, Any], function: Callable[..., Any], *, attach: bool) -> Tool:
    description, output = pinned["description"], pinned["outputSchema"]
    try:
        if output:  # The SDK would find this out only after the call has had its effect.
            validator_for({"$schema": str(output.get("$schema"))}, Draft202012Validator).check_schema(output)
            SchemaTypes(output, prefix=name).check(output)
    except (SchemaError, UnusableSchema, RecursionError) as error:
        raise ToolDefinitionError(f"its output schema is not valid: {str(error).splitlines()[0]:.200}") from None
    returns = value_schema(output, attach=attach)
    return Tool.from_schema(name, description, pinned["inputSchema"], function, output=returns)


def _names(listings: Mapping[str, Listing]) -> dict[_Offer, str]:
    """Names collide if plans would spell them alike. Those of different servers are all prefixed, as are our own.

    Where two still collide, a prefixed name wins, so that no tool can pose as another server's. Then a name that needs
    no respelling wins. The order in which a server lists its tools decides nothing.
    """
    uses = Counter(spelling for listing in listings.values() for spelling in set(map(_spelling, listing)))
    uses.update([name for name in uses if name == "print" or reserved(name)])
    wanted = {
        (server, tool): re.sub(r"\W", "_", server) + f"_{tool}" if uses[_spelling(tool)] > 1 else tool
        for server, listing in listings.items()
        for tool in listing
    }
    owners: dict[str, _Offer] = {}
    for offer in sorted(wanted, key=lambda each: (wanted[each] == each[1], _spelling(each[1]) != each[1], each)):
        spelling = _spelling(wanted[offer])
        if (owner := owners.setdefault(spelling, offer)) != offer:
            warn_left_out(*offer, f"{owner[1]!r:.80} of `{owner[0]}` is called `{spelling:.80}` too")
    return {offer: wanted[offer] for offer in owners.values()}


def _spelling(name: str) -> str:
    return as_identifier(name) if re.match(r"\w", name) else name
