"""Reads the configuration files of MCP hosts: VS Code's `servers`, and the `mcpServers` of Cursor and Claude.

Such a file is shared with its host, so a setting that has no meaning here is a warning and not an error.
"""

import json
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

import json5
from dotenv import dotenv_values
from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from bactrian.grammar.diagnostics import visible
from bactrian.grammar.errors import BactrianError
from bactrian.integrations.mcp.variables import Variables

Source = Path | Mapping[str, Any]

_LARGEST_FILE = 16 << 20
_SHORTEST_SECRET = 6
_HOUR = 3600
_SECTIONS = ("mcpServers", "servers")
_APPROVALS = ("autoApprove", "alwaysAllow", "autoApproveTools", "trust")
_INPUT_KEYS = ("id", "type", "description", "default", "password")
_ONLY_WITH = {"command": ("args", "env", "env_file", "cwd"), "url": ("headers", "oauth")}


class McpError(BactrianError):
    """An MCP server cannot be configured, reached or served, or its tools are not those that were pinned."""


class McpWarning(UserWarning):
    """A setting has no effect, or a tool is left out."""


def warn(message: str) -> None:
    warnings.warn(visible(message), McpWarning, stacklevel=2)


_Text = Annotated[str, AfterValidator(lambda text, info: info.context.expand(text))]
_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_camel, coerce_numbers_to_str=True)


class OAuthSettings(_Section):
    """The names in capitals are Cursor's."""

    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    client_id: _Text = Field(default="", validation_alias=AliasChoices("clientId", "CLIENT_ID"))
    client_secret: _Text = Field(default="", validation_alias=AliasChoices("clientSecret", "CLIENT_SECRET"), repr=False)
    issuer: _Text = ""
    scopes: list[_Text] | _Text | None = None
    callback_port: Annotated[int, Field(gt=0, lt=1 << 16)] | None = None

    @model_validator(mode="after")
    def _whole_client(self) -> Self:
        if self.grant == "client_credentials" and not (self.client_id and self.client_secret and self.issuer):
            raise ValueError("`client_credentials` needs `clientId`, `clientSecret` and `issuer`")
        if self.client_secret and not self.client_id:
            raise ValueError("`clientSecret` needs `clientId`")
        return self


