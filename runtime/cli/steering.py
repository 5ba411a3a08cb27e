"""The commands of `runs` that answer a run, carry it on or end it. Only `resume` needs the tools."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from bactrian.cli import batches, options, questions, terminal
from bactrian.cli.display import RunDisplay, warn_of_doubts
from bactrian.cli.errors import EXIT_CODES, SetupError, StillGoing
from bactrian.cli.flags import read_settings
from bactrian.cli.fleet import fleet_of
from bactrian.cli.running import (
    OPTIONS_AGAIN,
    attend,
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
from bactrian.journal.approvals import (
    as_request,
    current_question,
    has_expired,
    leave_answers,
    open_questions,
    request_id,
)
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from bactrian.journal.responses import Amend, Refuse, Response, signed
from bactrian.journal.store_protocol import OPEN
from bactrian.journal.waiting import wait
from bactrian.policies import built_in
from bactrian.results import ApprovalRequest, Run
from bactrian.runs import lifecycle

if TYPE_CHECKING:
    from bactrian.journal.sql import SqlStore

app = typer.Typer()

_Request = Annotated[str, typer.Argument(metavar="ID", help="A request's id; or a run's, for whatever it waits on.")]
_RESULT_HINT = "the program that runs the tool gives it; `runs deny` stops the run"
_By = Annotated[str | None, typer.Option(metavar="NAME", help="Who answers. By default, your login name.")]


@app.command("approve")
def approve_call(
    context: typer.Context,
    name: _Request,
    vouch: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Also trust this value of the call for the rest of the run.")
    ] = None,
    done: Annotated[bool, typer.Option("--done", help="Say that a call in doubt did happen.")] = False,
    every: Annotated[bool, typer.Option("--all", help="Allow every call that has no answer yet.")] = False,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Allow it with this argument changed.")
    ] = None,
    by: _By = None,
    config: options.Config = None,
    store: options.Store = None,
) -> None:
    """Allow a call that a run waits on, or all of them."""
    if every and (done or vouch is not None):
        raise SetupError("`--done` and `--vouch` are about one call, so they do not go with `--all`")
    if changes and (every or done or vouch is not None):
        raise SetupError("`--set` does not go with `--all`, `--done` or `--vouch`")
    journal, request = _waiting(open_runs(context), name, ahead_too=every)
    if request.wants_result:
        raise SetupError(f"the run waits on the result of `{request.tool}`, which cannot be approved", _RESULT_HINT)
    if request.schema is not None:
        hint = f"answer it with `{command(context, f'runs answer {request.id} VALUE')}`"
        raise SetupError("the run waits on a question, which cannot be approved", hint)
    if every:
        _approve_all(context, journal, by)
        return
    if done and not request.in_doubt:
        raise SetupError("this call has not begun, so it cannot be `--done`")
    if vouch is not None and request.in_doubt:
        raise SetupError("a call in doubt has been judged already, so it takes no `--vouch`")
    answer: Response = "done" if done else True if vouch is None else questions.typed_vouch(request, vouch)
    if changes:
        answer = questions.typed_amendment(request, changes)
    questions.show_request(
        replace(request, arguments={**request.arguments, **answer.changes}) if isinstance(answer, Amend) else request
    )
    if answer is True and terminal.is_interactive():
        answer = questions.decide(request)
    elif answer is True and request.in_doubt and "-" not in name:
        hint = f"add `--done` if it happened; to make it again, approve `{request.id}`"
        raise SetupError("approving a call in doubt may repeat its effect", hint)
    if answer is False:
        _leave_waiting("Not approved.")
    _answer(context, journal, {request.id: answer}, by)


def _approve_all(context: typer.Context, journal: Journal, by: str | None) -> None:
    """Only those that are shown here, whatever the run has come to ask meanwhile."""
    requests = [as_request(question) for question in open_questions(journal)]
    if doubt := next((request for request in requests if request.in_doubt), None):
        raise SetupError("`--all` does not cover a call in doubt", f"answer `{doubt.id}` on its own first")
    batches.show_requests(requests)
    question = f"Allow all {len(requests)} calls?" if requests[1:] else "Allow this call?"
    if terminal.is_interactive() and not terminal.confirm(question):
        _leave_waiting("Not approved.")
    _answer(context, journal, {request.id: True for request in requests}, by)


def _leave_waiting(remark: str) -> NoReturn:
    terminal.write(f"{remark} The run still waits.", err=True)
    raise typer.Exit(EXIT_CODES["paused"])


@app.command("answer")
def answer_question(
    context: typer.Context,
    name: _Request,
    value: Annotated[
        str | None,
        typer.Argument(metavar="[VALUE]", help="Text, a number, yes or no, a choice, or JSON: what it asks for."),
    ] = None,
    by: _By = None,
    config: options.Config = None,
    store: options.Store = None,
) -> None:
    """Answer the question that a run waits on.

    At a terminal, leave out VALUE to be asked. Put `--` before a value that begins with `-`.
    """
    journal, request = _waiting(open_runs(context), name)
    if request.wants_result:
        raise SetupError(f"the run waits on the result of `{request.tool}`, not on a question", _RESULT_HINT)
    if request.schema is None:
        raise SetupError("the run waits on a call, not on a question", "use `runs approve` or `runs deny`")
    questions.show_request(request)
    if value is None and not terminal.is_interactive():
        raise SetupError("the answer is missing", f"add {questions.wanted(request)} after the id")
    answer = questions.take_answer(request) if value is None else questions.typed_answer(request, value)
    if answer is None:
        _leave_waiting("Not answered.")
    _answer(context, journal, {request.id: answer}, by)


@app.command("deny")
def deny_call(
    context: typer.Context,
    name: _Request,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. No planner is told it.")] = "",
    by: _By = None,
    config: options.Config = None,
    store: options.Store = None,
) -> None:
    """Refuse the call or the question that a run waits on."""
    runs = open_runs(context)
    journal, request = _waiting(runs, name, expired_too=True)
    questions.show_request(request)
    _answer(context, journal, {request.id: Refuse(reason)}, by)


def _waiting(
    runs: "SqlStore", name: str, *, expired_too: bool = False, ahead_too: bool = False
) -> tuple[Journal, ApprovalRequest]:
    """A run's id stands for the request at which the run stopped, so giving it twice does not answer two."""
    info = find_run(runs, name)
    journal = Journal.read(runs, info.id)
    unanswered = open_questions(journal)
    if not unanswered:
        raise SetupError(f"the run `{info.id}` waits for no answer: its status is `{state_of(info, journal)}`")
    first, key = as_request(unanswered[0]), "" if name == info.id else name.partition("-")[2]
    question = next((each for each in unanswered if not key or request_id(each) == f"{info.id}-{key}"), None)
    if question is None:
        raise SetupError(f"the run does not wait on `{name}`, but on `{first.id}`", "see it with `runs show`")
    if not (key or ahead_too or current_question(journal)):
        hint = f"resume it, or name a later request, such as `{first.id}`"
        raise SetupError(f"the call at which the run `{info.id}` stopped has its answer", hint)
    request = as_request(question)
    if has_expired(question) and not expired_too:
        raise SetupError(f"the request `{request.id}` has expired", "`runs resume` or `runs cancel` ends its run")
    return journal, request


