"""Bactrian: tool-using LLM agents that the text their tools return cannot take over."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bactrian.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """The names load on first use, so that a command or a sub-package pays only for what it needs."""
        if name == "__all__" or name[:1].isupper():
            return getattr(import_module("bactrian.api"), name)
        raise AttributeError(f"module 'bactrian' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
