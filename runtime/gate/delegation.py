"""`delegate`: hands a goal to a sub-planner, which is taken to be the attacker's.

The sub-planner sees the instructions, and whatever its plans observe, in full. So nothing that it writes is its own:
every argument takes the label of all that it has been shown (the floor), and every call's context that of all that its
plans have been handed. Its authority is the tools that it was given, and the functions that the plan lent it.

It works in steps if the policy allows `observe`. An error that a step does not catch is then observed like a value, and
judged like one, so that it can recover. That begins a new attempt, in which no effect is repeated unasked. It ends by
calling `final_answer`, printing an answer or raising `MissingTool`.
"""

import ast
import json
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from bactrian.gate.admission import Admitted
from bactrian.gate.binding import as_call, completed_arguments, require_text
from bactrian.gate.observation import Observed
from bactrian.gate.sub_plans import FINAL_ANSWER, Answered, SubHost, stub_of_function
from bactrian.interpreter.errors import Exhausted, Halt, MissingTool, ToolError
from bactrian.interpreter.host import Argument, Capability, Reply, Request, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.interpreter.run import Outcome, run_plan
from bactrian.interpreter.values.annotations import host_type
from bactrian.interpreter.values.defaults import as_first_made
from bactrian.interpreter.values.to_host import adopt, to_json
from bactrian.journal.ids import CallId, PlanId
from bactrian.planning import accounts
from bactrian.planning.drafting import plan_message
from bactrian.planning.plans import NoPlan, Setting, obtain_plan, prompt
from bactrian.planning.preflight import Past
from bactrian.policies.built_in import DELEGATE, OBSERVE
from bactrian.quarantine import Message, ModelError, extraction
from bactrian.quarantine.schema import compile_schema, for_prompt
from bactrian.quarantine.text import compact_json, neutralise
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState

_REQUEST = "Carry out these instructions, as far as your tools allow:\n\n"
_ANSWER_STUB = '''def final_answer(value):
    """Call it when the goal is reached, with {}.
    If you lack a tool for the goal, `raise MissingTool("what you need")` instead."""'''


def bind(run: RunState, request: Request, key: CallId, arguments: list[Argument]) -> Action:
    instructions, tools, returns = arguments
    require_text(request, instructions)
    # All that a sub-plan says is untrusted, but it can only pass on tools that it was given.
    if not tools.label.trusted and not key.plan.parent:
        raise ValueError("the tools for `delegate` must not be chosen by untrusted data")
    compile_schema(host_type(returns.value))
    names, _ = _offered(run, request, tools.value)
    text = Argument(instructions.value, join(instructions.label, returns.label))
    return Action(as_call(DELEGATE.name, request, {"instructions": text, "tools": Argument(names, tools.label)}))


def _offered(run: RunState, request: Request, tools: Any) -> tuple[list[str], dict[str, Capability]]:
    """The names of all that is given, as the policy knows them; and the functions among it."""
    toolbox, names, lent = run.setup.toolbox, [], dict[str, Capability]()
    for each in tools if isinstance(tools, list | tuple) else [None]:
        if function := request.capability(each):
            taken = (*toolbox.tools, *toolbox.built_in, *lent, FINAL_ANSWER)
            if not isinstance(function.node, ast.FunctionDef) or function.name in taken:
                raise TypeError("a function for `delegate` needs a name of its own, from `def`")
            lent[function.name] = function
            names.append(function.name)
        elif isinstance(each, ToolRef | str):
            name = each.name if isinstance(each, ToolRef) else each
            names.append(toolbox.tools[name].name if name in toolbox.tools else name)
        else:
            raise TypeError("`delegate` takes a list of tools or functions: `delegate(text, tools=[send_message])`")
    return names, lent


def conduct(call: Admitted) -> Reply:
    run = call.run
    if run.delegations >= run.setup.limits.delegation_depth:
        raise Exhausted("delegation_depth", "sub-plans are nested too deeply")
    delegation = _Delegation(call)
    run.delegations += 1
    try:
        with run.attempts.delegated():
            value, error = delegation.work()
    except Halt as halt:  # There is no reply to carry what it has read and written.
        halt.decided_by = join_all([halt.decided_by, delegation.seen, delegation.world, *delegation.storage.values()])
        raise
    finally:
        run.delegations -= 1
    call.record({"value": to_json(value)}, failed=bool(error))
    value, size = adopt(value, run.setup.limits.memory)
    # Whatever it read may have decided which effects it made, or did not make.
    wrote = join(delegation.world, delegation.seen)
    return Reply(
        labels=call.labelled(delegation.seen),
        value=as_first_made(value, None),
        size=size,
        error=error,
        wrote=wrote,
        storage=delegation.storage,
    )


