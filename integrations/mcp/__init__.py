"""The Model Context Protocol, both ways: its servers' tools as ours, and an agent as one of its servers."""

from bactrian.integrations import require_extra

require_extra("mcp", "mcp")

from bactrian.integrations.mcp.client import McpTools, PinnedTool, pinned_tools  # noqa: E402
from bactrian.integrations.mcp.settings import McpError, McpWarning  # noqa: E402

__all__ = ["McpError", "McpTools", "McpWarning", "PinnedTool", "pinned_tools"]
