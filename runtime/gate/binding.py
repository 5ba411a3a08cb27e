"""Turns what a plan asks for into exactly what a tool, or a model, will be given."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import Parameter
from secrets import token_hex
from typing import Any

from bactrian.gate.defaults import filled_defaults, restore_defaults, revived
from bactrian.interpreter.host import Argument, Request, ToolRef
from bactrian.interpreter.labels import join
from bactrian.interpreter.values.annotations import host_type
from bactrian.interpreter.values.to_host import clone, to_json
from bactrian.journal.events import Event
from bactrian.policies import Call
from bactrian.quarantine import ModelError, extraction
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.tools.registry import BUILT_IN
from bactrian.tools.tool import Tool, default_may_vary, default_of, validated


def bind_action(run: RunState, request: Request, key: str) -> Action:
    tool = run.setup.toolbox.tools.get(request.tool)
    signature = tool.signature if tool else BUILT_IN[request.tool]
    try:
        given = signature.bind(*request.positional, **request.keywords).arguments
    except TypeError as error:
        raise TypeError(f"{request.tool}() {error}") from None
    if tool:
        action = _tool_action(run, tool, request, given, run.journal.find("decision", key))
        if tool.takes_idempotency_key:
            return replace(action, idempotency_key=_idempotency_key(run, key, action))
        return action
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
    run: RunState, tool: Tool, request: Request, given: Mapping[str, Argument], decided: Event | None
) -> Action:
    arguments = {}
    for name in tool.signature.parameters:
        if name in given:
            argument, value = given[name], validated(tool, name, given[name].value)
            # A validator may have reordered or replaced the members.
            same = argument.members and isinstance(value, list | tuple) and list(value) == list(argument.value)
            arguments[name] = Argument(value, argument.label, argument.members if same else None)
        else:
            arguments[name] = Argument(default_of(tool, name), request.spread)
    if decided:
        try:
            _restore(run, tool, arguments, given, decided)
        except Exception as error:
            problem = f"a default of `{tool.name}` on line {request.line} no longer fits its type"
            raise run.journal.mismatch(problem) from error
    defaults: dict[str, Any] = {}
    for name, argument in arguments.items():
        if name not in given and default_may_vary(tool, name):
            with suppress(TypeError):
                defaults[name] = {"whole": clone(argument.value)}
        if name not in defaults and (nested := filled_defaults(argument.value)):
            defaults[name] = {"nested": nested}
    return Action(_call(tool.name, request, arguments), partial(_call_function, tool), tool, defaults=defaults)


def _restore(
    run: RunState, tool: Tool, arguments: dict[str, Argument], given: Mapping[str, Argument], decided: Event
) -> None:
    """A default that is new each time, such as an id, must stay the one that was judged."""
    shown = decided.values["arguments"]
    stored = run.journal.values(decided, run.setup.toolbox.classes)["defaults"] if "defaults" in decided.values else {}
    for name, argument in arguments.items():
        value, kept = argument.value, stored.get(name, {})
        restore_defaults(value, kept.get("nested", {}))
        if name in given:
            continue
        if "whole" in kept:
            value = revived(kept["whole"], value, tool.signature.parameters[name].annotation)
        elif name in shown and shown[name] != to_json(value):  # It was made when the host's module was imported.
            value = validated(tool, name, shown[name])
        arguments[name] = replace(argument, value=value)


def _idempotency_key(run: RunState, key: str, action: Action) -> str:
    """Random, since the call's number would tell the tool how many calls came before, private ones among them."""
    journal = run.journal
    started = journal.find("start", key)
    # INVARIANT once: to make a call again whose outcome is unknown is to go on with that call.
    if not started and (open_key := run.open_keys(action.call.tool).get(action.identity)):
        return open_key
    if stored := started or journal.find("decision", key):
        # Journals that hold no keys made them from the call's number.
        return str(stored.details.get("idempotency_key", f"{journal.run_id}-{key}"))
    return f"{journal.run_id}-{token_hex(8)}"


def _call_function(tool: Tool, action: Action) -> Any:
    values = action.arguments() | action.key_field
    positional = [name for name, each in tool.signature.parameters.items() if each.kind is Parameter.POSITIONAL_ONLY]
    return tool.function(*map(values.pop, positional), **values)


def _extraction(run: RunState, request: Request, instruction: Argument, *rest: Argument) -> Action:
    data, schema = rest if len(rest) == 2 else (Argument(None, request.spread), *rest)
    if isinstance(data.value, type):
        raise TypeError("`extract` takes the data second and the schema third: `extract(instruction, data, schema)`")
    annotation, plain = host_type(schema.value), to_json(data.value)

    def perform(action: Action) -> Any:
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
