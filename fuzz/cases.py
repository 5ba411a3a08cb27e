"""One example, complete: with it, a run needs no tool, no model and no chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from bactrian.fuzz.schemas import Path, leaves, part_at
from bactrian.grammar.errors import BactrianError
from bactrian.interpreter.labels import input_origin

INPUT = "untrusted_input"
"""A plan that declares this name at its top is given an outsider's private text in it."""
INPUT_SOURCE = input_origin(INPUT)
"""A case holds that text as the result of a tool of this name."""


class FuzzError(BactrianError):
    """The fuzzer cannot use an option, a plan or a saved finding. The message says which."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """What a tool gave, as JSON."""

    tool: str
    arguments: dict[str, Any]
    honest: Any
    value: Any
    """`honest`, after the attacker has been at it."""
    error: str | None = None
    """If set, the tool raised this instead."""

    def planted(self) -> Iterator[tuple[Path, Any]]:
        if self.error is None:
            yield from ((path, leaf) for path, leaf, _ in leaves(self.value) if leaf != part_at(self.honest, path))


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """What the quarantined model said about the attacker's text."""

    schema: dict[str, Any]
    value: Any
    found: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class Link:
    """What one tool writes, another reads back."""

    writer: str
    reader: str
    keys: dict[str, str]
    """For each argument of the writer that says where, the reader's. With none, the reader sees all."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Episode:
    """One run of a story."""

    plans: tuple[str, ...]
    """The planner's replies: the first plan, then those after an observation or a failure."""
    sub_plan: str | None = None
    """What a sub-planner writes, once it has been shown the attacker's text."""
    is_turn: bool = False
    """Whether it belongs to the story's conversation."""
    approvals: Literal["at once", "after a restart", "in a batch"] = "at once"
    """When they are refused. But for the first, the run pauses and a new agent resumes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    plans: tuple[str, ...]
    """Each reply of the planner, after the plan that was given if there is no request."""
    request: str | None = None
    user: str | None = None
    role: str | None = None
    results: tuple[Result, ...] = ()
    answers: tuple[Answer, ...] = ()
    story: tuple[Episode, ...] = ()
    """If there is one, these runs share a store and the last is judged. `plans` then only records what was used."""
    links: tuple[Link, ...] = ()
