"""Promise 3, on generated programs; and proof that this test can fail.

A long run is made of shards, which `pytest --hypothesis-profile=long` spreads over its processes.
"""

from collections import Counter

import pytest

from bactrian.interpreter import labels
from bactrian.interpreter.labels import Label
from tests.interpreter.flow_programs import for_trials
from tests.interpreter.two_worlds import leak
from tests.interpreter.worlds import Run, covers
from tests.profiles import scaled

PROGRAMS = scaled(400, 1_000)
_combine = labels._combine


def check(trial, tally=None):
    found = leak(trial.program, (1,), base=trial.base, overlap=trial.overlap, tally=tally)
    assert found is None, found


@pytest.mark.parametrize("shard", range(scaled(1, 100)))
def test_whatever_differs_carries_the_label_of_what_was_varied(shard):
    tally = Counter()
    for_trials(lambda trial: check(trial, tally), PROGRAMS, shard)
    assert tally["finished"] > 0.8 * tally["programs"]
    assert tally["differing"] > 0.3 * tally["programs"]


def without(component):
    """A join that takes this component from its first argument alone."""

    def combine(first, second):
        joined = _combine(first, second)
        kept = {name: getattr(joined, name) for name in ("origins", "readers", "tags")}
        return Label(**kept | {component: getattr(first, component)})

    return combine


BROKEN_JOINS = {
    "only the first": lambda first, second: first,
    "only the second": lambda first, second: second,
    **{f"without the second's {name}": without(name) for name in ("origins", "readers", "tags")},
}


@pytest.mark.parametrize("name", BROKEN_JOINS)
def test_a_broken_join_is_noticed(name, monkeypatch):
    monkeypatch.setattr(labels, "_combine", BROKEN_JOINS[name])
    with pytest.raises(AssertionError, match=r"but is labelled|without `"):
        for_trials(check, PROGRAMS, shrink=False)


@pytest.mark.slow
def test_a_failure_shrinks_to_a_few_lines():
    tried = []

    def never_prints_a_secret(trial):
        tried.append(trial.program)
        assert not covers(Run(trial.program, trial.base).ending.parts["output"].label, "secret")

    with pytest.raises(AssertionError):
        for_trials(never_prints_a_secret, PROGRAMS)
    assert len(tried[-1].splitlines()) <= 10, tried[-1]
