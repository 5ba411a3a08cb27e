"""The public names of `bactrian`."""

from bactrian.agent import Agent
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.grammar.errors import BactrianError, PlanSyntaxError, PolicyError
from bactrian.interpreter.labels import Label
from bactrian.interpreter.limits import Limits
from bactrian.journal.errors import StoreError, UnknownRun
from bactrian.journal.events import Event
from bactrian.journal.responses import Amend, Answer, Refuse, Vouch
from bactrian.models import OpenAIModel
from bactrian.policies import Decision, Policy
from bactrian.policies.context import RunContext
from bactrian.results import ApprovalRequest, ForeseenCall, Report, Run, ToolCall, Usage
from bactrian.runs.inputs import Untrusted
from bactrian.tools.annotations import ToolDefinitionError
from bactrian.tools.tool import Tool

__all__ = [
    "Agent",
    "Amend",
    "Answer",
    "ApprovalRequest",
    "BactrianError",
    "Decision",
    "Diagnostic",
    "Event",
    "ForeseenCall",
    "Label",
    "Limits",
    "OpenAIModel",
    "PlanSyntaxError",
    "Policy",
    "PolicyError",
    "Refuse",
    "Report",
    "Run",
    "RunContext",
    "StoreError",
    "Tool",
    "ToolCall",
    "ToolDefinitionError",
    "UnknownRun",
    "Untrusted",
    "Usage",
    "Vouch",
]
