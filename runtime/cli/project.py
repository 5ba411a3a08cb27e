"""Reads `bactrian.toml`. Its paths are relative to it, and it names environment variables in place of secrets."""

import json
import os.path
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from bactrian.cli.settings import ModelSettings, Settings, lock_beside
from bactrian.cli.tables import Table
from bactrian.interpreter.limits import Limits
from bactrian.models import OpenAIModel

FORMAT = 1
_TOP = {
    "format": int,
    "tools": list[str],
    "policy": str,
    "shadow_policy": str,
    "instructions": str,
    "store": str,
    "mcp": str | dict,
    "model": dict,
    "quarantine_model": dict,
    "limits": dict,
    "fleet": dict,
    "gateway": dict,
}
_MODEL = {
    "name": str,
    "base_url": str,
    "api_key_env": str,
    "input_price": float,
    "output_price": float,
    "cached_input_price": float,
    "headers": dict[str, str],
    "timeout": float,
    "retries": int,
    "options": dict,
}
_SERVER = {
    "type": str,
    "command": str,
    "args": list[str],
    "env": dict[str, str],
    "envFile": str,
    "cwd": str,
    "url": str,
    "headers": dict[str, str],
    "oauth": dict,
    "timeout": float,
    "toolTimeouts": dict,
    "attachments": list[str],
}
_FLEET = {"address": str, "namespace": str, "queue": str, "concurrency": int}
_GATEWAY = {"lock": str, "max_bytes": int, "repeat_seconds": float, "users": dict}
_USER = {"token_env": str, "role": str, "approves": bool}
_LIMITS = {limit.name: limit.type for limit in fields(Limits)}
_TOP_HINTS = {
    **dict.fromkeys(_MODEL, "it belongs under [model]"),
    **dict.fromkeys(_LIMITS, "it belongs under [limits]"),
    **dict.fromkeys(_FLEET, "it belongs under [fleet]"),
    "mcpServers": "each server is a table, [mcp.NAME]",
    "planner": "the planner is [model]",
}
_TABLE_HINTS = {
    **dict.fromkeys(_TOP, "it belongs at the top of the file, above every [table]"),
    "api_key": "keep the key in an environment variable, and name that with `api_key_env`",
}
_SQLITE = "sqlite:///"
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
_REFERENCE = re.compile(r"\$\{(?:env:|input:)?[\w-]+\}")
_SECRET = r"(?:token|api.?key|(?<![a-z])key|secret|password|authorization|cookie)"
_SECRET_NAME = re.compile(rf"{_SECRET}$", re.IGNORECASE)
_SECRET_IN_URL = re.compile(rf"://[^/:@]*:(?!\$\{{)[^/@]+@|{_SECRET}=(?!\$\{{)", re.IGNORECASE)
_USE_A_REFERENCE = "write ${NAME}, which is read from the environment"


def read_project(file: Path) -> Settings:
    top = Table.read(file)
    top.require("format", int)
    # A newer format may have keys that this one does not know, so it is looked at first.
    if top.values.get("format", FORMAT) != FORMAT:
        top.fail("format", f"is {top.values['format']}, and this Bactrian reads {FORMAT}", "upgrade Bactrian")
    if "format" not in top.values:
        top.fail("format", "is missing", f"begin the file with `format = {FORMAT}`")
    top.check(_TOP, _TOP_HINTS)
    model = _model(top, "model")
    servers = _path(top, "mcp") if isinstance(top.values.get("mcp"), str) else _servers(top.within("mcp"))
    return Settings(
        folder=file.parent,
        tools=tuple(_name(top, "tools", name) for name in top.values.get("tools", ())),
        mcp=servers,
        mcp_lock=lock_beside(servers if isinstance(servers, Path) else file),
        policy=_path(top, "policy"),
        shadow_policy=_path(top, "shadow_policy"),
        instructions=top.values.get("instructions"),
        model=model,
        quarantine_model=_model(top, "quarantine_model", beside=model),
        limits=_limits(top.within("limits")),
        store=_store(top),
        fleet=_fleet(top.within("fleet")),
        gateway=_gateway(top.within("gateway")),
    )


def _name(table: Table, key: str, name: str) -> str:
    if not name or min(name) < " ":  # as from "tools\new.py"
        table.fail(key, "holds something that is not a file's name", "write a path with / or in single quotes")
    return os.path.expanduser(name)  # noqa: PTH111 (`Path` would drop the ./ that tells a file from a module)


def _path(table: Table, key: str) -> Path | None:
    return table.file.parent / _name(table, key, table.values[key]) if key in table.values else None


