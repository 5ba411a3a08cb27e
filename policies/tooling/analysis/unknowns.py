"""The unknowns of one call: its arguments and their labels, the user, the role, facts, and what the run did before.

`AnyCall` stands for every call, and more: it assumes only what holds of all real ones, so what is impossible for it is
impossible. A collection has any number of members, reached through a quantifier. `examples.SmallCall` narrows it to
calls that a `test` block can state.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Flag
from itertools import pairwise, permutations
from math import inf
from typing import Any

import z3

from bactrian.grammar.policy_nodes import Steps
from bactrian.policies import signatures
from bactrian.policies.ledger import Per
from bactrian.policies.lookback import Period
from bactrian.policies.matchers import MATCHERS, mail_address
from bactrian.policies.signatures import Parameter, ToolSignature
from bactrian.policies.tooling.analysis.logic import (
    BOOL,
    INT,
    KEY,
    KINDS,
    REAL,
    VALUE,
    Expression,
    Formula,
    Value,
    both,
    choose,
    either,
    implies,
    negated,
    unknown,
)
from bactrian.policies.values import comparable, exact, number

MEMBERS = KINDS - {"collection"}
"""A member that is none stands for a piece with nothing in it, which has a label all the same."""
_KINDS_OF = {
    "boolean": {"flag"},
    "text": {"text"},
    "number": {"number", "endless"},
    "time": {"opaque"},
    "list": {"collection"},
    "dict": {"collection"},
    "record": {"collection", "opaque"},
    "any": KINDS,
}


@dataclass(frozen=True, slots=True)
class Marks:
    """A label, as the ways in which it can stand in a call's way."""

    has: Callable[..., Formula]

    @classmethod
    def named(cls, name: str, *place: Expression) -> "Marks":
        def has(mark: str, *reader: Expression) -> Formula:
            marked = unknown((mark, name), BOOL, *place, *reader)
            return both(has("private"), marked) if reader else marked

        return cls(has)

    @classmethod
    def joined(cls, labels: Sequence["Marks"]) -> "Marks":
        return cls(lambda *mark: either(*(label.has(*mark) for label in labels)))

    def within(self, whole: "Marks") -> "Marks":
        return Marks(lambda *mark: both(whole.has(*mark), self.has(*mark)))

    @property
    def untrusted(self) -> Formula:
        return self.has("untrusted")

    @property
    def private(self) -> Formula:
        return self.has("private")

    def tagged(self, tag: str) -> Formula:
        return self.has(f"tag {tag}")

    def hidden_from(self, reader: Expression) -> Formula:
        return self.has("hidden", reader)


