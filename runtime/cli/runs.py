"""`runs`: look at stored runs, answer them, carry them on, and audit them. Only `resume` needs the tools."""

import json
import math
import shutil
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from bactrian.approvals import Answer, as_request, has_expired, open_questions, record_answers
from bactrian.cli import audit, documents, options, questions, terminal
from bactrian.cli.display import RunDisplay, count, spending, toned
from bactrian.cli.errors import EXIT_CODES, SetupError
from bactrian.cli.running import command, names_in, open_agent, report_run, suggest, suggest_answers, under_way
from bactrian.cli.settings import read_settings
from bactrian.cli.stored import every_run, find_run, open_runs, state_of, summary
from bactrian.journal.journal import Interrupted, Journal
from bactrian.journal.records import stored_run
from bactrian.journal.stores import OPEN, Busy, Store
from bactrian.results import ApprovalRequest, Run
from bactrian.runner import end_cancelled
from bactrian.toolbox import BUILT_IN

app = typer.Typer(name="runs", help="Look at, answer, resume and audit stored runs.", no_args_is_help=True)

_Run = Annotated[str, typer.Argument(metavar="ID", help="A run's id, or the start of it.")]
_Request = Annotated[str, typer.Argument(metavar="ID", help="A request's id; or a run's, for whatever it waits on.")]
_OPTIONS_AGAIN = "with the tools, policy and models that it began with"
_LONGEST_AGE_DAYS = 100 * 365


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
    found = [run for run in every_run(runs) if not waiting or run.status in OPEN]
    rows = [summary(runs, run) for run in found[:limit]]
    if as_json:
        documents.write(runs=rows)
        return
    for row in rows:
        words = " ".join((row["request"] or row["plan"] or "").split())
        words = f"[{row['conversation']}] {words}" if row["conversation"] else words
        room = max(shutil.get_terminal_size().columns - 49, 20)
        words = words if len(words) <= room else f"{words[: room - 3]}..."
        terminal.write(f"{row['id']}  ", toned(row["status"], 13), (f"{_local(row['updated'])}  ", "faint"), words)
    if not found or len(found) > limit:
        terminal.note(f"{len(found) - limit:,} more; `--limit N` shows them." if found else "No runs.")


