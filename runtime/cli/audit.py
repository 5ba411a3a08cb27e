"""The commands of `runs` that export, verify and prune the record."""

import json
import math
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from bactrian.cli import documents, options, terminal
from bactrian.cli.display import toned
from bactrian.cli.errors import EXIT_CODES, MISTAKE, SetupError
from bactrian.cli.stored import find_run, open_runs
from bactrian.cli.verification import verify_export, verify_stored
from bactrian.grammar.diagnostics import Diagnostic, counted
from bactrian.journal.errors import StoreError, Unreachable
from bactrian.journal.journal import Journal

app = typer.Typer()

_LONGEST_AGE_DAYS = 100 * 365


@app.command("prune")
def prune_runs(
    context: typer.Context,
    older_than: Annotated[float, typer.Option(metavar="DAYS", min=0, help="Those that ended longer ago than this.")],
    config: options.Config = None,
    store: options.Store = None,
) -> None:
    """Delete old runs that have ended."""
    if math.isnan(older_than):
        raise SetupError("`--older-than` takes a number of days")
    before = datetime.now(UTC) - timedelta(days=min(older_than, _LONGEST_AGE_DAYS))
    terminal.write(f"Deleted {counted(open_runs(context).prune(before.isoformat(timespec='microseconds')), 'run')}.")


@app.command("export")
def export_runs(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="By default, every run.")] = None,
    values: Annotated[bool, typer.Option("--values", help="Include requests, arguments and results.")] = False,
    config: options.Config = None,
    store: options.Store = None,
) -> None:
    """Write the events of runs to standard output, as JSON Lines."""
    runs = open_runs(context)
    chosen = [find_run(runs, name) for name in names] if names else reversed(runs.runs(limit=None))
    problems = []
    for run_id in dict.fromkeys(run.id for run in chosen):
        try:
            for event in Journal.read(runs, run_id).events:
                typer.echo(json.dumps(event.export(values=values)))
        except Unreachable:
            raise
        except StoreError as error:  # The other runs are still worth having.
            problems.append(Diagnostic(message=str(error)))
    if problems:
        terminal.show_diagnostics(problems)
        raise typer.Exit(MISTAKE)


@app.command("verify")
def verify_runs(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="[ID|FILE]", help="A run, or an exported file. By default, every run.")
    ] = None,
    config: options.Config = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Check that no event was changed or removed."""
    runs = open_runs(context)
    if name is None:
        findings = [verify_stored(runs, run.id) for run in runs.runs(limit=None)]
    elif name.isalnum() and not Path(name).is_file():
        findings = [verify_stored(runs, name if runs.runs(ids=[name]) else find_run(runs, name).id)]
    else:
        findings = list(verify_export(runs, Path(name)))
    damaged = sum(not finding.ok for finding in findings)
    if as_json:
        documents.write(ok=not damaged, runs=[*map(asdict, findings)])
    else:
        for finding in findings:
            terminal.write(
                f"{finding.id}  ", ("ok", "good") if finding.ok else toned("damaged"), f"  {finding.message}"
            )
        terminal.write(f"{counted(len(findings), 'run')} checked, {damaged} damaged")
    raise typer.Exit(EXIT_CODES["failed"] if damaged else 0)
