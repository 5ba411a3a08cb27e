"""Policies: checking them against tools, deciding calls and labelling results."""

from bactrian.policies.calls import Call, Decision, History, Rule, Verdict
from bactrian.policies.policy import Policy
from bactrian.policies.rulebook import Rulebook
from bactrian.policies.signatures import Parameter, ToolSignature

__all__ = ["Call", "Decision", "History", "Parameter", "Policy", "Rule", "Rulebook", "ToolSignature", "Verdict"]
