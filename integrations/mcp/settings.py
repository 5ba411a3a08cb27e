"""Reads the `mcpServers` JSON that MCP hosts have in common."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ValidationError, model_validator

from bactrian.grammar.errors import BactrianError

_LARGEST_FILE = 16 << 20
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class McpError(BactrianError):
    """An MCP server cannot be configured, reached or served, or its tools are not those that were pinned."""


def _expand(text: str) -> str:
    def value(reference: re.Match[str]) -> str:
        found = os.environ.get(reference[1], reference[2])
        if found is None:
            raise ValueError(f"the environment variable `{reference[1]}` is not set")
        return found

    return _VARIABLE.sub(value, text)


_Text = Annotated[str, AfterValidator(_expand)]


class ServerSettings(BaseModel):
    """Other hosts' keys, such as `autoApprove`, are ignored: only the policy grants anything."""

    type: Literal["stdio", "http", "streamable-http", "streamableHttp"] | None = None
    command: _Text = ""
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: _Text | None = None
    url: _Text = ""
    headers: dict[str, _Text] = {}

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        for name, value in self.headers.items():  # The HTTP client's own refusal would quote the secret.
            if not (value.isascii() and value.isprintable() and value == value.strip()):
                raise ValueError(f"the header `{name}` must be printable ASCII, with no space at either end")
        return self


def read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise McpError(f"`{path}` is larger than {_LARGEST_FILE >> 20} MB")
        return json.loads(content)
    except OSError as error:
        raise McpError(f"`{path}` cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise McpError(f"`{path}` is not JSON: {error}") from None


def read_servers(source: Path | Mapping[str, Any]) -> dict[str, ServerSettings]:
    """The enabled servers by name, from a whole document or from the value of its `mcpServers`."""
    document = read_json(source) if isinstance(source, Path) else source
    place = f" in `{source}`" if isinstance(source, Path) else ""
    entries = document.get("mcpServers", document) if isinstance(document, Mapping) else None
    if not isinstance(entries, Mapping) or not all(isinstance(entry, Mapping) for entry in entries.values()):
        raise McpError(f"`mcpServers`{place} must map each server's name to its settings")
    servers = {}
    for name, entry in entries.items():
        if entry.get("disabled") is True:
            continue
        try:
            servers[name] = server = ServerSettings.model_validate(dict(entry))
        except ValidationError as error:
            problem = error.errors()[0]  # Not the error's own text, which quotes values and so secrets.
            key = ".".join(map(str, [name, *problem["loc"]]))
            raise McpError(f"MCP server `{key}`{place}: {problem['msg'].removeprefix('Value error, ')}") from None
        if server.cwd and isinstance(source, Path):
            server.cwd = str(source.parent.absolute() / server.cwd)
    return servers
