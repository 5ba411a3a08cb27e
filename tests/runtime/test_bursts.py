"""Many asynchronous runs at once: the bound and its queue, time-outs on a busy loop, and waits that block."""

import asyncio
import threading
import time
from datetime import datetime

import pytest

from bactrian import Agent, Limits, Policy, Tool, scheduler, threads
from bactrian.journal import owners
from bactrian.quarantine import Completion
from tests.journal.bank import fork


class Parrot:
    """Scripted: the request is the plan."""

    name = "scripted planner"

    def __init__(self, moment=lambda: None):
        self.moment = moment

    def complete(self, messages, *, schema=None):
        self.moment()
        return Completion(text=messages[-1].content.split("\n")[0])


def agent_with(tool, policy="allow act", **options):
    return Agent(tools=[tool], policy=Policy.parse(policy), cache_plans=False, **{"planner": Parrot(), **options})


def play(main):
    return asyncio.run(asyncio.wait_for(main, 60))


async def burst(agent, plans):
    return [run.status for run in await asyncio.gather(*map(agent.arun, plans))]


def act() -> None:
    pass


def test_runs_beyond_the_bound_queue_in_order_without_threads():
    seen, before = [], threading.active_count()

    async def act(number: int) -> None:
        seen.append((number, threading.active_count() - before))

    assert play(burst(agent_with(act, max_runs=1), [f"act({n})" for n in range(20)])) == ["completed"] * 20
    assert [number for number, _ in seen] == list(range(20))
    assert max(threads for _, threads in seen) < 8


@pytest.mark.parametrize("bad", [0, -1, 1.5, None, "3"])
def test_the_bound_is_a_whole_number(bad):
    with pytest.raises(ValueError, match="`max_runs` must be a whole number"):
        agent_with(act, max_runs=bad)


def test_a_queued_run_that_is_cancelled_leaves_no_trace():
    began, go = asyncio.Event(), asyncio.Event()

    async def act() -> None:
        began.set()
        await go.wait()

    async def main():
        tasks = [asyncio.create_task(agent.arun("act()")) for _ in range(3)]
        await began.wait()
        tasks[1].cancel()
        await asyncio.wait([tasks[1]])
        go.set()
        return [(await tasks[n]).status for n in (0, 2)]

    agent = agent_with(act, max_runs=1)
    assert (play(main()), len(agent._setup.store.runs())) == (["completed"] * 2, 2)


@pytest.mark.parametrize("place", ["async tool", "plain tool", "approver"])
def test_a_run_started_by_a_run_needs_no_place(place):
    async def inner(request=None) -> bool:
        return (await agent.arun("print(1)")).output == "1\n"

    async def awaiting() -> bool:
        return await inner()

    def blocking() -> bool:
        return asyncio.run(inner())

    tool = Tool(blocking if place == "plain tool" else awaiting, name="act")
    agent = agent_with(tool, "ask act" if place == "approver" else "allow act", approver=inner, max_runs=1)
    assert play(agent.arun("print(act())")).output == "True\n"


@pytest.mark.parametrize("place", ["tool", "planner", "approver", "review", "on_event"])
def test_a_run_that_waits_lets_others_compute(place, monkeypatch):
    monkeypatch.setattr(scheduler, "_SHORTEST_STAY", 30)
    everyone = threading.Barrier(6, timeout=20)

    def meet(argument=None):
        return everyone.wait() >= 0

    def act() -> None:
        place == "tool" and meet()

    options = {"tool": {}, "planner": {"planner": Parrot(meet)}}.get(place, {place: meet})
    agent = agent_with(act, "ask act" if place == "approver" else "allow act", **options)
    assert (play(burst(agent, ["act()"] * 6)), everyone.broken) == (["completed"] * 6, False)


def test_runs_that_block_where_nobody_expects_it_hold_nobody_up():
    everyone = threading.Barrier(4, timeout=20)
    agent = agent_with(act, clock=lambda: (everyone.wait(), datetime.now())[1])
    assert play(burst(agent, ["act()"] * 4)) == ["completed"] * 4


