"""The models that Bactrian can talk to. Their SDKs are imported on first use."""

from bactrian.models.local import local_model
from bactrian.models.openai_model import OpenAIModel

__all__ = ["OpenAIModel", "local_model"]
