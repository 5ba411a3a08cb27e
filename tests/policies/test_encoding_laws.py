"""Whatever some real call does, the solver must not rule out. Every proof of `prove`, `diff` and `flows` rests on that."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from math import inf, nan
from random import Random
from typing import Any, Literal

import pytest
import z3

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import join, join_all
from bactrian.policies import Call, History, Parameter, Policy, ToolSignature
from bactrian.policies.ledger import MemoryLedger
from bactrian.policies.policy import fitting_binding
from bactrian.policies.rulebook import Rulebook, evaluate, scope_of
from bactrian.policies.tooling.analysis import encoding, logic, unknowns
from bactrian.policies.tooling.analysis.logic import both
from bactrian.policies.tooling.analysis.solving import Search
from tests.policies.test_laws import LABELS


@dataclass
class Order:
    price: float | None


PLAIN = (str, int, float, Decimal, type(None))
TEXTS = ["", "a", "a@x.test", "Al <A@X.test>", "b@s.x.test", "/srv/a/b", "/SRV/a", "https://x.test/"]
NUMBERS = [0, 1, 1.0, 2.5, 9, -1, nan, inf, Decimal("1.00")]
LISTS = [None, [], [None], ["a"], ["a@x.test"], ["a@x.test", "a"], ["Al <A@X.test>", "b@s.x.test"], ["a", None]]
ARGUMENTS = {
    "to": (Parameter(list[str | None] | None), LISTS),
    "text": (Parameter(str, None), [None, *TEXTS]),
    "size": (Parameter(float | Decimal | None), [None, *NUMBERS]),
    "whole": (Parameter(int, "all"), [0, 1, 3, "all"]),
    "flag": (Parameter(bool | None), [None, True, False]),
    "kind": (Parameter(Literal["a", 1]), ["a", 1]),
    "day": (Parameter(date | None), [None, date(2030, 1, 1), date(2031, 1, 1)]),
    "order": (Parameter(Order | None), [None, Order(None), Order(1), Order(nan)]),
    "odd": (Parameter(Any), [*LISTS, *TEXTS[:4], *NUMBERS, True, [[]], [[1], 2], {"a": 1}, {}, date(2030, 1, 1), b"a"]),
}
TOOL = ToolSignature("act", {name: parameter for name, (parameter, _) in ARGUMENTS.items()})
# The conditions of one family speak of the same things, so that some outcomes exclude each other.
FAMILIES = [
    "size > 1; size >= 1; size == 1; size != 2.5; size == none; size in [1, 9]; size == size; size < whole; whole < 1; kind != 1",
    "odd > 1; odd == 1; odd == true; odd; odd in [1, true]; odd == size; odd == []; odd in odd; len(odd) == 0",
    'odd == "a"; odd in ["a"]; odd == text; text in odd; matches(odd, "a"); requested(odd); in_domain(odd, "x.test")',
    'text == "a@x.test"; text in ["A@x.test"]; text in to; text == user(); len(text) > 8; matches(text, "a.*"); text == kind',
    'in_domain(to, "x.test"); in_domain(to, "*.x.test"); in_domain(to, "*.test"); to in ["a@x.test"]; len(to) > 0',
    'under(text, "/srv"); under(text, "/srv/a"); under(text, "/SRV"); under(text, "a"); text == "/SRV/a"; on_host(text, to)',
    'host(text) == "x.test"; on_host(text, "x.test"); requested(host(text)); requested(text); linked(text, act); text == none',
    "trusted(to); all(trusted(x) for x in to); any(trusted(x) for x in to); any(not trusted(x) for x in [to, odd]); to == none",
    "public(text); can_read(to, text); can_read(user(), text); all(can_read(x, text) for x in to); can_read(odd, text)",
    'tagged(to, "pii"); any(tagged(x, "pii") for x in to); all(not tagged(x, "pii") for x in odd); tagged(context, "pii")',
    'any(x == "a" for x in to); all(x == "a" for x in to); any(x > 1 for x in odd); all(x == "a" or fails(x) for x in odd)',
    'total(size) > 2; total(size, within="1h") > 2; total(size, within="1d") > 2; total(size, per=user) > 2; size > 2; total(odd) > 2',
    'count() > 1; count(within="1h") > 1; count(per=user) > 1; after(act); after(act, per=conversation); total(size, per=user) >= 0',
    'day < "2030-06-01"; day == "2030-01-01"; day == odd; day >= day; order.price > 0; order.price == 1; order == none',
    "flag; flag == true; flag == none; flag in [false]; is_one(size); is_one(odd); is_one(1); size == 1; size in ones()",
    "text in returned(act); any(x == text for x in returned(act)); len(returned(act)) > 0; to in returned(act)",
]
FACTS = {"fails": lambda value: 1 / 0, "is_one": lambda value: repr(value) == "1", "ones": lambda: [1, None]}


def real_call(dice):
    arguments = {}
    for name, (_, values) in ARGUMENTS.items():
        value, outline = dice.choice(values), dice.choice(LABELS)
        members = tuple(join(outline, dice.choice(LABELS)) for _ in value) if type(value) is list else ()
        arguments[name] = Argument(value, join_all([outline, *members]), members or None)
    return Call(tool="act", arguments=arguments, context=dice.choice(LABELS))


def real_history(dice, rulebook):
    now = [0]
    history = History(user=dice.choice([None, "A@x.test"]), role=dice.choice([None, "boss", "other"]))
    history.ledger, history.requests = MemoryLedger(clock=lambda: now[0]), dice.choice([(), ["a 1 https://x.test/"]])
    for _ in range(dice.randrange(3)):
        rulebook.record(real_call(dice), history)
        label = dice.choice(LABELS)
        rulebook.label_result("act", dice.choice(TEXTS), line=0, inputs=label, world=label, history=history)
        now[0] += dice.choice([0, 7200, 200_000])
    return history


def pinned(real, call):
    """Says of the unknown call what the real one holds, as far as that is a plain value or a list of them."""
    for name, argument in real.arguments.items():
        value, unknown, marks = argument.value, call.argument(name), call.label(name)
        yield marks.untrusted == (not argument.label.trusted)
        yield marks.private == (not argument.label.public)
        if isinstance(value, PLAIN):
            yield unknown.expression == call.constant(value).expression
        elif type(value) is list and all(isinstance(member, PLAIN) for member in value):
            has = partial(logic.unknown, "has", logic.BOOL, unknown.expression)
            yield z3.ForAll(index := z3.Int("index"), has(index) == both(index >= 0, index < len(value)))
            yield unknown.is_("collection")
            for at, member in zip(map(z3.IntVal, range(len(value))), value, strict=True):
                yield both(has(at), call.member(unknown, at).expression == call.constant(member).expression)


def meets(binding, facts, real, call):
    def formula(subject, outcome):
        if subject == "verdict":
            return getattr(call.verdict(binding), outcome)
        encoded = call.condition(binding.invariants[subject].condition)
        return encoded.fails if outcome is None else encoded.gives(outcome)

    return both(*(formula(*fact) for fact in facts), *pinned(real, call.call))


def check(seed):
    dice = Random(seed)
    tests = [dice.choice(["", "not "]) + test for test in dice.sample(FAMILIES[seed % len(FAMILIES)].split("; "), 4)]
    lines = ["role boss", "source act: trusted, public", *(f"never act when {test}" for test in tests)]
    for verb, ending in (("allow", " else ask"), ("allow", ""), (dice.choice(["ask", "deny"]), "")):
        condition = f" {dice.choice(['and', 'or'])} ".join(dice.sample(tests, 2))
        lines.append(f"{verb} act {dice.choice(['', '', 'for boss'])} when {condition}{dice.choice(['', ending])}")
    binding = fitting_binding(Policy.parse("\n".join(lines), facts=FACTS), [TOOL])
    # A run keeps only what rules look back on.
    watching = [*lines, *(f"ask act when {test}" for test in tests)]
    recorder = Rulebook(fitting_binding(Policy.parse("\n".join(watching), facts=FACTS), [TOOL]))
    rulebook, seen = Rulebook(binding), {}
    for _ in range(150):
        call, history = real_call(dice), real_history(dice, recorder)
        verdict = rulebook.decide(call, history).verdict
        outcomes = (evaluate(each.condition, scope_of(call, history)) for each in binding.invariants)
        facts = [(index, None if isinstance(each, Exception) else each) for index, each in enumerate(outcomes)]
        seen.setdefault((*facts, ("verdict", verdict)), call)
        for argument in call.arguments.values():
            history.vouch(argument.value)
        assert rulebook.decide(call, history).verdict in (verdict, verdict == "ask" and "allow")
    search = Search(TOOL)
    for facts, call in seen.items():
        assert not search.excludes(partial(meets, binding, facts, call)), (lines, facts, call.arguments)


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 32), marks=pytest.mark.slow)])
def test_what_a_real_call_does_is_never_ruled_out(seeds):
    for seed in seeds:
        check(seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "owner", "name", "fault"),
    [
        (0, encoding.Encoder, "in_role", lambda self, roles: not roles),
        (0, unknowns, "_KINDS_OF", unknowns._KINDS_OF | {"number": {"number"}}),
        (0, unknowns, "_obeys", lambda default, annotation: True),
        (3, unknowns, "comparable", lambda text: text[::-1]),
        (7, unknowns.AnyCall, "member_label", lambda self, slot, index: self.label(slot)),
        (8, unknowns.AnyCall, "reader", lambda self, member: unknowns.KEY.wording(self.user.key)),
        (11, unknowns.AnyCall, "unreadable", lambda *_: False),
        (4, unknowns.AnyCall, "every", unknowns.AnyCall.some),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, family, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match="never act"):
        for seed in range(family, 200, len(FAMILIES)):
            check(seed)
