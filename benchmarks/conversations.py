"""What a turn costs early and late in a conversation. The planner is scripted.

Run it with `python benchmarks/conversations.py`. Each figure is the median processor time of 15 turns. The early turns
are those of a second conversation in the same store, taken alternately with the late ones.
"""

import sys
from collections.abc import Callable
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

from bactrian import Agent, Policy
from bactrian.testing import ScriptedPlanner

EARLY, SAMPLE = 10, 15
OPENING = "total = 0\nlarge = [str(n) * 20 for n in range(20_000)]"
SHAPES: dict[str, Callable[[int], str]] = {
    "one counter": lambda turn: "total += look()",
    "a new name each turn": lambda turn: f"value_{turn} = look() + total",
    "an effect each turn": lambda turn: f"total += 1\nnote({turn})",
}


def look() -> int:
    return 1


def note(number: int) -> None:
    pass


def measure(store: str | None, plan: Callable[[int], str], late: int) -> tuple[float, float]:
    """Every conversation also carries one large variable along."""
    before = [
        (name, turn) for name, length in (("late", late), ("early", EARLY)) for turn in range(length - SAMPLE // 2)
    ]
    timed = [
        (name, length - SAMPLE // 2 + step)
        for step in range(SAMPLE)
        for name, length in (("late", late), ("early", EARLY))
    ]
    planner = ScriptedPlanner(*(plan(turn) if turn else OPENING for _, turn in before + timed))
    policy = Policy.parse("read look\nallow note")
    agent = Agent(tools=[look, note], policy=policy, planner=planner, store=store, cache_plans=False)
    seconds: dict[str, list[float]] = {"early": [], "late": []}
    for name, turn in before + timed:
        started = process_time()
        run = agent.run(f"Turn {turn}", conversation=name)
        seconds[name].append(process_time() - started)
        assert run.status == "completed", run.error
    return median(seconds["early"][-SAMPLE:]), median(seconds["late"][-SAMPLE:])


def main(late: int) -> None:
    print(f"| Store | Plans | Turn {EARLY} | Turn {late:,} | Ratio |\n|---|---|---|---|---|")
    for kind in ("memory", "SQLite"):
        for shape, plan in SHAPES.items():
            with TemporaryDirectory() as folder:
                first, last = measure(None if kind == "memory" else f"sqlite:///{folder}/runs.db", plan, late)
            print(f"| {kind} | {shape} | {first * 1000:.1f} ms | {last * 1000:.1f} ms | {last / first:.2f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000)
