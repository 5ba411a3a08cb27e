"""All that Bactrian needs from a language model: messages in, text out, and no tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Completion:
    text: str
    input_tokens: int = 0
    output_tokens: int = 0


class ModelError(Exception):
    """A model gave no usable reply. The message says why, and what to try."""


class Model(Protocol):
    """Called from any thread, and from several at once."""

    @property
    def name(self) -> str: ...

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        """Reply to `messages`, in JSON that fits `schema` if there is one. Raises `ModelError`."""
