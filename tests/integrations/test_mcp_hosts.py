"""Other hosts' configuration files, and servers that are not as tidy as ours."""

import json
import sys
from base64 import b64encode
from pathlib import Path

import pytest

from bactrian import Agent, BactrianError, Policy

pytestmark = pytest.mark.integration

OBJECT = {"type": "object"}
PNG = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
LINK = {"type": "resource_link", "name": "a", "uri": "file:///a"}


@pytest.fixture
def mcp():
    from bactrian.integrations import mcp

    return mcp


def read(source):
    from bactrian.integrations.mcp.settings import Configuration

    return Configuration(source).servers()


def tool(name, **more):
    return {"name": name, "inputSchema": OBJECT} | more


def serving(*tools, **settings):
    script = str(Path(__file__).with_name("mcp_scripted.py"))
    return {"command": sys.executable, "args": [script, json.dumps(tools)], **settings}


def execute(tools, plan):
    return Agent(tools=tools, policy=Policy.parse("allow *")).execute(plan)


def text(words):
    return {"type": "text", "text": words}


def blob(data):
    return {"type": "resource", "resource": {"uri": "file:///a", "blob": b64encode(data).decode()}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_vs_code(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("REGION", "north")
    monkeypatch.setenv("BACTRIAN_INPUT_API_KEY", "typed")
    (tmp_path / ".env").write_text('\ufeff# Ours\nexport A="one two"\nB=old\n', "utf-8")
    (file := tmp_path / ".vscode/mcp.json").parent.mkdir()
    content = """{ // For the team
      "inputs": [{"id": "api-key", "type": "promptString", "password": true}, {"id": "size", "default": "big"}],
      "servers": {
        /* "old": {}, */ "off": {"disabled": true, "command": "${UNSET}"},
        "a": {"type": "stdio", "command": "${workspaceFolder}${/}run", "envFile": ".env", "env": {"B": 2},
              "args": ["${env:REGION}", "${UNSET:-x//y}", "${input:api-key}", "${input:size}", "${userHome}",],},
      },
    }"""
    file.write_text(content, encoding, newline="\r\n")
    (server,) = read(file).values()
    assert (server.command, server.cwd) == (str(tmp_path / "run"), str(tmp_path))
    assert server.args == ["north", "x//y", "typed", "big", str(Path.home())]
    assert server.env == {"A": "one two", "B": "2"}


@pytest.mark.parametrize(
    ("top", "entry", "message"),
    [
        ({"sandbox": {}}, {}, "`sandbox` is not a setting"),
        ({"inputs": [{"id": "k", "options": []}]}, {}, "`inputs.k.options` is not a setting"),
        ({"servers": {"a": {"command": "b"}}}, {}, "`servers.a` has no effect"),
        ({}, {"header": {}}, "`a.header` is not a setting .* is it `headers`"),
        ({}, {"autoApprove": ["pay"]}, "only the policy lets a call run unasked"),
        ({}, {"oauth": {"audience": "x"}}, "`a.oauth.audience` is not a setting"),
        ({}, {"auth": "bearer"}, "`a.auth` has no effect"),
        ({}, {"timeout": None}, "`a.timeout` has no effect"),
        ({}, {"envFile": "none"}, "`a.envFile` has no effect on a server with a `url`"),
        ({}, {"type": "stdio"}, "`a.type` has no effect"),
        ({}, {"disabled": "true"}, "`a.disabled` has no effect"),
        ({}, {"timeout": 30000}, "counts seconds"),
        ({}, {"headers": {"A": "${config:b}"}}, "is not a variable"),
    ],
)
def test_a_setting_with_no_effect_says_so(mcp, top, entry, message):
    with pytest.warns(mcp.McpWarning, match=message):
        assert list(read({"mcpServers": {"a": {"url": "http://127.0.0.1:9"} | entry}} | top)) == ["a"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"args": ["${input:key}"]}, "set `BACTRIAN_INPUT_KEY`"),
        ({"args": ["${env:BACTRIAN_UNSET}"]}, "`a.args.0`: .* is not set"),
        ({"envFile": "no-such-file"}, "`a.envFile`: .* cannot be read"),
        ({"toolTimeouts": {"pay": 0}}, "`a.toolTimeouts.pay`"),
        ({"oauth": {"grant": "client_credentials"}}, "`a.oauth`: .* needs `clientId`"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_an_error(entry, message):
    with pytest.raises(BactrianError, match=message):
        read({"a": {"command": "b"} | entry})


def test_a_secret_that_a_server_repeats_is_not_shown(mcp, tmp_path):
    dying = {
        "command": sys.executable,
        "args": ["-c", "import os; exit(os.environ['KEY'])"],
        "env": {"KEY": "hunter22"},
    }
    with (
        pytest.raises(mcp.McpError, match=r"ends with '\[redacted\]'"),
        mcp.McpTools({"a": dying}, lock=tmp_path / "l"),
    ):
        pass


@pytest.mark.parametrize(
    ("output", "content", "structured", "expected"),
    [
        (None, [text("1 row")], {"rows": [1]}, '1 row\n{"rows": [1]}'),
        (None, [text('{"rows":[1]}')], {"rows": [1]}, '{"rows":[1]}'),
        (None, [text("a"), text("b")], {"result": ["a", "b"]}, "a\nb"),
        (None, [PNG], {"a": 1}, [b"\x89PNG\r\n\x1a\n", '{"a": 1}']),
        (None, [blob("é,b".encode()), LINK, blob(b"\xff\0")], None, "é,b\nfile:///a\n[resource left out]"),
        (OBJECT, [text("1 row")], {"a": 1}, {"a": 1, "_attachments": []}),
        (OBJECT, [blob(b"a,b"), PNG], {"a": 1}, {"a": 1, "_attachments": ["a,b", b"\x89PNG\r\n\x1a\n"]}),
    ],
)
def test_no_data_of_a_result_is_lost(mcp, output, content, structured, expected):
    from mcp import types

    from bactrian.integrations.mcp.results import value_of

    result = types.CallToolResult.model_validate({"content": content, "structuredContent": structured})
    assert value_of(result, output, attach=True) == expected


def test_a_bad_tool_costs_only_itself(mcp, tmp_path):
    dangling = OBJECT | {"properties": {"a": {"$ref": "#/$defs/Gone"}}}
    bad = [
        tool("a", inputSchema=dangling),
        tool("b", outputSchema=dangling),
        tool("c", outputSchema=OBJECT | {"minProperties": "two"}),
        tool("d", inputSchema={"type": "array"}),
        {"name": "e"},
        tool("no good!"),
        tool(""),
        tool("get-it"),
    ]
    servers = mcp.McpTools(
        {"s": serving(*bad, tool("f"), tool("f"), tool("get_it"), tool("print"))}, lock=tmp_path / "lock"
    )
    with pytest.warns(mcp.McpWarning, match="left out") as caught, servers:
        run = execute(servers.tools, "print(get_it(), s_print())")
        assert [each.name for each in servers.tools] == ["get_it", "s_print"]
    assert (run.output, len(caught)) == ("get_it print\n", len(bad) + 1)


def test_files_beside_a_structured_result_are_a_field_that_the_host_asks_for(mcp, tmp_path):
    output = OBJECT | {"properties": {"id": {"type": "integer"}}}
    tools = [
        tool(name, outputSchema=output, reply={"content": [LINK], "structuredContent": {"id": 1}}) for name in "ab"
    ]
    policy = Policy.parse("read a, b\nsource a, b: trusted\nsource b._attachments: untrusted")
    with mcp.McpTools({"s": serving(*tools, attachments=["b"])}, lock=tmp_path / "lock") as servers:
        run = Agent(tools=servers.tools, policy=policy).execute("print(a())\nprint(b()['_attachments'])")
    assert [(text, label.trusted) for text, label in run.pieces] == [("{'id': 1}\n", True), ("['file:///a']\n", False)]


def test_no_tool_takes_the_prefixed_name_of_another(mcp, tmp_path):
    both = {"a": serving(tool("pay"), tool("bank_pay")), "bank": serving(tool("pay"))}
    with pytest.warns(mcp.McpWarning, match="'bank_pay'"), mcp.McpTools(both, lock=tmp_path / "lock") as servers:
        assert execute(servers.tools, "print(bank_pay())").output == "pay\n"


def test_a_time_out_is_in_doubt_and_keeps_the_connection(mcp, tmp_path):
    entry = serving(tool("hang"), tool("ping"), toolTimeouts={"hang": 0.05})
    (script := tmp_path / "server.py").write_text(Path(entry["args"][0]).read_text())
    entry["args"][0] = str(script)
    with mcp.McpTools({"s": entry}, lock=tmp_path / "lock") as servers:
        script.unlink()  # It cannot be started again.
        assert execute(servers.tools, "hang()").pending[0].in_doubt
        assert execute(servers.tools, "print(ping())").output == "ping\n"


def test_the_lock_alone_gives_the_same_tools(mcp, tmp_path):
    schema = OBJECT | {"properties": {"to": {"type": "string"}, "amount": {"type": "integer"}}}
    entry, lock = serving(tool("quote", inputSchema=schema, annotations={"readOnlyHint": True})), tmp_path / "lock"
    with mcp.McpTools({"s": entry}, lock=lock) as servers:
        (live,) = servers.tools
    (pinned,) = mcp.pinned_tools({"s": {"command": "${BACTRIAN_UNSET}"}}, lock=lock)
    assert list(pinned.tool.signature.parameters) == list(live.signature.parameters) == ["to", "amount"]
    assert (pinned.server, pinned.hints) == ("s", {"readOnlyHint": True})
    assert "not connected" in execute([pinned.tool], "quote()").error.message
    with pytest.raises(mcp.McpError, match="`other` is not pinned"):
        mcp.pinned_tools({"other": entry}, lock=lock)

    released = json.dumps({"format": 1, "servers": json.loads(lock.read_text())["servers"]}, sort_keys=True)
    lock.write_text(released)
    with mcp.McpTools({"s": entry}, lock=lock), pytest.warns(mcp.McpWarning, match="`bactrian pin` adds them"):
        assert mcp.pinned_tools({"s": entry}, lock=lock)[0].hints == {}
    assert lock.read_text() == released
