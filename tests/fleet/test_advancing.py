"""Runs that no worker can carry on must end, and not be offered for ever. These need no server."""

import threading
from datetime import timedelta

import pytest

from bactrian.journal.approvals import leave_answers
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from bactrian.runs import lifecycle
from bactrian.testing import ScriptedPlanner
from bactrian.tools.registry import Authority
from tests.journal.bank import Bank, Bill, die, execute_sql, fork

pytestmark = pytest.mark.fleet


class Queue:
    def __init__(self, folder):
        self.bank, self.url = Bank(folder / "ledger"), f"sqlite:///{folder}/runs.db"

    def submit(self, run_id, **work):
        store = self.bank.agent(self.url)._setup.store
        lifecycle.create(store, run_id, Authority(), {"queue": "q", "asked": None}, lifecycle.Task(**work))

    def attempt(self, run_id, age=timedelta(), **options):
        from bactrian.integrations.fleet.advancing import attempt

        standing = attempt(self.bank.agent(self.url, **options)._setup, "q", run_id, threading.Event(), age)
        return standing and standing.status

    def run(self, run_id):
        return stored_run(Journal.read(self.bank.agent(self.url)._setup.store, run_id))

    def tools(self, *changed):
        usual = [self.bank.bills, self.bank.rate, self.bank.pay, self.bank.note, self.bank.archive]
        return list({tool.__name__: tool for tool in [*usual, *changed]}.values())


@pytest.fixture
def queue(tmp_path):
    import bactrian.integrations.fleet  # noqa: F401 (once, and not in each fork)

    return Queue(tmp_path)


def rate() -> int:
    die()


def test_a_run_that_kills_its_workers_ends(queue):
    queue.submit("r", plan="note('a')\nrate()")
    attempts = [fork(lambda: queue.attempt("r", tools=queue.tools(rate)))() for _ in range(6)]
    assert attempts == [None] * 5 + ["failed"]
    assert ("5 workers in a row" in queue.run("r").error.message, queue.bank.effects) == (True, ["note a"])


def test_setbacks_are_forgotten_when_the_run_gets_further(queue):
    def bills() -> list[Bill]:
        if not (flag := queue.bank.ledger.with_name("died")).exists():
            flag.touch()
            die()
        flag.unlink()
        return []

    queue.submit("r", plan="for n in range(6):\n    print(bills())")
    attempts = [fork(lambda: queue.attempt("r", tools=queue.tools(bills)))() for _ in range(7)]
    assert attempts == [None] * 6 + ["completed"]


def test_a_run_that_keeps_raising_ends(queue, caplog):
    queue.submit("r", plan="print(1)")
    attempts = [queue.attempt("r", limits=object()) for _ in range(6)]
    assert (attempts, "an unexpected error" in caplog.text) == ([None] * 5 + ["failed"], True)


def test_a_conversation_outlasts_a_change_to_a_tool(queue):
    def note(text: str, loudly: bool = False) -> None: ...

    queue.submit("first", request="a", conversation="chat")
    assert queue.attempt("first", planner=ScriptedPlanner("x = 1")) == "completed"
    queue.submit("second", request="b", conversation="chat")
    assert queue.attempt("second", planner=ScriptedPlanner("print(x)"), tools=queue.tools(note)) == "completed"
    assert (queue.run("second").output, queue.run("second").lost_variables) == ("1\n", ())


def test_a_damaged_run_is_given_up_at_once_and_an_unknown_one_after_a_day(queue):
    queue.submit("r", plan="note('a')")
    execute_sql(queue.url, "UPDATE bactrian_events SET payload = replace(payload, 'note', 'pay')")
    assert (queue.attempt("r"), queue.bank.effects) == ("damaged", [])
    assert [queue.attempt("gone", timedelta(hours=hours)) for hours in (1, 25)] == [None, "unknown"]


BATCH = "for amount in (1, 2, 3):\n    pay(bill.sender, amount)"


@pytest.mark.parametrize("stays_on", [True, False])
def test_a_partly_answered_batch_is_carried_on_only_when_that_gains_something(queue, stays_on):
    queue.submit("a", plan=f"bill = bills()[0]\n{BATCH}")
    queue.attempt("a", batch_approvals=True)
    store, (first, second, third) = queue.bank.agent(queue.url)._setup.store, queue.run("a").pending

    def answered(request):
        leave_answers(store, "a", {request.id: True})
        length = store.info("a").length
        return queue.attempt("a", batch_approvals=stays_on), len(queue.bank.effects), store.info("a").length > length

    assert [*map(answered, (first, third, second))] == [
        ("paused", 1, True),
        ("paused", 1, False),
        ("completed", 3, True),
    ]


def test_a_partly_answered_batch_expires_at_its_first_open_call(queue, monkeypatch):
    queue.submit("a", plan=f"bill = bills()[0]\n{BATCH}")
    queue.attempt("a", batch_approvals=True)
    first, _, third = queue.run("a").pending
    leave_answers(queue.bank.agent(queue.url)._setup.store, "a", {first.id: True, third.id: True})
    assert queue.attempt("a", batch_approvals=True) == "paused"
    for module in ("journal.approvals", "gate.approval"):
        monkeypatch.setattr(f"bactrian.{module}.has_expired", lambda question: True)
    assert (queue.attempt("a", batch_approvals=True), queue.bank.effects) == ("blocked", ["pay gas@example.com 1"])
