"""No effect is made twice, and none is lost, when a step or a sub-plan fails. Every planner here is scripted."""

import pytest

from tests.runtime.desk import Desk, answer, outcomes

RULES = "allow delegate, observe\n"
FAIL = "\n1 / 0"
DELEGATE = "delegate('Go', tools=[send, save, delegate])"
LEND = "def pay():\n    return send('bob')\ndelegate('Go', tools=[pay])"
SEND = "send('bob')"


def sends(run):
    return [outcome for tool, outcome in outcomes(run) if tool == "send"]


@pytest.mark.parametrize(
    ("plans", "expected"),
    [
        ([DELEGATE, SEND + FAIL, SEND], ["done", "reused"]),
        ([DELEGATE, SEND + FAIL, SEND + FAIL, "observe()", SEND], ["done", "reused", "reused"]),
        ([DELEGATE, SEND + FAIL, f"{SEND}\n{SEND}"], ["done", "reused", "waiting"]),
        ([DELEGATE, SEND + FAIL, "send('bob', 'again')"], ["done", "waiting"]),
        ([LEND, "pay()" + FAIL, "pay()"], ["done", "reused"]),
        ([DELEGATE, DELEGATE + FAIL, SEND, DELEGATE, SEND], ["done", "reused"]),
        ([SEND + FAIL, DELEGATE, SEND + FAIL, SEND], ["done", "reused", "reused"]),
        ([DELEGATE[:-1] + ", returns=int)", SEND, f"final_answer({SEND})"], ["done", "reused"]),
    ],
)
def test_a_sub_plan_that_recovers_repeats_no_effect(plans, expected):
    desk = Desk()
    run = desk.agent(*plans, rules=RULES).run("Go")
    assert (sends(run), len(desk.effects)) == (expected, 1)


def test_its_failure_changes_nothing_for_the_calls_around_it():
    plans = f"{SEND}\n{DELEGATE}\n{SEND}", FAIL, SEND
    assert sends(Desk().agent(*plans, rules=RULES).run("Go")) == ["done"] * 3


def test_it_is_told_which_of_its_own_lines_made_effects():
    desk = Desk()
    desk.agent(LEND, "x = 1\npaid = pay()" + FAIL, "pass", rules=RULES).run("Go")
    assert "must not be made again: `pay`.\n- `pay` (line 2), once: paid = pay()\n" in desk.planner.prompts[2]
    assert "`send`" not in desk.planner.prompts[2]


def test_a_recovery_replays(tmp_path):
    desk, options = Desk(), {"rules": RULES, "store": f"sqlite:///{tmp_path}/runs.db"}
    run = desk.agent(DELEGATE, SEND + FAIL, f"send('cy')\n{SEND}", **options).run("Go")
    run = answer(desk.agent(**options), run)
    assert (run.status, sends(run)) == ("completed", ["done", "done", "reused"])


@pytest.mark.parametrize("before", [[], [DELEGATE]], ids=["plan", "sub-plan"])
@pytest.mark.parametrize("first", [[], [SEND + FAIL]], ids=["made", "reused"])
def test_an_effect_of_a_step_that_observed_is_neither_reused_nor_repeated_unasked(before, first):
    plans = *before, *first, f"observe(a={SEND})", "save('login')" + FAIL, SEND
    run = Desk().agent(*plans, rules=RULES).run("Go")
    assert (sends(run)[-1], "may repeat" in run.pending[0].reason) == ("waiting", True)


def test_nor_is_one_of_a_sub_plans_step_after_a_replan():
    plans = DELEGATE, f"observe(a={SEND})", "raise MissingTool('login')", f"save('login')\n{SEND}"
    assert sends(Desk().agent(*plans, rules=RULES).run("Go")) == ["done", "waiting"]


@pytest.mark.parametrize(
    ("plans", "expected"),
    [
        (["send('nobody')", SEND], ["failed", "done"]),
        ([f"observe(a={SEND})", FAIL, "send('cy')"], ["done", "done"]),
    ],
    ids=["the call itself failed", "the failed step did not use it"],
)
def test_a_sub_planner_needs_no_person_for_a_new_call_of_a_tool_whose_results_it_has_seen(plans, expected):
    agent = Desk().agent(DELEGATE, *plans, rules=RULES + "allow send")
    assert sends(agent.run("Go")) == expected
