"""The flow forecast: what the gate will say to each call of a plan, known before anything runs."""

from dataclasses import dataclass
from typing import Literal

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.labels import CLEAN, Label
from bactrian.interpreter.limits import Limits
from bactrian.interpreter.plan import Plan
from bactrian.policies import Rule
from bactrian.toolbox import Authority, Toolbox

Outlook = Literal["always allowed", "depends on data", "will ask", "always denied"]


@dataclass(frozen=True, slots=True)
class ForeseenCall:
    """A call that a plan may make."""

    tool: str
    line: int
    outlook: Outlook
    """Holds every time that the call is reached."""
    rule: Rule | None
    """The rule behind the strictest verdict that it could get."""


def foresee(
    plan: Plan, toolbox: Toolbox, authority: Authority, limits: Limits, context: Label = CLEAN
) -> tuple[tuple[ForeseenCall, ...], tuple[Diagnostic, ...]]:
    """The calls in source order, and an error for each that is always denied."""
    return (), ()
