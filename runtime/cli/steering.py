"""The commands of `runs` that answer a run, carry it on or end it. Only `resume` needs the tools."""

import math
from contextlib import suppress
from typing import Annotated

import typer

from bactrian.cli import options, questions, terminal
from bactrian.cli.display import RunDisplay, warn_of_doubts
from bactrian.cli.errors import EXIT_CODES, SetupError, StillGoing
from bactrian.cli.flags import read_settings
from bactrian.cli.fleet import fleet_of
from bactrian.cli.running import (
    OPTIONS_AGAIN,
    command,
    names_in,
    open_agent,
    report_run,
    show_outcome,
    suggest_next,
    under_way,
)
from bactrian.cli.stored import find_run, open_runs, state_of
from bactrian.grammar.errors import BactrianError
from bactrian.journal import kinds
from bactrian.journal.approvals import Response, as_request, has_expired, leave_answers, open_questions
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from bactrian.journal.sql import SqlStore
from bactrian.journal.storage import OPEN
from bactrian.journal.waiting import wait
from bactrian.policies import built_in
from bactrian.results import ApprovalRequest
from bactrian.runs import lifecycle

app = typer.Typer()

_Request = Annotated[str, typer.Argument(metavar="ID", help="A request's id; or a run's, for whatever it waits on.")]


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
    """Allow the call that a run waits on."""
    runs = open_runs(context)
    journal, request = _waiting(runs, name)
    if request.schema is not None:
        hint = f"answer it with `{command(context, f'runs answer {request.id} VALUE')}`"
        raise SetupError("the run waits on a question, which cannot be approved", hint)
    if done and not request.in_doubt:
        raise SetupError("this call has not begun, so it cannot be `--done`")
    if vouch is not None and request.in_doubt:
        raise SetupError("a call in doubt has been judged already, so it takes no `--vouch`")
    answer: Response = "done" if done else True if vouch is None else questions.typed_vouch(request, vouch)
    questions.show_request(request)
    if answer is True and terminal.is_interactive():
        answer = questions.decide(request)
    elif answer is True and request.in_doubt and "-" not in name:
        hint = f"add `--done` if it happened; to make it again, approve `{request.id}`"
        raise SetupError("approving a call in doubt may repeat its effect", hint)
    if answer is False:
        terminal.write("Not approved. The run still waits.", err=True)
        raise typer.Exit(EXIT_CODES["paused"])
    _answer(context, journal, request, answer)


@app.command("answer")
def answer_question(
    context: typer.Context,
    name: _Request,
    value: Annotated[
        str | None,
        typer.Argument(metavar="[VALUE]", help="Text, a number, yes or no, a choice, or JSON: what it asks for."),
    ] = None,
    config: options.Config = None,
    store: options.Store = None,
) -> None:
    """Answer the question that a run waits on.

    At a terminal, leave out VALUE to be asked. Put `--` before a value that begins with `-`.
    """
    journal, request = _waiting(open_runs(context), name)
    if request.schema is None:
        raise SetupError("the run waits on a call, not on a question", "use `runs approve` or `runs deny`")
    questions.show_request(request)
    if value is None and not terminal.is_interactive():
        raise SetupError("the answer is missing", f"add {questions.wanted(request)} after the id")
    answer = questions.take_answer(request) if value is None else questions.typed_answer(request, value)
    if answer is None:
        terminal.write("Not answered. The run still waits.", err=True)
        raise typer.Exit(EXIT_CODES["paused"])
    _answer(context, journal, request, answer)


@app.command("deny")
def deny_call(
    context: typer.Context, name: _Request, config: options.Config = None, store: options.Store = None
) -> None:
    """Refuse the call or the question that a run waits on."""
    runs = open_runs(context)
    journal, request = _waiting(runs, name, expired_too=True)
    questions.show_request(request)
    _answer(context, journal, request, False)


def _waiting(runs: SqlStore, name: str, *, expired_too: bool = False) -> tuple[Journal, ApprovalRequest]:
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
    return journal, request


