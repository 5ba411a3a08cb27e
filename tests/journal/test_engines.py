"""What a store asks of its database: lasting commits, a primary, and a turn at a connection."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import sqlalchemy

from bactrian import StoreError
from bactrian.journal import engines, pruning
from bactrian.journal.engines import open_engine, public_name
from bactrian.journal.events import now
from bactrian.journal.stores import open_store
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import execute_sql


def test_sqlite_syncs_commits_and_checkpoints_in_full(tmp_path):
    pragmas = ("synchronous", "fullfsync", "checkpoint_fullfsync")
    assert [execute_sql(f"sqlite:///{tmp_path}/a.db", f"PRAGMA {name}")[0][0] for name in pragmas] == [2, 1, 1]


def test_an_old_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"needs SQLite 3\.35 or later, and this Python has 3\.34\.1"):
        open_store(f"sqlite:///{tmp_path}/a.db")


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("address", "hosts", "ports"),
    [
        ("ann:se,cret@a:1,b:2/db", "a,b", "1,2"),
        ("ann:secret@a,[::1]:2,%2Frun/db?sslpassword=secret", "a,::1,/run", ",2,"),
        ("ann:secret@/db?host=a:1&host=b:2", "a,b", "1,2"),
        ("/db?host=a,b&port=1&password=secret", "a,b", "1,1"),
    ],
)
def test_a_list_of_hosts_in_each_spelling(address, hosts, ports):
    engine = open_engine(f"postgresql://{address}")  # It connects to nothing.
    _, given = engine.dialect.create_connect_args(engine.url)
    assert (given["host"], given["port"], given["target_session_attrs"]) == (hosts, ports, "read-write")
    assert "cret" not in public_name(engine.url) and "host=a" in public_name(engine.url)


@pytest.mark.postgres
@pytest.mark.parametrize("address", ["ann:se@cret@a/db", "ann:secret@a:x,b/db", "ann:secret@/db?host=a,b&port=1,2,3"])
def test_a_bad_address_is_refused_without_its_password(address):
    with pytest.raises(StoreError) as refusal:
        open_engine(f"postgresql://{address}")
    assert "cret" not in str(refusal.value)


@pytest.mark.postgres
def test_a_host_that_is_down_is_passed_over(bank, cluster):
    with_dead_host = cluster.new_store().replace("@", "@%2Fno%2Fsuch%2Ffolder,")
    assert bank.agent(with_dead_host).execute("note('a')").status == "completed"


@pytest.mark.postgres
@pytest.mark.parametrize("default", ["off", "local", "remote_write", "on", "remote_apply"])
def test_each_transaction_commits_synchronously_and_leaves_its_session_alone(cluster, default):
    store = open_store(f"{cluster.new_store()}%20-csynchronous_commit%3D{default}")
    for _ in range(7):  # Enough for the driver to prepare a statement, if it may.
        with store._transaction() as connection:
            used = connection.exec_driver_sql("SHOW synchronous_commit").scalar()
            assert used == ("remote_apply" if default == "remote_apply" else "on")
    with store._transaction() as connection:
        connection.exec_driver_sql("COMMIT")
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == default
        assert connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar() == 0


@pytest.mark.postgres
def test_the_pool_leaves_connections_that_have_become_read_only(bank, cluster):
    agent = bank.agent(cluster.new_store())
    with ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(agent._setup.store._transaction()).exec_driver_sql(
                "SET default_transaction_read_only = on"
            )
    assert {agent.execute("note('a')").status for _ in range(5)} == {"completed"}


@pytest.mark.postgres
def test_a_read_only_server_serves_only_a_store_that_has_never_met_a_primary(bank, cluster):
    import psycopg

    url = cluster.new_store()
    writer, run = open_store(url), bank.agent(url).execute("pass")
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("ALTER ROLE tests SET default_transaction_read_only = on")
        try:
            assert open_store(url).info(run.id).status == "completed"
            with pytest.raises(StoreError, match="the server is read-only"):
                writer.info(run.id)
        finally:
            admin.execute("ALTER ROLE tests RESET default_transaction_read_only")
    assert writer.info(run.id).status == "completed"


def test_a_thread_queues_for_a_connection_beyond_the_pools_patience(url, monkeypatch):
    monkeypatch.setattr(engines, "_POOL_SECONDS", 0.005)
    monkeypatch.setattr(engines, "_CONNECTIONS", 1)
    store = open_store(url)
    with ThreadPoolExecutor() as threads:
        with store._transaction():
            listing = threads.submit(store.runs)
            time.sleep(0.05)
        assert listing.result() == []


def test_a_turn_that_is_being_stored_keeps_its_conversation_from_pruning(bank, url):
    agent, pruner = bank.agent(url, planner=ScriptedPlanner("x = 1", "print(x)")), open_store(url)
    agent.run("Set", conversation="chat")
    cutoff, pruned = now(), []
    with ThreadPoolExecutor() as threads:

        @sqlalchemy.event.listens_for(agent._setup.store._engine, "after_cursor_execute")
        def prune_meanwhile(connection, cursor, statement, *rest):
            if statement.startswith("INSERT INTO bactrian_runs"):
                pruned.append(threads.submit(pruner.prune, cutoff))
                time.sleep(0.1)

        assert agent.run("Show", conversation="chat").output == "1\n"
    assert (pruned[0].result(), len(pruner.runs())) == (0, 2)


def test_a_turn_whose_conversation_is_pruned_as_it_begins_starts_anew(bank, url, monkeypatch):
    agent = bank.agent(url, planner=ScriptedPlanner("x = 1", "print(2)"))
    agent.run("Set", conversation="chat")
    store, create = agent._setup.store, agent._setup.store.create
    monkeypatch.setattr(store, "create", lambda *run: store.prune(now()) and create(*run))
    assert agent.run("Show", conversation="chat").output == "2\n"
    assert len(store.runs()) == 1


def test_pruning_goes_on_from_batch_to_batch(bank, url, monkeypatch):
    monkeypatch.setattr(pruning, "_BATCH", 2)
    agent = bank.agent(url, planner=ScriptedPlanner(*["x = 1"] * 8))
    for name in ["a", "a", "a", "b", "c", None, None, None]:
        agent.run("Set", conversation=name)
    assert open_store(url).prune(now()) == 8
    assert [execute_sql(url, f"SELECT * FROM bactrian_{table}") for table in ("events", "slots")] == [[], []]
