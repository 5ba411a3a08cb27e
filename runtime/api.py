"""The public names of `bactrian`."""

from bactrian.agent import Agent
from bactrian.approvals import Vouch
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.grammar.errors import BactrianError, PlanSyntaxError, PolicyError
from bactrian.interpreter.labels import Label
from bactrian.interpreter.limits import Limits
from bactrian.journal.events import Event
from bactrian.journal.stores import StoreError
from bactrian.models import OpenAIModel
from bactrian.policies import Decision, Policy
from bactrian.preflight import ForeseenCall
from bactrian.results import ApprovalRequest, Report, Run, ToolCall, Usage
from bactrian.tool_types import ToolDefinitionError
from bactrian.tools import Tool

__all__ = [
    "Agent",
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
    "Report",
    "Run",
    "StoreError",
    "Tool",
    "ToolCall",
    "ToolDefinitionError",
    "Usage",
    "Vouch",
]
