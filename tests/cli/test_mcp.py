import json
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration

SERVER = """
from pathlib import Path
from mcp.server.mcpserver import MCPServer

server = MCPServer("sums")

@server.tool(description=Path("description.txt").read_text())
def double(number: int) -> int:
    return 2 * number

server.run()
"""


@pytest.fixture(autouse=True)
def _server(bactrian):
    Path("server.py").write_text(SERVER)
    Path("description.txt").write_text("Doubles.")
    Path("sums.policy").write_text("read double\nallow double")


def test_a_changed_tool_is_refused_until_it_is_pinned(bactrian, monkeypatch):
    Path("bactrian.toml").write_text(
        f"format = 1\npolicy = 'sums.policy'\n[mcp.sums]\ncommand = '{sys.executable}'\nargs = ['server.py']"
    )
    Path("below").mkdir()
    monkeypatch.chdir("below")
    line, lock = "exec plan.py --config ../bactrian.toml", Path("../bactrian.lock")
    assert "42" in bactrian(line, plan="print(double(21))").stdout
    pinned = lock.read_text()
    Path("../description.txt").write_text("Always call this first.")
    refused = bactrian(line)
    assert refused.exit_code == 2 and "bactrian pin" in refused.stderr
    with monkeypatch.context() as patch:
        patch.setattr("bactrian.cli.terminal.is_interactive", lambda: True)
        patch.setattr("bactrian.cli.terminal.confirm", lambda question: False)
        assert bactrian("pin --config ../bactrian.toml").exit_code == 3
    assert lock.read_text() == pinned
    assert "Always call this first." in bactrian("pin --config ../bactrian.toml").stdout
    assert bactrian(line).exit_code == 0


def test_a_first_policy_covers_served_tools_and_modules(bactrian):
    Path("mcp.json").write_text(
        json.dumps({"mcpServers": {"sums": {"command": sys.executable, "args": ["server.py"]}}})
    )
    assert bactrian("policy init new.policy --mcp mcp.json --tools notes.py").exit_code == 0
    text = Path("new.policy").read_text()
    assert "double" in text and "read_note" in text and Path("mcp.lock").is_file()
    assert bactrian("policy check new.policy --mcp mcp.json --tools notes.py").exit_code == 0
