"""Promise 3, on generated programs; and proof that this test can fail, by planting label bugs."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.interpreter.flow_programs import flow_program
from tests.interpreter.planted_bugs import BUGS, planted
from tests.interpreter.two_worlds import WORLDS, leak
from tests.profiles import scaled

PROGRAMS_PER_EXAMPLE = 10


def first_leak(seed, programs, tally=None):
    chance = random.Random(seed)
    leaks = (leak(flow_program(chance), chance.sample(WORLDS, 2), tally) for _ in range(programs))
    return next(filter(None, leaks), None)


def test_public_observations_never_depend_on_a_secret():
    tally = Counter()

    @settings(max_examples=scaled(30, 10_000))
    @given(st.integers(0, 2**64))
    def holds(seed):
        assert first_leak(seed, PROGRAMS_PER_EXAMPLE, tally) is None

    holds()
    print(dict(tally))
    assert tally["finished"] > 0.8 * tally["programs"]
    assert tally["differing"] > 0.2 * tally["programs"]


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    with planted(bug):
        assert first_leak(1, 6_000) is not None
