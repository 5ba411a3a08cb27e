import base64
import inspect
import json
import re

import pytest

from bactrian import Agent
from tests.test_docs import ROOT, run_examples


@pytest.mark.integration
def test_the_guide_builds_a_service(tmp_path, monkeypatch):
    from fastapi.testclient import TestClient

    monkeypatch.chdir(tmp_path)
    names = run_examples("embedding.md")

    def post(who, path, **body):
        return client.post(path, headers={"Authorization": f"Bearer {who}-token"}, json=body)

    def last_event(response):
        return json.loads(response.text.strip().splitlines()[-1].removeprefix("data: "))

    with TestClient(names["app"]) as client:
        run = last_event(post("ann", "/runs", message="Refund it", photo=base64.b64encode(names["photo"]).decode()))
        path, question = f"/runs/{run['id']}", run["pending"][0]["id"]
        assert post("meg", f"{path}/answer", request=question, value="kettle").status_code == 403
        request = last_event(post("ann", f"{path}/answer", request=question, value="toaster"))["pending"][0]["id"]
        assert [post(who, f"{path}/approve", request=request).status_code for who in ("ann", "max")] == [403, 404]
        assert post("meg", f"{path}/approve", request=request).json()["receipt"] == {"order": "toaster", "cents": 2500}


def test_every_option_of_the_agent_is_described():
    described = " ".join(re.findall(r"^\| (`.*?) \|", (ROOT / "docs/agent.md").read_text("utf-8"), re.MULTILINE))
    assert [name for name in inspect.signature(Agent).parameters if f"`{name}`" not in described] == []
