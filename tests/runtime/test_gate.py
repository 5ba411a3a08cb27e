"""The gate's own guarantees, whatever the interpreter does: its work is counted, and a halt closes it."""

from itertools import count
from typing import Annotated

import pytest
from pydantic import AfterValidator

from bactrian import Agent, Limits, Policy
from bactrian.gate.gate import Gate
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.host import Reply
from bactrian.interpreter.labels import CLEAN, LabelTree
from tests.runtime.desk import Desk

LOOP = "for _ in range(50):\n    try:\n        mail({!r})\n    except ValueError:\n        pass"


def mailer(work, limits):
    """Its tool does `work` while its argument is validated."""

    def check(address):
        work()
        if "@" not in address:
            raise ValueError("not an address")
        return address

    def mail(to: Annotated[str, AfterValidator(check)]) -> None: ...

    return Agent(tools=[mail], policy=Policy.parse("allow mail"), limits=limits)


@pytest.mark.parametrize("address", ["ann", "ann@corp.example"])
def test_validation_is_charged_to_the_plan(monkeypatch, address):
    seconds = []
    monkeypatch.setattr("bactrian.gate.decisions.thread_time", lambda: len(seconds))
    run = mailer(lambda: seconds.append(1), Limits(compute_seconds=10)).execute(LOOP.format(address))
    assert (run.status, run.error.message, len(seconds)) == ("exhausted", "the plan computed for too long", 10)


def test_judging_is_charged_to_the_plan_and_the_tool_is_not(monkeypatch):
    seconds = []
    monkeypatch.setattr("bactrian.gate.decisions.thread_time", lambda: sum(seconds))

    def known(address: str) -> bool:
        seconds.append(1)
        return True

    def mail(to: str) -> None:
        seconds.append(100)

    policy = Policy.parse("allow mail when known(to)", facts={"known": known})
    agent = Agent(tools=[mail], policy=policy, limits=Limits(compute_seconds=10))
    run = agent.execute("for number in range(50):\n    mail(str(number))")
    assert (run.status, len(run.calls)) == ("exhausted", 9)


@pytest.mark.parametrize(("cancels", "message"), [(False, "the run took too long"), (True, "the run was cancelled")])
def test_calls_that_never_bind_meet_the_clock_and_a_cancellation(monkeypatch, cancels, message):
    ticks = count()
    monkeypatch.setattr("bactrian.state.budget.Budget.elapsed", lambda self: next(ticks))
    agent = mailer(lambda: cancels and agent.cancel(agent._setup.store.runs()[0].id), Limits(seconds=30))
    assert agent.execute(LOOP.format("ann")).error.message == message


@pytest.mark.parametrize(
    ("call", "options"),
    [("post(secret())", {}), ("send(page())", {}), ("send(page())", {"approver": lambda request: False})],
    ids=["denial", "pause", "refusal"],
)
def test_after_a_halt_the_gate_lets_nothing_through(monkeypatch, call, options):
    real, halts = Gate.call, []

    def swallowing(gate, request):
        try:
            return real(gate, request)
        except Halt as halt:
            halts.append(halt)
            return Reply(labels=LabelTree(CLEAN))

    monkeypatch.setattr(Gate, "call", swallowing)
    desk = Desk()
    desk.agent(preflight=False, **options).execute(f"{call}\nsend('bob')")
    assert (desk.effects, halts) == ([], [halts[0]] * 2)
