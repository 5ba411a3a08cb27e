"""`never` as a statement of the language. Proving it is tested with the analysis."""

import pytest

from bactrian import Agent, Policy, PolicyError, Tool
from bactrian.testing import ScriptedPlanner


def pay(to: str, amount: float) -> None: ...


def test_it_changes_no_decision_and_no_prompt():
    prompts = []
    for invariant in ("", 'never pay unasked when total(amount, per=user) > 1 because "it is a lot"', "never *"):
        planner = ScriptedPlanner("pay('ann', 5)")
        run = Agent(tools=[pay], policy=Policy.parse(f"allow pay\n{invariant}"), planner=planner).run("Pay Ann")
        assert run.status == "completed"
        prompts.append(planner.prompts[0])
    assert len(set(prompts)) == 1


@pytest.mark.parametrize(
    ("invariant", "message"),
    [
        ("never pya", "unknown tool `pya`"),
        ("never pay when amonut > 1", "amonut"),
        ("never pay unasked for clerk", "unknown role `clerk`"),
        ("never pay when amount > 1 else ask", "else"),
    ],
)
def test_it_is_checked_like_a_rule(invariant, message):
    with pytest.raises(PolicyError, match=message):
        Agent(tools=[pay], policy=Policy.parse(f"allow pay\n{invariant}"))


@pytest.mark.parametrize("word", ["never", "unasked", "lower", "storage"])
def test_its_words_are_not_reserved(word):
    policy = Policy.parse(f"""
        role {word}
        let limit = 3
        allow pay, {word} for {word}
        never {word} unasked when amount > limit
        source {word}: trusted
        test "names" for {word} {{
            pay(to="ann", amount=1) is allow
            {word}(to="ann", amount=1) is allow
        }}
    """)
    agent = Agent(tools=[pay, Tool(pay, name=word)], policy=policy)
    assert agent.execute(f"{word}('ann', 1)", role=word).status == "completed"
