"""An effect ends as done, as certainly not done, or in doubt. Every planner here is scripted."""

import asyncio
import concurrent.futures
import http.client
from collections.abc import Iterator

import pytest

from bactrian import Agent, Policy, Tool
from bactrian.state.budget import Budget
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import answer

RETRY = "for _ in range(3):\n    try:\n        charge(5)\n        break\n    except Exception:\n        pass"


class Provider:
    """Meets each request with the next of its mishaps, after it has acted."""

    def __init__(self, *mishaps):
        self.mishaps, self.keys = list(mishaps), []

    def charge(self, cents: int, idempotency_key: str) -> None:
        self.keys.append(idempotency_key)
        if self.mishaps and (mishap := self.mishaps.pop(0)):
            raise mishap

    async def charge_later(self, cents: int, idempotency_key: str) -> None:
        self.charge(cents, idempotency_key)

    def agent(self, *plans, way="plain", approver=None, **options):
        function = self.charge_later if way == "async" else self.charge
        tool = Tool(function, name="charge", timeout=20 if way == "thread" else None, **options)
        planner = ScriptedPlanner(*plans)
        return Agent(tools=[tool], policy=Policy.parse("allow charge"), planner=planner, approver=approver)


def only_run(agent):
    return agent._setup.store.runs()[0].id


def outcomes(run):
    return [call.outcome for call in run.calls]


def linked(error, **links):
    for name, value in links.items():
        setattr(error, f"__{name}__", value)
    return error


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(Budget, "sleep", lambda self, seconds: None)


@pytest.mark.parametrize("way", ["plain", "thread", "async"])
@pytest.mark.parametrize("stop", [SystemExit(3), KeyboardInterrupt(), BaseExceptionGroup("", [SystemExit()])], ids=repr)
def test_an_exit_reaches_the_host_and_leaves_the_effect_in_doubt(way, stop):
    provider = Provider(stop)
    agent = provider.agent(way=way)
    with pytest.raises(type(stop)):
        agent.execute(RETRY)
    run = agent.resume(only_run(agent))
    assert (outcomes(run), len(provider.keys)) == (["in doubt"], 1)
    assert answer(agent, run).status == "completed"


@pytest.mark.parametrize("way", ["plain", "async"])
def test_an_exit_reaches_the_task_that_awaits_the_run(way):
    agent = Provider(SystemExit()).agent(RETRY, way=way)

    async def main():
        with pytest.raises(SystemExit):
            await agent.arun("Charge")
        return await agent.aresume(only_run(agent))

    assert asyncio.run(main()).pending[0].in_doubt


def test_an_exit_in_a_task_of_the_tool_does_not_stop_the_shared_loop():
    provider = Provider(SystemExit())

    async def charge(cents: int) -> None:
        await asyncio.create_task(provider.charge_later(cents, ""))

    agent = Agent(tools=[Tool(charge, timeout=5)], policy=Policy.parse("allow charge"))
    with pytest.raises(SystemExit):
        agent.execute(RETRY)
    assert agent.execute(RETRY).status == "completed"


UNKNOWN = [
    ConnectionResetError(),
    BrokenPipeError(),
    http.client.IncompleteRead(b""),
    concurrent.futures.CancelledError(),
    type("RemoteProtocolError", (Exception,), {})(),
    ExceptionGroup("", [ValueError(), ExceptionGroup("", [TimeoutError()])]),
    ConnectionError(ConnectionAbortedError()),
    linked(RuntimeError("wrapped"), cause=TimeoutError()),
    linked(RuntimeError("while cleaning up"), context=SystemExit()),
]
FAILED = [
    ValueError(),
    ConnectionRefusedError(),
    ExceptionGroup("", [ValueError()]),
    linked(RuntimeError("checked"), context=TimeoutError(), cause=None),
]


@pytest.mark.parametrize("error", UNKNOWN, ids=repr)
def test_an_effect_that_was_cut_off_is_in_doubt(error):
    provider = Provider(error)
    run = provider.agent().execute(RETRY)
    assert (run.status, outcomes(run), len(provider.keys)) == ("paused", ["in doubt"], 1)


