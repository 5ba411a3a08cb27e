"""Time-outs, retries, cancellation and budgets."""

import asyncio
import threading

import pytest

from bactrian import Agent, Limits, Policy, Tool, ToolDefinitionError
from bactrian.quarantine import Completion
from bactrian.state.budget import Budget
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from tests.journal.bank import ASKS, answer, fork


def agent_with(tool, policy, **options):
    return Agent(tools=[tool], policy=Policy.parse(policy), **options)


@pytest.fixture(params=["sync", "async"])
def hang(request):
    over = threading.Event()

    def blocking() -> None:
        over.wait(30)

    async def waiting() -> None:
        await asyncio.sleep(30)

    yield blocking if request.param == "sync" else waiting
    over.set()


def test_a_read_that_times_out_raises_in_the_plan(hang):
    agent = agent_with(Tool(hang, name="hang", timeout=0.01), "read hang")
    assert agent.execute("try:\n    hang()\nexcept TimeoutError:\n    print('late')").output == "late\n"


def test_an_effect_that_times_out_is_in_doubt_and_the_plan_cannot_retry_it(hang):
    agent = agent_with(Tool(hang, name="hang", timeout=0.01), "allow hang", approver=lambda request: True)
    first = agent.execute("try:\n    hang()\nexcept TimeoutError:\n    hang()")
    assert ([call.outcome for call in first.calls], first.pending[0].in_doubt) == (["in doubt"], True)
    second = answer(agent, first)
    assert second.pending[0].id != first.pending[0].id and answer(agent, first).pending == second.pending
    assert answer(agent, second, "done").status == "completed"


def test_the_clock_ends_a_run_that_waits_for_a_tool(hang):
    run = agent_with(Tool(hang, name="hang", timeout=20), "read hang", limits=Limits(seconds=0.1)).execute("hang()")
    assert (run.status, run.error.message) == ("exhausted", "the run took too long")


@pytest.mark.parametrize(("retries", "status"), [(3, "completed"), (2, "failed")])
def test_retries_back_off_and_keep_the_key(monkeypatch, retries, status):
    keys, delays = [], []
    monkeypatch.setattr(Budget, "sleep", lambda self, seconds: delays.append(seconds))

    def save(idempotency_key: str) -> None:
        keys.append(idempotency_key)
        if len(keys) < 4:
            raise ConnectionError

    run = agent_with(Tool(save, retries=retries, idempotent=True), "allow save").execute("save()\nsave()")
    assert (run.status, len(delays)) == (status, retries)
    assert [key == keys[0] for key in keys] == [True] * (retries + 1) + [False] * (status == "completed")
    assert all(0.05 * 2**attempt <= delay <= 0.1 * 2**attempt for attempt, delay in enumerate(delays))


def test_an_effect_cannot_have_retries_unless_it_is_idempotent(bank):
    with pytest.raises(ToolDefinitionError, match="could repeat its effect"):
        agent_with(Tool(bank.note, retries=1), "allow note")


def test_a_cancelled_run_cannot_be_approved(bank, url):
    agent = bank.agent(url)
    paused = agent.execute(ASKS)
    agent.cancel(paused.id)
    run = answer(agent, paused)
    assert (run.status, run.error.message, run.pending, bank.effects) == (
        "failed",
        "the run was cancelled",
        (),
        ["note begun"],
    )


def test_another_process_cancels_a_run_before_its_next_call(bank, url):
    def cancel():
        agent = bank.agent(url)
        agent.cancel(agent._setup.store.runs()[0].id)

    bank.moment = lambda: fork(cancel)()
    run = bank.agent(url).execute("note('a')\nnote('b')")
    assert (run.error.message, run.calls[0].outcome, bank.effects) == ("the run was cancelled", "done", ["note a"])


