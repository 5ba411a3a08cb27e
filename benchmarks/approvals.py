"""The processor time of a whole run, by the number of approvals in it and by how they are given."""

import asyncio
import sys
import tempfile
from time import process_time
from typing import Any

from bactrian import Agent, Policy, Run


def pay(cents: int) -> None: ...


async def approve_all(agent: Agent, run: Run) -> Run:
    while run.pending:
        run = await agent.aresume(run.id, {request.id: True for request in run.pending})
    return run


def cost(approvals: int, *, asynchronous: bool = False, replayed: bool = False, **options: Any) -> float:
    agent, other = (Agent(tools=[pay], policy=Policy.parse("ask pay"), **options) for _ in range(2))
    started = process_time()
    run = agent.execute(f"for cents in range({approvals}):\n    pay(cents)")
    if asynchronous:
        run = asyncio.run(approve_all(agent, run))
    while run.pending:
        if replayed:  # A run stays in memory only for the agent that paused it.
            agent, other = other, agent
        run = agent.resume(run.id, {request.id: True for request in run.pending})
    assert (run.status, len(run.calls)) == ("completed", approvals)
    return process_time() - started


def main(sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ways: dict[str, dict[str, Any]] = {
            "approver": {"approver": lambda request: True},
            "one batch": {"batch_approvals": True},
            "a resume each": {},
            "an aresume each": {"asynchronous": True},
            "a replay each": {"replayed": True},
        }
        for way, options in ways.items():
            for name, store in (("memory", None), ("SQLite", f"sqlite:///{folder}/runs.db")):
                if store is None and "replayed" in options:
                    continue
                cost(2, store=store, **options)
                for size in sizes:
                    few, many = (cost(count, store=store, **options) for count in (size, 10 * size))
                    print(f"{way}, {name}: {size} in {few:.3f} s, {10 * size} in {many:.3f} s, {many / few:.0f} times")


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [10])
