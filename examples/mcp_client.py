"""Tools from a real MCP server, under a policy. The planner is scripted.

Needs the extra `mcp`, and `mcp-server-time` on the PATH: `uv tool install mcp-server-time`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from bactrian import Agent, Policy
from bactrian.integrations.mcp import McpTools
from bactrian.testing import ScriptedPlanner

SERVERS = {"mcpServers": {"time": {"command": "mcp-server-time"}}}
POLICY = """
source convert_time: trusted, public, independent
read convert_time
"""
PLAN = """
converted = convert_time("UTC", "12:00", "Asia/Tokyo")
print("Noon UTC is", converted["target"]["datetime"][11:16], "in Tokyo")
"""

# A real project keeps its lock file in version control.
with TemporaryDirectory() as folder, McpTools(SERVERS, lock=Path(folder, "mcp.lock")) as servers:
    agent = Agent(tools=servers.tools, policy=Policy.parse(POLICY), planner=ScriptedPlanner(PLAN))
    print(agent.run("What is noon UTC in Tokyo?").output, end="")
