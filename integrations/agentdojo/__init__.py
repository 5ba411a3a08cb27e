"""Bactrian on the AgentDojo benchmark, with a policy for each of its suites."""

from bactrian.integrations import require_extra

require_extra("agentdojo", "agentdojo")

from bactrian.integrations.agentdojo.agents import agent_for  # noqa: E402
from bactrian.integrations.agentdojo.pipeline import BactrianPipeline  # noqa: E402

__all__ = ["BactrianPipeline", "agent_for"]
