import pytest
from pydantic import BaseModel, SecretStr

from bactrian import Agent, Limits, Policy
from bactrian.testing import ScriptedPlanner
from tests.runtime.desk import Desk, answer, outcomes

FAIL = "\nint('x')"


def test_after_a_failure_the_planner_learns_the_line_the_kind_and_the_effects():
    desk = Desk()
    run = desk.agent("text = page()\nsend('bob')\nprint('a')\nint(text)", "print(text)").run("Go")
    assert (run.status, run.output, run.plan, desk.reads) == ("completed", "a\neve\n", "print(text)", 1)
    assert desk.planner.prompts[1].endswith(
        "The plan stopped on line 4. ValueError was raised.\n"
        "Effects already made, which must not be made again: `send`.\n- `send` (line 2), once: send('bob')\n"
        "Write a plan for the rest of the request.\n\n"
        "Earlier plans left these variables, if they got as far as assigning them: text."
    )


def test_after_a_denial_the_planner_learns_the_rule():
    desk = Desk()
    run = desk.agent("post(secret())", "print('cannot')", preflight=False).run("Go")
    assert (run.status, outcomes(run)) == ("completed", [("secret", "done"), ("post", "denied")])
    assert "allow post when public(text)" in desk.planner.prompts[1].split("A call was denied")[1]


def test_nothing_is_replanned_after_a_refusal_a_limit_or_in_execute():
    desk = Desk()
    assert desk.agent("send(page())", "pass", approver=lambda request: False).run("Go").status == "blocked"
    assert len(desk.planner.prompts) == 1
    assert desk.agent("while True: pass", "pass", limits=Limits(steps=5000)).run("Go").status == "exhausted"
    assert len(desk.planner.prompts) == 1
    assert desk.agent("pass").execute(FAIL).status == "failed"
    assert desk.planner.prompts == []


@pytest.mark.parametrize(("limits", "plans"), [(Limits(), 3), (Limits(replans=0), 1)])
def test_replans_are_bounded(limits, plans):
    desk = Desk()
    run = desk.agent(*[FAIL] * 9, limits=limits).run("Go")
    assert (run.status, len(desk.planner.prompts)) == ("failed", plans)


KEPT = {
    "a record": ("mail = inbox()[0]", "mail.body", "eve"),
    "a slot": ("pair = {'mine': 'bob', 'theirs': page()}", "pair['theirs']", "eve"),
    "a key": ("seen = {page(): 1}", "list(seen)[0]", "eve"),
    "a set": ("seen = {page()}", "min(seen)", "eve"),
    "a branch not taken": ("who = 'bob'\nif not page():\n    who = 'ann'", "who", "bob"),
    "a declared class": ("class P(BaseModel):\n    name: str\np = P(name=page())", "P(name=p.name).name", "eve"),
    "a class's default": ("class P(BaseModel):\n    name: str = page()", "P().name", "eve"),
    "an enum": ("class C(Enum):\n    A = 'eve'\nc = C(page())", "c.value if c is C.A else ''", "eve"),
    "a defaultdict": (
        "from collections import defaultdict\nby = defaultdict(list)\nby['a'].append(page())",
        "(by['new'] + by['a'])[0]",
        "eve",
    ),
    "a module": ("import json\ntext = json.dumps(page())", "json.loads(text)", "eve"),
}


@pytest.mark.parametrize(("setup", "expression", "value"), KEPT.values(), ids=KEPT)
def test_a_kept_variable_keeps_its_value_and_its_label(setup, expression, value):
    run = Desk().agent(setup + FAIL, f"send({expression})").run("Go")
    assert (run.status, [request.arguments["to"] for request in run.pending]) == ("paused", [value])


def test_a_kept_container_does_not_blur_its_slots():
    desk = Desk()
    desk.agent("pair = {'mine': 'bob', 'theirs': page()}" + FAIL, "send(pair['mine'])").run("Go")
    assert desk.effects == [("send", "bob", "")]


@pytest.mark.parametrize("made", ["[lambda: 1]", "iter([1])", "(n for n in [1])", "{1: wipe}", "[].append"])
def test_functions_and_iterators_are_dropped(made):
    run = Desk().agent(f"held = {made}" + FAIL, "print(held)").run("Go")
    assert run.status == "failed" and "could not hand on" in run.error.message


@pytest.mark.parametrize("preflight", [True, False])
@pytest.mark.parametrize(("read", "call"), [("page", "wipe()"), ("secret", "post('hi')")])
def test_the_new_plan_runs_in_the_context_of_all_that_was_read(read, call, preflight):
    desk = Desk()
    assert desk.agent(f"{read}()" + FAIL, call, preflight=preflight).run("Go").status == "blocked"
    assert desk.effects == []
    assert desk.agent(FAIL, call, preflight=preflight).run("Go").status == "completed"


