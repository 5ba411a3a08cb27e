"""`delegate`: hands a goal to a sub-planner, which is taken to be the attacker's.

Unlike the run's own planner, a sub-planner reads outsiders' text: the instructions, and all that its plans observe. So
nothing is assumed of the plans that it writes. They are held in check by their authority and by their labels.

A sub-plan can call only the tools that were passed to `delegate` and that the calling plan may use itself, and the
functions that the plan lent it (`lending.py`). Untrusted data may not choose that list in the run's own plan. Every
call of a sub-plan passes the gate like any other.

Two labels are kept, and `sub_plans.py` adds them to each call. The *floor* covers all that the sub-planner has been
shown. Every argument is raised to it, even a constant, since the sub-planner may have copied that from what it read.
*Seen* covers the floor and all that the sub-plans have been handed. It is joined into the context of every call, and
it labels the answer. Both only rise. If a person vouched for the instructions, their origins are left out of both.

The work is a loop: get a plan from the sub-planner, run it, and look at how it ended. `final_answer`, or printing an
answer of the right type, ends the delegation. So does raising `MissingTool`. `observe` leads to a next plan, with the
variables kept. If the policy allows `observe`, so does an error that the plan did not catch. The error is data, so it
is shown only through an `observe` call that the policy judges, and the next plan repeats no effect unasked.

INVARIANT labels: however a delegation ends, all that it has seen goes back to the calling plan, on the reply or on the
halt. Whatever it read may have decided which effects it made.

INVARIANT closed: a denial, a pause or a limit in a sub-plan stops the calling plan too.
"""

import ast
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from bactrian.gate.admission import Admitted
from bactrian.gate.binding import as_call, completed_arguments, require_text
from bactrian.gate.lending import Lent
from bactrian.gate.observation import Observed
from bactrian.gate.sub_plans import Answered, SubHost
from bactrian.interpreter.errors import Exhausted, Halt, MissingTool, ToolError
from bactrian.interpreter.host import Argument, Reply, Request, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.interpreter.run import Outcome, run_plan
from bactrian.interpreter.values.annotations import host_type
from bactrian.interpreter.values.defaults import as_first_made
from bactrian.interpreter.values.to_host import adopt, to_json
from bactrian.journal.ids import CallId, PlanId
from bactrian.planning import accounts
from bactrian.planning.briefing import Brief
from bactrian.planning.drafting import plan_message
from bactrian.planning.plans import NoPlan, Setting, is_of_first_release, obtain_plan
from bactrian.planning.preflight import Past
from bactrian.policies.built_in import DELEGATE, FINAL_ANSWER, OBSERVE
from bactrian.quarantine import Message, ModelError, extraction
from bactrian.quarantine.attachments import with_bytes
from bactrian.quarantine.schema import compile_schema, for_prompt
from bactrian.quarantine.text import compact_json, neutralise
from bactrian.state.actions import Action
from bactrian.state.kept import Holding
from bactrian.state.run_state import RunState

SUB_PLAN_REQUEST = "Carry out these instructions, as far as your tools allow:\n\n"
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
    names, lent = _offered(run, request, key, tools.value)
    text = Argument(instructions.value, join(instructions.label, returns.label))
    within_reach = Argument(names + _reached(run, lent.values(), names), _with_types(tools.label, lent))
    return Action(as_call(DELEGATE.name, request, {"instructions": text, "tools": within_reach}))


def _offered(run: RunState, request: Request, key: CallId, tools: Any) -> tuple[list[str], dict[str, Lent]]:
    """The names of all that is given, as the policy knows them; and the functions among it."""
    toolbox, names, lent = run.setup.toolbox, [], dict[str, Lent]()
    may_lend = not is_of_first_release(run.journal, key.plan)
    for each in tools if isinstance(tools, list | tuple) else [None]:
        if may_lend and (function := request.capability(each)):
            taken = (
                *(tool.identifier for tool in toolbox.granted(run.authority)),
                *toolbox.built_in,
                *lent,
                FINAL_ANSWER.name,
            )
            if not isinstance(function.node, ast.FunctionDef) or function.name in taken:
                raise TypeError("a function for `delegate` needs a name of its own, from `def`")
            lent[function.name] = Lent(function, function.node)
            names.append(function.name)
        elif isinstance(each, ToolRef | str):
            name = each.name if isinstance(each, ToolRef) else each
            names.append(toolbox.tools[name].name if name in toolbox.tools else name)
        else:  # Stored runs may have used these very words.
            raise TypeError("`delegate` takes a list of tools: `delegate(text, tools=[send_message])`")
    return names, lent


def _reached(run: RunState, lent: Iterable[Lent], given: list[str]) -> list[str]:
    """The other tools that the functions could call. A rule on `tools` is to cover them too."""
    toolbox = run.setup.toolbox
    known = {name: row.name for name, row in toolbox.built_in.items() if row.needs_grant}
    known |= {name: tool.name for name, tool in toolbox.tools.items()}
    called = {callee.name for each in lent for callee in each.function.callees() if isinstance(callee, ToolRef)}
    return sorted({known[name] for name in called if name in known}.difference(given))


def _with_types(label: Label, lent: Mapping[str, Lent]) -> Label:
    return join_all([label, *(each.label for each in lent.values())])


