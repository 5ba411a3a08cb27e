"""`chat`."""

import shlex
import sys
from collections.abc import Iterator
from secrets import token_hex
from typing import Annotated

import typer

from bactrian.cli import options, terminal
from bactrian.cli.display import RunDisplay
from bactrian.cli.errors import SetupError
from bactrian.cli.loading import load_host
from bactrian.cli.running import AGENT_OPTIONS, build_agent, command, report_run, suggest, under_way
from bactrian.journal.stores import open_store

app = typer.Typer()


@app.command("chat")
def chat(
    context: typer.Context,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="Continue this conversation, or begin one by this name.")
    ] = None,
    tools: options.Tools = None,
    policy: options.PolicyFile = None,
    model: options.Planner = options.DEFAULT_MODEL,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
    user: options.User = None,
    role: options.Role = None,
    store: options.Store = None,
) -> None:
    """Make requests that build on one another, one to a line."""
    url, display, name = options.store_url(store), RunDisplay(), conversation or token_hex(4)
    earlier = open_store(url).runs(conversation=name, limit=1)
    agent = build_agent(load_host(tools), policy, display, user, role, (model, quarantine_model, base_url), url)
    terminal.note(f"{'Continuing' if earlier else 'Beginning'} conversation {name}. Ctrl-D leaves it.")
    code = 0
    try:
        for request in _requests():
            with under_way(context, display):
                try:
                    run = agent.run(request, user=user, role=role, conversation=name)
                except ValueError as error:
                    raise SetupError(str(error), "give the `--user` who began it") from None
            code = report_run(context, run, display)
    finally:
        if display.run_id:
            again = command(context, f"chat --conversation {shlex.quote(name)}", (*AGENT_OPTIONS, "user", "role"))
            suggest("To continue this conversation", again)
    raise typer.Exit(code)


def _requests() -> Iterator[str]:
    while line := terminal.read_line("\nyou>") if terminal.is_interactive() else sys.stdin.readline():
        if line.strip():
            yield line.strip()
