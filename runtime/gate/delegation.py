"""`delegate`: a plan written from untrusted text, by a planner that is taken to be the attacker's."""

from collections.abc import Callable
from dataclasses import replace

from bactrian.gate.gate import Delegate, Gate
from bactrian.interpreter.errors import Exhausted, Halt, ToolError, Untracked
from bactrian.interpreter.host import Reply, Request
from bactrian.interpreter.labels import Label, LabelTree, Source, join
from bactrian.interpreter.run import run_plan
from bactrian.planning.plans import NoPlan, Setting, obtain_plan, prompt
from bactrian.planning.preflight import Past
from bactrian.quarantine.text import neutralise
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.tools.registry import Authority

_REQUEST = "Carry out these instructions, as far as your tools allow:\n\n"


class Delegator:
    """Runs the sub-plans of one plan, whose authority they can only narrow."""

    def __init__(self, run: RunState, authority: Authority, new_gate: Callable[[str, Delegate, Label], Gate]) -> None:
        self._run = run
        self._authority = authority
        self._new_gate = new_gate

    def __call__(self, key: str, action: Action, request: Request, endorsed: bool) -> Reply:
        run, setup = self._run, self._run.setup
        if key.count(".") > setup.limits.delegation_depth:
            raise Exhausted("delegation_depth", "sub-plans are nested too deeply")
        text, tools = action.call.arguments["instructions"], action.call.arguments["tools"]
        floor = join(
            tools.label,
            Label(frozenset(), text.label.readers, text.label.tags, text.label.trail) if endorsed else text.label,
        )
        authority = replace(self._authority, tools=tuple(name for name in tools.value if self._authority.grants(name)))
        context = join(request.context, floor)
        past = Past(effects=run.earlier_effects(key), delegated=context)
        setting = Setting(authority=authority, environment=setup.toolbox.environment(authority), past=past)
        plan = obtain_plan(run, key, setting, lambda: prompt(setup, authority, _REQUEST + neutralise(text.value)))
        if isinstance(plan, NoPlan):
            return self._reply(key, request, floor, error=f"there is no sub-plan: {plan.error.message}")
        gate = self._new_gate(key, Delegator(run, authority, self._new_gate), floor)
        outcome = run_plan(plan, gate, setup.limits, context=context, world=request.world)
        label = join(gate.seen(), outcome.label)
        if isinstance(outcome.error, Halt):
            label = join(label, outcome.error.decided_by)
        if isinstance(outcome.error, Halt) and not isinstance(outcome.error, Untracked):
            outcome.error.decided_by = join(outcome.world, label)  # There is no reply to carry it.
            raise outcome.error
        failure = outcome.diagnostic
        error = f"the sub-plan failed on its line {failure.line}: {failure.message}" if failure else None
        reply = self._reply(key, request, label, "".join(text for text, _ in outcome.output), error)
        # Whatever it read may have decided which effects it made, or did not make.
        return replace(reply, wrote=join(outcome.world, label))

    def _reply(self, key: str, request: Request, label: Label, output: str = "", error: str | None = None) -> Reply:
        if not self._run.journal.find("result", key):
            details = {"tool": "delegate", "outcome": "failed" if error else "done"}
            self._run.journal.write("result", key, details, {"value": output})
        source = Source("delegate", "", request.line, Label(), label)
        labels = LabelTree(Label(label.origins, label.readers, label.tags, (source,)))
        return Reply(labels=labels, value=output, size=len(output), error=ToolError(error) if error else None)
