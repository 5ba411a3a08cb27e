"""Times the workloads in Bactrian, CPython, smolagents and Monty, and checks that their results agree.

python benchmarks/interpreters.py [WORKLOAD ...]
"""

import itertools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from pydantic_monty import Monty
from smolagents.local_python_executor import LocalPythonExecutor
from workloads import tools

from bactrian import Agent, Policy

WORKLOADS = Path(__file__).with_name("workloads")
TOOLS = tools.TOOLS
ROUNDS = {"everyday": 200}
USUAL_ROUNDS = 9

Runner = Callable[[str], object]


def bactrian() -> Runner:
    agent = Agent(tools=TOOLS.values(), policy=Policy.load(WORKLOADS / "workloads.policy"))
    return agent.execute


def smolagents() -> Runner:
    executor = LocalPythonExecutor(["pydantic"])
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


def monty_can_run(run: Runner, plan: str) -> bool:
    """It has few modules, and takes no pydantic model from a tool."""
    try:
        run(plan)
    except Exception:
        return False
    return True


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
        ratios = []
        for workload in sys.argv[1:] or sorted(path.stem for path in WORKLOADS.glob("*.plan")):
            plan = (WORKLOADS / f"{workload}.plan").read_text()
            able = {name: run for name, run in runners.items() if name != "Monty" or monty_can_run(run, plan)}
            best = best_times(able, plan, ROUNDS.get(workload, USUAL_ROUNDS))
            cells = " | ".join(f"{1000 * best[name]:.1f}" if name in best else "" for name in runners)
            ratios.append(best["smolagents"] / best["Bactrian"])
            print(f"| {workload} | {cells} | {ratios[-1]:.1f} |", flush=True)
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
