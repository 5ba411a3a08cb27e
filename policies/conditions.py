"""Checked conditions, and what each means.

A condition has two readings, side by side so that they can be compared: `holds` judges a real call, and `foresee`
gives every outcome that a call within some bounds could have. Where a value is missing or cannot be parsed, a test
gives its `doubt`: whichever answer, at its place in its rule, works against the call.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, time
from typing import Any

from bactrian.grammar.policy_nodes import Span
from bactrian.interpreter.forecast.estimates import Estimate
from bactrian.interpreter.labels import CLEAN, Label
from bactrian.policies.matchers import Matcher
from bactrian.policies.terms import Estimates, Piece, Scope, Term, pieces_of
from bactrian.policies.values import Unevaluable, comparable, flatten, number, plain, reader

CONTEXT = "<context>"
"""The slot of the context label, beside those of the arguments and loop variables."""
USER = "<user>"
"""The slot of the acting user."""
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

Outcomes = set[bool | None]
"""None stands for a condition that cannot be evaluated."""


@dataclass(frozen=True, slots=True)
class Condition:
    span: Span

    def holds(self, scope: Scope) -> bool:
        raise NotImplementedError

    def foresee(self, estimates: Estimates, scope: Scope) -> Outcomes:
        """`scope` holds the values that `estimates` knows."""
        raise NotImplementedError

    def tests(self, positive: bool = True) -> Iterator[tuple[Test, bool]]:
        """The tests within, each with whether it stands under an even number of `not`."""
        raise NotImplementedError

    def blame(self, scope: Scope, outcome: bool) -> Iterator[Test]:
        """The tests that gave this condition its `outcome`. Loop variables are bound while each is looked at."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Negation(Condition):
    operand: Condition

    def holds(self, scope: Scope) -> bool:
        return not self.operand.holds(scope)

    def foresee(self, estimates: Estimates, scope: Scope) -> Outcomes:
        return {None if outcome is None else not outcome for outcome in self.operand.foresee(estimates, scope)}

    def tests(self, positive: bool = True) -> Iterator[tuple[Test, bool]]:
        return self.operand.tests(not positive)

    def blame(self, scope: Scope, outcome: bool) -> Iterator[Test]:
        return self.operand.blame(scope, not outcome)


@dataclass(frozen=True, slots=True)
class Junction(Condition):
    """`and` or `or`, from left to right."""

    operands: tuple[Condition, ...]
    decisive: bool
    """The outcome that ends it early: true for `or`."""

    def holds(self, scope: Scope) -> bool:
        for operand in self.operands:
            if operand.holds(scope) is self.decisive:
                return self.decisive
        return not self.decisive

    def foresee(self, estimates: Estimates, scope: Scope) -> Outcomes:
        outcomes: Outcomes = {not self.decisive}
        for operand in self.operands:
            if (not self.decisive) in outcomes:
                outcomes = outcomes - {not self.decisive} | operand.foresee(estimates, scope)
        return outcomes

    def tests(self, positive: bool = True) -> Iterator[tuple[Test, bool]]:
        for operand in self.operands:
            yield from operand.tests(positive)

    def blame(self, scope: Scope, outcome: bool) -> Iterator[Test]:
        for operand in self.operands:
            if operand.holds(scope) is outcome:
                yield from operand.blame(scope, outcome)
                if outcome is self.decisive:
                    return


