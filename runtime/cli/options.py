"""The options that commands share. A parameter has the same name in every command, so one table can default it."""

from pathlib import Path
from typing import Annotated

import typer

from bactrian.cli.errors import WANTS_JSON

DEFAULT_MODEL = "local"


def _note_json(context: typer.Context, wanted: bool) -> bool:
    context.meta[WANTS_JSON] = wanted
    return wanted


def was_typed(context: typer.Context, parameter: str) -> bool:
    source = context.get_parameter_source(parameter)
    return source is not None and source.name == "COMMANDLINE"


def store_url(given: str | None) -> str:
    if given is not None:
        return given
    import platformdirs

    return f"sqlite:///{platformdirs.user_data_path('bactrian', appauthor=False) / 'runs.db'}"


PlanFile = Annotated[Path, typer.Argument(metavar="PLAN", help="A plan file, or - for standard input.")]
RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id, or the start of it.")]
Tools = Annotated[
    list[str] | None,
    typer.Option("--tools", metavar="MODULE", help="A Python file or module name. Repeat it for several."),
]
Mcp = Annotated[Path | None, typer.Option("--mcp", metavar="FILE", help="MCP servers, as the usual mcpServers JSON.")]
Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The project's file. By default, ./bactrian.toml.")
]
PolicyFile = Annotated[Path | None, typer.Option("--policy", metavar="FILE", help="The policy for those tools.")]
Planner = Annotated[
    str | None,
    typer.Option("--model", metavar="NAME", help="A server's model, or local, local:<GGUF path>, local:<hub name>."),
]
Quarantine = Annotated[
    str | None,
    typer.Option("--quarantine-model", metavar="NAME", help="The model that reads tool data. By default, --model."),
]
BaseUrl = Annotated[
    str | None,
    typer.Option("--base-url", metavar="URL", help="An OpenAI-compatible server. By default, OPENAI_BASE_URL."),
]
User = Annotated[str | None, typer.Option("--user", metavar="NAME", help="The user for whom the run acts.")]
Role = Annotated[str | None, typer.Option("--role", metavar="NAME", help="The user's role in the policy.")]
Store = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="URL",
        envvar="BACTRIAN_STORE",
        help="A SQLite or PostgreSQL URL. By default, SQLite in your data folder.",
    ),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=VALUE", help="A trusted input. Repeat it for several."),
]
UntrustedInputs = Annotated[
    list[str] | None,
    typer.Option("--untrusted", metavar="NAME=FILE", help="An outsider's text, image or PDF. The file `-` is stdin."),
]
Json = Annotated[bool, typer.Option("--json", callback=_note_json, help="Write one JSON object to standard output.")]
