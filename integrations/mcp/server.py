"""Offers an agent as one MCP tool, `do_task`, and puts approvals and questions to the caller's user."""

import hmac
import json
import socket
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version

import uvicorn
from mcp import MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from bactrian.agent import Agent
from bactrian.integrations.loopback import is_loopback
from bactrian.integrations.mcp import elicitation
from bactrian.integrations.mcp.settings import McpError
from bactrian.integrations.withholding import answer_for_model
from bactrian.journal.approvals import Response
from bactrian.results import ApprovalRequest, Run

__all__ = ["mcp_server", "serve_http"]

_SHORTEST_TOKEN = 16
_DESCRIPTION = "Do a task with this server's tools, under its policy. Give the whole task, in the user's own words."
_WITHHOLDING = " Text from untrusted sources is left out of the answer, so ask for all steps that need it in one task."
_MOST_TRIES = 5
"""For one question, so that a client which always gives the same misfit cannot keep the server busy."""


def mcp_server(
    agent: Agent, *, user: str | None = None, role: str | None = None, reveal_untrusted: bool = False
) -> MCPServer:
    """A server for an agent that has no `approver`. Its `run()` serves standard input and output.

    Every run acts for `user` in `role`, whoever calls.
    """
    agent._planning_authority(user, role, None)  # A later error would go to the caller, and not to the host.
    server = MCPServer("bactrian", version=version("bactrian"), log_level="WARNING")

    @server.tool(description=_DESCRIPTION + ("" if reveal_untrusted else _WITHHOLDING), structured_output=False)
    async def do_task(request: str, context: Context) -> types.CallToolResult | types.InputRequiredResult:
        # Newer clients are sent away with the question, and call again with the answer. Older ones are asked in place.
        calls_again = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if context.request_state is None:
            run = await agent.arun(request, user=user, role=role)
        else:
            # The SDK seals this state, so a caller can answer only the requests that it was shown.
            run_id, ids, schema = json.loads(context.request_state)
            answers = elicitation.responses((context.input_responses or {}).get("approval"), ids, schema)
            run = await agent.aresume(run_id, answers, by=user or "MCP client")
            if not answers:
                return _result(run, reveal_untrusted)
        tries = Counter[str]()
        while run.pending and not (run.pending[0].in_doubt or run.pending[0].wants_result) and _can_ask(context):
            first = run.pending[0]
            if calls_again:
                form = types.ElicitRequestFormParams(
                    message=elicitation.message(run.pending), requested_schema=elicitation.form(run.pending)
                )
                return types.InputRequiredResult(
                    input_requests={"approval": types.ElicitRequest(params=form)},
                    request_state=json.dumps([run.id, [request.id for request in run.pending], first.schema]),
                )
            tries[first.id] += 1
            if tries[first.id] > _MOST_TRIES or not (answers := await _ask(context, run.pending)):
                break
            run = await agent.aresume(run.id, answers, by=user or "MCP client")
        return _result(run, reveal_untrusted)

    return server


def _can_ask(context: Context) -> bool:
    offered = context.client_capabilities.elicitation if context.client_capabilities else None
    return offered is not None and (offered.form is not None or offered.url is None)


async def _ask(context: Context, requests: Sequence[ApprovalRequest]) -> dict[str, Response]:
    message, form = elicitation.message(requests), elicitation.form(requests)
    try:
        reply = await context.session.elicit_form(message, form, context.request_id)
    except MCPError:
        return {}
    return elicitation.responses(reply, [request.id for request in requests], requests[0].schema)


def _result(run: Run, reveal_untrusted: bool) -> types.CallToolResult:
    """A pause is no error: a caller that tried again would repeat the effects made so far."""
    return types.CallToolResult(
        content=[types.TextContent(text=answer_for_model(run, reveal_untrusted=reveal_untrusted))],
        is_error=run.status not in ("completed", "paused"),
    )


def serve_http(server: MCPServer, *, host: str = "127.0.0.1", port: int = 8000, token: str | None = None) -> None:
    """Serve streamable HTTP at `/mcp` until interrupted. Any host but loopback needs a bearer token."""
    check_access(host, token, named="token")
    # With no token, these checks are what keeps a web page in the user's browser from calling.
    hosts = [f"{name}:*" for name in ("localhost", "127.0.0.1", f"[{host}]" if ":" in host else host)]
    security = TransportSecuritySettings(enable_dns_rebinding_protection=token is None, allowed_hosts=hosts)
    app = server.streamable_http_app(transport_security=security)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise McpError(f"cannot listen on `{host}`, port {port}: {error}") from None
    with listener:
        guarded = app if token is None else _requiring(token, app)
        uvicorn.Server(uvicorn.Config(guarded, log_level="warning", timeout_graceful_shutdown=5)).run([listener])


def check_access(host: str, token: str | None, *, named: str) -> None:
    if token is None and not is_loopback(host):
        raise McpError(f"`{host}` is not a loopback address, so serving on it needs a token: set `{named}`")
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise McpError(f"`{named}` must have at least {_SHORTEST_TOKEN} characters")


def _requiring(token: str, app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), token.encode()):
                refusal = PlainTextResponse("a bearer token is needed", 401, {"WWW-Authenticate": "Bearer"})
                return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return guarded
