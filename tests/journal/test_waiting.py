"""Waiting for runs that someone else carries on."""

import threading

import pytest

from bactrian.journal.errors import UnknownRun, Unreachable
from bactrian.journal.stores import open_store
from bactrian.journal.waiting import Watcher
from tests.journal.bank import ASKS, execute_sql


def test_many_waits_share_one_thread_and_its_queries(bank, url, monkeypatch):
    run, store = bank.agent(url).execute("note('a')"), open_store(url)
    execute_sql(url, "UPDATE bactrian_runs SET status = 'running'")
    asked, runs, before = [], store.runs, threading.active_count()
    monkeypatch.setattr(store, "runs", lambda **given: asked.append(len(given["ids"])) or runs(**given))
    watcher = Watcher(store)
    with watcher._changed:
        waits = [watcher.watch(run.id, 60) for _ in range(20)]
        assert threading.active_count() <= before + 1
    waits.pop().cancel()
    with pytest.raises(TimeoutError, match="after 0 s; it is still open"):
        watcher.wait(run.id, 0)
    execute_sql(url, "UPDATE bactrian_runs SET status = 'completed'")
    assert ({wait.result().status for wait in waits}, asked[0] >= 19) == ({"completed"}, True)


def test_a_bad_wait_ends_alone(bank, url):
    paused, watcher = bank.agent(url).execute(ASKS), Watcher(open_store(url))
    unknown, wrong, good = (watcher.watch(each, 60) for each in ("no\0such", paused, paused.id))
    assert (type(unknown.exception()), type(wrong.exception())) == (UnknownRun, TypeError)
    assert good.result().pending == paused.pending


def test_a_wait_outlasts_an_outage_but_not_its_time_out(bank, url, monkeypatch):
    def away(**given):
        raise Unreachable("the server is away")

    run, store = bank.agent(url).execute("note('a')"), open_store(url)
    monkeypatch.setattr(store, "runs", away)
    watcher = Watcher(store)
    patient = watcher.watch(run.id, None)
    with pytest.raises(Unreachable):
        watcher.wait(run.id, 0)
    monkeypatch.undo()
    assert patient.result().status == "completed"
