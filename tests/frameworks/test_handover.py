import asyncio
import importlib
import sys

import pytest

from bactrian import Answer
from bactrian.integrations.handover import Handover
from tests.frameworks.office import FORWARD, INJECTION, Office


@pytest.mark.parametrize("module", ["autogen", "crewai", "langchain", "langgraph", "openai_agents"])
def test_a_missing_extra_gives_the_install_command(module, monkeypatch):
    monkeypatch.setattr("bactrian.integrations.find_spec", lambda name: None)
    monkeypatch.delitem(sys.modules, f"bactrian.integrations.{module}", raising=False)
    with pytest.raises(ModuleNotFoundError, match=rf"pip install '\.\[{module.replace('_', '-')}\]'"):
        importlib.import_module(f"bactrian.integrations.{module}")


def test_the_host_gets_what_the_caller_does_not():
    runs = []

    async def keep(run):
        runs.append(run)

    answer = asyncio.run(Handover(Office(FORWARD).agent, on_run=keep).ado("Forward the note"))
    assert answer == "Sent.\n[untrusted text withheld]\n"
    assert INJECTION in runs[0].output


def test_a_failing_hook_does_not_reach_the_framework(caplog):
    handover = Handover(Office(FORWARD).agent, on_run=lambda run: int(run.output))
    assert handover.do("Forward the note").startswith("Sent.")
    assert "`on_run` raised" in caplog.text


def test_only_the_tools_named_are_granted():
    office = Office(FORWARD, FORWARD, FORWARD)
    assert "The run ended as" in Handover(office.agent, tools=["read_note"]).do("Forward the note")
    assert office.sent == []


def test_mistakes_in_the_set_up_raise_at_once():
    with pytest.raises(ValueError, match="admin"):
        Handover(Office().agent, role="admin")
    with pytest.raises(TypeError, match="must be a `bactrian"):
        Handover(object())


def test_a_question_goes_to_the_host_and_not_to_the_calling_model():
    runs, office = [], Office("send_email(ask_user(read_note()), 'Hi')")
    told = Handover(office.agent, on_run=runs.append).do("Greet someone")
    (request,) = runs[0].pending
    assert (told, request.untrusted) == (f"The run {runs[0].id} is waiting for a person to answer a question.", True)
    assert (office.agent.resume(runs[0].id, {request.id: Answer("ann")}).status, office.sent) == ("completed", ["ann"])
