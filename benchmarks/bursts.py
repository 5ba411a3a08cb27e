"""Many `arun`s at once: whether all complete, how long the host's loop stalls, and what waiting costs.

A busy machine makes stalls longer. So beside the longest on the clock are two figures in processor time: the most that
this process used between two ticks of the loop, and its longest garbage collection, which stops every thread.

The planner is scripted. Usage: python benchmarks/bursts.py [RUNS [POSTGRESQL_URL]]
"""

import asyncio
import gc
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from bactrian import Agent, Policy, Tool
from bactrian.testing import ScriptedPlanner

EFFECT_SECONDS, TIMEOUT_SECONDS, TICK_SECONDS, WAITING_SECONDS = 0.05, 2, 0.005, 2


@dataclass
class Worst:
    stall: float = 0.0
    work: float = 0.0
    collection: float = 0.0
    threads: int = 0
    _collecting_since: float = 0.0

    def time_collection(self, phase: str, details: object) -> None:
        if phase == "start":
            self._collecting_since = time.thread_time()
        else:
            self.collection = max(self.collection, time.thread_time() - self._collecting_since)

    def __str__(self) -> str:
        return f"{self.stall * 1000:.0f} ms (work {self.work * 1000:.0f}, collection {self.collection * 1000:.0f})"


@asynccontextmanager
async def watching() -> AsyncIterator[Worst]:
    worst = Worst()

    async def tick() -> None:
        while True:
            due, used = time.monotonic() + TICK_SECONDS, time.process_time()
            await asyncio.sleep(TICK_SECONDS)
            worst.stall = max(worst.stall, time.monotonic() - due)
            worst.work = max(worst.work, time.process_time() - used)
            worst.threads = max(worst.threads, threading.active_count())

    ticking = asyncio.create_task(tick())
    await asyncio.sleep(0)
    gc.callbacks.append(worst.time_collection)
    yield worst
    gc.callbacks.remove(worst.time_collection)
    ticking.cancel()


def agent_for(function: Callable[[], Any], runs: int, timeout: float, store: str | None = None) -> Agent:
    tool, planner = Tool(function, name="act", timeout=timeout), ScriptedPlanner(*["act()"] * runs)
    return Agent(tools=[tool], policy=Policy.parse("allow act"), planner=planner, store=store, max_runs=runs)


async def asynchronous() -> None:
    await asyncio.sleep(EFFECT_SECONDS)


def plain() -> None:
    time.sleep(EFFECT_SECONDS)


async def burst(function: Callable[[], Any], count: int, store: str | None) -> None:
    agent, began = agent_for(function, count, TIMEOUT_SECONDS, store), time.monotonic()
    async with watching() as worst:
        runs = await asyncio.gather(*(agent.arun("Act") for _ in range(count)))
    completed = sum(run.status == "completed" for run in runs)
    in_doubt = sum(call.outcome == "in doubt" for run in runs for call in run.calls)
    print(
        f"| {function.__name__} | {(store or 'memory').partition(':')[0]} | {completed} | {in_doubt} "
        f"| {worst} | {worst.threads} | {time.monotonic() - began:.1f} s |"
    )


async def waiting(count: int) -> None:
    everyone, answered = asyncio.Barrier(count + 1), asyncio.Event()

    async def slow() -> None:
        await everyone.wait()
        await answered.wait()

    agent = agent_for(slow, count, 600)
    runs = asyncio.gather(*(agent.arun("Act") for _ in range(count)))
    await everyone.wait()
    used = time.process_time()
    await asyncio.sleep(WAITING_SECONDS)
    share = (time.process_time() - used) / WAITING_SECONDS
    print(f"\n{count} runs that wait for a tool take {share:.1%} of a core and {threading.active_count()} threads.")
    async with watching() as worst:
        answered.set()
        await runs
    print(f"When all are answered at once, the longest stall is {worst}.")


async def computing(count: int) -> None:
    planner = ScriptedPlanner(*["print(sum(n % 7 for n in range(30_000)))"] * count)
    agent = Agent(tools=[], policy=Policy.parse(""), planner=planner)
    async with watching() as worst:
        runs = await asyncio.gather(*(agent.arun("Compute") for _ in range(count)))
    completed = sum(run.status == "completed" for run in runs)
    print(f"Of {count} plans that only compute, {completed} complete, and the longest stall is {worst}.")


def main(count: int, *servers: str) -> None:
    print("| Tool | Store | Completed | In doubt | Longest stall | Most threads | Time |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for function in (asynchronous, plain):
        asyncio.run(burst(function, count, None))
        with tempfile.TemporaryDirectory() as folder:
            for store in (f"sqlite:///{folder}/runs.db", *servers):
                asyncio.run(burst(function, count, store))
    asyncio.run(waiting(count))
    asyncio.run(computing(40))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000, *sys.argv[2:])
