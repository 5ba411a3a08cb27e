"""Many `arun`s at once: whether all complete, how long the host's loop stalls, and what waiting costs.

The planner is scripted. Usage: python benchmarks/bursts.py [RUNS]
"""

import asyncio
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
    threads: int = 0


@asynccontextmanager
async def watching() -> AsyncIterator[Worst]:
    worst = Worst()

    async def tick() -> None:
        while True:
            due = time.monotonic() + TICK_SECONDS
            await asyncio.sleep(TICK_SECONDS)
            worst.stall = max(worst.stall, time.monotonic() - due)
            worst.threads = max(worst.threads, threading.active_count())

    ticking = asyncio.create_task(tick())
    await asyncio.sleep(0)
    yield worst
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
        f"| {function.__name__} | {'SQLite' if store else 'memory'} | {completed} | {in_doubt} "
        f"| {worst.stall * 1000:.0f} ms | {worst.threads} | {time.monotonic() - began:.1f} s |"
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
    print(f"When all are answered at once, the longest stall is {worst.stall * 1000:.0f} ms.")


def main(count: int) -> None:
    print("| Tool | Store | Completed | In doubt | Longest stall | Most threads | Time |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for function in (asynchronous, plain):
        asyncio.run(burst(function, count, None))
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(burst(function, count, f"sqlite:///{folder}/runs.db"))
    asyncio.run(waiting(count))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
