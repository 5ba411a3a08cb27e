"""What an agent hands back to its host."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.labels import CLEAN, Label
from bactrian.policies import Decision
from bactrian.preflight import ForeseenCall

Status = Literal["completed", "rejected", "blocked", "paused", "failed", "exhausted"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalRequest:
    """A call that the policy leaves to a person. `arguments` are exactly what the tool would receive."""

    id: str
    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    reason: str = field(repr=False)
    """The rule, and where the values came from."""
    line: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """One call that reached the gate."""

    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    line: int
    decision: Decision
    outcome: Literal["done", "failed", "denied", "refused", "waiting"]
    """`denied` by the policy, `refused` by a person, or `waiting` for one."""
    result: Any = field(default=None, repr=False)
    """What it returned, as plain data."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelUsage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    tool_calls: int = 0
    seconds: float = 0.0
    models: Mapping[str, ModelUsage] = field(default_factory=dict)
    """By the model's name."""

    @property
    def model_calls(self) -> int:
        return sum(model.calls for model in self.models.values())

    @property
    def tokens(self) -> int:
        return sum(model.input_tokens + model.output_tokens for model in self.models.values())

    @property
    def cost(self) -> float:
        return sum(model.cost for model in self.models.values())


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """What is known of a plan before it runs."""

    plan: str
    diagnostics: tuple[Diagnostic, ...] = ()
    forecast: tuple[ForeseenCall, ...] = ()

    @property
    def ok(self) -> bool:
        return all(diagnostic.severity != "error" for diagnostic in self.diagnostics)


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """How a run ended, or why it is waiting. The output and the error can hold text from tools."""

    id: str
    status: Status
    output: str = field(default="", repr=False)
    label: Label = CLEAN
    error: Diagnostic | None = field(default=None, repr=False)
    plan: str | None = field(default=None, repr=False)
    calls: tuple[ToolCall, ...] = field(default=(), repr=False)
    pending: tuple[ApprovalRequest, ...] = ()
    usage: Usage = field(default_factory=Usage, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One step of a run. `details` never holds data from a tool; `values` may. Both are plain JSON."""

    run_id: str
    kind: str
    details: Mapping[str, Any]
    values: Mapping[str, Any] = field(default_factory=dict, repr=False)
