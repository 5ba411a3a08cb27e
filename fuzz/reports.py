"""What a campaign found and what it covered, as text, JSON and JUnit XML."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any
from xml.etree import ElementTree

from bactrian.fuzz.findings import FORMAT, Finding
from bactrian.fuzz.oracles import Kind
from bactrian.grammar.diagnostics import counted, visible
from bactrian.policies import Rule


@dataclass(frozen=True, slots=True, kw_only=True)
class ToleratedFlow:
    """A flow that was seen, and that is a finding only with `strict`."""

    kind: Kind
    flow: str
    """What `accept` takes to declare it."""
    summary: str

    def __str__(self) -> str:
        return f'{self.summary}; accept "{self.flow}", if this is intended'


@dataclass(frozen=True, slots=True, kw_only=True)
class FuzzReport:
    """`str` gives all of it, safely for a terminal."""

    findings: tuple[Finding, ...]
    seed: int
    examples: int
    seconds: float = field(compare=False)
    rules: Mapping[Rule, int] = field(repr=False)
    """How many calls each rule decided."""
    calls: Mapping[str, Mapping[str, int]] = field(repr=False)
    """For each tool, how many calls got each verdict."""
    warnings: tuple[str, ...] = ()
    """What the campaign could not reach, and so says nothing about."""
    steps: Mapping[str, int] = field(default_factory=dict, repr=False)
    """How often the stories of a stateful campaign took each kind of step."""
    assumed: tuple[str, ...] = field(default=(), repr=False)
    """What the campaign took on faith, as sentences."""
    tolerated: tuple[ToleratedFlow, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.findings

    def __str__(self) -> str:
        width = max(map(len, self.calls))
        lines = [f"{'':<{width}}  {'allow':>7}{'ask':>7}{'deny':>7}"]
        lines += [
            f"{tool:<{width}}  " + "".join(f"{number:>7,}" for number in verdicts.values())
            for tool, verdicts in self.calls.items()
        ]
        if self.steps:
            lines.append("steps: " + ", ".join(f"{number:,} {kind}" for kind, number in self.steps.items()))
        lines += [*self._caveats(), *(f"warning: {warning}" for warning in self.warnings)]
        found = counted(len(self.findings), "finding") if self.findings else "no findings"
        lines.append(
            f"{found} in {counted(self.examples, 'example')} ({self.seconds:.1f} s, "
            f"seed {self.seed}); {sum(map(bool, self.rules.values()))} of {len(self.rules)} rules decided a call"
            + (f"; {len(self.tolerated)} tolerated" if self.tolerated else "")
        )
        return "\n\n".join([*map(str, self.findings), visible("\n".join(lines))])

    def _caveats(self) -> list[str]:
        return [*(f"assumed: {one}" for one in self.assumed), *(f"tolerated: {one}" for one in self.tolerated)]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "ok": self.ok,
            "seed": self.seed,
            "examples": self.examples,
            "seconds": self.seconds,
            "findings": [finding.to_json() for finding in self.findings],
            "rules": [asdict(rule) | {"decided": number} for rule, number in self.rules.items()],
            "calls": {tool: dict(verdicts) for tool, verdicts in self.calls.items()},
            "warnings": list(self.warnings),
            "steps": dict(self.steps),
            "assumed": list(self.assumed),
            "tolerated": [asdict(one) for one in self.tolerated],
        }

    def to_junit(self) -> str:
        """A failed test for each finding, a passed one for each other tool, and a skipped one if it was not called."""
        suite = ElementTree.Element("testsuite", name="bactrian fuzz", time=f"{self.seconds:.3f}")
        for finding in self.findings:
            test = ElementTree.SubElement(suite, "testcase", classname=finding.kind, name=_xml(finding.flow))
            ElementTree.SubElement(test, "failure", message=_xml(finding.summary)).text = _xml(str(finding))
        clean = [tool for tool in self.calls if all(finding.tool != tool for finding in self.findings)]
        for tool in clean:
            test = ElementTree.SubElement(suite, "testcase", classname="tool", name=_xml(tool))
            if not any(self.calls[tool].values()):
                ElementTree.SubElement(test, "skipped", message="no example called it")
        totals = {"tests": "testcase", "failures": "*/failure", "skipped": "*/skipped"}
        suite.attrib |= {name: str(len(suite.findall(path))) for name, path in totals.items()}
        notes = [f"seed {self.seed}", *self.warnings, *self._caveats()]
        ElementTree.SubElement(suite, "system-out").text = _xml("\n".join(notes))
        root = ElementTree.Element("testsuites")
        root.append(suite)
        ElementTree.indent(root)
        return str(ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True), "ascii") + "\n"


def _xml(text: str) -> str:
    """XML has no way to hold control characters, or these two."""
    return visible(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
