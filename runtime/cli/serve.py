"""`bactrian serve`: the agent as an MCP server."""

import os
from typing import Annotated

import typer

from bactrian.cli import options, terminal
from bactrian.cli.errors import SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.running import open_agent

app = typer.Typer()

_TOKEN = "BACTRIAN_MCP_TOKEN"  # Not an option, since other users can read a command line.


@app.command("serve")
def serve(
    context: typer.Context,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="Serve streamable HTTP here, not standard input and output."),
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help=f"Where to listen. Any but loopback needs a token in {_TOKEN}.")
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
    """Offer the agent to MCP clients, as the tool `do_task`."""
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
