"""Turns what a plan asks for into exactly what a tool or the quarantined model will be given."""

import builtins
import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

from bactrian import quarantine
from bactrian.interpreter import library
from bactrian.interpreter.data.forms import host_type
from bactrian.interpreter.data.values import ATOMS, to_json
from bactrian.interpreter.errors import NotEnoughInformation, ToolError
from bactrian.interpreter.host import Argument, Request
from bactrian.interpreter.labels import join
from bactrian.policies import Call
from bactrian.threads import resolved
from bactrian.toolbox import MODEL_FUNCTIONS
from bactrian.tools import Tool


@dataclass(frozen=True, slots=True)
class Action:
    call: Call
    """What the policy judges."""
    perform: Callable[[], Any]
    """Acts on a copy of the same arguments."""

    def arguments(self) -> dict[str, Any]:
        return copy.deepcopy({name: argument.value for name, argument in self.call.arguments.items()})


def _bind(signature: Signature, request: Request) -> Mapping[str, Argument]:
    try:
        return signature.bind(*request.positional, **request.keywords).arguments
    except TypeError as error:
        raise TypeError(f"{request.tool}() {error}") from None


def tool_action(tool: Tool, request: Request) -> Action:
    given, arguments = _bind(tool.signature, request), {}
    for name in tool.signature.parameters:
        if name not in given:
            arguments[name] = Argument(tool.default(name), request.spread)
            continue
        argument, value = given[name], tool.validate(name, given[name].value)
        # A validator may have reordered or replaced the members.
        same = argument.members is not None and isinstance(value, list | tuple) and list(value) == list(argument.value)
        arguments[name] = Argument(value, argument.label, argument.members if same else None)

    def perform() -> Any:
        values = action.arguments()
        by_position = [
            name for name, each in tool.signature.parameters.items() if each.kind is Parameter.POSITIONAL_ONLY
        ]
        return resolved(tool.function(*map(values.pop, by_position), **values))

    action = Action(Call(tool=tool.name, arguments=arguments, context=request.context, line=request.line), perform)
    return action


def extraction_action(model: quarantine.Model | None, request: Request) -> Action:
    signature = MODEL_FUNCTIONS[request.tool]
    given = _bind(signature, request)
    instruction, *data, schema = (
        given.get(name) or Argument(parameter.default, request.spread)
        for name, parameter in signature.parameters.items()
    )
    sent = data[0] if data else Argument(None, request.spread)
    if not isinstance(instruction.value, str):
        raise TypeError(f"the first argument of `{request.tool}` must be text")
    if isinstance(sent.value, type):
        raise TypeError("`extract` takes the data second and the schema third: `extract(instruction, data, schema)`")
    annotation, plain = host_type(schema.value), to_json(sent.value)

    def perform() -> Any:
        if model is None:
            raise quarantine.ModelError("there is no model to ask; give the agent a `quarantine` or a `planner`")
        return quarantine.extract(model, instruction.value, plain, annotation)

    # The schema is part of what the model is told.
    told = Argument(instruction.value, join(instruction.label, schema.label))
    arguments = {"instruction": told, "data": Argument(plain, sent.label)}
    return Action(Call(tool="extract", arguments=arguments, context=request.context, line=request.line), perform)


def as_plan_error(error: BaseException) -> Exception:
    """A new exception of the nearest class that a plan can name. It keeps no object of the host."""
    try:
        message = str(error)[:10_000]
    except Exception:
        message = type(error).__name__
    if isinstance(error, NotEnoughInformation):
        return NotEnoughInformation(message)
    for cls in type(error).__mro__:
        named = library.BUILTINS.get(cls.__name__) is cls and hasattr(builtins, cls.__name__)
        if named and issubclass(cls, Exception) and cls is not Exception and not issubclass(cls, UnicodeError):
            keyed = cls is KeyError and all(type(part) in ATOMS for part in error.args)
            return cls(*error.args) if keyed else cls(message)
    return ToolError(message)
