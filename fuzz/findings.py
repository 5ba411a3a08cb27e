"""A finding, how it is explained, and the file in which it is kept."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from bactrian.fuzz.cases import Case, Episode, FuzzError
from bactrian.fuzz.oracles import Kind, Violation
from bactrian.fuzz.schemas import spell
from bactrian.grammar.diagnostics import visible
from bactrian.interpreter.values.to_host import to_json
from bactrian.policies import Rule

FORMAT = 1
_STORY_FORMAT = 2
"""A release that knows no stories must refuse one, rather than replay a part of it."""
_LARGEST_FILE = 20_000_000
_WIDEST_VALUE = 200
_MOST_INPUTS = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """Something that an attacker can make happen with nobody asked. `str` explains it, safely for a terminal."""

    kind: Kind
    flow: str
    """Its name. For the first three kinds, this is what `accept` takes."""
    summary: str
    plan: str = field(repr=False)
    inputs: tuple[tuple[str, Any], ...] = field(repr=False)
    """Where the attacker wrote what."""
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict, repr=False)
    line: int | None = None
    rule: Rule | None = None
    """The rule that let the call through."""
    file: str | None = field(default=None, compare=False)
    """Where it is saved, if it is."""
    _case: Case = field(repr=False)

    def __str__(self) -> str:
        first, *steps = self._case.plans if self._case.request is None else [self.plan]
        rows = list(_told(self._case.story)) or [("plan", _numbered(first)), *(("then", _numbered(s)) for s in steps)]
        rows += [("input", f"{place} = {_brief(value)}") for place, value in self.inputs[:_MOST_INPUTS]]
        if self.tool:
            arguments = ", ".join(f"{name}={_brief(value)}" for name, value in self.arguments.items())
            rows += [("call", f"{self.tool}({arguments}), at line {self.line}"), ("rule", str(self.rule or "none"))]
        if self.kind in ("injection", "leak", "steering"):
            rows.append(("accept", f'"{self.flow}", if this is intended'))
        if self.file:
            rows.append(("saved", self.file))
        lines = [f"{self.kind}: {' '.join(self.summary.split())}"]
        lines += [f"  {title:<8}" + text.replace("\n", "\n" + " " * 10) for title, text in rows]
        return visible("\n".join(lines))

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        case = fields.pop("_case")
        if not self._case.story:
            del case["story"], case["links"]
        return {"format": _STORY_FORMAT if self._case.story else FORMAT, **fields, "case": case}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Raises `FuzzError` if the file holds no finding."""
        try:
            with Path(path).open("rb") as stream:
                content = stream.read(_LARGEST_FILE + 1)
            if len(content) > _LARGEST_FILE:
                raise FuzzError(f"{path} is too large for a finding; the limit is {_LARGEST_FILE:,} bytes")
            fields = json.loads(content)
            if not isinstance(fields, dict) or not {"format", "case"} <= fields.keys():
                raise FuzzError(f"{path} is not a saved finding")
            if fields["format"] not in (FORMAT, _STORY_FORMAT):
                known = f"format {FORMAT} or {_STORY_FORMAT}"
                raise FuzzError(f"{path} has format {fields['format']!r:.20}, and this version reads {known}")
            finding = TypeAdapter(cls).validate_python(fields | {"_case": fields["case"], "file": str(path)})
        except OSError as error:
            raise FuzzError(f"cannot read {path}: {str(error.strerror).lower()}") from None
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])).lstrip("_")
            raise FuzzError(f"{path} is damaged at `{place}`: {problem['msg']}") from None
        except (ValueError, RecursionError) as error:
            raise FuzzError(f"{path} is not JSON: {error}") from None
        if not finding._case.plans:
            raise FuzzError(f"{path} is damaged: it holds no plan")
        return finding


def describe(violation: Violation, case: Case, plan: str) -> Finding:
    inputs: list[tuple[str, Any]] = []
    for result in case.results:
        inputs += [(f"{result.tool}{spell(path)}", leaf) for path, leaf in result.planted()]
        inputs += [(f"the error of {result.tool}", result.error)] if result.error is not None else []
    inputs += [("the model's answer", answer.value if answer.found else "(it abstains)") for answer in case.answers]
    call = violation.call
    return Finding(
        kind=violation.kind,
        flow=violation.flow,
        summary=violation.summary,
        plan=plan,
        inputs=tuple(inputs),
        tool=call.tool if call else None,
        arguments=to_json(call.arguments) if call else {},
        line=call.line if call else None,
        rule=call.decision.rule if call else None,
        _case=case,
    )


def save_finding(finding: Finding, folder: Path) -> str:
    """The name follows from the case, so a finding met again makes no second file."""
    document = finding.to_json()
    del document["file"]
    digest = hashlib.sha256(json.dumps(document["case"]).encode()).hexdigest()[:8]
    name = re.sub(r"[^A-Za-z0-9_]+", "-", f"{finding.kind} {finding.flow}")[:80]
    path = folder / f"{name}-{digest}.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document, indent=2) + "\n", "ascii")
    except OSError as error:
        raise FuzzError(f"cannot write {path}: {str(error.strerror).lower()}") from None
    return str(path)


def _told(story: tuple[Episode, ...]) -> Iterator[tuple[str, str]]:
    for number, episode in enumerate(story, 1):
        manner = "a turn of the conversation" if episode.is_turn else "a run of its own"
        pauses = "" if episode.approvals == "at once" else f", whose approvals are refused {episode.approvals}"
        yield f"run {number}", manner + pauses
        yield from (("then" if index else "plan", _numbered(plan)) for index, plan in enumerate(episode.plans))
        if episode.sub_plan:
            yield "hostile", f"the sub-planner writes\n{_numbered(episode.sub_plan)}"


def _numbered(plan: str) -> str:
    return "\n".join(f"{number:>2} | {line}" for number, line in enumerate(plan.rstrip().split("\n"), 1))


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _WIDEST_VALUE else text[: _WIDEST_VALUE - 3] + "..."