def test_the_time_in_line_counts_against_no_limit(monkeypatch):
    take_floor = scheduler._Scheduler.take_floor

    def after_an_hour(self, job):
        take_floor(self, job)
        job.seconds_in_line += 3600
        skipped.append(3600)

    skipped = []
    monkeypatch.setattr(scheduler._Scheduler, "take_floor", after_an_hour)
    monkeypatch.setattr("bactrian.state.budget.time", type("Time", (), {"monotonic": lambda: sum(skipped)}))
    run = play(agent_with(act).arun("act(); act()"))
    assert (run.status, run.usage.seconds, len(skipped) > 2) == ("completed", 0, True)


def test_loops_and_forks_share_an_agent():
    agent = agent_with(act, max_runs=1)
    loops = [threads.in_thread(lambda: play(burst(agent, ["act()"] * 3))) for _ in range(3)]
    in_child = fork(lambda: play(burst(agent, ["act()"] * 3)))
    assert [*(loop.result() for loop in loops), in_child()] == [["completed"] * 3] * 4


@pytest.fixture(params=["async", "plain"])
def late(request, monkeypatch):
    """Makes a tool whose calls begin only after `late.hold` has returned, as on a busy loop."""

    async def awaiting() -> None:
        make.calls += 1

    def blocking() -> None:
        make.calls += 1

    def make(timeout):
        return Tool(awaiting if request.param == "async" else blocking, name="act", timeout=timeout)

    def begin_late(work):
        return threads.in_thread(lambda: (make.hold(), work())[1])

    def start_late(awaitable):
        threads._own_loop().call_soon_threadsafe(make.hold)
        return threads.start(awaitable)

    make.calls = 0
    monkeypatch.setattr("bactrian.gate.execution.start", start_late)
    monkeypatch.setattr("bactrian.gate.execution.in_thread", begin_late)
    return make


def test_a_time_out_starts_when_the_call_does(late):
    late.hold = lambda: time.sleep(0.3)
    run = agent_with(late(0.2)).execute("act()")
    assert (run.status, late.calls) == ("completed", 1)


@pytest.mark.parametrize("status", ["failed", "exhausted"])
def test_an_effect_that_never_began_is_not_in_doubt_and_never_begins(late, status):
    over = threading.Event()

    def hold():
        status == "failed" and agent.cancel(agent._setup.store.runs()[0].id)
        over.wait(20)

    late.hold = hold
    agent = agent_with(late(20), limits=Limits(seconds=20 if status == "failed" else 0.2))
    run = agent.execute("try:\n    act()\nexcept Exception:\n    print('caught')")
    over.set()
    threads.resolved(asyncio.sleep(0.02))
    for each in (run, agent.resume(run.id)):
        assert (each.status, each.output, [call.outcome for call in each.calls]) == (status, "", ["failed"])
    assert late.calls == 0


def test_a_wait_does_not_poll(monkeypatch):
    async def act() -> None:
        await asyncio.sleep(0.25)

    waits, wait_or = [], threads.Flag.wait_or
    monkeypatch.setattr(threads.Flag, "wait_or", lambda *given: waits.append(wait_or(*given)))
    assert (agent_with(act).execute("act()").status, len(waits)) == ("completed", 1)


@pytest.mark.parametrize("source", ["this process", "the store"])
def test_a_cancellation_ends_a_wait(source, tmp_path, monkeypatch):
    async def act() -> None:
        store = agent._setup.store
        (agent if source == "this process" else store).cancel(store.runs()[0].id)
        await asyncio.sleep(60)

    if source == "the store":
        monkeypatch.setattr(owners, "LEASE_SECONDS", 1.0)
    agent = agent_with(Tool(act, timeout=30), store=f"sqlite:///{tmp_path}/runs.db")
    run = agent.execute("act()")
    assert (run.error.message, run.calls[0].outcome) == ("the run was cancelled", "in doubt")
