"""Several people who answer one request, and what is kept of who did."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from bactrian import Amend, Refuse
from bactrian.cli import app
from tests.journal.bank import POLICY, Bank, answer

ASKS = POLICY + "ask pay, archive\n"


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "effects")


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


@pytest.mark.parametrize(("toms", "effects"), [(True, ["pay ann 50"]), (Amend(amount=7), ["pay ann 7"]), (False, [])])
def test_of_two_answers_at_once_one_counts(bank, store, toms, effects):
    run, together = bank.agent(store, ASKS).execute("pay('ann', 50)"), threading.Barrier(2, timeout=10)

    def reply(name, response):
        agent = bank.agent(store, ASKS)
        together.wait()
        agent.resume(run.id, {run.pending[0].id: response}, by=name)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(reply, ["meg", "tom"], [Amend(amount=20), toms]))
    (call,) = bank.agent(store, ASKS).get(run.id).calls
    assert bank.effects == {"meg": ["pay ann 20"], "tom": effects}[call.answered_by]


def test_an_answer_given_while_another_is_acted_on_changes_nothing(bank, store):
    agent, late = bank.agent(store, ASKS), []
    run = agent.execute("pay('ann', 50)")
    bank.moment = lambda: late.append(bank.agent(store, ASKS).resume(run.id, {run.pending[0].id: False}, by="tom"))
    ended = agent.resume(run.id, {run.pending[0].id: True}, by="meg")
    assert (ended.status, ended.calls[0].answered_by, bank.effects) == ("completed", "meg", ["pay ann 50"])
    assert [each.status for each in late] == ["failed", "failed"]


def test_an_amended_call_has_a_key_of_its_own_and_keeps_it_through_a_crash(bank, store):
    events = []
    agent = bank.agent(store, ASKS, on_event=events.append)
    run = agent.execute("archive('old')")
    (before,) = {event.details["idempotency_key"] for event in events if event.kind == "decision"}

    def crash():
        if bank.effects:
            raise SystemExit

    bank.moment = crash
    with pytest.raises(SystemExit):
        answer(agent, run, Amend(name="new"))
    bank.moment = lambda: None
    assert bank.agent(store, ASKS).resume(run.id).status == "completed"
    first, again = bank.effects
    assert first == again and first.startswith("archive new ") and before not in first


@pytest.mark.parametrize("response", [True, Amend(amount=7), Refuse("too much")])
def test_the_audit_export_names_who_answered(bank, store, response):
    agent = bank.agent(store, ASKS)
    run = agent.execute("pay('ann', 50)")
    agent.resume(run.id, {run.pending[0].id: response}, by="meg")
    lines = map(json.loads, CliRunner().invoke(app, ["runs", "export", "--store", store]).stdout.splitlines())
    assert [line["details"]["by"] for line in lines if line["kind"] == "answer"] == ["meg"]
