"""Conversations that release 0.1 began go on under today's code, with the same values and labels."""

import pytest

from bactrian.journal.stores import open_store
from tests.journal.bank import answer
from tests.journal.dumps import unharmed
from tests.journal.released import Office
from tests.journal.released_conversations import BILL, MEMO, PROBES, TEXT, probe, say


@pytest.fixture
def office(slow_url):
    with unharmed(slow_url, "released-conversations"):
        yield Office(slow_url)


def test_every_conversation_goes_on_and_nothing_is_called_again(office):
    for conversation in PROBES:
        probe(office, conversation)
    assert office.calls == []


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_a_paused_last_turn_pays_once_and_leaves_its_variables(office, is_overtaken):
    (paused,) = open_store(office.store).runs(conversation="paused", only_open=True)
    if is_overtaken:
        assert say(office, "paused", "meanwhile = text").status == "completed"
    run = answer(office.agent(), office.agent().resume(paused.id))
    assert (run.status, office.calls) == ("completed", [("pay", "gas", 7)]), run.error
    run = say(office, "paused", "print(before, after)")
    assert (run.output, run.label.origins, run.label.tags) == (f"{len(TEXT)} gas\n", MEMO[0] | BILL[0], BILL[1])
    probe(office, "paused")


def test_an_old_variable_still_needs_approval(office):
    for conversation in ("cancelled", "overtaken", "long"):
        assert say(office, conversation, "pay(own)\npay(text)").pending[0].arguments["to"] == TEXT
    assert office.calls == [("pay", "mine", 1)] * 3


def test_what_an_overtaken_turn_wrote_still_labels_what_is_read(office):
    assert MEMO[0] <= say(office, "overtaken", "print(note('a'))").label.origins
    assert say(office, "containers", "print(note('a'))").label.trusted


def test_a_conversation_still_belongs_to_its_user(office):
    for conversation in PROBES:
        with pytest.raises(ValueError, match="another user"):
            office.agent("print(own)").run("Show me", conversation=conversation, user="eve")


@pytest.mark.parametrize(
    ("conversation", "text", "label"), [("cancelled last", "gas", BILL), ("overtaken", TEXT, MEMO)]
)
def test_a_turn_that_the_release_would_have_dropped_keeps_its_variables(office, conversation, text, label):
    """An earlier turn ended after it."""
    run = say(office, conversation, "print(later)")
    assert (run.output, (run.label.origins, run.label.tags)) == (f"{text}\n", label), run.error
