"""OpenAI's chat API in front of a policy: a client keeps its own tools and its own loop, and changes one URL."""

from bactrian.integrations import require_extra

require_extra("gateway", "starlette", "uvicorn")

from bactrian.integrations.gateway.access import Caller, GatewayError  # noqa: E402
from bactrian.integrations.gateway.app import openai_app  # noqa: E402

__all__ = ["Caller", "GatewayError", "openai_app"]
