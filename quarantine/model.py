"""All that Bactrian needs from a language model: messages in, text out, and no tools."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from bactrian.grammar.errors import BactrianError
from bactrian.quarantine.attachments import Attachment

_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|maximum context|too many (input )?tokens|maximum number of tokens"
    r"|maximum (model|prompt) length|reduce the length|input tokens exceed|`inputs` tokens \+"
    r"|(?<!took )(?<!takes )(?<!taking )too (long|large)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """The images and PDFs that `content` refers to. Only a model that `accepts_attachments` is sent any."""
        return ()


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


class InputTooLong(ModelError):
    """The messages are more than the model can read."""


def says_too_long(complaint: str) -> bool:
    """Whether these are a provider's words for an input that does not fit. They share no code for it."""
    return bool(_TOO_LONG.search(complaint))


def accepts_attachments(model: "Model") -> bool:
    return getattr(model, "accepts_attachments", False) is True


def is_small(model: "Model | None") -> bool:
    return getattr(model, "is_small", False) is True


class Model(Protocol):
    """Called from any thread, and from several at once.

    One that passes on each `Message.attachments` says so with the attribute `accepts_attachments = True`.
    A planner with `is_small = True` gets the short prompt, and hints.
    """

    @property
    def name(self) -> str: ...

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        """Reply to `messages`, in JSON that fits `schema` if there is one. Raises `ModelError`."""
