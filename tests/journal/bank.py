"""Tools whose effects are lines in a file, so that they outlast the process that made them."""

import os
import pickle
import signal
import traceback
import warnings
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import sqlalchemy

from bactrian import Agent, Policy, Tool
from bactrian.journal.engines import open_engine
from bactrian.testing import ScriptedQuarantine

POLICY = """
source bills: untrusted, public
source bills[*]: untrusted, readers(.sender), tag "billing"
source rate: trusted, public, independent
read bills, rate
allow pay when trusted(to) else ask
allow note, archive
"""
ASKS = (
    "note('begun')\nbill = bills()[0]\nprint('paying', bill.sender)\npay(bill.sender, 5)\nprint(bill.due, bill.amount)"
)


@dataclass
class Bill:
    sender: str
    amount: Decimal
    due: date


class Bank:
    def __init__(self, ledger):
        self.ledger = ledger
        self.moment = lambda: None
        """Called on both sides of every effect."""
        ledger.touch()

    @property
    def effects(self):
        return self.ledger.read_text().splitlines()

    def _act(self, line):
        self.moment()
        with self.ledger.open("a") as file:
            file.write(line + "\n")
        self.moment()

    def bills(self) -> list[Bill]:
        return [Bill("gas@example.com", Decimal("12.50"), date(2030, 1, 31))]

    def rate(self) -> int:
        return 2

    def pay(self, to: str, amount: int) -> None:
        self._act(f"pay {to} {amount}")

    def note(self, text: str) -> None:
        self._act(f"note {text}")

    def archive(self, name: str, idempotency_key: str) -> str:
        self._act(f"archive {name} {idempotency_key}")
        return "archived"

    def agent(self, store=None, policy=POLICY, facts=None, **options):
        options.setdefault("tools", [self.bills, self.rate, self.pay, self.note, Tool(self.archive, idempotent=True)])
        options.setdefault("quarantine", ScriptedQuarantine(lambda text, schema: "gas@example.com"))
        return Agent(policy=Policy.parse(policy, facts=facts or {}), store=store, **options)


def answer(agent, run, verdict=True):
    return agent.resume(run.id, {request.id: verdict for request in run.pending})


def execute_sql(url, statement):
    """Goes behind the store's back."""
    engine = open_engine(url)
    with engine.begin() as connection:
        result = connection.execute(sqlalchemy.text(statement))
        rows = result.all() if result.returns_rows else None
    engine.dispose()
    return rows


def fork(work):
    """Starts `work` in another process. Returns a function that waits for its result: None if it was killed."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os.write(writing, pickle.dumps(work()))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    os.close(writing)

    def wait():
        with os.fdopen(reading, "rb") as pipe:
            data = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return pickle.loads(data) if status == 0 else None

    return wait


def die():
    os.kill(os.getpid(), signal.SIGKILL)
