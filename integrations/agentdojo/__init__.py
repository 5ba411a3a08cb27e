"""Bactrian on the AgentDojo benchmark."""

from bactrian.integrations import require_extra

require_extra("agentdojo", "agentdojo")
