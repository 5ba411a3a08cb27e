"""Promise 1: a marker planted in every tool result, tool error and model answer never reaches the planner."""

import pytest

from bactrian import Agent, Policy
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine

MARKER = "zqxMARKER"
POLICY = """
read page, table, broken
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
    runs = [shared.run("Do it"), shared.run("Do it again")]
    assert runs[0].calls or runs[0].status == "rejected"
    assert len(planner.prompts) >= 2
    assert MARKER.lower() not in "".join(planner.prompts).lower()
