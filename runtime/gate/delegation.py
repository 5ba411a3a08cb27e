"""`delegate`: a plan written from untrusted text, by a planner that is taken to be the attacker's."""

from dataclasses import replace

from bactrian.gate.admission import Admitted
from bactrian.gate.binding import as_call, require_text
from bactrian.interpreter.errors import Exhausted, Halt, ToolError, Untracked
from bactrian.interpreter.host import Argument, Reply, Request, ToolRef
from bactrian.interpreter.labels import Label, LabelTree, Source, join
from bactrian.interpreter.run import run_plan
from bactrian.journal import kinds
from bactrian.journal.ids import CallId
from bactrian.planning.plans import NoPlan, Setting, obtain_plan, prompt
from bactrian.planning.preflight import Past
from bactrian.policies.built_in import DELEGATE
from bactrian.quarantine.text import neutralise
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState

_REQUEST = "Carry out these instructions, as far as your tools allow:\n\n"


def bind(run: RunState, request: Request, key: CallId, arguments: list[Argument]) -> Action:
    instructions, tools = arguments
    require_text(request, instructions)
    # All that a sub-plan says is untrusted, but it can only pass on tools that it was given.
    if not tools.label.trusted and not key.plan.parent:
        raise ValueError("the tools for `delegate` must not be chosen by untrusted data")
    if not isinstance(tools.value, list | tuple) or not all(isinstance(each, ToolRef | str) for each in tools.value):
        raise TypeError("`delegate` takes a list of tools: `delegate(text, tools=[send_message])`")
    known = run.setup.toolbox.tools
    given = [each.name if isinstance(each, ToolRef) else each for each in tools.value]
    names = [known[name].name if name in known else name for name in given]
    text = Argument(instructions.value, instructions.label)
    return Action(as_call(DELEGATE.name, request, {"instructions": text, "tools": Argument(names, tools.label)}))


def conduct(call: Admitted) -> Reply:
    """Runs the sub-plan, whose authority can only be narrower than that of the plan above it."""
    run, setup, request, key = call.run, call.run.setup, call.request, call.key.sub_plan
    if key.depth > setup.limits.delegation_depth:
        raise Exhausted("delegation_depth", "sub-plans are nested too deeply")
    text, tools = call.action.call.arguments["instructions"], call.action.call.arguments["tools"]
    floor = join(
        tools.label,
        Label(frozenset(), text.label.readers, text.label.tags, text.label.trail) if call.is_endorsed else text.label,
    )
    authority = replace(call.authority, tools=tuple(name for name in tools.value if call.authority.grants(name)))
    context = join(request.context, floor)
    past = Past(effects=run.earlier_effects(key), delegated=context)
    setting = Setting(authority=authority, environment=setup.toolbox.environment(authority), past=past)
    plan = obtain_plan(run, key, setting, lambda: prompt(setup, authority, _REQUEST + neutralise(text.value)))
    if isinstance(plan, NoPlan):
        return _reply(call, floor, error=f"there is no sub-plan: {plan.error.message}")
    gate = call.sub_gate(authority, floor)
    outcome = run_plan(plan, gate, setup.limits, context=context, world=request.world)
    label = join(gate.seen(), outcome.label)
    if isinstance(outcome.error, Halt):
        label = join(label, outcome.error.decided_by)
    if isinstance(outcome.error, Halt) and not isinstance(outcome.error, Untracked):
        outcome.error.decided_by = join(outcome.world, label)  # There is no reply to carry it.
        raise outcome.error
    failure = outcome.diagnostic
    error = f"the sub-plan failed on its line {failure.line}: {failure.message}" if failure else None
    reply = _reply(call, label, "".join(text for text, _ in outcome.output), error)
    # Whatever it read may have decided which effects it made, or did not make.
    return replace(reply, wrote=join(outcome.world, label))


def _reply(call: Admitted, label: Label, output: str = "", error: str | None = None) -> Reply:
    if not call.run.journal.find(kinds.RESULT, call.key):
        details: kinds.ResultDetails = {"tool": DELEGATE.name, "outcome": "failed" if error else "done"}
        call.run.journal.write(kinds.RESULT.new(call.key, details, {"value": output}))
    source = Source(DELEGATE.name, "", call.request.line, Label(), label)
    labels = LabelTree(Label(label.origins, label.readers, label.tags, (source,)))
    return Reply(labels=labels, value=output, size=len(output), error=ToolError(error) if error else None)
