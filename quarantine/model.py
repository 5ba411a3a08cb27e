"""All that Bactrian needs from a language model: messages in, text out, and no tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from bactrian.grammar.errors import BactrianError


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Completion:
    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    """In the currency of the model's prices; 0 if it was given none."""


class ModelError(BactrianError):
    """A model gave no usable reply. The message says why, and what to try.

    It may quote a server, which may quote the request. `spent` is what the unusable reply used up.
    """

    def __init__(self, message: str, *, spent: Completion | None = None) -> None:
        super().__init__(message)
        self.spent = spent


class Model(Protocol):
    """Called from any thread, and from several at once."""

    @property
    def name(self) -> str: ...

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        """Reply to `messages`, in JSON that fits `schema` if there is one. Raises `ModelError`."""
