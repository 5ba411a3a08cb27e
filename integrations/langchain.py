"""LangChain tools as Bactrian's."""

import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any, get_type_hints

from pydantic import BaseModel

from bactrian.integrations import require_extra
from bactrian.tools.annotations import ToolDefinitionError
from bactrian.tools.tool import Tool

require_extra("langchain", "langchain_core")

from langchain_core.tools import BaseTool, StructuredTool  # noqa: E402
from langchain_core.tools import Tool as SimpleTool  # noqa: E402

__all__ = ["from_langchain"]

_Invoke = Callable[[dict[str, Any]], Any]


def from_langchain(tool: BaseTool, *, timeout: float | None = None, retries: int = 0, idempotent: bool = False) -> Tool:
    """The same tool under the same name, with the options of `Tool`. Its description reaches the planner."""
    if not isinstance(tool, BaseTool):
        raise ToolDefinitionError(f"expected a LangChain tool, not {type(tool).__name__}")
    invoke, model = _invoker(tool), tool.get_input_schema()
    if isinstance(tool, SimpleTool) and tool.args_schema is None:
        function = _schema_function(tool, {"properties": tool.args, "required": list(tool.args)}, invoke)
    elif isinstance(tool.args_schema, Mapping):
        function = _schema_function(tool, tool.args_schema, invoke)
    elif issubclass(model, BaseModel):
        function = _typed_function(tool, model, invoke)
    else:  # A model of pydantic 1.
        function = _schema_function(tool, model.schema(), invoke)
    return Tool(
        function, name=tool.name, description=tool.description, timeout=timeout, retries=retries, idempotent=idempotent
    )


def _invoker(tool: BaseTool) -> _Invoke:
    # Not `invoke`, which takes arguments that look like a tool call for one, and runs others than the policy judged.
    async def run_async(arguments: dict[str, Any]) -> Any:
        return await tool.arun(arguments)

    if isinstance(tool, StructuredTool | SimpleTool):
        return tool.run if tool.coroutine is None else run_async
    return tool.run if type(tool)._arun is BaseTool._arun else run_async


def _schema_function(tool: BaseTool, schema: Mapping[str, Any], invoke: _Invoke) -> Callable[..., Any]:
    def call(**arguments: Any) -> Any:
        return invoke(arguments)

    async def call_async(**arguments: Any) -> Any:
        return await invoke(arguments)

    return Tool.from_schema(tool.name, "", schema, call_async if inspect.iscoroutinefunction(invoke) else call).function


def _typed_function(tool: BaseTool, model: type[BaseModel], invoke: _Invoke) -> Callable[..., Any]:
    """A function with the model's fields as its parameters, so that plans see the tool's own types."""
    offered = tool.args
    parameters, keys = [], {}
    for name, field in model.model_fields.items():
        if name in offered:
            keys[name] = field.validation_alias if isinstance(field.validation_alias, str) else name
            parameters.append(
                Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=field, annotation=field.annotation)
            )
        elif field.is_required():
            raise ToolDefinitionError(
                f"tool `{tool.name}` needs LangChain to inject `{name}`; wrap it in a function that supplies the value"
            )
    signature = inspect.Signature(parameters, return_annotation=_result_type(tool))

    def call(*positional: Any, **named: Any) -> Any:
        return invoke({keys[name]: value for name, value in signature.bind(*positional, **named).arguments.items()})

    async def call_async(*positional: Any, **named: Any) -> Any:
        return await call(*positional, **named)

    function: Any = call_async if inspect.iscoroutinefunction(invoke) else call
    function.__signature__ = signature
    return function  # type: ignore[no-any-return]


def _result_type(tool: BaseTool) -> Any:
    if tool.response_format != "content" or tool.handle_tool_error or tool.handle_validation_error:
        return Any  # LangChain may return something else than the function does.
    function = (tool.coroutine or tool.func) if isinstance(tool, StructuredTool | SimpleTool) else tool._run
    try:
        return get_type_hints(function).get("return", Any)
    except (NameError, TypeError):
        return Any
