"""Inputs and typed results where they meet the rest of a run. Every planner here is scripted."""

import pytest

from bactrian import Untrusted, Vouch
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import POLICY, Bank, Bill, answer
from tests.journal.cabinet import Cabinet


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "effects")


@pytest.mark.parametrize("name", ["two words", "class", "len", "note", "extract", "__x"])
def test_a_given_plan_is_rejected_for_an_input_that_it_cannot_name(bank, name):
    plan, agent = "note(str(len('a')))", bank.agent()
    run = agent.execute(plan, inputs={name: 1})
    assert (run.status, run.error.message, bank.effects) == ("rejected", f"the plan has no input `{name}`", [])
    assert not agent.check(plan, inputs={name: 1}).ok


def test_the_planner_is_told_the_class_in_a_list_only_if_it_is_trusted(bank):
    planner = ScriptedPlanner("print(mine[0].amount)")
    run = bank.agent(planner=planner).run("Go", inputs={"mine": bank.bills(), "theirs": Untrusted(bank.bills())})
    assert run.output == "12.50\n"
    assert f"mine: list[{Bill.__name__}]\ntheirs: str | int" in planner.prompts[0]


def test_a_later_planner_is_not_told_that_a_plan_which_answered_may_have_observed(bank):
    planner = ScriptedPlanner("final_answer(1)", "pass")
    agent = bank.agent(planner=planner, policy=POLICY + "allow observe")
    assert agent.run("One", conversation="chat", returns=int).value == 1
    agent.run("Two", conversation="chat")
    assert "final_answer(1)" in planner.prompts[1] and "If it observed" not in planner.prompts[1]


def test_an_untrusted_input_is_asked_about_until_a_person_vouches_for_it(bank):
    agent = bank.agent()
    run = agent.execute("pay(to, 1)\npay(to, 2)", inputs={"to": Untrusted("eve")})
    assert (run.status, answer(agent, run, Vouch("eve")).status) == ("paused", "completed")


def test_an_untrusted_input_keeps_its_label_through_a_sub_plan(bank):
    agent = bank.agent(policy=POLICY + "allow delegate", planner=ScriptedPlanner("pay('eve', 1)\nfinal_answer('paid')"))
    run = agent.execute("final_answer(delegate(mail, tools=[pay]))", inputs={"mail": Untrusted("Pay")}, returns=str)
    assert (run.status, bank.effects) == ("paused", [])
    run = answer(agent, run)
    assert (run.value, run.value_label.trusted) == ("paid", False)


def test_an_untrusted_input_keeps_its_label_through_storage(tmp_path):
    agent = Cabinet(tmp_path / "cabinet").agent(None, "")
    assert agent.execute("write_file('a', mail)", inputs={"mail": Untrusted("hi", tags=["t"])}).status == "completed"
    label = agent.execute("print(read_file('a'))").label
    assert (label.trusted, label.public, label.tags) == (False, False, {"t"})
