"""`policy prove`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated
from xml.etree import ElementTree

import typer

from bactrian.cli import documents, options, terminal
from bactrian.cli.errors import EXIT_CODES, SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.loading import described_host

if TYPE_CHECKING:
    from bactrian.policies.tooling.analysis.proofs import Proof

Seconds = Annotated[
    float, typer.Option(metavar="N", min=0.001, max=86_400, help="The solver's time for each question.")
]


@contextmanager
def needing_solver() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(str(error)) from None


def write_report(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {str(error.strerror).lower()}") from None


def prove_policy_file(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The policy; the same as --policy.")] = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    policy: options.PolicyFile = None,
    seconds: Seconds = 10,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a JUnit XML report.")] = None,
    as_json: options.Json = False,
) -> None:
    """Check the policy's `never` statements against every call."""
    with needing_solver():
        from bactrian.policies.tooling.analysis.proofs import prove_policy

    settings = read_settings(context)
    if not (path := file or settings.policy):
        raise SetupError("no policy is named", "give its file, and the tools with `--tools MODULE`")
    host = described_host(settings)
    proofs = prove_policy(host.policy(path), host.signatures, seconds)
    if junit:
        write_report(junit, _junit(proofs))
    ok = all(proof.status == "proved" for proof in proofs)
    if as_json:
        documents.write(ok=ok, invariants=[asdict(proof) | {"status": proof.status} for proof in proofs])
    else:
        _show(proofs)
    raise typer.Exit(0 if ok else EXIT_CODES["failed"])


def _show(proofs: Sequence["Proof"]) -> None:
    for proof in proofs:
        is_proved = proof.status == "proved"
        terminal.write(
            ("proved      ", "good") if is_proved else ("NOT PROVED  ", "bad"), f"{proof.text} ({proof.place})"
        )
        if proof.warning:
            terminal.write(("  warning: ", "doubt"), proof.warning)
        if proof.objections:
            terminal.write(_objections(proof))
    proved = sum(proof.status == "proved" for proof in proofs)
    tally = f"{proved} proved, {len(proofs) - proved} not proved" if proofs else "the policy has no `never` to prove"
    terminal.write((tally, "strong"))


def _objections(proof: "Proof") -> str:
    paragraphs = (f"{one.tool}: {one.why}" + (f"\n\n{one.test}\n" if one.test else "") for one in proof.objections)
    return indent("\n".join(paragraphs), "  ")


def _junit(proofs: Sequence["Proof"]) -> bytes:
    root, failures = ElementTree.Element("testsuites"), sum(bool(proof.objections) for proof in proofs)
    totals = {"name": "bactrian policy prove", "tests": str(len(proofs)), "failures": str(failures)}
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for proof in proofs:
        test = ElementTree.SubElement(suite, "testcase", classname=_xml(proof.place), name=_xml(proof.text))
        if proof.objections:
            ElementTree.SubElement(test, "failure", message=proof.status).text = _xml(_objections(proof))
        if proof.warning:
            ElementTree.SubElement(test, "system-out").text = proof.warning
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)) + b"\n"


def _xml(text: str) -> str:
    return "".join(one if one.isprintable() or one == "\n" else ascii(one)[1:-1] for one in text)
