"""The examples in the docs of integrations, with scripted planners, and loopback in place of each remote address."""

import re
import shutil
import sys
from json import dumps
from pathlib import Path

import pytest

from bactrian import Agent, Policy
from bactrian.testing import ScriptedPlanner

pytestmark = pytest.mark.integration
ROOT = Path(__file__).parents[2]
MANUAL = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("integrations.md", "mcp.md"))
EXAMPLES = set(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(module, plan="pass", origin="http://127.0.0.1:1", **given):
    (source,) = (text for text in EXAMPLES if f"bactrian.integrations.{module} import" in text)
    names = {"Agent": Agent, "Policy": Policy, "tools": [], "policy": Policy.parse(""), "model": ScriptedPlanner(plan)}
    names |= given
    exec(re.sub(r"https://[\w.]+", origin, source), names)
    return names


def test_mcp():
    shop = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_shop.py"))]}
    Path("mcp.json").write_text(dumps({"mcpServers": {"shop": shop | {"env": {"SHOP_LEDGER": "ledger"}}}}))
    assert example("mcp")["run"].status == "completed"
    assert Path("mcp.lock").exists()


def test_openapi():
    shutil.copy(ROOT / "examples/web_api/tickets.yaml", ".")
    assert [tool.name for tool in example("openapi", token="a-token")["tools"]] == ["get_ticket", "send_message"]


def test_the_sandbox_shows_its_defaults():
    names = example("sandbox")
    assert names["sandbox"] == names["Sandbox"]()


def test_the_browser():
    from examples.shop import shop

    with shop(24.5) as (url, _):
        run = example("browser", f"browser_goto({url!r})\nprint(browser_read('.price'))", url)["run"]
    assert run.output == "['24.5']\n"


def test_tracing(caplog):
    assert example("otel")["agent"].run("Do nothing").status == "completed"
    assert [record.message for record in caplog.records if record.name == "bactrian"] == []
