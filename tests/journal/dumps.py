"""Stores that earlier releases wrote, kept beside this file as SQL. None is ever to be made again.

Every later release must open them, and resume their runs.

Those packed with xz were written by commit 9a515f5, through the script of the same name. A `.postgres` one was written
to PostgreSQL, and is the output of `pg_dump --inserts` without its settings and the name of its schema.
"""

import lzma
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

from bactrian.journal.events import first_break
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store
from tests.journal.bank import execute_sql


def restore(name, folder):
    """The URL of a new SQLite file in `folder` that holds this dump."""
    return fill(f"sqlite:///{folder}/old.db", name.removesuffix(".sql"))


def fill(url, name):
    """Puts a dump into an empty database of either kind."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(_read(f"{name}.sql"))
    else:
        import psycopg

        with psycopg.connect(url) as connection:
            connection.execute(_read(f"{name}.postgres.sql"))
    execute_sql(url, "UPDATE bactrian_runs SET lease = 0")  # Whatever this machine's clock says, they have run out.
    return url


@contextmanager
def unharmed(url, name):
    """As `fill`. Whatever the block does, the old events must stay as they are, and each chain must verify."""
    query = "SELECT run_id, sequence, kind, key, time, details, values_hash, hash, payload FROM bactrian_events"
    old = set(execute_sql(fill(url, name), query))
    yield
    assert old <= set(execute_sql(url, query))
    store = open_store(url)
    runs = store.runs(limit=None)
    assert {event.run_id for event in old} <= {run.id for run in runs}
    for run in runs:
        assert first_break(event.export() for event in Journal.read(store, run.id).events) is None


def _read(name):
    plain = Path(__file__).with_name(name)
    return plain.read_text() if plain.exists() else lzma.decompress(plain.with_name(f"{name}.xz").read_bytes()).decode()
