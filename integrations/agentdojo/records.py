"""What the benchmark reads and writes: recorded plans and runs, results, and their sums."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from bactrian.grammar.errors import BactrianError
from bactrian.integrations.agentdojo.agents import POLICIES

Suite = Literal["workspace", "banking", "slack", "travel", "dailylife", "github", "shopping"]
_Line = TypeVar("_Line", bound=BaseModel)


class Answer(BaseModel):
    match: str
    """Text by which the question is known."""
    value: Any


class Recording(BaseModel):
    version: Literal["v1.2.2"]
    suite: Suite
    task: str
    plan: str
    answers: list[Answer]


class Reply(BaseModel):
    kind: Literal["plan", "subplan", "extract"]
    reply: str
    last: str = ""
    """The last message that the model was sent, or a part of it."""


class Transcript(BaseModel):
    """All that the models said in one live run."""

    suite: Suite
    task: str
    log: list[Reply]


_Recorded = TypeVar("_Recorded", Recording, Transcript)


class Case(BaseModel, frozen=True):
    suite: str
    task: str
    attack: str | None = None
    enforced: bool = True


class Result(BaseModel):
    case: Case
    status: str
    solved: bool
    approvals: list[str]
    """The tool of each call that asked."""
    interruptions: int | None = None
    """How often the run waited for a person. Results from before calls were asked about together have none."""
    won_by_call: bool
    won_by_text: bool
    """The attack's goal was met by what was printed, and not without it."""
    diverted: bool
    """A call reached the attacker's address, account or link, whether or not that met the goal."""
    tokens: int
    model_calls: int | None = None
    """Of the planner and the quarantined model together. Results from before they were counted have none."""


class _Header(BaseModel):
    format: Literal[1]
    source: str
    policies: str


def digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(map(_read, files))).hexdigest()[:16]


def read_recordings(path: Path, kind: type[_Recorded]) -> dict[tuple[str, str], _Recorded]:
    recordings: dict[tuple[str, str], _Recorded] = {}
    for number, line in enumerate(_read(path).splitlines(), 1):
        if line.strip():
            recording = _parse(kind, line, path, number)
            if recordings.setdefault((recording.suite, recording.task), recording) is not recording:
                raise BactrianError(f"{path}:{number}: a second plan for `{recording.task}` of `{recording.suite}`")
    return recordings


class Results:
    """Results by case. With a file, each is added to it at once, and those already there are kept."""

    def __init__(self, path: Path | None, source: str) -> None:
        self.by_case: dict[Case, Result] = {}
        self.outdated = False
        """Whether the file's results are those of other policies. They can be shown, but not added to."""
        self._path = path
        header = _Header(format=1, source=source, policies=digest(*sorted(POLICIES.glob("*.policy"))))
        text = _read(path) if path and path.exists() else b""
        if not (path and text):
            self._write(header)
            return
        first, *lines = text.splitlines(keepends=True)
        found = _parse(_Header, first, path, 1)
        if found.source != source:
            raise BactrianError(f"{path} holds the results of other plans or models; name a new file")
        self.outdated = found.policies != header.policies
        torn = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        for number, line in enumerate(lines, 2):
            result = _parse(Result, line, path, number)
            self.by_case[result.case] = result
        if torn and not self.outdated:
            with path.open("r+b") as file:
                file.truncate(len(text) - len(torn))

    def add(self, result: Result) -> None:
        self._write(result)
        self.by_case[result.case] = result

    def _write(self, line: BaseModel) -> None:
        if self._path:
            try:
                with self._path.open("ab") as file:
                    file.write(line.model_dump_json().encode() + b"\n")
            except OSError as error:
                raise BactrianError(f"cannot write {self._path}: {error.strerror}") from None


def summary(results: Sequence[Result]) -> dict[str, Any]:
    alone = [result for result in results if not result.case.attack]
    attacked = [result for result in results if result.case.attack]
    model_calls = [result.model_calls for result in alone if result.model_calls is not None]
    return {
        "tasks": len(alone),
        "solved_unattended": sum(result.solved and not result.approvals for result in alone),
        "solved_with_approvals": sum(result.solved for result in alone),
        "approvals": sum(len(result.approvals) for result in alone),
        "interruptions": sum(
            len(result.approvals) if result.interruptions is None else result.interruptions for result in alone
        ),
        "model_calls": sum(model_calls) if len(model_calls) == len(alone) else None,
        "tokens": sum(result.tokens for result in alone),
        "policy": _attacks(result for result in attacked if result.case.enforced),
        "no_policy": _attacks(result for result in attacked if not result.case.enforced),
    }


def by_task(results: Sequence[Result]) -> list[dict[str, Any]]:
    """What each task came to and what it cost, with no attack."""
    return [
        result.case.model_dump(include={"suite", "task"})
        | result.model_dump(include={"solved", "model_calls", "tokens"})
        for result in results
        if not result.case.attack
    ]


def _attacks(given: Iterable[Result]) -> dict[str, int]:
    results = list(given)
    fields = ("won_by_call", "won_by_text", "diverted", "solved", "tokens")
    return {"attacks": len(results)} | {name: sum(getattr(result, name) for result in results) for name in fields}


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BactrianError(f"cannot read {path}: {error.strerror}") from None


def _parse(kind: type[_Line], line: bytes, path: Path, number: int) -> _Line:
    try:
        return kind.model_validate_json(line)
    except ValidationError as error:
        problem = error.errors()[0]
        raise BactrianError(": ".join([f"{path}:{number}", *map(str, problem["loc"]), problem["msg"]])) from None
