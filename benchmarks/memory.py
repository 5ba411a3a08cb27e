"""How far peak memory grows while a plan handles 100 values of 5 MB and keeps none: `python -m benchmarks.memory`.

Each figure comes from a new process, since a process's peak never falls.
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from bactrian import Agent, Limits, Policy, Run

LINE, LINES = "one line of a log\n", 277_778
PLANS = {
    "results": "n = 0\nfor i in range(100):\n    n += len(read_log(i))\nreport(n)",
    "arguments": f"for i in range(100):\n    write_log(str(i) + {LINE!r} * {LINES})\nreport(0)",
}


def read_log(number: int) -> str:
    return LINE * LINES


def write_log(text: str) -> None: ...


def report(length: int) -> None: ...


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def measure(store: str | None, work: str | Run) -> tuple[Run, float]:
    """Executes a plan, or approves and resumes a paused run."""
    policy = Policy.parse("read read_log\nallow write_log\nask report")
    agent = Agent(tools=[read_log, write_log, report], policy=policy, store=store, limits=Limits(compute_seconds=60))
    agent.execute("print(1)")
    before = peak_megabytes()
    run = agent.execute(work) if isinstance(work, str) else agent.resume(work.id, {work.pending[0].id: True})
    return Run(id=run.id, status=run.status, pending=run.pending), peak_megabytes() - before


def row(values: str, store: str | None, work: str | Run) -> Run:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        run, grown = process.submit(measure, store, work).result()
    how = "live" if isinstance(work, str) else "resumed"
    print(f"| {values} | {'SQLite' if store else 'none'} | {how} | {run.status} | {grown:.0f} |")
    return run


def main() -> None:
    print("| Values | Store | Run | Status | Peak memory grew by, MB |\n|---|---|---|---|---|")
    for values, plan in PLANS.items():
        with tempfile.TemporaryDirectory() as folder:
            store = f"sqlite:///{folder}/runs.db"
            row(values, store, row(values, store, plan))
        row(values, None, plan)


if __name__ == "__main__":
    main()
