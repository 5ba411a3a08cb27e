"""Tools that a fleet's client runs. The model is scripted."""

import pytest

from bactrian import Answer

pytestmark = pytest.mark.fleet

TOOLS = """
from bactrian import Tool

TOOLS += [Tool.from_schema(name, "", {"type": "object", "properties": {}}) for name in ("peek", "ship")]
"""
PLAN = """
print(peek(), peek())
try:
    ship()
except ValueError as error:
    print(error)
"""


def test_results_reach_whichever_worker_has_the_run(site):
    for name, more in {"ledger.py": TOOLS, "ledger.policy": "read peek\nallow ship\n"}.items():
        with (site.folder / name).open("a") as file:
            file.write(more)
    worker, fleet = site.worker(), site.fleet
    *_, run = fleet.stream(f"<<{PLAN}>>")
    first, second = run.pending
    *_, run = fleet.stream_resume(run.id, {second.id: Answer(2)})
    assert run.pending == (first,)
    worker.kill()
    site.worker()
    *_, run = fleet.stream_resume(run.id, {first.id: Answer(1)})
    *_, run = fleet.stream_resume(run.id, {run.pending[0].id: ValueError("no stock")})
    assert (run.status, run.output) == ("completed", "1 2\nno stock\n"), run.error
