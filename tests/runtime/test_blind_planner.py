"""Promise 1: a marker planted in every tool result, tool error and model answer never reaches the planner."""

import pytest

from bactrian import Agent, Policy
from bactrian.quarantine import Completion, InputTooLong
from bactrian.testing import NotEnoughInformation, ScriptedPlanner, ScriptedQuarantine
from tests.runtime.desk import Desk

MARKER = "zqxMARKER"
POLICY = """
read page, table, broken, coded, renamed, unsure, overfull
allow delegate, note
allow post when trusted(text)
allow mail when trusted(to) else ask
"""
BY_DATA = "from pydantic import Field\nclass Bill(BaseModel):\n    iban: str = Field(alias=page())\n"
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
    "a host's class made from a server's code": "coded()",
    "a host's class renamed": "renamed()",
    "a tool that abstains": "unsure()",
    "a tool that asks a model of its own": "overfull()",
    "its own class of exception": "class Mine(ToolError): pass\nraise Mine(page())",
    "an error raised again": "try:\n    coded()\nexcept ToolError as error:\n    raise error",
    "a field that the model made up": "class Bill(BaseModel):\n    iban: str\nextract('Abstain', page(), Bill)",
    "a field named by data": BY_DATA + "extract('Abstain', page(), Bill)",
    "such a field, left out": BY_DATA + "extract('Leave it out', page(), Bill)",
    "a key that holds nothing": "extract('Give null', page(), dict[str, int])",
    "a provider that quotes the input": "extract('Overflow', page())",
    "effects with it as their argument": "for key in table():\n    note(key)\nint(key)",
}


def page() -> str:
    return MARKER


def table() -> dict[str, str]:
    return {MARKER: MARKER}


def broken() -> str:
    raise type(MARKER, (Exception,), {})(MARKER)


class ServerError(Exception):
    pass


def coded() -> str:
    globals()[MARKER] = type(MARKER, (ServerError,), {})
    raise globals()[MARKER](MARKER)


def renamed() -> str:
    class Refused(ServerError):
        pass

    Refused.__name__ = Refused.__qualname__ = MARKER
    raise Refused


def unsure() -> str:
    raise NotEnoughInformation(MARKER)


def overfull() -> str:
    raise InputTooLong(MARKER)


def model(text, schema):
    instruction = text.partition("\n")[0]
    errors = {"Abstain": NotEnoughInformation(MARKER), "Overflow": RuntimeError(f"context length exceeded: {MARKER}")}
    if instruction in errors:
        raise errors[instruction]
    return {"Leave it out": {}, "Give null": {MARKER: None}}.get(instruction, MARKER)


def post(text: str) -> str:
    return MARKER


def mail(to: str) -> str:
    return MARKER


def note(text: str) -> str:
    return MARKER


def agent(planner, **options):
    return Agent(
        tools=[page, table, broken, coded, renamed, unsure, overfull, post, mail, note],
        policy=Policy.parse(POLICY),
        planner=planner,
        quarantine=ScriptedQuarantine(model),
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


@pytest.mark.parametrize("instruction", ["Abstain", "Leave it out"])
def test_a_field_named_by_data_is_told_to_the_host_alone(instruction):
    planner = ScriptedPlanner(*[BY_DATA + f"extract({instruction!r}, page(), Bill)"] * 3)
    assert f"the field `{MARKER}`" in agent(planner).run("Do it").error.message
    assert MARKER not in "".join(planner.prompts)


SUB_PLANS = {
    "prints it": f"{MARKER} = 1\nprint('{MARKER}')",
    "raises it": f"class {MARKER}(Exception): pass\nraise {MARKER}('{MARKER}')",
    "is rejected": f"{MARKER}()",
    "is no plan": "",
    "is denied": f"post('{MARKER}')",
    "is refused": f"mail('{MARKER}')",
    "calls a tool that raises": "broken()",
    "lacks a field of its own": f"class Bill(BaseModel):\n    {MARKER}: str\nextract('Abstain', 'text', Bill)",
    "acts on a line that holds it": f"note('{MARKER}')  # {MARKER}",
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
    planner = TwoPlanners("report = delegate(page(), [post, mail, note, broken])\nint(report)", sub_plan)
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
    "how long the input was": ["extract('What?', [page() * 10**5] * 15)", "pass"],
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
