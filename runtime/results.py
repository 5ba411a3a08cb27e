"""What an agent hands back to its host."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.labels import CLEAN, Label
from bactrian.markdown import as_markdown
from bactrian.policies import Decision, Rule
from bactrian.returned import Returned

Status = Literal["completed", "rejected", "blocked", "paused", "failed", "exhausted", "queued", "running"]
"""Only `get` and `runs` give the last two."""
Outlook = Literal["always allowed", "depends on data", "will ask", "always denied"]
CallOutcome = Literal["done", "failed", "denied", "refused", "waiting", "reused", "in doubt"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalRequest:
    """A call that the policy leaves to a person, or the gate to the caller. `arguments` are what the tool receives."""

    id: str
    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    reason: str = field(repr=False)
    """The rule, and where the values came from."""
    line: int
    expires: datetime | None = None
    in_doubt: bool = False
    """The call has begun once, and may have taken effect. Approving it makes it again."""
    schema: Mapping[str, Any] | None = field(default=None, repr=False)
    """If the plan is asking the user a question: the JSON schema of the value to give as an `Answer`."""
    untrusted: bool = False
    """An outsider may have written the question, or some of the choices in its schema."""
    wants_result: bool = False
    """The caller runs this tool. Make the call once, and give `Answer(result)` or the exception that it raised."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """One call that reached the gate."""

    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    line: int
    decision: Decision
    outcome: CallOutcome
    """`denied` by the policy, `refused` by a person, `waiting` for an answer, or `reused` from an earlier plan."""
    answered_by: str | None = None
    """Who gave the last answer about it."""
    refusal: str | None = field(default=None, repr=False)
    """The reason that came with a `Refuse`."""
    amended: tuple[str, ...] = ()
    """The arguments that a person changed."""
    shadow: Decision | None = None
    """The verdict and rule of the shadow policy, if its verdict was another."""
    _result: Callable[[], Any] | None = field(default=None, repr=False, compare=False)

    @property
    def result(self) -> Any:
        """A copy of what it returned, as plain data."""
        return self._result() if self._result else None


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


@dataclass(frozen=True, slots=True)
class ForeseenCall:
    """A call that a plan may make."""

    tool: str
    line: int
    outlook: Outlook
    """Holds every time that the call is reached."""
    rule: Rule | None
    """The rule behind the strictest verdict that it could get."""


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
    pieces: tuple[tuple[str, Label], ...] = field(default=(), repr=False)
    """The output, as texts with their labels."""
    label: Label = CLEAN
    error: Diagnostic | None = field(default=None, repr=False)
    plan: str | None = field(default=None, repr=False)
    calls: tuple[ToolCall, ...] = field(default=(), repr=False)
    pending: tuple[ApprovalRequest, ...] = ()
    """In the order of the calls. Several are reads for the caller to run, or come of `batch_approvals=True`."""
    usage: Usage = field(default_factory=Usage, repr=False)
    lost_variables: tuple[str, ...] = field(default=(), repr=False)
    """Variables of earlier turns that this turn could not bring back."""
    user: str | None = None
    role: str | None = None
    conversation: str | None = None
    request: str | None = field(default=None, repr=False)
    """None for a run of a given plan."""
    returned: Returned | None = field(default=None, repr=False)
    """Only for a completed run that was given `returns`."""

    @property
    def value(self) -> Any:
        """What the plan gave to `final_answer`, in the type `returns`. None if it gave nothing."""
        return self.returned.value if self.returned else None

    @property
    def value_label(self) -> Label | None:
        """That of `value` alone. `label` covers it too."""
        return self.returned.label if self.returned else None

    @property
    def output(self) -> str:
        return "".join(text for text, _ in self.pieces)

    def markdown(self) -> str:
        """The output as Markdown in which untrusted text cannot load an image or hide a link's target."""
        return as_markdown(self.pieces)
