"""What a host and its users are told of their mistakes, and when. Every planner here is scripted."""

import asyncio

import pytest

from bactrian import Agent, Amend, Answer, Policy, Untrusted
from bactrian.updates import Answered, Started
from tests.journal.bank import answer
from tests.journal.crashes import Planner


def pay(cents: int, to: list[str]) -> None: ...


def agent_with(rule=""):
    planner = Planner({"Pay": "pay(5, ['ann'])"})
    return Agent(tools=[pay], policy=Policy.parse(f"ask pay\n{rule}"), planner=planner)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"conversation": "a\nb"}, "conversation's name"),
        ({"inputs": {"pay": 1}}, "cannot be named"),
        ({"inputs": {"a": object()}}, "cannot be used"),
        ({"inputs": {"a": Untrusted(1, type=str)}}, "does not have its type"),
        ({"instructions": 5}, "instructions"),
        ({"request": 5}, "must be text"),
    ],
)
def test_a_stream_refuses_a_wrong_argument_at_the_call(options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        agent_with().stream(**{"request": "Pay", **options})


def test_starting_a_stream_raises_what_only_the_store_shows_and_loses_no_update():
    agent = agent_with()

    async def main():
        first, *_, run = [each async for each in await agent.stream("Pay", user="ann", conversation="c").start()]
        assert isinstance(first, Started)
        with pytest.raises(ValueError, match="another user"):
            await agent.stream("Pay", user="bob", conversation="c").start()
        with pytest.raises(ValueError, match="does not fit"):
            await agent.stream_resume(run.id, {run.pending[0].id: Amend(cents="lots")}).start()
        first, *_, run = [each async for each in await agent.stream_resume(run.id, {run.pending[0].id: True}).start()]
        assert (type(first), run.status) == (Answered, "completed")
        assert [each.status async for each in await agent.stream_resume(run.id).start()] == ["completed"]

    asyncio.run(main())


@pytest.mark.parametrize(
    ("condition", "change"),
    [
        ("cents > 50000", Amend(cents=90000)),
        ("cents > 50000 and not trusted(cents)", Amend(cents=90000)),
        ("cents > 50000 and not public(cents)", Amend(cents=90000)),
        ("any(each == 'eve' for each in to)", Amend(to=["eve"])),
    ],
)
def test_an_amended_value_is_not_said_to_come_from_the_old_ones_source(condition, change):
    agent, inputs = agent_with(f"deny pay when {condition}"), {"invoice": Untrusted([12000, "ann"])}
    run = answer(agent, agent.execute("pay(invoice[0], [invoice[1]])", inputs=inputs), change)
    told = run.calls[0].decision.explanation
    assert run.status == "blocked" and "an approver" in told and "`invoice`" in told
    assert "value came from" not in told and "may have chosen" not in told


def test_a_value_that_was_left_alone_keeps_its_source():
    agent, inputs = agent_with("deny pay when cents > 9 and not trusted(to)"), {"invoice": Untrusted("ann")}
    run = answer(agent, agent.execute("pay(1, [invoice])", inputs=inputs), Amend(cents=10))
    assert "That value came from the input `invoice`" in run.calls[0].decision.explanation


@pytest.mark.parametrize(
    ("schema", "given", "told"),
    [
        ("str", 5, "the answer should be text"),
        ("int", 1.5, "the answer should be a whole number"),
        ("bool", "perhaps", "the answer should be yes or no"),
        ("list[float]", [1, "x"], "item 2 should be a number"),
        ("int | float", "x", "the answer should be a whole number or a number"),
        ("Literal['a', 'b']", "c", "the answer should be 'a' or 'b'"),
        ("Place", {}, "`town` is missing"),
    ],
)
def test_an_answer_that_does_not_fit_is_explained_in_plain_words(schema, given, told):
    agent = agent_with("allow ask_user")
    run = agent.execute(f"class Place(BaseModel):\n    town: str\nprint(ask_user('Which?', {schema}))")
    assert answer(agent, run, Answer(given)).pending[0].reason.endswith(f"{told}; please answer again")
