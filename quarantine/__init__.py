"""Typed extraction from untrusted text, by a model that has no tools and no history."""

from bactrian.quarantine.extraction import extract
from bactrian.quarantine.model import Completion, Message, Model, ModelError
from bactrian.quarantine.schema import json_schema

__all__ = ["Completion", "Message", "Model", "ModelError", "extract", "json_schema"]
