"""Pins what others say about their tools, because the planner trusts that text."""

import difflib
import json
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bactrian.grammar.errors import BactrianError

Listing = dict[str, dict[str, Any]]
"""By name, the `description`, `inputSchema` and `outputSchema` of a server's tools: all that is used of them."""

Hints = dict[str, dict[str, bool]]
"""By name, what a server claims of its tools. They grant nothing, so a change in them is not refused."""

_FORMAT = 1
_LINES_SHOWN = 200


class LockError(BactrianError):
    """A lock file cannot be used."""


class Changed(LockError):
    """Tools are not as they were pinned."""


def hold_to_lock(
    path: Path,
    listings: Mapping[str, Listing],
    *,
    update: bool,
    what: str = "MCP tools",
    hints: Mapping[str, Hints] | None = None,
) -> None:
    """Pin each server that the file does not know yet. Refuse one that has changed, unless told to update."""
    pinned, pinned_hints = read_lock(path)
    changes = [
        line for server, now in listings.items() if server in pinned for line in _changes(server, pinned[server], now)
    ]
    if changes and not update:
        rest = [f"... and {len(changes) - _LINES_SHOWN} more lines"] if len(changes) > _LINES_SHOWN else []
        head = f"{what} have changed since they were pinned in `{path}`; read the changes, then update the lock"
        raise Changed("\n".join([head, *changes[:_LINES_SHOWN], *rest]))
    if fresh := [server for server in listings if update or server not in pinned]:
        pinned |= {server: listings[server] for server in fresh}
        pinned_hints |= {server: hints[server] for server in fresh if hints}
        _write(path, pinned, pinned_hints)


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


def read_lock(path: Path) -> tuple[dict[str, Listing], dict[str, Hints]]:
    """Both by server. One that an older release pinned has no hints, and the keys of its schemas are sorted."""
    if not path.exists():
        return {}, {}
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise LockError(f"`{path}` cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise LockError(f"`{path}` is not JSON: {error}") from None
    match document:
        case {"format": int(version)} if version > _FORMAT:
            raise LockError(f"the lock file `{path}` has format {version}, which needs a newer release of Bactrian")
        case {"format": 1, "servers": servers} if _is_by_tool(servers) and _is_by_tool(document.get("hints", {})):
            return servers, document.get("hints", {})
    raise LockError(f"`{path}` is not a lock file of tools; restore it, or delete it to pin the tools afresh")


def _is_by_tool(servers: Any) -> bool:
    return isinstance(servers, dict) and all(
        isinstance(tools, dict) and all(isinstance(tool, dict) for tool in tools.values()) for tools in servers.values()
    )


def _write(path: Path, servers: Mapping[str, Listing], hints: Mapping[str, Hints]) -> None:
    """A schema keeps its order, which is that of the tool's parameters."""
    document: dict[str, Any] = {"format": _FORMAT}
    for key, section in (("servers", servers), ("hints", hints)):
        document[key] = {server: dict(sorted(section[server].items())) for server in sorted(section)}
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(document, indent=2) + "\n")
        draft.replace(path)
    except OSError as error:
        raise LockError(f"the lock file `{path}` cannot be written: {error.strerror}") from None
