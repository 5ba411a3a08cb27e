"""`submit` and `worker`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bactrian.cli import documents, options, terminal
from bactrian.cli.errors import SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.inputs import read_inputs
from bactrian.cli.loading import read_plan
from bactrian.cli.running import command, open_agent, suggest
from bactrian.cli.settings import Settings
from bactrian.journal.journal import Journal

if TYPE_CHECKING:
    from collections.abc import Coroutine

    from bactrian.integrations.fleet import Fleet

app = typer.Typer()


@app.command("submit")
def submit(
    context: typer.Context,
    request: Annotated[str | None, typer.Argument(metavar="[REQUEST]", help="What to do, in words.")] = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="A plan file, in place of a request.")] = None,
    inputs: options.Inputs = None,
    untrusted: options.UntrustedInputs = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Make it a turn of this conversation.")] = None,
    key: Annotated[str | None, typer.Option(metavar="TEXT", help="The same key always names the same run.")] = None,
    config: options.Config = None,
    user: options.User = None,
    role: options.Role = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Queue a run for a fleet's workers, and print its id."""
    source = None if plan is None else read_plan(plan)
    given = read_inputs(inputs, untrusted, source or "")
    try:
        run_id = _open_fleet(read_settings(context)).submit(
            request, plan=source, inputs=given, user=user, role=role, conversation=conversation, key=key
        )
    except ValueError as error:
        raise SetupError(str(error)) from None
    if as_json:
        documents.write(id=run_id)
    else:
        terminal.write(run_id)
        if terminal.is_interactive():
            suggest("To see how it ends", command(context, f"runs wait {run_id}"))


@app.command("worker")
def work(
    context: typer.Context,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    model: options.Planner = None,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
    store: options.Store = None,
) -> None:
    """Carry on the runs of a fleet's queue, until stopped."""
    import asyncio

    settings = read_settings(context)
    fleet = _open_fleet(settings)
    sizing = {name: value for name, value in settings.fleet.items() if name == "concurrency"}
    terminal.show_log("bactrian.fleet")
    if settings.model is None:
        terminal.note("This worker has no model, so it can run plans but not requests.")
    with open_agent(settings) as agent:
        asyncio.run(_until_signalled(fleet.serve(agent, **sizing)))


async def _until_signalled(serving: "Coroutine[Any, Any, None]") -> None:
    import asyncio

    task, stops = asyncio.create_task(serving), (signal.SIGINT, signal.SIGTERM)

    def stop(*arguments: object) -> None:
        for number in stops:  # A second signal does not wait for the calls under way.
            signal.signal(number, signal.SIG_DFL)
        task.get_loop().call_soon_threadsafe(task.cancel)

    for number in stops:
        signal.signal(number, stop)
    with suppress(asyncio.CancelledError):
        await task


def fleet_of(context: typer.Context, journal: Journal) -> "Fleet | None":
    """The fleet that a run was submitted to, if any."""
    return None if journal.queue is None else _open_fleet(read_settings(context), queue=journal.queue)


def _open_fleet(settings: Settings, **overrides: str) -> "Fleet":
    try:
        from bactrian.integrations.fleet import Fleet
    except ModuleNotFoundError as error:
        raise SetupError(str(error)) from None
    place = {name: value for name, value in settings.fleet.items() if name != "concurrency"}
    return Fleet(store=options.store_url(settings.store), **place | overrides)
