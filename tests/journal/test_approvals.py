import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from pydantic import AfterValidator

from bactrian import Limits, Vouch
from bactrian.journal import owners
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import ASKS, POLICY, answer, fork

PAID = ["note begun", "pay gas@example.com 5"]


def test_a_run_pauses_in_one_process_and_ends_in_another_with_the_same_labels(bank, url):
    def pause():
        run = bank.agent(url).execute(ASKS)
        return run.id, run.status, run.pending

    run_id, status, (request,) = fork(pause)()
    assert (status, request.tool, request.arguments) == ("paused", "pay", {"to": "gas@example.com", "amount": 5})
    assert "trusted(to)" in request.reason and "bills" in request.reason
    agent = bank.agent(url)
    resumed = agent.resume(run_id, {request.id: True})
    stored = agent.resume(run_id, {request.id: True})
    assert bank.effects == PAID
    unbroken = bank.agent(approver=lambda request: True).execute(ASKS)

    def seen(run):
        labels = [(text, label.origins, label.readers, label.tags) for text, label in (*run.pieces, ("", run.label))]
        return run.status, labels, [(call.tool, call.outcome, call.decision) for call in run.calls]

    assert seen(resumed) == seen(stored) == seen(unbroken)
    assert resumed.label.tags == {"billing"} and not resumed.label.trusted


def test_no_answer_leaves_a_run_waiting_and_a_refusal_ends_it(bank, url):
    agent = bank.agent(url)
    paused = agent.execute(ASKS)
    assert agent.resume(paused.id).pending == paused.pending
    refused = answer(agent, paused, False)
    assert (refused.status, refused.calls[-1].outcome) == ("blocked", "refused")
    assert (answer(agent, paused, True).status, bank.effects) == ("blocked", ["note begun"])


def test_an_expired_request_cannot_be_granted(bank, monkeypatch):
    agent = bank.agent(limits=Limits(approval_seconds=60))
    paused = agent.execute(ASKS)

    class Later(type(paused.pending[0].expires)):
        @classmethod
        def now(cls, zone):
            return paused.pending[0].expires

    monkeypatch.setattr("bactrian.journal.approvals.datetime", Later)
    run = answer(agent, paused)
    assert (run.status, run.error.message, bank.effects) == ("blocked", "approval for `pay` expired", ["note begun"])


def test_an_approval_covers_one_call_and_a_vouch_covers_one_value(bank):
    agent = bank.agent()
    plan = "to = bills()[0].sender\nfor n in range(4):\n    pay(to, n)\npay('x' + to, 9)"
    first = agent.execute(plan)
    second = answer(agent, first)
    assert answer(agent, first).pending == second.pending and len(bank.effects) == 1
    last = answer(agent, second, Vouch("gas@example.com"))
    assert (last.pending[0].arguments["to"], len(bank.effects)) == ("xgas@example.com", 4)
    assert (answer(agent, last).status, len(bank.effects)) == ("completed", 5)
    assert agent.execute(plan).pending[0].arguments["amount"] == 0


@pytest.mark.parametrize("verdict", ["yes", 1, None, "done", Vouch("eve@example.com")])
def test_an_answer_that_does_not_fit_raises_and_changes_nothing(bank, verdict):
    agent = bank.agent()
    paused = agent.execute(ASKS)
    with pytest.raises(ValueError, match=r"an answer is|must be an argument"):
        answer(agent, paused, verdict)
    with pytest.raises(ValueError, match="has no request"):
        agent.resume(paused.id, {agent.execute("pay(bills()[0].sender, 1)").pending[0].id: True})
    with pytest.raises(TypeError, match="gives each request's id its answer"):
        agent.resume(paused.id, True)
    with pytest.raises(TypeError, match="named by its `id`"):
        agent.resume(paused)
    assert (answer(agent, paused).status, bank.effects) == ("completed", PAID)


@pytest.mark.parametrize(
    ("rule", "answers", "status", "effects"),
    [
        ("deny pay, note", [True], "blocked", PAID[:1]),
        ("allow pay", [], "completed", PAID),
        ("allow pay", [False], "blocked", PAID[:1]),
    ],
)
def test_the_pending_call_alone_is_judged_by_the_new_policy(bank, url, rule, answers, status, effects):
    paused = bank.agent(url).execute(ASKS)
    run = bank.agent(url, POLICY + rule).resume(paused.id, {paused.pending[0].id: answers[0]} if answers else {})
    assert (run.status, run.calls[0].outcome, bank.effects) == (status, "done", effects)


