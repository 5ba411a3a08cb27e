"""The quick paths change nothing: not a value, not an origin, a reader or a tag, not an error."""

import pytest

from tests.interpreter.flow_programs import for_trials
from tests.interpreter.two_worlds import quick_path_difference
from tests.profiles import scaled

PROGRAMS = scaled(150, 1_000)
TEXT = """
word = ["Ann Lee", "bob"][secret(0) % 2]
row = {"to": " Cy ", "from": mail_text(), "body": word}
counts = {}
for part in word.split() + ["ann", web_text()]:
    counts[part] = counts.get(part, 0) + len(part)
for part in word.split():
    fresh, kept = [], [[], counts][len(counts) > 9]
    if "n" in part:
        fresh.append(1)
    if "n" in part:
        kept.clear()
    observe(fresh)
observe(row["to"].strip())
observe("nn" in row["body"].lower())
observe((len(counts), len(row), row.get("to"), counts.get("bob", 1)))
"""


@pytest.mark.parametrize("variant", [0, 1])
def test_work_on_text_is_the_same_without_them(variant):
    found = quick_path_difference(TEXT, {"secret": variant})
    assert found is None, found


@pytest.mark.parametrize("shard", range(scaled(1, 10)))
def test_a_generated_program_does_the_same_without_them(shard):
    def same(trial):
        found = quick_path_difference(trial.program, trial.base)
        assert found is None, found

    for_trials(same, PROGRAMS, shard)
