"""The parsers of plans and policies, and the diagnostics that they report."""

from bactrian.grammar.plan_parser import parse_plan

__all__ = ["parse_plan"]
