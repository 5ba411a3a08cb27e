"""Pins what servers say about their tools, because the planner trusts that text."""

import difflib
import json
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bactrian.integrations.mcp.settings import McpError, read_json

Listing = dict[str, dict[str, Any]]
"""By name, the `description`, `inputSchema` and `outputSchema` of a server's tools: all that is used of them."""

_FORMAT = 1
_LINES_SHOWN = 200


def hold_to_lock(path: Path, listings: Mapping[str, Listing], *, update: bool) -> None:
    """Pin each server that the file does not know yet. Refuse one that has changed, unless told to update."""
    pinned = _read(path)
    changes = [
        line for server, now in listings.items() if server in pinned for line in _changes(server, pinned[server], now)
    ]
    if changes and not update:
        rest = [f"... and {len(changes) - _LINES_SHOWN} more lines"] if len(changes) > _LINES_SHOWN else []
        head = f"MCP tools have changed since they were pinned in `{path}`; read the changes, then update the lock"
        raise McpError("\n".join([head, *changes[:_LINES_SHOWN], *rest]))
    if changes or listings.keys() - pinned.keys():
        _write(path, {**pinned, **listings})


def _changes(server: str, before: Listing, after: Listing) -> Iterator[str]:
    for name in sorted(before.keys() | after.keys()):
        old, new = (_text(listing[name]).splitlines() if name in listing else [] for listing in (before, after))
        if old != new:
            yield f"{server}: {json.dumps(name)} {'has changed' if old and new else 'is new' if new else 'is gone'}"
        if old != new and new:
            yield from (line for line in list(difflib.unified_diff(old, new, n=2))[2:] if not line.startswith("@@"))


def _text(value: Any) -> str:
    """In ASCII, so that invisible characters and terminal codes show."""
    return json.dumps(value, indent=2, sort_keys=True)


def _read(path: Path) -> dict[str, Listing]:
    if not path.exists():
        return {}
    match read_json(path):
        case {"format": int(version)} if version > _FORMAT:
            raise McpError(f"the lock file `{path}` has format {version}, which needs a newer release of Bactrian")
        case {"format": 1, "servers": dict(servers)} if all(isinstance(tools, dict) for tools in servers.values()):
            return servers
    raise McpError(f"`{path}` is not a lock file of MCP tools; restore it, or delete it to pin the tools afresh")


def _write(path: Path, servers: Mapping[str, Listing]) -> None:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(_text({"format": _FORMAT, "servers": servers}) + "\n")
        draft.replace(path)
    except OSError as error:
        raise McpError(f"the lock file `{path}` cannot be written: {error.strerror}") from None
