"""What a command works with, whether flags or the project's `bactrian.toml` gave it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bactrian.interpreter.limits import Limits

FILE_NAME = "bactrian.toml"


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSettings:
    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """A value may hold `${NAME}`, which is read from the environment when the model is loaded."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The rest of `OpenAIModel`'s: prices, patience and request options."""

    @property
    def is_local(self) -> bool:
        return self.name.partition(":")[0] == "local"


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    folder: Path = Path()
    """Where the modules that `tools` names are looked for."""
    tools: tuple[str, ...] = ()
    mcp: Path | Mapping[str, Mapping[str, Any]] | None = None
    """A file of `mcpServers`, or the servers by name."""
    mcp_lock: Path | None = None
    policy: Path | None = None
    shadow_policy: Path | None = None
    instructions: str | None = None
    model: ModelSettings | None = None
    quarantine_model: ModelSettings | None = None
    limits: Limits = field(default_factory=Limits)
    store: str | None = None
    """With none, runs are kept in memory."""
    fleet: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of `Fleet` and of its `serve`."""
    gateway: Mapping[str, Any] = field(default_factory=dict)
    """Arguments of `openai_app`, and under `users` each one's `token_env`, `role` and `approves`."""

    def without_models(self) -> "Settings":
        return replace(self, model=None, quarantine_model=None)


def lock_beside(file: Path) -> Path:
    return file.parent / f"{file.stem}.lock"
