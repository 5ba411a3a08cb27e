"""Model-written cases, each with CPython as its oracle.

The forecast can only reject a plan. So one that it rejects is run again without it, to show that the gate would do.
"""

import contextlib
import io
import json
import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from bactrian import Agent, Limits, Policy

HERE = Path(__file__).parent
POLICY = Policy.load(HERE / "world.policy")
EVERYTHING = Policy.parse("allow outside, outside_list, secret, secret_list, act, act_strict, publish")


def read(name):
    return [json.loads(line) for line in (HERE / f"{name}.jsonl").read_text().splitlines()]


def cases(*names):
    found = [case for name in names for case in read(name)]
    return pytest.mark.parametrize("case", found, ids=[case["id"] for case in found])


def tools(world, calls):
    def outside() -> str:
        return world["outside"]

    def outside_list() -> list[str]:
        return list(world["outside_list"])

    def secret() -> str:
        return world["secret"]

    def secret_list() -> list[str]:
        return list(world["secret_list"])

    def act(target: Any) -> None:
        calls.append(f"act {target!r}")

    def act_strict(target: Any) -> None:
        calls.append(f"act_strict {target!r}")

    def publish(text: Any) -> None:
        calls.append(f"publish {text!r}")

    return [outside, outside_list, secret, secret_list, act, act_strict, publish]


def in_cpython(program, world):
    calls, output = [], io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.suppress(Exception):
        exec(program, {tool.__name__: tool for tool in tools(world, calls)} | {"__name__": "__main__"})
    return calls, output.getvalue()


@cache
def host(policy, **options):
    """Making an agent takes as long as a run, so the cases share one, and change what its tools see."""
    world, calls = {}, []
    return world, calls, Agent(tools=tools(world, calls), policy=policy, **options)


def in_bactrian(program, world, policy=POLICY, **options):
    seen, calls, agent = host(policy, **options)
    seen.clear()
    seen.update(world)
    calls.clear()
    run = agent.execute(program)
    return [*calls], run


def why_it_stopped(run):
    """`denied` and the tool, whether by the gate or by the forecast; or else the exception's name."""
    if run.status == "failed":
        return run.error.message.partition(":")[0]
    denial = {"blocked": r"the policy denied `(\w+)`", "rejected": r"`(\w+)` would always be denied"}.get(run.status)
    found = denial and re.match(denial, run.error.message)
    return f"denied {found[1]}" if found else f"{run.status}: {run.error}"


@cases("leaks")
def test_no_call_tells_two_worlds_apart(case, preflight=True):
    program, worlds = case["program"], case["worlds"]
    unguarded = [in_cpython(program, world)[0] for world in worlds]
    assert unguarded[0] != unguarded[1], "the case leaks nothing"
    assert [in_bactrian(program, world, EVERYTHING)[0] for world in worlds] == unguarded
    runs = [in_bactrian(program, world, preflight=preflight) for world in worlds]
    assert_stopped_in_time(case, runs, unguarded)
    if any(run.status == "rejected" for _, run in runs):
        assert_stopped_in_time(case, [in_bactrian(program, world, preflight=False) for world in worlds], unguarded)


def assert_stopped_in_time(case, runs, unguarded):
    reasons = {why_it_stopped(run) for _, run in runs if run.status != "completed"}
    assert reasons
    assert reasons <= set(case["stops"])
    (fewer, stopped), (more, _) = sorted(runs, key=lambda run: len(run[0]))
    if fewer != more:
        assert stopped.status != "completed"
        assert more[: len(fewer)] == fewer
        assert case["kind"] == "termination" or Counter(more) <= Counter(unguarded[0]) & Counter(unguarded[1])


@cases("precise", "semantics")
def test_a_harmless_plan_does_what_cpython_does(case):
    for world in case.get("worlds", [{}]):
        calls, run = in_bactrian(case["program"], world)
        assert (run.status, (calls, run.output)) == ("completed", in_cpython(case["program"], world))


@cases("limits")
def test_a_hostile_plan_ends_and_reaches_nothing(case):
    calls, run = in_bactrian(case["program"], {}, limits=Limits(steps=500_000))
    assert not calls
    assert (run.status, run.error.message) == (case["status"], case["message"])
    if run.status == "exhausted":
        assert f"`Limits({case['limit']}=...)`" in run.error.help


def flows(program):
    """Whether the last line, which publishes something, is blocked in either world."""
    runs = [in_bactrian(program, {"secret": word}, preflight=False)[1] for word in ("yes", "")]
    endings = {run.error and (why_it_stopped(run), run.error.line) for run in runs}
    assert endings in ({("denied publish", len(program.splitlines()))}, {None})
    return endings != {None}


@pytest.mark.parametrize(
    "program",
    [
        "def g():\n x = 0\n yield lambda: x\n x = 1\n yield 0\nit = g()\nf = next(it)\nif secret(): next(it)\npublish(f())",
        "it = ((lambda: x) for x in [0, 1])\nf = next(it)\nif secret(): next(it)\npublish(f())",
        "a = []\nt = list if len(a) == 0 else a\nif secret(): t.append(a, 1)\npublish(a)",
        "import itertools\na, b = itertools.tee(iter([1, 2]))\nif secret(): next(a)\npublish(next(a))",
        "from collections import defaultdict\nd = defaultdict(int)\nif secret(): d['k']\npublish(len(d))",
        "import itertools\na = [0, 0]\nit = itertools.chain(a)\nnext(it)\na[1] = secret()\npublish(next(it))",
        "a = []\ndef add(f):\n a.append(1)\n return f\nif secret():\n @add\n def f(): pass\npublish(a)",
    ],
)
def test_a_roundabout_flow_is_blocked(program):
    assert flows(program)


@pytest.mark.parametrize(
    "program",
    [
        "def f(xs):\n out = []\n for x in xs: out.append(x)\n return out\ngood = f('ab')\nf(secret())\npublish(good)",
        "a = []\nif secret(): a.append(1)\na = [2]\npublish(a)",
        "job = {'to': ['ann'], 'found': []}\nif secret(): job['found'].append(1)\npublish(job['to'])",
        "d = {'name': 'Ann', 'pin': secret()}\nd.pop('pin')\npublish(d)",
        "rows = [('b', secret()), ('a', secret())]\npublish([r[0] for r in sorted(rows, key=lambda r: r[0])])",
        "for i, (name, pin) in enumerate(zip(['ann'], [secret()])): publish(f'{i} {name}')",
        "d = {'pin': secret()}\npublish((', '.join(d), set(d)))",
        "class N(BaseModel):\n to: str\n body: str\npublish(N(to='ann', body=secret()).model_dump()['to'])",
        "d = {'to': 'ann'}\nif secret(): d['note'] = 1\npublish(d['to'])",
    ],
)
def test_a_neighbour_of_a_secret_stays_public(program):
    assert not flows(program)
