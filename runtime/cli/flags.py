"""Lays a command's flags over the project's `bactrian.toml`."""

import os
from dataclasses import replace
from pathlib import Path

import typer

from bactrian.cli import options
from bactrian.cli.errors import SetupError
from bactrian.cli.settings import FILE_NAME, ModelSettings, Settings, lock_beside

DEFAULTED_MODEL = "bactrian.defaulted_model"
"""The key under which the context notes a model that neither a flag nor the file named."""


def read_settings(context: typer.Context, *, default_model: str | None = None) -> Settings:
    """A command takes part by declaring options from `options` under their usual parameter names."""
    flags = context.params
    settings = _project(flags.get("config"))
    if flags.get("tools"):
        settings = replace(settings, tools=tuple(flags["tools"]), folder=Path())
    if flags.get("mcp"):
        servers = Path(flags["mcp"])
        settings = replace(settings, mcp=servers, mcp_lock=lock_beside(servers))
    if flags.get("policy"):
        settings = replace(settings, policy=Path(flags["policy"]))
    if "store" in flags:
        settings = replace(settings, store=options.store_url(_first(flags["store"], settings.store)))
    if "model" not in flags:
        return settings.without_models()
    planner = flags["model"]
    if planner is None and settings.model is None:
        planner = context.meta[DEFAULTED_MODEL] = default_model
    return with_models(settings, planner, flags.get("quarantine_model"), flags.get("base_url"))


def with_models(settings: Settings, planner: str | None, quarantine: str | None, base_url: str | None) -> Settings:
    model = _renamed(settings.model, planner)
    reader = settings.quarantine_model
    if quarantine is not None:
        reader = _renamed(reader or settings.model, quarantine)
    if base_url and all(each is None or each.is_local for each in (model, reader)):
        raise SetupError("`--base-url` needs the name of one of that server's models", "add `--model NAME`")
    return replace(settings, model=_moved(model, base_url), quarantine_model=_moved(reader, base_url))


def _project(named: str | None) -> Settings:
    # The file names code to run, so it is never looked for in a parent folder, which someone else may own.
    if named is None and not os.path.lexists(FILE_NAME):
        return Settings()
    from bactrian.cli.project import read_project

    return read_project(Path(named or FILE_NAME))


def _first(given: str | None, otherwise: str | None) -> str | None:
    return otherwise if given is None else given


def _renamed(model: ModelSettings | None, name: str | None) -> ModelSettings | None:
    """Another model is sought on the same server, but the prices and options were not written for it."""
    if name is None or (model and model.name == name):
        return model
    return replace(model, name=name, arguments={}) if model else ModelSettings(name=name)


def _moved(model: ModelSettings | None, base_url: str | None) -> ModelSettings | None:
    """The key and headers that the file names for one server are never sent to another."""
    if model is None or not base_url or base_url == model.base_url:
        return model
    return replace(model, base_url=base_url, api_key_env=None, headers={})
