"""A run that is carried on from where it is parked does just what its replay would."""

import asyncio
import threading
from contextvars import Context, ContextVar

import pytest

from bactrian import Agent, Answer, Limits, Policy
from bactrian.runs import parking, plan_loop
from bactrian.testing import ScriptedPlanner

POLICY = "source page: untrusted, public\nsource pay: trusted, public\nread page\nask pay\nallow ask_user"
LOOP = "for n in range(6):\n    pay(n)"
PLANS = [
    LOOP,
    "print('a')\n" + LOOP + "\n    print(page(), n)\npay(len(page()))",
    "def each():\n    for n in range(6):\n        yield pay(n)\nprint(list(each()))",
    "print(sorted(range(6), key=lambda n: -pay(n)))",
    "for n in range(6):\n    try:\n        if page():\n            pay(n)\n    finally:\n        print(n)",
    "for n in range(6):\n    print(ask_user('How many?', int))",
    "text = page()\nfor n in range(6):\n    print(ask_user('How many?', int))\npay(len(text))",
]
tenant = ContextVar("tenant", default=None)


class Shop:
    def __init__(self, plan=LOOP, policy=POLICY, **options):
        self.paid, self.events = [], []

        def pay(cents: int) -> int:
            self.paid.append((cents, tenant.get(), threading.get_ident()))
            return cents

        def page() -> str:
            return "text"

        policy, planner = Policy.parse(policy), ScriptedPlanner(plan)
        self.agent = Agent(tools=[pay, page], policy=policy, planner=planner, on_event=self.events.append, **options)

    def answer(self, run, answer=True):
        return self.agent.resume(run.id, {run.pending[0].id: Answer(3) if run.pending[0].schema else answer})

    def parked(self):
        run = self.answer(self.answer(self.answer(self.answer(self.agent.execute(LOOP)))))
        assert run.id in parking._lot.runs
        return run


@pytest.fixture
def replays(monkeypatch):
    plans, run_plan = [], plan_loop.run_plan
    monkeypatch.setattr(plan_loop, "run_plan", lambda *given, **named: plans.append(1) or run_plan(*given, **named))
    return plans


def story(plan, refused, **options):
    shop = Shop(plan, **options)
    runs = [shop.agent.run("Pay", conversation="c")]
    while runs[-1].pending:
        runs.append(shop.answer(runs[-1], len(runs) != refused))
    varying = {"seconds", "elapsed", "computed", "expires", "snapshot", "cache_key"}
    events = [
        (
            event.kind,
            event.key,
            {name: each for name, each in {**event.details, **event.values}.items() if name not in varying},
        )
        for event in shop.events
    ]
    results = [(run.status, run.error, run.calls, run.usage.tool_calls, repr((run.pieces, run.label))) for run in runs]
    return results, events, shop.paid


@pytest.mark.parametrize(
    ("plan", "refused", "calls"), [*((plan, 0, 99) for plan in PLANS), (PLANS[4], 5, 99), (LOOP, 0, 5)]
)
def test_both_ways_give_the_same_results_and_journal(plan, refused, calls, replays, monkeypatch):
    monkeypatch.setattr(parking, "SHORT_JOURNAL", 0)
    parked = story(plan, refused, limits=Limits(tool_calls=calls))
    assert len(replays) == 2
    monkeypatch.setattr(parking, "SHORT_JOURNAL", 10_000)
    assert story(plan, refused, limits=Limits(tool_calls=calls)) == parked
    assert len(replays) > 6


def test_asynchronous_callers_do_not_replay_either(replays, tmp_path):
    shop = Shop(store=f"sqlite:///{tmp_path}/runs.db")

    async def approve_all(run):
        while run.pending:
            tenant.set(len(shop.paid))
            run = await shop.agent.aresume(run.id, {run.pending[0].id: True})
        return run

    assert asyncio.run(approve_all(shop.agent.execute(LOOP))).status == "completed"
    assert [paid[:2] for paid in shop.paid] == [(n, n) for n in range(6)]
    assert len(replays) == 4


def test_tools_see_only_the_variables_and_the_thread_of_the_resumer():
    shop, context = Shop(), Context()
    context.run(tenant.set, "ann")
    run = context.run(shop.parked)
    context.run(tenant.set, "bob")
    shop.answer(context.run(shop.answer, run))
    assert shop.paid[3:] == [(n, name, threading.get_ident()) for n, name in [(3, "ann"), (4, "bob"), (5, None)]]


def test_a_run_that_went_on_elsewhere_is_replayed(tmp_path):
    here, there = (Shop(store=f"sqlite:///{tmp_path}/runs.db") for _ in range(2))
    run, moved = here.parked(), []
    assert here.agent._setup.store.info(run.id).owner == ""
    thread = threading.Thread(target=lambda: moved.append(there.answer(run)))
    thread.start()
    thread.join()
    assert here.answer(moved[0]).status == "completed"
    assert ([paid[0] for paid in here.paid], [paid[0] for paid in there.paid]) == ([0, 1, 2, 3, 5], [4])


def test_the_waiting_call_is_judged_afresh():
    shop = Shop(policy="deny pay when total(cents, per=user) > 12\nask pay")
    run = shop.parked()
    shop.answer(shop.agent.execute("pay(5)"))
    assert (shop.answer(run).status, len(shop.paid)) == ("blocked", 5)


def test_the_host_cannot_change_a_waiting_call():
    shop = Shop()
    run = shop.parked()
    run.pending[0].arguments["cents"] = run.calls[-1].arguments["cents"] = 99
    assert (shop.answer(run).calls[4].arguments, shop.paid[4][0]) == ({"cents": 4}, 4)


def test_a_cancelled_run_makes_no_further_call():
    shop = Shop()
    run = shop.parked()
    shop.agent._setup.store.cancel(run.id)
    assert (shop.answer(run).error.message, len(shop.paid)) == ("the run was cancelled", 4)


def test_a_bad_answer_loses_nothing():
    shop = Shop()
    run = shop.parked()
    with pytest.raises(ValueError, match="an answer is"):
        shop.answer(run, "yes")
    assert shop.answer(shop.answer(run)).status == "completed"


def test_the_oldest_is_dropped_without_a_trace():
    first = Shop()
    run = first.parked()
    before = len(first.events)
    for _ in range(parking._PLACES_PER_THREAD):
        Shop().parked()
    assert run.id not in parking._lot.runs
    assert (len(first.events), len(first.paid)) == (before, 4)
    assert first.answer(first.answer(run)).status == "completed"


def test_a_thread_that_ends_gives_its_places_back():
    before = parking._places._value
    thread = threading.Thread(target=Shop().parked)
    thread.start()
    thread.join()
    assert parking._places._value == before
