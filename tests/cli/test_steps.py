"""How steps, observations and lent functions are shown. Every model reply is scripted."""

import json
from pathlib import Path

import pytest

from tests.cli.test_planning import planned
from tests.cli.test_runs import listed, start

LENDS = "def greet(body):\n    send('bob', body)\ndelegate('Greet', tools=[greet, read_note])\nread_note('after')"


@pytest.fixture
def stepping(bactrian):
    Path("notes.policy").write_text(Path("notes.policy").read_text() + "allow observe, delegate\n")


def indent(text, words):
    (line,) = [line for line in text.splitlines() if words in line]
    return len(line) - len(line.lstrip())


def live_and_stored(bactrian, *plans):
    live = planned(bactrian, "run go", *plans)[0].stderr
    return live, bactrian(f"runs show {listed(bactrian)[0]['id']}").stdout


def test_a_step_is_told_from_a_replan_and_shows_what_its_planner_saw(bactrian, stepping):
    for text in live_and_stored(bactrian, "observe(note=read_note('a'), n=2)", "[][0]", "pass"):
        assert "> note = <str>\n        > n = 2\nPlan 2  the next step, after the observation" in text
        assert "Plan 3  as the one before did not finish" in text


def test_a_sub_plans_steps_and_the_functions_lent_to_it_stand_at_one_depth(bactrian, stepping):
    plans = LENDS, "observe(note=read_note('a'))", "observe(n=1)", "greet('hi')\nfinal_answer('ok')"
    for text in live_and_stored(bactrian, *plans):
        assert {indent(text, title) for title in ("Sub-plan 1.1  ", "1.1, step 2", "1.1, step 3")} == {4}
        assert [indent(text, call) for call in ("allow send(", "name='a')", "name='after')")] == [6, 6, 2]
        assert "line 2 of plan 1, in a function that it lent" in text and text.count("that it lent") == 1
        assert "> note = '\\x1b[2J" in text and "\x1b" not in text


def test_a_resumed_run_keeps_its_depth(bactrian, stepping):
    planned(bactrian, "run go", LENDS, "observe(n=1)", "greet('yo')\nobserve(n=2)")
    run = listed(bactrian)[0]["id"]
    bactrian(f"runs approve {run}")
    result, _ = planned(bactrian, f"runs resume {run}", "final_answer('ok')")
    assert (result.exit_code, indent(result.stderr, "Sub-plan 1.1, step 3")) == (0, 4)


def test_a_long_observation_is_cut_only_as_it_happens(bactrian, stepping):
    live, stored = live_and_stored(bactrian, "observe(text='ab' * 999)", "pass")
    assert "ab" * 999 in stored and "ab" * 999 not in live and "`runs show` has all of it" in live


def test_check_says_that_the_plan_goes_on(bactrian, stepping):
    result = bactrian("check plan.py NOTES", plan="observe(note=read_note('a'))")
    assert result.exit_code == 0 and "`observe` ends this plan" in result.stdout


@pytest.mark.parametrize("plan", ["observe('sky')\nsend('bob', 'yo')", "ask_user = 1\nobserve = 2\nsend('bob', 'yo')"])
def test_a_tool_or_a_variable_named_like_a_built_in_is_not_taken_for_it(bactrian, plan):
    if plan.startswith("observe"):
        Path("notes.py").write_text(Path("notes.py").read_text() + "def observe(what: str) -> str:\n    return what\n")
        Path("notes.policy").write_text(Path("notes.policy").read_text() + "allow observe\n")
    run = start(bactrian, plan)
    bactrian(f"runs approve {run}")
    assert bactrian(f"runs resume {run} NOTES").exit_code == 0
    assert "is shown" not in bactrian(f"runs show {run}").stdout
    assert "ends this plan" not in bactrian("check plan.py NOTES").stdout


def test_a_run_with_steps_can_feed_the_fuzzer(bactrian, stepping):
    result, _ = planned(bactrian, "run go --json", "observe(note=read_note('a'))", "pass")
    assert [call["tool"] for call in json.loads(result.stdout)["calls"]] == ["read_note", "observe"]
    Path("run.json").write_text(result.stdout)
    assert bactrian("fuzz plan.py NOTES --recorded run.json --examples 2", plan="read_note('a')").exit_code == 0
