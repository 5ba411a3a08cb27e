"""Answers that change a call, give a reason or name a person. Every planner here is scripted."""

import pytest

from bactrian import Agent, Amend, Limits, Policy, Refuse, Tool
from bactrian.journal.approvals import leave_answers
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from bactrian.report import render_report
from tests.journal.bank import POLICY, Bank, answer
from tests.journal.crashes import Planner

ASKS = POLICY + "ask pay when amount > 10\n"


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "effects")


def journal_of(agent, run):
    return Journal.read(agent._setup.store, run.id)


def test_the_tool_and_the_record_have_the_amended_call(bank):
    agent = bank.agent(policy=ASKS)
    run = agent.execute("pay('ann', 50)\npay('bob', 60)")
    run = agent.resume(run.id, {run.pending[0].id: Amend(amount="20")}, by="meg")
    run = agent.resume(run.id, {run.pending[0].id: True}, by="tom")
    assert (run.status, bank.effects) == ("completed", ["pay ann 20", "pay bob 60"])
    for each in (run, stored_run(journal_of(agent, run))):
        seen = [(call.arguments["amount"], call.amended, call.answered_by) for call in each.calls]
        assert seen == [(20, ("amount",), "meg"), (60, (), "tom")]


@pytest.mark.parametrize(("bad", "problem"), [(Amend(amount="lots"), "`amount`"), (Amend(sum=1), "no argument `sum`")])
def test_a_misfit_spends_nothing(bank, bad, problem):
    agent = bank.agent(policy=ASKS)
    run = agent.execute("pay('ann', 50)")
    before = len(journal_of(agent, run).events)
    with pytest.raises(ValueError, match=problem):
        answer(agent, run, bad)
    assert len(journal_of(agent, run).events) == before
    assert problem in bank.agent(policy=ASKS, approver=lambda _: bad).execute("pay('ann', 50)").pending[0].reason
    assert (answer(agent, run).status, bank.effects) == ("completed", ["pay ann 50"])


def test_a_misfit_left_without_the_tools_is_asked_again(bank):
    agent = bank.agent(policy=ASKS)
    run = agent.execute("pay('ann', 50)")
    leave_answers(agent._setup.store, run.id, {run.pending[0].id: Amend(amount="lots")})
    (again,) = agent.resume(run.id).pending
    assert (again.id, "does not fit" in again.reason, bank.effects) == (run.pending[0].id, True, [])
    assert (answer(agent, run, Amend(amount=3)).status, bank.effects) == ("completed", ["pay ann 3"])


@pytest.mark.parametrize("rule", ["deny pay when amount > 100", "deny pay when total(amount, per=user) > 100"])
def test_no_amendment_overturns_a_denial(bank, rule):
    agent = bank.agent(policy=ASKS + rule)
    run = answer(agent, agent.execute("pay('ann', 50)", user="ann"), Amend(amount=500))
    assert (run.status, run.calls[0].outcome, bank.effects) == ("blocked", "denied", [])


@pytest.mark.parametrize("scope", ["", ", per=user"])
@pytest.mark.parametrize("batches", [False, True])
def test_totals_count_the_amended_call(bank, scope, batches):
    agent = bank.agent(policy=ASKS + f"deny pay when total(amount{scope}) > 100", batch_approvals=batches)
    run = agent.execute("pay('ann', 90)\npay('bob', 80)", user="ann")
    assert answer(agent, answer(agent, run, Amend(amount=20))).status == "completed"
    assert bank.effects == ["pay ann 20", "pay bob 80"]


def test_another_rule_asks_again_and_a_late_answer_does_not_count(bank):
    agent = bank.agent(policy=ASKS + "ask pay when amount > 1000")
    first = agent.execute("pay('ann', 50)")
    second = answer(agent, first, Amend(amount=5000))
    assert second.pending[0].arguments["amount"] == 5000 and "amount > 1000" in second.pending[0].reason
    assert (answer(agent, first).pending, bank.effects) == (second.pending, [])
    assert answer(agent, second, Amend(to="bob")).calls[0].amended == ("amount", "to")
    assert bank.effects == ["pay bob 5000"]