@pytest.mark.parametrize("error", FAILED, ids=repr)
def test_an_ordinary_failure_is_the_plans_to_catch(error):
    assert outcomes(Provider(error).agent().execute(RETRY)) == ["failed", "done"]


def test_an_error_while_the_result_is_stored_is_not_the_plans_to_catch(monkeypatch):
    def overflow(*arguments):
        raise RecursionError

    provider = Provider()
    agent = provider.agent()
    with monkeypatch.context() as patch:
        patch.setattr("bactrian.gate.execution.Result.recorded", overflow)
        run = agent.execute(RETRY)
    assert (run.status, len(provider.keys), agent.resume(run.id).pending[0].in_doubt) == ("failed", 1, True)


def test_what_the_host_was_handling_says_nothing_of_the_call():
    try:
        raise TimeoutError
    except TimeoutError:
        assert outcomes(Provider(ValueError()).agent().execute(RETRY)) == ["failed", "done"]


@pytest.mark.parametrize(
    ("rule", "sent", "error", "outcome"),
    [
        ("allow", 1, ValueError, "in doubt"),
        ("allow", 0, TimeoutError, "in doubt"),
        ("allow", 0, ValueError, "failed"),
        ("read", 1, TimeoutError, "failed"),
    ],
)
def test_a_generator_that_fails_midway_is_in_doubt(rule, sent, error, outcome):
    def send_all() -> Iterator[int]:
        yield from range(sent)
        raise error

    assert outcomes(Agent(tools=[send_all], policy=Policy.parse(f"{rule} send_all")).execute("send_all()")) == [outcome]


@pytest.mark.parametrize("error", [TimeoutError(), ConnectionResetError()], ids=repr)
def test_a_plans_retry_of_an_idempotent_call_keeps_the_key_until_it_succeeds(error):
    provider = Provider(error, ValueError())
    run = provider.agent(idempotent=True).execute(RETRY + "\ncharge(5)")
    assert (run.status, outcomes(run)) == ("completed", ["in doubt", "failed", "done", "done"])
    assert [key == provider.keys[0] for key in provider.keys] == [True, True, True, False]


def test_a_later_attempt_that_fails_does_not_hide_a_time_out():
    provider = Provider(TimeoutError(), ValueError())
    run = provider.agent(idempotent=True, retries=1).execute(RETRY)
    assert (outcomes(run), len(set(provider.keys))) == (["in doubt", "done"], 1)


def test_a_failure_after_a_crash_does_not_hide_the_attempt_before_it():
    provider = Provider(SystemExit(), ValueError())
    agent = provider.agent(idempotent=True, retries=0)
    with pytest.raises(SystemExit):
        agent.execute(RETRY)
    assert (outcomes(agent.resume(only_run(agent))), len(set(provider.keys))) == (["in doubt", "done"], 1)


def test_a_replan_keeps_the_key_across_a_pause():
    provider = Provider(TimeoutError())
    agent = provider.agent("charge(5)", "charge(cents=5)", idempotent=True)
    run = answer(agent, agent.run("Charge"))
    assert (outcomes(run), len(provider.keys), len(set(provider.keys))) == (["in doubt", "done"], 2, 1)


def test_while_a_key_is_open_another_call_of_the_tool_needs_a_person():
    provider = Provider(TimeoutError())
    run = provider.agent(idempotent=True).execute("try:\n    charge(5)\nexcept TimeoutError:\n    charge(6)")
    assert (len(provider.keys), "may repeat its effect" in run.pending[0].reason) == (1, True)


def test_keys_are_unique_and_do_not_number_the_calls():
    provider = Provider()
    runs = [provider.agent().execute("charge(1)\ncharge(1)") for _ in range(2)]
    assert len({key.replace(runs[0].id, "").replace(runs[1].id, "") for key in provider.keys}) == 4
