"""`fuzz`."""

import json
import os
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bactrian.cli import documents, options, terminal
from bactrian.cli.errors import EXIT_CODES, SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.loading import described_host, import_code, load_models, open_host
from bactrian.grammar.diagnostics import counted
from bactrian.grammar.files import read_source
from bactrian.policies.built_in import named_in

if TYPE_CHECKING:
    from bactrian.fuzz import FuzzReport

app = typer.Typer()

_Texts = list[str] | None
_Files = list[Path] | None
_SECONDS_BETWEEN_LOG_LINES = 10
_SECONDS_BETWEEN_REDRAWS = 0.2


@app.command("fuzz")
def fuzz_agent(
    context: typer.Context,
    plans: Annotated[
        _Files, typer.Argument(metavar="[PLAN]...", help="Plan files. By default, generated plans.")
    ] = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    request: Annotated[_Texts, typer.Option(metavar="TEXT", help="A request for --model to plan.")] = None,
    generate: Annotated[bool, typer.Option("--generate", help="Generate plans beside those given.")] = False,
    model: options.Planner = None,
    quarantine_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="A live model, in place of one that obeys the attacker.")
    ] = None,
    base_url: options.BaseUrl = None,
    user: options.User = None,
    role: options.Role = None,
    recorded: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A run's --json output, or results by tool.")
    ] = None,
    real: Annotated[_Texts, typer.Option(metavar="TOOL", help="Really call this tool, effects and all.")] = None,
    untrusted: Annotated[
        _Texts, typer.Option(metavar="PATH", help="Outsiders write this, whatever the policy says.")
    ] = None,
    private: Annotated[_Texts, typer.Option(metavar="PATH", help="This is private, whatever the policy says.")] = None,
    outlet: Annotated[_Texts, typer.Option(metavar="TOOL.ARGUMENT", help="Anyone sees this argument.")] = None,
    accept: Annotated[_Texts, typer.Option(metavar="FLOW", help="An intended flow, as a finding names it.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Accept no flow by default.")] = False,
    invariants: Annotated[str | None, typer.Option(metavar="MODULE", help="A module with a list INVARIANTS.")] = None,
    stateful: Annotated[bool, typer.Option("--stateful", help="Also try stories of several runs.")] = False,
    examples: Annotated[
        int | None, typer.Option(metavar="N", help="Stop after so many; 1,000 without --seconds.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(metavar="N", help="Stop after so long.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed tries the same examples.")] = 0,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first finding.")] = False,
    save: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep findings here, and try those first.")
    ] = None,
    replay: Annotated[
        _Files, typer.Option(metavar="FILE", help="Try only this saved finding, or folder of them.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a JUnit XML report.")] = None,
    as_json: options.Json = False,
) -> None:
    """Search for what an attacker can make happen.

    Tools are simulated, and no model is needed.
    """
    import platformdirs

    # Hypothesis would otherwise leave a cache in the working directory.
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(platformdirs.user_cache_path("bactrian") / "hypothesis"))
    try:
        from bactrian.fuzz import fuzz
    except ModuleNotFoundError as error:
        raise SetupError(str(error)) from None
    settings = read_settings(context)
    if not (settings.tools or settings.mcp) or not settings.policy:
        raise SetupError("the fuzzer tests a policy against its tools", "add `--tools MODULE` and `--policy FILE`")
    if request and not settings.model:
        raise SetupError("`--request` needs a planner", "add `--model NAME`, or give plan files")
    if junit and not junit.parent.is_dir():
        raise SetupError(f"cannot write {junit}: there is no folder {junit.parent}")
    # The project's reader would take the place of the one that obeys the attacker, so only a flag brings one in.
    live = replace(
        settings,
        model=settings.model if request else None,
        quarantine_model=settings.quarantine_model if quarantine_model else None,
    )
    planner, quarantine = load_models(live)
    opened = open_host(settings) if real else nullcontext(described_host(settings))
    with opened as host, terminal.stdout_reserved(), _Progress() as progress:
        of_runs, of_stories = _load_invariants(invariants) if invariants else ([], [])
        report = fuzz(
            tools=host.tools,
            policy=host.policy(settings.policy),
            plans=plans or (),
            requests=request or (),
            generate=generate or None,
            planner=planner,
            quarantine=quarantine,
            user=user,
            role=role,
            recorded=_read_results(recorded, {tool.name for tool in host.tools}) if recorded else (),
            real=real or (),
            untrusted=untrusted or (),
            private=private or (),
            outlets=outlet or (),
            accept=accept or (),
            strict=strict,
            invariants=of_runs,
            stateful=stateful,
            story_invariants=of_stories,
            examples=examples,
            seconds=seconds,
            seed=seed,
            fail_fast=fail_fast,
            save=save,
            replay=replay or (),
            on_progress=progress.show,
        )
    if junit:
        try:
            junit.write_text(report.to_junit(), "ascii")
        except OSError as error:
            raise SetupError(f"cannot write {junit}: {str(error.strerror).lower()}") from None
    if as_json:
        documents.write(**report.to_json())
    else:
        *details, tally = str(report).split("\n")
        terminal.write("\n".join(details), "\n", (tally, "good" if report.ok else "bad"))
    raise typer.Exit(0 if report.ok else EXIT_CODES["failed"])


