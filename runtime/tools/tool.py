"""Turns a plain typed function into a tool that plans can call."""

import copy
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from inspect import Parameter
from typing import Annotated, Any

from pydantic import Discriminator, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from bactrian.interpreter.values.data_libraries import advice_for
from bactrian.interpreter.values.defaults import may_vary
from bactrian.interpreter.values.from_host import can_adopt
from bactrian.interpreter.values.records import mirror
from bactrian.interpreter.values.to_host import adapter, export, settle
from bactrian.policies.context import HostFunction, RunContext, unwrap_partials
from bactrian.tools.annotations import (
    ToolDefinitionError,
    Verbatim,
    as_identifier,
    classes_in,
    describe_class,
    field_note,
    fields_of,
    is_open,
    may_have_more_fields,
    parts_of,
    show_default,
    spell,
    spell_as_held,
)
from bactrian.tools.returns import Converter, converter
from bactrian.tools.schema_function import SchemaFunction
from bactrian.tools.schemas import SchemaError, SchemaTypes

_HIDDEN_PARAMETER = "idempotency_key"
_NAME = re.compile(r"\w[\w.:/-]{0,127}")
_ERRORS_SHOWN = 3
_FOREIGN = ". Another library's tool goes in `tools=` as it is, or to its `from_` function in `bactrian.integrations`"