def _answer(context: typer.Context, journal: Journal, request: ApprovalRequest, answer: Response) -> None:
    fleet = fleet_of(context, journal)
    # The run is claimed only now, so that it is not held while a person thinks.
    written = leave_answers(journal.store, journal.run_id, {request.id: answer})
    if not written:
        raise SetupError(f"the request `{request.id}` was answered meanwhile")
    RunDisplay().show(written[-1])
    if fleet:
        fleet.resume(journal.run_id)
    suggest_next(context, journal, "To end the run" if answer is False else "To carry on")


@app.command("resume")
def resume_run(
    context: typer.Context,
    name: options.RunId,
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

    It needs the tools, the policy and the models again, unless a fleet's worker is to do it.
    """
    runs = open_runs(context)
    journal = Journal.read(runs, find_run(runs, name).id)
    display = RunDisplay(earlier=journal.events)
    if journal.ended:
        terminal.note("This run had ended already; nothing was run.")
        raise typer.Exit(report_run(context, stored_run(journal), display, as_json=as_json))
    if fleet := fleet_of(context, journal):
        fleet.resume(journal.run_id)
        raise typer.Exit(show_outcome(context, wait(runs, journal.run_id), display, as_json=as_json))
    plans = journal.every(kinds.PLAN)
    settings = read_settings(context)
    if not (settings.model or settings.quarantine_model) and _needs_model(journal):
        raise SetupError("this run needs a model to go on", "add `--model NAME`")
    # Whoever asked to review the first plan wants to see the later ones too.
    review = any(plan.details["needs_review"] for plan in plans)
    if not (journal.first.values["request"] or _needs_model(journal)):
        settings = settings.without_models()
    with open_agent(settings, **display.hooks(review=review, as_json=as_json)) as agent, under_way(context, display):
        run = agent.resume(journal.run_id)
    if run.error and display.run_id is None:  # Nothing was written, so the run was not taken up.
        raise SetupError(run.error.message, f"the run is unchanged; resume it {OPTIONS_AGAIN}")
    raise typer.Exit(report_run(context, run, display, as_json=as_json))


def _needs_model(journal: Journal) -> bool:
    """Without one, such a run would fail for good."""
    given = journal.first.values
    sources = [given["plan"], *(event.values["source"] for event in journal.every(kinds.PLAN))]
    rows = (row for source in sources if source for row in built_in.named_in(names_in(source)))
    # Unless a name is reserved, it may be a tool's or a variable's.
    granted = set(journal.header.get("granted", ())) - set(journal.header.get("tools", ()))
    return not any(sources) or any(row.needs_model and (row.is_reserved or row.name in granted) for row in rows)


@app.command("wait")
def wait_for_run(
    context: typer.Context,
    name: options.RunId,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Give up after so long.")] = None,
    config: options.Config = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Wait until a run ends or needs a person, and show its outcome."""
    if timeout is not None and math.isnan(timeout):
        raise SetupError("`--timeout` takes a number of seconds")
    runs = open_runs(context)
    try:
        run = wait(runs, find_run(runs, name).id, timeout)
    except TimeoutError as error:
        raise StillGoing(str(error)) from None
    raise typer.Exit(show_outcome(context, run, RunDisplay(), as_json=as_json))


@app.command("cancel")
def cancel_run(
    context: typer.Context, name: options.RunId, config: options.Config = None, store: options.Store = None
) -> None:
    """End a run before its next call."""
    runs = open_runs(context)
    info = find_run(runs, name)
    if info.status not in OPEN:
        raise SetupError(f"the run `{info.id}` has ended already: its status is `{info.status}`")
    if run := lifecycle.cancel(runs, info.id):
        terminal.write(f"Run {info.id} is cancelled.")
        warn_of_doubts(run)
    else:
        terminal.write(f"Run {info.id} is under way, and will stop before its next call.")
    with suppress(BactrianError):  # It can make no further call. Waking it only lets Temporal forget it sooner.
        if fleet := fleet_of(context, Journal.read(runs, info.id)):
            fleet.resume(info.id)
