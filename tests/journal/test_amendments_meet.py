"""Amendments where they meet replans, sub-plans, turns, storage and crashes. Every planner here is scripted."""

import pytest

from bactrian import Amend, Tool
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import POLICY, Bank, answer
from tests.journal.cabinet import Cabinet

ASKS = POLICY + "ask pay when amount > 10\n"


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "effects")


@pytest.mark.parametrize("batches", [False, True])
@pytest.mark.parametrize("again", [50, 60])
def test_a_call_amended_into_an_effect_of_an_earlier_attempt_reuses_it(bank, again, batches):
    planner = ScriptedPlanner("pay('ann', 50)\n1 / (rate() - 2)", f"pay('ann', {again})\npay('ann', 70)")
    agent = bank.agent(policy=ASKS, planner=planner, preflight=False, batch_approvals=batches)
    run = agent.run("Pay")
    while run.pending:
        run = answer(agent, run, Amend(amount=20))
    for each in (run, agent.get(run.id)):
        assert [call.outcome for call in each.calls if call.tool == "pay"] == ["done", "reused", "done"]
    assert (run.status, bank.effects) == ("completed", ["pay ann 20"] * 2)


@pytest.mark.parametrize(("amount", "effects"), [(20, ["pay ann 20"]), (500, [])])
@pytest.mark.parametrize("tool", ["pay", "lent"])
def test_the_call_of_a_sub_plan_is_amended_and_judged_again(bank, tool, amount, effects):
    plan = f"def lent(to: str, amount: int) -> None:\n    pay(to, amount)\ndelegate('Pay', tools=[{tool}])"
    planner = ScriptedPlanner(f"{tool}('ann', 50)\nfinal_answer('paid')")
    agent = bank.agent(policy=ASKS + "allow delegate\ndeny pay when amount > 100", planner=planner)
    run = answer(agent, agent.execute(plan), Amend(amount=amount))
    assert (run.status, bank.effects) == ("completed" if effects else "blocked", effects)


def test_overlapping_turns_that_are_amended_to_one_call_make_it_once(bank):
    agent = bank.agent(policy=ASKS, planner=ScriptedPlanner("pay('ann', 50)", "pay('ann', 60)"))
    runs = [agent.run(request, conversation="chat") for request in ("Pay", "Pay more")]
    assert [answer(agent, run, Amend(amount=20)).status for run in runs] == ["completed", "blocked"]
    assert bank.effects == ["pay ann 20"]


def test_the_label_goes_to_the_amended_key_of_storage(tmp_path):
    agent = Cabinet(tmp_path / "cabinet").agent(None, "ask write_file")
    (name,) = list((run := agent.execute("write_file('a', customers())")).pending[0].arguments)[:1]
    assert answer(agent, run, Amend(**{name: "b"})).status == "completed"
    assert agent.execute("print(read_file('b'))").label.tags == {"pii"}


def test_an_amended_call_in_doubt_is_made_again_as_amended_and_cannot_be_changed(bank):
    def order(item: str) -> None:
        bank.note(item)
        if len(bank.effects) == 1:
            raise TimeoutError

    agent = bank.agent(policy="ask order", tools=[Tool(order)])
    run = answer(agent, agent.execute("order('tea')"), Amend(item="milk"))
    assert (run.pending[0].in_doubt, run.pending[0].arguments) == (True, {"item": "milk"})
    with pytest.raises(ValueError, match="in doubt"):
        answer(agent, run, Amend(item="rum"))
    assert (answer(agent, run).status, bank.effects) == ("completed", ["note milk"] * 2)


def test_a_release_that_knows_no_amendments_finds_the_call_refused(bank):
    agent = bank.agent(policy=ASKS)
    run = agent.execute("pay('ann', 50)")
    *updates, run = agent.stream_resume(run.id, {run.pending[0].id: Amend(amount=20)})
    (stored,) = (event.details for event in agent._setup.store.events(run.id) if event.kind == "answer")
    assert (stored["answer"], stored["amended"]) == ("refused", ["amount"])
    assert (updates[0].answer, agent.get(run.id).calls[0].outcome) == ("granted", "done")
