"""Turns what a plan asks for into exactly what a tool will be given.

Binding comes before the decision, because validation can change a value. It may turn "5" into 5, strip a text or fill
in a field, and a policy that judged the plan's own value would be judging something that the tool never receives.

The arguments are first matched to parameters, as Python would match them. Each is then copied out of the plan and
validated against its parameter's type, and it keeps the label of the value that it was made from. A parameter that the
plan left out gets its default. That has the label of whatever decided which arguments were given, as when a plan
writes `send(**options)`. The outcome is an `Action`. An argument that does not fit raises `TypeError` or `ValueError`
in the plan, and no decision is made.

A call is bound again on every replay, and must come out the same. Three things could make it differ, so each is kept in
the journal with the call's decision and put back here: a default that is new each time, such as an id (`defaults.py`);
a person's changes to the arguments (`amendments.py`); and the idempotency key, which is random.

INVARIANT gate: an action's arguments share nothing that can change with the plan, so the plan cannot alter them
between the decision and the call.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from inspect import Parameter, Signature
from secrets import token_hex
from typing import Any

from bactrian.gate.defaults import filled_defaults, restore_defaults, revived
from bactrian.interpreter.host import Argument, Request
from bactrian.interpreter.labels import join_all
from bactrian.interpreter.values.to_host import clone, to_json
from bactrian.journal import kinds
from bactrian.journal.errors import StoreError
from bactrian.journal.ids import CallId, QuestionId
from bactrian.journal.records import judged
from bactrian.policies import Call
from bactrian.policies.built_in import BuiltIn
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.tools.tool import Tool, default_may_vary, default_of, plan_signature, schema_of, validated


def bind_tool(run: RunState, tool: Tool, request: Request, key: CallId, new: kinds.Amendment | None = None) -> Action:
    """With the amendment that the call was last judged with, unless there is a `new` one."""
    keywords, narrowing = dict(request.keywords), run.setup.toolbox.narrowing_keyword(tool)
    only_trusted = keywords.pop(narrowing, None) if narrowing else None
    if only_trusted and not isinstance(only_trusted.value, bool):
        raise TypeError(f"argument `{narrowing}` of `{tool.identifier}` must be True or False")
    given = _given_to(tool, replace(request, keywords=keywords) if only_trusted else request)
    decided, amendment = judged(run.journal, key), new
    if not new and decided and "amended" in decided.details:
        amendment = run.journal.values(decided, run.setup.toolbox.classes)["amendment"]
    for name, value in (amendment["changes"] if amendment else {}).items():
        # INVARIANT labels: the new value may be the old one retyped, so it has the old one's label.
        given[name] = Argument(value, given[name].label if name in given else request.spread)
    action = _tool_action(run, tool, request, given, decided, _renewed(run, key) if new else ())
    action = replace(action, only_trusted=only_trusted, amendment=amendment) if only_trusted or amendment else action
    return replace(action, idempotency_key=_idempotency_key(run, key, action)) if tool.takes_idempotency_key else action


def _given_to(tool: Tool, request: Request) -> dict[str, Argument]:
    """The keywords that a schema admits but does not name become one argument, with all of their labels."""
    if not (schema := schema_of(tool)) or not schema.rest:
        return given_arguments(tool.signature, request)
    given: dict[str, Any] = given_arguments(plan_signature(tool), request)
    if others := given.pop(schema.rest, None):
        label = join_all([request.spread, *(each.label for each in others.values())])
        given[schema.rest] = Argument({key: each.value for key, each in others.items()}, label)
    return given


def _renewed(run: RunState, key: CallId) -> list[str]:
    """The parameters that the last answer changed. What was stored of their defaults belongs to other values."""
    answer = run.journal.find(kinds.ANSWER, QuestionId(key))
    return answer.details.get("amended", []) if answer else []


def given_arguments(signature: Signature, request: Request) -> dict[str, Argument]:
    parameters = signature.parameters
    given = dict(zip(parameters, request.positional, strict=False), **request.keywords)
    # `bind` is slow, and has nothing to say if each parameter is ordinary and is given once, in order.
    is_complete = len(request.positional) + len(request.keywords) == len(given) and [*given] == [*parameters]
    if is_complete and all(each.kind is Parameter.POSITIONAL_OR_KEYWORD for each in parameters.values()):
        return given
    try:
        return signature.bind(*request.positional, **request.keywords).arguments
    except TypeError as error:
        raise TypeError(f"{request.tool}() {error}") from None


def completed_arguments(row: BuiltIn, request: Request) -> list[Argument]:
    """One for each named parameter of a built-in call, in order."""
    signature = row.spellings[request.tool].signature
    given = given_arguments(signature, request)
    named = [each for each in signature.parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
    return [given.get(each.name) or Argument(each.default, request.spread) for each in named]


def require_text(request: Request, first: Argument) -> None:
    if not isinstance(first.value, str):
        advice = "; `.decode()` bytes that are text, and give an image or a PDF to `extract` as its data"
        problem = f"the first argument of `{request.tool}` must be text"
        raise TypeError(problem + advice if isinstance(first.value, bytes) else problem)


def as_call(tool: str, request: Request, arguments: dict[str, Argument]) -> Call:
    return Call(tool=tool, arguments=arguments, context=request.context, line=request.line)


def _tool_action(
    run: RunState,
    tool: Tool,
    request: Request,
    given: Mapping[str, Argument],
    decided: kinds.Decided | None,
    renewed: Collection[str],
) -> Action:
    arguments, labels = {}, {name: each.label for name, each in given.items()}
    if schema := schema_of(tool):
        given = {name: each for name, each in given.items() if not schema.is_left_out(name, each.value)}
    for name in tool.signature.parameters:
        if name in given:
            argument, value = given[name], validated(tool, name, given[name].value)
            # A validator may have reordered or replaced the members.
            same = argument.members and isinstance(value, list | tuple) and list(value) == list(argument.value)
            arguments[name] = Argument(value, argument.label, argument.members if same else None)
        else:
            arguments[name] = Argument(default_of(tool, name), labels.get(name, request.spread))
    if decided:
        try:
            _restore(run, tool, arguments, given, decided, renewed)
        except StoreError:
            raise
        except Exception as error:
            problem = f"a default of `{tool.name}` on line {request.line} no longer fits its type"
            raise run.journal.mismatch(problem) from error
    if schema and (chosen := schema.chosen_defaults({name: arguments[name].value for name in given})):
        # The other arguments choose these, so they have all of their labels, and change with an amendment.
        label = join_all([request.spread, *labels.values()])
        arguments |= {name: Argument(value, label) for name, value in chosen.items()}
    defaults: dict[str, Any] = {}
    for name, argument in arguments.items():
        if name not in given and default_may_vary(tool, name):
            with suppress(TypeError):
                defaults[name] = {"whole": clone(argument.value)}
        if name not in defaults and (nested := filled_defaults(argument.value)):
            defaults[name] = {"nested": nested}
    omitted = _omitted(tool, arguments, given)
    return Action(as_call(tool.name, request, arguments), tool=tool, defaults=defaults, omitted=omitted)


def _omitted(tool: Tool, arguments: Mapping[str, Argument], given: Collection[str]) -> frozenset[str]:
    """A default is left to the tool, unless it has changed since it was judged."""
    if not (schema := schema_of(tool)):
        return frozenset()
    values = {
        name: each.value
        for name, each in arguments.items()
        if name in given or each.value not in (None, default_of(tool, name))
    }
    try:
        return frozenset(arguments.keys() - schema.to_send(values))
    except (TypeError, ValueError) as error:
        raise type(error)(f"the arguments of `{tool.identifier}`: {error}") from None


def _restore(
    run: RunState,
    tool: Tool,
    arguments: dict[str, Argument],
    given: Mapping[str, Argument],
    decided: kinds.Decided,
    renewed: Collection[str],
) -> None:
    """A default that is new each time, such as an id, must stay the one that was judged."""
    shown = decided.values["arguments"]
    stored = run.journal.values(decided, run.setup.toolbox.classes)["defaults"] if "defaults" in decided.values else {}
    for name, argument in arguments.items():
        value, kept = argument.value, {} if name in renewed else stored.get(name, {})
        restore_defaults(value, kept.get("nested", {}))
        if name in given:
            continue
        if "whole" in kept:
            value = revived(kept["whole"], value, tool.signature.parameters[name].annotation)
        elif name in shown and shown[name] != to_json(value):  # It was made when the host's module was imported.
            value = validated(tool, name, shown[name])
        arguments[name] = replace(argument, value=value)


def _idempotency_key(run: RunState, key: CallId, action: Action) -> str:
    """Random, since the call's number would tell the tool how many calls came before, private ones among them."""
    journal = run.journal
    started, decided = journal.find(kinds.START, key), judged(journal, key)
    # INVARIANT once: to make a call again whose outcome is unknown is to go on with that call.
    if not started and (open_key := run.open_keys(action.call.tool).get(action.identity)):
        return open_key
    # The key that a call had before it was amended may be that of another call, which is in doubt.
    is_other_call = action.amendment and decided and action.shown != decided.values["arguments"]
    if stored := started or (None if is_other_call else decided):
        # Journals that hold no keys made them from the call's number.
        return stored.details.get("idempotency_key", f"{journal.run_id}-{key}")
    return f"{journal.run_id}-{token_hex(8)}"
