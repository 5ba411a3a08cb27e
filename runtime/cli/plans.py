"""`run`, `exec` and `check`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from bactrian.cli import documents, options, terminal
from bactrian.cli.display import RunDisplay, show_forecast
from bactrian.cli.errors import EXIT_CODES, SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.inputs import read_inputs
from bactrian.cli.loading import open_host, read_plan
from bactrian.cli.running import attend, build_agent, built_ins_in, names_in, open_agent, report_run, under_way
from bactrian.grammar.diagnostics import Diagnostic, counted
from bactrian.results import Run

app = typer.Typer()


@app.command("run")
def run_request(
    context: typer.Context,
    request: Annotated[str, typer.Argument(metavar="REQUEST", help="What to do, in words.")],
    inputs: options.Inputs = None,
    untrusted: options.UntrustedInputs = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    model: options.Planner = None,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
    user: options.User = None,
    role: options.Role = None,
    store: options.Store = None,
    drafts: Annotated[int, typer.Option(metavar="N", min=1, help="Take the best forecast of up to N plans.")] = 1,
    save_plan: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the plan here, for `exec`.")] = None,
    review: Annotated[bool, typer.Option("--review", help="Show the plan's forecast, and ask before it runs.")] = False,
    as_json: options.Json = False,
) -> None:
    """Have a model plan a request, then run the plan."""
    if not request.strip():
        raise SetupError("the request is empty")
    if review and not terminal.is_interactive():
        raise SetupError("`--review` needs a terminal to ask at")
    if save_plan and (save_plan.is_dir() or not save_plan.parent.is_dir()):
        raise SetupError(f"cannot write {save_plan}", "name a file in a folder that exists")
    settings, display = read_settings(context, default_model=options.DEFAULT_MODEL), RunDisplay()
    given, hooks = read_inputs(inputs, untrusted), display.hooks(review=review)
    with open_agent(settings, user=user, role=role, drafts=drafts, **hooks) as agent, under_way(context, display):
        run = attend(agent, agent.run(request, inputs=given, user=user, role=role), as_json=as_json)
    if save_plan:
        _save(run, save_plan, display.plans)
    raise typer.Exit(report_run(context, run, display, as_json=as_json))


@app.command("exec")
def execute_plan(
    context: typer.Context,
    plan: options.PlanFile,
    inputs: options.Inputs = None,
    untrusted: options.UntrustedInputs = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    model: options.Planner = None,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
    user: options.User = None,
    role: options.Role = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Run a plan that you already have.

    Only a plan that calls `extract`, `delegate` or `observe` needs a model.
    """
    source = read_plan(plan)
    given, names, display = read_inputs(inputs, untrusted, source), names_in(source), RunDisplay(show_plan=False)
    settings = read_settings(context)
    with open_host(settings) as host:
        rows = built_ins_in(source, settings, host)
        if not any(row.needs_model for row in rows) and model is None and quarantine_model is None:
            settings = settings.without_models()
        # A plan that can call nothing has nothing to resume, and opening a database would be most of its time.
        can_call = rows or any(tool.identifier in names for tool in host.tools)
        if not can_call and not options.was_typed(context, "store"):
            settings = replace(settings, store=None)
        agent = build_agent(settings, host, user=user, role=role, **display.hooks())
        with under_way(context, display, stored=settings.store is not None):
            run = attend(agent, agent.execute(source, inputs=given, user=user, role=role), as_json=as_json)
            # A run keeps its first error; whoever must mend the file wants them all.
            is_rejected = run.status == "rejected"
            problems = agent.check(source, inputs=given, user=user, role=role).diagnostics if is_rejected else ()
    if run.error:
        run = replace(run, error=_placed([run.error], plan)[0])
    raise typer.Exit(report_run(context, run, display, _placed(problems, plan), as_json=as_json))


@app.command("check")
def check_plan(
    context: typer.Context,
    plan: options.PlanFile,
    inputs: options.Inputs = None,
    untrusted: options.UntrustedInputs = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    user: options.User = None,
    role: options.Role = None,
    as_json: options.Json = False,
) -> None:
    """Check a plan and forecast its calls, running nothing."""
    source, settings = read_plan(plan), read_settings(context)
    with open_host(settings) as host, terminal.stdout_reserved():
        agent = build_agent(settings, host, user=user, role=role)
        endings = {row.name for row in built_ins_in(source, settings, host) if row.ends_plan}
        report = agent.check(source, inputs=read_inputs(inputs, untrusted, source), user=user, role=role)
    report = replace(report, diagnostics=_placed(report.diagnostics, plan))
    if as_json:
        documents.write(**documents.report(report))
    else:
        show_forecast(report, err=False)
        if ending := next((call for call in report.forecast if call.tool in endings), None):
            terminal.write((f"  `{ending.tool}` ends this plan. The next is checked once it is written.", "faint"))
        terminal.show_diagnostics(report.diagnostics, err=False)
        errors = sum(found.severity == "error" for found in report.diagnostics)
        terminal.write(("ok", "good") if report.ok else (f"rejected: {counted(errors, 'error')}", "bad"))
    raise typer.Exit(0 if report.ok else EXIT_CODES["rejected"])


def _placed(diagnostics: Iterable[Diagnostic], plan: Path) -> tuple[Diagnostic, ...]:
    file = "<stdin>" if str(plan) == "-" else str(plan)
    return tuple(replace(found, file=found.file or file) for found in diagnostics)


def _save(run: Run, path: Path, plans: int) -> None:
    """The run has acted by now, so a failure here must not hide how it ended."""
    if run.plan is None or run.status == "rejected":
        terminal.note(f"No plan was accepted, so {path} was not written.")
        return
    try:
        path.write_text(run.plan.rstrip("\n") + "\n", "utf-8")
    except OSError as error:
        terminal.show_diagnostics([Diagnostic(message=f"cannot write {path}: {str(error.strerror).lower()}")])
    else:
        caveat = f" It is the last of {plans}, and may need the variables of the others." if plans > 1 else ""
        terminal.note(f"Saved the plan as {path}.{caveat}")
