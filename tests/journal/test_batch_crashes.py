"""A run dies at every moment of a batch: while it asks ahead, while answers are stored, and among its calls."""

import sys
from contextlib import suppress
from itertools import count

import pytest

from bactrian.journal.approvals import leave_answers
from bactrian.journal.sql import SqlStore
from bactrian.journal.stores import MemoryStore
from tests.journal.bank import Bank, die, fork
from tests.journal.test_crashes import around_writes, at

PLAN = "to = bills()[0].sender\npay(to, 1)\nnote('between')\npay(to, 2)\npay(to, 3)\nprint('paid')"
EFFECTS = ["pay gas@example.com 1", "note between", "pay gas@example.com 2", "pay gas@example.com 3"]


def answer_in_parts(agent):
    run = agent.execute(PLAN)
    first, second, third = run.pending
    leave_answers(agent._setup.store, run.id, {third.id: True})
    assert agent.resume(run.id, {first.id: True}).pending == (second,)
    return agent.resume(run.id, {second.id: True}).status


def finish(agent, bank):
    """As an honest person would, who looks at the ledger. Returns the answers about calls in doubt."""
    store, doubts = agent._setup.store, []
    run = agent.resume(store.runs()[0].id)
    while run.pending:
        answers = {request.id: True for request in run.pending}
        if (first := run.pending[0]).in_doubt:
            has_happened = " ".join([first.tool, *map(str, first.arguments.values())]) in bank.effects
            doubts.append("done" if has_happened else True)
            answers = {first.id: doubts[-1]}
        run = agent.resume(run.id, answers)
    assert (run.status, run.output, bank.effects) == ("completed", "paid\n", EFFECTS), run.error
    for kind in ("ask", "answer"):
        keys = [event.key for event in store.events(run.id) if event.kind == kind]
        assert len(keys) == len(set(keys)) == 3 + len(doubts)
    return doubts


def test_an_exit_at_any_moment_repeats_no_effect_and_no_question(tmp_path):
    doubts = []
    for number in count(2):
        bank = Bank(tmp_path / f"ledger-{number}")
        agent, bank.moment = bank.agent(batch_approvals=True, preflight=False), at(number, sys.exit)
        with pytest.MonkeyPatch.context() as patch, suppress(SystemExit):
            around_writes(MemoryStore, bank.moment, patch.setattr, ("create", "append"))
            assert answer_in_parts(agent) == "completed"
            break
        doubts += finish(agent, bank)
    # For each of four effects: two moments on each side of it, between its two writes.
    assert [doubts.count(each) for each in (True, "done")] == [8, 8]


@pytest.mark.parametrize(
    "url",
    [pytest.param("sqlite", marks=pytest.mark.slow), pytest.param("postgres", marks=pytest.mark.postgres)],
    indirect=True,
)
def test_a_process_killed_at_any_moment_repeats_no_effect_and_no_question(url, tmp_path):
    assert answer_in_parts(Bank(tmp_path / "warm-up").agent(batch_approvals=True)) == "completed"
    doubts = []
    for number in count(1):
        bank = Bank(tmp_path / f"ledger-{number}")

        def victim(bank=bank, number=number):
            agent, bank.moment = bank.agent(url, batch_approvals=True), at(number, die)
            around_writes(SqlStore, bank.moment)
            return answer_in_parts(agent)

        if fork(victim)() == "completed":
            break
        doubts += fork(lambda bank=bank: finish(bank.agent(url, batch_approvals=True), bank))()
    assert [doubts.count(each) for each in (True, "done")] == [8, 8]
