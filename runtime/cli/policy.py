"""`policy check`, `policy test` and `policy init`, and the list of the other `policy` commands."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from bactrian.cli import comparing, documents, options, rollout, terminal
from bactrian.cli.errors import EXIT_CODES, SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.loading import described_host
from bactrian.cli.proving import prove_policy_file
from bactrian.cli.settings import Settings
from bactrian.grammar.diagnostics import counted
from bactrian.grammar.errors import PolicyError
from bactrian.policies.tooling.cases import run_policy_tests
from bactrian.policies.tooling.checking import check_policy

app = typer.Typer(name="policy", help="Start, check, prove or compare policies.", no_args_is_help=True)

_File = Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The policy; the same as --policy.")]


@app.command("check")
def check_policy_file(
    context: typer.Context,
    file: _File = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    as_json: options.Json = False,
) -> None:
    """Report errors, and rules that look unsafe."""
    settings = read_settings(context)
    path = _chosen(file, settings)
    host = described_host(settings)
    try:
        found = check_policy(host.policy(path), host.signatures)
    except PolicyError as error:
        found = list(error.diagnostics)
    errors = sum(diagnostic.severity == "error" for diagnostic in found)
    ok = not (found if strict else errors)
    if as_json:
        documents.write(ok=ok, diagnostics=[*map(documents.diagnostic, found)])
    else:
        terminal.show_diagnostics(found, err=False)
        tally = f": {counted(errors, 'error')}, {counted(len(found) - errors, 'warning')}" if found else ""
        terminal.write(("ok", "good") if ok else ("rejected", "bad"), tally)
    raise typer.Exit(0 if ok else EXIT_CODES["rejected"])


@app.command("test")
def test_policy(
    context: typer.Context,
    file: _File = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    as_json: options.Json = False,
) -> None:
    """Run the policy's tests, and list the rules that they miss."""
    settings = read_settings(context)
    path = _chosen(file, settings)
    host = described_host(settings)
    with terminal.stdout_reserved():
        report = run_policy_tests(host.policy(path), host.signatures)
    if as_json:
        tests = [
            {"title": result.title, "place": result.place, "failures": [*map(documents.diagnostic, result.failures)]}
            for result in report.results
        ]
        documents.write(ok=report.ok, tests=tests, uncovered=[*map(documents.rule, report.uncovered)])
    else:
        for result in report.results:
            terminal.write(("pass  ", "good") if result.passed else ("FAIL  ", "bad"), result.title)
            terminal.show_diagnostics(result.failures, err=False)
        for rule in report.uncovered:
            terminal.write(("no test covers ", "doubt"), str(rule))
        passed = sum(result.passed for result in report.results)
        tally = f"{passed} passed, {len(report.results) - passed} failed" if report.results else "no tests"
        terminal.write((tally, "strong"), f", {counted(len(report.uncovered), 'rule')} not covered")
    raise typer.Exit(0 if report.ok else EXIT_CODES["failed"])


@app.command("init")
def start_policy(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A new file; else standard output.")] = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    pack: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Accept a pack that it proposes.")] = None,
    believe: Annotated[
        list[str] | None, typer.Option(metavar="SERVER", help="Accept an MCP server's word on which tools only read.")
    ] = None,
) -> None:
    """Write a first policy, in which every call needs approval, with suggestions."""
    from bactrian.policies.tooling.starter import Origin, Starter

    settings = read_settings(context)
    if not (settings.tools or settings.mcp):
        raise SetupError("a policy is written for some tools", "add `--tools MODULE` or `--mcp FILE`")
    host = described_host(settings)
    starter = Starter(host.signatures, {name: Origin(*origin) for name, origin in host.origins.items()})
    packs = _accepted("--pack", pack or [], starter.packs)
    believed = _accepted("--believe", believe or [], starter.read_only)
    text = starter.policy(packs, believed)
    for name in sorted(starter.packs.keys() - packs):
        terminal.note(f"The pack `{name}` fits {counted(len(starter.packs[name].tools), 'tool')}: see `--pack`.")
    for name in sorted(starter.read_only.keys() - believed):
        terminal.note(f"`{name}` calls {counted(len(starter.read_only[name]), 'tool')} read-only: see `--believe`.")
    if file is None:
        terminal.write(text, end="")
        return
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise SetupError(f"{file} exists already", "name a new file, or none to print the policy") from None
    except OSError as error:
        raise SetupError(f"cannot write {file}: {str(error.strerror).lower()}") from None
    terminal.note(f"Wrote {file}.")


app.command("prove")(prove_policy_file)


def _accepted(flag: str, given: list[str], proposed: Collection[str]) -> list[str]:
    for name in given:
        if name not in proposed:
            raise SetupError(
                f"`{flag} {name}` is not proposed for these tools", f"it takes: {', '.join(proposed) or 'nothing'}"
            )
    return list(dict.fromkeys(given))


def _chosen(file: Path | None, settings: Settings) -> Path:
    if path := file or settings.policy:
        return path
    raise SetupError("no policy is named", "give its file, and the tools with `--tools MODULE`")


app.command("replay")(rollout.replay_policy)
app.command("diff")(comparing.diff_policy)
app.command("flows")(comparing.show_flows)
