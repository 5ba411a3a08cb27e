"""The flow forecast: what the gate will say to each call of a plan, known before anything runs."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from inspect import Signature
from typing import get_origin

from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at
from bactrian.interpreter.analysis.inputs import Input
from bactrian.interpreter.forecast.estimates import ANYTHING, FOREIGN, NO_READS, UNKNOWN, Estimate, Read, Reads, Sketch
from bactrian.interpreter.forecast.sketching import OutOfFuel, ResultKind, SketchedCall, input_reads, sketch_calls
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.labels import CLEAN, Label, join, join_all, quoted
from bactrian.interpreter.limits import Limits
from bactrian.interpreter.run import Plan
from bactrian.policies import Rule
from bactrian.policies.built_in import BuiltIn
from bactrian.policies.calls import Verdict
from bactrian.policies.conditions import CONTEXT
from bactrian.results import ForeseenCall, Outlook
from bactrian.tools.registry import Authority, Toolbox
from bactrian.tools.tool import schema_of

_Verdicts = Mapping[Verdict, Rule | None]

_FUEL = 400_000
_ALWAYS: dict[Verdict, Outlook] = {"deny": "always denied", "ask": "will ask", "allow": "always allowed"}
_HINTS = {
    "argument": "pass a value from the request or from a source that the rule accepts, or print it for the user",
    "context": "make the call outside any condition or loop on that data, or print what you found for the user",
    "value": "pass a value that the rule accepts, or tell the user that the policy does not allow this",
    "tool": "do without this tool, or tell the user that the policy does not allow this",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Past:
    """What came before a plan.

    INVARIANT blind: the planner is told what the forecast finds, and a label can depend on data. So only a sub-plan,
    whose author has read that data, is forecast with the context that it will have.
    """

    plans: bool = False
    """Earlier plans or turns may have raised the context, and written to what this plan reads."""
    hidden_plans: bool = False
    """Its planner was not shown some. An error could quote their functions, so a plan with kept ones gets none."""
    effects: frozenset[str] | None = None
    """After a failure, the tools that have made an effect."""
    delegated: Label | None = None
    """For a sub-plan, the context in which it starts."""

    def outlook(self, verdicts: _Verdicts, tool: str, has_effects: bool) -> Outlook:
        # After a failure, the gate reuses an effect that is already made, and asks about one that may be.
        overruled = has_effects and self.effects is not None and (tool in self.effects or "allow" in verdicts)
        return "depends on data" if overruled or len(verdicts) > 1 else _ALWAYS[next(iter(verdicts))]


NO_PAST = Past()


def foresee(
    plan: Plan, toolbox: Toolbox, authority: Authority, limits: Limits, past: Past = NO_PAST
) -> tuple[tuple[ForeseenCall, ...], tuple[Diagnostic, ...]]:
    """The calls in source order, and an error for each that is always denied."""
    judge = _Judge(toolbox, authority, replace(past, plans=True) if _may_end_early(plan) else past)
    judge.know(plan.environment.inputs.values())
    # The functions that a sub-plan is lent are no business of the policy; the calls inside them are.
    judged = toolbox.tools.keys() | toolbox.built_in.keys()
    named = {name: tool.name for name, tool in plan.predefined.items() if isinstance(tool, ToolRef) and name in judged}
    calls = _plain_calls(plan, named) if all(len(judge.regardless(tool)) == 1 for tool in named.values()) else None
    if calls is None:
        try:
            calls, judge.everything = sketch_calls(plan, judge.result_kinds(named), min(limits.steps, _FUEL))
        except OutOfFuel:
            mentions = sorted({(node.lineno, judge.name(tool)) for node, tool in _mentions(plan, named)})
            return tuple(ForeseenCall(tool, line, "depends on data", None) for line, tool in mentions), ()
    foreseen, errors = [], []
    calls = [call for call in calls if call.tool in judged]
    for call in sorted(calls, key=lambda call: (call.node.lineno, call.node.col_offset, call.tool)):
        verdicts = judge.regardless(call.tool)
        if len(verdicts) > 1:
            verdicts = judge.verdicts(call.tool, judge.slots(call))
        strictest = next(verdict for verdict in _ALWAYS if verdict in verdicts)
        tool = judge.name(call.tool)
        outlook = past.outlook(verdicts, tool, toolbox.rulebook.has_effects(tool))
        foreseen.append(ForeseenCall(tool, call.node.lineno, outlook, verdicts[strictest]))
        if outlook == "always denied" and not (past.hidden_plans and plan.inherited):
            message, hint = judge.explain(call, verdicts["deny"])
            errors.append(diagnostic_at(call.node, plan.source, message, help=hint))
    return tuple(foreseen), tuple(errors)


def _may_end_early(plan: Plan) -> bool:
    """Whether data could decide that the plan goes on past a call that ends it. That raises the context of the rest."""
    ending = {name: name for name, tool in plan.predefined.items() if isinstance(tool, ToolRef) and tool.ends_plan}
    lines = [statement.value for statement in plan.tree.body if isinstance(statement, ast.Expr)]
    unconditional = {call.func for call in lines if isinstance(call, ast.Call)}
    return any(node not in unconditional for node, _ in _mentions(plan, ending))


def _mentions(plan: Plan, named: Mapping[str, str]) -> Iterator[tuple[ast.Name, str]]:
    for node, variable in plan.scopes.variables.items():
        if variable.name in named and variable.scope.parent is None and isinstance(node, ast.Name):
            yield node, named[variable.name]


def _plain_calls(plan: Plan, named: Mapping[str, str]) -> list[SketchedCall] | None:
    """The calls, with nothing known of their arguments. None if some tool is not simply called by its name."""
    mentions: dict[ast.expr, str] = dict(_mentions(plan, named))
    calls = [SketchedCall(n, mentions[n.func]) for n in plan.scopes.calls if n.func in mentions]
    rebound = any(plan.scopes.module.variables[name].bindings for name in named)
    return calls if len(calls) == len(mentions) and not rebound else None


class _Judge:
    """Puts sketched calls to the policy. Tools go by the names that plans use."""

    def __init__(self, toolbox: Toolbox, authority: Authority, past: Past) -> None:
        self._tools = toolbox.tools
        self._built_in = toolbox.built_in
        self._rulebook = toolbox.rulebook
        self._stored = toolbox.storage.readers | toolbox.storage.writers
        self._authority = authority
        self._past = past
        self.everything = FOREIGN
        """All that the plan may read."""
        self._known_bounds: dict[Read, tuple[Label, Label | None]] = {}

    def know(self, inputs: Iterable[Input]) -> None:
        for given in inputs:
            most = Label(given.least.origins, None if given.kept.labels.label.public else frozenset(), given.least.tags)
            self._known_bounds |= dict.fromkeys(input_reads(given), (given.least, most))

    def regardless(self, tool: str) -> _Verdicts:
        return self._rulebook.possible(self.name(tool), self._authority.user, self._authority.role)

    def _bounds(self, read: Read) -> tuple[Label, Label | None]:
        if read not in self._known_bounds:
            self._known_bounds[read] = self._declared(read)
        return self._known_bounds[read]

    def name(self, tool: str) -> str:
        """As the policy knows it."""
        return called.name if (called := self._tools.get(tool) or self._built_in.get(tool)) else tool

    def _is_declared(self, tool: str) -> bool:
        """Whether the policy bounds the labels of its results. One that lowers labels need not keep its arguments'."""
        if self._rulebook.lowers(self.name(tool)):
            return False
        return tool in self._tools or (tool in self._built_in and self._built_in[tool].is_transparent)

    def result_kinds(self, named: Mapping[str, str]) -> dict[str, ResultKind]:
        return {
            tool: ResultKind(
                independent=self._rulebook.result_bounds(self.name(tool)).independent,
                is_list=tool in self._tools and get_origin(self._tools[tool].returns) is list,
            )
            for tool in named.values()
            if self._is_declared(tool)
        }

    def slots(self, call: SketchedCall) -> dict[str, Sketch]:
        """The context and the arguments, bound as the gate binds them."""
        context = call.context
        if self._past.plans:
            context = context._replace(most=context.most | FOREIGN)
        if tool := self._tools.get(call.tool):
            slots = _bound(call, tool.signature)
            if (schema := schema_of(tool)) and schema.rest:
                del slots[schema.rest]  # It gathers the other keywords, so nothing is assumed of it.
            return slots | {CONTEXT: context}
        row = self._built_in.get(call.tool)
        return (_built_in_slots(call, row) if row else {}) | {CONTEXT: context}

    def verdicts(self, tool: str, slots: Mapping[str, Sketch]) -> _Verdicts:
        """Nothing is assumed of a slot that is left out."""
        estimates = {name: self._estimate(sketch) for name, sketch in slots.items()}
        context = estimates.pop(CONTEXT, Estimate())
        if CONTEXT in slots:
            context = replace(context, least=join(context.least, self._past.delegated or CLEAN))
        return self._rulebook.foresee(self.name(tool), estimates, context, self._authority.user, self._authority.role)

    def explain(self, call: SketchedCall, rule: Rule | None) -> tuple[str, str]:
        """Why a call is always denied, and what to do. Both come from the plan and the policy alone."""

        def denied(slots: Mapping[str, Sketch]) -> bool:
            return set(self.verdicts(call.tool, slots)) == {"deny"}

        faults = self.slots(call)
        for name in list(faults):
            fewer = {other: sketch for other, sketch in faults.items() if other != name}
            faults = fewer if denied(fewer) else faults
        reasons, kind = [], "tool"
        for name, sketch in faults.items():
            reads = sketch.whole
            for read in sorted(reads, key=lambda read: (-len(read.path), _spell(read))):
                if denied(faults | {name: Sketch(sketch.most, reads - {read}, value=sketch.value)}):
                    reads -= {read}
            sources = " and ".join(sorted(quoted(_spell(read)) for read in reads))
            kind = "context" if name == CONTEXT else "argument" if reads else "value"
            if name == CONTEXT:
                reasons.append(f"whether it is called depends on {sources or 'what was read before this plan'}")
            else:
                origin = f"the result of {sources}" if sources.startswith("`") else sources
                reasons.append(f"`{name}` depends on {origin}" if reads else f"`{name}` is not accepted")
        if reasons:
            # With only the faults known, the rule is one that they explain.
            rule = self.verdicts(call.tool, faults)["deny"]
        because = f"by the rule {rule}" if rule else "because no rule allows it"
        message = f"`{call.tool}` would always be denied {because}"
        return f"{message}: {', and '.join(reasons)}" if reasons else message, _HINTS[kind]

    def _estimate(self, sketch: Sketch) -> Estimate:
        reads: Reads = sketch.most - ANYTHING | self.everything if sketch.most >= ANYTHING else sketch.most
        uppers = [self._bounds(read)[1] for read in reads]
        unbounded = None in uppers or self._past.delegated or (self._past.plans and reads)
        most = None if unbounded else join_all(filter(None, uppers))
        return Estimate(join_all(self._bounds(read)[0] for read in sketch.whole), most, sketch.value)

    def _declared(self, read: Read) -> tuple[Label, Label | None]:
        if not self._is_declared(read.tool):
            return CLEAN, None
        tool = self.name(read.tool)
        if read.failed:
            least, most = CLEAN, self._rulebook.label_error(tool, line=0, inputs=CLEAN)
        else:
            bounds = self._rulebook.result_bounds(tool, read.path)
            least, most = bounds.least, bounds.most_whole
        return least, None if tool in self._stored else most  # Any run may have saved any label there.


def _bound(call: SketchedCall, signature: Signature) -> dict[str, Sketch]:
    given = dict(zip(signature.parameters, call.positional, strict=False)) | dict(call.keywords)
    return {
        name: given.get(name) or call.others or Sketch(value=parameter.default)
        for name, parameter in signature.parameters.items()
    }


def _built_in_slots(call: SketchedCall, row: BuiltIn) -> dict[str, Sketch]:
    spelling, slots = row.spellings[call.tool], {}
    given = _bound(call, spelling.signature)
    for name, feeds in (spelling.feeds or {}).items():
        parts = [given[each] for each in feeds] or [call.others or Sketch()]
        is_text = row.parameters[name].annotation is str  # Any other value is converted before the policy sees it.
        slots[name] = Sketch(
            NO_READS.union(*(part.most for part in parts)),
            NO_READS.union(*(part.whole for part in parts)),
            value=parts[0].value if is_text else UNKNOWN,
        )
    return slots


def _spell(read: Read) -> str:
    steps = ("[*]" if step is None else f".{step}" if step.isidentifier() else f"[{step!r}]" for step in read.path)
    return read.tool + "".join(steps)
