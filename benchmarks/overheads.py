"""Overlap, the cost of a decision, and start-up."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bactrian import Agent, Limits, Policy
from bactrian.grammar import parse_plan
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN
from bactrian.policies import Call, History, Parameter, ToolSignature
from bactrian.policies.policy import bind_policy
from bactrian.testing import ScriptedQuarantine

WORKLOADS = Path(__file__).with_name("workloads")
RULES = """
allow {tool} when trusted(to) and can_read(to, body) else ask
deny {tool} when tagged(args, "pii")
"""


def best(work: Callable[[], object], number: int, repeat: int = 7) -> float:
    return min(timeit.repeat(work, number=number, repeat=repeat)) / number


def overlap() -> None:
    def seconds(limits: Limits) -> float:
        slow = ScriptedQuarantine(lambda text, schema: time.sleep(0.2) or "answer")
        agent = Agent(tools=[], policy=Policy.parse(""), quarantine=slow, limits=limits)
        plan = "print(len([extract('Summarise.', str(n)) for n in range(16)]))"
        assert agent.execute(plan).output == "16\n"
        return best(lambda: agent.execute(plan), 1, 2)

    in_turn, together = seconds(Limits(concurrency=1)), seconds(Limits())
    print(f"16 extractions of 200 ms: {in_turn:.2f} s in turn, {together:.2f} s overlapped")


def decision() -> None:
    everyday = (WORKLOADS / "everyday.plan").read_text()
    parsing = best(lambda: parse_plan(everyday), 50)
    call = Call(tool="tool0", arguments={"to": Argument("bob@corp.example", CLEAN), "body": Argument("hi", CLEAN)})
    for count in (1, 100):
        names = [f"tool{number}" for number in range(count)]
        policy = Policy.parse("".join(RULES.format(tool=name) for name in names))
        rulebook = bind_policy(
            policy, (ToolSignature(name, {"to": Parameter(str), "body": Parameter(str)}) for name in names)
        )
        decide = partial(rulebook.decide, call, History())
        assert decide().verdict == "allow"
        seconds = best(decide, 2000)
        print(f"a decision under {2 * count} rules: {1e6 * seconds:.0f} µs, 1/{parsing / seconds:.0f} of a parse")


def start_up() -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"XDG_DATA_HOME": folder}
        execute = [str(Path(sys.executable).with_name("bactrian")), "exec", "-"]
        tools, policy = Path(folder, "tools.py"), Path(folder, "tools.policy")
        tools.write_text('def page(lines: int) -> str:\n    """A web page."""\n    return "item\\n" * lines\n')
        policy.write_text("source page: untrusted, private\nread page\n")
        with_tools = [*execute, "--tools", str(tools), "--policy", str(policy)]

        def seconds(command: list[str], plan: str = "") -> float:
            return best(
                lambda: subprocess.run(
                    command, input=plan, text=True, check=True, capture_output=True, env=environment
                ),
                1,
                12,
            )

        floor = seconds([sys.executable, "-c", "import lark; from pydantic import BaseModel"])
        print(f"importing lark and pydantic: {1000 * floor:.0f} ms")
        for command, plan in ((execute, "print(1)"), (with_tools, "print(len(page(1)))")):
            taken = seconds(command, plan)
            print(f"`bactrian exec` of `{plan}`: {1000 * taken:.0f} ms, {taken / floor:.1f} times that")


if __name__ == "__main__":
    overlap()
    decision()
    start_up()
