"""Reads `bactrian.toml`. Its paths are relative to it, and it names environment variables in place of secrets."""

import json
import os.path
import re
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Required

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo, WrapValidator, with_config
from typing_extensions import TypedDict

from bactrian.cli.settings import ModelSettings, Settings, lock_beside
from bactrian.cli.toml_files import Mistake, read_toml
from bactrian.interpreter.limits import Limits
from bactrian.models import OpenAIModel

FORMAT = 1
_SQLITE = "sqlite:///"
_REFERENCE = re.compile(r"\$\{(?:env:|input:)?[\w-]+\}")
_SECRET = r"(?:token|api.?key|(?<![a-z])key|secret|password|authorization|cookie)"
_SECRET_NAME = re.compile(rf"{_SECRET}$", re.IGNORECASE)
_SECRET_IN_URL = re.compile(rf"://[^/:@]*:(?!\$\{{)[^/@]+@|{_SECRET}=(?!\$\{{)", re.IGNORECASE)
_USE_A_REFERENCE = "write ${NAME}, which is read from the environment"
_USE_KEY_VARIABLE = "keep the key in an environment variable, and name that with `api_key_env`"


def _file_name(name: str, key: str | None = None) -> str:
    if not name or min(name) < " ":  # as from "tools\new.py"
        raise Mistake("holds something that is not a file's name", "write a path with / or in single quotes", key=key)
    return os.path.expanduser(name)  # noqa: PTH111 (`Path` would drop the ./ that tells a file from a module)


def _beside_project(name: str, info: ValidationInfo, key: str | None = None) -> Path:
    assert isinstance(info.context, Path)
    return info.context / _file_name(name, key)


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise Mistake("must name an environment variable, in capitals", "the secret itself does not go here")
    return name


def _without_secrets(table: dict[str, Any]) -> dict[str, Any]:
    for name, value in table.items():
        if _SECRET_NAME.search(name) and not _REFERENCE.search(str(value)):
            raise Mistake("looks like a secret", _USE_A_REFERENCE, key=name)
    return table


def _store(url: str, info: ValidationInfo) -> str:
    if "://" not in url:
        raise Mistake("must be a URL", "write sqlite:///runs.db or postgresql://user@host/database")
    if not url.startswith(_SQLITE):
        if _SECRET_IN_URL.search(url) or _REFERENCE.search(url):
            raise Mistake("must not hold a password", "set PGPASSWORD, or put the whole URL in BACTRIAN_STORE")
        return url
    database = url.removeprefix(_SQLITE)
    if database in ("", ":memory:"):
        raise Mistake("needs a file", "write sqlite:///runs.db")
    return f"{_SQLITE}{_beside_project(database, info)}"


Text = Annotated[str, Field(min_length=1)]
File = Annotated[Text, AfterValidator(_beside_project)]
Variable = Annotated[Text, AfterValidator(_variable)]
Texts = Annotated[dict[str, str], AfterValidator(_without_secrets)]


class ModelTable(TypedDict, total=False):
    name: Required[Text]
    base_url: Text
    api_key_env: Variable
    input_price: float
    output_price: float
    cached_input_price: float
    headers: Texts
    timeout: float
    retries: int
    options: dict[str, Any]


def _model(table: dict[str, Any], info: ValidationInfo) -> ModelSettings:
    named = {key: table[key] for key in ("name", "base_url", "api_key_env", "headers") if key in table}
    model = ModelSettings(**named, arguments={key: table[key] for key in table if key not in named})
    if model.is_local:
        if others := table.keys() - {"name"}:
            raise Mistake("does not apply to a local model", key=min(others))
        if model.name.lower().endswith(".gguf"):
            return ModelSettings(name=f"local:{_beside_project(model.name.removeprefix('local:'), info, 'name')}")
        return model
    url = model.base_url or "http://localhost"
    if _SECRET_IN_URL.search(url):
        raise Mistake("must not hold a secret", _USE_KEY_VARIABLE, key="base_url")
    try:
        json.dumps(model.arguments, allow_nan=False)
        # It only checks; it sends nothing.
        OpenAIModel(model.name, base_url=url, api_key="", headers=model.headers, **model.arguments)
    except (TypeError, ValueError) as error:
        raise Mistake(f"cannot be used: {error}") from None
    return model


class ServerTable(TypedDict, total=False):
    type: Text
    command: Text
    args: list[str]
    env: Texts
    envFile: File
    cwd: File
    url: Text
    headers: Texts
    oauth: Annotated[dict[str, Any], AfterValidator(_without_secrets)]
    timeout: float
    toolTimeouts: dict[str, Any]
    attachments: list[str]


