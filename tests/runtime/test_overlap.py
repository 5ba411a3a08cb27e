"""Reads and extractions overlap, and a run gives what it would give in order."""

import itertools
import random
import threading
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bactrian import Agent, Limits, Policy
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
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
        "print([extract(f'What {n}?', shelf()) for n in range(3)])",
        "def fetch(n):\n    return page(n)\nprint([fetch(n) for n in range(3)])",
        "found = []\nfor word in shelf():\n    found.append(extract('What?', word))\nprint(found)",
        "print([extract('What?', word).strip().upper() for word in shelf()])",
        "print([f'{n}: {page(n)!r:>9}' for n in range(3)])",
        "print({word: -int(extract('What?', word)) * 2 < 1 for word in shelf()})",
        "a = page(1)[:1]\nb = 'x' + page(2)\nc = page(3).split(a)\nprint(a, b, c)",
        "class Row(BaseModel):\n    n: int\nprint([Row(n=page(n)).n for n in range(3)])",
        "import re\nprint([re.sub('a', 'b', page(n)) for n in range(3)])",
        "found = []\nfor n in range(3):\n    text = page(n)\n    found.append(f'- {text.lower()}')\nprint(found)",
        "def fetch(n):\n    return page(n).strip()\nprint([len(fetch(n)) for n in range(3)])",
        "print('\\n'.join(extract('What?', word) for word in shelf()))",
        "print(', '.join(f'{n}. {extract(word).title()}' for n, word in enumerate(shelf(), 1)))",
        "print([extract(f'What {n}?', shelf()[n].upper()) for n in range(3)])",
        "print([extract('What?', shelf()[n]).strip() for n in range(3)])",
        "print([extract('What?', {'words': [shelf()[n]]}) for n in range(3)])",
        "print(sum(int(page(n)) for n in range(3)))",
        "print(sorted((page(n) for n in range(3)), key=lambda text: text.lower()))",
        "print(max((page(n) for n in range(3)), key=int))",
        "print(dict((n, page(n)) for n in range(3)))",
        *(f"print({name}(page(n) for n in range(3)))" for name in ("list", "tuple", "set", "min")),
        "import collections\nprint(collections.Counter(page(n) for n in range(3)))",
        "import statistics\nprint(statistics.mean(int(page(n)) for n in range(3)))",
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


def pages_read(plan, **options):
    read = []

    def page(n: int) -> str:
        read.append(n)
        if n == 404:
            raise KeyError("gone")
        return str(n)

    def put(value: object) -> None:
        read.append("put")

    run = Agent(tools=[page, put], policy=Policy.parse("read page\nallow put"), **options).execute(plan)
    return run, read


@pytest.mark.parametrize(
    "plan",
    [
        "any(page(n) == '1' for n in range(9))",
        "all(page(n) == '0' for n in range(9))",
        "next(page(n) for n in range(9) if n == 0 or 1 // 0), page(1)",
        "'1' in (page(n) for n in range(9))",
        "sum = any\nsum(page(n) == '1' for n in range(9))",
        "list(zip('a', (page(n) for n in range(9)))), page(1)",
        "try:\n    sum(int(page(n)) if n < 1 else page(n) for n in range(9))\nexcept TypeError:\n    pass",
    ],
)
def test_a_generator_does_not_run_ahead_of_what_may_stop_early(plan):
    run, read = pages_read(plan)
    assert (run.status, sorted(read)) == ("completed", [0, 1])


