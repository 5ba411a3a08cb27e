"""A typed result, inputs, deps, an amendment and streams in one run, which two workers share. The model is scripted."""

import pytest
from pydantic import BaseModel

from bactrian import Amend, Untrusted
from bactrian.updates import Answered, Printed, as_json

pytestmark = pytest.mark.fleet

TOOLS = """
from bactrian import RunContext

def DEPS(ctx):
    return ctx.user.partition("/")[0]

def refund(ctx: RunContext[str], order: str, cents: int) -> int:
    _record(f"refund {ctx.deps} {ctx.user} {order} {cents}")
    return cents

TOOLS.append(refund)
"""
PLAN = """
print("about", ticket)
paid = refund(ticket, most)
print("paid", paid)
final_answer(Receipt(order=ticket, cents=paid))
"""


class Receipt(BaseModel):
    order: str
    cents: int


def test_a_refund_is_streamed_amended_and_returned_for_its_own_tenant(site):
    for name, more in {"ledger.py": TOOLS, "ledger.policy": "ask refund\n"}.items():
        with (site.folder / name).open("a") as file:
            file.write(more)
    first = site.worker()
    inputs = {"ticket": Untrusted("kettle-7", type=str), "most": 50}
    *before, paused = site.fleet.stream(f"<<{PLAN}>>", user="acme/ann", inputs=inputs, returns=Receipt)
    assert (paused.status, paused.value) == ("paused", None), paused.error
    first.kill()
    site.worker()

    *after, run = site.fleet.stream_resume(paused.id, {paused.pending[0].id: Amend(cents=20)}, by="other/meg")
    assert site.effects == ["refund acme acme/ann kettle-7 20"]
    for each in (run, site.fleet.get(run.id, user="acme/ann")):
        assert (each.value, each.value_label.trusted) == (Receipt(order="kettle-7", cents=20), False)
        assert (each.calls[0].amended, each.calls[0].answered_by) == (("cents",), "other/meg")
    printed = [(each.text, each.label.trusted) for each in before + after if isinstance(each, Printed)]
    assert printed == [("about ", True), ("kettle-7\n", False), ("paid ", True), ("20\n", False)]
    assert sum(isinstance(each, Answered) for each in after) == 1
    assert list(map(as_json, site.fleet.follow(run.id))) == list(map(as_json, [*before, *after, run]))
    assert site.model.requests and "kettle-7" not in str(site.model.requests)