def _store(top: Table) -> str | None:
    url: str | None = top.values.get("store")
    if url is None:
        return None
    if "://" not in url:
        top.fail("store", "must be a URL", "write sqlite:///runs.db or postgresql://user@host/database")
    if not url.startswith(_SQLITE):
        if _SECRET_IN_URL.search(url) or _REFERENCE.search(url):
            top.fail("store", "must not hold a password", "set PGPASSWORD, or put the whole URL in BACTRIAN_STORE")
        return url
    database = url.removeprefix(_SQLITE)
    if database in ("", ":memory:"):
        top.fail("store", "needs a file", "write sqlite:///runs.db")
    return f"{_SQLITE}{top.file.parent / _name(top, 'store', database)}"


def _model(top: Table, key: str, *, beside: ModelSettings | None = None) -> ModelSettings | None:
    if key not in top.values:
        return None
    table = top.within(key)
    table.check(_MODEL, _TABLE_HINTS)
    if "name" not in table.values:
        table.fail("name", "is missing")
    given = dict(table.values)
    name, url, variable = given.pop("name"), given.pop("base_url", None), given.pop("api_key_env", None)
    headers = given.pop("headers", {})
    model = ModelSettings(name=name, base_url=url, api_key_env=variable, headers=headers, arguments=given)
    if model.is_local:
        return _local_model(table, name)
    if variable and not _VARIABLE_NAME.fullmatch(variable):
        table.fail("api_key_env", "must name an environment variable, in capitals", "the key itself does not go here")
    if url and _SECRET_IN_URL.search(url):
        table.fail("base_url", "must not hold a secret", _TABLE_HINTS["api_key"])
    _refuse_secrets(table.within("headers"))
    try:
        json.dumps(given, allow_nan=False)
        # It only checks; it sends nothing.
        OpenAIModel(name, base_url=url or "http://localhost", api_key="", headers=headers, **given)
    except (TypeError, ValueError) as error:
        top.fail(key, f"cannot be used: {error}")
    # Tool data must not go to another server because a line was left out. Pydantic AI's models name their own.
    if url is None and beside and not name.startswith("pydantic-ai:"):
        headers = {**beside.headers, **headers}
        return replace(model, base_url=beside.base_url, api_key_env=variable or beside.api_key_env, headers=headers)
    return model


def _local_model(table: Table, name: str) -> ModelSettings:
    for key in table.values:
        if key != "name":
            table.fail(key, "does not apply to a local model")
    if name.lower().endswith(".gguf"):
        name = f"local:{table.file.parent / _name(table, 'name', name.removeprefix('local:'))}"
    return ModelSettings(name=name)


def _servers(servers: Table) -> dict[str, dict[str, Any]] | None:
    return {name: _server(servers.within(name)) for name in servers.values} or None


def _server(table: Table) -> dict[str, Any]:
    table.check(_SERVER, _TABLE_HINTS)
    given = table.values
    if ("command" in given) == ("url" in given):
        table.fail("command", "or `url` must be given, and not both")
    for key in ("args", "env", "envFile", "cwd") if "url" in given else ("headers", "oauth"):
        if key in given:
            table.fail(key, f"does not go with `{'url' if 'url' in given else 'command'}`")
    for part in map(table.within, ("env", "headers", "oauth")):
        _refuse_secrets(part)
    for key, texts in (("url", [given.get("url", "")]), ("args", given.get("args", []))):
        if any(map(_SECRET_IN_URL.search, texts)):
            table.fail(key, "looks as if it holds a secret", _USE_A_REFERENCE)
    if file := _path(table, "envFile"):
        given = given | {"envFile": str(file.absolute())}
    return given if "url" in given else given | {"cwd": str((_path(table, "cwd") or table.file.parent).absolute())}


def _refuse_secrets(table: Table) -> None:
    for name, value in table.values.items():
        if _SECRET_NAME.search(name) and not _REFERENCE.search(str(value)):
            table.fail(name, "looks like a secret", _USE_A_REFERENCE)


def _limits(table: Table) -> Limits:
    table.check(_LIMITS, _TABLE_HINTS)
    for name, value in table.values.items():
        if not value >= 0:
            table.fail(name, "must be zero or more")
    return Limits(**table.values)


def _fleet(table: Table) -> dict[str, Any]:
    table.check(_FLEET, _TABLE_HINTS | {"api_key": "keep Temporal's key in TEMPORAL_API_KEY"})
    if table.values.get("concurrency", 1) < 1:
        table.fail("concurrency", "must be 1 or more")
    return table.values


def _gateway(table: Table) -> dict[str, Any]:
    table.check(_GATEWAY, _TABLE_HINTS)
    for key in ("max_bytes", "repeat_seconds"):
        if not table.values.get(key, 1) > 0:
            table.fail(key, "must be more than zero")
    users = table.within("users")
    for user in map(users.within, users.values):
        user.check(_USER, {"token": "keep the token in an environment variable, and name that with `token_env`"})
        if not _VARIABLE_NAME.fullmatch(user.values.get("token_env", "")):
            user.fail("token_env", "must name an environment variable, in capitals", "the token does not go here")
    return table.values | {"lock": _path(table, "lock")}
