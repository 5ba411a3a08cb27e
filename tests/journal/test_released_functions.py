"""The first release neither kept nor lent functions, and its runs still resume."""

import pytest

from bactrian.journal.stores import open_store
from tests.journal.bank import answer
from tests.journal.dumps import restore
from tests.journal.released_functions import TURNS, agent


@pytest.mark.parametrize("conversation", TURNS)
def test_a_paused_turn_resumes(tmp_path, conversation):
    store = restore("released-functions.sql", tmp_path)
    paused, resuming = open_store(store).runs(conversation=conversation)[0], agent(store)
    assert answer(resuming, resuming.resume(paused.id)).status == "completed"
