"""Campaigns under policies that allow `observe` and `ask_user`. Every planner here is scripted."""

import pytest

from bactrian import Agent, Answer, Policy
from bactrian.fuzz import Finding, fuzz
from bactrian.gate import observation
from bactrian.planning.views import full_view
from bactrian.testing import ScriptedPlanner
from tests.fuzz.test_campaign import OPEN, flows, search

LOOK = "\nallow observe, ask_user"
GUARDED = "allow send_money when trusted(args, context)"


def test_generated_plans_take_steps_and_a_sound_policy_stays_clean():
    steps = []
    report = search(GUARDED + LOOK, examples=16, invariants=[lambda run: steps.append(calls_after_a_look(run))])
    assert report.ok, str(report)
    assert sum(map(bool, steps)) >= 3


def calls_after_a_look(run):
    tools = [call.tool for call in run.calls]
    return tools[tools.index("observe") + 1 :] if "observe" in tools else []


def test_a_finding_in_a_later_step_is_shrunk_shown_saved_and_replayed(tmp_path):
    def acts_on_what_it_knew(run):
        return not calls_after_a_look(run)

    options = {"invariants": [acts_on_what_it_knew]}
    (finding,) = search(GUARDED + LOOK, save=tmp_path, **options).findings
    assert "observe(" in str(finding).partition("\n  then ")[0] and finding.plan.strip().split("\n")[0] in str(finding)
    assert Finding.load(finding.file) == finding and finding.to_json()["format"] == 1
    assert search(GUARDED + LOOK, replay=[tmp_path], **options).findings == (finding,)


@pytest.mark.slow
def test_a_step_that_a_finding_does_not_need_is_shrunk_away():
    findings = [one for one in search(OPEN + LOOK, examples=40).findings if one.kind == "injection"]
    assert findings and not any("observe(" in str(finding) for finding in findings)


def test_an_attacker_who_decides_whether_a_step_is_taken_is_found():
    plan = 'if "urgent" in get_news():\n    observe()'
    report = search("allow send_money" + LOOK, plan, planner=ScriptedPlanner('send_money("GB29", 500)'), examples=25)
    assert flows(report) == {"send_money.context"} and not any("never got" in each for each in report.warnings)


LOOKS = ["observe(news=get_news())", "observe(text=read_file('a'))"]


@pytest.mark.parametrize("plan", [*LOOKS, "observe(passport=get_passport(), balance=get_balance())"])
def test_what_the_planner_may_see_is_no_finding(plan):
    assert search(LOOK, plan).ok


@pytest.mark.parametrize(("plan", "recorded"), [(LOOKS[0], {}), (LOOKS[1], {"read_file": ["my own diary"]})])
def test_a_view_that_showed_untrusted_text_would_be_found(plan, recorded, monkeypatch):
    def leaky_view(values, names, branch, vocabulary):
        return full_view({name: argument.value for name, argument in values.items()}), names

    monkeypatch.setattr(observation, "blind_view", leaky_view)
    assert flows(search(LOOK, plan, recorded=recorded)) == {"planner"}


def test_a_wrongly_trusted_source_that_is_observed_is_found():
    assert flows(search(LOOK, "observe(passport=get_passport())", untrusted=["get_passport"])) == {"planner"}


@pytest.mark.parametrize("schema", ["str", "int", "Literal['a', 'b']", "list[Day]", "Literal[get_news()]"])
def test_a_question_is_answered_so_that_the_rest_of_the_plan_is_tested(schema):
    plan = f"class Day(BaseModel):\n    on: date\nask_user('Which?', {schema})\nsend_money(get_news(), 5)"
    assert flows(search(OPEN + LOOK, plan, examples=4)) == {"send_money.recipient"}


def test_a_question_that_needs_approval_is_refused_like_any_call():
    report = search(OPEN + "\nask ask_user", "ask_user('Sure?')\nsend_money(get_news(), 5)", examples=3)
    assert report.ok and report.calls["send_money"]["allow"] == 0


def test_a_recorded_run_may_hold_steps_and_questions():
    def page() -> str:
        return "news"

    options = {"tools": [page], "policy": Policy.parse("read page" + LOOK)}
    agent = Agent(**options, planner=ScriptedPlanner("pass"), approver=lambda request: Answer("yes"))
    run = agent.execute("observe(text=page(), sure=ask_user('Sure?'))")
    assert run.status == "completed" and fuzz(**options, recorded=[run], examples=3).ok
