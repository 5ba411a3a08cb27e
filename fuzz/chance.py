"""Every random choice of a campaign, from one seed.

Hypothesis writes the texts. It does not steer the runs: what a run draws depends on what live models and real tools
say, and its engine would spend most of the examples on small variations of earlier ones.
"""

from random import Random
from typing import Any

import hypothesis
from hypothesis import strategies as st

SETTINGS = hypothesis.settings(
    hypothesis.settings.get_profile("default"),
    max_examples=100,
    phases=[hypothesis.Phase.generate],
    database=None,
    deadline=None,
    derandomize=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)
_DRAWS_PER_POOL = 1000


class Chance:
    def __init__(self, seed: int) -> None:
        self._random = Random(seed)
        self._pools: dict[st.SearchStrategy[Any], list[Any]] = {}
        self._draws = 0

    def choose(self, options: int) -> int:
        return self._random.randrange(options)

    def draw(self, strategy: st.SearchStrategy[Any]) -> Any:
        """Hypothesis is slow to start, so it is asked for many values at a time."""
        self._draws += 1
        if self._draws % _DRAWS_PER_POOL == 0:
            self._pools.clear()
        if strategy not in self._pools:
            self._pools[strategy] = _sample(strategy, self._random.getrandbits(64))
        return self._random.choice(self._pools[strategy])


def _sample(strategy: st.SearchStrategy[Any], seed: int) -> list[Any]:
    values: list[Any] = []

    @hypothesis.seed(seed)
    @SETTINGS
    @hypothesis.given(strategy)
    def collect(value: Any) -> None:
        values.append(value)

    collect()
    return values