@dataclass(frozen=True, slots=True)
class _Input:
    info: FieldInfo
    validate: Callable[[Any], Any]
    is_lazy: bool = False


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Tool:
    """A function with what plans and policies need to know of it.

    Policies know it by `name` and plans by `identifier`; the two differ when the name is not valid Python.
    Hidden from both are a `RunContext`, a parameter called `idempotency_key`, and what `functools.partial` binds.
    """

    function: Callable[..., Any]
    name: str
    identifier: str
    description: str
    timeout: float | None
    retries: int
    idempotent: bool
    is_async: bool
    takes_idempotency_key: bool
    _host: HostFunction

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: float | None = None,
        retries: int = 0,
        idempotent: bool = False,
    ) -> None:
        if not callable(function) or isinstance(function, type):
            raise ToolDefinitionError(
                f"a tool must be a function, not {function!r:.80}; pass the function itself{_FOREIGN}"
            )
        inner, bound = unwrap_partials(function)
        name = getattr(inner, "__name__", type(inner).__name__) if name is None else name
        if not isinstance(name, str) or not _NAME.fullmatch(name) or not as_identifier(name).isidentifier():
            raise ToolDefinitionError(
                f"{name!r:.80} cannot name a tool; use `Tool(function, name=...)` with letters, digits and `_`"
            )
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise ToolDefinitionError(f"tool `{name}`: `timeout` must be a positive number of seconds, or None")
        if not isinstance(retries, int) or retries < 0:
            raise ToolDefinitionError(f"tool `{name}`: `retries` must be a whole number, 0 or more")
        runs = unwrap_partials(function.function or print)[0] if isinstance(function, SchemaFunction) else inner
        code = runs if inspect.isroutine(runs) else type(runs).__call__
        if inspect.isasyncgenfunction(code):
            raise ToolDefinitionError(f"tool `{name}` is an async generator; collect its items and return a list")
        vars(self).update(
            function=function,
            name=name,
            identifier=as_identifier(name),
            description=inspect.cleandoc((inner.__doc__ or code.__doc__ or "") if description is None else description),
            timeout=timeout,
            retries=retries,
            idempotent=idempotent,
            is_async=inspect.iscoroutinefunction(runs) or inspect.iscoroutinefunction(code),
            takes_idempotency_key=False,
        )
        if not isinstance(function, SchemaFunction):
            self._read_function(code, bound)

    def _read_function(self, code: Any, bound: Iterable[str]) -> None:
        """At once, so that a mistake shows where the tool is made. What a schema says is read when it is needed."""
        function, name = self.function, self.name
        try:
            written = inspect.signature(function)
        except (TypeError, ValueError):
            raise ToolDefinitionError(
                f"tool `{name}` has no signature; wrap it in a typed function{_FOREIGN}"
            ) from None

        host, parameters, inputs = HostFunction(function), [], {}
        classes: dict[type, None] = {}
        for parameter in written.parameters.values():
            if parameter.name not in (_HIDDEN_PARAMETER, *bound, *host.hidden):
                place = f"parameter `{parameter.name}` of tool `{name}`"
                annotation = _annotation_of(parameter, code, place)
                classes |= classes_in(annotation, place)
                resolved, inputs[parameter.name] = _read_parameter(parameter, annotation, place)
                parameters.append(resolved)
        returns = written.return_annotation
        returns = Any if returns is Parameter.empty else _resolve(returns, code, f"the result of tool `{name}`")
        classes |= classes_in(returns, f"the result of tool `{name}`")
        for part in parts_of(returns):
            if isinstance(part, type) and not can_adopt(part):
                raise ToolDefinitionError(
                    f"tool `{name}` returns a `{part.__name__}`, which a plan cannot hold; {advice_for(part)}"
                )
        vars(self).update(
            # `Field(...)` lets a required parameter follow an optional one, which Python's own check refuses.
            signature=inspect.Signature(parameters, return_annotation=returns, __validate_parameters__=False),
            takes_idempotency_key=_HIDDEN_PARAMETER in written.parameters and _HIDDEN_PARAMETER not in bound,
            _host=host,
            _inputs=inputs,
            _classes=tuple(classes),
        )

    @staticmethod
    def from_schema(
        name: str,
        description: str,
        parameters: Mapping[str, Any],
        function: Callable[..., Any] | None = None,
        *,
        output: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        retries: int = 0,
        idempotent: bool = False,
    ) -> "Tool":
        """A tool whose parameters are the properties of a JSON schema. A bad schema raises `ToolDefinitionError`.

        `function`, sync or async, gets the arguments that a plan gave, as JSON keywords under the schema's own names.
        With none, the caller runs the tool. `output` is the schema of the result, which informs the planner and is
        not enforced.
        """
        options = {"timeout": timeout, "retries": retries, "idempotent": idempotent}
        return schema_tool(name, description, parameters, function, output, None, **options)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @property
    def returns(self) -> Any:
        return self.signature.return_annotation

    @cached_property
    def _inputs(self) -> Mapping[str, _Input]:
        schema = schema_of(self)
        assert schema
        return {
            name: _Input(_field_info(each, each.annotation), partial(schema.validated, name))
            for name, each in self.signature.parameters.items()
        }

    @cached_property
    def _classes(self) -> tuple[type, ...]:
        return tuple(classes_among([self]))

    @cached_property
    def _types(self) -> Mapping[str, type]:
        return {as_identifier(cls.__name__): cls for cls in reversed(classes_of(self))}

    @cached_property
    def _converter(self) -> Converter | None:
        return None if schema_of(self) else converter(self.returns)

    @cached_property
    def _attribute_names(self) -> frozenset[str]:
        if schema_of(self):
            return frozenset("*")  # Nothing holds a result to its schema.
        names = {
            name for cls in self._classes for name in (cls.__members__ if issubclass(cls, Enum) else fields_of(cls))
        }
        results = classes_in(self.returns, self.name)
        annotations = [self.returns, *(form for cls in results for form in fields_of(cls).values())]
        if any(map(is_open, annotations)) or any(map(may_have_more_fields, results)):
            names.add("*")
        return frozenset(names)


def schema_tool(
    name: str,
    description: str,
    parameters: Mapping[str, Any],
    function: Callable[..., Any] | None,
    output: Mapping[str, Any] | None,
    types: SchemaTypes | None,
    **options: Any,
) -> Tool:
    """`Tool.from_schema`, where tools whose schemas lie in one document can share its `types`."""
    if function is not None and not callable(function):
        raise ToolDefinitionError(f"tool {name!r:.80}: `function` must be a function or None, not {function!r:.80}")
    try:
        typed = SchemaFunction(str(name), parameters, function, output, types)
    except SchemaError as error:
        raise type(error)(f"the schema of tool {name!r:.80}: {error}") from None
    return Tool(typed, name=name, description=description or "", **options)


def schema_of(tool: Tool) -> SchemaFunction | None:
    return tool.function if isinstance(tool.function, SchemaFunction) else None


def is_run_by_caller(tool: Tool) -> bool:
    return (schema := schema_of(tool)) is not None and schema.function is None


def parameter_names(tool: Tool) -> list[str]:
    """Without building their types."""
    return schema.names if (schema := schema_of(tool)) else list(tool.signature.parameters)


