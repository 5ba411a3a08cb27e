"""A policy bound to its tools: it decides calls and labels results.

Every rule for the tool and role is evaluated, so their order cannot matter. Then, from the top:

1. a rule that cannot be evaluated, or a `deny` that holds, denies;
2. with no `allow` or `read` that holds, a bare `ask` or an `else ask` asks, and otherwise the call is denied;
3. an `ask` that holds asks;
4. the call is allowed.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from bactrian.interpreter.forecast.estimates import UNKNOWN, Estimate
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Source, join, join_all
from bactrian.policies import explanations, sources
from bactrian.policies.binding import Binding, BoundRule
from bactrian.policies.calls import Call, Decision, History, Rule, Verdict
from bactrian.policies.conditions import CONTEXT, USER, Condition, Outcomes
from bactrian.policies.labelling import Declared, Labeller, declared_at, returned_values
from bactrian.policies.ledger import Entry
from bactrian.policies.links import Links
from bactrian.policies.narrowing import trusted_members
from bactrian.policies.signatures import by_name, keeps
from bactrian.policies.summary import summarise
from bactrian.policies.terms import Scope
from bactrian.policies.values import Unevaluable, amount, reach

_KEPT_FORECASTS = 10_000


class Rulebook:
    """Its answers never change, so threads may share it. What a run must remember is in its `History`."""

    def __init__(self, binding: Binding) -> None:
        self.roles = binding.roles
        """The roles that the policy declares. If there are any, a run in another role is denied every call."""
        self.built_in = binding.built_in
        """By name, the built-in calls that no tool has displaced."""
        self._binding = binding
        self._tools = binding.tools
        self._parts = binding.parts
        self._rules = {
            (tool, role): tuple(bound for bound in rules if not bound.roles or role in bound.roles)
            for tool, rules in binding.rules.items()
            for role in (None, *binding.roles)
        }
        every = [(tool, bound) for tool, rules in binding.rules.items() for bound in rules]
        self.rules = tuple(dict.fromkeys(bound.rule for _, bound in every))
        """Every rule that applies to some tool."""
        self._reads = {tool for tool, bound in every if bound.written.verb == "read"}
        self._reads |= {name for name, row in self.built_in.items() if not row.has_effects}
        self._open = {
            name: explanations.by_default(name, "allow", "no rule restricts it")
            for name in binding.open_by_default
            if not any(bound.grants for bound in binding.rules[name])
        }
        self._use_results = {tool for tool, bound in every if bound.uses_results}
        self._allowed = {(tool, bound): explanations.by_rule(tool, "allow", bound) for tool, bound in every}
        self._independent = {name for name, row in self.built_in.items() if row.is_transparent} | {
            tool for tool, found in binding.declarations.items() if any(declared.independent for declared in found)
        }
        self._possible: dict[tuple[str, str | None, str | None], Mapping[Verdict, Rule | None]] = {}
        self._totals = binding.known.totals
        self._measures = binding.known.measures
        self._returned = {
            tool: [steps for name, steps in binding.known.returned if name == tool] for tool in binding.tools
        }

    def has_effects(self, tool: str) -> bool:
        return tool not in self._reads

    def uses_history(self, tool: str) -> bool:
        """Whether deciding a call needs the results of earlier calls, and not only their `record`."""
        return tool in self._use_results

    def uses_ledger(self, tool: str) -> bool:
        """Whether deciding a call reads the ledger, or making it adds to it."""
        return tool in self._measures or tool in self._binding.known.ledger_readers

    def entries(self, call: Call) -> list[Entry]:
        """What a call that goes ahead adds to the ledger, whichever rule or role let it."""
        values = {name: argument.value for name, argument in call.arguments.items()}
        measures = self._measures.get(call.tool, ())
        return sorted(entry for scope, measure in measures for entry in measure.entries(scope, values))

    def usable(self, tool: str, user: str | None = None, role: str | None = None) -> bool:
        """Whether some call to the tool could get through, with approval if need be."""
        return set(self.possible(tool, user, role)) != {"deny"}

    def possible(self, tool: str, user: str | None, role: str | None) -> Mapping[Verdict, Rule | None]:
        """As `foresee`, with nothing known of the call. Every plan asks this of each of its tools."""
        if user is not None and type(user) is not str:  # Some hosts give a record, which may be no key.
            return self.foresee(tool, {}, Estimate(), user, role)
        if (verdicts := self._possible.get((tool, user, role))) is None:
            if len(self._possible) >= _KEPT_FORECASTS:
                self._possible.clear()
            verdicts = self._possible[tool, user, role] = self.foresee(tool, {}, Estimate(), user, role)
        return verdicts

    def summary(self, tools: Iterable[str], role: str | None = None, *, inner: bool = False) -> str:
        """What a planner is told of these tools' rules, and of those of the built-in calls that every plan has."""
        offered = [*tools, *(name for name, row in self.built_in.items() if not row.needs_grant)]
        return summarise(self._binding, {tool: self._applicable(tool, role) or () for tool in offered}, inner=inner)

    def decide(self, call: Call, history: History) -> Decision:
        """Changes nothing: a call that goes ahead is passed to `record` next."""
        rules = self._applicable(call.tool, history.role)
        if rules is None:
            return explanations.by_default(call.tool, "deny", "the policy does not know this tool or this role")
        if not call.arguments.keys() <= self._tools[call.tool].parameters.keys():
            return explanations.by_default(call.tool, "deny", "it was given an argument that the policy has not seen")
        scope = scope_of(call, history)
        decision = self._judge(call.tool, rules, scope)
        if decision.verdict == "ask" and history.vouched:
            # Vouching stands in for an approval, so it cannot overturn a denial.
            scope.vouched = history.vouched
            second = self._judge(call.tool, rules, scope)
            return decision if second.verdict == "deny" else second
        return decision

    def record(self, call: Call, history: History) -> None:
        """Count a call that was allowed or approved, whether or not it then succeeds."""
        history.calls[call.tool] += 1
        if call.tool in self._measures:
            history.ledger.add(self.entries(call))
        for path in self._totals.get(call.tool, ()):
            earlier = history.totals.get((call.tool, path), Decimal(0))
            values = {name: argument.value for name, argument in call.arguments.items()}
            try:
                history.totals[call.tool, path] = earlier + amount(reach(values, path))
            except (Unevaluable, ArithmeticError):
                history.totals[call.tool, path] = Decimal("NaN")  # every later rule on this total denies

    def matched(self, call: Call, history: History) -> list[Rule]:
        """The rules whose conditions hold for a call, for measuring coverage."""
        scope = scope_of(call, history)
        rules = self._applicable(call.tool, history.role) or ()
        return [bound.rule for bound in rules if evaluate(bound.condition, scope) is True]

    def asking(self, call: Call, history: History) -> list[Rule]:
        """Every rule that would have a person asked about a call. A decision names only the first."""
        scope, rules = scope_of(call, history), self._applicable(call.tool, history.role) or ()
        held = [bound for bound in rules if evaluate(bound.condition, scope) is True]
        is_granted = call.tool in self._open or any(bound.grants for bound in held)
        fallbacks = [] if is_granted else [bound for bound in rules if bound.offers_ask]
        return [bound.rule for bound in [*fallbacks, *(each for each in held if each.written.verb == "ask")]]

    def narrows(self, tool: str) -> bool:
        """Whether a plan may ask for just the trusted members of the tool's result."""
        return tool in self._binding.narrowed

    def trusted_members(self, call: Call, value: Any, history: History) -> Sequence[Any] | None:
        """To be labelled as `narrowed`. None if the value is no list."""
        return trusted_members(self._parts[call.tool], value, Scope(dict(call.arguments), history))

    def lowers(self, tool: str) -> bool:
        return tool in self._binding.lowerings

    def inflow(self, call: Call, chosen: Label, world: Label, history: History) -> Label:
        """What a result takes from its call. `chosen` decided which arguments are given, and is never lowered."""
        given = join_all(argument.label for argument in call.arguments.values())
        if lowering := self._binding.lowerings.get(call.tool):
            circumstances = self._flow(call.tool, join(chosen, call.context), world)
            given = lowering.apply(given, circumstances, Scope(dict(call.arguments), history))
        return join(chosen, given)

    def label_result(
        self,
        tool: str,
        value: Any,
        *,
        line: int,
        inputs: Label,
        world: Label,
        history: History,
        arguments: Mapping[str, Argument] | None = None,
        narrowed: bool = False,
    ) -> LabelTree:
        """Label a plan value, and feed `returned` and `linked`. Without `arguments`, no reader is found in one."""
        root = self._binding.narrowed[tool] if narrowed else self._parts[tool]
        flow, scope = self._flow(tool, inputs, world), Scope(dict(arguments or {}), history)
        for steps in self._returned[tool]:
            for part, key in returned_values(root, [value], steps, scope, self._tools[tool].returns):
                # A trusted tool may still repeat what it was given, or what an effect has stored.
                found = history.returned if part.label.trusted and (flow.trusted or part.generated) else history.echoed
                found.setdefault((tool, steps), set()).add(key)
        labels = Labeller(tool, line, flow, scope).label(root, value)
        if tool in self._binding.known.linked:
            history.links.setdefault(tool, Links()).add(value, labels)
        return labels

    def label_error(self, tool: str, *, line: int, inputs: Label, world: Label = CLEAN) -> Label:
        """The label of a tool's exception: untrusted and private, with every tag of its result."""
        declared = Label(frozenset({tool}), sources.NOBODY, self._parts[tool].strictest.tags)
        flow = self._flow(tool, inputs, world)
        joined = join(declared, flow)
        return Label(joined.origins, joined.readers, joined.tags, (Source(tool, "", line, declared, flow),))

    def foresee(
        self,
        tool: str,
        arguments: Mapping[str, Estimate],
        context: Estimate,
        user: str | None = None,
        role: str | None = None,
    ) -> dict[Verdict, Rule | None]:
        """Every verdict that such a call could get, each with a rule that could give it.

        Nothing is assumed of an argument that is left out, of facts or of the run so far. A call that asks may yet be
        allowed, if a person has vouched for its values.
        """
        rules = self._applicable(tool, role)
        if rules is None:
            return {"deny": None}
        estimates = {CONTEXT: context, USER: Estimate(CLEAN, CLEAN, user)}
        for name, parameter in self._tools[tool].parameters.items():
            given = arguments.get(name, Estimate())
            unchanged = given.value is UNKNOWN or keeps(parameter.annotation, given.value)
            estimates[name] = given if unchanged else Estimate(given.least, given.most)
        scope = Scope({name: Argument(one.value, CLEAN) for name, one in estimates.items()}, History(user=user))
        outcomes: dict[BoundRule, Outcomes] = {
            bound: bound.condition.foresee(estimates, scope) if bound.condition else {True} for bound in rules
        }
        verdicts: dict[Verdict, Rule | None] = {}
        for bound, possible in outcomes.items():
            harmless = possible - ({None, True} if bound.written.verb == "deny" else {None})
            if not harmless:
                return {"deny": bound.rule}
            if harmless != possible:
                verdicts.setdefault("deny", bound.rule)
        grants = [bound for bound in rules if bound.grants]
        if tool not in self._open and all(False in outcomes[bound] for bound in grants):
            verdict, behind = _ungranted(rules)
            verdicts[verdict] = behind[0].rule if behind else None
        granting = [bound.rule for bound in grants if True in outcomes[bound]]
        if granting or tool in self._open:
            asks = [bound for bound in rules if bound.written.verb == "ask" and True in outcomes[bound]]
            if asks:
                verdicts.setdefault("ask", asks[0].rule)
            if all(False in outcomes[bound] for bound in asks):
                verdicts["allow"] = granting[0] if granting else None
        return verdicts

    def result_bounds(self, tool: str, path: Iterable[str | None] = ()) -> sources.Bounds:
        """What is declared for a read that finds something at `path`: field names or keys, and None for any index."""
        return sources.bounds(self._parts[tool], path, tool in self._independent, self._binding.narrowed.get(tool))

    def can_be_public(self, tool: str, path: Iterable[str | None]) -> bool:
        return sources.can_be_public(self._parts[tool], tuple(path))

    def declared(
        self,
        tool: str,
        path: Sequence[Hashable],
        result: Any = None,
        *,
        arguments: Mapping[str, Any] | None = None,
        history: History | None = None,
    ) -> Declared:
        """What is declared for the part of a result at these indices, keys and field names. `result` names readers."""
        slots = {name: Argument(value, CLEAN) for name, value in (arguments or {}).items()}
        named = list(by_name(self._tools[tool].returns, path))
        return declared_at(self._parts[tool], zip(path, named, strict=True), result, Scope(slots, history or History()))

    def _applicable(self, tool: str, role: str | None) -> tuple[BoundRule, ...] | None:
        return self._rules.get((tool, role if self.roles else None))

    def _flow(self, tool: str, inputs: Label, world: Label) -> Label:
        return inputs if tool in self._independent else join(inputs, world)

    def _judge(self, tool: str, rules: Sequence[BoundRule], scope: Scope) -> Decision:
        held: dict[str, BoundRule] = {}
        for bound in rules:
            outcome = evaluate(bound.condition, scope)
            if isinstance(outcome, Exception):
                return explanations.by_error(tool, bound, outcome, scope)
            if outcome:
                held.setdefault("allow" if bound.grants else bound.written.verb, bound)
        if "deny" in held:
            return explanations.by_conditions(tool, "deny", [held["deny"]], scope)
        if "allow" not in held and tool not in self._open:
            verdict, behind = _ungranted(rules)
            if not behind:
                return explanations.by_default(tool, "deny", "no rule allows it")
            return explanations.by_conditions(tool, verdict, behind, scope)
        if "ask" in held:
            return explanations.by_conditions(tool, "ask", [held["ask"]], scope)
        return self._allowed[tool, held["allow"]] if "allow" in held else self._open[tool]


_NO_LABEL = Argument(None, CLEAN)


def scope_of(call: Call, history: History) -> Scope:
    slots = {**call.arguments, CONTEXT: Argument(None, call.context), USER: _NO_LABEL}
    return Scope(slots, history, amended=call.amended)


def evaluate(condition: Condition | None, scope: Scope) -> bool | Exception:
    try:
        return condition is None or condition.holds(scope)
    except Exception as error:
        return error


def _ungranted(rules: Sequence[BoundRule]) -> tuple[Verdict, list[BoundRule]]:
    """The verdict when nothing allows a call, and the rules behind it, the deciding one first."""
    asking = [bound for bound in rules if bound.offers_ask]
    others = [bound for bound in rules if bound.grants and not bound.offers_ask]
    return "ask" if asking else "deny", asking + others