def conduct(call: Admitted) -> Reply:
    run = call.run
    if run.delegations >= run.setup.limits.delegation_depth:
        raise Exhausted("delegation_depth", "sub-plans are nested too deeply")
    delegation = _Delegation(call)
    run.delegations += 1
    try:
        with run.attempts.delegated(), run.holdings.counting(delegation.holding):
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
        names, self._lent = _offered(call.run, call.request, call.key, tools.value)
        toolbox, text = call.run.setup.toolbox, self._instructions.label
        steps = [row.name for row in toolbox.built_in.values() if row.ends_plan]
        given = [name for name in [*names, *steps] if name not in self._lent and call.authority.grants(name)]
        self._authority = replace(call.authority, tools=tuple(given))
        self._returns = host_type(returns.value)
        # A function's name, docstring and types are shown to it, so their labels count too.
        shown = _with_types(tools.label, self._lent)
        self._floor = join_all([shown, returns.label, _endorsed(text) if call.is_endorsed else text])
        self.holding = Holding()
        self._dialogue: list[Message] = []
        self._sources: list[str] = []
        self._done: list[accounts.Use] = []
        self.seen = self._floor
        self.world, self.storage = call.request.world, call.request.storage

    def work(self) -> tuple[Any, ToolError | None]:
        """The answer; or what was printed, and why there is no answer."""
        if unfit := next((each for each in self._lent.values() if each.problem), None):
            return "", ToolError(unfit.problem)
        key, problem, typed = (
            self._call.key.sub_plan,
            "",
            None if self._authority.grants(FINAL_ANSWER.name) else self._typed,
        )
        while True:
            plan = obtain_plan(self._run, key, self._setting(), self._brief)
            if isinstance(plan, NoPlan):
                return self._printed, ToolError(problem or f"there is no sub-plan: {plan.error.message}")
            gate = self._call.sub_gate(key, self._authority)
            host = SubHost(gate, self._run.attempts, self._lent, self._floor, self.seen, typed)
            outcome = run_plan(
                plan, host, self._run.replay.limits, context=self._context, world=self.world, storage=self.storage
            )
            self.seen = join_all([host.seen(), outcome.label, outcome.decided_by])
            self.world, self.storage = outcome.world, outcome.storage
            self.holding.output += [text for text, _ in outcome.output]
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
        return "".join(self.holding.output)

    @cached_property
    def _may_step(self) -> bool:
        return OBSERVE in self._run.setup.toolbox.usable_built_in(self._authority)

    def _setting(self) -> Setting:
        offered = self._run.setup.toolbox.environment(self._authority, self.holding.variables)
        functions = {name: each.function for name, each in self._lent.items()}
        own = {name: ToolRef(name, each.has_effects, storage=each.storage) for name, each in functions.items()}
        classes = {name: cls for each in self._lent.values() for name, cls in each.classes().items()}
        environment = replace(
            offered,
            names={
                **classes,
                FINAL_ANSWER.name: ToolRef(FINAL_ANSWER.name, FINAL_ANSWER.has_effects, FINAL_ANSWER.ends_plan),
                **offered.names,
                **own,
            },
            signatures={**offered.signatures, **{name: function.signature for name, function in functions.items()}},
            attributes=("*",) if self._lent else offered.attributes,
        )
        return Setting(
            authority=self._authority,
            environment=environment,
            past=Past(effects=self._run.attempts.earlier_effects(), delegated=self._context),
            occasion="step" if self._dialogue else "request",
            may_quote_data=True,
        )

    def _brief(self) -> Brief:
        schema = compact_json(for_prompt(compile_schema(self._returns)[1]))
        wanted = "a short report" if self._returns is str else f"plain data that fits this JSON schema: {schema}"
        types = dict.fromkeys(text for each in self._lent.values() for text in each.descriptions())
        stubs = [*types, *(each.stub() for each in self._lent.values()), _ANSWER_STUB.format(wanted)]
        request = SUB_PLAN_REQUEST + neutralise(self._instructions.value)
        return Brief(self._authority, request, own_stubs=list(map(neutralise, stubs)), dialogue=self._dialogue)

    def _typed(self, value: Any) -> Any:
        plain = to_json(value)
        if with_bytes(value) != plain and not is_of_first_release(self._run.journal, self._call.key.plan):
            raise ValueError("the answer holds bytes that are not text; `extract` from them, or `.decode()` them")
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
        variables = self.holding.variables
        variables |= outcome.variables()
        self._run.holdings.check()
        # Which line it came to is shown too, and all that it was handed may have decided that.
        self._floor = self.seen = join(self.seen, observed.shown)
        if failed:
            self._run.attempts.retry()
            account = accounts.of_sub_failure(self._sources, self._done, observed.line, observed.view, variables)
        else:
            self._run.attempts.step()
            account = accounts.of_observation(observed.line, observed.view, variables)
        self._dialogue += [plan_message(self._sources[-1]), Message("user", account)]
        return observed.call.sub_plan


def _endorsed(label: Label) -> Label:
    return Label(frozenset(), label.readers, label.tags, label.trail)


def _problem(outcome: Outcome) -> str:
    if failure := outcome.diagnostic:
        return f"the sub-plan failed on its line {failure.line}: {failure.message}"
    return f"the sub-plan ended without calling `{FINAL_ANSWER.name}` with a value of the type that was asked for"