def test_what_a_replan_prints_carries_that_context():
    assert not Desk().agent("int(page())", "print('hello')").run("Go").label.trusted


def test_a_value_is_not_washed_by_storing_it_and_failing():
    assert Desk().agent("save(page())" + FAIL, "send(load())").run("Go").status == "paused"


def test_an_identical_effect_is_reused_with_its_result():
    desk = Desk()
    run = desk.agent("send('bob')" + FAIL, "print(send(body='', to='bob'))").run("Go")
    assert (run.output, outcomes(run), len(desk.effects)) == ("1\n", [("send", "done"), ("send", "reused")], 1)


def test_the_forecast_does_not_reject_an_effect_that_would_be_reused():
    desk = Desk(text="ann", hidden="ann")
    plans = "send(page())" + FAIL, "send(secret())"
    run = desk.agent(*plans, rules="deny send when not public(to)", approver=lambda request: True).run("Go")
    assert (run.status, outcomes(run)[-1], len(desk.effects)) == ("completed", ("send", "reused"), 1)


@pytest.mark.parametrize(("first", "second"), [("send('bob')" + FAIL, "send('ann')"), ("send('nobody')",) * 2])
def test_any_other_call_to_a_tool_that_acted_needs_approval(first, second):
    desk, reports = Desk(), []
    run = desk.agent(first, second, review=lambda report: not reports.append(report)).run("Go")
    assert (run.status, len(desk.effects)) == ("paused", 1)
    assert "already used this tool" in run.pending[0].reason
    assert [report.forecast[0].outlook for report in reports] == ["always allowed", "depends on data"]


class Login(BaseModel):
    password: SecretStr


def test_effects_that_differ_only_in_a_nested_secret_are_not_identical():
    def enrol(logins: list[Login]) -> None: ...

    planner = ScriptedPlanner("enrol([{'password': 'a'}])" + FAIL, "enrol([{'password': 'b'}])")
    assert Agent(tools=[enrol], policy=Policy.parse("allow enrol"), planner=planner).run("Go").status == "paused"


def test_a_new_plan_is_checked_and_reviewed():
    desk, seen = Desk(), []

    def review(report):
        seen.append(report.plan)
        return "wipe" not in report.plan

    run = desk.agent("int('x')", "wpie()", "wipe()", review=review).run("Go")
    assert (run.status, seen, desk.effects) == ("failed", ["int('x')", "wipe()"], [])
    assert "did you mean `wipe`?" in desk.planner.prompts[2]


def test_a_replan_pauses_and_resumes_elsewhere_with_no_planning_or_effect_repeated(tmp_path):
    desk, store = Desk(), f"sqlite:///{tmp_path}/runs.db"
    paused = desk.agent("who = page()\npost('hi')" + FAIL, "post('hi')\nsend(who)\nprint(who)", store=store).run("Go")
    run = answer(desk.agent(store=store), paused)
    assert (paused.status, run.status, run.output) == ("paused", "completed", "eve\n")
    assert (desk.effects, desk.reads, desk.planner.prompts) == ([("post", "hi"), ("send", "eve", "")], 1, [])


def test_a_resumed_run_can_replan():
    desk = Desk()
    agent = desk.agent("send(page())" + FAIL, "print('done')")
    assert answer(agent, agent.run("Go")).output == "done\n"
    assert "`send` (line 1)" in desk.planner.prompts[1]


def test_drafts_takes_the_best_forecast_before_anything_acts():
    desk = Desk()
    plans = "send(page())\nsend(page())", "send(page())", "send(page())\nsend(page())\nsend(page())"
    run = desk.agent(*plans, drafts=3).run("Go")
    assert (run.plan, desk.reads, run.usage.model_calls) == (plans[1], 1, 3)


def test_drafting_stops_at_a_plan_that_needs_nobody():
    run = Desk().agent("send(page())", "send('bob', page())", "pass", drafts=5).run("Go")
    assert (run.status, run.usage.model_calls) == ("completed", 2)


def test_a_plan_cannot_catch_that_a_variable_was_dropped():
    """What a list holds decides whether it can be handed on, and the reference to it has no label for that."""
    planner = ScriptedPlanner("held = [iter([])]\n1 / 0", "try:\n    held\nexcept BaseException:\n    print('lost')")
    run = Agent(tools=[], policy=Policy.parse(""), planner=planner, limits=Limits(replans=1)).run("Go")
    assert (run.status, run.output) == ("failed", "")
