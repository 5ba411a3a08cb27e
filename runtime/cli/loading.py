"""Turns what the options name into tools, a policy, models and a plan."""

import importlib
import inspect
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from bactrian.cli import terminal
from bactrian.cli.errors import SetupError
from bactrian.cli.settings import ModelSettings, Settings
from bactrian.grammar.files import MAX_FILE_BYTES, decode_source, read_source
from bactrian.models import OpenAIModel, local_model
from bactrian.policies import Policy, ToolSignature
from bactrian.quarantine import Model
from bactrian.tools.foreign import as_tools
from bactrian.tools.registry import policy_signature
from bactrian.tools.tool import Tool


@dataclass(frozen=True, slots=True)
class Host:
    """What the tool modules and the MCP servers supply."""

    tools: list[Tool]
    facts: dict[str, Callable[..., Any]]
    deps: Callable[..., Any] | None = None
    """As for `Agent`."""
    origins: Mapping[str, tuple[str, Mapping[str, bool]]] = field(default_factory=dict)
    """For each tool that was read from the lock, its server and that server's hints."""

    @property
    def signatures(self) -> list[ToolSignature]:
        return [policy_signature(tool) for tool in self.tools]

    def policy(self, path: Path | None) -> Policy:
        return Policy.load(path, facts=self.facts) if path else Policy.parse("")


@contextmanager
def open_host(settings: Settings) -> Iterator[Host]:
    host = _load_modules(settings)
    with open_servers(settings) as served:
        yield _joined(host, served)


def described_host(settings: Settings) -> Host:
    """For work that calls no MCP tool. Those come from the lock, so a server is started only if it was never pinned."""
    host = _load_modules(settings)
    if not settings.mcp:
        return host
    with _using_mcp() as mcp:
        try:
            pinned = mcp.pinned_tools(_servers(settings), lock=settings.mcp_lock)
        except mcp.McpError:  # Starting the servers pins them, or says what else is wrong.
            with open_servers(settings), warnings.catch_warnings(action="ignore"):
                pinned = mcp.pinned_tools(_servers(settings), lock=settings.mcp_lock)
    origins = {each.tool.name: (each.server, each.hints) for each in pinned}
    return replace(_joined(host, [each.tool for each in pinned]), origins=origins)


def _joined(host: Host, served: list[Tool]) -> Host:
    if shared := {tool.name for tool in host.tools} & {tool.name for tool in served}:
        hint = "rename the module's with `Tool(function, name=...)`"
        raise SetupError(f"a module and an MCP server both have a tool called `{min(shared)}`", hint)
    return replace(host, tools=[*host.tools, *served])


@contextmanager
def open_servers(settings: Settings, *, update_lock: bool = False) -> Iterator[list[Tool]]:
    """The tools of the MCP servers, which last as long as the block."""
    if not settings.mcp:
        yield []
        return
    with ExitStack() as stack:
        with _using_mcp() as mcp:
            session = mcp.McpTools(_servers(settings), lock=settings.mcp_lock, update_lock=update_lock)
            tools = stack.enter_context(session).tools
        yield tools


def _servers(settings: Settings) -> Path | dict[str, Any]:
    return settings.mcp if isinstance(settings.mcp, Path) else {"mcpServers": settings.mcp}


@contextmanager
def _using_mcp() -> Iterator[ModuleType]:
    """The integration, whose warnings and errors become those of the command."""
    try:
        from bactrian.integrations import mcp
    except ModuleNotFoundError as error:
        raise SetupError(str(error)) from None
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: terminal.note(f"warning: {message}")
            yield mcp
    except mcp.McpError as error:
        hint = "to accept them, run `bactrian pin`, with the same `--config` or `--mcp`"
        raise SetupError(str(error), hint if str(error).startswith("MCP tools have changed") else None) from None


