"""Real processes migrate a store that release 0.1 wrote: they are killed halfway, or they race."""

import multiprocessing
from itertools import count

import sqlalchemy

from bactrian.journal.engines import open_engine
from bactrian.journal.migrations import MIGRATIONS
from bactrian.journal.stores import open_store
from tests.journal.bank import answer, die, execute_sql, fork
from tests.journal.crashes import at
from tests.journal.dumps import unharmed
from tests.journal.released import Office
from tests.journal.released_conversations import PROBES, probe


def contents(url):
    """Every table, with its columns, indexes and rows."""
    engine, found = open_engine(url), sqlalchemy.MetaData()
    found.reflect(engine)
    engine.dispose()
    return {
        name: (table.c.keys(), {index.name for index in table.indexes}, set(execute_sql(url, f"SELECT * FROM {name}")))
        for name, table in found.tables.items()
    }


def test_a_migration_that_is_killed_at_any_statement_leaves_the_store_as_the_release_wrote_it(slow_url):
    def migrate(number):
        moment = at(number, die)
        sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", lambda *arguments: moment())
        return bool(open_store(slow_url))

    with unharmed(slow_url, "released-conversations"):
        released = contents(slow_url)
        for number in count():
            if fork(lambda number=number: migrate(number))():
                break
            assert contents(slow_url) == released
        assert number > 10
        assert execute_sql(slow_url, "SELECT version FROM bactrian_version") == [(len(MIGRATIONS),)]
        for conversation in PROBES:
            probe(Office(slow_url), conversation)


def test_processes_that_migrate_at_once_all_go_on(slow_url):
    """None begins to migrate until each has seen the old version."""
    everyone = multiprocessing.get_context("fork").Barrier(3, timeout=30)

    def work(conversation):
        meet = at(0, everyone.wait)

        def after(connection, cursor, statement, *rest):
            if statement.startswith("SELECT bactrian_version.version"):
                meet()

        sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", after)
        probe(Office(slow_url), conversation)
        return True

    with unharmed(slow_url, "released-conversations"):
        workers = [fork(lambda name=name: work(name)) for name in ("containers", "classes", "overtaken")]
        assert [wait() for wait in workers] == [True] * 3
        assert execute_sql(slow_url, "SELECT version FROM bactrian_version") == [(len(MIGRATIONS),)]
        (paused,) = open_store(slow_url).runs(only_open=True)
        agent = Office(slow_url).agent()
        assert answer(agent, agent.resume(paused.id)).status == "completed"
