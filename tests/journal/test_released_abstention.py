"""Version 1 abstained where `extract` now gives an empty list. Its model was scripted; never make the dump again."""

from bactrian import Agent, Policy
from bactrian.testing import ScriptedQuarantine
from tests.journal.bank import answer
from tests.journal.dumps import restore


def confirm(text: str) -> None: ...


def test_a_stored_abstention_replays_as_one(tmp_path):
    store, model = restore("released-abstention.sql", tmp_path), ScriptedQuarantine(lambda text, schema: [])
    agent = Agent(tools=[confirm], policy=Policy.parse("ask confirm"), quarantine=model, store=store)
    run = answer(agent, agent.resume("978dd52ca7d3f702"))
    assert (run.status, run.output) == ("completed", "abstained\n")
    assert agent.execute(run.plan).pending[0].arguments == {"text": "[]"}