@app.command("show")
def show_run(
    context: typer.Context,
    name: _Run,
    config: options.Config = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Show a run's plans, calls and output, and what it waits for."""
    runs = open_runs(context)
    info = find_run(runs, name)
    journal = Journal.read(runs, info.id)
    run, state, given = stored_run(journal), state_of(info, journal), journal.events[0].values
    if as_json:
        documents.write(**summary(runs, info) | documents.run(run) | {"status": state})
        return
    about = {"begun": _local(info.created), "for": given["user"], "in conversation": info.conversation}
    terminal.write((f"Run {run.id}", "strong"), *(f", {words} {value}" for words, value in about.items() if value))
    if given["request"]:
        terminal.write(("Request", "strong"))
        terminal.quote(given["request"])
    display = RunDisplay(err=False)
    for event in journal.events:
        display.show(event, live=False)
    if run.output:
        terminal.write(("Output", "strong"))
        terminal.quote(run.output)
    terminal.show_diagnostics([run.error] if run.error else [], err=False)
    for request in run.pending:
        questions.show_request(request, err=False)
    if not run.pending and state != "running":
        _warn_of_doubts(run)
    is_counted = info.status != "running"  # Usage is written down at a pause and at the end.
    terminal.write(toned(state), (f" after {spending(run.usage)}" if is_counted else "", "faint"))
    if state != "running" and not journal.ended:
        suggest_answers(context, run)
        suggest(f"To carry on, {_OPTIONS_AGAIN}", command(context, f"runs resume {run.id}"))


@app.command("report")
def write_report(
    context: typer.Context,
    name: _Run,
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


@app.command("approve")
def approve_call(
    context: typer.Context,
    name: _Request,
    vouch: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Also trust this value of the call for the rest of the run.")
    ] = None,
    done: Annotated[bool, typer.Option("--done", help="Say that a call in doubt did happen.")] = False,
    config: options.Config = None,
    store: options.Store = None,
) -> None:
    """Allow the call that a run waits on. `resume` then makes it."""
    runs = open_runs(context)
    run_id, request = _waiting(runs, name)
    if done and not request.in_doubt:
        raise SetupError("this call has not begun, so it cannot be `--done`")
    if vouch is not None and request.in_doubt:
        raise SetupError("a call in doubt has been judged already, so it takes no `--vouch`")
    answer: Answer = "done" if done else True if vouch is None else questions.typed_vouch(request, vouch)
    questions.show_request(request)
    if answer is True and terminal.is_interactive():
        answer = questions.decide(request)
    elif answer is True and request.in_doubt and "-" not in name:
        hint = f"add `--done` if it happened; to make it again, approve `{request.id}`"
        raise SetupError("approving a call in doubt may repeat its effect", hint)
    if answer is False:
        terminal.write("Not approved. The run still waits.", err=True)
        raise typer.Exit(EXIT_CODES["paused"])
    _answer(context, runs, run_id, request, answer)


@app.command("deny")
def deny_call(
    context: typer.Context, name: _Request, config: options.Config = None, store: options.Store = None
) -> None:
    """Refuse the call that a run waits on."""
    runs = open_runs(context)
    run_id, request = _waiting(runs, name, expired_too=True)
    questions.show_request(request)
    _answer(context, runs, run_id, request, False)


def _waiting(runs: Store, name: str, *, expired_too: bool = False) -> tuple[str, ApprovalRequest]:
    info = find_run(runs, name)
    journal = Journal.read(runs, info.id)
    question = next(iter(open_questions(journal)), None)
    if question is None:
        raise SetupError(f"the run `{info.id}` waits for no answer: its status is `{state_of(info, journal)}`")
    request, key = as_request(question), name.partition("-")[2]
    if key and name != info.id and key != question.key:
        raise SetupError(f"the run does not wait on `{name}`, but on `{request.id}`", "see it with `runs show`")
    if has_expired(question) and not expired_too:
        raise SetupError(f"the request `{request.id}` has expired", "`runs resume` or `runs cancel` ends its run")
    return info.id, request


def _answer(context: typer.Context, runs: Store, run_id: str, request: ApprovalRequest, answer: Answer) -> None:
    # The run is claimed only now, so that it is not held while a person thinks.
    with Journal.claim(runs, run_id) as journal:
        if [as_request(question).id for question in open_questions(journal)] != [request.id]:
            raise SetupError(f"the request `{request.id}` was answered meanwhile")
        try:
            record_answers(journal, {request.id: answer})
        except Interrupted as interruption:
            raise interruption.cause from None
    RunDisplay().show(journal.events[-1])
    purpose = "To end the run" if answer is False else "To carry on"
    suggest(f"{purpose}, {_OPTIONS_AGAIN}", command(context, f"runs resume {run_id}"))


@app.command("resume")
def resume_run(
    context: typer.Context,
    name: _Run,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    model: options.Planner = None,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Carry on a run that paused or was interrupted.

    It needs the tools, the policy and the models again.
    """
    runs, display = open_runs(context), RunDisplay()
    journal = Journal.read(runs, find_run(runs, name).id)
    if journal.ended:
        terminal.note("This run had ended already; nothing was run.")
        raise typer.Exit(report_run(context, stored_run(journal), display, as_json=as_json))
    plans = [event for event in journal.events if event.kind == "plan"]
    settings = read_settings(context)
    if not (settings.model or settings.quarantine_model) and _needs_model(journal):
        raise SetupError("this run needs a model to go on", "add `--model NAME`")
    # Whoever asked to review the first plan wants to see the later ones too.
    review = any(plan.details["needs_review"] for plan in plans)
    if not (journal.events[0].values["request"] or _needs_model(journal)):
        settings = settings.without_models()
    with open_agent(settings, **display.hooks(review=review)) as agent, under_way(context, display):
        run = agent.resume(journal.run_id)
    if run.error and display.run_id is None:  # Nothing was written, so the run was not taken up.
        raise SetupError(run.error.message, f"the run is unchanged; resume it {_OPTIONS_AGAIN}")
    raise typer.Exit(report_run(context, run, display, as_json=as_json))


def _needs_model(journal: Journal) -> bool:
    """Without one, such a run would fail for good."""
    given = journal.events[0].values
    sources = [given["plan"], *(event.values["source"] for event in journal.events if event.kind == "plan")]
    return not any(sources) or any(not names_in(source).isdisjoint(BUILT_IN) for source in sources if source)


@app.command("cancel")
def cancel_run(context: typer.Context, name: _Run, config: options.Config = None, store: options.Store = None) -> None:
    """End a run before its next call."""
    runs = open_runs(context)
    info = find_run(runs, name)
    if info.status not in OPEN:
        raise SetupError(f"the run `{info.id}` has ended already: its status is `{info.status}`")
    runs.cancel(info.id)
    try:
        run = end_cancelled(runs, info.id)
    except Busy:
        terminal.write(f"Run {info.id} is under way, and will stop before its next call.")
        return
    terminal.write(f"Run {info.id} is cancelled.")
    _warn_of_doubts(run)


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
    terminal.write(f"Deleted {count(open_runs(context).prune(before.isoformat(timespec='microseconds')), 'run')}.")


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
    chosen = [find_run(runs, name) for name in names] if names else reversed(every_run(runs))
    for run_id in dict.fromkeys(run.id for run in chosen):
        for event in Journal.read(runs, run_id).events:
            typer.echo(json.dumps(event.export(values=values)))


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
        findings = [audit.verify_stored(runs, run.id) for run in every_run(runs)]
    elif name.isalnum() and not Path(name).is_file():
        findings = [audit.verify_stored(runs, find_run(runs, name).id)]
    else:
        findings = list(audit.verify_export(runs, Path(name)))
    damaged = sum(not finding.ok for finding in findings)
    if as_json:
        documents.write(ok=not damaged, runs=[*map(asdict, findings)])
    else:
        for finding in findings:
            terminal.write(
                f"{finding.id}  ", ("ok", "good") if finding.ok else toned("damaged"), f"  {finding.message}"
            )
        terminal.write(f"{count(len(findings), 'run')} checked, {damaged} damaged")
    raise typer.Exit(EXIT_CODES["failed"] if damaged else 0)


def _warn_of_doubts(run: Run) -> None:
    for call in run.calls:
        if call.outcome == "in doubt":
            terminal.write(toned("in doubt"), f": `{call.tool}` (line {call.line}) began, and may have taken effect")


def _local(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"
