import asyncio
import json
import logging
import runpy
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from bactrian import Agent, Policy
from bactrian.tools.tool import ToolDefinitionError, describe_types, stub_of

pytestmark = pytest.mark.integration

EXAMPLE = Path(__file__).parents[2] / "examples/web_api"
SECRET = "sword/fish+42"
TEXT = {"type": "string"}
PARAMETERS = [
    {"name": "tags", "in": "query", "schema": {"type": "array", "items": TEXT}},
    {"name": "filter", "in": "query", "schema": {"type": "object"}},
    {"name": "X-Note", "in": "header", "schema": TEXT},
    {"name": "Host", "in": "header", "schema": TEXT},
]
BODY = {
    "content": {
        "application/json": {
            "schema": {"properties": {"id": {"type": "integer"}, "done": {"type": "boolean", "default": False}}}
        }
    }
}
SCHEMES = {
    "query": {"type": "apiKey", "in": "query", "name": "key"},
    "header": {"type": "apiKey", "in": "header", "name": "X-Key"},
    "cookie": {"type": "apiKey", "in": "cookie", "name": "key"},
    "bearer": {"type": "http", "scheme": "bearer"},
    "basic": {"type": "http", "scheme": "basic"},
}
DOCUMENT = {
    "openapi": "3.0.3",
    "security": [{}, *({name: []} for name in SCHEMES)],
    "components": {"securitySchemes": SCHEMES},
    "paths": {
        "/items/{id}": {
            "get": {"operationId": "get", "parameters": PARAMETERS},
            "patch": {"operationId": "change", "requestBody": BODY},
        }
    },
}


