"""The `bactrian` command. Each group of commands is a module here with an `app` of its own.

Only the invoked command's module is imported, and it loads rich, the store and model SDKs only where it uses them.
"""

import atexit
import gc
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from bactrian.cli.errors import mistakes_reported

_MODULES = {
    "init": "init",
    "run": "plans",
    "chat": "chat",
    "serve": "serve",
    "exec": "plans",
    "check": "plans",
    "runs": "runs",
    "labels": "labels",
    "submit": "fleet",
    "worker": "fleet",
    "policy": "policy",
    "pin": "pin",
    "fuzz": "fuzz",
    "bench": "bench",
    "demo": "demo",
}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # A mistyped name loads them all, so that the nearest can be suggested.
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            self.commands[name] = _command(name)
        return self.commands.get(cmd_name)

    def invoke(self, ctx: Any) -> Any:
        with mistakes_reported(ctx):
            return super().invoke(ctx)


@cache
def _command(name: str) -> Any:
    """A module's `app` holds commands, or is itself a command, with subcommands, if it has a name."""
    holder = typer.Typer(rich_markup_mode=None)
    found: typer.Typer = import_module(f"{__name__}.{_MODULES[name]}").app
    if found.info.name == name:
        holder.add_typer(found)
    else:  # Building a command takes time, so its neighbours are left out.
        holder.registered_commands = [command for command in found.registered_commands if command.name == name]
    return typer.main.get_group(holder).commands[name]


app = typer.Typer(
    name="bactrian",
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
    # Start-up makes many objects and no garbage, and at exit there is no need to look for any.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="bactrian")