def test_the_pending_call_is_judged_by_the_new_facts(bank):
    frozen = ["someone@example.com"]
    agent = bank.agent(policy=POLICY + "deny pay when to in frozen()", facts={"frozen": lambda: frozen})
    paused = agent.execute(ASKS)
    frozen.append("gas@example.com")
    run = answer(agent, paused)
    assert (run.status, run.calls[-1].outcome, bank.effects) == ("blocked", "denied", ["note begun"])


def test_a_changed_or_missing_tool_is_named_and_the_run_is_left_alone(bank, url):
    def pay(to: str, amount: str) -> None:
        raise AssertionError

    agent, others = bank.agent(url), [bank.bills, bank.rate, bank.note, bank.archive]
    paused = agent.execute(ASKS)
    changed = answer(bank.agent(url, tools=[*others, pay]), paused)
    missing = answer(bank.agent(url, POLICY.replace("allow pay", "#"), tools=others), paused)
    assert "the tool `pay` has other parameters" in changed.error.message
    assert "the tool `pay` is missing" in missing.error.message
    assert agent.resume(paused.id).pending == paused.pending
    assert (answer(agent, paused).status, bank.effects) == ("completed", PAID)


def test_a_replay_that_misses_an_effect_does_not_go_on_to_repeat_it(bank):
    stale = []

    def fresh(text):
        if text in stale:
            raise ValueError("too late")
        return text

    def note(text: Annotated[str, AfterValidator(fresh)]) -> None:
        bank.note(text)

    planner = ScriptedPlanner(ASKS, "note('begun again')")
    agent = bank.agent(tools=[bank.bills, bank.rate, bank.pay, note, bank.archive], planner=planner)
    paused = agent.run("Pay the bill")
    stale.append("begun")
    run = answer(agent, paused)
    assert (run.status, bank.effects) == ("failed", ["note begun"])
    assert "stops short of call 1.1" in run.error.message
    stale.clear()
    assert (agent.resume(paused.id).status, bank.effects) == ("completed", PAID)


def test_of_racing_threads_one_wins(bank, url):
    agent, lost = bank.agent(url), threading.Semaphore(0)
    paused, line = agent.execute(ASKS), threading.Barrier(4)

    def resume(_):
        line.wait()
        run = answer(agent, paused)
        lost.release()
        return run

    def wait_for_the_losers():
        bank.moment = lambda: None
        assert all(lost.acquire(timeout=30) for _ in range(3))

    bank.moment = wait_for_the_losers
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(resume, range(4)))
    assert sorted(run.status for run in runs) == ["completed", "failed", "failed", "failed"]
    assert all("another process or thread" in run.error.message for run in runs if run.error)
    assert bank.effects == PAID


def test_of_racing_processes_one_wins(bank, url):
    def pause():
        run = bank.agent(url).execute(ASKS)
        return run.id, {run.pending[0].id: True}

    arguments, (start, go), (hear, tell) = fork(pause)(), os.pipe(), os.pipe()

    def resume():
        agent, bank.moment = bank.agent(url), lambda: os.read(hear, 1)  # The winner waits for both losers.
        os.read(start, 1)
        status = agent.resume(*arguments).status
        os.write(tell, b".")
        return status

    racers = [fork(resume) for _ in range(3)]
    os.write(go, b"...")
    assert (sorted(wait() for wait in racers), bank.effects) == (["completed", "failed", "failed"], PAID)
    for descriptor in (start, go, hear, tell):
        os.close(descriptor)


def test_an_owner_taken_for_dead_cannot_act_when_it_comes_back(bank, url):
    def stall(event):
        if event.kind == "decision":
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(owners, "is_held", lambda run: False)
                bank.agent(url).resume(event.run_id)

    run = bank.agent(url, on_event=stall).execute("note('a')")
    assert (run.status, bank.effects) == ("failed", ["note a"])
    assert "taken over" in run.error.message
