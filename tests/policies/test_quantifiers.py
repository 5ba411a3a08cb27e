"""`all` and `any` over labels, where a collection or a part of it has no members."""

import pytest

from bactrian.interpreter.forecast.estimates import UNKNOWN, Estimate
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, join_all
from tests.policies.office import PII, PRIVATE, UNTRUSTED, bind, verdict

WORST = join_all([PII, PRIVATE, UNTRUSTED])
EMPTY = [[], None, [[]], [None, [[], None]], {}, set(), (), [{}]]
GUARDS = [
    "allow act when all(public(x) for x in target)",
    "allow act when all(trusted(x) for x in [target])",
    'allow act when all(can_read("ann", x) for x in target)',
    "allow act when all(public(x) for x in target[*].name)",
    'allow act when all(x != "z" and public(x) for x in target)',
    "allow act when all(public(x) or count() > 5 for x in target)",
    "allow act when all(all(public(y) for y in x) for x in target)",
    'allow act when all(all(can_read(who, x) for who in ["ann"]) for x in target)',
    "allow act when not any(not public(x) for x in args)",
    'allow act  deny act when any(tagged(x, "pii") for x in target)',
    "allow act  deny act when not all(trusted(x) for x in target)",
]


@pytest.mark.parametrize("rules", GUARDS)
def test_what_has_no_members_still_has_a_label(rules):
    rulebook = bind(rules)
    for value in EMPTY:
        for label, expected in ((CLEAN, "allow"), (WORST, "deny")):
            assert verdict(rulebook, "act", target=Argument(value, label)) == expected, value
            for known in (value, UNKNOWN):
                assert expected in rulebook.foresee("act", {"target": Estimate(label, label, known)}, Estimate())


@pytest.mark.parametrize("rules", [rules for rules in GUARDS if "[*]" not in rules])
def test_an_empty_member_counts_among_full_ones(rules):
    assert verdict(rules, "act", target=Argument(["a", []], WORST, (CLEAN, WORST))) == "deny"


def test_the_context_counts_for_an_empty_list():
    assert verdict(GUARDS[0], "act", target=[], context=PRIVATE) == "deny"


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ('all(x == "a" for x in target)', "allow"),
        ('all(trusted(x) or x in ["a"] for x in target)', "allow"),
        ("all(can_read(x, args) for x in target)", "allow"),
        ("all(not trusted(x) and false for x in target)", "allow"),
        ("any(not trusted(x) for x in target)", "deny"),
    ],
)
def test_no_member_is_made_up(condition, expected):
    assert verdict(f"allow act when {condition}", "act", target=Argument([], WORST)) == expected
