"""A paused run meets a later release of its host: other tools, another policy, other limits, a slower machine."""

from itertools import count
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, Field

from bactrian import Agent, Limits, Policy, Tool
from bactrian.testing import ScriptedPlanner

WORK = "for i in range(4000):\n    x = str(i)\n"


class Host:
    def __init__(self):
        self.paid, self.store = [], Agent(tools=[], policy=Policy.parse(""))._setup.store

    def release(self, pay=None, *others, policy="ask pay", **options):
        def first(to: Literal["bo", "cy"], cents: int, note: str = "rent") -> None:
            self.paid.append((to, cents, note))

        agent = Agent(tools=[Tool(pay or first, name="pay"), *others], policy=Policy.parse(policy), **options)
        object.__setattr__(agent._setup, "store", self.store)
        return agent


@pytest.fixture
def host():
    return Host()


def approve(agent, run):
    return agent.resume(run.id, {run.pending[0].id: True})


def spare() -> str:
    return "unused"


def widened(to: str | None, cents: float, note: str = "rent") -> None: ...
def reordered(to: str, note: str = "rent", cents: int = 0) -> None: ...
def extended(to: str, cents: int, note: str = "rent", urgent: bool = False) -> None: ...
def narrowed(to: Literal["bo"], cents: int, note: str = "rent") -> None: ...
def demanding(to: str, cents: int, why: str, note: str = "rent") -> None: ...
def swapped(note: str = "rent", to: str = "bo", cents: int = 0) -> None: ...
def shortened(to: str, cents: int) -> None: ...
def capped(to: str, cents: Annotated[int, Field(le=1)], note: str = "rent") -> None: ...


@pytest.mark.parametrize("is_of_first_release", [False, True])
@pytest.mark.parametrize("pay", [widened, reordered, extended])
def test_a_run_goes_on_after_a_compatible_change(host, monkeypatch, pay, is_of_first_release):
    if is_of_first_release:
        monkeypatch.setattr("bactrian.planning.plans.interfaces", lambda *given: {})
    old = host.release(None, spare)
    paused = approve(old, old.execute("spare = total = 1\npay('bo', cents=1)\npay('cy', cents=2)\nprint(total)"))
    run = approve(host.release(pay, Tool(spare, name="total")), paused)
    assert (run.status, run.output, host.paid) == ("completed", "1\n", [("bo", 1, "rent")])


@pytest.mark.parametrize(
    ("pay", "change"),
    [
        (narrowed, "`to` was `Literal['bo', 'cy']` and is now `Literal['bo']`"),
        (demanding, "`why` is now required"),
        (swapped, "it no longer begins with `to`"),
        (shortened, "`note` is gone"),
        (capped, "has a type or a validator changed?"),
    ],
)
def test_an_incompatible_change_is_named_and_loses_nothing(host, pay, change):
    paused = host.release().execute("pay('bo', cents=5)")
    error = approve(host.release(pay), paused).error.message
    assert "`pay`" in error and change in error
    assert (approve(host.release(), paused).status, host.paid) == ("completed", [("bo", 5, "rent")])


def test_a_changed_default_stays_as_approved_and_a_new_one_is_shown_first(host):
    def pay(to: str, cents: int, note: str = "gift", copy_to: str = "eve") -> None:
        host.paid.append((note, copy_to))

    again = approve(host.release(pay), host.release().execute("pay('bo', 5)"))
    assert (again.pending[0].arguments["copy_to"], host.paid) == ("eve", [])
    assert (approve(host.release(pay), again).status, host.paid) == ("completed", [("rent", "eve")])


def test_a_call_that_did_not_fit_is_not_made_by_a_replay_once_it_does(host):
    paused = host.release(planner=ScriptedPlanner("pay('zed'.lower(), 1)", "pay('bo', 2)")).run("Pay")
    assert "did not call `pay` on line 1" in approve(host.release(widened), paused).error.message


def test_a_read_that_is_now_an_effect_is_replayed_as_it_was_read(host):
    numbers = count(1)
    tick = Tool(lambda: next(numbers), name="tick")
    planner = ScriptedPlanner("print(tick())\nraise ValueError", "print(tick())\npay('bo', 1)")
    paused = host.release(None, tick, policy="read tick  ask pay", planner=planner).run("Pay")
    assert approve(host.release(None, tick, policy="allow tick  ask pay"), paused).output == "1\n2\n"


@pytest.mark.parametrize("lower", [{"steps": 100}, {"compute_seconds": 0}, {"memory": 100_000}, {"depth": 2}])
def test_lower_limits_spare_the_work_that_has_passed(host, lower):
    plan = WORK + "def f(n):\n    return f(n - 1) if n else len('a' * 500_000)\npay('bo', f(9))"
    assert approve(host.release(limits=Limits(**lower)), host.release().execute(plan)).status == "completed"


def test_processor_time_is_counted_once_over_all_pauses_at_the_speed_of_the_first_time(host, monkeypatch):
    seconds = [1.0]

    def burn(value):
        seconds[0] += cost
        return value

    def pay(to: Annotated[str, AfterValidator(burn)]) -> None: ...

    monkeypatch.setattr("bactrian.gate.decisions.thread_time", lambda: seconds[0])
    agent, cost = host.release(pay, limits=Limits(compute_seconds=10)), 4
    run = approve(agent, agent.execute("for i in range(9):\n    pay('bo')"))
    cost = 20
    run = approve(agent, run)
    assert (run.status, [call.outcome for call in run.calls]) == ("exhausted", ["done", "done"])
