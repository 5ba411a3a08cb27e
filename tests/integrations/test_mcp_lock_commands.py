"""The commands of a policy's author need the lock, and no server."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bactrian.cli import app

pytestmark = pytest.mark.integration


def listed(name, hints=None, **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"name": name, "inputSchema": schema | {"required": list(properties)}, "annotations": hints or {}}


TOOLS = [
    listed("fetch", url="string"),
    listed("stock", {"readOnlyHint": True, "openWorldHint": False}, item="string"),
    listed("weather", {"readOnlyHint": True}, town="string"),
    listed("get_refund", {"readOnlyHint": False}, order="string"),
]


def bactrian(*arguments):
    return CliRunner().invoke(app, [*arguments, "--mcp", "servers.json"])


@pytest.fixture
def pinned(tmp_path, monkeypatch):
    """The server has been pinned, and can no longer start."""
    monkeypatch.chdir(tmp_path)
    server = Path(shutil.copy(Path(__file__).with_name("mcp_scripted.py"), tmp_path))
    entry = {"command": sys.executable, "args": [str(server), json.dumps(TOOLS)], "env": {"KEY": "${SHOP_KEY}"}}
    Path("servers.json").write_text(json.dumps({"mcpServers": {"shop": entry}}))
    with monkeypatch.context() as patch:
        patch.setenv("SHOP_KEY", "key")
        assert bactrian("policy", "init").exit_code == 0
    server.unlink()


def expecting(*steps):
    with Path("agent.policy").open("a") as policy:
        policy.write('test "mine" {\n' + "\n".join(steps) + "\n}\n")
    return bactrian("policy", "test", "agent.policy")


def test_hints_and_packs_are_only_suggested(pinned):
    started = bactrian("policy", "init", "agent.policy")
    assert "The pack `fetch` fits 1 tool" in started.stderr and "`shop` calls 2 tools read-only" in started.stderr
    text = Path("agent.policy").read_text()
    assert "#   include fetch" in text and "#   read stock\n" in text and "read get_refund" not in text
    assert expecting('stock(item="a") is ask', 'fetch(url="https://a.example") is ask').exit_code == 0
    assert bactrian("policy", "check", "agent.policy").exit_code == 0
    assert bactrian("fuzz", "--policy", "agent.policy", "--examples", "5").exit_code == 0


def test_a_person_accepts_them_by_name(pinned):
    assert bactrian("policy", "init", "agent.policy", "--pack", "fetch", "--believe", "shop").exit_code == 0
    tested = expecting(
        'fetch(url="https://a.example") is allow',
        'stock(item=private("a")) is allow',
        'weather(town="Oslo") is allow',
        'weather(town=private("Oslo")) is ask',
        'get_refund(order="7") is ask',
    )
    assert tested.exit_code == 0, tested.output
    assert "`--pack git` is not proposed" in bactrian("policy", "init", "--pack", "git").stderr


def test_policies_are_proved_compared_and_replayed(pinned):
    Path("old.policy").write_text('ask fetch\nnever fetch unasked when url == "a"\n')
    Path("new.policy").write_text("read fetch\n")
    assert "1 proved" in bactrian("policy", "prove", "old.policy").stdout
    assert "looser      fetch" in bactrian("policy", "diff", "old.policy", "new.policy").stdout
    assert "fetch(url) approval" in " ".join(bactrian("policy", "flows", "old.policy").stdout.split())
    assert bactrian("policy", "replay", "new.policy", "--store", "sqlite:///runs.db").exit_code == 0
