import stat

import pytest
import sqlalchemy

from bactrian import StoreError
from bactrian.journal import sql, tables
from bactrian.journal.engines import open_engine
from bactrian.journal.events import now
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import ASKS, answer, execute_sql, fork
from tests.journal.dumps import restore


def test_a_store_of_version_1_opens_and_its_runs_go_on(bank, tmp_path):
    """The dump was written by version 1, and is never to be made again: add another for a new version."""
    agent = bank.agent(restore("version-1.sql", tmp_path), planner=ScriptedPlanner("print(bill.due.year, owed)"))
    finished, paused = agent.resume("finished"), agent.resume("paused")
    assert (finished.status, finished.output, finished.calls[-1].result) == ("completed", "2\n", "archived")
    assert (paused.status, bank.effects) == ("paused", [])
    assert answer(agent, paused).output == "paying gas@example.com\n2030-01-31 12.50\n"
    turn = agent.run("Which year, and to whom?", conversation="chat")
    assert (turn.output, turn.label.tags) == ("2030 gas@example.com\n", {"billing"})
    assert bank.effects == ["pay gas@example.com 5"]


def test_a_newer_store_or_run_is_refused(bank, url, monkeypatch):
    agent = bank.agent(url)
    with monkeypatch.context() as patch:
        patch.setattr("bactrian.journal.journal.FORMAT", 2)
        paused = agent.execute(ASKS)
    assert "newer Bactrian" in answer(agent, paused).error.message
    execute_sql(url, "UPDATE bactrian_version SET version = 99")
    with pytest.raises(StoreError, match="version 99, from a newer Bactrian"):
        bank.agent(url)


def test_a_migration_runs_once_and_whole_or_not_at_all(bank, url, monkeypatch):
    paused, released = bank.agent(url).execute(ASKS), sql.MIGRATIONS

    def step(statement):
        return lambda connection: connection.exec_driver_sql(statement)

    monkeypatch.setattr(sql, "MIGRATIONS", [*released, step("CREATE TABLE added (n INTEGER)"), step("NOT SQL")])
    with pytest.raises(StoreError, match="syntax error"):
        open_store(url)
    sql.MIGRATIONS[-1] = step("INSERT INTO added VALUES (1)")
    open_store(url)
    assert answer(bank.agent(url), paused).status == "completed"
    assert execute_sql(url, "SELECT n, version FROM added, bactrian_version") == [(1, len(released) + 2)]


def schema(url):
    engine, found = open_engine(url), sqlalchemy.MetaData()
    found.reflect(engine)
    engine.dispose()
    return described(found)


def described(metadata):
    return {
        name: (
            [(column.name, column.type.python_type, column.nullable, column.primary_key) for column in table.columns],
            {index.name: index.columns.keys() for index in table.indexes},
        )
        for name, table in metadata.tables.items()
    }


def test_the_first_migration_makes_the_tables_of_version_1(tmp_path, monkeypatch):
    def definitions(url):
        return {"".join(text.split()) for (text,) in execute_sql(url, "SELECT sql FROM sqlite_master WHERE sql > ''")}

    monkeypatch.setattr(sql, "MIGRATIONS", sql.MIGRATIONS[:1])
    open_store(fresh := f"sqlite:///{tmp_path}/fresh.db")
    assert definitions(fresh) == definitions(restore("version-1.sql", tmp_path))


def test_the_migrations_lead_to_the_tables_that_the_queries_use(url):
    open_store(url)
    assert schema(url) == described(tables.metadata)


def test_a_later_step_adds_a_column_to_fresh_and_old_stores_alike(url, tmp_path):
    def next_release():
        tables.runs.append_column(sqlalchemy.Column("added", sqlalchemy.Text))
        sql.MIGRATIONS.append(lambda connection: connection.exec_driver_sql("ALTER TABLE bactrian_runs ADD added TEXT"))
        for address in (url, restore("version-1.sql", tmp_path)):
            open_store(address)
            assert schema(address) == described(tables.metadata)
        return execute_sql(address, "SELECT count(*), count(added) FROM bactrian_runs")

    assert fork(next_release)() == [(3, 0)]


def test_only_the_owner_can_read_the_files(bank, tmp_path):
    agent = bank.agent(f"sqlite:///{tmp_path}/new/runs.db")
    agent.execute(ASKS)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [tmp_path / "new", *tmp_path.glob("new/*")]}
    assert modes == {"new": 0o700, "runs.db": 0o600, "runs.db-wal": 0o600, "runs.db-shm": 0o600}


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("runs.db", "a store is a URL"),
        ("mysql://127.0.0.1/x", "not `mysql`"),
        ("sqlite://", "needs a file"),
        ("sqlite:///{}/text", "not a database"),
        ("sqlite:///{}/text/x.db", "cannot be created"),
    ],
)
def test_a_bad_store_is_refused_when_the_agent_is_built(bank, tmp_path, address, message):
    (tmp_path / "text").write_text("not a database" * 100)
    with pytest.raises(StoreError, match=message):
        bank.agent(address.format(tmp_path))


def test_pruning_keeps_open_runs_recent_runs_and_live_conversations(bank, url):
    agent, store = bank.agent(url, planner=ScriptedPlanner(*["x = 1"] * 3)), open_store(url)
    old = [agent.execute("note('a')"), agent.run("a", conversation="over")]
    kept = [agent.execute(ASKS), agent.run("b", conversation="live")]
    cutoff = now()
    kept += [agent.execute("note('b')"), agent.run("c", conversation="live")]
    assert store.prune(cutoff) == 2
    assert {row[0] for row in execute_sql(url, "SELECT run_id FROM bactrian_events")} == {run.id for run in kept}
    assert "there is no run" in agent.resume(old[0].id).error.message
    assert answer(agent, kept[0]).status == "completed"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE bactrian_events SET payload = replace(payload, 'gas@', 'eve@')",
        "UPDATE bactrian_events SET details = replace(details, 'ask', 'allow')",
        "UPDATE bactrian_events SET details = '{' WHERE sequence = 2",
        "UPDATE bactrian_events SET details = '[]' WHERE sequence = 1",
        "DELETE FROM bactrian_events WHERE kind = 'start'",
        "DELETE FROM bactrian_events WHERE sequence > 3",
        "DELETE FROM bactrian_events",
        "UPDATE bactrian_runs SET length = 3",
    ],
)
def test_a_damaged_journal_is_never_replayed(bank, url, damage):
    agent = bank.agent(url)
    paused = agent.execute(ASKS)
    execute_sql(url, damage)
    run = answer(agent, paused)
    assert (run.status, bank.effects) == ("failed", ["note begun"])
    assert f"the journal of run `{run.id}` is damaged" in run.error.message


def test_a_run_that_moves_on_while_it_is_read_is_not_taken_for_damaged(bank, url, monkeypatch):
    agent, store = bank.agent(url), open_store(url)
    paused, read_events = agent.execute(ASKS), store.events
    monkeypatch.setattr(store, "events", lambda run_id: answer(agent, paused) and read_events(run_id))
    assert Journal.read(store, paused.id).events[-1].kind == "pause"
