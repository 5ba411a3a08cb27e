"""Conditions and verdicts as formulas over one call.

Each case follows the `holds` of the same class in `conditions`, and `verdict` follows `Rulebook.decide`. The invariant:
for every real call, the unknowns can be chosen so that each formula is true just where the real thing is. What cannot
be said exactly is left to an unknown, named after all that it depends on, so that equal terms share it.

Verdicts are those before any vouch. A vouch is a person's answer, and can only turn an ask into an allow. So what is
denied here is denied whatever was vouched for, and what asks here needs a person, now or earlier in the run.
`VouchingEncoder` follows the second judgement, roughly: it serves a warning, and no proof.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, get_origin

import z3

from bactrian.policies import conditions, signatures
from bactrian.policies.binding import Binding
from bactrian.policies.calls import History
from bactrian.policies.conditions import CONTEXT, ORDERINGS, USER, Condition
from bactrian.policies.matchers import MATCHERS, Matcher
from bactrian.policies.terms import Scope, Term, constant_members
from bactrian.policies.tooling.analysis.logic import (
    BOOL,
    INT,
    KEY,
    REAL,
    Expression,
    Formula,
    Outcome,
    Value,
    both,
    choose,
    either,
    in_turn,
    negated,
    unknown,
)
from bactrian.policies.tooling.analysis.unknowns import AnyCall, Marks
from bactrian.policies.value_tests import Linked, Matches, Pattern, Requested, ValueTest
from bactrian.policies.values import Unevaluable

Variables = Mapping[str, tuple[Value, Marks]]
"""Those of the loops around a condition."""

_MATCHER_NAMES = {matcher: name for name, matcher in MATCHERS.items()}


class Verdicts(NamedTuple):
    """Exactly one is true."""

    allow: Formula
    ask: Formula
    deny: Formula


class Encoder:
    """Any number of policies may judge its one call."""

    def __init__(self, call: AnyCall) -> None:
        self.call = call
        self._verdicts: dict[Binding, Verdicts] = {}

    def verdict(self, binding: Binding) -> Verdicts:
        if binding not in self._verdicts:
            self._verdicts[binding] = self._judge(binding)
        return self._verdicts[binding]

    def in_role(self, roles: frozenset[str]) -> Formula:
        """No roles stand for every role."""
        return either(*map(self.call.has_role, sorted(roles))) if roles else True

    def label(self, slot: str, variables: Variables | None = None) -> Marks:
        if variables and slot in variables:
            return variables[slot][1]
        return Marks.joined([]) if slot == USER else self.call.label(slot)

    def condition(self, condition: Condition | None, variables: Variables | None = None) -> Outcome:
        variables = variables or {}
        match condition:
            case None:
                return Outcome(True)
            case conditions.Negation():
                operand = self.condition(condition.operand, variables)
                return Outcome(negated(operand.holds), operand.fails)
            case conditions.Junction():
                return in_turn((self.condition(one, variables) for one in condition.operands), condition.decisive)
            case conditions.Loop():
                failing = self._value(condition.collection, variables).fails
                outcome = self._loop(condition, condition.collection, variables)
                return Outcome(outcome.holds, either(failing, outcome.fails))
        assert isinstance(condition, conditions.Test)
        values = [self._value(term, variables) for term in condition.terms]
        outcome = self._test(condition, values, variables)
        return Outcome(outcome.holds, either(*(value.fails for value in values), outcome.fails))

    def _judge(self, binding: Binding) -> Verdicts:
        tool = self.call.signature.name
        if tool not in binding.tools:
            return Verdicts(False, False, True)
        rules = binding.rules[tool]
        refusals, offers = [], []
        grants: list[Formula] = []
        asks: list[Formula] = []
        if binding.roles:
            refusals.append(negated(either(self.call.has_role(None), self.in_role(binding.roles))))
        for bound in rules:
            applies, outcome = self.in_role(bound.roles), self.condition(bound.condition)
            refusals.append(both(applies, outcome.fails))
            held = grants if bound.grants else refusals if bound.written.verb == "deny" else asks
            held.append(both(applies, outcome.holds))
            offers.append(bound.offers_ask and applies)
        granted = (tool in binding.open_by_default and not grants) or either(*grants)
        deny = either(*refusals, negated(either(granted, *offers)))
        allow = both(negated(deny), granted, negated(either(*asks)))
        return Verdicts(allow, negated(either(deny, allow)), deny)

    def _test(self, test: conditions.Test, values: list[Value], variables: Variables) -> Outcome:
        call = self.call
        match test:
            case conditions.LabelTest():
                label = Marks.joined([self.label(slot, variables) for slot in test.subjects])
                return Outcome(self._passes(test, label, values))
            case conditions.Membership():
                return Outcome(call.every(values[0], lambda one: call.some(values[1], partial(_equal, one))))
            case conditions.Comparison():
                return _compare(test, *values)
            case conditions.Flag():
                missing = not test.terms[0].outside and values[0].is_("none")
                truth = choose(missing, test.doubt, KEY.truth(values[0].key))
                return Outcome(truth, negated(either(missing, values[0].is_("flag"))))
            case conditions.Match():
                return self._match(test, *values)
            case ValueTest():
                return Outcome((call.some if test.doubt else call.every)(values[0], partial(self._accepts, test)))
        raise NotImplementedError(type(test).__name__)

    def _passes(self, test: conditions.LabelTest, label: Marks, values: list[Value]) -> Formula:
        match test:
            case conditions.Trusted():
                return negated(label.untrusted)
            case conditions.Public():
                return negated(label.private)
            case conditions.Untagged():
                return negated(either(*map(label.tagged, sorted(test.tags))))
            case conditions.CanRead():
                user = self.call.reader(self.call.user)

                def may_read(member: Value) -> Formula:
                    name = self.call.reader(member)
                    is_listed = both(name != 0, either(name == user, negated(label.hidden_from(name))))
                    return either(negated(label.private), is_listed)

                return self.call.every(values[0], may_read)
        raise NotImplementedError(type(test).__name__)

    def _match(self, test: conditions.Match, given: Value, patterns: Value) -> Outcome:
        call, name, texts = self.call, _MATCHER_NAMES[test.matcher], constant_members(test.terms[1])

        def matches(member: Value) -> Formula:
            if texts is not None:
                reals = {text: partial(_matches, test.matcher, text) for text in texts}
                return either(*(call.answer((name, text), member, real, test.doubt) for text, real in reals.items()))
            code = partial(unknown, name, INT, member.expression)
            return call.some(
                patterns, lambda one: code(one.expression) != 0 if test.doubt else code(one.expression) == 1
            )

        def is_pattern(text: str) -> bool:
            return test.matcher.parse_pattern(text) is not None

        malformed = texts is None and call.some(
            patterns, lambda one: negated(call.answer(("pattern", name), one, is_pattern, False))
        )
        return Outcome(call.every(given, matches), malformed)

    def _accepts(self, test: ValueTest, member: Value) -> Formula:
        match test:
            case Requested():
                return self.call.found(None, member, test.doubt, as_host=test.of_hosts)
            case Linked():
                is_unclear = test.doubt and negated(member.is_("text"))
                return either(is_unclear, *(self.call.found(tool, member, test.doubt) for tool in test.tools))
            case Matches():
                is_unclear = test.doubt and negated(member.is_("text"))
                answers = (
                    self.call.answer(("matches", one.readings[0].pattern), member, partial(_fits, one), test.doubt)
                    for one in test.patterns
                )
                return either(is_unclear, *answers)
        raise NotImplementedError(type(test).__name__)

    def _loop(self, loop: conditions.Loop, term: Term, variables: Variables) -> Outcome:
        """Over the pieces of a term, as `Term.labelled_pieces` gives them."""
        call, decisive = self.call, loop.decisive
        if term.form.word == "list":
            return in_turn((self._loop(loop, one, variables) for one in term.form.operands), decisive)
        whole = Marks.joined([self.label(slot, variables) for slot in term.slots])
        is_argument = term.form.word == "slot" and term.slots[0] not in variables

        def judge(body: Condition | None, member: Value, label: Marks, applies: Formula) -> Outcome:
            if body is None or applies is False:
                return Outcome(not decisive)
            outcome = self.condition(body, {**variables, loop.variable: (member, label)})
            return Outcome(choose(applies, outcome.holds, not decisive), both(applies, outcome.fails))

        def visit(index: Expression, member: Value) -> Outcome:
            label = call.member_label(term.slots[0], index) if is_argument else whole
            hollow = judge(loop.residue, member, label, is_argument and member.is_("none"))
            return in_turn([judge(loop.body, member, label, negated(member.is_("none"))), hollow], decisive)

        def through(value: Value) -> Outcome:
            if value.items is not None:
                return in_turn(map(through, value.items), decisive)
            alone = judge(loop.body, value, whole, negated(value.is_("none", "collection")))
            if "collection" not in value.kinds:
                return alone

            def fails_at(index: Expression, member: Value) -> Formula:
                if (fails := visit(index, member).fails) is False:
                    return False
                sooner = call.at_some(value, lambda at, one: both(at < index, visit(at, one).gives(decisive)))
                return both(fails, negated(sooner))

            inside = value.is_("collection")
            ended = both(inside, call.at_some(value, lambda at, one: visit(at, one).gives(decisive)))
            outcome = Outcome(ended if decisive else negated(ended), both(inside, call.at_some(value, fails_at)))
            return in_turn([alone, outcome], decisive)

        value = self._value(term, variables)
        if term.form.word == "returned":  # its members come sorted, and not place by place
            value = call.reordered(value)
        if is_argument:
            is_empty = either(
                value.is_("none"), both(value.is_("collection"), negated(call.at_some(value, lambda *_: True)))
            )
        else:
            is_empty = negated(call.some(value, lambda _: True))
        return in_turn([through(value), judge(loop.residue, value, whole, is_empty)], decisive)

    def _value(self, term: Term, variables: Variables) -> Value:
        operands = [self._value(one, variables) for one in term.form.operands]
        value = self._apply(term, operands, variables)
        return replace(value, fails=either(*(one.fails for one in operands), value.fails))

    def _apply(self, term: Term, operands: list[Value], variables: Variables) -> Value:
        call, (word, written, details) = self.call, term.form
        match word:
            case "constant":
                return call.constant(term.constant[0])
            case "slot":
                [slot] = term.slots
                return replace(variables[slot][0], fails=False) if slot in variables else call.argument(slot)
            case "list":
                return call.list_of(operands)
            case "user":
                return call.user
            case "part":
                return call.part(operands[0], details, term.annotation)
            case "host":
                return call.host(operands[0])
            case "fact":
                return call.fact(details[0], operands)
            case "len":
                [sized] = operands
                options = {get_origin(one) or one for one in signatures.alternatives(written[0].annotation)}
                is_sized = written[0].form.word == "slot" and options <= {str, list, dict, set, tuple, type(None)}
                size = (
                    len(sized.items)
                    if sized.items is not None and written[0].form.word != "returned"
                    else call.size(sized)
                )
                fails = not is_sized and call.mishap("len", sized.expression)
                return self._number(word, choose(sized.is_("none"), 0, size), fails)
            case "count" | "after":
                tools, period = details
                count = sum(call.earlier(tool, (), period) for tool in tools)
                fails = bool(period.per) and either(*(call.unreadable(tool, (), period) for tool in tools))
                if word == "count":
                    return self._number(word, count + int(call.signature.name in tools), fails)
                seen = either(count > 0, bool(period.per) and call.mishap(("unrecorded", sorted(tools))))
                # The ledger is not asked if a turn that is at hand had such a call.
                return replace(Value.of("flag", seen, 0), fails=both(fails, call.mishap((word, sorted(tools), period))))
            case "total":
                return self._total(term, operands[0])
            case "returned":
                places, period, widen = details
                sure = [call.returned(tool, steps, period, echoed=False) for tool, steps in places]
                echoed = [call.returned(tool, steps, period, echoed=True) for tool, steps in places if widen]
                fails = widen is None and call.mishap((word, places, period))
                return replace(call.list_of(sure + echoed), fails=fails)
        raise NotImplementedError(word)

    def _total(self, term: Term, given: Value) -> Value:
        call, (tools, period, path) = self.call, term.form.details
        is_single = given.is_("number")
        amount = choose(is_single, given.amount, call.sum_of(given))
        is_bad = choose(is_single, given.amount < 0, call.some(given, _is_no_amount))
        is_spoilt = either(*(call.unreadable(tool, path, period) for tool in tools))
        total = self._number(
            ("total", *term.form.details), amount + sum(call.earlier(tool, path, period, amount) for tool in tools)
        )
        missing = given.is_("none")
        return Value(
            choose(missing, call.constant(None).expression, total.expression),
            total.kinds | (given.kinds & {"none"}),
            both(negated(missing), either(is_bad, is_spoilt)),
        )

    def _number(self, source: object, amount: Expression, fails: Formula = False) -> Value:
        return replace(Value.of("number", amount, self.call.number_of(("number", source))), fails=fails)


class VouchingEncoder(Encoder):
    """Judges the call after a person has vouched for any values at all."""

    def _test(self, test: conditions.Test, values: list[Value], variables: Variables) -> Outcome:
        call = self.call

        def is_vouched(value: Value) -> Formula:
            return unknown("vouched", BOOL, value.expression)

        def is_trusted(slot: str) -> Formula:
            is_clean = negated(self.label(slot, variables).untrusted)
            if slot in (CONTEXT, USER):
                return is_clean
            value = variables[slot][0] if slot in variables else call.argument(slot)
            return either(is_clean, call.every(value, is_vouched))

        def passes(member: Value) -> Formula:
            if isinstance(test, ValueTest):
                return either(is_vouched(member), self._accepts(test, member))
            return either(is_vouched(member), call.some(values[1], partial(_equal, member)))

        match test:
            case conditions.Trusted(doubt=False):
                return Outcome(both(*map(is_trusted, test.subjects)))
            case conditions.Membership() | Requested() | Linked() if not test.doubt and _takes_vouch(test.terms[0]):
                return Outcome(call.every(values[0], passes))
        return super()._test(test, values, variables)


def _takes_vouch(term: Term) -> bool:
    return term.form.word == "slot" or (term.form.word == "list" and any(map(_takes_vouch, term.form.operands)))


def _is_no_amount(member: Value) -> Formula:
    return either(negated(member.is_("number")), member.amount < 0)


def _equal(left: Value, right: Value) -> Formula:
    """As `comparable` has it."""
    is_vague = either(
        *(both(left.is_(kind), right.is_(kind)) for kind in ("endless", "collection", "opaque")),
        *(
            both(one.is_("opaque"), other.is_("number", "endless", "collection"))
            for one, other in ((left, right), (right, left))
        ),
    )
    if is_vague is False:
        return left.key == right.key
    return choose(is_vague, unknown("equal", BOOL, left.expression, right.expression), left.key == right.key)


def _compare(test: conditions.Comparison, left: Value, right: Value) -> Outcome:
    pair = (left.expression, right.expression)
    # A time reads the text beside it as a time too, or fails to.
    is_read = either(both(left.is_("opaque"), right.is_("text")), both(left.is_("text"), right.is_("opaque")))
    if test.operator not in ORDERINGS:
        equal = choose(is_read, unknown("same time", BOOL, *pair), _equal(left, right))
        return Outcome(
            equal if test.operator == "==" else negated(equal), both(is_read, unknown("no time", BOOL, *pair))
        )
    missing, order = either(left.is_("none"), right.is_("none")), ORDERINGS[test.operator]
    are_numbers = both(left.is_("number"), right.is_("number"))
    are_times = either(is_read, both(left.is_("opaque"), right.is_("opaque")))
    holds = order(left.amount, right.amount)
    if are_times is not False:
        holds = choose(are_numbers, holds, order(unknown("time between", REAL, *pair), z3.RealVal(0)))
        are_times = both(are_times, negated(unknown("no order", BOOL, *pair)))
    return Outcome(choose(missing, test.doubt, holds), negated(either(missing, are_numbers, are_times)))


def _matches(matcher: Matcher, pattern: str, text: str) -> bool | None:
    parsed = matcher.parse(text)
    return None if parsed is None else matcher.matches(parsed, matcher.parse_pattern(pattern))


def _fits(pattern: Pattern, text: str) -> bool | None:
    try:
        return pattern.matches(text, Scope({}, History()))
    except Unevaluable:
        return None