class AnyCall:
    def __init__(self, signature: ToolSignature) -> None:
        self.signature = signature
        self.assumed: list[Formula] = []
        self.texts: dict[str, Value] = {}
        """Those that the conditions name."""
        self.roles: dict[str, int] = {}
        self.role = z3.Int("role")
        """Zero for none."""
        self._numbers: dict[Hashable, int] = {"": 0}
        self._tables: dict[tuple[str, str], Callable[[str, Value], Formula]] = {}
        self._arguments: dict[str, Value] = {}
        self._windows: dict[tuple[str, Steps, Per], set[int | None]] = {}
        self._depth = 0
        self.user = Value(z3.Const("user", VALUE))

    def number_of(self, thing: Hashable) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def has_role(self, role: str | None) -> Formula:
        return self.role == (0 if role is None else self.roles.setdefault(role, len(self.roles) + 1))

    def constant(self, value: Any) -> Value:
        if isinstance(value, list):
            return self.list_of([self.constant(member) for member in value])
        spelling = self.number_of(exact(value))
        if isinstance(value, str):
            if value not in self.texts:
                wording = self.number_of(comparable(value)) * (-1 if mail_address(value) else 1)
                self.texts[value] = Value.of("text", wording, spelling)
            return self.texts[value]
        if value is None or isinstance(value, bool):
            return Value.of("none" if value is None else "flag", value, spelling)
        if not Decimal(value).is_finite():
            return Value.of("endless", spelling, spelling)
        return Value.of("number", z3.RealVal(f"{number(value):f}"), spelling)

    def list_of(self, items: Sequence[Value]) -> Value:
        whole = Value.of("collection", unknown("list", INT, *(one.expression for one in items)), 0)
        return replace(whole, fails=either(*(one.fails for one in items)), items=tuple(items))

    def argument(self, name: str) -> Value:
        if name not in self._arguments:
            self._arguments[name] = self._declare(name, self.signature.parameters.get(name, Parameter()))
        return self._arguments[name]

    def label(self, slot: str) -> Marks:
        return Marks.named(slot)

    def member_label(self, slot: str, index: Expression) -> Marks:
        return Marks.named(f"member of {slot}", index).within(self.label(slot))

    def at_some(self, whole: Value, test: Callable[[Expression, Value], Formula]) -> Formula:
        """Whether some member of a collection, given with its index, passes."""
        index = z3.Int(f"index {self._depth}")
        self._depth += 1
        passes = test(index, self.member(whole, index))
        self._depth -= 1
        return passes is not False and z3.Exists(index, both(unknown("has", BOOL, whole.expression, index), passes))

    def member(self, whole: Value, index: Expression) -> Value:
        return Value(unknown("member", VALUE, whole.expression, index), MEMBERS)

    def some(self, value: Value, test: Callable[[Value], Formula]) -> Formula:
        """Whether some member of the flattened value passes."""
        if value.items is not None:
            return either(*(self.some(item, test) for item in value.items))
        found = []
        if alone := value.kinds - {"none", "collection"}:
            found.append(both(negated(value.is_("none", "collection")), test(Value(value.expression, alone))))
        if "collection" in value.kinds:
            within = self.at_some(value, lambda _, one: self.some(one, test))
            found.append(both(value.is_("collection"), within))
        return either(*found)

    def every(self, value: Value, test: Callable[[Value], Formula]) -> Formula:
        """Whether the value has members, and all pass."""
        return both(self.some(value, lambda _: True), negated(self.some(value, lambda one: negated(test(one)))))

    def reader(self, member: Value) -> Expression:
        """The name under which labels list a member of an audience. Zero if it names nobody."""
        other = choose(member.is_("none"), 0, unknown("reader", INT, member.expression))
        return choose(member.is_("text"), KEY.wording(member.key), other)

    def size(self, value: Value) -> Expression:
        self._tables["len", ""] = lambda text, known: unknown("len", INT, known.expression) == len(text)
        return z3.Abs(unknown("len", INT, value.expression))

    def sum_of(self, value: Value) -> Expression:
        return z3.Abs(unknown("sum", REAL, value.expression))

    def reordered(self, value: Value) -> Value:
        return Value(unknown("reordered", VALUE, value.expression))

    def answer(self, test: tuple[str, str], value: Value, real: Callable[[str], bool | None], doubt: bool) -> Formula:
        """A test of a text against a pattern. `real` is the test itself, and gives None if it cannot tell."""

        def code(of: Value) -> Expression:
            # Only an address has several spellings, and they all have one domain.
            is_plain = both(of.is_("text"), test[0] == "in_domain" or KEY.wording(of.key) >= 0)
            return unknown(test, INT, choose(is_plain, VALUE.value(of.key, 0), of.expression))

        self._tables[test] = lambda text, known: code(known) == {False: 0, True: 1, None: 2}[real(text)]
        return code(value) != 0 if doubt else code(value) == 1

    def found(self, place: str | None, value: Value, doubt: bool, *, as_host: bool = False) -> Formula:
        """Whether the value stands in a tool's results, or with no `place` in the user's messages."""
        code = unknown(("found", place, as_host), INT, value.expression)
        return code != 0 if doubt else code == 1

    def part(self, whole: Value, steps: Steps, annotation: Any) -> Value:
        return Value(unknown(("part", steps), VALUE, whole.expression))

    def host(self, url: Value) -> Value:
        kinds = KINDS if "collection" in url.kinds else frozenset({"text", "none"})
        return Value(unknown("host", VALUE, url.expression), kinds, unknown("unclear", BOOL, url.expression))

    def fact(self, name: str, arguments: Sequence[Value]) -> Value:
        given = [one.expression for one in arguments]
        return Value(unknown(("fact", name), VALUE, *given), fails=self.mishap(("fact", name), *given))

    def returned(self, tool: str, steps: Steps, period: Period, *, echoed: bool) -> Value:
        name = ("returned", tool, steps, period.per, echoed)
        return Value(unknown(name, VALUE))

    def earlier(self, tool: str, path: Steps, period: Period, amount: Expression = 1) -> Expression:
        """The sum at `path` over the tool's earlier calls, or with no path their number. `amount` is this call's."""
        if period.per:
            self._windows.setdefault((tool, path, period.per), set()).add(period.within)
        return z3.Abs(unknown(("earlier", tool, path, period), REAL if path else INT))

    def unreadable(self, tool: str, path: Steps, period: Period) -> Formula:
        """Whether that sum cannot be had: the store fails, or an earlier amount was negative or no number."""
        return self.mishap(("earlier", tool, path, period))

    def mishap(self, name: object, *arguments: Expression) -> Formula:
        """Whether something goes wrong that no test can stage, as when a fact raises."""
        return unknown(("mishap", name), BOOL, *arguments)

    def tables(self) -> list[Formula]:
        """What the real matchers say of each text that is named."""
        return [row(text, known) for row in self._tables.values() for text, known in self.texts.items()]

    def windows(self) -> list[Formula]:
        """A longer window holds all the calls of a shorter one."""
        laws = []
        for (tool, path, per), lengths in list(self._windows.items()):
            periods = [Period(per, within) for within in sorted(lengths, key=lambda within: within or inf)]
            for short, long in pairwise(periods):
                laws.append(self.earlier(tool, path, short) <= self.earlier(tool, path, long))
                laws.append(implies(self.unreadable(tool, path, short), self.unreadable(tool, path, long)))
        return laws

    def overlaps(self) -> list[Formula]:
        """Of two domains or folders, one is within the other or they share nothing."""
        laws, value = [], z3.Const("any value", VALUE)
        codes = {test: unknown(test, INT, value) for test in self._tables if test[0] in MATCHERS}
        for (inner, code), (outer, other) in permutations(codes.items(), 2):
            if inner[0] == outer[0]:
                matcher = MATCHERS[inner[0]]
                first, second = matcher.parse_pattern(inner[1]), matcher.parse_pattern(outer[1])
                if is_within := matcher.matches(first, second):
                    law = both(implies(code == 1, other == 1), implies(other == 0, code == 0))
                elif is_within is False and matcher.matches(second, first) is False:
                    law = implies(code == 1, other == 0)
                else:
                    continue
                laws.append(z3.ForAll(value, law, patterns=[code]))
        return laws

    def _declare(self, name: str, parameter: Parameter) -> Value:
        annotation, value = parameter.annotation, Value(z3.Const(f"argument {name}", VALUE))
        if parameter.default is None:
            annotation = signatures.union([annotation, None])
        elif parameter.default is not Parameter().default and not _obeys(parameter.default, annotation):
            annotation = Any  # a default is not validated
        self.assumed.append(self.fits(value, annotation))
        value = replace(value, kinds=kinds_of(annotation))
        if signatures.kinds(annotation) == {"list"}:
            inner = signatures.union([signatures.member_type(annotation), None])
            if "collection" not in kinds_of(inner):
                self.assumed.append(
                    negated(self.at_some(value, lambda _, one: negated(self.fits(Value(one.expression), inner))))
                )
        return value

    def fits(self, value: Value, annotation: Any) -> Formula:
        listed = signatures.choices(annotation)
        options = signatures.alternatives(annotation)
        fitting = [value.is_(*sorted(kinds_of(annotation)))]
        is_open = any(isinstance(option, type) and issubclass(option, Flag) for option in options)  # flags combine
        if listed and not is_open and all(type(one) in (str, int, bool, type(None)) for one in listed):
            fitting.append(either(value.is_("none"), *(value.key == self.constant(one).key for one in listed)))
        if all(option in (int, type(None)) for option in options):
            fitting.append(implies(value.is_("number"), z3.IsInt(value.amount)))
        return both(*fitting)


def kinds_of(annotation: Any) -> frozenset[str]:
    options = signatures.alternatives(annotation)
    found = {kind for written in signatures.kinds(annotation) for kind in _KINDS_OF[written]}
    if type(None) in options or None in (signatures.choices(annotation) or ()) or not found:
        found.add("none")
    return frozenset(found - {"endless"} if all(option in (int, type(None)) for option in options) else found)


def _obeys(default: Any, annotation: Any) -> bool:
    """Whether a default is plainly of the declared type."""
    if listed := signatures.choices(annotation):
        return any(exact(getattr(default, "value", default)) == exact(one) for one in listed)
    options = signatures.alternatives(annotation)
    if type(default) in (list, tuple, dict, set, frozenset):
        return not default and "collection" in kinds_of(annotation)
    return type(default) in options or (type(default) is int and float in options)
