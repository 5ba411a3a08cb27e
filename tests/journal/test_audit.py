import json

import pytest

from bactrian.journal.events import first_break
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from tests.journal.bank import ASKS, POLICY, answer


def test_the_callback_gets_exactly_the_events_of_the_journal(bank, url):
    heard = []
    agent = bank.agent(url, on_event=heard.append)
    run = answer(agent, agent.execute(ASKS))
    assert heard == Journal.read(open_store(url), run.id).events
    kinds = "run plan decision start result decision result decision ask pause answer start result end"
    assert [event.kind for event in heard] == kinds.split()


def test_a_callback_that_raises_is_logged_and_stops_nothing(bank, caplog):
    assert bank.agent(on_event=lambda event: 1 / 0).execute("note('a')").status == "completed"
    assert "`on_event` raised" in caplog.text


def test_an_export_without_values_holds_no_data(bank):
    def broken() -> str:
        raise ValueError("MARK-error")

    heard = []
    agent = bank.agent(
        policy=POLICY + 'read broken\ndeny note when tagged(text, "billing")',
        tools=[bank.bills, bank.rate, bank.pay, bank.note, bank.archive, broken],
        planner=ScriptedPlanner(
            "b = bills()[0]\nprint(b)\npay(extract('Who?', b), 1)\nbroken()", "note(b.sender)", "{}[b.sender]"
        ),
        quarantine=ScriptedQuarantine(lambda text, schema: "MARK-answer"),
        on_event=heard.append,
        preflight=False,
    )
    run = answer(agent, agent.run("MARK-request", user="MARK-user"))
    assert [call.outcome for call in run.calls] == ["done", "done", "done", "failed", "denied"]
    bare, full = (json.dumps([event.export(values=values) for event in heard]) for values in (False, True))
    for data in ("MARK-request", "MARK-user", "MARK-answer", "MARK-error", "gas@example.com"):
        assert data in full and data not in bare


@pytest.mark.parametrize("field", ["run_id", "sequence", "kind", "key", "time", "details", "values_hash", "hash"])
def test_the_chain_shows_where_an_export_was_edited(bank, field):
    heard = []
    bank.agent(on_event=heard.append).execute(ASKS)
    lines = [json.loads(json.dumps(event.export())) for event in heard]
    assert first_break(lines) is None
    for index, line in enumerate(lines):
        assert first_break([*lines[:index], line | {field: "edited"}, *lines[index + 1 :]]) == index + 1
    assert first_break(lines[:2] + lines[3:]) == 3
