"""An MCP server and its authorization server on one loopback port. A function stands in for the browser."""

import socket
import threading
import webbrowser
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha256
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode

import pytest

from bactrian import Agent, BactrianError, Policy

pytestmark = pytest.mark.integration


def application(state):
    from mcp.server.mcpserver import MCPServer
    from starlette.requests import Request
    from starlette.responses import JSONResponse, RedirectResponse

    server = MCPServer("desk", log_level="ERROR")
    server.tool(name="ping")(lambda: "pong")
    streamable, older = server.streamable_http_app(), server.sse_app()

    def token(form, headers):
        match form["grant_type"]:
            case "authorization_code":
                digest = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest())
                is_right = digest.decode().rstrip("=") == form["code"]
            case "refresh_token":
                is_right = form["refresh_token"] == state.refresh
            case _:
                is_right = headers.get("authorization") == "Basic " + b64encode(b"robot:open-sesame").decode()
        if not is_right:
            return JSONResponse({"error": "invalid_grant"}, 400)
        state.grants.append(form["grant_type"])
        state.access, state.refresh = f"access{len(state.grants)}", f"refresh{len(state.grants)}"
        return JSONResponse({"access_token": state.access, "refresh_token": state.refresh, "token_type": "Bearer"})

    async def answer(request):
        match request.url.path.split("/")[1:]:
            case [".well-known", "oauth-protected-resource", path]:
                return JSONResponse({"resource": f"{state.origin}/{path}", "authorization_servers": [state.origin]})
            case [".well-known", "oauth-authorization-server"]:
                places = {
                    f"{name}_endpoint": f"{state.origin}/{name}" for name in ("authorization", "token", "registration")
                }
                return JSONResponse({"issuer": state.origin, "code_challenge_methods_supported": ["S256"], **places})
            case ["registration"]:
                return JSONResponse(
                    await request.json() | {"client_id": "new", "token_endpoint_auth_method": "none"}, 201
                )
            case ["authorization"]:
                asked = state.asked = request.query_params
                query = urlencode({"code": asked["code_challenge"], "state": asked["state"]})
                return RedirectResponse(f"{asked['redirect_uri']}?{query}")
            case ["token"]:
                return token(dict(parse_qsl((await request.body()).decode())), request.headers)
        if request.headers.get("authorization") != f"Bearer {state.access}":
            return JSONResponse({}, 401, {"WWW-Authenticate": "Bearer"})
        return streamable if request.url.path == "/mcp" else older

    async def app(scope, receive, send):
        await (await answer(Request(scope, receive)) if scope["type"] == "http" else streamable)(scope, receive, send)

    return app


@pytest.fixture
def desk(tmp_path, monkeypatch):
    import httpx2
    import uvicorn

    from bactrian.integrations.mcp import McpTools, oauth

    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    state = SimpleNamespace(origin=origin, access="none", refresh="none", grants=[], has_terminal=True)
    state.connect = lambda path="/mcp", **more: McpTools({"desk": {"url": origin + path, **more}}, lock=tmp_path / "l")
    monkeypatch.setattr(oauth, "user_state_path", lambda name: tmp_path / "state")
    monkeypatch.setattr(oauth, "has_terminal", lambda: state.has_terminal)
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False))
    server = uvicorn.Server(uvicorn.Config(application(state), log_level="critical", timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    yield state
    server.should_exit = True
    thread.join()


def ping(servers):
    return Agent(tools=servers.tools, policy=Policy.parse("allow ping")).execute("print(ping())")


def test_one_sign_in_is_kept_refreshed_and_bound_to_its_server(desk, tmp_path):
    with desk.connect() as servers:
        assert ping(servers).output == "pong\n"
    assert {file.stat().st_mode & 0o077 for file in (tmp_path / "state/oauth").iterdir()} == {0}
    desk.has_terminal = False
    with pytest.raises(BactrianError, match="at a terminal"), desk.connect("/sse"):
        pass
    desk.access = "expired"
    with desk.connect() as servers:
        assert ping(servers).output == "pong\n"
        desk.access = desk.refresh = "revoked"
        run = ping(servers)
    assert desk.grants == ["authorization_code", "refresh_token"]
    assert (run.calls[0].outcome, "at a terminal" in run.error.message) == ("failed", True)


def test_a_client_that_cursor_registered(desk):
    with desk.connect(auth={"CLIENT_ID": "ours", "scopes": ["read"]}) as servers:
        assert ping(servers).output == "pong\n"
    assert (desk.asked["client_id"], desk.asked["scope"]) == ("ours", "read")


@pytest.mark.parametrize(("path", "more"), [("/mcp", {}), ("/sse", {"type": "sse"}), ("/sse", {})])
def test_client_credentials_need_no_terminal(desk, path, more):
    desk.has_terminal = False
    client = {"grant": "client_credentials", "clientId": "robot", "clientSecret": "open-sesame", "issuer": desk.origin}
    with desk.connect(path, oauth=client, **more) as servers:
        desk.access = "expired"
        assert ping(servers).output == "pong\n"
    assert set(desk.grants) == {"client_credentials"}


def test_a_wrong_token_starts_no_sign_in(desk, tmp_path):
    with pytest.raises(BactrianError, match="HTTP 401"), desk.connect(headers={"Authorization": "Bearer wrong"}):
        pass
    assert not (tmp_path / "state").exists()
