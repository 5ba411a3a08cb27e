"""A server must not act on a value that the policy did not judge, nor be thought idle when it may have acted."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bactrian import Agent, Amend, Policy, Tool

TEXT = {"type": "string"}
MESSAGE = {"properties": {"to": TEXT}}


def execute(schema, plan):
    received = []
    tool = Tool.from_schema("send", "", schema, lambda **arguments: received.append(arguments))
    return Agent(tools=[tool], policy=Policy.parse("allow *")).execute(plan), received


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (MESSAGE, {"to": "a", "TO": "b"}),
        ({"items": MESSAGE}, [{"To": "b"}]),
        ({"anyOf": [MESSAGE, {"type": "object"}]}, {"to": "a", "tO": "b"}),
    ],
)
def test_a_nested_key_has_no_second_spelling(schema, value):
    run, received = execute({"properties": {"message": schema}}, f"send({value})")
    assert ("must be spelt `to`" in str(run.error), received) == (True, [])


def test_keys_that_are_declared_may_differ_only_in_case():
    schema = {"properties": {"message": {"allOf": [MESSAGE, {"properties": {"TO": TEXT}}]}}}
    assert execute(schema, "send({'to': 'a', 'TO': 'b'})")[1] == [{"message": {"to": "a", "TO": "b"}}]


def kind(name, **public):
    return {"properties": {"kind": {"const": name}, "public": {"type": "boolean", **public}}, "required": ["kind"]}


@pytest.mark.parametrize("own", [{}, {"public": {"type": "boolean"}}])
@pytest.mark.parametrize(
    ("other", "name", "judged"),
    [({"default": False}, "post", True), ({"default": False}, "note", False), ({}, "note", None)],
)
def test_the_default_of_the_chosen_alternative_is_judged(own, other, name, judged):
    schema = {"properties": own, "oneOf": [kind("post", default=True), kind("note", **other)]}
    run, received = execute(schema, f"send(kind={name!r})")
    assert run.calls[0].arguments["public"] is received[0].get("public") is judged


def test_an_amendment_chooses_the_default_anew():
    received = []
    schema = {"oneOf": [kind("post", default=True), kind("note")]}
    tool = Tool.from_schema("send", "", schema, lambda **arguments: received.append(arguments))
    agent = Agent(tools=[tool], policy=Policy.parse("ask *"))
    run = agent.execute("send(kind='post')")
    agent.resume(run.id, {run.pending[0].id: Amend(kind="note")})
    assert received == [{"kind": "note"}]


def test_a_default_that_cannot_be_told_must_be_given():
    run, received = execute({"anyOf": [kind("post", default=True), kind("post", default=False)]}, "send(kind='post')")
    assert ("give `public`" in str(run.error), received) == (True, [])


class Server(BaseHTTPRequestHandler):
    """An MCP server whose one tool fails with the status and code that it is given."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = 200, {"error": {"code": -32601, "message": "unknown"}}
        match message:
            case {"method": "initialize"}:
                about = {"serverInfo": {"name": "scripted", "version": "0"}, "capabilities": {"tools": {}}}
                answer = {"result": about | {"protocolVersion": "2025-06-18"}}
            case {"method": "tools/list"}:
                answer = {"result": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}}
            case {"method": "tools/call", "params": {"arguments": given}}:
                status, answer = given["status"], {"error": {"code": given["code"], "message": "no"}}
        data = json.dumps(answer | {"jsonrpc": "2.0", "id": message["id"]}).encode() if "id" in message else b""
        self.wfile.write(
            f"HTTP/1.0 {status if data else 202} X\r\nContent-Type: application/json\r\n\r\n".encode() + data
        )


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.integration
@pytest.mark.parametrize(
    ("status", "code", "outcome"), [(200, -32001, "paused"), (504, -32050, "paused"), (400, -32602, "failed")]
)
def test_an_mcp_proxy_that_gave_up_leaves_doubt(url, tmp_path, status, code, outcome):
    from bactrian.integrations.mcp import McpTools

    with McpTools({"bank": {"url": url}}, lock=tmp_path / "lock") as servers:
        run = Agent(tools=servers.tools, policy=Policy.parse("allow *")).execute(f"pay(status={status}, code={code})")
    assert (run.status, len(run.calls)) == (outcome, 1)


@pytest.mark.integration
@pytest.mark.parametrize(
    "arguments",
    [
        "where={'LIMIT': '9'}",
        "where={'Limit[]': '9'}",
        "where={'_method': 'DELETE'}",
        "body={'to': 'a', 'to[]': 'b'}",
        "body={'TO[0]': 'b'}",
        "body={'_method': 'DELETE'}",
    ],
)
def test_a_free_key_cannot_stand_for_another_parameter_or_method(url, arguments):
    from bactrian.integrations.openapi import openapi_tools

    query = [{"in": "query", "name": "where", "schema": {"type": "object"}}, {"in": "query", "name": "limit"}]
    form = {"application/x-www-form-urlencoded": {"schema": MESSAGE | {"additionalProperties": True}}}
    operation = {"operationId": "send", "parameters": query, "requestBody": {"content": form}}
    tools = openapi_tools({"openapi": "3.1.0", "paths": {"/x": {"post": operation}}}, base_url=url)
    run = Agent(tools=tools, policy=Policy.parse("allow *")).execute(f"send({arguments})")
    assert "cannot have the key" in str(run.error)
