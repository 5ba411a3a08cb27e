"""Recognises the tools of other libraries, so that a host can hand them over as they are.

A library's tool is known by the names of its classes, which takes no import. Its adapter is a plug-in: it is named
here, and loaded only when such a tool turns up, by which time the host has imported the library.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, get_origin

from bactrian.tools.annotations import ToolDefinitionError
from bactrian.tools.tool import Tool, stub_of

# By a class's package and name: the function in `bactrian.integrations` that gives its tool, or a list of them.
_ADAPTERS = {
    ("agents", "FunctionTool"): "openai_agents:from_openai_agents",
    ("anthropic", "BaseFunctionTool"): "anthropic:from_anthropic",
    ("langchain_core", "BaseTool"): "langchain:from_langchain",
    ("pydantic_ai", "AbstractToolset"): "pydantic_ai:from_toolset",
    ("pydantic_ai", "Tool"): "pydantic_ai:from_pydantic_ai",
}
_ADVICE = "pass a typed function, or call `Tool.from_schema(name, description, parameters, function)`"


def as_tools(given: Iterable[object]) -> list[Tool]:
    """Each function, JSON definition, or other library's tool or toolset, as tools of ours."""
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise ToolDefinitionError(f"`tools` takes a list, not a `{type(given).__name__}`; write `tools=[...]`")
    made = map(_converted, given)
    return [tool for each in made for tool in (each if isinstance(each, list) else [each])]


def documented(function: Callable[..., Any], schema: Mapping[str, Any], description: str, **options: Any) -> Tool:
    """A typed function as a tool, with the notes on parameters that a library moved from its docstring to `schema`."""
    shown = stub_of(Tool(function, description=description, **options))
    notes = {name: part.get("description") for name, part in schema.get("properties", {}).items()}
    lines = [f"{name}: {note}" for name, note in notes.items() if note and f"{name}: {note}" not in shown]
    return Tool(function, description="\n".join([description, *lines]), **options)


def _converted(given: Any) -> Tool | list[Tool]:
    if isinstance(given, Tool):
        return given
    if isinstance(given, Mapping):
        return _defined(given)
    adapter = next((_ADAPTERS[name] for name in _lineage(type(given)) if name in _ADAPTERS), None)
    if not adapter and ("pydantic_ai", "RunContext") in _lineage(_first_annotation(given)):
        adapter = _ADAPTERS["pydantic_ai", "Tool"]
    if adapter:
        adapt: Callable[[Any], Tool | list[Tool]] = resolve_name(f"bactrian.integrations.{adapter}")
        return adapt(given)
    if not callable(given):
        raise ToolDefinitionError(f"a tool must be a function, not a `{type(given).__name__}`; {_ADVICE}")
    return Tool(given)


def _lineage(cls: object) -> Iterator[tuple[str, str]]:
    for each in cls.__mro__ if isinstance(cls, type) else ():
        yield each.__module__.partition(".")[0], each.__name__


def _first_annotation(function: Any) -> object:
    with suppress(Exception):  # `Tool` says what is wrong with it.
        annotation = next(iter(inspect.signature(function, eval_str=True).parameters.values())).annotation
        return get_origin(annotation) or annotation
    return None


def _defined(given: Mapping[str, Any]) -> Tool:
    """The form of OpenAI's Chat or Responses API, or Anthropic's. It has no code, so the caller runs the tool."""
    kind, definition = given.get("type"), given.get("function", given)
    if not isinstance(definition, Mapping):
        raise ToolDefinitionError(f"`function` in a tool's definition must be a dictionary; to give it code, {_ADVICE}")
    if kind not in (None, "function") and not (kind == "custom" and "input_schema" in given):
        raise ToolDefinitionError(
            f"a tool of type {kind!r:.80} is built into its provider or has no JSON schema, "
            f"so the policy could not judge its calls; {_ADVICE}"
        )
    name, description = definition.get("name"), definition.get("description") or ""
    if not (isinstance(name, str) and isinstance(description, str)):
        raise ToolDefinitionError(f"a tool's definition needs a `name`, and any `description`, as text; or {_ADVICE}")
    schemas = [definition[key] for key in ("parameters", "input_schema") if definition.get(key) is not None]
    if not schemas and (unknown := definition.keys() - {"type", "name", "description", "parameters", "strict"}):
        raise ToolDefinitionError(
            f"tool `{name}` has `{min(map(str, unknown))}` but no `parameters` or `input_schema`; {_ADVICE}"
        )
    parameters = schemas[0] if schemas else {"properties": {}}
    return Tool.from_schema(name, description, parameters, output=definition.get("output_schema"))
