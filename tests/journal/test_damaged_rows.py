"""Every column of every table is damaged in turn. Nothing raises a raw exception, and no guard gives way."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from typer.main import get_command

from bactrian import StoreError
from bactrian.cli import app
from bactrian.journal import tables
from bactrian.journal.events import now
from bactrian.journal.stores import open_store
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import answer, execute_sql
from tests.journal.cabinet import Cabinet

RULES = "ask remember\ndeny refund when total(amount, per=user) > 50"
OF_NO_TYPE = ["NULL", "x'00ff'", "CAST(x'ff7b' AS TEXT)"]
DAMAGES = [*OF_NO_TYPE, "'{'", "-1.5", f"'{'[' * 5000}{']' * 5000}'"]
COLUMNS = [column for table in tables.metadata.tables.values() for column in table.columns]
GUARDS = (tables.labels, tables.accounts, tables.entries)
FOUND_BY = ["bactrian_labels.storage", "bactrian_labels.key", "bactrian_entries.account", "bactrian_entries.time"]
"""With another valid value in one of these, a row is as good as deleted."""


def in_turn(column, count):
    """Some of the damages, so that the columns of a table meet them all between them."""
    return [DAMAGES[(COLUMNS.index(column) * count + step) % len(DAMAGES)] for step in range(count)]


class Site:
    """A store with a row in each table. Only the run `spared` is never damaged."""

    def __init__(self, folder):
        self.cabinet, self.folder, self.copies = Cabinet(folder / "cabinet"), folder, 0
        agent = self.agent(f"sqlite:///{folder}/whole.db")
        self.spared = agent.execute("write_file('a', customers())\nrefund(30)")
        self.turn, self.paused = agent.run("Count", conversation="chat"), agent.execute("remember('a')")
        agent.run("Count")
        with closing(sqlite3.connect(folder / "whole.db", isolation_level=None)) as database:
            database.execute("PRAGMA writable_schema = ON")
            database.execute("UPDATE sqlite_master SET sql = replace(sql, 'NOT NULL', '')")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def agent(self, url):
        return self.cabinet.agent(url, RULES, planner=ScriptedPlanner(*["x = 1"] * 3))

    def damaged(self, column, value):
        self.copies += 1
        path = shutil.copy(self.folder / "whole.db", self.folder / f"{self.copies}.db")
        run = {tables.runs: "id", tables.events: "run_id"}.get(column.table)
        rows = f"WHERE {run} <> '{self.spared.id}'" if run else ""
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute(f'UPDATE OR IGNORE {column.table.name} SET "{column.name}" = {value} {rows}')
        return f"sqlite:///{path}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("site"))


@pytest.mark.slow
@pytest.mark.parametrize("column", [each for each in COLUMNS if each.table is not tables.version], ids=str)
def test_a_run_ends_with_a_status_and_no_guard_gives_way(site, column):
    for value in DAMAGES if column.table in GUARDS else in_turn(column, 2):
        agent = site.agent(url := site.damaged(column, value))
        runs = []
        if column.table not in GUARDS:
            runs = [answer(agent, site.paused), agent.run("More", conversation="chat"), agent.run("Count")]
        elif str(column) not in FOUND_BY or value in OF_NO_TYPE:
            runs = [agent.execute("post(read_file('a'))" if column.table is tables.labels else "refund(30)")]
            assert runs[0].status in ("blocked", "failed"), value[:20]
        for run in runs:
            if run.status == "failed" and "there is no run" not in run.error.message:
                assert "damaged" in run.error.message and url in run.error.message, value[:20]


@pytest.mark.slow
@pytest.mark.parametrize("column", COLUMNS, ids=str)
def test_each_command_reports_it_and_the_other_runs_are_still_served(site, column, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    command, one = get_command(app), site.paused.id
    url = site.damaged(column, *in_turn(column, 1))

    def output(line):
        assert command.main([*line.split(), "--store", url], standalone_mode=False) in (None, 0, 1, 2, 5)
        return "".join(capsys.readouterr())

    listings = [output(f"runs {line}") for line in ("list", "list --json", "verify", "export --values")]
    assert all((url if column.table is tables.version else site.spared.id) in text for text in listings)
    if column.table in (tables.runs, tables.events):
        for verb in ("show", "report", "verify", "wait --timeout 0", "approve", "deny", "cancel"):
            output(f"runs {verb} {one}")
    for line in ("labels list", "labels clear files a", "runs prune --older-than 0"):
        output(line)
    assert column.table is tables.version or site.spared.id not in output("runs list")


@pytest.mark.parametrize("damage", ["UPDATE {} SET version = 0", "DELETE FROM {}", "INSERT INTO {} VALUES (1)"])
def test_a_damaged_version_is_refused(url, damage):
    open_store(url)
    execute_sql(url, damage.format("bactrian_version"))
    with pytest.raises(StoreError, match=r"is damaged: see `bactrian_version\.version`, in the store "):
        open_store(url)


@pytest.mark.parametrize("size", [10, 100, 5000, 30_000])
def test_a_truncated_file_is_refused(site, tmp_path, size):
    path = shutil.copy(site.folder / "whole.db", tmp_path / "cut.db")
    with path.open("r+b") as file:
        file.truncate(size)
    with pytest.raises(StoreError, match=r"the store .*cut\.db failed"):
        open_store(f"sqlite:///{path}")


@pytest.mark.parametrize("source", ["replace(source, 'rate()', 'note(''x'')')", "'\"note(''x'')\"'", "'{'"])
def test_a_changed_plan_in_the_cache_is_planned_afresh(bank, url, source):
    agent = bank.agent(url, planner=ScriptedPlanner("rate()", "print(2)"))
    agent.run("Rate?")
    execute_sql(url, f"UPDATE bactrian_plans SET source = {source}")
    assert ([agent.run("Rate?").output for _ in range(2)], bank.effects) == (["2\n", "2\n"], [])


def test_a_label_that_was_changed_for_a_laxer_one_stops_the_read(cabinet, url):
    cabinet.agent(url).execute("write_file('a', customers())")
    execute_sql(url, "UPDATE bactrian_labels SET label = replace(label, 'pii', 'pie')")
    assert "`bactrian_labels.label`" in cabinet.agent(url).execute("post(read_file('a'))").error.message


def test_a_run_whose_row_is_damaged_is_listed_and_never_pruned(bank, url):
    agent, store = bank.agent(url), open_store(url)
    damaged, _ = agent.execute("pass"), agent.execute("pass")
    execute_sql(url, f"UPDATE bactrian_runs SET status = 'pansed' WHERE id = '{damaged.id}'")
    assert store.prune(now()) == 1
    assert [(run.id, run.status) for run in store.runs(only_open=True)] == [(damaged.id, "damaged")]