@dataclass(frozen=True, slots=True)
class Loop(Condition):
    """`all` or `any`. A member of a list has its own label; one of anything else has that of the whole."""

    variable: str
    collection: Term
    body: Condition
    decisive: bool
    residue: Condition | None = None
    """Takes the body's place for a piece of the collection that has no members. See `vacuity`."""

    def holds(self, scope: Scope) -> bool:
        return any(body.holds(scope) is self.decisive for body in self._bind(scope)) is self.decisive

    def foresee(self, estimates: Estimates, scope: Scope) -> Outcomes:
        outcomes: Outcomes = {not self.decisive}
        if not self.collection.known(estimates) or self.collection.fragile:
            for body in filter(None, (self.body, self.residue)):
                outcomes |= body.foresee({**estimates, self.variable: Estimate()}, scope)
            return outcomes | ({None} if self.collection.fragile else set())
        clean = all(_is_clean(estimates[slot].most) for slot in self.collection.slots)
        for body in self._bind(scope):
            if (not self.decisive) in outcomes:
                member = Estimate(CLEAN, CLEAN if clean else None, scope.slots[self.variable].value)
                outcomes = outcomes - {not self.decisive} | body.foresee({**estimates, self.variable: member}, scope)
        return outcomes

    def tests(self, positive: bool = True) -> Iterator[tuple[Test, bool]]:
        return self.body.tests(positive)

    def blame(self, scope: Scope, outcome: bool) -> Iterator[Test]:
        for body in self._bind(scope):
            if body.holds(scope) is outcome:
                yield from body.blame(scope, outcome)
                return

    def _bind(self, scope: Scope) -> Iterator[Condition]:
        """Binds the variable to each member in turn, and gives the condition that judges it."""
        for piece in self.collection.labelled_pieces(scope):
            members = flatten(piece.value)
            for member in members:
                scope.slots[self.variable] = Piece(member, piece.label, vouched=piece.vouched)
                yield self.body
            if self.residue and not members:
                scope.slots[self.variable] = piece
                yield self.residue


@dataclass(frozen=True, slots=True)
class Test(Condition):
    """A condition with no other inside it."""

    terms: tuple[Term, ...]
    doubt: bool

    @property
    def slots(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(slot for term in self.terms for slot in term.slots))

    def foresee(self, estimates: Estimates, scope: Scope) -> Outcomes:
        if not all(term.known(estimates) for term in self.terms):
            return {True, False, None} if self.can_fail() else {True, False}
        try:
            return {self.holds(scope)}
        except Exception:
            return {None}

    def can_fail(self) -> bool:
        return any(term.fragile for term in self.terms)

    def tests(self, positive: bool = True) -> Iterator[tuple[Test, bool]]:
        yield self, positive

    def blame(self, scope: Scope, outcome: bool) -> Iterator[Test]:
        yield self


@dataclass(frozen=True, slots=True)
class LabelTest(Test):
    """A test that the label of each slot must pass. Raising a label never helps it pass."""

    subjects: tuple[str, ...]

    @property
    def slots(self) -> tuple[str, ...]:
        return self.subjects

    def passes(self, label: Label, scope: Scope) -> bool:
        raise NotImplementedError

    def holds(self, scope: Scope) -> bool:
        return all(self.passes(scope.slots[slot].label, scope) for slot in self.subjects)

    def foresee(self, estimates: Estimates, scope: Scope) -> Outcomes:
        bounds = [estimates[slot] for slot in self.subjects]
        if not all(self.passes(bound.least, scope) for bound in bounds):
            return {False}
        certain = all(bound.most is not None and self.passes(bound.most, scope) for bound in bounds)
        return {True} if certain else {True, False}


@dataclass(frozen=True, slots=True)
class Trusted(LabelTest):
    def passes(self, label: Label, scope: Scope) -> bool:
        return not label.origins

    def holds(self, scope: Scope) -> bool:
        for slot in self.subjects:
            if scope.slots[slot].label.origins and (self.doubt or slot == CONTEXT or not _is_vouched(slot, scope)):
                return False
        return True


@dataclass(frozen=True, slots=True)
class Public(LabelTest):
    def passes(self, label: Label, scope: Scope) -> bool:
        return label.readers is None


@dataclass(frozen=True, slots=True)
class Untagged(LabelTest):
    """The opposite of `tagged`."""

    tags: frozenset[str]

    def passes(self, label: Label, scope: Scope) -> bool:
        return self.tags.isdisjoint(label.tags)


