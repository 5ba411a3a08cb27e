"""The `bactrian` command. Each group of commands is a module here with an `app` of its own.

Every command pays for every import, so these modules load rich, the demo and model SDKs only where they use them.
"""

from typing import Annotated

import typer

from bactrian.cli import bench, demo, fuzz, plans, policy
from bactrian.cli.errors import CommandGroup

app = typer.Typer(
    name="bactrian",
    cls=CommandGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(plans.app)
app.add_typer(fuzz.app)
app.add_typer(demo.app)
app.add_typer(policy.app, name="policy")
app.add_typer(bench.app, name="bench")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"bactrian {version('bactrian')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Run tool-using LLM agents that the text their tools return cannot take over."""


def main() -> None:
    app(prog_name="bactrian")
