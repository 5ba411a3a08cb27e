"""What a web API receives, and what is made of its failures."""

import asyncio
import email
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from bactrian import Agent, Policy
from bactrian.testing import ScriptedPlanner
from bactrian.tools.tool import ToolDefinitionError

pytestmark = pytest.mark.integration

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
TEXT, BINARY, DEEP = {"type": "string"}, {"type": "string", "format": "binary"}, {"style": "deepObject"}
PNG = b"\x89PNG\r\n\x1a\n\xff"
COLOURS, RGB = ["blue", "a,b"], {"R": 1, "G": 2}


class Recorder(BaseHTTPRequestHandler):
    """Gives the next prepared reply, as the bytes after `HTTP/1.0 `."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        reply = self.server.replies.pop(0) if self.server.replies else "204 OK\r\n\r\n"
        self.wfile.write(f"HTTP/1.0 {reply}".encode() if reply else b"")

    do_POST = do_GET


@pytest.fixture(scope="module")
def listening():
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(listening):
    listening.requests, listening.replies = [], []
    return listening


def tools(server, paths, document=(), **options):
    from bactrian.integrations.openapi import openapi_tools

    return openapi_tools({"openapi": "3.1.0", "paths": paths, **dict(document)}, base_url=server.url, **options)


def post(path="/x", **operation):
    return {path: {"post": {"operationId": "op", **operation}}}


def body(media, schema, **encoding):
    return post(requestBody={"content": {media: {"schema": schema, "encoding": encoding}}})


def sent(server, paths, arguments="", **options):
    run = Agent(tools=tools(server, paths, **options), policy=Policy.parse("allow *")).execute(f"op({arguments})")
    assert run.error is None
    return server.requests[-1]


def refusal(server, paths, arguments):
    run = Agent(tools=tools(server, paths), policy=Policy.parse("allow *")).execute(f"op({arguments})")
    assert server.requests == []
    return run.error.message


@pytest.mark.parametrize(
    "replies",
    [
        ["500 No\r\n\r\n"],
        ["504 No\r\n\r\n"],
        ["408 No\r\n\r\n"],
        ["302 No\r\n\r\n"],
        [""],
        ["200 OK\r\nContent-Length: 9\r\n\r\n{"],
        ["200 OK\r\nContent-Type: application/json\r\n\r\n{"],
        ["303 See\r\nLocation: /y\r\n\r\n", "404 No\r\n\r\n"],
    ],
)
def test_a_write_that_may_have_happened_is_not_sent_again(server, replies):
    server.replies += replies
    planner = ScriptedPlanner("try:\n    op()\nexcept Exception:\n    op()", "op()")
    run = Agent(tools=tools(server, post()), policy=Policy.parse("allow op"), planner=planner).run("Pay")
    assert (run.status, [each.in_doubt for each in run.pending]) == ("paused", [True])
    assert len(server.requests) == len(replies)


@pytest.mark.parametrize(
    ("method", "rule", "status"), [("post", "allow", 422), ("post", "read", 500), ("get", "allow", 500)]
)
def test_a_refused_write_and_a_read_just_fail(server, method, rule, status):
    server.replies.append(f"{status} No\r\n\r\nwhy")
    agent = Agent(tools=tools(server, {"/x": {method: {"operationId": "op"}}}), policy=Policy.parse(f"{rule} op"))
    assert (
        agent.execute("try:\n    print(op())\nexcept RuntimeError as e:\n    print(e)").output
        == f"HTTP {status}: why\n"
    )


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "written"),
    [
        ("path", "simple", False, COLOURS, "/x/blue,a%2Cb"),
        ("path", "simple", False, RGB, "/x/R,1,G,2"),
        ("path", "simple", True, RGB, "/x/R=1,G=2"),
        ("path", "label", False, COLOURS, "/x/.blue,a%2Cb"),
        ("path", "label", True, RGB, "/x/.R=1.G=2"),
        ("path", "matrix", False, RGB, "/x/;c=R,1,G,2"),
        ("path", "matrix", True, COLOURS, "/x/;c=blue;c=a%2Cb"),
        ("path", "matrix", True, RGB, "/x/;R=1;G=2"),
        ("query", "form", False, COLOURS, "/x?c=blue,a%2Cb"),
        ("query", "form", True, RGB, "/x?R=1&G=2"),
        ("query", "spaceDelimited", False, [1, True], "/x?c=1%20true"),
        ("query", "pipeDelimited", False, RGB, "/x?c=R%7C1%7CG%7C2"),
        ("query", "deepObject", True, {"a": [1], "b": None}, "/x?c%5Ba%5D%5B0%5D=1"),
        ("header", "simple", True, RGB, "R=1,G=2"),
        ("cookie", "form", True, "a; admin=1", "c=a%3B%20admin%3D1"),
    ],
)
def test_parameter_styles(server, place, style, explode, value, written):
    parameter = {"name": "c", "in": place, "style": style, "explode": explode, "schema": {"title": "Anything"}}
    (tool,) = tools(server, post("/x/{c}" if place == "path" else "/x", parameters=[parameter]))
    asyncio.run(tool.function(c=value))
    (request,) = server.requests
    assert {"header": request.headers["c"], "cookie": request.headers["cookie"]}.get(place, request.path) == written


def test_none_in_a_query_does_not_hide_the_default_from_the_policy(server):
    parameter = {"name": "scope", "in": "query", "schema": {"type": ["string", "null"], "default": "all"}}
    policy = Policy.parse('allow op\ndeny op when scope == "all"')
    agent = Agent(tools=tools(server, post(parameters=[parameter])), policy=policy)
    for scope in (None, "mine"):
        agent.execute(f"op(scope={scope!r})")
    assert [request.path for request in server.requests] == ["/x?scope=mine"]


def test_a_parameter_can_be_json(server):
    parameter = {"name": "c", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}}
    assert unquote(sent(server, post(parameters=[parameter]), "c={'a': [1]}").path) == '/x?c={"a":[1]}'


@pytest.mark.parametrize(
    ("encoding", "value", "written"),
    [
        ({}, ["x", "y"], "a=x&a=y"),
        ({}, {"b": True}, 'a={"b":true}'),
        ({}, None, "a="),
        ({"explode": False}, [1, 2], "a=1,2"),
        ({"style": "form"}, RGB, "R=1&G=2"),
        (DEEP, [{"b": {"c": False}, "d": [0]}, {"d": []}], "a[0][b][c]=false&a[0][d][0]=0&a[1][d]="),
    ],
)
def test_forms(server, encoding, value, written):
    request = sent(server, body(FORM, {"properties": {"a": {}, "z": TEXT}}, a=encoding), f"a={value!r}")
    assert (request.headers["content-type"], unquote(request.body)) == (FORM, written)


@pytest.mark.parametrize(
    ("encoding", "value", "message"),
    [
        (DEEP, {"b][c": 1}, "square bracket"),
        ({"style": "form"}, {"z": 1}, "another parameter"),
        ({"style": "form"}, {"z[0]": 1}, "another parameter"),
        ({"style": "pipeDelimited"}, ["b|c"], "separates the items"),
    ],
)
def test_a_field_cannot_pose_as_another(server, encoding, value, message):
    assert message in refusal(server, body(FORM, {"properties": {"a": {}, "z": TEXT}}, a=encoding), f"a={value!r}")


def test_multipart_carries_files(server):
    fields = {"scans": {"type": "array", "items": BINARY}, "file": TEXT, "meta": {}, "link": {}, "note": TEXT}
    paths = body(MULTIPART, {"properties": fields}, link=DEEP, file={"contentType": "text/csv"})
    request = sent(server, paths, f"scans=[{PNG!r}], file=b'a,b', meta={RGB}, link={{'on': True}}, note='é'")
    message = email.message_from_bytes(f"Content-Type: {request.headers['content-type']}\n\n".encode() + request.body)
    assert [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["content-type"],
            part.get_payload(decode=True),
        )
        for part in message.get_payload()
    ] == [
        ("scans", "scans.png", "image/png", PNG),
        ("file", "file.csv", "text/csv", b"a,b"),
        ("meta", None, "application/json", b'{"R":1,"G":2}'),
        ("link[on]", None, None, b"true"),
        ("note", None, None, "é".encode()),
    ]


@pytest.mark.parametrize(
    ("media", "schema", "value", "kind", "data"),
    [
        ("text/plain", TEXT, "é", "text/plain; charset=utf-8", "é".encode()),
        ("application/xml", {"type": "object"}, "<a/>", "application/xml", b"<a/>"),
        ("application/octet-stream", BINARY, PNG, "application/octet-stream", PNG),
        ("image/*", {}, PNG, "image/png", PNG),
        ("*/*", TEXT, b"\xff", "application/octet-stream", b"\xff"),
        ("*/*", {"type": "array"}, [1], "application/json", b"[1]"),
        (FORM, {"type": "object"}, RGB, FORM, b"R=1&G=2"),
    ],
)
def test_a_whole_body(server, media, schema, value, kind, data):
    request = sent(server, body(media, schema), f"body={value!r}")
    assert (request.headers["content-type"], request.body) == (kind, data)


BRANCHES = post("/b/{name}", parameters=[{"name": "name", "in": "path", "x-multi-segment": True}]) | {
    "/b/{name}/lock": {"get": {}},
    "/b/all": {"post": {}},
    "/b/mine": {"get": {}},
    "/b/{name}.zip": {"post": {}},
    "/{kind}/{id}": {"post": {}},
}


@pytest.mark.parametrize(
    ("name", "path"), [("a/b c/d.md", "/b/a/b%20c/d.md"), ("a/b?c#d", "/b/a/b%3Fc%23d"), ("mine", "/b/mine")]
)
def test_a_path_value_can_span_segments(server, name, path):
    assert sent(server, BRANCHES, repr(name)).path == path


@pytest.mark.parametrize("template", ["/b/{+name}", "/b/{name+}"])
def test_a_template_can_say_that_it_spans_segments(server, template):
    assert sent(server, post(template), "name='a/b'").path == "/b/a/b"


@pytest.mark.parametrize(
    "name",
    [
        *("a/../b", "a/.", "/a", "a/", "a//b", "a/..;x/b", "a\\b", "a%2fb", "a/%25252e%25252e", "a/\u2025", "a/\n"),
        *("a/lock", "a/b/LOCK", "a/%6cock", "a/lock;x", "a/lock?x", "all", "a.zip"),
    ],
)
def test_a_path_value_cannot_leave_its_place(server, name):
    with pytest.raises(ValueError, match=r"cannot be empty|another operation"):
        asyncio.run(tools(server, BRANCHES, operations=["op"])[0].function(name))
    assert server.requests == []


def test_a_route_with_the_same_words_in_other_places_is_another_operation(server):
    assert "another operation" in refusal(server, post("/a/{x}/b") | {"/a/b/{y}": {"post": {}}}, "'b'")


def test_a_faulty_response_costs_only_the_type_of_the_result(server):
    assert sent(server, post(responses={"200": {"$ref": "#/no"}})).path == "/x"


@pytest.mark.parametrize(
    ("name", "secret", "header", "value"),
    [
        ("token", "k3y", "authorization", "Bearer k3y"),
        ("login", ("a", "b"), "authorization", "Basic YTpi"),
        ("header:X-Key", "k3y", "x-key", "k3y"),
        ("cookie:id", "k3y", "cookie", "id=k3y"),
    ],
)
def test_a_document_needs_no_security_scheme(server, name, secret, header, value):
    assert sent(server, post(), credentials={name: secret}).headers[header] == value
    assert header not in sent(server, post(security=[]), credentials={name: secret}).headers


def test_a_misspelt_scheme_is_not_taken_for_a_token(server):
    document = {"components": {"securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "k"}}}}
    with pytest.raises(ValueError, match="no security scheme `kye`"):
        tools(server, post(), document, credentials={"kye": "k3y"})


def test_only_the_host_can_send_a_call_to_another_server(server):
    named = f"{server.url}/named"
    paths = {"/x": post()["/x"] | {"servers": [{"url": f"{named}/"}]}}
    assert sent(server, paths).path == "/x"
    assert sent(server, paths, servers={named: f"{server.url}/files"}).path == "/files/x"
    with pytest.raises(ValueError, match="has the server"):
        tools(server, post(), servers={named: named})


def test_swagger_is_named(server):
    with pytest.raises(ToolDefinitionError, match="Swagger 2"):
        tools(server, {}, {"openapi": None, "swagger": "2.0"})


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ({"$ref": "other.json"}, "not local"),
        ({"get": []}, "a list where an object belongs"),
        ({"get": {"operationId": "op"}}, "same name"),
        ({"get": {"parameters": [{"name": "a", "in": "path"}]}}, "has no `{a}`"),
        ({"get": {"parameters": [{"name": "a", "in": "query", "schema": {"$ref": "#/no"}}]}}, "names nothing"),
    ],
)
def test_a_faulty_operation_costs_only_itself(server, item, reason):
    with pytest.warns(UserWarning, match=f"'/bad'.*{reason}"):
        assert [tool.name for tool in tools(server, post() | {"/bad": item})] == ["op"]
