"""The calls that a `test` block can state, and how one is read off a model.

Texts come from a list, made of those that the conditions name and of near misses, so the real matchers can say
beforehand what they make of each. A list has a few members of its own, and then repeats the last. Nothing here needs to
be right for a proof to be: an example counts only once the real rulebook has confirmed it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import z3

from bactrian.grammar.policy_nodes import Steps
from bactrian.policies import signatures
from bactrian.policies.conditions import CONTEXT
from bactrian.policies.links import Links, contacted_host
from bactrian.policies.lookback import Period
from bactrian.policies.signatures import Parameter, ToolSignature
from bactrian.policies.tooling.analysis.logic import (
    BOOL,
    INT,
    KEY,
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
from bactrian.policies.tooling.analysis.unknowns import AnyCall, Marks, kinds_of
from bactrian.policies.tooling.analysis.witnesses import Witness, literal
from bactrian.policies.values import quote

_WIDTH = 2
_LONGEST = 1000
_REPEATS = (1, 2, 3, 5, 10, 20, 50)
_TEXTS = ("text", "eve@outside.example", "bob@other.example", "https://outside.example/", "/outside/file", "", "?")
_ATOM = re.compile(r"(\[(?:\\.|[^\]])+\]|\\.|[^()^$|])(?:\{(\d{1,3})[\d,]*\}|[*+?])?")


class SmallCall(AnyCall):
    def __init__(self, signature: ToolSignature) -> None:
        super().__init__(signature)
        self._lengths: set[int] = set()
        self.wishes: list[Formula] = [self.role == 0, self.user.is_("none")]
        """What makes an example plain, where it can be had."""
        self.leaves: dict[int, Value] = {}
        """The values that an example must choose."""
        self._marks: dict[tuple[str, str, int], tuple[Formula, Expression | None]] = {}
        self._facts: list[tuple[str, Sequence[Value], Value]] = []
        self._parts: list[tuple[Value, Steps, Value]] = []
        self._found: list[tuple[str | None, Value, Formula]] = []
        self._returned: dict[tuple[str, Steps], Value] = {}
        self._counts: dict[str, Expression] = {}
        self._urls: list[Value] = []
        self._repeats = z3.Int("repeats")
        self.wishes += [self._repeats <= most for most in (0, *_REPEATS)]
        self.assumed.append(either(*(self._repeats == times for times in (0, *_REPEATS))))
        self._choose(self.user, str | None)
        for name in signature.parameters:
            self.argument(name)
        for text in _TEXTS:
            self.constant(text)

    def label(self, slot: str) -> Marks:
        def has(mark: str, *reader: Expression) -> Formula:
            formula = Marks.named(slot).has(mark, *reader)
            if (slot, mark, formula.get_id()) not in self._marks:
                self._marks[slot, mark, formula.get_id()] = (formula, next(iter(reader), None))
                self.wishes.append(formula == has("private") if reader else negated(formula))
            return formula

        return Marks(has)

    def member_label(self, slot: str, index: Expression) -> Marks:
        return self.label(slot)

    def at_some(self, whole: Value, test: Callable[[Expression, Value], Formula]) -> Formula:
        members = enumerate(self._members(whole))
        return either(*(both(self.size(whole) > index, test(index, member)) for index, member in members))

    def reader(self, member: Value) -> Expression:
        return choose(member.is_("text"), KEY.wording(member.key), z3.IntVal(0))

    def sum_of(self, value: Value) -> Expression:
        first, last = self._members(value)
        return choose(self.size(value) > 0, first.amount + choose(self.size(value) > 1, last.amount, 0), 0)

    def reordered(self, value: Value) -> Value:
        return value

    def answer(self, test: tuple[str, str], value: Value, real: Callable[[str], bool | None], doubt: bool) -> Formula:
        for text in _fitting(*test):
            self.constant(text)
        return choose(value.is_("text"), super().answer(test, value, real, doubt), doubt)

    def found(self, place: str | None, value: Value, doubt: bool, *, as_host: bool = False) -> Formula:
        formula = both(value.is_("text", "number"), unknown(("found", place), BOOL, value.key))
        if place:
            formula = both(formula, self.answer(("link", ""), value, lambda text: text.startswith("http"), False))
        self._found.append((place, value, formula))
        self.wishes.append(negated(formula))
        return either(formula, place is not None and self.answer(("no link", ""), value, Links().has, doubt))

    def part(self, whole: Value, steps: Steps, annotation: Any) -> Value:
        value = self._choose(super().part(whole, steps, annotation), signatures.union([annotation, None]))
        self.assumed.append(either(whole.is_("collection", "opaque"), value.is_("none")))
        self._parts.append((whole, steps, value))
        return value

    def host(self, url: Value) -> Value:
        self._urls.append(url)
        return super().host(url)

    def fact(self, name: str, arguments: Sequence[Value]) -> Value:
        value = self._choose(super().fact(name, arguments), Any)
        self.wishes.append(value.is_("collection", "flag", "number"))
        self._facts.append((name, arguments, value))
        return value

    def returned(self, tool: str, steps: Steps, period: Period, *, echoed: bool) -> Value:
        if echoed:
            return self.constant(None)
        value = self._choose(Value(unknown(("returned", tool, steps), VALUE)), list[Any])
        self._returned[tool, steps] = value
        self.wishes.append(self.size(value) == 0)
        return value

    def earlier(self, tool: str, path: Steps, period: Period, amount: Expression = 1) -> Expression:
        """An amount can only have been spent by this same call, made several times."""
        repeated = tool == self.signature.name
        spent = sum(z3.If(self._repeats == times, times * amount, 0) for times in _REPEATS if repeated)
        if path:
            return spent
        if tool not in self._counts:
            count = self._counts[tool] = unknown(("calls", tool), INT)
            self.assumed += [count >= 0, count <= _LONGEST]
            self.wishes += [count <= most for most in (0, *_REPEATS, 100)]
        return spent + self._counts[tool]

    def mishap(self, name: object, *arguments: Expression) -> Formula:
        return False

    def constant(self, value: Any) -> Value:
        if type(value) is int and 0 <= value < _LONGEST and ("len", "") in self._tables:
            self._lengths |= {value, value + 1}
        return super().constant(value)

    def tables(self) -> list[Formula]:
        for length in sorted(self._lengths):
            self.constant("x" * length)
        rows = []
        if self._urls:
            for name in filter(None, map(contacted_host, list(self.texts))):
                self.constant([name, f"https://{name}/"])
            for text, url in list(self.texts.items()):
                found, host = contacted_host(text), super().host(url)
                rows.append(
                    both(negated(host.fails), host.expression == self.constant(found).expression)
                    if found
                    else host.fails
                )
            for url in self._urls:
                host = super().host(url)
                rows.append(implies(url.is_("none"), both(host.is_("none"), negated(host.fails))))
        blank = z3.Const("blank", VALUE)
        listed = either(*(blank == known.expression for known in self.texts.values()))
        for leaf in self.leaves.values():
            rows.append(implies(leaf.is_("text"), z3.substitute(listed, (blank, leaf.expression))))
        return [*super().tables(), *rows, self.role >= 0, self.role <= len(self.roles)]

    def witness(self, model: z3.ModelRef) -> Witness:
        read = _Reader(model, self)
        given = [f"given user() = {literal(user)}"] if (user := read.value(self.user)) is not None else []
        for name, arguments, value in self._facts:
            shown = ", ".join(literal(read.value(one)) for one in arguments)
            given.append(f"given {quote(name)}({shown}) = {literal(read.value(value))}")
        for place, value, formula in self._found:
            if read.holds(formula):
                given.append(f"given {quote(place or 'request')}() = {literal(str(read.value(value)))}")
        for (tool, steps), value in self._returned.items():
            given += [f"given {quote(tool)}() = {literal(_placed(steps, one))}" for one in read.value(value)]
        given = list(dict.fromkeys(given))
        for tool, count in self._counts.items():
            made = sum(line.startswith(f"given {quote(tool)}(") for line in given)
            given += [f"given {quote(tool)}() = none"] * (read.whole(count) - made)
        keywords = []
        for name, parameter in self.signature.parameters.items():
            value = read.value(self.argument(name), parameter.annotation)
            shown = self._labelled(name, literal(value), read)
            if shown != literal(value) or type(value) is not type(parameter.default) or value != parameter.default:
                keywords.append(f"{'`context`' if name == 'context' else quote(name)}={shown}")
        if (context := self._labelled(CONTEXT, '""', read)) != '""':
            keywords.append(f"context={context}")
        role = next((name for name, index in self.roles.items() if index == read.whole(self.role)), None)
        call = f"{quote(self.signature.name)}({', '.join(keywords)})"
        return Witness(call=call, given=tuple(given), role=role, repeats=read.whole(self._repeats))

    def choices(self) -> list[Expression]:
        """What tells one example from another."""
        return [self.role, self._repeats, *(self.argument(name).key for name in self.signature.parameters)]

    def _labelled(self, slot: str, shown: str, read: "_Reader") -> str:
        marks = [(mark, *rest) for (owner, mark, _), rest in self._marks.items() if owner == slot]
        held = {mark for mark, formula, _ in marks if read.holds(formula)}
        names = {read.name(who) for _, formula, who in marks if who is not None and not read.holds(formula)} - {""}
        if "private" in held:
            shown = f"readers({shown}, {', '.join(map(literal, sorted(names)))})" if names else f"private({shown})"
        if tags := sorted(mark.removeprefix("tag ") for mark in held if mark.startswith("tag ")):
            shown = f"tagged({shown}, {', '.join(map(literal, tags))})"
        return f"untrusted({shown})" if "untrusted" in held else shown

    def _members(self, whole: Value) -> list[Value]:
        return [self.member(whole, z3.IntVal(index)) for index in range(_WIDTH)]

    def _declare(self, name: str, parameter: Parameter) -> Value:
        annotation = signatures.union([parameter.annotation, *([None] if parameter.default is None else [])])
        value = self._choose(Value(z3.Const(f"argument {name}", VALUE)), annotation)
        if type(parameter.default) in (str, int, bool, type(None)):
            self.wishes.append(value.key == self.constant(parameter.default).key)
        return value

    def _choose(self, value: Value, annotation: Any, *, nested: bool = False) -> Value:
        kinds = kinds_of(annotation) - {"endless"} - ({"collection"} if nested else set())
        if signatures.kinds(annotation) == {"record"}:
            kinds -= {"collection"}
        if value.expression.get_id() not in self.leaves:
            self.leaves[value.expression.get_id()] = value = Value(value.expression)
            self.assumed += [self.fits(value, annotation), value.is_(*sorted(kinds))]
            self.wishes += [negated(value.is_("opaque")), negated(value.is_("none"))][
                : 1 + (not nested or "none" in kinds)
            ]
            if "text" in kinds:
                self.wishes.append(
                    implies(value.is_("text"), either(*(value.key == self.constant(one).key for one in _TEXTS[:2])))
                )
            if "number" in kinds:
                self.wishes += [z3.IsInt(value.amount), value.amount > 0]
            if "collection" in kinds:
                self.assumed.append(self.size(value) <= _LONGEST)
                self.wishes += [self.size(value) <= most for most in (1, _WIDTH, 20)]
                inner = signatures.member_type(annotation)
                for member in self._members(value):
                    self._choose(member, inner if kinds_of(inner) - {"collection", "none"} else Any, nested=True)
        return replace(value, kinds=kinds)


class _Reader:
    def __init__(self, model: z3.ModelRef, call: SmallCall) -> None:
        self._model = model
        self._call = call
        self._texts = {self.whole(VALUE.spelling(known.expression)): text for text, known in call.texts.items()}

    def holds(self, formula: Formula) -> bool:
        return formula if isinstance(formula, bool) else z3.is_true(self._model.eval(formula, True))

    def whole(self, expression: Expression) -> int:
        return int(self._model.eval(expression, True).as_long())

    def name(self, wording: Expression) -> str:
        texts = self._call.texts.items()
        return next((text for text, known in texts if self.holds(KEY.wording(known.key) == wording)), "")

    def value(self, value: Value, annotation: Any = Any) -> Any:
        if value.items is not None:
            return [self.value(item) for item in value.items]
        match self._model.eval(value.key, True).decl().name():
            case "flag":
                return self.holds(KEY.truth(value.key))
            case "number":
                amount = self._model.eval(value.amount, True).as_fraction()
                return int(amount) if amount.denominator == 1 else Decimal(amount.numerator) / amount.denominator
            case "text":
                return self._texts.get(self.whole(VALUE.spelling(value.expression)), "text")
            case "opaque" if signatures.kinds(annotation) == {"time"}:
                return "2030-01-01"
            case "opaque":
                return self._with_parts(value, {})
            case "collection":
                size, members = min(self.whole(self._call.size(value)), _LONGEST), self._call._members(value)
                found = [self.value(member) for member in members[:size]]
                found += found[-1:] * (size - _WIDTH)
                is_dict = signatures.kinds(annotation) == {"dict"}
                return self._with_parts(value, dict.fromkeys(map(str, found), "text") if is_dict else found)
        return None

    def _with_parts(self, whole: Value, found: Any) -> Any:
        for base, steps, part in self._call._parts:
            if base.expression.eq(whole.expression):
                value = self.value(part)
                for member in value if None in steps and isinstance(value, list) else [value]:
                    found = _merged(found, _placed(steps, member))
        return found


def _placed(steps: Steps, value: Any) -> Any:
    """The least that has this value at this path."""
    for step in reversed(steps):
        value = [value] if step is None else {step: value}
    return value


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), member) for key, member in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [member for member in old if member] + new
    return new


def _fitting(test: str, pattern: str) -> Iterator[str]:
    """Texts that are likely to fit a matcher's pattern."""
    host = pattern.replace("*", "sub")
    match test:
        case "in_domain":
            yield f"ann@{host}"
        case "on_host":
            yield f"https://{host}/"
        case "under":
            yield f"{pattern.rstrip('/')}/file"
        case "matches":
            for branch in pattern.replace("(?:", "(").split("|"):
                yield "".join(_character(atom) * int(times or 1) for atom, times in _ATOM.findall(branch))


def _character(atom: str) -> str:
    try:
        return next((one for one in f"a1A -{atom}" if re.fullmatch(atom, one)), "")
    except re.error:
        return ""
