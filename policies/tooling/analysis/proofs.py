"""Check a policy's `never` statements against every call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.errors import PolicyError
from bactrian.policies import conditions
from bactrian.policies.binding import Binding, Invariant
from bactrian.policies.calls import Call, History
from bactrian.policies.policy import Policy, binding_of
from bactrian.policies.rulebook import Rulebook, evaluate, scope_of
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.terms import Term
from bactrian.policies.tooling.analysis.encoding import Encoder, VouchingEncoder
from bactrian.policies.tooling.analysis.logic import Formula, both, either, negated
from bactrian.policies.tooling.analysis.solving import SECONDS, Search, Unknown
from bactrian.policies.tooling.analysis.unknowns import kinds_of
from bactrian.policies.tooling.analysis.witnesses import Witness
from bactrian.policies.value_tests import ValueTest

Status = Literal["proved", "unknown", "timeout", "broken"]
_WORST_FIRST: tuple[Status, ...] = ("broken", "timeout", "unknown")
_INEXACT = {"fact", "part", "host", "len", "total", "count", "after", "returned"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Objection:
    """Why a statement is not proved of one tool."""

    tool: str
    status: Status
    why: str
    test: str | None = None
    """A block that fails until the policy is mended."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Proof:
    text: str
    place: str
    tools: tuple[str, ...]
    objections: tuple[Objection, ...]
    warning: str | None

    @property
    def status(self) -> Status:
        found = {objection.status for objection in self.objections}
        return next((status for status in _WORST_FIRST if status in found), "proved")


def prove_policy(policy: Policy, signatures: Iterable[ToolSignature], seconds: float = SECONDS) -> list[Proof]:
    """One for each `never`. No tool or fact is called. Raises `PolicyError` if the policy does not fit the tools."""
    binding = binding_of(policy, signatures)
    if binding.errors:
        raise PolicyError(binding.errors)
    searches = {tool: Search(binding.tools[tool], seconds) for tool in {one.tool for one in binding.invariants}}
    proofs = []
    for statement in binding.statements:
        if not isinstance(node := statement.node, nodes.NeverStatement):
            continue
        invariants = [one for one in binding.invariants if one.written is node]
        if statement.pack and not invariants:  # the host lacks that tool of the pack
            continue
        objections = tuple(filter(None, (_objection(one, binding, searches[one.tool]) for one in invariants)))
        names_absent_calls = not invariants and any(tool.name in binding.absent for tool in node.tools)
        proofs.append(
            Proof(
                text=node.span.text,
                place=node.span.place,
                tools=tuple(one.tool for one in invariants),
                objections=objections,
                warning=None if objections or names_absent_calls else _warning(invariants, binding, searches),
            )
        )
    return proofs


def breaks(invariant: Invariant, binding: Binding, call: Encoder) -> Formula:
    """A condition that cannot be evaluated counts as one that holds."""
    verdict = call.verdict(binding)
    passes = verdict.allow if invariant.written.unasked else negated(verdict.deny)
    return both(passes, call.in_role(invariant.roles), either(*call.condition(invariant.condition)))


def is_broken_by(invariant: Invariant, rulebook: Rulebook, call: Call, history: History) -> bool:
    """The same, of a real call."""
    verdict = rulebook.decide(call, history).verdict
    if verdict == "deny" or (verdict == "ask" and invariant.written.unasked):
        return False
    applies = not invariant.roles or history.role in invariant.roles
    return applies and evaluate(invariant.condition, scope_of(call, history)) is not False


def _matches(invariant: Invariant, call: Encoder) -> Formula:
    return call.condition(invariant.condition).gives(True)


def _warning(invariants: Sequence[Invariant], binding: Binding, searches: Mapping[str, Search]) -> str | None:
    """What a reader could wrongly take from a proof."""
    if all(searches[one.tool].excludes(partial(_matches, one)) for one in invariants):
        return f"{'its condition holds for no call' if invariants else 'it names no tool'}, so it says nothing"
    for one in invariants:
        if one.written.unasked and not searches[one.tool].excludes(partial(_passes_on_a_vouch, one, binding)):
            return f"once a person has vouched for a value, such a call of `{one.tool}` may go ahead with no question"
    return None


def _passes_on_a_vouch(invariant: Invariant, binding: Binding, call: Encoder) -> Formula:
    """The vouch counts in the statement too, so `never ... when not trusted(to)` has nothing against a vouched `to`."""
    vouching = VouchingEncoder(call.call)
    return both(call.verdict(binding).ask, breaks(invariant, binding, vouching))


def _objection(invariant: Invariant, binding: Binding, search: Search) -> Objection | None:
    tool, node = invariant.tool, invariant.written

    def confirm(witness: Witness) -> bool:
        return is_broken_by(invariant, Rulebook(binding), *witness.play(binding))

    match answer := search.find(partial(breaks, invariant, binding), confirm):
        case Witness():
            call, history = answer.play(binding)
            decision = Rulebook(binding).decide(call, history)
            why = "this call is allowed" if decision.verdict == "allow" else "this call can be approved"
            why += f" under {decision.rule}" if decision.rule else " by default"
            if isinstance(evaluate(invariant.condition, scope_of(call, history)), Exception):
                why += ", and the `never` cannot be evaluated for it"
            test = answer.test(node.because or node.span.text, "ask" if node.unasked else "deny")
            return Objection(tool=tool, status="broken", why=why, test=test)
        case Unknown(timed_out=True):
            return Objection(tool=tool, status="timeout", why=answer.why)
        case Unknown():
            return Objection(tool=tool, status="unknown", why=_doubt(invariant, binding, search, answer))
    return None


def _doubt(invariant: Invariant, binding: Binding, search: Search, answer: Unknown) -> str:
    if search.excludes(lambda call: both(breaks(invariant, binding, call), _matches(invariant, call))):
        return (
            "a call is not denied when the `never` cannot be evaluated, as when a fact raises or a number is not finite"
        )
    every = [invariant.condition, *(bound.condition for bound in binding.rules[invariant.tool])]
    tests = [test for condition in every if condition for test, _ in condition.tests()]
    slots = {*binding.tools[invariant.tool].parameters, conditions.CONTEXT, conditions.USER}
    inexact = dict.fromkeys(f"`{test.span.text}`" for test in tests if _is_inexact(test))
    if any(isinstance(test, conditions.LabelTest) and not slots.issuperset(test.subjects) for test in tests):
        answer = Unknown(f"{answer.why}; a test cannot give the members of a list different labels, as a plan can")
    return answer.why + (
        f"; the solver knows only part of what these mean: {', '.join(list(inexact)[:6])}" if inexact else ""
    )


def _is_inexact(test: conditions.Test) -> bool:
    def is_inexact(term: Term) -> bool:
        return (
            term.form.word in _INEXACT
            or "opaque" in kinds_of(term.annotation)
            or any(map(is_inexact, term.form.operands))
        )

    return isinstance(test, conditions.Match | ValueTest) or any(map(is_inexact, test.terms))
