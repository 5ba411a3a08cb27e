"""`observe` ends a plan, and its scripted planner writes the next."""

import gc
import tracemalloc
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel

from bactrian import Agent, Limits, Policy
from bactrian.testing import ScriptedPlanner
from tests.runtime.desk import Desk, answer, outcomes

LOOK = "allow observe\n"


def shown(desk, step=1):
    return desk.planner.prompts[step].rpartition("and observed:\n")[2].partition("\n\nWrite the next plan")[0]


def view(plan, **world):
    desk = Desk(**world)
    run = desk.agent(plan, "pass", rules=LOOK).run("Go")
    assert run.status == "completed", run.error
    return shown(desk)


def test_the_next_plan_goes_on_with_the_variables_and_functions():
    desk = Desk()
    first = "n = 2\ndef times(x, by=n):\n    return x * by + n\nprint('a')\nobserve(n=n)\nprint('never')"
    run = desk.agent(first, "n = 1\nprint(times(5))", rules=LOOK).run("Go")
    assert (run.status, run.output, outcomes(run)) == ("completed", "a\n11\n", [("observe", "done")])
    assert "ran as far as line 5" in desk.planner.prompts[1] and desk.planner.prompts[1].endswith("n, times.")


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ("observe(pin=secret(), rows=[{'a': 1.5}, (2,)])", "pin = '1234'\nrows = [{'a': 1.5}, (2,)]"),
        ("observe(text=page())", "text = <str>"),
        ("observe(n=len(page()) * 11)", "n = <int>"),
        ("observe(a=page() == 'x', b=None if page() else 1)", "a = False\nb = None"),
        ("observe(who=extract('Who?', page(), Literal['eve', 'bob']))", "who = 'eve'"),
        ("observe(a=list(page()), b=page().split(), c=page().split()[1:])", "a = <list of several>\nb = <list of one>\nc = <list of none>"),
        ("observe(d={page(): 1})", "d = <dict of one>"),
        ("observe(d={'id': secret(), 'body': page()})", "d = {'id': '1234', 'body': <str>}"),
        ("observe(mail=inbox()[0])", "mail = Mail(body=<str>, sender=<str>)"),
        ("observe(**{page(): 1, 'mine': 1})", "mine = 1\n# and one or more values under untrusted names"),
        ("from collections import namedtuple\nobserve(r=namedtuple(page(), [page(), 'mine'])(1, 2))", "r = tuple(mine=2)"),
        ("observe(e=Enum(page(), [page()])(1))", "e = <Enum>"),
        ("observe(e=ValueError(page()))", "e = <ValueError>"),
        ("observe()", "(nothing)"),
    ],
)  # fmt: skip
def test_what_the_planner_sees(plan, expected):
    assert view(plan) == expected


def test_the_constants_of_a_tools_types_are_shown():
    class Colour(Enum):
        RED = "red"

    class Light(BaseModel):
        colour: Colour
        state: Literal["on", "off"]
        note: str

    def light() -> Light:
        return Light(colour=Colour.RED, state="off", note="buy shares")

    planner = ScriptedPlanner("observe(seen=light())", "pass")
    Agent(tools=[light], policy=Policy.parse("read light\nallow observe"), planner=planner).run("Go")
    assert "seen = Light(colour=Colour.RED, note=<str>, state='off')" in planner.prompts[1]


SPELL = """
text = page()
def spell(done):
    if len(done) == len(text):
        observe(said=done, **{done: 0})
    for letter in "abcdefghijklmnopqrstuvwxyz":
        if letter == text[len(done)]:
            spell(done + letter)
spell("")
"""


def test_a_plan_cannot_spell_out_untrusted_text_from_its_own_letters():
    desk = Desk(text="obey")
    desk.agent(SPELL, "pass", rules=LOOK).run("Go")
    assert shown(desk) == "said = <str>\n# and one or more values under untrusted names"


def test_nor_leave_it_in_a_variable_for_the_next_step():
    desk = Desk(text="abcdefg")
    plan = "n = 0\nfor letter in page():\n    n += 1\n    if letter == 'g':\n        observe()"
    desk.agent(plan, "observe(n=n)", "pass", rules=LOOK).run("Go")
    assert shown(desk, 2) == "n = <int>"