@pytest.mark.parametrize(
    ("plan", "error"),
    [
        ("a = int(page(1) + 'x')\nb = page(404)\nput(1)", "ValueError"),
        ("a = page(404).strip()\nb = int(page(1) + 'x')\nput(1)", "KeyError"),
        ("page(1).year(put(1))", "AttributeError"),
        ("page(1).year(1 // 0)", "AttributeError"),
        ("sum(page(n) for n in (1, 404))", "TypeError"),
        ("sum(page(n) if n else 1 // n for n in (1, 0))", "TypeError"),
        ("sum(page(n) if n else put(n) for n in (1, 0))", "TypeError"),
        ("'-'.join(int(page(n)) for n in (1, 404))", "KeyError"),
        ("a = page(1) + 1\ntry:\n    print(a)\nexcept TypeError:\n    put(1)", "TypeError"),
    ],
)
def test_work_that_was_put_off_fails_in_pythons_order_and_before_any_later_effect(plan, error):
    run, read = pages_read(plan)
    assert run.error.message.startswith(error)
    assert "put" not in read


def test_a_generator_gets_only_so_far_ahead_of_an_error():
    run, read = pages_read("sum(page(n) for n in range(400))")
    assert run.error.message.startswith("TypeError")
    assert len(read) <= Limits().concurrency + 1


def test_work_that_was_put_off_sees_values_and_the_clock_as_they_were():
    ticks = itertools.count(1)
    plan = """
from datetime import datetime, timezone, timedelta
items = ['a', 'b']
text = page(1).join(items)
first = datetime.now(timezone(timedelta(hours=int(page(0)))))
items.append(page(2))
print(text, first < datetime.now(timezone.utc))
"""
    run = pages_read(plan, clock=lambda: datetime(2030, 1, next(ticks), tzinfo=UTC))[0]
    assert run.output == "a1b True\n"


def test_work_that_reads_the_clock_keeps_its_turn_when_it_is_needed_first():
    ticks = itertools.count(1)
    plan = """
from datetime import datetime, timezone, timedelta
first = datetime.now(timezone(timedelta(hours=int(page(0)))))
second = datetime.now(timezone(timedelta(hours=int(page(1)))))
if second:
    print(first < second)
"""
    assert pages_read(plan, clock=lambda: datetime(2030, 1, next(ticks), tzinfo=UTC))[0].output == "True\n"


def test_a_long_chain_of_work_does_not_fill_the_stack():
    assert pages_read("x = int(page(1))\n" + "x = x + 1\n" * 400 + "print(x)")[0].output == "401\n"


@pytest.mark.parametrize("concurrency", [(1, 8), (8, 1)])
def test_a_run_that_failed_replays_whether_or_not_it_ran_past_the_failure(tmp_path, concurrency):
    """The first release waited at `int`, so its journals lack the read that follows."""
    plans = ["a = int(page(1) + 'x')\nb = page(2)\nprint(a, b)", "put(page(3))\nprint('done')"]

    def page(n: int) -> str:
        return str(n)

    def put(value: object) -> None:
        pass

    first, second = (
        Agent(
            tools=[page, put],
            policy=Policy.parse("read page\nask put"),
            planner=ScriptedPlanner(*plans),
            store=f"sqlite:///{tmp_path}/runs.db",
            limits=Limits(concurrency=each),
        )
        for each in concurrency
    )
    run = first.run("Put it.")
    assert second.resume(run.id, {run.pending[0].id: True}).output == "done\n"


VALUES = ["page($k)", "note($k)", "shelf()", "ids()", "extract('What?', str($v))", "$v", "$k", "helper($v)"]
VALUES += ["[$e, $e]", "($e, $k)", "{'k': $e}", "($e if $v else $e)", "[$e for n in range(2)]", "{n: $e for n in 'ab'}"]
VALUES += ["len(items)", "items[-1:]", "table.get('a')", "list(table.values())", "f'{$v}'", "alias[:1]"]
VALUES += [
    "str($e).upper()",
    "f'{page($k)}{$v}{note($k)}'",
    "page($k)[1]",
    "note($k) + items",
    "(note($k) + $e)",
    "$e == $v",
    "ids().count($e)",
]
VALUES += ["sum($e for n in range(2))", "'-'.join(str($e) for n in 'ab')", "list($e for n, _ in enumerate(items[:2]))"]
VALUES += ["max(($e for n in page(2)), key=lambda v: (str(v), str(x)))", "any($e for n in 'ab')", "len(note($k))"]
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