@pytest.mark.parametrize("victim", ["run", "tool"])
def test_cancelling_a_task_ends_the_run_and_leaves_its_effect_in_doubt(victim):
    async def main():
        tasks, ended = asyncio.Queue(), asyncio.Queue()

        async def slow() -> None:
            tasks.put_nowait(asyncio.current_task())
            await asyncio.sleep(30)

        async def listen(event):
            if event.kind in ("end", "pause"):
                ended.put_nowait(event.run_id)

        agent = agent_with(slow, "allow slow", planner=ScriptedPlanner("slow()\nslow()"), on_event=listen)
        running, tool = asyncio.create_task(agent.arun("Go")), await tasks.get()
        (running if victim == "run" else tool).cancel()
        run_id = await ended.get()
        await asyncio.wait([running, tool])
        assert tool.cancelled()
        return await agent.aresume(run_id)

    run = asyncio.run(asyncio.wait_for(main(), 20))
    assert (run.error.message, [call.outcome for call in run.calls]) == ("the run was cancelled", ["in doubt"])


def test_asynchronous_tools_work_after_a_fork():
    async def ping() -> int:
        return 1

    agent = agent_with(Tool(ping, timeout=5), "read ping")
    assert agent.execute("print(ping())").output == fork(lambda: agent.execute("print(ping())").output)() == "1\n"


class Priced:
    """A scripted model whose every reply uses 10 + 5 tokens and costs 0.25."""

    def __init__(self, model):
        self.model, self.name = model, model.name

    def complete(self, messages, *, schema=None):
        return Completion(
            text=self.model.complete(messages, schema=schema).text, input_tokens=10, output_tokens=5, cost=0.25
        )


def paused_and_replanned(bank, **limits):
    """Three tool calls and four model calls, on both sides of a pause and a replan."""
    planner = ScriptedPlanner("pay(extract('Who?', bills()), 1)\n1 / 0", "rate()\nprint(extract('Who?', 'x'))")
    quarantine = ScriptedQuarantine(lambda text, schema: "gas@example.com")
    agent = bank.agent(planner=Priced(planner), quarantine=Priced(quarantine), limits=Limits(**limits))
    paused = agent.run("Pay")
    assert paused.status == "paused"
    return agent, answer(agent, paused)


def test_usage_is_by_model_and_counts_nothing_twice(bank):
    agent, run = paused_and_replanned(bank, tool_calls=3, model_calls=4, tokens=46, cost=0.76)
    assert (run.status, run.usage.tool_calls, run.usage.tokens, run.usage.cost) == ("completed", 3, 60, 1.0)
    by_model = {name: (used.calls, used.input_tokens, used.output_tokens) for name, used in run.usage.models.items()}
    assert by_model == {"scripted planner": (2, 20, 10), "scripted quarantine": (2, 20, 10)}
    assert agent.resume(run.id).usage == run.usage


@pytest.mark.parametrize(("limit", "value"), [("tool_calls", 2), ("model_calls", 3), ("tokens", 45), ("cost", 0.75)])
def test_a_budget_spans_replans_and_resumptions(bank, limit, value):
    _, run = paused_and_replanned(bank, **{limit: value})
    assert (run.status, getattr(run.usage, limit)) == ("exhausted", value)
    assert f"Limits({limit}=" in run.error.help


@pytest.mark.parametrize("stop", ["pause", "crash", "approver"])
def test_time_spans_pauses_and_crashes_but_leaves_out_waiting_for_a_person(bank, monkeypatch, stop):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def advance(self, seconds):
            self.now += seconds
            return True

    def crash(event):
        if event.kind == "ask":
            raise KeyboardInterrupt(event.run_id)

    monkeypatch.setattr("bactrian.state.budget.time", clock := Clock())
    bank.moment = lambda: clock.advance(30)
    options = {
        "pause": {},
        "crash": {"on_event": crash},
        "approver": {"approver": lambda request: clock.advance(9_000)},
    }
    agent = bank.agent(limits=Limits(seconds=100), **options[stop])
    try:
        run = agent.execute(ASKS + "\nnote('late')")
    except KeyboardInterrupt as interrupt:
        run = agent.resume(*interrupt.args)
    clock.advance(9_000)
    run = answer(agent, run)
    assert (run.status, run.usage.seconds, len(bank.effects)) == ("exhausted", 120, 2)


def test_an_argument_too_long_to_print_does_not_fail_its_effect(bank):
    taken = []

    def pay(to: str, amount: int) -> None:
        taken.append(amount)

    run = bank.agent(tools=[bank.bills, bank.rate, pay, bank.note, bank.archive]).execute("pay('me', 10**5000)")
    assert (run.status, taken == [10**5000]) == ("completed", True)
