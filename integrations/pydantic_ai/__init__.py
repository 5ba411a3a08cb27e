"""Pydantic AI's tools as Bactrian's, and its models as the planner or the quarantined model."""

from bactrian.integrations import require_extra

require_extra("pydantic-ai", "pydantic_ai")

from bactrian.integrations.pydantic_ai.model import PydanticAIModel  # noqa: E402
from bactrian.integrations.pydantic_ai.tools import from_pydantic_ai, from_toolset  # noqa: E402

__all__ = ["PydanticAIModel", "from_pydantic_ai", "from_toolset"]