@dataclass(frozen=True, slots=True)
class CanRead(LabelTest):
    """Its one term is the audience."""

    def outsiders(self, label: Label, scope: Scope) -> list[Any]:
        if label.readers is None:
            return []
        user = reader(scope.history.user)
        names = [(member, reader(member)) for member in flatten(self.terms[0].value(scope))]
        return [member for member, name in names if name is None or (name != user and name not in label.readers)]

    def passes(self, label: Label, scope: Scope) -> bool:
        return not self.outsiders(label, scope)

    def holds(self, scope: Scope) -> bool:
        return bool(flatten(self.terms[0].value(scope))) and LabelTest.holds(self, scope)

    def foresee(self, estimates: Estimates, scope: Scope) -> Outcomes:
        if self.can_fail():
            return {True, False, None}
        if not self.terms[0].known(estimates):
            sealed = any(estimates[slot].least.readers == frozenset() for slot in self.subjects)
            return {False} if sealed and scope.history.user is None else {True, False}
        return LabelTest.foresee(self, estimates, scope) if flatten(self.terms[0].value(scope)) else {False}


@dataclass(frozen=True, slots=True)
class Membership(Test):
    def strangers(self, members: list[Any], scope: Scope) -> list[Any]:
        given, group = self.terms
        keys = group.keys(scope) if group.keys else set(map(comparable, flatten(group.value(scope))))
        if scope.vouched and not self.doubt:
            members = flatten([piece.value for piece in given.labelled_pieces(scope) if not piece.vouched])
        return [member for member in members if comparable(member) not in keys]

    def holds(self, scope: Scope) -> bool:
        members = flatten(self.terms[0].value(scope))
        return bool(members) and not self.strangers(members, scope)


@dataclass(frozen=True, slots=True)
class Match(Test):
    matcher: Matcher

    def holds(self, scope: Scope) -> bool:
        members = flatten(self.terms[0].value(scope))
        patterns = [self.matcher.parse_pattern(text) for text in flatten(self.terms[1].value(scope))]
        if None in patterns:
            raise Unevaluable("a pattern is malformed")
        for member in members:
            parsed = self.matcher.parse(member) if isinstance(member, str) else None
            answers = [None if parsed is None else self.matcher.matches(parsed, pattern) for pattern in patterns]
            if not any(self.doubt if answer is None else answer for answer in answers):
                return False
        return bool(members)

    def can_fail(self) -> bool:
        return Test.can_fail(self) or bool(self.terms[1].slots)


@dataclass(frozen=True, slots=True)
class Comparison(Test):
    operator: str

    def holds(self, scope: Scope) -> bool:
        left, right = plain(self.terms[0].value(scope)), plain(self.terms[1].value(scope))
        if isinstance(left, date | time) and isinstance(right, str):
            right = type(left).fromisoformat(right)
        elif isinstance(right, date | time) and isinstance(left, str):
            left = type(right).fromisoformat(left)
        if self.operator not in ORDERINGS:
            return (comparable(left) == comparable(right)) is (self.operator == "==")
        if left is None or right is None:
            return self.doubt
        if not isinstance(left, date | time):
            left, right = number(left), number(right)
        return bool(ORDERINGS[self.operator](left, right))

    def can_fail(self) -> bool:
        return True


@dataclass(frozen=True, slots=True)
class Flag(Test):
    """A value that is itself true or false."""

    def holds(self, scope: Scope) -> bool:
        value = self.terms[0].value(scope)
        if value is None and not self.terms[0].outside:
            return self.doubt
        if not isinstance(value, bool):
            raise Unevaluable("a value is neither true nor false")
        return value

    def can_fail(self) -> bool:
        return True


def _is_clean(label: Label | None) -> bool:
    return label is not None and CLEAN.covers(label)


def _is_vouched(slot: str, scope: Scope) -> bool:
    doubted = [piece for piece in pieces_of(slot, scope) if piece.label.origins] if scope.vouched else []
    return bool(doubted) and all(piece.vouched for piece in doubted)
