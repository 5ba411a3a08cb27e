"""Put a decision into words: in full for a person, and blind for the planner."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bactrian.grammar.diagnostics import visible
from bactrian.interpreter.labels import Label, Source
from bactrian.policies import conditions
from bactrian.policies.binding import BoundRule
from bactrian.policies.calls import Decision, Verdict
from bactrian.policies.conditions import CONTEXT, Condition, Test
from bactrian.policies.terms import Scope
from bactrian.policies.values import Unevaluable, flatten

_OUTCOMES = {"allow": "is allowed", "ask": "needs approval", "deny": "is denied"}
_MOST_SHOWN = 3
_LONGEST_CHAIN = 6
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120


def by_default(tool: str, verdict: Verdict, reason: str) -> Decision:
    text = f"`{tool}` {_OUTCOMES[verdict]}: {reason}"
    return Decision(verdict=verdict, explanation=visible(text), blind=text)


def by_rule(
    tool: str, verdict: Verdict, bound: BoundRule, clause: str | None = None, details: Sequence[str] = ()
) -> Decision:
    because = bound.written.because
    blind = f"`{tool}` {_OUTCOMES[verdict]} under {bound.rule}"
    explanation = "\n".join(visible(line).replace("\n", "\\n") for line in [blind, *details])
    return Decision(
        verdict=verdict, rule=bound.rule, clause=clause, because=because, explanation=explanation, blind=blind
    )


def by_error(tool: str, bound: BoundRule, error: Exception) -> Decision:
    cause = str(error) if isinstance(error, Unevaluable) else f"a value does not fit it ({type(error).__name__})"
    clause = bound.condition.span.text if bound.condition else None
    return by_rule(tool, "deny", bound, clause, [f"the rule cannot be evaluated: {cause}"])


def by_conditions(tool: str, verdict: Verdict, rules: Sequence[BoundRule], scope: Scope) -> Decision:
    """The first of `rules` is the one named. Each either failed to allow the call, or matched to restrict it."""
    clauses: list[str] = []
    details: list[str] = []
    for bound in rules:
        if bound.condition is None:
            continue
        outcome = not bound.grants
        clause = _deciding_clause(bound.condition, scope, outcome)
        clauses.append(clause.span.text)
        where = "" if bound is rules[0] else f" ({bound.rule.place})"
        details.append(f"`{clause.span.text}` {'holds' if outcome else 'does not hold'}{where}")
        for test in clause.blame(scope, outcome):
            details += [line for line in (f"  {fact}" for fact in _findings(test, scope)) if line not in details]
    return by_rule(tool, verdict, rules[0], clauses[0] if rules[0].condition else None, details)


def trace(label: Label, telling: Callable[[Label], bool], depth: int = _LONGEST_CHAIN) -> str:
    """The way by which the `telling` part of a label came, or "" if its trail does not say."""
    found = [source for source in label.trail if telling(source.declared) or telling(source.inputs)]
    found = [source for source in found if not any(_is_within(other, source) for other in found)]
    # Only the first chain is followed back, which keeps the text short.
    found.sort(key=lambda source: not telling(source.declared))
    steps = []
    for source in found[:_MOST_SHOWN]:
        step = f"`{source.tool}{source.path}`" + (f" (line {source.line})" if source.line else "")
        if telling(source.declared):
            steps.append(step + (f", written by {source.author[:120]}" if source.author else ""))
            continue
        earlier = trace(source.inputs, telling, depth - 1) if depth else ""
        steps.append(step + (f", which read {earlier}" if earlier else ""))
        break
    return " and ".join(steps) + (" and more" if len(found) > len(steps) else "")


def _is_within(inner: Source, outer: Source) -> bool:
    same_call = inner.tool == outer.tool and inner.line == outer.line
    return same_call and inner.path.startswith((outer.path + ".", outer.path + "["))


def _deciding_clause(condition: Condition, scope: Scope, outcome: bool) -> Condition:
    if isinstance(condition, conditions.Junction) and condition.decisive is outcome:
        return next(operand for operand in condition.operands if operand.holds(scope) is outcome)
    return condition


def _findings(test: Test, scope: Scope) -> Iterator[str]:
    if isinstance(test, conditions.CanRead) and not flatten(test.terms[0].value(scope)):
        yield "the audience is empty"
    elif isinstance(test, conditions.LabelTest):
        for slot in test.subjects:
            label = scope.slots[slot].label
            if not test.passes(label, scope):
                subject = "the decision to make this call" if slot == CONTEXT else _name(slot)
                yield f"{subject} {_fault(test, label, scope)}"
                if way := trace(label, lambda part: not test.passes(part, scope)):
                    yield f"{subject} came from {way}"
    elif isinstance(test, conditions.Membership):
        members = flatten(test.terms[0].value(scope))
        strangers = test.strangers(members, scope) if members else []
        yield f"not among them: {_some(strangers)}" if strangers else f"given: {_some(members) or 'nothing'}"
    else:
        for term in test.terms:
            if not term.constant and (term.slots or isinstance(test, conditions.Comparison)):
                yield f"the value is {_show(term.value(scope))}"
    if not isinstance(test, conditions.LabelTest):
        for slot in test.slots:
            if way := trace(scope.slots[slot].label, lambda part: not part.trusted):
                yield f"{_name(slot)} came from {way}"


def _fault(test: conditions.LabelTest, label: Label, scope: Scope) -> str:
    if isinstance(test, conditions.CanRead):
        return f"may not be read by {_some(test.outsiders(label, scope))}"
    if isinstance(test, conditions.Untagged):
        return f"is tagged {_some(sorted(test.tags & label.tags))}"
    return "is not public" if isinstance(test, conditions.Public) else "depends on untrusted data"


def _name(slot: str) -> str:
    return f"`{slot.splitlines()[0]}`"


def _some(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _MOST_SHOWN} more" if len(values) > _MOST_SHOWN else ""
    return ", ".join(map(_show, values[:_MOST_SHOWN])) + more


def _show(value: Any) -> str:
    try:
        return str(value) if type(value).__name__ == "Decimal" else _brief.repr(value)
    except ValueError:  # an integer with too many digits to print
        return "a very large number"