def _answer(context: typer.Context, journal: Journal, answers: Mapping[str, Response], by: str | None) -> None:
    fleet = fleet_of(context, journal)
    # The run is claimed only now, so that it is not held while a person thinks.
    try:
        given = signed(answers, questions.login_name() if by is None else by)
        written = leave_answers(journal.store, journal.run_id, given)
    except ValueError as error:
        raise SetupError(str(error)) from None
    if not written:
        raise SetupError(f"the request `{next(iter(answers))}` was answered meanwhile")
    RunDisplay().show(written[-1])
    if missed := len(answers) - len(written):
        terminal.note(f"{missed} of them had been answered meanwhile, and those answers stand.")
    if fleet:
        fleet.resume(journal.run_id)
    now = Journal.read(journal.store, journal.run_id)
    if current_question(now) in open_questions(journal):  # A worker may have come to a new one already.
        terminal.note("The run still waits for the answer to an earlier call.")
    else:
        suggest_next(context, journal, "To carry on" if all(answers.values()) else "To end the run")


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
        _show_awaited(context, runs, wait(runs, journal.run_id), as_json=as_json)
    plans = journal.every(kinds.PLAN)
    settings = read_settings(context)
    if not (settings.model or settings.quarantine_model) and _needs_model(journal):
        raise SetupError("this run needs a model to go on", "add `--model NAME`")
    # Whoever asked to review the first plan wants to see the later ones too.
    review = any(plan.details["needs_review"] for plan in plans)
    if not (journal.first.values["request"] or _needs_model(journal)):
        settings = settings.without_models()
    with open_agent(settings, **display.hooks(review=review)) as agent, under_way(context, display):
        run = attend(agent, agent.resume(journal.run_id), as_json=as_json)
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
    _show_awaited(context, runs, run, as_json=as_json)


def _show_awaited(context: typer.Context, runs: "SqlStore", run: Run, *, as_json: bool) -> NoReturn:
    display = RunDisplay(earlier=Journal.read(runs, run.id).events)
    raise typer.Exit(show_outcome(context, run, display, as_json=as_json))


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
