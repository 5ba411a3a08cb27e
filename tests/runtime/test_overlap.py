"""Reads and extractions overlap, and a run gives what it would give in order."""

import random
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bactrian import Agent, Limits, Policy
from bactrian.testing import ScriptedQuarantine
from tests.profiles import scaled

POLICY = Policy.parse("""
source page: untrusted, public
source note: trusted, private
source shelf: trusted, public
source ids[*]: trusted
read page, note, shelf, ids
allow put
allow post when public(value) else ask
allow act when trusted(value, context) or value in returned(ids[*])
""")


@pytest.mark.parametrize(
    "plan",
    [
        "a = page(1)\nb = extract('What?', 'text')\nc = page(3)\nprint(a, b, c)",
        "print([page(n) for n in range(3)])",
        "print({n: extract('What?', str(n)) for n in range(3)})",
        "print([(n, {'text': page(n)}) for n in range(3)])",
        "found = []\nfor n in range(6):\n    if n % 2:\n        text = page(n)\n        found.append(text)\nprint(found)",
        "found = {}\nfor n in range(3):\n    found[n] = page(n)\nprint(found)",
        "print([extract('What?', shelf()) for n in range(3)])",
        "def fetch(n):\n    return page(n)\nprint([fetch(n) for n in range(3)])",
        "found = []\nfor word in shelf():\n    found.append(extract('What?', word))\nprint(found)",
    ],
)
def test_independent_calls_are_under_way_together(plan):
    """Each call waits for the two others, so in turn the run could only fail."""
    meeting = threading.Barrier(3, timeout=20)

    def page(n: int) -> str:
        return str(meeting.wait())

    def shelf() -> list[str]:
        return ["a", "b", "c"]

    quarantine = ScriptedQuarantine(lambda text, schema: page(0))
    run = Agent(tools=[page, shelf], policy=Policy.parse("read page, shelf"), quarantine=quarantine).execute(plan)
    assert (run.status, run.error) == ("completed", None)


def test_no_more_calls_overlap_than_the_limit_allows():
    meeting, room = threading.Barrier(2, timeout=20), threading.BoundedSemaphore(2)

    def page(n: int) -> int:
        assert room.acquire(blocking=False)
        meeting.wait()
        room.release()
        return n

    agent = Agent(tools=[page], policy=Policy.parse("read page"), limits=Limits(concurrency=2))
    assert agent.execute("print([page(n) for n in range(6)])").output == "[0, 1, 2, 3, 4, 5]\n"


VALUES = ["page($k)", "note($k)", "shelf()", "ids()", "extract('What?', str($v))", "$v", "$k", "helper($v)"]
VALUES += ["[$e, $e]", "($e, $k)", "{'k': $e}", "($e if $v else $e)", "[$e for n in range(2)]", "{n: $e for n in 'ab'}"]
VALUES += ["len(items)", "items[-1:]", "table.get('a')", "list(table.values())", "f'{$v}'", "alias[:1]"]
STATEMENTS = ["$v = $e", "$v = $e", "items.append($e)", "alias.append($e)", "table[$key] = $e", "print($e)", "$e"]
STATEMENTS += ["put($e)", "post($e)", "act($e)", "if $v: $s", "if len(str($e)) % 2: $s", "for n in range(2): $s"]
STATEMENTS += ["for n in page(1): $s", "try: $s\nexcept KeyError: $s", "$v, $v = $e, $e", "items.reverse()", "1 // $k"]


def program(chance):
    def fill(text, depth):
        while "$" in text:
            choices = {
                "$key": lambda: repr(chance.choice("abc")),
                "$k": lambda: str(chance.choice([0, *range(1, 14)])),
                "$v": lambda: chance.choice("xyz"),
                "$e": lambda: fill(chance.choice(VALUES if depth else VALUES[:7]), max(depth - 1, 0)),
                "$s": lambda: fill(chance.choice(STATEMENTS[:10]), 1),
            }
            hole = next(hole for hole in choices if hole in text)
            text = text.replace(hole, choices[hole](), 1)
        return text

    start = (
        "x = y = z = 1\nalias = items = []\ntable = {}\ndef helper(given):\n    got = page(2)\n    return [given, got]"
    )
    body = [fill(chance.choice(STATEMENTS), 2) for _ in range(chance.randint(3, 9))]
    return "\n".join([start, *body, "print(x, y, z, items, table)"])


def played(plan, concurrency, *, pausing=False):
    effects, stored = [], ["empty"]

    def page(n: int) -> str:
        if n >= 12:
            raise KeyError("gone")
        return "ab"[: n % 3]

    def note(n: int) -> list[int]:
        return [n]

    def shelf() -> str:
        return stored[0]

    def ids() -> list[int]:
        return [1, 2]

    def put(value: object) -> None:
        stored[0] = repr(value)[:20]
        effects.append(("put", value))

    def post(value: object) -> None:
        effects.append(("post", value))

    def act(value: object) -> None:
        effects.append(("act", value))

    agent = Agent(
        tools=[page, note, shelf, ids, put, post, act],
        policy=POLICY,
        quarantine=ScriptedQuarantine(lambda text, schema: text[-9:]),
        approver=None if pausing else lambda request: True,
        limits=Limits(concurrency=concurrency),
        preflight=False,
    )
    run = agent.execute(plan)
    while run.status == "paused":
        run = agent.resume(run.id, {run.pending[0].id: True})
    verdicts = [(call.tool, call.decision.verdict) for call in run.calls if call.tool in ("put", "post", "act")]
    labels = [repr(label) for label in (run.label, *(label for _, label in run.pieces))]
    return run.status, run.output, run.error and (run.error.message, run.error.line), effects, verdicts, labels


@settings(max_examples=scaled(100, 5_000))
@given(st.integers(0, 2**64))
def test_output_effects_labels_and_errors_are_those_of_running_in_order_also_on_replay(seed):
    plan = program(random.Random(seed))
    in_order = played(plan, 1)
    assert in_order[0] != "rejected", plan
    assert played(plan, 3) == in_order, plan
    assert played(plan, 8, pausing=True) == in_order, plan


def test_a_large_container_is_not_copied_for_every_read():
    def page(number: int) -> str:
        return "text"

    plan = "seen, pages = set(range(50_000)), []\nfor n in range(200):\n    seen.add(-n)\n    pages.append(page(n))"
    agent = Agent(tools=[page], policy=Policy.parse("read page"), limits=Limits(steps=2_000_000))
    assert agent.execute(plan).status == "completed"