def _load_modules(settings: Settings) -> Host:
    tools: dict[str, Tool] = {}
    facts: dict[str, Callable[..., Any]] = {}
    deps = None
    for name in dict.fromkeys(settings.tools):
        with terminal.stdout_reserved():
            module = import_code(name, settings.folder)
        own_facts = getattr(module, "FACTS", {})
        if not isinstance(own_facts, Mapping) or not all(isinstance(key, str) for key in own_facts):
            raise SetupError(f"`FACTS` in {name} must be a dictionary from names to functions")
        for key, fact in own_facts.items():
            if facts.setdefault(key, fact) is not fact:
                raise SetupError(f"two modules define the fact `{key}`", "rename one")
        if (own_deps := getattr(module, "DEPS", None)) is not None:
            if not callable(own_deps):
                raise SetupError(f"`DEPS` in {name} must be a function, which makes a run's deps from its `RunContext`")
            if deps not in (None, own_deps):
                raise SetupError("two modules define `DEPS`", "keep one")
            deps = own_deps
        listed = getattr(module, "TOOLS", None)
        if listed is None:
            listed = [function for function in _public_functions(module) if function not in (deps, *own_facts.values())]
        if not isinstance(listed, list | tuple):
            raise SetupError(f"`TOOLS` in {name} must be a list of functions")
        if not listed and not own_facts and not own_deps:
            raise SetupError(f"{name} has no tools", "define public functions there, or list them in `TOOLS`")
        for tool in as_tools(listed):
            if tools.setdefault(tool.name, tool) is not tool:
                raise SetupError(f"two tools are called `{tool.name}`", "rename one with `Tool(function, name=...)`")
    return Host(list(tools.values()), facts, deps)


def _public_functions(module: ModuleType) -> list[Callable[..., Any]]:
    """Those that it defines: an imported function must not become a tool by accident."""
    public = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    members = [getattr(module, name, None) for name in public]
    functions = [each for each in members if inspect.isfunction(inspect.unwrap(each) if callable(each) else each)]
    return [each for each in dict.fromkeys(functions) if each and each.__module__ == module.__name__]


def import_code(name: str, folder: Path = Path()) -> ModuleType:
    """`name` is a file or a module, in `folder` or installed."""
    path = folder / name
    is_file = name.endswith(".py") or path.name != name
    if is_file and not path.is_file():
        raise SetupError(f"there is no file {path}", "`--tools` takes a Python file or a module name")
    # As under `python`, a module finds its neighbours. They come last, so that none hides a library.
    sys.path.append(str(path.resolve().parent if is_file else folder.resolve()))
    try:
        return _import_file(path.resolve()) if is_file else importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and not is_file and f"{name}.".startswith(f"{error.name}."):
            raise SetupError(f"there is no module `{name}`", "`--tools` takes a Python file or a module name") from None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f"raised at {frames[-1].filename}:{frames[-1].lineno}" if frames else None
        raise SetupError(f"cannot import {name}: {type(error).__name__}: {error}", place) from None


def _import_file(path: Path) -> ModuleType:
    # A file called `calendar.py` must not take the place of the library's module.
    taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
    loader = SourceFileLoader(f"<{path}>" if taken else path.stem, str(path))
    spec = spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


def load_models(settings: Settings) -> tuple[Model | None, Model | None]:
    """The planner and the quarantined model."""
    planner = _load_model(settings.model) if settings.model else None
    if settings.quarantine_model == settings.model:
        return planner, planner
    return planner, _load_model(settings.quarantine_model) if settings.quarantine_model else None


def _load_model(model: ModelSettings) -> Model:
    if model.is_local:
        notice = " It is small, and only for trying things out; --model names another." if model.name == "local" else ""
        terminal.note(f"Starting the local model.{notice}")
        with terminal.stdout_reserved():
            return local_model(model.name)
    if model.name.startswith("pydantic-ai:"):
        return _pydantic_ai_model(model)
    user = f"the model `{model.name}`"
    key = _secret(model.api_key_env, user) if model.api_key_env else None
    headers = {
        name: re.sub(r"\$\{(\w+)\}", lambda reference: _secret(reference[1], user), value)
        for name, value in model.headers.items()
    }
    try:
        return OpenAIModel(model.name, base_url=model.base_url, api_key=key, headers=headers, **model.arguments)
    except ValueError as error:
        raise SetupError(str(error).replace("`base_url`", "`--base-url`")) from None


def _pydantic_ai_model(model: ModelSettings) -> Model:
    from bactrian.integrations.pydantic_ai import PydanticAIModel

    given = dict(model.arguments)
    if model.base_url or model.api_key_env or given.keys() - {"options", "timeout", "input_price", "output_price"}:
        raise SetupError(
            f"`{model.name}` takes only `options`, `timeout`, `input_price` and `output_price`",
            "its address and key come from its provider's own environment variables",
        )
    try:
        return PydanticAIModel(model.name.partition(":")[2], settings=given.pop("options", None), **given)
    except ValueError as error:
        raise SetupError(str(error)) from None


def _secret(variable: str, user: str) -> str:
    if value := os.environ.get(variable):
        return value
    raise SetupError(f"the environment variable `{variable}` is not set", f"{user} needs it")


def read_plan(path: Path) -> str:
    if str(path) == "-":
        return decode_source(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), file="<stdin>")
    return read_source(path)
