"""Streams of an embedded agent. The planner is scripted."""

import asyncio
import json
import sys
import threading

import pytest

from bactrian import Agent, Limits, Policy
from bactrian.testing import ScriptedPlanner
from bactrian.updates import Decided, Printed, Started, as_json
from tests.runtime.streaming import Streaming, pieces, printed

PATIENCE = 10
POLICY = "read page, slow, broken\nallow act, observe, delegate\nask pay"


class Desk:
    def __init__(self, *plans, **options):
        self.go, self.ended, self.events = threading.Event(), threading.Event(), []
        tools = [self.page, self.slow, self.broken, self.act, self.pay]
        options |= {"planner": ScriptedPlanner(*plans), "on_event": self.hear, "preflight": False}
        self.agent = Agent(tools=tools, policy=Policy.parse(POLICY), **options)

    def hear(self, event):
        self.events.append(event)
        if event.kind == "end":
            self.ended.set()

    def page(self) -> str:
        return "outside"

    def slow(self) -> bool:
        return self.go.wait(PATIENCE)

    def broken(self) -> str:
        raise ConnectionError

    def act(self) -> bool:
        return self.slow()

    def pay(self, amount: int) -> None:
        pass


def kinds_of(updates):
    return " ".join(as_json(update)["type"] for update in updates)


def test_updates_tell_the_run_in_order_and_are_json():
    agent = Desk("print(page())\npay(1)\nprint('paid')").agent
    *first, paused = agent.stream("Pay")
    *second, run = agent.stream_resume(paused.id, {paused.pending[0].id: True})
    assert kinds_of(first) == "started planned decided finished printed decided asked"
    assert kinds_of(second) == "answered finished printed"
    assert {update.run_id for update in first + second} == {run.id}
    assert printed(first + second) == pieces(run)
    sent = json.loads(json.dumps([as_json(each) for each in [*first, paused, *second, run]]))
    assert (sent[4]["text"], sent[4]["label"]["origins"], sent[5]["arguments"]) == (
        "outside\n",
        ["page"],
        {"amount": 1},
    )
    assert (sent[-1]["status"], sent[-1]["output"]) == ("completed", "outside\npaid\n")
    assert kinds_of(agent.stream_resume(run.id)) == "run"
    assert list(map(as_json, agent.stream_resume(run.id, after=first[2].id)))[:-1] == sent[3:7] + sent[8:-1]


@pytest.mark.parametrize(
    "plan",
    [
        "print('early')\nprint(act())",
        "print('early')\nprint(slow())",
        "x = page()\nprint('early')\nprint(act())",
        "x = page()\nprint('early')\nprint(slow())",
        "x = page()\nprint('early')\ntry:\n    print(slow())\nexcept ValueError:\n    pass",
    ],
)
def test_output_arrives_before_the_slow_tool_that_follows_it_ends(plan):
    desk = Desk(plan)
    for update in desk.agent.stream("Go"):
        if isinstance(update, Printed):
            desk.go.set()
    assert update.output == "early\nTrue\n"


def test_output_is_written_during_a_computation_and_in_few_events():
    desk = Desk("for n in range(5_000):\n    print(n)")
    *updates, run = desk.agent.stream("Count")
    assert printed(updates) == pieces(run) and len(run.pieces) == 5_000
    assert 1 <= sum(event.kind == "output" for event in desk.events) < 200


@pytest.mark.parametrize(
    ("plans", "output"),
    [
        (["print('a')\nx = broken()\nprint('b')\nfor n in range(9_000):\n    pass\nprint(page(), x)"], "a\n"),
        (["print('a')\npay(1)\nprint('b')\npay(2)\nprint('c')"], "a\n"),
        (["print('a')\ndelegate('Look', tools=[page])", "print('hidden')\nprint(page())\nfinal_answer('x')"], "a\n"),
    ],
)
def test_what_is_taken_back_or_hidden_is_never_streamed(plans, output):
    agent = Desk(*plans, batch_approvals=True, limits=Limits(replans=0)).agent
    assert Streaming(agent).run("Go").output == output


def test_a_run_that_is_parked_between_its_approvals_repeats_nothing():
    agent = Streaming(Desk("for n in range(8):\n    print(n)\n    pay(n)").agent)
    run = agent.run("Pay")
    while run.pending:
        run = agent.resume(run.id, {run.pending[0].id: True})
    decided = [update.arguments["amount"] for update in agent.heard[run.id] if isinstance(update, Decided)]
    assert (run.output, decided) == ("0\n1\n2\n3\n4\n5\n6\n7\n", list(range(8)))


def test_a_run_that_is_cancelled_after_a_crash_keeps_what_was_streamed():
    desk, heard = Desk("print(page())\nact()"), []
    desk.slow = sys.exit
    with pytest.raises(SystemExit):
        heard.extend(desk.agent.stream("Go"))
    desk.agent.cancel(heard[0].run_id)
    run = desk.agent.resume(heard[0].run_id)
    assert (run.output, pieces(run), run.label.origins) == ("outside\n", printed(heard), {"page"})


@pytest.mark.parametrize("way", ["break", "aclose", "cancel"])
def test_a_reader_that_leaves_loses_no_run(way):
    desk = Desk("print(act())")

    async def read():
        stream = desk.agent.stream("Go")
        async for update in stream:
            if isinstance(update, Decided):
                if way == "break":
                    break
                await stream.aclose() if way == "aclose" else asyncio.current_task().cancel()

    async def main():
        await asyncio.wait([asyncio.create_task(read())])
        desk.go.set()
        await asyncio.to_thread(desk.ended.wait, PATIENCE)

    asyncio.run(main())
    assert (desk.events[-1].details["status"], desk.events[-1].values["texts"]) == ("completed", ["True\n"])


def test_a_stream_queues_behind_arun_and_a_time_out_loses_no_update():
    desk = Desk("act()", "print('second')", max_runs=1)

    async def main():
        first, stream = asyncio.create_task(desk.agent.arun("First")), desk.agent.stream("Second")
        await asyncio.sleep(0)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.05)
        desk.go.set()
        return await first, [update async for update in stream]

    first, updates = asyncio.run(main())
    assert (first.status, type(updates[0]), updates[-1].output) == ("completed", Started, "second\n")


def test_a_place_that_is_no_id_is_refused():
    with pytest.raises(ValueError, match="`after` takes the `id` of an update"):
        Desk().agent.stream_resume("run", after="last")
