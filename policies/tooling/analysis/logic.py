"""Formulas, and the sort of the values that they speak of. What is already known is folded before Z3 sees it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import z3

Expression: TypeAlias = Any
Formula: TypeAlias = Any
"""A `z3.BoolRef` or a `bool`."""

_key = z3.Datatype("Key")
_key.declare("none")
_key.declare("flag", ("truth", z3.BoolSort()))
_key.declare("number", ("amount", z3.RealSort()))
_key.declare("text", ("wording", z3.IntSort()))
_key.declare("endless", ("which_endless", z3.IntSort()))
_key.declare("collection", ("which_collection", z3.IntSort()))
_key.declare("opaque", ("which_opaque", z3.IntSort()))
KEY = _key.create()
"""What `==` compares. Texts are numbered, mail addresses below zero. NaN is endless; a time or an object is opaque."""

_value = z3.Datatype("Value")
_value.declare("value", ("key", KEY), ("spelling", z3.IntSort()))
VALUE = _value.create()
"""The spelling tells apart what a fact could: 1 from 1.0, or an address from the same in capitals."""

KINDS = frozenset({"none", "flag", "number", "text", "endless", "collection", "opaque"})
BOOL, INT, REAL = z3.BoolSort(), z3.IntSort(), z3.RealSort()


def both(*formulas: Formula) -> Formula:
    if any(one is False for one in formulas):
        return False
    left = [one for one in formulas if one is not True]
    return _joined(z3.Z3_mk_and, left) if len(left) > 1 else next(iter(left), True)


def either(*formulas: Formula) -> Formula:
    if any(one is True for one in formulas):
        return True
    left = [one for one in formulas if one is not False]
    return _joined(z3.Z3_mk_or, left) if len(left) > 1 else next(iter(left), False)


def _joined(operator: Callable[..., Any], formulas: list[Formula]) -> Formula:
    """`z3.And` and `z3.Or` spend most of their time on converting what is already a formula."""
    context, operands = z3.main_ctx(), (z3.Ast * len(formulas))(*(one.ast for one in formulas))
    return z3.BoolRef(operator(context.ref(), len(formulas), operands), context)


def negated(formula: Formula) -> Formula:
    return not formula if isinstance(formula, bool) else z3.Not(formula)


def implies(premise: Formula, conclusion: Formula) -> Formula:
    return either(negated(premise), conclusion)


def choose(test: Formula, then: Expression, otherwise: Expression) -> Expression:
    if isinstance(test, bool) or then is otherwise:
        return otherwise if test is False else then
    return z3.If(test, then, otherwise)


def unknown(name: object, sort: Any, *arguments: Expression) -> Expression:
    """Something of which nothing is known, but that it is the same for the same name and arguments."""
    return z3.Function(str(name), *(one.sort() for one in arguments), sort)(*arguments)


class Outcome(NamedTuple):
    holds: Formula
    """It means nothing where the condition fails."""
    fails: Formula = False

    def gives(self, answer: bool) -> Formula:
        return both(negated(self.fails), self.holds if answer else negated(self.holds))


def in_turn(outcomes: Iterable[Outcome], decisive: bool) -> Outcome:
    """`or` if `decisive`, and else `and`. What comes after the deciding outcome cannot fail."""
    listed, fails = list(outcomes), False
    for one in reversed(listed):
        if fails is not False:
            fails = both(negated(one.holds) if decisive else one.holds, fails)
        fails = either(one.fails, fails)
    return Outcome((either if decisive else both)(*(one.holds for one in listed)), fails)


@dataclass(frozen=True, eq=False)
class Value:
    expression: Expression
    kinds: frozenset[str] = KINDS
    """Those that it could be of."""
    fails: Formula = False
    items: tuple["Value", ...] | None = None
    """Where it is a list as written."""

    @classmethod
    def of(cls, kind: str, content: Expression, spelling: int) -> "Value":
        key = KEY.none if kind == "none" else getattr(KEY, kind)(content)
        return cls(VALUE.value(key, spelling), frozenset({kind}))

    @cached_property
    def key(self) -> Expression:
        return VALUE.key(self.expression)

    @cached_property
    def amount(self) -> Expression:
        return KEY.amount(self.key)

    def is_(self, *kinds: str) -> Formula:
        if self.kinds <= set(kinds):
            return True
        return either(*(self._is(kind) for kind in kinds if kind in self.kinds))

    def _is(self, kind: str) -> Formula:
        if kind not in self._tested:
            self._tested[kind] = getattr(KEY, f"is_{kind}")(self.key)
        return self._tested[kind]

    @cached_property
    def _tested(self) -> dict[str, Formula]:
        return {}