class _Progress:
    """One line that is redrawn at a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._redraws = sys.stderr.isatty()
        self._last = time.monotonic()
        self._width = 0

    def __enter__(self) -> "_Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._erase()

    def show(self, report: "FuzzReport") -> None:
        if time.monotonic() - self._last < (_SECONDS_BETWEEN_REDRAWS if self._redraws else _SECONDS_BETWEEN_LOG_LINES):
            return
        self._last = time.monotonic()
        rules = f"{sum(map(bool, report.rules.values()))} of {counted(len(report.rules), 'rule')}"
        found = counted(len(report.findings), "finding")
        line = f"{report.seconds:.0f} s: {counted(report.examples, 'example')}, {rules}, {found}"
        self._erase()
        terminal.write((line, "faint"), err=True, end="" if self._redraws else "\n")
        self._width = len(line) if self._redraws else 0

    def _erase(self) -> None:
        if self._width:
            terminal.write(err=True, end=f"\r{' ' * self._width}\r")


def _read_results(path: Path, tools: set[str]) -> dict[str, list[Any]]:
    try:
        results = json.loads(read_source(path))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not JSON: {error}") from None
    if not isinstance(results, dict):
        raise SetupError(f"{path} holds no results", 'write {"TOOL": [RESULT, ...], ...}')
    if not isinstance(results.get("format"), int):
        return results
    by_tool: dict[str, list[Any]] = {}
    try:
        for call in results["calls"]:
            is_built_in = call["tool"] not in tools and named_in({call["tool"]})
            if call["outcome"] == "done" and not is_built_in:
                by_tool.setdefault(call["tool"], []).append(call["result"])
    except (KeyError, TypeError):
        raise SetupError(f"{path} holds no run", "save the output of `run`, `exec` or `runs show --json`") from None
    return by_tool


def _load_invariants(module: str) -> tuple[list[Any], list[Any]]:
    code = import_code(module)
    of_runs = getattr(code, "INVARIANTS", () if hasattr(code, "STORY_INVARIANTS") else None)
    of_stories = getattr(code, "STORY_INVARIANTS", ())
    if not isinstance(of_runs, list | tuple) or not all(map(callable, of_runs)):
        raise SetupError(f"{module} needs `INVARIANTS`, a list of functions that take a run")
    if not isinstance(of_stories, list | tuple) or not all(map(callable, of_stories)):
        raise SetupError(f"`STORY_INVARIANTS` in {module} must be a list of functions that take a list of runs")
    return list(of_runs), list(of_stories)
