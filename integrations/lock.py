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

_FORMAT = 1
_LINES_SHOWN = 200


class LockError(BactrianError):
    """A lock file cannot be used."""


class Changed(LockError):
    """Tools are not as they were pinned."""


def hold_to_lock(path: Path, listings: Mapping[str, Listing], *, update: bool, what: str = "MCP tools") -> None:
    """Pin each server that the file does not know yet. Refuse one that has changed, unless told to update."""
    pinned = _read(path)
    changes = [
        line for server, now in listings.items() if server in pinned for line in _changes(server, pinned[server], now)
    ]
    if changes and not update:
        rest = [f"... and {len(changes) - _LINES_SHOWN} more lines"] if len(changes) > _LINES_SHOWN else []
        head = f"{what} have changed since they were pinned in `{path}`; read the changes, then update the lock"
        raise Changed("\n".join([head, *changes[:_LINES_SHOWN], *rest]))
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
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise LockError(f"`{path}` cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise LockError(f"`{path}` is not JSON: {error}") from None
    match document:
        case {"format": int(version)} if version > _FORMAT:
            raise LockError(f"the lock file `{path}` has format {version}, which needs a newer release of Bactrian")
        case {"format": 1, "servers": dict(servers)} if all(isinstance(tools, dict) for tools in servers.values()):
            return servers
    raise LockError(f"`{path}` is not a lock file of tools; restore it, or delete it to pin the tools afresh")


def _write(path: Path, servers: Mapping[str, Listing]) -> None:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(_text({"format": _FORMAT, "servers": servers}) + "\n")
        draft.replace(path)
    except OSError as error:
        raise LockError(f"the lock file `{path}` cannot be written: {error.strerror}") from None
