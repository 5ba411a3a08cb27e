"""The quick paths change nothing: not a value, not a label, not an error."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bactrian import Limits
from bactrian.interpreter import shortcuts
from bactrian.interpreter.plan import Environment, load_plan, run_plan
from tests.interpreter.flow_programs import flow_program
from tests.interpreter.two_worlds import TOOLS, WORLDS, World, leak
from tests.profiles import scaled

TEXT = """
word = ["Ann Lee", "bob"][secret(0) % 2]
row = {"to": " Cy ", "body": word}
counts = {}
for part in word.split() + ["ann"]:
    counts[part] = counts.get(part, 0) + len(part)
for part in word.split():
    fresh, kept = [], [[], counts][len(counts) > 9]
    if "n" in part:
        fresh.append(1)
    if "n" in part:
        kept.clear()
    observe(900, fresh)
observe(901, row["to"].strip())
observe(902, "nn" in row["body"].lower())
observe(903, (len(counts), len(row), row.get("to"), counts.get("bob", 1)))
"""


def observed(source, quick, monkeypatch):
    monkeypatch.setattr(shortcuts, "ENABLED", quick)
    world = World(*WORLDS[1])
    outcome = run_plan(load_plan(source, Environment(TOOLS)), world, Limits(steps=300_000, depth=40))
    return world.seen, world.public, type(outcome.error)


def test_a_plan_does_the_same_without_them(monkeypatch):
    @settings(max_examples=scaled(60, 5_000))
    @given(st.integers(0, 2**64))
    def same(seed):
        source = TEXT + flow_program(random.Random(seed))
        assert observed(source, True, monkeypatch) == observed(source, False, monkeypatch)

    same()


@pytest.mark.parametrize(
    ("fitting", "use"),
    [
        ("1", "x + 1"),
        ("1", "x + x"),
        ("1", "x < 2"),
        ("1", "x += 1"),
        ("'a'", "'a' in x"),
        ("'a'", "x.lower()"),
        ("'a'", "len(x)"),
        ("[1]", "len(x)"),
        ("{'a': 1}", "x['a']"),
        ("{'a': 1}", "x.get('a')"),
        ("{'a': 1}", "x['b'] = 2"),
    ],
)
def test_inside_try_an_operation_that_succeeds_could_have_failed(fitting, use):
    attempt = f"try:\n    {use}\n    ok = True\nexcept Exception:\n    ok = False"
    assert leak(f"x = [{fitting}, None][secret(0) % 2]\n{attempt}\nobserve(1, ok)") is None
