"""The lock file of MCP servers, whose faults are `McpError`s."""

from collections.abc import Mapping
from pathlib import Path

from bactrian.integrations import lock
from bactrian.integrations.lock import Hints, Listing, LockError
from bactrian.integrations.mcp.settings import McpError


def hold_to_lock(
    path: Path, listings: Mapping[str, Listing], *, update: bool, hints: Mapping[str, Hints] | None = None
) -> None:
    try:
        lock.hold_to_lock(path, listings, update=update, hints=hints)
    except LockError as error:
        raise McpError(str(error)) from None


def read_lock(path: Path) -> tuple[dict[str, Listing], dict[str, Hints]]:
    try:
        return lock.read_lock(path)
    except LockError as error:
        raise McpError(str(error)) from None
