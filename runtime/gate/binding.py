"""Turns what a plan asks for into exactly what a tool, or a model, will be given."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import Parameter
from typing import TYPE_CHECKING, Any

from bactrian.interpreter.host import Argument, Request, ToolRef
from bactrian.interpreter.labels import join
from bactrian.interpreter.values.annotations import host_type
from bactrian.interpreter.values.to_host import to_json
from bactrian.policies import Call
from bactrian.quarantine import ModelError, extraction
from bactrian.tools.registry import BUILT_IN
from bactrian.tools.tool import Tool, default_of, validated

if TYPE_CHECKING:
    from bactrian.state.run_state import RunState


@dataclass(frozen=True)
class Action:
    call: Call
    """What the policy judges."""
    perform: Callable[[], Any] = lambda: None
    """Acts on a copy of the same arguments."""
    tool: Tool | None = None
    convert: Callable[[Any], Any] | None = None
    """Turns what `perform` gave, and the journal keeps, into what the plan asked for."""

    @property
    def idempotent(self) -> bool:
        return bool(self.tool and self.tool.idempotent)

    def arguments(self) -> dict[str, Any]:
        return copy.deepcopy({name: argument.value for name, argument in self.call.arguments.items()})

    @cached_property
    def shown(self) -> dict[str, Any]:
        return {name: to_json(argument.value) for name, argument in self.call.arguments.items()}


def bind_action(run: RunState, request: Request, key: str, recorded: Mapping[str, Any] | None) -> Action:
    """`recorded` are the arguments that the journal holds for this call, if it is being replayed."""
    tool = run.setup.toolbox.tools.get(request.tool)
    signature = tool.signature if tool else BUILT_IN[request.tool]
    try:
        given = signature.bind(*request.positional, **request.keywords).arguments
    except TypeError as error:
        raise TypeError(f"{request.tool}() {error}") from None
    if tool:
        return _tool_action(tool, request, given, recorded or {}, f"{run.journal.run_id}-{key}")
    complete = [
        given.get(name) or Argument(each.default, request.spread) for name, each in signature.parameters.items()
    ]
    if not isinstance(complete[0].value, str):
        raise TypeError(f"the first argument of `{request.tool}` must be text")
    if request.tool != "delegate":
        return _extraction(run, request, *complete)
    # All that a sub-plan says is untrusted, but it can only pass on tools that it was given.
    if not complete[1].label.trusted and key.count(".") == 1:
        raise ValueError("the tools for `delegate` must not be chosen by untrusted data")
    return _delegation(run, request, *complete)


def _call(tool: str, request: Request, arguments: dict[str, Argument]) -> Call:
    return Call(tool=tool, arguments=arguments, context=request.context, line=request.line)


def _tool_action(
    tool: Tool, request: Request, given: Mapping[str, Argument], recorded: Mapping[str, Any], unique_key: str
) -> Action:
    arguments = {}
    for name in tool.signature.parameters:
        if name in given:
            argument, value = given[name], validated(tool, name, given[name].value)
            # A validator may have reordered or replaced the members.
            same = argument.members and isinstance(value, list | tuple) and list(value) == list(argument.value)
            arguments[name] = Argument(value, argument.label, argument.members if same else None)
        else:
            value = default_of(tool, name)
            # A default that is new each time, such as an id, must stay the one that was judged.
            changed = name in recorded and recorded[name] != to_json(value)
            arguments[name] = Argument(validated(tool, name, recorded[name]) if changed else value, request.spread)

    def perform() -> Any:
        values = action.arguments() | ({"idempotency_key": unique_key} if tool.takes_idempotency_key else {})
        positional = [
            name for name, each in tool.signature.parameters.items() if each.kind is Parameter.POSITIONAL_ONLY
        ]
        return tool.function(*map(values.pop, positional), **values)

    action = Action(_call(tool.name, request, arguments), perform, tool)
    return action


def _extraction(run: RunState, request: Request, instruction: Argument, *rest: Argument) -> Action:
    data, schema = rest if len(rest) == 2 else (Argument(None, request.spread), *rest)
    if isinstance(data.value, type):
        raise TypeError("`extract` takes the data second and the schema third: `extract(instruction, data, schema)`")
    annotation, plain = host_type(schema.value), to_json(data.value)

    def perform() -> Any:
        if run.quarantine is None:
            raise ModelError("there is no model to ask; give the agent a `quarantine` or a `planner`")
        return extraction.ask(run.quarantine, instruction.value, plain, annotation)

    # The schema is part of what the model is told.
    told = Argument(instruction.value, join(instruction.label, schema.label))
    call = _call("extract", request, {"instruction": told, "data": Argument(plain, data.label)})
    return Action(call, perform, convert=partial(extraction.typed, schema=annotation))


def _delegation(run: RunState, request: Request, instructions: Argument, tools: Argument) -> Action:
    if not isinstance(tools.value, list | tuple) or not all(isinstance(each, ToolRef | str) for each in tools.value):
        raise TypeError("`delegate` takes a list of tools: `delegate(text, tools=[send_message])`")
    known = run.setup.toolbox.tools
    given = [each.name if isinstance(each, ToolRef) else each for each in tools.value]
    names = [known[name].name if name in known else name for name in given]
    text = Argument(instructions.value, instructions.label)
    return Action(_call("delegate", request, {"instructions": text, "tools": Argument(names, tools.label)}))