class _Delegation:
    def __init__(self, call: Admitted) -> None:
        self._call, self._run = call, call.run
        self._instructions, tools, returns = completed_arguments(DELEGATE, call.request)
        names, self._lent = _offered(call.run, call.request, tools.value)
        toolbox, text = call.run.setup.toolbox, self._instructions.label
        steps = [row.name for row in toolbox.built_in.values() if row.ends_plan]
        given = [name for name in [*names, *steps] if name not in self._lent and call.authority.grants(name)]
        self._authority = replace(call.authority, tools=tuple(given))
        self._returns = host_type(returns.value)
        # A function's name and docstring are shown to it, so their label, which is that of `tools`, counts too.
        self._floor = join_all([tools.label, returns.label, _endorsed(text) if call.is_endorsed else text])
        self._variables: dict[str, object] = {}
        self._dialogue: list[Message] = []
        self._sources: list[str] = []
        self._done: list[accounts.Use] = []
        self._output: list[str] = []
        self.seen = self._floor
        self.world, self.storage = call.request.world, call.request.storage

    def work(self) -> tuple[Any, ToolError | None]:
        """The answer; or what was printed, and why there is no answer."""
        key, problem, typed = self._call.key.sub_plan, "", None if self._authority.grants(FINAL_ANSWER) else self._typed
        while True:
            plan = obtain_plan(self._run, key, self._setting(), self._messages)
            if isinstance(plan, NoPlan):
                return self._printed, ToolError(problem or f"there is no sub-plan: {plan.error.message}")
            gate = self._call.sub_gate(key, self._authority)
            host = SubHost(gate, self._run.attempts, self._lent, self._floor, self.seen, typed)
            outcome = run_plan(
                plan, host, self._run.setup.limits, context=self._context, world=self.world, storage=self.storage
            )
            self.seen = join_all([host.seen(), outcome.label, outcome.decided_by])
            self.world, self.storage = outcome.world, outcome.storage
            self._output += [text for text, _ in outcome.output]
            self._sources.append(plan.source)
            self._done += [(len(self._sources), line, name) for line, name in host.acted]
            error, problem = outcome.error, ""
            if isinstance(error, Answered) and error.host is host:
                return error.value, None
            if not (isinstance(error, Observed) and error.call.plan == key):
                if isinstance(error, Exhausted) or (isinstance(error, Halt) and error is host.halt):
                    raise error
                if error is None:
                    with suppress(ValueError):
                        return self._printed_answer(), None
                problem = _problem(outcome)
                if isinstance(error, MissingTool) or not self._may_step:
                    return self._printed, (MissingTool if isinstance(error, MissingTool) else ToolError)(problem)
                error = self._observe(host, problem, outcome)
            key = self._next_step(outcome, error, failed=bool(problem))

    @property
    def _context(self) -> Label:
        return join(self._call.request.context, self.seen)

    @property
    def _printed(self) -> str:
        return "".join(self._output)

    @cached_property
    def _may_step(self) -> bool:
        return OBSERVE in self._run.setup.toolbox.usable_built_in(self._authority)

    def _setting(self) -> Setting:
        offered = self._run.setup.toolbox.environment(self._authority, self._variables)
        own = {name: ToolRef(name, lent.has_effects, storage=lent.storage) for name, lent in self._lent.items()}
        environment = replace(
            offered,
            names={FINAL_ANSWER: ToolRef(FINAL_ANSWER, has_effects=False, ends_plan=True), **offered.names, **own},
            signatures={**offered.signatures, **{name: function.signature for name, function in self._lent.items()}},
            attributes=("*",) if self._lent else offered.attributes,
        )
        return Setting(
            authority=self._authority,
            environment=environment,
            past=Past(effects=self._run.attempts.earlier_effects(), delegated=self._context),
            occasion="step" if self._dialogue else "request",
            may_quote_data=True,
        )

    def _messages(self) -> list[Message]:
        schema = compact_json(for_prompt(compile_schema(self._returns)[1]))
        wanted = "a short report" if self._returns is str else f"plain data that fits this JSON schema: {schema}"
        stubs = [*map(stub_of_function, self._lent.values()), _ANSWER_STUB.format(wanted)]
        request = _REQUEST + neutralise(self._instructions.value)
        return (
            prompt(self._run.setup, self._authority, request, inner_stubs=list(map(neutralise, stubs))) + self._dialogue
        )

    def _typed(self, value: Any) -> Any:
        plain = to_json(value)
        if self._returns is str:
            return plain if isinstance(plain, str) else compact_json(plain)
        try:
            return extraction.typed(plain, self._returns)
        except ModelError as misfit:
            raise ValueError(str(misfit)) from None

    def _printed_answer(self) -> Any:
        """For a sub-plan that ran to its end. Raises `ValueError` if it printed no answer of the type."""
        if self._returns is str:
            return self._printed
        with suppress(ValueError, RecursionError):
            return self._typed(json.loads(self._printed))
        return self._typed(self._printed.strip())

    def _observe(self, host: SubHost, problem: str, outcome: Outcome) -> Observed:
        """An error is data, so it reaches the sub-planner only through the gate."""
        request = Request(
            tool=OBSERVE.name,
            positional=(),
            keywords={"error": Argument(problem, self._context)},
            spread=CLEAN,
            context=self._context,
            world=self.world,
            line=outcome.diagnostic.line if outcome.diagnostic else 1,
        )
        try:
            host.call(request)
        except Observed as observed:
            return observed
        raise AssertionError("an observation always ends its plan")

    def _next_step(self, outcome: Outcome, observed: Observed, *, failed: bool) -> PlanId:
        self._variables |= outcome.variables()
        # Which line it came to is shown too, and all that it was handed may have decided that.
        self._floor = self.seen = join(self.seen, observed.shown)
        if failed:
            self._run.attempts.retry()
            account = accounts.of_sub_failure(self._sources, self._done, observed.line, observed.view, self._variables)
        else:
            self._run.attempts.step()
            account = accounts.of_observation(observed.line, observed.view, self._variables)
        self._dialogue += [plan_message(self._sources[-1]), Message("user", account)]
        return observed.call.sub_plan


def _endorsed(label: Label) -> Label:
    return Label(frozenset(), label.readers, label.tags, label.trail)


def _problem(outcome: Outcome) -> str:
    if failure := outcome.diagnostic:
        return f"the sub-plan failed on its line {failure.line}: {failure.message}"
    return f"the sub-plan ended without calling `{FINAL_ANSWER}` with a value of the type that was asked for"
