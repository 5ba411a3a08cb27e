"""Pydantic AI's tools and toolsets as Bactrian's.

A policy is checked against a fixed set of tools, while a toolset may offer others to each run. So the tools are read
once from how the toolset is built, and each call then goes through the toolset itself, with the run's deps: a tool that
`prepare` or a filter hides or rewrites for that run is not called. Arguments are validated once, before the gate, so
the function receives just what the policy judged.
"""

import copy
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any, NoReturn, get_origin, get_type_hints

import pydantic_ai as pai
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import WrapperToolset

from bactrian.policies.context import RunContext, unwrap_partials
from bactrian.tools.annotations import ToolDefinitionError, parts_of
from bactrian.tools.foreign import documented
from bactrian.tools.tool import Tool

_WRAPPED_RESULTS = (pai.ToolReturn, pai.BinaryContent, pai.FileUrl)
_ASK = "let the policy ask instead, with a line such as `ask {}`"


@dataclass(frozen=True, slots=True)
class _Entry:
    definition: pai.ToolDefinition
    source: pai.Tool[Any] | None
    """None if the caller runs it."""


def from_pydantic_ai(
    tool: pai.Tool[Any] | Callable[..., Any],
    *,
    timeout: float | None = None,
    retries: int = 0,
    idempotent: bool = False,
) -> Tool:
    """The same tool under the same name, with the options of `Tool`. Its description reaches the planner."""
    if not (isinstance(tool, pai.Tool) or inspect.isroutine(unwrap_partials(tool)[0])):
        raise ToolDefinitionError(f"expected a Pydantic AI tool or a function, not a `{type(tool).__name__}`")
    try:
        toolset = pai.FunctionToolset([tool])
    except (pai.UserError, AttributeError, NameError, TypeError) as error:
        raise ToolDefinitionError(f"Pydantic AI cannot make a tool of this function: {error}") from None
    return from_toolset(toolset, timeout=timeout, retries=retries, idempotent=idempotent)[0]


def from_toolset(
    toolset: pai.AbstractToolset[Any], *, timeout: float | None = None, retries: int = 0, idempotent: bool = False
) -> list[Tool]:
    """As `from_pydantic_ai`, for each tool that the toolset holds now."""
    tools = []
    for entry in _entries(toolset):
        own = entry.definition
        if own.kind == "unapproved":
            raise ToolDefinitionError(f"`{own.name}` has `requires_approval`; drop it, and {_ASK.format(own.name)}")
        if own.sequential:
            raise ToolDefinitionError(
                f"tool `{own.name}` is `sequential`, but a plan's reads may overlap; "
                "drop that, and hold a lock in the function if it needs one"
            )
        limit = own.timeout if timeout is None else timeout
        tools.append(_tool(toolset, entry, timeout=limit, retries=retries, idempotent=idempotent))
    return tools


def _entries(toolset: pai.AbstractToolset[Any]) -> Iterator[_Entry]:
    match toolset:
        case pai.ApprovalRequiredToolset():
            raise ToolDefinitionError(f"a toolset has `approval_required`; drop it, and {_ASK.format('send_email')}")
        case pai.FunctionToolset():
            if toolset._instructions:
                raise ToolDefinitionError("a toolset has `instructions`; move them to `Agent(instructions=...)`")
            for tool in toolset.tools.values():
                timeout = toolset.timeout if tool.timeout is None else tool.timeout
                schema = copy.deepcopy(tool.tool_def.parameters_json_schema)  # `prepare` may change it in place.
                yield _Entry(replace(tool.tool_def, timeout=timeout, parameters_json_schema=schema), tool)
        case pai.ExternalToolset():
            yield from (_Entry(definition, None) for definition in toolset.tool_defs)
        case pai.CombinedToolset():
            yield from (entry for part in toolset.toolsets for entry in _entries(part))
        case WrapperToolset():
            for entry in _entries(toolset.wrapped):
                name = _outer_name(toolset, entry.definition.name)
                if not entry.source and type(toolset) not in (pai.PrefixedToolset, pai.RenamedToolset):
                    raise ToolDefinitionError(f"a `{type(toolset).__name__}` cannot wrap the external `{name}`")
                yield replace(entry, definition=replace(entry.definition, name=name))
        case _:
            raise ToolDefinitionError(
                f"a `{type(toolset).__name__}` finds its tools during a run, but the policy needs them beforehand; "
                "use a `FunctionToolset`, or `bactrian.integrations.mcp` for an MCP server"
            )


def _outer_name(wrapper: WrapperToolset[Any], name: str) -> str:
    if isinstance(wrapper, pai.RenamedToolset):
        return next((new for new, old in wrapper.name_map.items() if old == name), name)
    return f"{wrapper.prefix}_{name}" if isinstance(wrapper, pai.PrefixedToolset) else name


