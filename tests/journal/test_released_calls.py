"""Calls that version 1 stored go on as they began. The dump is never to be made again."""

import pytest

from tests.journal.bank import answer
from tests.journal.dumps import restore
from tests.journal.shop import Shop


@pytest.mark.parametrize(
    ("run_id", "outcomes", "effects"),
    [
        ("crashed", ["done", "done"], ["crashed-1.2"]),
        ("timed-out", ["in doubt", "done"], ["timed-out-1.1"]),
        ("reused", ["done", "reused", "reused", "reused", "done"], ["reused-2.4"]),
    ],
)
def test_a_stored_call_keeps_its_key_and_its_reuse(tmp_path, run_id, outcomes, effects):
    shop = Shop()
    agent = shop.agent(restore("released-calls.sql", tmp_path))
    run = agent.resume(run_id)
    run = answer(agent, run) if run.pending else run
    assert (run.status, [call.outcome for call in run.calls], shop.effects) == ("completed", outcomes, effects)
