"""The encoding against the real rulebook, on generated policies and calls."""

from random import Random

import pytest

from bactrian.policies import Policy
from bactrian.policies.policy import fitting_binding
from bactrian.policies.rulebook import Rulebook
from bactrian.policies.tooling.analysis import encoding
from bactrian.policies.tooling.analysis.proofs import is_broken_by, prove_policy
from bactrian.policies.tooling.cases import run_policy_tests
from tests.policies.test_laws import FAILING_TESTS, LABEL_TESTS, OTHER_TESTS, SEND, calls, condition, rules

FACTS = {"friends": lambda: ["a@x.test"], "broken": lambda: 1 / 0}
EDGES = [
    "size >= 3",
    "size < 3",
    "size != 3",
    "size == none",
    'text == "A@x.test"',
    'text in ["a@x.test", ""]',
    "all(public(one) for one in to)",
    'any(tagged(one, "pii") for one in [to, text])',
    "any(one == text or broken() for one in to)",
    "all(any(one == other for other in friends()) for one in to)",
]


def policy(lines):
    return Policy.parse("\n".join(["role boss", *lines]), facts=FACTS)


def with_invariants(random):
    """Few tests to each policy, so that its rules and invariants have something to do with each other."""
    tests = random.sample(LABEL_TESTS + OTHER_TESTS + FAILING_TESTS + EDGES * 2, 3)
    lines = [*rules(random)[:1], f"allow send when {condition(random, tests)}" + random.choice(["", " else ask"])]
    lines.append(f"{random.choice(['ask', 'deny'])} send when {condition(random, tests, 1)}")
    for _ in range(4):
        head = "never send" + random.choice(["", " unasked"]) + random.choice(["", "", " for boss"])
        lines.append(f"{head} when {random.choice(['', 'not '])}{condition(random, tests, 1)}")
    return lines


def check(seed):
    random = Random(seed)
    lines = with_invariants(random)
    binding, proofs = fitting_binding(policy(lines), [SEND]), prove_policy(policy(lines), [SEND], seconds=2)
    rulebook, real = Rulebook(binding), list(calls(random, 200))
    for invariant, proof in zip(binding.invariants, proofs, strict=True):
        if proof.status == "proved":
            assert not any(is_broken_by(invariant, rulebook, *call) for call in real), (proof.text, lines)
        if proof.status == "broken":
            assert not run_policy_tests(policy([*lines, proof.objections[0].test]), [SEND]).ok
    return [proof.status for proof in proofs]


@pytest.mark.parametrize("seeds", [range(1, 3), pytest.param(range(3, 20), marks=pytest.mark.slow)])
def test_no_call_breaks_what_is_proved_and_every_example_fails_as_a_test(seeds):
    statuses = [status for seed in seeds for status in check(seed)]
    assert {"proved", "broken"} <= set(statuses)
    assert statuses.count("unknown") < len(statuses) / 5


@pytest.mark.slow
def test_a_fault_planted_in_the_encoding_is_found(monkeypatch):
    monkeypatch.setattr(encoding.Encoder, "in_role", lambda self, roles: not roles)
    with pytest.raises(AssertionError, match="never send"):
        for seed in range(40):
            check(seed)
