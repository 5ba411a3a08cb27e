"""Put a decision into words: in full for a person, and blind for the planner.

A person reads from the top and may stop at any line. So an explanation says what the call would do, then where its
values came from and what is wrong with them, and last the rule. `findings` makes the sentences about the data.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from bactrian.grammar.diagnostics import visible
from bactrian.grammar.policy_parser import QUOTED
from bactrian.policies import conditions
from bactrian.policies.binding import BoundRule
from bactrian.policies.calls import Decision, Verdict
from bactrian.policies.conditions import Condition
from bactrian.policies.findings import CALLED, Finding, about_call, about_test
from bactrian.policies.terms import Scope
from bactrian.policies.values import Unevaluable

_OUTCOMES = {"allow": "is allowed", "ask": "needs approval", "deny": "is denied"}
_RULINGS = {"ask": "The policy asks for approval", "deny": "The policy denies this"}
_BECAUSE = re.compile(rf"\s*because\s*(?:{QUOTED})$")
_MOST_DEEDS = 3


def by_default(tool: str, verdict: Verdict, reason: str) -> Decision:
    text = f"`{tool}` {_OUTCOMES[verdict]}: {reason}"
    return Decision(verdict=verdict, explanation=visible(text), blind=text)


def by_rule(
    tool: str, verdict: Verdict, bound: BoundRule, clause: str | None = None, findings: Iterable[Finding] = ()
) -> Decision:
    because = bound.written.because
    blind = f"`{tool}` {_OUTCOMES[verdict]} under {bound.rule}"
    lines = [blind]
    if verdict != "allow":
        ruling = f"{_RULINGS[verdict]}: {because.rstrip('.')}." if because else f"{_RULINGS[verdict]}."
        rule = f"Rule: `{_BECAUSE.sub('', bound.rule.text)}` ({bound.rule.place})"
        lines = [*_account(tool, findings), ruling, rule]
    explanation = "\n".join(visible(line).replace("\n", "\\n") for line in lines)
    return Decision(
        verdict=verdict, rule=bound.rule, clause=clause, because=because, explanation=explanation, blind=blind
    )


def by_error(tool: str, bound: BoundRule, error: Exception, scope: Scope) -> Decision:
    cause = str(error) if isinstance(error, Unevaluable) else f"a value does not fit it ({type(error).__name__})"
    clause = bound.condition.span.text if bound.condition else None
    failure = Finding(CALLED, (f"The rule cannot be evaluated: {cause}.",))
    return by_rule(tool, "deny", bound, clause, [*about_call(scope, bound.examined), failure])


def by_conditions(tool: str, verdict: Verdict, rules: Sequence[BoundRule], scope: Scope) -> Decision:
    """The first of `rules` is the one named. Each either failed to allow the call, or matched to restrict it."""
    named = rules[0]
    findings: list[Finding] = []
    clause = None
    for bound in rules:
        if bound.condition is None:
            continue
        outcome = not bound.grants
        deciding = _deciding_clause(bound.condition, scope, outcome)
        if bound is named:
            clause = deciding.span.text
        elif _is_dormant(deciding):
            continue
        found = [finding for test in deciding.blame(scope, outcome) for finding in about_test(test, scope)]
        findings += found or [Finding(CALLED, (f"`{deciding.span.text}` {'holds' if outcome else 'does not hold'}.",))]
    return by_rule(tool, verdict, named, clause, findings or about_call(scope, scope.slots))


def _account(tool: str, findings: Iterable[Finding]) -> Iterator[str]:
    """Each thing that the call would do is said once, with all that was found about it."""
    deeds: dict[str, list[str]] = {}
    for finding in findings:
        deeds.setdefault(finding.deed, []).extend(finding.facts)
    general = deeds.pop(CALLED, [])
    for index, (deed, facts) in enumerate([*deeds.items()][:_MOST_DEEDS] or [(CALLED, [])]):
        yield f"It would also {deed}." if index else f"`{tool}` would {deed}."
        yield from (f"  {fact}" for fact in dict.fromkeys(facts))
    if len(deeds) > _MOST_DEEDS:
        yield f"The policy objects to {len(deeds) - _MOST_DEEDS} more like that."
    yield from dict.fromkeys(general)


def _deciding_clause(condition: Condition, scope: Scope, outcome: bool) -> Condition:
    if isinstance(condition, conditions.Junction) and condition.decisive is outcome:
        return next(operand for operand in condition.operands if operand.holds(scope) is outcome)
    return condition


def _is_dormant(clause: Condition) -> bool:
    """Whether it waits for a list that nobody has filled, as a pack's `known_people` may."""
    is_lookup = isinstance(clause, conditions.Membership | conditions.Match)
    return is_lookup and all(test.terms[1].constant in (([],), ([[]],)) for test, _ in clause.tests())