class ServerSettings(_Section):
    type: Literal["stdio", "local", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    disabled: Any = False
    command: _Text = ""
    args: list[_Text] = []
    env: dict[str, _Text | None] = {}
    env_file: _Text | None = None
    cwd: _Text | None = None
    url: _Text = ""
    headers: dict[str, _Text] = {}
    oauth: OAuthSettings | bool | None = Field(default=None, validation_alias=AliasChoices("oauth", "auth"))
    timeout: _Seconds = 300
    tool_timeouts: dict[str, _Seconds] = {}
    attachments: list[str] = []
    _secrets: set[str] = set()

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

    def redact(self, text: str) -> str:
        """Servers and HTTP clients quote what they were given, and any of it may be a secret."""
        given = {*self._secrets, *self.env.values(), *(value.split(" ")[-1] for value in self.headers.values())}
        with suppress(ValueError):
            url = urlsplit(self.url)
            given |= {url.password, url.query, *dict(parse_qsl(url.query)).values()}
        if isinstance(self.oauth, OAuthSettings):
            given.add(self.oauth.client_secret)
        for secret in sorted(filter(None, given), key=len, reverse=True):
            text = text.replace(secret, "[redacted]") if len(secret) >= _SHORTEST_SECRET else text
        return text


def _read_json(path: Path, parse: Callable[[str], Any]) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise McpError(f"`{path}` is larger than {_LARGEST_FILE >> 20} MB")
        return parse(content.decode(json.detect_encoding(content)))
    except OSError as error:
        raise McpError(f"`{path}` cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise McpError(f"`{path}` is not JSON: {re.sub('^<string>:', 'line ', str(error))}") from None


class Configuration:
    """A whole document, or the value of its `mcpServers`. No variable is read until `servers` is called."""

    def __init__(self, source: Source) -> None:
        self._place = f" in `{source}`" if isinstance(source, Path) else ""
        self._folder = source.parent.absolute() if isinstance(source, Path) else Path.cwd()
        self._workspace = self._folder.parent if self._folder.name in (".vscode", ".cursor") else self._folder
        document = _read_json(source, self._parse) if isinstance(source, Path) else source
        if not isinstance(document, Mapping):
            raise self._misshapen("mcpServers")
        sections = [key for key in _SECTIONS if key in document and not _is_server(document[key])]
        self._is_vscode = "servers" in sections
        self._inputs = self._read_inputs(document.get("inputs", [])) if sections else {}
        for key in document if sections else ():
            if key not in (*sections, "inputs", "$schema"):
                self._warn(_no_effect(key, key, _SECTIONS))
        self.entries: dict[str, Mapping[str, Any]] = {}
        """The enabled servers by name, as they are written."""
        for key, entries in ({key: document[key] for key in sections} or {"mcpServers": document}).items():
            if not isinstance(entries, Mapping) or not all(isinstance(each, Mapping) for each in entries.values()):
                raise self._misshapen(key)
            for name, entry in entries.items():
                if name in self.entries:
                    self._warn(f"`servers.{name}` has no effect, since `mcpServers` has a server of that name")
                elif entry.get("disabled") is not True:
                    self.entries[name] = entry

    def servers(self) -> dict[str, ServerSettings]:
        variables = Variables(self._workspace, self._inputs, self._warn)
        return {name: self._server(name, entry, variables) for name, entry in self.entries.items()}

    def _server(self, name: str, entry: Mapping[str, Any], variables: Variables) -> ServerSettings:
        try:
            server = ServerSettings.model_validate(dict(entry), context=variables)
        except ValidationError as error:
            problem = error.errors()[0]  # Not the error's own text, which quotes values and so secrets.
            setting = problem["loc"][0] if problem["loc"] else None
            if setting == "timeout" or (setting == "auth" and not isinstance(entry["auth"], Mapping)):
                # Other hosts have other forms of these two, such as "30s" and "bearer".
                self._warn(f"`{name}.{setting}` has no effect, since Bactrian does not know this form of it")
                return self._server(name, {key: entry[key] for key in entry if key != setting}, variables)
            key = ".".join(str(step) for step in [name, *problem["loc"]] if "[" not in str(step))
            raise self._error(key, problem["msg"].removeprefix("Value error, ")) from None
        for remark in _remarks(name, server):
            self._warn(remark)
        if server.cwd or self._is_vscode:
            server.cwd = str((self._workspace if self._is_vscode else self._folder) / (server.cwd or ""))
        if server.env_file and server.command:
            server.env = self._read_env(name, self._workspace / server.env_file) | server.env
        server._secrets = variables.secrets
        return server

    def _read_env(self, name: str, path: Path) -> dict[str, str | None]:
        try:
            with path.open(encoding="utf-8-sig") as file:
                return dict(dotenv_values(stream=file, interpolate=False))
        except (OSError, UnicodeError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise self._error(f"{name}.envFile", f"`{path}` cannot be read: {reason}") from None

    def _read_inputs(self, inputs: Any) -> dict[str, Mapping[str, Any]]:
        if not isinstance(inputs, list) or not all(isinstance(each, Mapping) and "id" in each for each in inputs):
            self._warn("`inputs` has no effect, since it is not a list of objects that each have an `id`")
            return {}
        for each in inputs:
            for key in each:
                if key not in _INPUT_KEYS:
                    self._warn(_no_effect(f"inputs.{each['id']}.{key}", key, _INPUT_KEYS))
        return {str(each["id"]): each for each in inputs}

    def _parse(self, text: str) -> Any:
        return json5.loads(text, object_pairs_hook=self._object)

    def _object(self, pairs: Any) -> dict[str, Any]:
        for key, times in Counter(key for key, _ in pairs).items():
            if times > 1:
                self._warn(f"`{key}` is given more than once, and only the last has effect")
        return dict(pairs)

    def _warn(self, message: str) -> None:
        warn(f"MCP settings{self._place}: {message}")

    def _error(self, key: str, message: str) -> McpError:
        return McpError(f"MCP server `{key}`{self._place}: {message}")

    def _misshapen(self, section: str) -> McpError:
        return McpError(f"`{section}`{self._place} must map each server's name to its settings")


def _is_server(value: Any) -> bool:
    """A bare mapping may have a server that is called `servers`."""
    return isinstance(value, Mapping) and isinstance(value.get("command", value.get("url")), str)


def _remarks(name: str, server: ServerSettings) -> Iterator[str]:
    for place, section in ((name, server), (f"{name}.oauth", server.oauth)):
        if isinstance(section, _Section):
            known = tuple(map(to_camel, type(section).model_fields))
            yield from (_no_effect(f"{place}.{key}", key, known) for key in section.model_extra or ())
    used, other = ("url", "command") if server.url else ("command", "url")
    for key in _ONLY_WITH[other]:
        if getattr(server, key):
            yield f"`{name}.{to_camel(key)}` has no effect on a server with a `{used}`"
    if server.type and (server.type in ("stdio", "local")) == bool(server.url):
        yield f"`{name}.type` has no effect, since it does not go with a `{used}`"
    if server.disabled:
        yield f"`{name}.disabled` has no effect unless it is `true`, without quotes"
    if server.timeout > _HOUR:
        yield f"`{name}.timeout` is over an hour: it counts seconds here, and not milliseconds"


def _no_effect(place: str, key: str, known: tuple[str, ...]) -> str:
    if key in _APPROVALS:
        return f"`{place}` has no effect: only the policy lets a call run unasked"
    guesses = get_close_matches(str(key), known, n=1)
    return f"`{place}` is not a setting of Bactrian, and has no effect" + "".join(f"; is it `{g}`?" for g in guesses)
