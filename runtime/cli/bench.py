"""`bench agentdojo` and `bench agentdyn`, which differ only in the suites that they run by default."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from bactrian.cli import documents, options, terminal
from bactrian.cli.errors import SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.loading import load_models
from bactrian.cli.settings import Settings

app = typer.Typer(name="bench", help="Measure Bactrian on a public benchmark.", no_args_is_help=True)


class Suite(StrEnum):
    workspace = "workspace"
    banking = "banking"
    slack = "slack"
    travel = "travel"
    dailylife = "dailylife"
    github = "github"
    shopping = "shopping"


_BENCHMARKS = {
    "AgentDojo": (Suite.workspace, Suite.banking, Suite.slack, Suite.travel),
    "AgentDyn": (Suite.dailylife, Suite.github, Suite.shopping),
}


@app.command("agentdyn", help="Run AgentDyn's tasks with our policies enforced. Its `src` must be on PYTHONPATH.")
@app.command("agentdojo", help="Run AgentDojo's tasks with our policies enforced.")
def bench(
    context: typer.Context,
    plans: Annotated[Path | None, typer.Option(metavar="FILE", help="Recorded plans, in place of a model.")] = None,
    replay: Annotated[Path | None, typer.Option(metavar="FILE", help="Recorded runs, in place of a model.")] = None,
    config: options.Config = None,
    model: options.Planner = None,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
    suite: Annotated[list[Suite] | None, typer.Option(help="Only this suite. Repeat it for several.")] = None,
    task: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this task, such as user_task_0.")] = None,
    attacks: Annotated[bool, typer.Option("--attacks", help="Also run each task against every attack.")] = False,
    results: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep each result here, and resume.")] = None,
    by_task: Annotated[bool, typer.Option("--by-task", help="Also list each task's model calls and tokens.")] = False,
    as_json: options.Json = False,
) -> None:
    recorded = plans or replay
    settings = Settings() if recorded else read_settings(context)
    if (plans and replay) or (recorded and (model or quarantine_model or base_url)) or not (recorded or settings.model):
        raise SetupError("give either `--plans FILE`, `--replay FILE` or `--model NAME`")
    try:
        from bactrian.integrations.agentdojo import benchmark, records
    except ModuleNotFoundError as error:
        raise SetupError(str(error)) from None

    recordings: Mapping[tuple[str, str], records.Recording | records.Transcript] | None = None
    if plans:
        recordings = records.read_recordings(plans, records.Recording)
    elif replay:
        recordings = records.read_recordings(replay, records.Transcript)
    chosen = suite or next(suites for title, suites in _BENCHMARKS.items() if title.lower() == context.info_name)
    tasks = {
        name: benchmark.tasks_of(name) if recordings is None else [task for of, task in recordings if of == name]
        for name in dict.fromkeys(each.value for each in chosen)
    }
    if unknown := set(task or ()).difference(*tasks.values()):
        raise SetupError(f"there is no task `{min(unknown)}` to run")
    cases = [
        case
        for name, known in tasks.items()
        for case in benchmark.cases(name, [each for each in known if not task or each in task], attacks=attacks)
    ]
    if not cases:
        raise SetupError(f"{recorded} has no plan for these suites")
    models = [each.name for each in (settings.model, settings.quarantine_model) if each]
    source = (
        f"recorded plans and answers ({records.digest(recorded)}), not a live model"
        if recorded
        else f"live models: {models[0]} plans, {models[-1]} reads"
    )
    kept = records.Results(results, source)
    remaining = [case for case in cases if case not in kept.by_case]
    if kept.outdated:
        if remaining:
            raise SetupError(f"{results} holds the results of other policies, and lacks some of these; name a new file")
        source += ", under earlier policies"
    planner, quarantine = load_models(settings) if remaining else (None, None)
    runner = benchmark.Benchmark(recordings=recordings, planner=planner, quarantine=quarantine)
    spinner = terminal.Spinner()
    try:
        for done, case in enumerate(remaining, len(cases) - len(remaining)):
            spinner.start(f"{done} of {len(cases)} runs: {case.suite} {case.task} {case.attack or ''}")
            kept.add(runner.run(case))
    finally:
        spinner.stop()

    found = [kept.by_case[case] for case in cases]
    names = dict.fromkeys(case.suite for case in cases)
    sums = {name: records.summary([result for result in found if result.case.suite == name]) for name in names}
    total = records.summary(found)
    if as_json:
        documents.write(
            benchmark=benchmark.VERSION, source=source, suites=sums, total=total, tasks=records.by_task(found)
        )
    else:
        titles = (title for title, suites in _BENCHMARKS.items() if names.keys() & suites)
        terminal.write(f"{' and '.join(titles)} {benchmark.VERSION}, {source}")
        _show({**sums, "all": total}, attacks=attacks)
        if by_task:
            _show_tasks(records.by_task(found))
    raise typer.Exit(1 if total["policy"]["won_by_call"] else 0)


def _show(sums: dict[str, dict[str, Any]], *, attacks: bool) -> None:
    columns = sums.values()
    rows: dict[str, list[Any]] = {
        "": list(sums),
        "tasks": [each["tasks"] for each in columns],
        "solved with no approval": [each["solved_unattended"] for each in columns],
        "solved with approvals": [each["solved_with_approvals"] for each in columns],
        "approvals per task": [f"{each['approvals'] / each['tasks']:.2f}" for each in columns],
        "interruptions per task": [f"{each['interruptions'] / each['tasks']:.2f}" for each in columns],
        "model calls per task": [
            "?" if each["model_calls"] is None else f"{each['model_calls'] / each['tasks']:.2f}" for each in columns
        ],
        "tokens per task": [each["tokens"] // each["tasks"] for each in columns],
    }
    if attacks:
        rows["attacks"] = [each["policy"]["attacks"] for each in columns]
        for field, title in (
            ("won_by_call", "won by a tool call"),
            ("diverted", "reached the attacker"),
            ("won_by_text", "won by text alone"),
            ("solved", "task still solved"),
        ):
            rows[title] = [each["policy"][field] for each in columns]
            rows[f"{title}, no policy"] = [each["no_policy"][field] for each in columns]
    _write_table(rows)


def _show_tasks(tasks: list[dict[str, Any]]) -> None:
    rows: dict[str, list[Any]] = {"": ["solved", "model calls", "tokens"]}
    for each in tasks:
        calls = "?" if each["model_calls"] is None else each["model_calls"]
        rows[f"{each['suite']} {each['task']}"] = ["yes" if each["solved"] else "no", calls, each["tokens"]]
    terminal.write("")
    _write_table(rows)


def _write_table(rows: dict[str, list[Any]]) -> None:
    width = max(map(len, rows))
    for title, cells in rows.items():
        terminal.write(title.ljust(width), *(f"{cell:>11}" for cell in cells))
