"""What ten times the data costs in time and memory, under the default limits."""

import gc
import time
import tracemalloc
from functools import cache
from pathlib import Path

from workloads import tools

from bactrian import Agent, Policy

WORKLOADS = Path(__file__).with_name("workloads")
PLAIN = """
source inbox, page: untrusted, private
read inbox, page
allow deliver
"""
OWN_READERS = """
source inbox: untrusted, public
source inbox[*]: untrusted, readers(.sender, .recipient)
read inbox, page
allow deliver
"""


@cache
def _addressed(count: int) -> list[dict[str, object]]:
    return [mail | {"recipient": f"reader{mail['id']}@example.com"} for mail in tools.inbox(count)]


def inbox(count: int) -> list[dict[str, object]]:
    return _addressed(count)


CASES = {
    "100,000 records": ("records", 100_000, PLAIN, tools.inbox),
    "100,000 records, each with its own readers": ("records", 100_000, OWN_READERS, inbox),
    "10 MB of text": ("text", 340_000, PLAIN, tools.inbox),
}


def measure(workload: str, size: int, policy: str, mail: object) -> tuple[float, int]:
    plan = (WORKLOADS / f"{workload}.plan").read_text().replace("5000", str(size))

    def run() -> float:
        agent = Agent(tools=[mail, tools.page, tools.deliver], policy=Policy.parse(policy))
        gc.collect()
        started = time.perf_counter()
        ended = agent.execute(plan)
        if ended.status != "completed":
            raise SystemExit(str(ended.error))
        return time.perf_counter() - started

    seconds = min(run() for _ in range(5))
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main() -> None:
    print("| Data | Time, s | Times that of a tenth | Peak memory, MB | Times that of a tenth |\n|---|--:|--:|--:|--:|")
    for name, (workload, size, policy, mail) in CASES.items():
        (short, small), (seconds, peak) = (measure(workload, count, policy, mail) for count in (size // 10, size))
        print(f"| {name} | {seconds:.2f} | {seconds / short:.1f} | {peak / 1e6:.0f} | {peak / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
