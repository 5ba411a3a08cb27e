"""Who may carry a run on, when its owner is slow, dead or only taken for dead."""

import time
from dataclasses import replace

import pytest

from bactrian import Tool, threads
from bactrian.journal import kinds, owners
from bactrian.journal.errors import Busy, Unreachable
from bactrian.journal.events import new_event
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store
from tests.journal.bank import ASKS, execute_sql

SUCCESSOR = "UPDATE bactrian_runs SET owner = 'elsewhere:1:a'"


def stand_still(monkeypatch):
    """As if the process had been stopped for longer than a lease."""
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 2 * owners.LEASE_SECONDS)


def test_an_owner_on_another_machine_holds_a_run_until_its_lease_ends(bank, url):
    paused = bank.agent(url).execute(ASKS)
    elsewhere = replace(open_store(url).info(paused.id), owner="elsewhere:1:a", lease=time.time() + 600)
    assert owners.is_held(elsewhere) and not owners.is_held(replace(elsewhere, lease=time.time() - 1))


@pytest.mark.parametrize(("replaced", "effects"), [(True, []), (False, ["note a"])])
def test_an_owner_that_stood_still_after_the_start_asks_before_it_acts(bank, url, monkeypatch, replaced, effects):
    def on_event(event):
        if event.kind == "start":
            stand_still(monkeypatch)
            replaced and execute_sql(url, SUCCESSOR)

    run = bank.agent(url, on_event=on_event).execute("note('a')")
    assert (run.status, bank.effects) == ("failed" if replaced else "completed", effects)


@pytest.mark.parametrize(("replaced", "effects"), [(True, []), (False, ["note a"])])
def test_a_coroutine_that_waited_for_its_loop_asks_again(bank, url, monkeypatch, replaced, effects):
    async def note(text: str) -> None:
        bank.note(text)

    def start_late(awaitable):
        stand_still(monkeypatch)
        replaced and execute_sql(url, SUCCESSOR)
        return threads.start(awaitable)

    monkeypatch.setattr("bactrian.gate.execution.start", start_late)
    run = bank.agent(url, tools=[bank.bills, bank.rate, bank.pay, bank.archive, note]).execute("note('a')")
    assert (run.status, bank.effects) == ("failed" if replaced else "completed", effects)


def test_a_replaced_owner_does_not_retry(bank, url, monkeypatch):
    attempts = []

    def note(text: str) -> None:
        attempts.append(text)
        stand_still(monkeypatch)
        execute_sql(url, SUCCESSOR)
        raise ConnectionError

    tools = [bank.bills, bank.rate, bank.pay, bank.archive, Tool(note, idempotent=True, retries=3)]
    run = bank.agent(url, tools=tools).execute("note('a')")
    assert ("taken over" in run.error.message, attempts) == (True, ["a"])


def test_a_lease_renewed_at_the_last_moment_is_not_taken(bank, url, monkeypatch):
    paused, store = bank.agent(url).execute(ASKS), open_store(url)
    execute_sql(url, f"{SUCCESSOR}, lease = 1")
    monkeypatch.setattr(owners, "is_held", lambda run: execute_sql(url, "UPDATE bactrian_runs SET lease = 9e9"))
    with pytest.raises(Busy):
        Journal.claim(store, paused.id)
    assert store.info(paused.id).owner == "elsewhere:1:a"


def test_a_write_whose_commit_went_unheard_is_stored_once(bank, url, monkeypatch):
    paused, store = bank.agent(url).execute(ASKS), open_store(url)
    append, unheard = store._append, [Unreachable("the connection dropped")]

    def dropping(*arguments):
        cancelled = append(*arguments)
        if unheard:
            raise unheard.pop()
        return cancelled

    monkeypatch.setattr(store, "_append", dropping)
    with Journal.claim(store, paused.id) as journal:
        event = journal.write(kinds.SETBACK.new(None, {"cause": "lost worker"}, {}))
        rival = new_event(paused.id, journal.events[-2], "clock", "8", {}, {})
        with pytest.raises(Busy):
            store.append(rival, store.info(paused.id).owner, "running")
    assert [each.hash for each in Journal.read(store, paused.id).events[-2:]] == [journal.events[-2].hash, event.hash]