def test_an_amendment_washes_no_label(bank):
    agent = bank.agent(policy=POLICY + "deny pay when amount > 5 and not trusted(to)")
    run = answer(agent, agent.execute("pay(bills()[0].sender, 1)"), Amend(to="gas@example.com", amount=9))
    assert (run.status, bank.effects) == ("blocked", [])


def test_later_calls_of_a_batch_can_be_amended_first(bank):
    agent = bank.agent(policy=ASKS, batch_approvals=True)
    run = agent.execute("for n in (20, 30, 40):\n    pay('ann', n)")
    first, second, third = run.pending
    assert agent.resume(run.id, {second.id: Amend(amount=31)}).pending == (first, third)
    assert agent.resume(run.id, {first.id: Amend(amount=21), third.id: True}).status == "completed"
    assert bank.effects == ["pay ann 21", "pay ann 31", "pay ann 40"]


def test_a_long_run_is_amended_where_it_is_parked(bank):
    agent = bank.agent(policy=ASKS)
    run = agent.execute("for n in range(8):\n    pay('ann', 20 + n)")
    while run.pending:
        run = answer(agent, run, Amend(amount=run.pending[0].arguments["amount"] + 10))
    assert bank.effects == [f"pay ann {30 + n}" for n in range(8)]


@pytest.mark.parametrize(("amount", "status"), [(20, "completed"), (50, "paused")])
def test_a_replan_reuses_the_amended_call_and_asks_about_the_original(bank, amount, status):
    planner = Planner({"The plan stopped": f"pay('ann', {amount})", "Pay": "pay('ann', 50)\n1 / (rate() - 2)"})
    agent = bank.agent(policy=ASKS, planner=planner, preflight=False)
    assert (answer(agent, agent.run("Pay"), Amend(amount=20)).status, bank.effects) == (status, ["pay ann 20"])


def test_any_parameter_takes_exactly_its_value_through_a_replay():
    got = []

    def put(self: bytes, idempotency_key: str, when: tuple[int, int] = (0, 0)) -> None:
        got.append((self, when))

    agent = Agent(tools=[Tool(put, idempotent=True)], policy=Policy.parse("ask put"))
    run = answer(agent, agent.execute("put(b'a')\nput(b'b')"), Amend(self=b"\xff", when=(1, 2)))
    assert (answer(agent, run).status, got) == ("completed", [(b"\xff", (1, 2)), (b"b", (0, 0))])


def test_a_late_amendment_expires(bank):
    agent = bank.agent(policy=ASKS, limits=Limits(approval_seconds=1e-9))
    run = agent.execute("pay('ann', 50)")
    (question,) = (event for event in journal_of(agent, run).events if event.kind == "ask")
    run = agent.resume(run.id, {f"{run.id}-{question.key}": Amend(amount=1)})
    assert (run.status, bank.effects) == ("blocked", [])


def test_a_built_in_call_cannot_be_amended(bank):
    agent = bank.agent(policy=POLICY + "ask extract")
    with pytest.raises(ValueError, match="only a call of a tool"):
        answer(agent, agent.execute("extract('Who?', 'text')"), Amend(instruction="other"))


def test_a_refusal_keeps_its_reason_and_its_author(bank):
    agent = bank.agent(policy=ASKS, planner=Planner({"Pay": "pay('ann', 50)"}))
    run = agent.run("Pay")
    run = agent.resume(run.id, {run.pending[0].id: Refuse("<b>too much")}, by="meg")
    for each in (run, stored_run(journal_of(agent, run))):
        assert (each.status, each.calls[0].refusal, each.calls[0].answered_by) == ("blocked", "<b>too much", "meg")
        assert each.error.message.endswith("was refused by meg: <b>too much")
    page = render_report(journal_of(agent, run))
    assert "&lt;b&gt;too much" in page and "<b>too" not in page and "By meg" in page
