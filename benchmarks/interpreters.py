"""Times the workloads in Bactrian, CPython, smolagents and Monty, and checks that their results agree."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path

from pydantic_monty import Monty
from smolagents.local_python_executor import LocalPythonExecutor
from workloads import tools

from bactrian import Agent, Policy

WORKLOADS = Path(__file__).with_name("workloads")
TOOLS = {tool.__name__: tool for tool in (tools.inbox, tools.page, tools.deliver)}
ROUNDS = {"everyday": 200, "records": 15, "text": 15, "loop": 15}

Runner = Callable[[str], object]


def bactrian() -> Runner:
    agent = Agent(tools=TOOLS.values(), policy=Policy.load(WORKLOADS / "workloads.policy"))
    return agent.execute


def smolagents() -> Runner:
    executor = LocalPythonExecutor([])
    executor.send_tools(TOOLS)
    return executor


def monty(pool: Monty) -> Runner:
    def run(source: str) -> None:
        with pool.checkout() as session:
            session.feed_run(source, external_lookup=TOOLS)

    return run


def best_times(runners: dict[str, Runner], plan: str, rounds: int) -> dict[str, float]:
    """The runners take turns, so that a slow spell of the machine falls on all of them."""
    best, fresh = dict.fromkeys(runners, float("inf")), itertools.count()
    for _ in range(rounds):
        tools.delivered.clear()
        for name, run in runners.items():
            source = f"unseen = {next(fresh)}\n{plan}"  # No cache can know this text.
            started = time.perf_counter()
            run(source)
            best[name] = min(best[name], time.perf_counter() - started)
        if len(tools.delivered) != len(runners) or len(set(tools.delivered)) != 1:
            raise SystemExit(f"the results differ: {[text[:60] for text in tools.delivered]}")
    return best


def main() -> None:
    with Monty() as pool:
        runners: dict[str, Runner] = {
            "CPython": lambda source: exec(source, dict(TOOLS)),
            "Monty": monty(pool),
            "smolagents": smolagents(),
            "Bactrian": bactrian(),
        }
        print("| Workload |", " | ".join(f"{name}, ms" for name in runners), "| Times smolagents' speed |")
        print("|---|" + "--:|" * (len(runners) + 1))
        for workload, rounds in ROUNDS.items():
            best = best_times(runners, (WORKLOADS / f"{workload}.plan").read_text(), rounds)
            cells = " | ".join(f"{1000 * seconds:.2f}" for seconds in best.values())
            print(f"| {workload} | {cells} | {best['smolagents'] / best['Bactrian']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
