"""An agent is built, and then its process forks, as under `gunicorn --preload` or `multiprocessing`."""

import asyncio
import ctypes
import gc
import os
import threading
import time
from contextlib import contextmanager

import pytest

from bactrian import StoreError, threads
from bactrian.grammar import tables
from bactrian.journal import kinds, owners
from bactrian.journal.journal import Interrupted, Journal
from bactrian.journal.stores import open_store
from tests.journal.bank import ASKS, answer, execute_sql, fork

SETBACK = kinds.SETBACK.new(None, {"cause": "lost worker"}, {})


class Signal:
    """Sent once, from one process to another."""

    def __init__(self):
        self._reading, self._writing = os.pipe()

    def send(self):
        os.write(self._writing, b".")

    def wait(self):
        os.read(self._reading, 1)


@contextmanager
def held_by_another_thread(manager):
    """The thread lets go by itself, since a fork may wait for it."""
    entered, done = threading.Event(), threading.Event()

    def hold():
        with manager:
            entered.set()
            done.wait(0.2)

    thread = threading.Thread(target=hold)
    thread.start()
    entered.wait()
    yield
    done.set()
    thread.join()


def statuses(url):
    return dict(execute_sql(url, "SELECT id, status FROM bactrian_runs"))


@pytest.mark.parametrize("child_has", ["the same agent", "its own agent"])
def test_a_child_keeps_its_commits_when_the_parent_lets_go_of_the_store(bank, url, child_has):
    agents, built, closed = [bank.agent(url)], Signal(), Signal()
    first = agents[0].execute("note('parent')")

    def child():
        agent = agents[0] if child_has == "the same agent" else bank.agent(url)
        built.send()
        closed.wait()
        return agent.execute(ASKS).id

    wait = fork(child)
    built.wait()
    agents.pop()._setup.store._engine.dispose()
    closed.send()
    paused = wait()
    assert statuses(url) == {first.id: "completed", paused: "paused"}


def test_an_agent_that_was_dropped_leaves_no_connection_to_a_child(bank, url):
    built, collected = Signal(), Signal()

    def child():
        agent = bank.agent(url)
        built.send()
        collected.wait()
        return agent.execute(ASKS).id

    gc.disable()
    try:
        bank.agent(url).execute("note('parent')")
        wait = fork(child)
    finally:
        gc.enable()
    built.wait()
    gc.collect()
    collected.send()
    paused = wait()
    assert statuses(url)[paused] == "paused"


def test_a_parent_and_its_children_work_side_by_side(bank, url):
    agent = bank.agent(url)
    paused = agent.execute(ASKS)

    def work():
        return [agent.execute("note('a')").id for _ in range(3)]

    children = [fork(work) for _ in range(2)]
    ids = [paused.id, *work(), *(each for wait in children for each in wait())]
    assert fork(lambda: answer(agent, paused).status)() == "completed"
    assert statuses(url) == dict.fromkeys(ids, "completed") and len(bank.effects) == 11


def test_a_fork_in_the_middle_of_another_threads_transaction(bank, url):
    agent = bank.agent(url)
    with held_by_another_thread(agent._setup.store._transaction()):
        wait = fork(lambda: agent.execute("note('child')").id)
    ids = [wait(), agent.execute("note('parent')").id]
    assert statuses(url) == dict.fromkeys(ids, "completed")


def test_a_child_does_not_wait_for_locks_of_threads_that_it_does_not_have(bank, url):
    in_memory, stored = bank.agent(), bank.agent(url)

    def child():
        tables.cached_tables("plan.lark", lambda grammar: [], variant="forked")
        threads.resolved(asyncio.sleep(0))
        return [agent.execute("note('a')").status for agent in (in_memory, stored)]

    with (
        held_by_another_thread(stored._setup.store._leases._lock),
        held_by_another_thread(tables._building),
        held_by_another_thread(threads._starting),
        held_by_another_thread(in_memory._setup.store._lock),
    ):
        wait = fork(child)
    assert wait() == ["completed"] * 2


def test_a_child_renews_its_own_leases_and_not_its_parents(bank, url, monkeypatch):
    agent = bank.agent(url)
    store, parents, childs = agent._setup.store, agent.execute(ASKS).id, agent.execute(ASKS).id

    def child():
        monkeypatch.setattr(owners, "LEASE_SECONDS", 0.04)
        with Journal.claim(store, childs):
            first = store.info(childs).lease
            while store.info(childs).lease == first:
                time.sleep(0.01)
            return store.info(parents).lease > time.time() + 1, len(owners.active)

    with Journal.claim(store, parents):
        assert fork(child)() == (True, 1)


def test_a_child_can_neither_write_to_nor_give_up_its_parents_run(bank, url):
    store, paused = open_store(url), bank.agent(url).execute(ASKS)

    def write():
        with journal, pytest.raises(Interrupted, match="forked from"):
            journal.write(SETBACK)

    def act():
        with pytest.raises(Interrupted, match="another process"):
            journal.require_lease()

    with Journal.claim(store, paused.id) as journal:
        fork(write)(), fork(act)()
        journal.write(SETBACK)
    assert [event.kind for event in store.events(paused.id)].count("setback") == 1


@pytest.mark.parametrize("is_used", [False, True])
def test_a_fork_that_python_is_not_told_of_never_shares_a_connection(bank, url, monkeypatch, is_used):
    """A server written in C can fork in this way."""
    store = open_store(url)
    is_used and store.runs()

    def child():
        try:
            store.cache_plan("key", "pass")
        except StoreError as error:
            return str(error)
        return "stored"

    with monkeypatch.context() as patch:
        patch.setattr(os, "fork", ctypes.PyDLL(None).fork)
        said = fork(child)()
    if is_used and not store.is_server:
        assert "was open when this process forked" in said and store.cached_plan("key") is None
    else:
        assert (said, store.cached_plan("key")) == ("stored", "pass")