def _tool(toolset: pai.AbstractToolset[Any], entry: _Entry, **options: Any) -> Tool:
    own = entry.definition
    name, description, schema = own.name, own.description or "", own.parameters_json_schema
    if not entry.source:
        return Tool.from_schema(name, description, schema, **options)

    async def call(_run: RunContext[Any], /, **arguments: Any) -> Any:
        return _plain(await _invoke(toolset, own, _context(_run, name), arguments))

    derived = entry.source.function_schema
    if derived.validator.title == "any":  # Its `Tool.from_schema` gave it a schema, and no validator.
        return Tool.from_schema(name, description, schema, call, **options)
    vars(call)["__signature__"] = _signature(entry.source)
    return documented(call, {} if derived.single_arg_name else schema, description, name=name, **options)


def _signature(tool: pai.Tool[Any]) -> inspect.Signature:
    """The function's own, so that plans see its types, with our context in the place of Pydantic AI's."""
    hints = get_type_hints(unwrap_partials(tool.function)[0], include_extras=True)
    parameters = [Parameter("_run", Parameter.POSITIONAL_ONLY, annotation=RunContext)]
    for each in list(inspect.signature(tool.function).parameters.values())[tool.takes_ctx :]:
        kind = Parameter.POSITIONAL_OR_KEYWORD if each.kind is Parameter.POSITIONAL_ONLY else each.kind
        parameters.append(each.replace(kind=kind, annotation=hints.get(each.name, Any)))
    return inspect.Signature(parameters, return_annotation=_result_type(hints.get("return", Any)))


def _result_type(declared: Any) -> Any:
    if declared in (pai.BinaryContent, pai.BinaryImage):
        return bytes
    classes = (get_origin(part) or part for part in (declared, *parts_of(declared)))
    return Any if any(isinstance(cls, type) and issubclass(cls, _WRAPPED_RESULTS) for cls in classes) else declared


def _context(run: RunContext[Any], name: str) -> pai.RunContext[Any]:
    return pai.RunContext(
        deps=run.deps,
        model=FunctionModel(_no_model),
        usage=pai.RunUsage(),
        tool_name=name,
        run_id=run.run_id,
        conversation_id=run.conversation,
        user_id=run.user,
    )


def _no_model(*_: object) -> NoReturn:
    raise RuntimeError("a tool cannot use `ctx.model` here; give it a model of its own through `deps`")


async def _invoke(
    toolset: pai.AbstractToolset[Any], own: pai.ToolDefinition, context: pai.RunContext[Any], arguments: dict[str, Any]
) -> Any:
    try:
        async with await toolset.for_run(context) as entered:
            current = await entered.for_run_step(context)
            tool = (await current.get_tools(context)).get(own.name)
            if tool is None:
                raise PermissionError(f"`prepare` or a filter keeps `{own.name}` from this run")
            if _terms(tool.tool_def) != _terms(own):
                raise PermissionError(f"`prepare` may hide `{own.name}`, but not change it: plans know it as it was")
            if tool.args_validator_func and inspect.isawaitable(
                check := tool.args_validator_func(context, **arguments)
            ):
                await check
            return await current.call_tool(own.name, arguments, context, tool)
    except pai.ModelRetry as error:
        # Pydantic AI reports a time-out in this way too, and that leaves the effect in doubt.
        kind = TimeoutError if isinstance(error.__context__, TimeoutError) else ValueError
        raise kind(error.message) from error
    except pai.ApprovalRequired as error:
        raise PermissionError(f"`{own.name}` raised `ApprovalRequired`; {_ASK.format(own.name)}") from error
    except pai.CallDeferred as error:
        # The function may have started the work that it defers.
        raise TimeoutError(f"`{own.name}` raised `CallDeferred`; put it in an `ExternalToolset` instead") from error


def _terms(definition: pai.ToolDefinition) -> tuple[object, ...]:
    return definition.description, definition.parameters_json_schema, definition.kind, definition.sequential


def _plain(result: Any) -> Any:
    """A `ToolReturn`'s metadata is for the application and not the model, so a plan does not get it either."""
    if isinstance(result, pai.ToolReturn):
        value = _plain(result.return_value)
        return value if result.content is None else {"return_value": value, "content": _plain(result.content)}
    if isinstance(result, pai.BinaryContent):
        return result.data
    if isinstance(result, pai.FileUrl):
        return result.url
    if type(result) in (list, tuple):
        return type(result)(map(_plain, result))
    return {key: _plain(value) for key, value in result.items()} if type(result) is dict else result
