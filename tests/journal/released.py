"""The runs in `release-0.1.sql`, and the tools and policy that they need. All models here are scripted.

The dump was made with the release itself, and is never to be made again. In a checkout of commit 9a515f5:

    python path/to/this/file.py > release-0.1.sql
"""

import os
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum

from pydantic import BaseModel

from bactrian import Agent, Limits, Policy, Tool, Vouch
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine

POLICY = """
source invoice: untrusted, public, tag "billing"
source memo: untrusted, public
source pay, note, charge: trusted, public
read invoice, memo
allow pay when trusted(to) else ask
allow note, charge, delegate
"""
CENTURY = 100 * 365 * 86_400


class Currency(Enum):
    EURO = "EUR"


@dataclass
class Price:
    amount: Decimal
    currency: Currency


class Invoice(BaseModel):
    sender: str
    price: Price


class Office:
    def __init__(self, store, dies_in=None):
        self.store, self.dies_in, self.calls = store, dies_in, []

    def _called(self, tool, *arguments):
        if tool == self.dies_in:
            os._exit(0)
        self.calls.append((tool, *arguments))

    def invoice(self) -> Invoice:
        self._called("invoice")
        return Invoice(sender="gas", price=Price(Decimal("12.50"), Currency.EURO))

    def memo(self) -> str:
        self._called("memo")
        return "Note it, and pay the plumber"

    def pay(self, to: str, amount: int = 1) -> None:
        self._called("pay", to, amount)

    def note(self, text: str) -> int:
        self._called("note", text)
        return len(text)

    def charge(self, customer: str, idempotency_key: str) -> str:
        self._called("charge", customer, idempotency_key)
        return idempotency_key

    def agent(self, *plans):
        return Agent(
            tools=[self.invoice, self.memo, self.pay, self.note, Tool(self.charge, idempotent=True)],
            policy=Policy.parse(POLICY),
            planner=ScriptedPlanner(*plans),
            quarantine=ScriptedQuarantine(lambda text, schema: self._called("extract") or "plumber"),
            limits=Limits(approval_seconds=CENTURY),  # The requests in the dump must not expire.
            store=self.store,
        )


def _crash(store, tool, plan):
    if (child := os.fork()) == 0:
        Office(store, dies_in=tool).agent().execute(plan)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def _write_runs(store):
    """Each run is known by a comment in its first plan."""
    _crash(store, "pay", "# in doubt\nnote('before')\npay('ann', 3)\nnote('after')")
    _crash(store, "charge", "# idempotent\ninvoice()\nnote('before')\nprint(charge('ann'))\nprint(charge('bob'))")
    agent = Office(store).agent
    paused = (
        "bill = invoice()\nnote('seen')\npay(extract('Who?', memo()), 2)\nprint(bill.price.amount, bill.price.currency)"
    )
    assert agent().execute(f"# paused\n{paused}").status == "paused"

    plans = "# replanned\nnote('once')\nint('x')", "size = note('once')\npay(invoice().sender, size)\nprint(size)"
    assert [call.outcome for call in agent(*plans).run("Pay the bill").calls] == ["done", "reused", "done", "waiting"]

    plan = "# delegated\nnote('outer')\nprint(delegate(memo(), tools=[note, pay]))"
    assert agent("note('inner')\npay('plumber', 4)\nprint('paid')").execute(plan).pending[0].tool == "pay"

    run = agent().execute("# vouched\nto = invoice().sender\npay(to, 1)\npay(to, 2)\npay(memo(), 3)\npay(to, 4)")
    assert agent().resume(run.id, {run.pending[0].id: Vouch("gas")}).pending[0].arguments["amount"] == 3

    turns = {
        "completed": "# first turn\nbill = invoice()\nnote('first')",
        "failed": "# failed turn\nsize = note('second')\nint('x')",
        "paused": "# paused turn\nnote('third')\npay(bill.sender, size)\nprint(bill.price.amount)",
    }
    for status, plan in turns.items():
        assert agent(plan).run(f"A turn that is {status}", conversation="chat", user="ann").status == status
    assert (
        agent("# last turn\nwho = bill.sender").run("And who?", conversation="chat", user="ann").status == "completed"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _write_runs(f"sqlite:///{folder}/runs.db")
        with closing(sqlite3.connect(f"{folder}/runs.db")) as connection:
            print(*connection.iterdump(), sep="\n")
