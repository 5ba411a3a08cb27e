"""What keeps the host's loop responsive: plans take turns, and a run leaves little to the garbage collector."""

import gc
from concurrent.futures import Future
from itertools import pairwise

import pytest

from bactrian import scheduler
from bactrian.interpreter.monitor import Monitor
from bactrian.journal.journal import Journal
from tests.runtime.test_bursts import act, agent_with, burst, play


def test_a_plan_that_computes_gives_way_to_those_in_line(monkeypatch):
    for name, value in {"_FLOOR": 1, "_TURN": 0, "_SHORTEST_STAY": 30}.items():
        monkeypatch.setattr(scheduler, name, value)
    seen = []
    take_floor = scheduler._Scheduler.take_floor

    def counted(self, job):
        seen.append(job)
        take_floor(self, job)

    monkeypatch.setattr(scheduler._Scheduler, "take_floor", counted)
    long = "print(sum(n % 7 for n in range(20_000)))"
    assert play(burst(agent_with(act), [long] * 2)) == ["completed"] * 2
    assert sum(one is not other for one, other in pairwise(seen)) > 4


@pytest.mark.parametrize("kind", [Monitor, Journal, Future])
def test_a_finished_run_is_freed_without_the_garbage_collector(kind):
    async def act() -> None:
        pass

    def count():
        return sum(type(each) is kind for each in gc.get_objects())

    agent = agent_with(act)
    gc.disable()
    try:
        before = count()
        assert [agent.run("act()").status for _ in range(5)] == ["completed"] * 5
        assert count() - before <= 2  # The loop's thread may not yet have let go of the last call.
    finally:
        gc.enable()
