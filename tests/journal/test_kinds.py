"""`journal/kinds.py` is the format's reference, so it must describe what is stored."""

from typing import get_args, is_typeddict

import pytest

from bactrian.journal import kinds
from bactrian.journal.stores import open_store
from tests.journal.bank import ASKS, answer
from tests.journal.dumps import restore

KINDS = {kind: get_args(kind.__orig_class__) for kind in vars(kinds).values() if isinstance(kind, kinds.Kind)}


def assert_described(url):
    store = open_store(url)
    events = [event for run in store.runs() for event in store.events(run.id)]
    assert events
    for event in events:
        _, *shapes = KINDS[event.kind]
        for shape, stored in zip(shapes, (event.details, event.values), strict=True):
            if is_typeddict(shape):
                assert shape.__required_keys__ <= stored.keys() <= shape.__annotations__.keys(), event


@pytest.mark.parametrize("dump", ["release-0.1.sql", "released-calls.sql"])
def test_what_the_release_wrote(dump, tmp_path):
    assert_described(restore(dump, tmp_path))


def test_what_is_written_today(bank, url):
    agent = bank.agent(url)
    assert answer(agent, agent.execute(ASKS), True).status == "completed"
    assert_described(url)


def test_a_host_is_given_kinds_and_keys_as_plain_text(bank):
    events = []
    bank.agent(on_event=events.append).execute(ASKS)
    assert {type(text) for event in events for text in (event.kind, event.key)} == {str}
