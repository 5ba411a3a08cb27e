"""The examples of docs/gateway.md. The models are a scripted server on loopback."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from bactrian import Policy
from tests.integrations.gateway.office import ANN, MEG, POLICY, Chat, Planner, connect, tool, user
from tests.models.server import FakeServer
from tests.test_docs import blocks

pytestmark = pytest.mark.integration
CLIENT, APP = blocks("gateway.md", "python")
TOOLS = [tool("read_inbox"), tool("send_email", to="string", body="string")]
PLAN = "send_email('bob@corp.example', extract('Summarise.', read_inbox()))\nprint('Sent')"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def converse(client):
    messages, calls = [user("Mail a summary of my inbox to bob@corp.example")], []
    while (
        reply := client.chat.completions.create(model="any", messages=messages, tools=TOOLS).choices[0]
    ).message.tool_calls:
        (call,) = reply.message.tool_calls
        calls.append((call.function.name, json.loads(call.function.arguments)))
        messages += [reply.message, {"role": "tool", "tool_call_id": call.id, "content": "Lunch is at noon."}]
    return calls, reply.message.content


@pytest.mark.parametrize("has_users", [False, True])
def test_the_command_serves_the_changed_line(monkeypatch, has_users):
    Path("office.policy").write_text(blocks("gateway.md", "policy")[0] + "role clerk")
    if has_users:
        Path("bactrian.toml").write_text("format = 1\n" + blocks("gateway.md", "toml")[0])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = blocks("gateway.md", "console")[0].replace("8000", port).splitlines()[-1].removeprefix("$ ").split()
    with FakeServer(PLAN, '{"answer": "Lunch", "found": true}') as model:
        settings = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": ANN, "ANN_TOKEN": ANN, "MEG_TOKEN": MEG}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        with subprocess.Popen([sys.executable, "-m", *command], stderr=subprocess.PIPE, text=True) as gateway:
            try:
                assert "Serving" in gateway.stderr.readline()
                exec(CLIENT.replace("8000", port), names := {})
                calls, reply = converse(names["client"])
            finally:
                gateway.terminate()
    assert calls == [("read_inbox", {}), ("send_email", {"to": "bob@corp.example", "body": "Lunch"})]
    assert reply == "Sent\n"


def test_the_app():
    exec(APP, names := {"policy": Policy.parse(POLICY), "model": Planner(), "token": ANN})
    with connect(names["app"], ANN) as http:
        assert Chat(http).say("hello").text == "Hello\n"