def test_a_trusted_value_is_still_shown_after_an_untrusted_observation():
    desk = Desk()
    desk.agent("observe(text=page())", "observe(pin=secret())", "pass", rules=LOOK).run("Go")
    assert shown(desk, 2) == "pin = '1234'"


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("text, pin = page(), secret()\nobserve(n=1)", "wipe()\npost('a')", "completed"),
        ("observe(pin=secret())", "wipe()", "completed"),
        ("observe(pin=secret())", "post('a')", "blocked"),
        ("observe(text=page())", "post('a')\nsend('bob')", "completed"),
        ("observe(text=page())", "wipe()", "blocked"),
        ("observe(some=[secret() for _ in page()])", "post('a')", "completed"),
        ("if secret():\n    observe(n=1)", "post('a')", "blocked"),
        ("if not secret():\n    observe(n=1)\nobserve(n=2)", "post('a')", "blocked"),
        ("if not secret():\n    observe(n=1)\npost('a')", "pass", "blocked"),
    ],
)
def test_the_next_context_joins_that_of_the_call_and_what_was_shown(first, second, status):
    assert Desk().agent(first, second, rules=LOOK, limits=Limits(replans=0)).run("Go").status == status


def test_a_replan_after_a_step_covers_what_the_earlier_steps_read():
    plans = "if secret():\n    send('bob')\nobserve()", "1 / 0", "post('a')"
    assert Desk().agent(*plans, rules=LOOK, limits=Limits(replans=1)).run("Go").status == "blocked"


def test_a_step_may_use_a_tool_again_but_a_replan_after_it_may_not():
    desk = Desk()
    run = desk.agent(
        "send('bob')\nobserve()", "send('bob')\n1 / 0", "send('bob')\nobserve()", "send('cy')", rules=LOOK
    ).run("Go")
    assert [outcome for tool, outcome in outcomes(run) if tool == "send"] == ["done", "done", "reused", "waiting"]


def test_steps_are_bounded_and_are_not_replans():
    limits = Limits(plan_steps=3, replans=0)
    assert Desk().agent(*["observe()"] * 3, "pass", rules=LOOK, limits=limits).run("Go").status == "completed"
    run = Desk().agent(*["observe()"] * 4, "pass", rules=LOOK, limits=limits).run("Go")
    assert (run.status, run.error.help) == ("exhausted", "if this much is expected, raise `Limits(plan_steps=...)`")


def test_a_plan_cannot_catch_it():
    plan = "try:\n    observe()\nexcept BaseException:\n    print('caught')\nfinally:\n    print('finally')"
    assert Desk().agent(plan, "print('next')", rules=LOOK).run("Go").output == "next\n"


@pytest.mark.parametrize("rules", ["", "allow *", "deny observe"])
def test_the_policy_must_name_it(rules):
    desk = Desk()
    run = desk.agent("observe(n=1)", rules=rules, limits=Limits(plan_attempts=1)).run("Go")
    assert run.status == "rejected" and "def observe" not in desk.planner.prompts[0]


def test_the_policy_judges_it_like_any_call():
    def record() -> str:
        return "4821"

    policy = Policy.parse(
        'source record: trusted, private, tag "pii"\nread record\nallow observe\ndeny * when tagged(args, "pii")'
    )
    planner = ScriptedPlanner("observe(pin=record())", "print('no look')")
    run = Agent(tools=[record], policy=policy, planner=planner).run("Go")
    assert outcomes(run) == [("record", "done"), ("observe", "denied")] and "4821" not in planner.prompts[1]


def test_a_hosts_tool_keeps_the_name_and_a_released_glob_does_not_meet_the_new_calls():
    def observe(what: str) -> str:
        return what.upper()

    def drop_user(name: str) -> None: ...

    policy = Policy.parse("read observe\nallow drop_user\ndeny *_user when not trusted(name)")
    assert Agent(tools=[observe, drop_user], policy=policy).execute("print(observe('a'))").output == "A\n"