def classes_among(tools: Iterable[Tool]) -> dict[type, None]:
    """The classes in these tools' signatures. Those that tools share are walked once."""
    found: dict[type, None] = {}
    for tool in tools:
        for annotation in [*(each.annotation for each in tool.signature.parameters.values()), tool.returns]:
            found |= classes_in(annotation, tool.name, found)
    return found


def classes_of(tool: Tool) -> list[type]:
    """Every class in the signature, as plans see it. Two may share a name."""
    return [cls if issubclass(cls, Enum) else mirror(cls) for cls in tool._classes]


def types_of(tool: Tool) -> Mapping[str, type]:
    """By name, the class that plans see for each model, dataclass, typed dictionary and enum in the signature."""
    return tool._types


def attribute_names_of(tool: Tool) -> frozenset[str]:
    """The fields and members of those classes, and "*" if a result may hold records of others."""
    return tool._attribute_names


def validated(tool: Tool, name: str, plan_value: Any) -> Any:
    """What the function receives for one argument: a validated copy that shares nothing with the plan."""
    place = f"argument `{name}` of `{tool.identifier}`"
    if name not in tool._inputs:
        raise TypeError(f"{tool.identifier}() got an unexpected keyword argument {name!r}")
    expected = tool._inputs[name]
    try:
        value = export(plan_value, expected.validate)
        # A policy could not read an iterator without using it up.
        return settle(value) if expected.is_lazy else value
    except ValidationError as error:
        problems = error.errors(include_url=False, include_context=False, include_input=False)
        kind = TypeError if all(problem["type"].endswith("_type") for problem in problems) else ValueError
        shown = [": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in problems[:_ERRORS_SHOWN]]
        raise kind(f"{place}: {'; '.join(shown)}") from None
    except Exception as error:
        raise (ValueError if isinstance(error, ValueError) else TypeError)(f"{place}: {error}") from None


def call_function(tool: Tool, context: RunContext[Any], arguments: dict[str, Any]) -> Any:
    if schema := schema_of(tool):
        return schema.call(context, arguments)
    positional = [name for name, each in tool.signature.parameters.items() if each.kind is Parameter.POSITIONAL_ONLY]
    return tool._host(context, *map(arguments.pop, positional), **arguments)


def sent_arguments(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What the caller of a run is handed for a tool that it runs: JSON, under the schema's own names."""
    return schema.as_sent(arguments) if (schema := schema_of(tool)) else dict(arguments)


def as_promised(tool: Tool | None, result: Any) -> Any:
    """What the function returned, in the type that it declares."""
    return tool._converter(result) if tool and tool._converter else result


def default_of(tool: Tool, name: str) -> Any:
    """A fresh copy of a parameter's default."""
    if tool._inputs[name].info.is_required():
        raise TypeError(f"{tool.identifier}() missing a required argument: {name!r}")
    return _fresh_default(tool._inputs[name].info)


def default_may_vary(tool: Tool, name: str) -> bool:
    return may_vary(tool._inputs[name].info.default_factory)


def interface_of(tool: Tool) -> str:
    """The names and types that a plan relies on. Journals keep a hash of this text, so its form must not change."""
    if schema_of(tool):  # Its types are compared only if a plan names it.
        return " ".join(parameter_names(tool))
    parts = {name: parameter.annotation for name, parameter in tool.signature.parameters.items()} | {"": tool.returns}
    for cls in tool._classes:
        members = dict.fromkeys(cls.__members__, None) if issubclass(cls, Enum) else fields_of(cls)
        parts |= {f"{cls.__name__}.{name}": annotation for name, annotation in members.items()}
    return "\n".join(f"{name}: {spell(annotation)}" for name, annotation in parts.items())


def plan_signature(tool: Tool, added: Iterable[Parameter] = ()) -> inspect.Signature:
    """As plans call it. The keys that a schema does not name are keywords like any other."""
    parameters = dict(tool.signature.parameters)
    rest = parameters.pop(schema.rest, None) if (schema := schema_of(tool)) and schema.rest else None
    others = [Parameter(rest.name, Parameter.VAR_KEYWORD, annotation=Any)] if rest else []
    return inspect.Signature([*parameters.values(), *added, *others], __validate_parameters__=False)


def stub_of(tool: Tool, added: Iterable[Parameter] = ()) -> str:
    """The tool as a planner reads it. `added` are keywords that plans may give and the function never gets."""
    parameters = [
        parameter.replace(
            annotation=Verbatim(spell_as_held(parameter.annotation)), default=show_default(parameter.default)
        )
        for parameter in plan_signature(tool, added).parameters.values()
    ]
    signature = inspect.Signature(parameters, __validate_parameters__=False)
    head = f"def {tool.identifier}{signature} -> {spell_as_held(tool.returns)}:"
    notes = [f"{name}: {note}" for name, item in tool._inputs.items() if (note := field_note(item.info))]
    lines = [line.rstrip() for line in [*tool.description.splitlines(), *notes] if line.strip()]
    text = "\n    ".join(lines).replace('"""', "'''")
    if text.endswith(("\\", '"')):
        text += " "
    return f'{head}\n    """{text}"""' if text else f"{head} ..."


def describe_types(tools: Iterable[Tool]) -> str:
    """The classes in these tools' signatures, once each, as a planner reads them."""
    return "\n".join(map(describe_class, classes_among(tools)))


def _resolve(annotation: Any, code: Any, place: str) -> Any:
    """Evaluate an annotation that the host wrote as text, in the scope of its function."""
    if isinstance(annotation, type):
        return annotation
    code = inspect.unwrap(code)
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        cells = (
            zip(code.__code__.co_freevars, code.__closure__, strict=True) if getattr(code, "__closure__", None) else ()
        )
        scope = {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
        return typing.get_type_hints(holder, getattr(code, "__globals__", {}), scope, include_extras=True)["value"]
    except Exception as error:
        raise ToolDefinitionError(
            f"the type of {place} cannot be resolved ({error}); define or import it at the top of the module"
        ) from None


def _annotation_of(parameter: Parameter, code: Any, place: str) -> Any:
    if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
        raise ToolDefinitionError(f"{place} takes any number of arguments; name each one, or take a list or a dict")
    if parameter.annotation is Parameter.empty:
        raise ToolDefinitionError(f"{place} has no type; add one, as in `{parameter.name}: str`")
    return _resolve(parameter.annotation, code, place)


def _read_parameter(parameter: Parameter, annotation: Any, place: str) -> tuple[Parameter, _Input]:
    advice = "use plain data, a dataclass or a pydantic model"
    if RunContext in parts_of(annotation):
        raise ToolDefinitionError(f"{place} holds a `RunContext`, which no plan may give; make that a parameter itself")
    if any(part in (Callable, type) for part in parts_of(annotation)):
        raise ToolDefinitionError(f"{place} takes a function or a class, but plans pass only data; {advice}")
    try:
        info = _field_info(parameter, annotation)
        rules = [*info.metadata, *([_discriminator(info.discriminator)] if info.discriminator else [])]
        real: Any = Annotated[info.annotation, *rules] if rules else info.annotation
        validator = adapter(real) if isinstance(real, type) else TypeAdapter(real)
        validator.rebuild(raise_errors=True)
        default = Parameter.empty if info.is_required() else _fresh_default(info)
    except Exception as error:
        reason = re.split(r"\. |\n", str(error))[0]
        raise ToolDefinitionError(f"{place} cannot be validated ({reason}); {advice}") from error
    expected = _Input(info, partial(validator.validate_python, by_name=True), _is_lazy(validator.core_schema))
    return parameter.replace(annotation=annotation, default=default), expected


def _field_info(parameter: Parameter, annotation: Any) -> FieldInfo:
    if parameter.default is Parameter.empty:
        return FieldInfo.from_annotation(annotation)
    return FieldInfo.from_annotated_attribute(annotation, parameter.default)


def _discriminator(choice: str | Discriminator) -> Discriminator:
    return Discriminator(choice) if isinstance(choice, str) else choice


def _fresh_default(info: FieldInfo) -> Any:
    if info.default_factory is not None:
        return copy.deepcopy(info.get_default(call_default_factory=True, validated_data={}))
    # A bare object is a sentinel, which the function tests by identity.
    return info.default if type(info.default) is object else copy.deepcopy(info.default)


def _is_lazy(schema: Any) -> bool:
    if isinstance(schema, dict):
        return schema.get("type") == "generator" or any(map(_is_lazy, schema.values()))
    return isinstance(schema, list | tuple) and any(map(_is_lazy, schema))
