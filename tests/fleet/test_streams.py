"""A client follows what workers write."""

import asyncio

import pytest

from bactrian.updates import Printed, Started
from tests.runtime.streaming import pieces, printed

pytestmark = pytest.mark.fleet


def test_a_client_streams_a_run_and_its_resumption_and_another_can_follow_it(site):
    site.worker()
    *first, paused = site.fleet.stream(plan="print('before')\npay(invoice(7))\nprint('after')")
    assert (type(first[0]), paused.status, printed(first)) == (Started, "paused", pieces(paused))

    async def resume():
        return [update async for update in site.fleet.stream_resume(paused.id, {paused.pending[0].id: True})]

    *second, run = asyncio.run(resume())
    assert [update.text for update in first + second if isinstance(update, Printed)] == ["before\n", "after\n"]
    assert (run.status, printed(first + second)) == ("completed", pieces(run))
    assert [update.id for update in list(site.fleet.follow(run.id, after=first[-1].id))[:-1]] == [
        update.id for update in second
    ]
