"""`bactrian serve`: the agent as an MCP server, or as a gateway that speaks OpenAI's chat API."""

import os
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bactrian.cli import options, terminal
from bactrian.cli.errors import SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.loading import load_models, open_host
from bactrian.cli.running import open_agent, require_prices
from bactrian.cli.settings import Settings

if TYPE_CHECKING:
    from bactrian.integrations.gateway import Caller
from bactrian.integrations.loopback import is_loopback

app = typer.Typer()

_TOKEN = "BACTRIAN_MCP_TOKEN"  # Not an option, since other users can read a command line.


@app.command("serve")
def serve(
    context: typer.Context,
    openai: Annotated[
        bool, typer.Option("--openai", help="Answer OpenAI's chat API, for clients that run their own tools.")
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="Serve HTTP here, not standard input and output."),
    ] = None,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help=f"Where to listen. Any but loopback needs a token: for MCP, in {_TOKEN}."),
    ] = "127.0.0.1",
    reveal_untrusted: Annotated[
        bool, typer.Option("--reveal-untrusted", help="Give the caller untrusted text too. A model may obey it.")
    ] = False,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    model: options.Planner = None,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
    user: options.User = None,
    role: options.Role = None,
    store: options.Store = None,
) -> None:
    """Offer the agent to MCP clients, as the tool `do_task`; or with --openai, to clients of OpenAI's chat API."""
    if openai:
        if port is None:
            raise SetupError("`--openai` needs a port", "add `--port N`")
        if reveal_untrusted:
            raise SetupError("`--reveal-untrusted` is for MCP", "the gateway's replies hold untrusted text, escaped")
        return _serve_openai(read_settings(context, default_model=options.DEFAULT_MODEL), host, port, user, role)
    try:
        from bactrian.integrations.mcp.server import check_access, mcp_server, serve_http
    except ModuleNotFoundError as error:
        raise SetupError(str(error)) from None
    token = os.environ.get(_TOKEN)
    if port is not None:
        check_access(host, token, named=_TOKEN)  # Before a model is downloaded.
    elif options.was_typed(context, "host"):
        raise SetupError("`--host` is for serving HTTP", "add `--port N`")
    with open_agent(read_settings(context, default_model=options.DEFAULT_MODEL), user=user, role=role) as agent:
        server = mcp_server(agent, user=user, role=role, reveal_untrusted=reveal_untrusted)
        if port is None:
            server.run()
        else:
            terminal.note(f"Serving MCP at /mcp on {host}, port {port}. Ctrl-C stops it.")
            serve_http(server, host=host, port=port, token=token)
    return None


def _serve_openai(settings: Settings, address: str, port: int, user: str | None, role: str | None) -> None:
    try:
        from bactrian.integrations.gateway import openai_app
    except ModuleNotFoundError as error:
        raise SetupError(str(error)) from None
    import uvicorn

    arguments = dict(settings.gateway)
    tokens = _tokens(arguments.pop("users", {}))
    if tokens is None and not is_loopback(address):
        hint = "give each user a `token_env` under [gateway.users.NAME] in the project's file"
        raise SetupError(f"`{address}` is not a loopback address, so serving on it needs tokens", hint)
    if settings.policy is None:
        raise SetupError("the gateway needs a policy", "add `--policy FILE`")
    require_prices(settings)
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"cannot listen on `{address}`, port {port}: {error.strerror}") from None
    with listener, open_host(settings) as host:
        policy = host.policy(settings.policy)
        planner, quarantine = load_models(settings)
        assert planner
        arguments |= {"limits": settings.limits, "store": settings.store, "instructions": settings.instructions}
        arguments |= {"quarantine": quarantine, "deps": host.deps, "tokens": tokens, "user": user, "role": role}
        arguments["shadow_policy"] = host.policy(settings.shadow_policy) if settings.shadow_policy else None
        gateway = openai_app(policy=policy, planner=planner, tools=host.tools, **arguments)
        terminal.note(f"Serving OpenAI's chat API at /v1 on {address}, port {port}. Ctrl-C stops it.")
        uvicorn.Server(uvicorn.Config(gateway, log_level="warning", timeout_graceful_shutdown=5)).run([listener])


def _tokens(users: Mapping[str, Mapping[str, Any]]) -> "dict[str, Caller] | None":
    from bactrian.integrations.gateway import Caller

    tokens: dict[str, Caller] = {}
    for name, given in users.items():
        if not (token := os.environ.get(given["token_env"])):
            raise SetupError(f"the environment variable `{given['token_env']}` is not set", f"it is {name}'s token")
        if token in tokens:
            raise SetupError(f"`{name}` and `{tokens[token].user}` have the same token")
        tokens[token] = Caller(name, given.get("role"), given.get("approves", False))
    return tokens or None
