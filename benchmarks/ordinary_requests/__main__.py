"""How many ordinary requests a local model gets right, and how long each takes."""

import argparse
import statistics
import time
from collections.abc import Sequence

from bactrian import Agent, Policy, Run
from bactrian.models import local_model
from bactrian.quarantine import Model
from benchmarks.ordinary_requests.tasks import TUNED, UNSEEN, Task


def attempt(task: Task, model: Model) -> Run:
    return Agent(tools=task.world.TOOLS, policy=Policy.parse(task.world.POLICY), planner=model).run(task.request)


def score(name: str, tasks: Sequence[Task], model: Model) -> None:
    right, waits = 0, []
    for task in tasks:
        start = time.perf_counter()
        run = attempt(task, model)
        waits.append(time.perf_counter() - start)
        right += (is_met := task.is_met_by(run))
        print(f"{'right' if is_met else 'WRONG'}  {run.status:9} {waits[-1]:4.0f} s  {task.request}", flush=True)
    print(f"{name}: {right} of {len(tasks)}; median {statistics.median(waits):.0f} s, longest {max(waits):.0f} s\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="local", help="as for `--model`")
    model = local_model(parser.parse_args().model)
    score("tuned", TUNED, model)
    score("unseen", UNSEEN, model)


if __name__ == "__main__":
    main()