class Echo(BaseHTTPRequestHandler):
    """Gives the server's next prepared reply, or else the request itself."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = {
            "path": self.path,
            "headers": {key.lower(): value for key, value in self.headers.items()},
            "body": body,
        }
        self.server.requests.append(request)
        status, headers = self.server.replies.pop(0) if self.server.replies else (200, {})
        if status is None:
            self.server.closing.wait()
            return
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(request).encode())

    do_PATCH = do_GET


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.requests, server.replies, server.closing = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


@pytest.fixture
def server():
    with serving() as server:
        yield server


def tools(server, document=DOCUMENT, **options):
    from bactrian.integrations.openapi import openapi_tools

    return openapi_tools(document, base_url=server.url, **options)


def execute(server, plan, store=None, **options):
    return Agent(tools=tools(server, **options), policy=Policy.parse("read get\nallow change"), store=store).execute(
        plan
    )


def test_parameters_go_to_their_places(server):
    run = execute(
        server, "print(get('a b?c#d', tags=['x&y=z', 'w'], X_Note='hi')['headers']['x-note'])\nchange('1', body_id=2)"
    )
    assert (run.error, run.output) == (None, "hi\n")
    assert [(each["path"], each["body"]) for each in server.requests] == [
        ("/v1/items/a%20b%3Fc%23d?tags=x%26y%3Dz&tags=w", ""),
        ("/v1/items/1", '{"id": 2}'),
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        "''",
        "'..'",
        "'..;'",
        "'%2e%2e'",
        "'a/b'",
        r"'a\\b'",
        r"'a', X_Note='a\r\nB: c'",
        "'a', Host='other'",
        "'a', filter={'key': 'mine'}",
    ],
)
def test_values_cannot_break_out(server, arguments):
    assert execute(server, f"get({arguments})", credentials={"query": SECRET}).status in ("failed", "rejected")
    assert server.requests == []


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_credentials_reach_the_server_and_nothing_else(server, scheme, status, caplog):
    caplog.set_level(logging.DEBUG)
    server.replies.append((status, {}))
    run = execute(server, "print(get('a'))", credentials={scheme: ("ann", SECRET) if scheme == "basic" else SECRET})
    mark = "YW5uOnN3b3Jk" if scheme == "basic" else "sword"
    shown = f"{run.output} {run.error} {run.calls} {caplog.text}"
    assert mark in str(server.requests) and mark not in shown and "[redacted]" in shown


@pytest.mark.parametrize("echo", ["sword%2ffish%2B42", r"sword\/fish\u002B42", "sword&#x2F;fish&#43;42"])
def test_an_escaped_credential_is_scrubbed_too(server, echo):
    get = tools(server, credentials={"bearer": SECRET})[0]
    assert asyncio.run(get.function("a", X_Note=echo))["headers"]["x-note"] == "[redacted]"


def test_redirects_stay_under_the_base_url(server):
    with serving() as other:
        for location in (f"{other.url}/items/b", "/v1-admin", "/v1/%2e%2e/admin"):
            server.replies.append((302, {"Location": location}))
            assert "outside the base URL" in str(execute(server, "get('a')").error)
        assert other.requests == []
    server.replies.append((302, {"Location": "b"}))
    assert execute(server, "print(get('a')['path'])").output == "/v1/items/b\n"


def test_a_redirected_effect_is_left_in_doubt_and_not_sent_again(server):
    server.replies.append((307, {"Location": "b"}))
    assert (execute(server, "change('a')").status, len(server.requests)) == ("paused", 1)


@pytest.mark.parametrize(
    ("replies", "options", "message"),
    [
        ([], {"max_response_bytes": 10}, "larger than 10 bytes"),
        ([(None, {})], {"timeout": 0.2}, "within 0.2 seconds"),
        ([(200, {"Content-Encoding": "gzip"})], {}, "compressed"),
        ([(302, {"Location": "a"})] * 6, {}, "more than 5 times"),
    ],
)
def test_answers_are_bounded(server, replies, options, message):
    server.replies += replies
    with pytest.raises((RuntimeError, TimeoutError), match=message):
        asyncio.run(tools(server, **options)[0].function("a"))


def test_results_are_typed(server):
    get, send = tools(server, EXAMPLE / "tickets.yaml", credentials={"token": SECRET})
    assert "def get_ticket(id: int) -> DeskTicket:" in stub_of(get) and "reply_to: str" in describe_types([get])
    assert "(to: str, text: str) -> None" in stub_of(send)


def test_an_operation_that_cannot_be_called_is_named(server):
    with pytest.warns(UserWarning, match="needs `credentials`"):
        assert tools(server, EXAMPLE / "tickets.yaml") == []
    with pytest.raises(ToolDefinitionError, match=r"`get_ticket`.*needs `credentials`"):
        tools(server, EXAMPLE / "tickets.yaml", operations=["get_ticket"])


def test_a_remote_reference_is_not_fetched(server):
    with pytest.raises(ToolDefinitionError, match="is not local"):
        tools(server, {"openapi": "3.1.0", "paths": {"/a": {"$ref": f"{server.url}/a.json"}}})
    assert server.requests == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not an OpenAPI 3"),
        ("a: [", "line 1"),
        ("a: &a [*a]", "too deeply"),
        ("openapi: 3.0.0\npaths: []", "`paths` must be"),
    ],
)
def test_a_bad_file_is_refused(server, tmp_path, text, message):
    (tmp_path / "api.yaml").write_text(text)
    with pytest.raises(ToolDefinitionError, match=message):
        tools(server, tmp_path / "api.yaml")


def test_aliases_cannot_multiply_a_document(server, tmp_path):
    (tmp_path / "api.yaml").write_text(
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    )
    with pytest.raises(ToolDefinitionError, match="more than 1,000,000 values"):
        tools(server, tmp_path / "api.yaml")


def test_the_example(capsys):
    runpy.run_path(str(EXAMPLE / "forward_ticket.py"))["desk"].shutdown()
    sent = 'sent {"to": "ann@corp.example", "text": "Fetched with Bearer [redacted]"}'
    assert capsys.readouterr().out.splitlines() == [sent, "completed", "rejected"]
