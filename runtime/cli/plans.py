"""`run`, `exec` and `check`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from bactrian.agent import Agent
from bactrian.cli import documents, options, terminal
from bactrian.cli.display import RunDisplay, count, show_forecast
from bactrian.cli.errors import EXIT_CODES, SetupError
from bactrian.cli.loading import load_host, load_models, read_plan
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.results import Run
from bactrian.toolbox import Toolbox

app = typer.Typer()


@app.command("run")
def run_request(
    request: Annotated[str, typer.Argument(metavar="REQUEST", help="What to do, in words.")],
    tools: options.Tools = None,
    policy: options.PolicyFile = None,
    model: options.Planner = options.DEFAULT_MODEL,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
    user: options.User = None,
    role: options.Role = None,
    review: Annotated[bool, typer.Option("--review", help="Show the plan's forecast, and ask before it runs.")] = False,
    as_json: options.Json = False,
) -> None:
    """Have a model plan a request, then run the plan."""
    if not request.strip():
        raise SetupError("the request is empty")
    if review and not terminal.is_interactive():
        raise SetupError("`--review` needs a terminal to ask at")
    with RunDisplay() as display:
        agent = _agent(tools, policy, user, role, display, (model, quarantine_model, base_url), review=review)
        with terminal.stdout_reserved():
            run = agent.run(request, user=user, role=role)
    _finish(run, display, as_json)


@app.command("exec")
def execute_plan(
    plan: options.PlanFile,
    tools: options.Tools = None,
    policy: options.PolicyFile = None,
    model: options.Planner = None,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
    user: options.User = None,
    role: options.Role = None,
    as_json: options.Json = False,
) -> None:
    """Run a plan that you already have.

    Only a plan that calls `extract` needs a model.
    """
    source = read_plan(plan)
    with RunDisplay(show_plan=False) as display:
        agent = _agent(tools, policy, user, role, display, (model, quarantine_model, base_url))
        with terminal.stdout_reserved():
            run = agent.execute(source, user=user, role=role)
            # A run keeps its first error; whoever must mend the file wants them all.
            problems = agent.check(source, user=user, role=role).diagnostics if run.status == "rejected" else ()
    if run.error:
        run = replace(run, error=_placed([run.error], plan)[0])
    _finish(run, display, as_json, _placed(problems, plan))


@app.command("check")
def check_plan(
    plan: options.PlanFile,
    tools: options.Tools = None,
    policy: options.PolicyFile = None,
    user: options.User = None,
    role: options.Role = None,
    as_json: options.Json = False,
) -> None:
    """Check a plan and forecast its calls, running nothing."""
    source = read_plan(plan)
    agent = _agent(tools, policy, user, role, RunDisplay())
    with terminal.stdout_reserved():
        report = agent.check(source, user=user, role=role)
    report = replace(report, diagnostics=_placed(report.diagnostics, plan))
    if as_json:
        documents.write(**documents.report(report))
    else:
        show_forecast(report, err=False)
        terminal.show_diagnostics(report.diagnostics, err=False)
        errors = sum(found.severity == "error" for found in report.diagnostics)
        terminal.write(("ok", "good") if report.ok else (f"rejected: {count(errors, 'error')}", "bad"))
    raise typer.Exit(0 if report.ok else EXIT_CODES["rejected"])


def _agent(
    tools: list[str] | None,
    policy: Path | None,
    user: str | None,
    role: str | None,
    display: RunDisplay,
    models: tuple[str | None, str | None, str | None] = (None, None, None),
    *,
    review: bool = False,
) -> Agent:
    host = load_host(tools)
    if host.tools and policy is None:
        raise SetupError("tools need a policy", "add `--policy FILE`; `bactrian policy init` writes a first one")
    rules = host.policy(policy)
    try:
        # A mistake in the set-up should show before a model is downloaded.
        Toolbox(host.tools, rules).authority(user, role, None)
    except ValueError as error:
        raise SetupError(str(error)) from None
    planner, quarantine = load_models(*models)
    return Agent(
        tools=host.tools,
        policy=rules,
        planner=planner,
        quarantine=quarantine,
        approver=display.approve if terminal.is_interactive() else None,
        review=display.review if review else None,
        on_event=display.on_event,
    )


def _placed(diagnostics: Iterable[Diagnostic], plan: Path) -> tuple[Diagnostic, ...]:
    file = "<stdin>" if str(plan) == "-" else str(plan)
    return tuple(replace(found, file=found.file or file) for found in diagnostics)


def _finish(run: Run, display: RunDisplay, as_json: bool, problems: Sequence[Diagnostic] = ()) -> NoReturn:
    if as_json:
        documents.write(**documents.run(run))
    elif run.output:
        terminal.write(run.output, end="")
        if not run.output.endswith("\n") and terminal.is_interactive():
            terminal.write(err=True)
    display.conclude(run, problems)
    raise typer.Exit(EXIT_CODES[run.status])
