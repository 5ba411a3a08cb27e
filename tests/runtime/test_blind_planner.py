"""Promise 1: a marker planted in every tool result, tool error and model answer never reaches the planner."""

import pytest

from bactrian import Agent, Policy
from bactrian.quarantine import Completion
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from tests.runtime.desk import Desk

MARKER = "zqxMARKER"
POLICY = """
read page, table, broken
allow delegate
allow post when trusted(text)
allow mail when trusted(to) else ask
"""
PLANS = {
    "completes": "print(page(), table(), extract('What?', page()))",
    "a tool raises": "broken()",
    "a missing key": "{}[page()]",
    "a bad number": "int(page())",
    "its own exception": "raise ValueError(page())",
    "a failed assertion": "assert not page(), table()",
    "an attribute named by data": "getattr(1, page())",
    "keywords named by data": "post(**table())",
    "an invalid argument": "post(table())",
    "a denial": "post(page())",
    "a refusal": "mail(page())",
    "an invalid answer": "extract('How many?', page(), int)",
    "a class named by data": "raise ValueError(Enum(page(), 'a').a)",
    "an effect, then a failure": "done = post('hi')\nint(done)",
    "variables that hold it": "a = table()\nb = Enum(page(), 'a')\nc = [page()]\nint(c[0])",
    "a limit": "x = page() * 10**10",
}


def page() -> str:
    return MARKER


def table() -> dict[str, str]:
    return {MARKER: MARKER}


def broken() -> str:
    raise type(MARKER, (Exception,), {})(MARKER)


def post(text: str) -> str:
    return MARKER


def mail(to: str) -> str:
    return MARKER


def agent(planner, **options):
    return Agent(
        tools=[page, table, broken, post, mail],
        policy=Policy.parse(POLICY),
        planner=planner,
        quarantine=ScriptedQuarantine(lambda text, schema: MARKER),
        approver=lambda request: False,
        **options,
    )


@pytest.mark.parametrize("preflight", [True, False])
@pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)
def test_the_planner_never_sees_the_marker(plan, preflight):
    planner = ScriptedPlanner(*[plan] * 20)
    shared = agent(planner, preflight=preflight)
    runs = [shared.run("Do it", conversation="c"), shared.run("Do it again", conversation="c")]
    assert runs[0].calls or runs[0].status == "rejected"
    assert len(planner.prompts) >= 2
    assert MARKER.lower() not in "".join(planner.prompts).lower()


SUB_PLANS = {
    "prints it": f"{MARKER} = 1\nprint('{MARKER}')",
    "raises it": f"class {MARKER}(Exception): pass\nraise {MARKER}('{MARKER}')",
    "is rejected": f"{MARKER}()",
    "is no plan": "",
    "is denied": f"post('{MARKER}')",
    "is refused": f"mail('{MARKER}')",
    "calls a tool that raises": "broken()",
}


class TwoPlanners:
    """Scripted: gives `sub_plan` when it is handed delegated text, and keeps only the other prompts."""

    name = "scripted planner"

    def __init__(self, plan, sub_plan):
        self.plan, self.sub_plan, self.prompts, self.delegations = plan, sub_plan, [], 0

    def complete(self, messages, *, schema=None):
        prompt = "\n".join(message.content for message in messages)
        if "The user's own words" not in prompt:
            self.delegations += 1
            return Completion(text=self.sub_plan)
        self.prompts.append(prompt)
        return Completion(text=self.plan)


@pytest.mark.parametrize("sub_plan", SUB_PLANS.values(), ids=SUB_PLANS)
def test_nothing_of_a_sub_plan_reaches_the_planner(sub_plan):
    planner = TwoPlanners("report = delegate(page(), [post, mail, broken])\nint(report)", sub_plan)
    shared = agent(planner)
    for _ in range(2):
        shared.run("The user's own words", conversation="c")
    assert min(planner.delegations, len(planner.prompts)) >= 2
    assert MARKER.lower() not in "".join(planner.prompts).lower()


# In both worlds each first plan stops on the same line, with the same kind of error or rule and the same effects.
ALIKE = {
    "values": ["text = page()\n{}[text]", "print(text)"],
    "which variables are bound": ["if len(page()) > 3:\n    a = 1\nelse:\n    b = 1\nint('x')", "print(a, b)"],
    "their types": ["a = [1] if len(page()) > 3 else iter([])\nint('x')", "a.append(1)"],
    "how many effects": ["for letter in page():\n    post(letter)\nint('x')", "pass"],
    "which argument is denied": ["mail = inbox()[0]\nsend('zed', mail.body if len(page()) > 3 else secret())", "pass"],
    "who may read what was read": ["inbox()[0].body\nint('x')", "send('bob')", "pass"],
    "whether a private source was read": ["if len(page()) > 3:\n    secret()\nint('x')", "post('hi')", "pass"],
}


@pytest.mark.parametrize("drafts", [1, 2])
@pytest.mark.parametrize("plans", ALIKE.values(), ids=ALIKE)
def test_two_worlds_that_fail_alike_look_alike_to_the_planner(plans, drafts):
    def told(desk):
        scripted = [plan for plan in plans for _ in range(drafts)]
        # A review that refuses the new plan ends the run with all that led up to it.
        options = {"drafts": drafts, "review": lambda report: report.plan == plans[0]}
        desk.agent(*scripted, *["pass"] * 4, rules="deny send when not can_read(to, body)", **options).run("Go")
        return desk.planner.prompts

    prompts = told(Desk(text="eve", hidden="1", sender="bob"))
    assert "The plan stopped" in prompts[-1]
    assert prompts == told(Desk(text="mallory", hidden="22", sender="ann"))