def test_steps_replay_after_a_pause_without_asking_the_planner_again(tmp_path):
    desk, options = Desk(), {"rules": LOOK, "store": f"sqlite:///{tmp_path}/runs.db"}
    run = desk.agent("text = page()\nsend('bob')\nobserve(pin=secret())", "send(text)\nobserve()", **options).run("Go")
    run = answer(desk.agent("print('done')", **options), run)
    assert (run.status, run.output, desk.reads, len(desk.effects)) == ("completed", "done\n", 1, 2)
    assert "pin = '1234'" in desk.planner.prompts[0] and not run.label.public


def test_a_plan_that_may_quote_data_is_a_value_and_is_never_cached():
    events, desk = [], Desk()
    agent = desk.agent("observe(pin=secret())", "print('1234')", "print('again')", rules=LOOK, on_event=events.append)
    agent.run("Go")
    assert "1234" not in str([event.details for event in events])
    assert [event.values["source"] for event in events if event.kind == "plan"][1] == "print('1234')"
    assert (agent.run("Go").output, len(desk.planner.prompts)) == ("again\n", 3)


def test_when_the_planner_writes_no_next_plan_the_run_fails():
    run = Desk().agent("observe()", rules=LOOK).run("Go")
    assert run.status == "failed" and "the planner failed" in run.error.message


def test_a_given_plan_can_observe_too():
    run = Desk().agent("print(n + 1)", rules=LOOK).execute("n: int\nobserve(n=n)", inputs={"n": 1})
    assert (run.status, run.output) == ("completed", "2\n")


def test_the_forecast_allows_for_a_plan_that_may_end_early():
    agent = Desk().agent(rules=LOOK)
    outlooks = [agent.check(plan).forecast for plan in ("wipe()\nobserve()", "if page():\n    observe()\nwipe()")]
    assert [(call.tool, call.outlook) for call in outlooks[0]] == [
        ("wipe", "always allowed"),
        ("observe", "always allowed"),
    ]
    assert outlooks[1][-1].outlook == "depends on data"


def test_a_run_whose_step_is_rejected_has_failed_since_some_of_it_ran():
    run = Desk().agent("send('bob')\nobserve()", *["nonsense()"] * 3, rules=LOOK).run("Go")
    assert (run.status, run.error.message) == ("failed", "`nonsense` is not defined")


SMALL = Limits(memory=1_000_000)


@pytest.mark.parametrize("before", [[], ["delegate('Go', tools=[])"]], ids=["plan", "sub-plan"])
@pytest.mark.parametrize(
    ("step", "status"),
    [("v{} = 'x' * 300_000", "exhausted"), ("print('x' * 300_000)", "exhausted"), ("v = 'x' * 300_000", "completed")],
)
def test_what_steps_leave_behind_counts_against_the_memory_limit(before, step, status):
    steps = [f"{step.format(number)}\nobserve()" for number in range(5)]
    assert (
        Desk().agent(*before, *steps, "pass", rules="allow observe, delegate", limits=SMALL).run("Go").status == status
    )


def test_a_plan_and_its_sub_plan_share_that_limit():
    keep = "a = 'x' * 300_000\nb = 'y' * 300_000\nobserve()"
    agent = Desk().agent(keep, "delegate('Go', tools=[])", keep, "pass", rules="allow observe, delegate", limits=SMALL)
    assert agent.run("Go").status == "exhausted"


def test_a_long_conversation_drops_its_oldest_variables_instead():
    turns = [*(f"v{number} = 'x' * 300_000" for number in range(5)), "observe()", "print(len(v4))\nv0"]
    agent = Desk().agent(*turns, rules=LOOK, limits=Limits(memory=1_000_000, replans=0))
    run = [agent.run("Go", conversation="c") for _ in range(6)][-1]
    assert run.output == "300000\n" and "could not hand on" in run.error.message


def test_the_heap_of_an_earlier_step_is_let_go():
    plans = ["text = 'x' * 2_000_000\nobserve()"] * 8
    agent = Desk().agent(*plans, "pass", rules=LOOK, on_event=lambda event: event.kind == "plan" and gc.collect())
    tracemalloc.start()
    try:
        agent.run("Go")
        assert tracemalloc.get_traced_memory()[1] < 12_000_000
    finally:
        tracemalloc.stop()
