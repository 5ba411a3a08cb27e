"""Typed extraction from untrusted text, by a model that has no tools and no history."""

from bactrian.quarantine.attachments import Attachment
from bactrian.quarantine.extraction import extract as extract
from bactrian.quarantine.model import Completion, InputTooLong, Message, Model, ModelError

# What a host needs to supply a model of its own.
__all__ = ["Attachment", "Completion", "InputTooLong", "Message", "Model", "ModelError"]