def _server(table: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    if ("command" in table) == ("url" in table):
        raise Mistake("or `url` must be given, and not both", key="command")
    for key in ("args", "env", "envFile", "cwd") if "url" in table else ("headers", "oauth"):
        if key in table:
            raise Mistake(f"does not go with `{'url' if 'url' in table else 'command'}`", key=key)
    for key, texts in (("url", [table.get("url", "")]), ("args", table.get("args", []))):
        if any(map(_SECRET_IN_URL.search, texts)):
            raise Mistake("looks as if it holds a secret", _USE_A_REFERENCE, key=key)
    if "command" in table:
        table.setdefault("cwd", info.context)
    return {key: str(value.absolute()) if isinstance(value, Path) else value for key, value in table.items()}


def _file_or_servers(value: object, check: Callable[[object], object], info: ValidationInfo) -> object:
    if value == "" or not isinstance(value, str | dict):
        raise Mistake("must be a file's name or a table")
    return _beside_project(value, info) if isinstance(value, str) else check(value) or None


class FleetTable(TypedDict, total=False):
    address: Text
    namespace: Text
    queue: Text
    concurrency: Annotated[int, Field(ge=1)]


class UserTable(TypedDict, total=False):
    token_env: Required[Variable]
    role: Text
    approves: bool


class GatewayTable(TypedDict, total=False):
    lock: File
    max_bytes: Annotated[int, Field(gt=0)]
    repeat_seconds: Annotated[float, Field(gt=0)]
    users: dict[str, UserTable]


_LIMITS = {limit.name: Annotated[limit.type, Field(ge=0)] for limit in fields(Limits)}
LimitsTable = TypedDict("LimitsTable", _LIMITS, total=False)  # type: ignore[misc]


@with_config(ConfigDict(strict=True, extra="forbid"))
class ProjectFile(TypedDict, total=False):
    """The types are those of the file. The validators turn each value into what `Settings` holds under its key."""

    format: int
    tools: list[Annotated[str, AfterValidator(_file_name)]]
    policy: File
    shadow_policy: File
    instructions: Text
    store: Annotated[Text, AfterValidator(_store)]
    mcp: Annotated[dict[str, Annotated[ServerTable, AfterValidator(_server)]], WrapValidator(_file_or_servers)]
    model: Annotated[ModelTable, AfterValidator(_model)]
    quarantine_model: Annotated[ModelTable, AfterValidator(_model)]
    limits: LimitsTable
    fleet: FleetTable
    gateway: GatewayTable


def _known_format(document: dict[str, Any]) -> dict[str, Any]:
    """A newer format may have keys that this one does not know, so it is looked at first."""
    if "format" not in document:
        raise Mistake("is missing", f"begin the file with `format = {FORMAT}`", key="format")
    if isinstance(found := document["format"], int) and found != FORMAT:
        raise Mistake(f"is {found}, and this Bactrian reads {FORMAT}", "upgrade Bactrian", key="format")
    return document


def _hint(path: Sequence[str]) -> str | None:
    """For keys that people may well write, and that belong elsewhere."""
    table, key = path[0], path[-1]
    if len(path) == 1:
        homes = {"fleet": FleetTable, "limits": LimitsTable, "model": ModelTable}
        hints = {each: f"it belongs under [{name}]" for name, home in homes.items() for each in home.__annotations__}
        hints |= {"mcpServers": "each server is a table, [mcp.NAME]", "planner": "the planner is [model]"}
    else:
        hints = dict.fromkeys(ProjectFile.__annotations__, "it belongs at the top of the file, above every [table]")
        hints["api_key"] = "keep Temporal's key in TEMPORAL_API_KEY" if table == "fleet" else _USE_KEY_VARIABLE
        if table == "gateway":
            hints["token"] = "keep the token in an environment variable, and name that with `token_env`"
    return hints.get(key)


def read_project(file: Path) -> Settings:
    given = read_toml(file, Annotated[ProjectFile, BeforeValidator(_known_format)], _hint)
    del given["format"]
    if "model" in given and "quarantine_model" in given:
        given["quarantine_model"] = _beside_planner(given["quarantine_model"], given["model"])
    return Settings(
        folder=file.parent,
        tools=tuple(given.pop("tools", ())),
        limits=Limits(**given.pop("limits", {})),
        mcp_lock=lock_beside(given["mcp"] if isinstance(given.get("mcp"), Path) else file),
        **given,
    )


def _beside_planner(model: ModelSettings, planner: ModelSettings) -> ModelSettings:
    """Tool data must not go to another server because a line was left out. Pydantic AI's models name their own."""
    if model.base_url or model.is_local or model.name.startswith("pydantic-ai:"):
        return model
    key, headers = model.api_key_env or planner.api_key_env, {**planner.headers, **model.headers}
    return replace(model, base_url=planner.base_url, api_key_env=key, headers=headers)
