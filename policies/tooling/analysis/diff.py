"""What a new policy does otherwise than an old one, tool by tool.

Rules are compared by the solver, on one call that both policies judge: deny is stricter than ask, and ask than allow.
Labels are compared by `source_changes` and `carriage_changes`. A stricter label is a stricter policy only while no
rule asks for it, as `allow pay when tagged(invoice, "checked")` does, so such rules are looked for too.

INVARIANT: a tool is called equivalent or stricter only if every way of being looser has been ruled out.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import Label
from bactrian.policies.binding import Binding, BoundRule, Invariant
from bactrian.policies.calls import Call, Decision
from bactrian.policies.conditions import CONTEXT, LabelTest, Test
from bactrian.policies.policy import Policy, fitting_binding
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.storage import Storage
from bactrian.policies.tooling.analysis.carriage_changes import ANY_PART, carriage_changes
from bactrian.policies.tooling.analysis.changes import (
    READERS,
    TRUST,
    Change,
    Direction,
    Example,
    Version,
    label_with,
    parts_tested,
    show_call,
)
from bactrian.policies.tooling.analysis.encoding import Encoder
from bactrian.policies.tooling.analysis.logic import Formula, both, either, negated
from bactrian.policies.tooling.analysis.scenarios import scenarios
from bactrian.policies.tooling.analysis.solving import Search, Unknown
from bactrian.policies.tooling.analysis.source_changes import source_changes
from bactrian.policies.tooling.analysis.witnesses import Witness

Summary = Literal["equivalent", "stricter", "looser", "both", "undecided"]
_LOOSENESS = {"deny": 0, "ask": 1, "allow": 2}


@dataclass(frozen=True, slots=True)
class ToolDiff:
    tool: str
    changes: tuple[Change, ...]

    @property
    def summary(self) -> Summary:
        found = {change.direction for change in self.changes}
        if "looser" in found:
            return "both" if "stricter" in found else "looser"
        return "undecided" if "undecided" in found else "stricter" if found else "equivalent"

    @property
    def ok(self) -> bool:
        return self.summary in ("equivalent", "stricter")


def diff_policies(old: Policy, new: Policy, signatures: Iterable[ToolSignature], seconds: float = 10) -> list[ToolDiff]:
    """No tool or fact is called. Raises `PolicyError` if either policy does not fit the tools."""
    tools = list(signatures)
    comparison = _Comparison(Version(fitting_binding(old, tools)), Version(fitting_binding(new, tools)), seconds)
    return [ToolDiff(tool, tuple(dict.fromkeys(comparison.changes(tool)))) for tool in sorted(comparison.searches)]


def has_part(call: Encoder, slot: str, part: str) -> Formula:
    """Whether the label of an argument, or of the context, is raised in that part."""
    label = call.label(slot)
    return (
        label.untrusted
        if part == TRUST
        else label.private
        if part == READERS
        else label.tagged(*label_with([part]).tags)
    )


def show_witness(witness: Witness) -> str:
    circumstances = [*witness.given]
    circumstances += [f"in the role {witness.role}"] * bool(witness.role)
    circumstances += [f"after {witness.repeats} such calls"] * bool(witness.repeats)
    return witness.call + (f"  [{'; '.join(circumstances)}]" if circumstances else "")


class _Comparison:
    def __init__(self, old: Version, new: Version, seconds: float) -> None:
        self._old, self._new = old, new
        signatures = old.binding.tools | new.binding.tools
        self.searches = {name: Search(signature, seconds=seconds) for name, signature in signatures.items()}
        self._rewarded = cache(lambda part: list(self._rewards(part)))

    def changes(self, tool: str) -> Iterator[Change]:
        old, new = self._old, self._new
        yield from self._rules(tool, "looser", old, new)
        yield from self._rules(tool, "stricter", new, old)
        yield from self._invariants(tool, "looser", old, new)
        yield from self._invariants(tool, "stricter", new, old)
        if tool in new.binding.built_in or tool in old.binding.built_in:
            return
        labels = [*source_changes(old, new, tool), *carriage_changes(old, new, tool)]
        yield from labels
        raised = {part for change in labels if change.direction == "stricter" for part in change.raises}
        for part in sorted(new.tested_parts):
            is_raised = not raised.isdisjoint({part, ANY_PART})
            for change in self._rewarded(part) if is_raised or (raised and _raises_spread(new.binding)) else ():
                message = f"it may make another result stricter, and then {change.message}"
                yield replace(change, tool=tool) if is_raised else Change(tool, "source", "undecided", message)

    def _rules(self, tool: str, direction: Direction, strict: Version, loose: Version) -> Iterator[Change]:
        def goal(call: Encoder) -> Formula:
            first, second = call.verdict(strict.binding), call.verdict(loose.binding)
            return either(both(first.deny, negated(second.deny)), both(first.ask, second.allow))

        def decisions(witness: Witness) -> tuple[str, Decision, Decision]:
            return show_witness(witness), witness.decide(strict.binding), witness.decide(loose.binding)

        def differs(case: tuple[str, Decision, Decision]) -> bool:
            return _is_rising(case[1].verdict, case[2].verdict)

        search = self.searches[tool]
        answer = search.find(goal, lambda witness: differs(decisions(witness)))
        case = decisions(answer) if isinstance(answer, Witness) else None
        if isinstance(answer, Unknown):
            start = search.find(
                lambda call: negated(call.verdict(loose.binding).deny),
                lambda witness: witness.decide(loose.binding).verdict != "deny",
            )
            case = next(filter(differs, scenarios(start, strict, loose)), None) if isinstance(start, Witness) else None
            if not case:
                message = f"its rules may be {direction}: {answer.why}"
                yield Change(tool, "rules", "undecided" if direction == "looser" else direction, message)
        if case:
            before, after = case[1:] if direction == "looser" else case[:0:-1]
            shown = (one.verdict + (f", by {one.rule}" if one.rule else "") for one in (before, after))
            message = f"`{before.verdict}` becomes `{after.verdict}`"
            yield Change(tool, "rules", direction, message, Example(case[0], *shown))

    def _invariants(self, tool: str, direction: Direction, one: Version, other: Version) -> Iterator[Change]:
        """The `never` statements of `one` that cover some call which those of `other` do not."""
        for invariant in (each for each in one.binding.invariants if each.tool == tool):
            rivals = [each for each in other.binding.invariants if each.tool == tool]
            rivals = [each for each in rivals if invariant.written.unasked or not each.written.unasked]
            answer = self._uncovered(invariant, one, rivals, other)
            text = f"`{invariant.written.span.text}` ({invariant.written.span.place})"
            message = f"{text} is dropped or weakened" if direction == "looser" else f"{text} promises more"
            if isinstance(answer, Unknown):
                message = f"{text} could not be compared: {answer.why}"
                yield Change(tool, "never", "undecided" if direction == "looser" else direction, message)
            elif isinstance(answer, Witness):
                shown = ("ruled out by a `never`", "not ruled out")[:: 1 if direction == "looser" else -1]
                yield Change(tool, "never", direction, message, Example(show_witness(answer), *shown))

    def _uncovered(self, invariant: Invariant, one: Version, rivals: Sequence[Invariant], other: Version) -> object:
        def covers(call: Encoder, each: Invariant) -> Formula:
            outcome = call.condition(each.condition)
            return both(call.in_role(each.roles), either(outcome.fails, outcome.holds))

        return self.searches[invariant.tool].find(
            lambda call: both(covers(call, invariant), *(negated(covers(call, each)) for each in rivals)),
            lambda witness: _covers(witness, invariant, one) and not any(_covers(witness, r, other) for r in rivals),
        )

    def _rewards(self, part: str) -> Iterator[Change]:
        """For each rule that a label may get past by being raised in this part."""
        for tool, rules in self._new.binding.rules.items():
            for bound in rules:
                tests = bound.condition.tests() if bound.condition else ()
                for test in (test for test, positive in tests if positive != bound.grants):
                    if part in parts_tested(test):
                        yield self._reward(tool, bound, test, part)
                        break

    def _reward(self, tool: str, bound: BoundRule, test: Test, part: str) -> Change:
        binding, rulebook = self._new.binding, self._new.rulebook
        slots = [*binding.tools[tool].parameters, CONTEXT]
        subjects = [slot for slot in test.slots if slot in slots and isinstance(test, LabelTest)] or slots

        def goal(call: Encoder) -> Formula:
            others = (each for each in binding.rules[tool] if each.grants and each is not bound and bound.grants)
            return both(
                negated(call.verdict(binding).deny) if bound.written.verb == "deny" else call.verdict(binding).allow,
                either(*(has_part(call, slot, part) for slot in subjects)),
                *(negated(call.condition(each.condition).holds) for each in others if not each.roles),
            )

        def verdicts(witness: Witness) -> list[str]:
            call, history = witness.play(binding)
            return [rulebook.decide(each, history).verdict for each in (_lowered(call, part), call)]

        answer = self.searches[tool].find(goal, lambda one: _is_rising(*verdicts(one)))
        if not isinstance(answer, Witness):
            return Change(tool, "source", "undecided", f"its stricter {part} may get a call past {bound.rule}")
        before, after = verdicts(answer)
        example = Example(
            show_witness(answer), f"{before}, as {show_call(_lowered(answer.play(binding)[0], part))}", after
        )
        return Change(tool, "source", "looser", f"its stricter {part} gets a call past {bound.rule}", example)


def _raises_spread(binding: Binding) -> bool:
    """Whether a label that is stricter in one part can make a later result stricter in another.

    A validator then tags its result, a redactor releases nothing, a `source ... when` is doubtful, or a storage's key
    stands for the whole storage.
    """
    is_conditional = any(one.when for lines in binding.declarations.values() for one in lines)
    return is_conditional or bool(binding.lowerings or Storage(binding).names)


def _is_rising(first: str, second: str) -> bool:
    return _LOOSENESS[first] < _LOOSENESS[second]


def _lowered(call: Call, part: str) -> Call:
    def lower(label: Label) -> Label:
        origins, readers = (
            frozenset[str]() if part == TRUST else label.origins,
            None if part == READERS else label.readers,
        )
        return Label(origins, readers, label.tags - label_with([part]).tags)

    arguments = {name: Argument(one.value, lower(one.label)) for name, one in call.arguments.items()}
    return replace(call, arguments=arguments, context=lower(call.context))


def _covers(witness: Witness, invariant: Invariant, version: Version) -> bool:
    call, history = witness.play(version.binding)
    is_in_role = not invariant.roles or history.role in invariant.roles
    return is_in_role and version.outcome(invariant.condition, call, history) is not False
