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
from bactrian.cli.flags import read_settings
from bactrian.cli.running import AGENT_OPTIONS, attend, command, open_agent, report_run, suggest, under_way
from bactrian.journal.stores import open_store

app = typer.Typer()


@app.command("chat")
def chat(
    context: typer.Context,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="Continue this conversation, or begin one by this name.")
    ] = None,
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
    """Make requests that build on one another, one to a line."""
    settings = read_settings(context, default_model=options.DEFAULT_MODEL)
    display, name = RunDisplay(), conversation or token_hex(4)
    if not name.isprintable():
        raise SetupError("a conversation's name must be printable text")
    earlier = open_store(settings.store).runs(conversation=name, limit=1)
    with open_agent(settings, user=user, role=role, **display.hooks()) as agent:
        terminal.note(f"{'Continuing' if earlier else 'Beginning'} conversation {name}. Ctrl-D leaves it.")
        code = 0
        try:
            for request in _requests():
                with under_way(context, display):
                    try:
                        run = agent.run(request, user=user, role=role, conversation=name)
                    except ValueError as error:
                        raise SetupError(str(error), "give the `--user` who began it") from None
                    run = attend(agent, run)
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
