"""`runs`, and those of its commands that only look at stored runs."""

import shutil
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from bactrian.cli import audit, batches, documents, options, rollout, steering, terminal
from bactrian.cli.display import RunDisplay, spending, toned, warn_of_doubts
from bactrian.cli.errors import SetupError
from bactrian.cli.running import suggest_answers, suggest_next
from bactrian.cli.stored import find_run, open_runs, state_of, summary
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from bactrian.journal.store_protocol import QUEUED, RUNNING

app = typer.Typer(name="runs", help="Look at, answer, resume and audit stored runs.", no_args_is_help=True)
app.add_typer(steering.app)
app.add_typer(audit.app)
app.command("rules")(rollout.rank_rules)
app.command("shadow")(rollout.list_shadowed)

_MOST_LISTED = 10**9


@app.command("list")
def list_runs(
    context: typer.Context,
    waiting: Annotated[bool, typer.Option("--open", help="Only those that have not ended.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="At most so many.")] = 20,
    config: options.Config = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """List runs, the most recently active first."""
    runs = open_runs(context)
    found = runs.runs(limit=min(limit, _MOST_LISTED) + 1, only_open=waiting)
    rows = [summary(runs, run) for run in found[:limit]]
    if as_json:
        documents.write(runs=rows)
        return
    for row in rows:
        words = " ".join((row["request"] or row["plan"] or "").split())
        words = f"[{row['conversation']}] {words}" if row["conversation"] else words
        words = _fitted(words, 49)
        terminal.write(f"{row['id']}  ", toned(row["status"], 13), (f"{_local(row['updated'])}  ", "faint"), words)
        if len(row["pending"]) > 1:
            terminal.write((f"    {len(row['pending'])} calls have no answer yet", "doubt"))
        for request in row["pending"]:
            if request["schema"] is not None:
                asks = ("    asks, in UNTRUSTED words: ", "bad") if request["untrusted"] else ("    asks: ", "doubt")
                terminal.write(asks, _fitted(repr(request["arguments"]["question"]), len(asks[0]) + 1))
    if not found or len(found) > limit:
        terminal.note("There are more; `--limit N` shows them." if found else "No runs.")


@app.command("show")
def show_run(
    context: typer.Context,
    name: options.RunId,
    config: options.Config = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Show a run's plans, calls and output, and what it waits for."""
    runs = open_runs(context)
    info = find_run(runs, name)
    journal = Journal.read(runs, info.id)
    run, state, given = stored_run(journal), state_of(info, journal), journal.first.values
    shadowed = rollout.shadowed(journal)
    if as_json:
        documents.write(**summary(runs, info) | documents.run(run) | {"status": state, "shadow": shadowed})
        return
    about = {"begun": _local(info.created), "for": given["user"], "in conversation": info.conversation}
    terminal.write((f"Run {run.id}", "strong"), *(f", {words} {value}" for words, value in about.items() if value))
    if given["request"]:
        terminal.write(("Request", "strong"))
        terminal.quote(given["request"])
    display = RunDisplay(err=False)
    for event in journal.events:
        display.show(event, live=False)
    if journal.ended:
        display.show_unmade()
    else:
        display.show_answered_ahead()
    if shadowed:
        terminal.write(("Shadow policy", "strong"))
        rollout.show_comparisons(shadowed)
    if run.output:
        terminal.write(("Output", "strong"))
        terminal.quote(run.output)
    terminal.show_diagnostics([run.error] if run.error else [], err=False)
    batches.show_requests(run.pending, err=False)
    if not run.pending and state != RUNNING:
        warn_of_doubts(run)
    is_counted = info.status not in (QUEUED, RUNNING)  # Usage is written down at a pause and at the end.
    terminal.write(toned(state), (f" after {spending(run.usage)}" if is_counted else "", "faint"))
    if state != RUNNING and not journal.ended:
        suggest_answers(context, run)
        suggest_next(context, journal)


@app.command("report")
def write_report(
    context: typer.Context,
    name: options.RunId,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, run-ID.html here.")] = None,
    config: options.Config = None,
    store: options.Store = None,
) -> None:
    """Write one HTML page that shows a run's plan, data flow and decisions."""
    from bactrian.report import render_report

    runs = open_runs(context)
    journal = Journal.read(runs, find_run(runs, name).id)
    path = output or Path(f"run-{journal.run_id}.html")
    _write_privately(path, render_report(journal))
    terminal.write(f"Wrote {path}.")


def _write_privately(path: Path, text: str) -> None:
    """A new file takes the place of any old one, which others may be allowed to read or may have open."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise SetupError(f"cannot write {path}: it is not an ordinary file")
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".report-") as scratch:
            draft = Path(scratch, "draft")
            draft.touch(mode=0o600)
            draft.write_text(text, "utf-8", errors="backslashreplace")
            draft.replace(path)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {str(error.strerror).lower()}") from None


def _fitted(text: str, taken: int) -> str:
    room = max(shutil.get_terminal_size().columns - taken, 20)
    return text if len(text) <= room else f"{text[: room - 3]}..."


def _local(moment: str) -> str:
    """A damaged run may have no time."""
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}" if moment else "????-??-?? ??:??"
