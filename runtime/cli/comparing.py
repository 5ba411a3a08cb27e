"""`policy diff` and `policy flows`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bactrian.cli import documents, options, terminal
from bactrian.cli.errors import EXIT_CODES, SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.loading import described_host
from bactrian.cli.proving import Seconds, needing_solver, write_report

if TYPE_CHECKING:
    from bactrian.policies.tooling.analysis.diff import ToolDiff
    from bactrian.policies.tooling.analysis.flows import Data

_TONES = {"equivalent": "faint", "stricter": "good", "undecided": "doubt", "looser": "bad", "both": "bad"}


def diff_policy(
    context: typer.Context,
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The policy in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The policy that would replace it.")],
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    seconds: Seconds = 10,
    as_json: options.Json = False,
) -> None:
    """Say for each tool whether a new policy is equivalent, stricter or looser."""
    with needing_solver():
        from bactrian.policies.tooling.analysis.diff import diff_policies

    host = described_host(read_settings(context))
    found = diff_policies(host.policy(old), host.policy(new), host.signatures, seconds)
    ok = all(one.ok for one in found)
    if as_json:
        documents.write(ok=ok, tools=[*map(_diff_document, found)])
    else:
        _show_diff(found)
    raise typer.Exit(0 if ok else EXIT_CODES["failed"])


def show_flows(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The policy; the same as --policy.")] = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    only: Annotated[str | None, typer.Option(metavar="NAME", help="Just the data of this tag or tool.")] = None,
    svg: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the table in this file too.")] = None,
    seconds: Seconds = 10,
    as_json: options.Json = False,
) -> None:
    """Show which sources and tags can reach which arguments."""
    with needing_solver():
        from bactrian.policies.tooling.analysis.flows import ASSUMPTIONS, find_flows
        from bactrian.policies.tooling.analysis.picture import draw

    settings = read_settings(context)
    if not (path := file or settings.policy):
        raise SetupError("no policy is named", "give its file, and the tools with `--tools MODULE`")
    host = described_host(settings)
    found = find_flows(host.policy(path), host.signatures, seconds, only)
    if not found:
        message = f"no tag or tool is called `{only}`" if only else "there are no tools"
        raise SetupError(message, None if only else "add `--tools MODULE` or `--mcp FILE`")
    if svg:
        write_report(svg, draw(found).encode())
    if as_json:
        documents.write(ok=True, data=[*map(asdict, found)], assumptions=ASSUMPTIONS)
    else:
        _show_table(found)


def _diff_document(found: "ToolDiff") -> documents.Document:
    changes = [
        {key: value for key, value in asdict(change).items() if key not in ("tool", "raises")}
        for change in found.changes
    ]
    return {"tool": found.tool, "summary": found.summary, "changes": changes}


def _show_diff(found: Sequence["ToolDiff"]) -> None:
    for one in found:
        terminal.write((f"{one.summary:<12}", _TONES[one.summary]), one.tool)
        for change in one.changes:
            terminal.write("    ", (change.direction, _TONES[change.direction]), f": {change.message}")
            if example := change.example:
                for line in (example.call, f"old: {example.old}", f"new: {example.new}"):
                    terminal.quote(line, margin=" " * 8)
    counts = Counter[str](one.summary for one in found)
    terminal.write((", ".join(f"{counts[summary]} {summary}" for summary in _TONES if counts[summary]), "strong"))


def _show_table(found: Sequence["Data"]) -> None:
    from bactrian.policies.tooling.analysis.flows import ASSUMPTIONS
    from bactrian.policies.tooling.analysis.picture import LEGEND, notes_on, wording

    for number, data in enumerate(found, 1):
        terminal.write((f"[{number}] {data.label}", "strong"), f": {', '.join(data.sources)}")
        for note in notes_on(data):
            terminal.quote(note, margin=" " * 4)
    rows = [["", *(f"[{number}]" for number in range(1, len(found) + 1))]]
    rows += [[row[0].place, *map(wording, row)] for row in zip(*(data.flows for data in found), strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    terminal.write()
    for row in rows:
        terminal.write("  ".join(map(str.ljust, row, widths)).rstrip())
    terminal.write()
    for line in (*LEGEND, *(f"Assumed: {each}" for each in ASSUMPTIONS)):
        terminal.write((line, "faint"))
