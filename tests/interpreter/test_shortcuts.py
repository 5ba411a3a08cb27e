"""The quick paths change nothing: not a value, not a label, not an error."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from bactrian import Limits
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.run import Environment, load_plan, run_plan
from tests.interpreter.flow_programs import flow_program
from tests.interpreter.two_worlds import TOOLS, WORLDS, World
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
    monkeypatch.setattr(fast_paths, "ENABLED", quick)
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
