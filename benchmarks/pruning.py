"""The time to prune 20,000 old conversations from among 320,000, on SQLite and on PostgreSQL.

It starts its own PostgreSQL, as the tests do: `python -m benchmarks.pruning`. The rows are made up in SQL: a
conversation is one run, and an old one has 10 events of 500 bytes.
"""

import tempfile
import time

from bactrian.journal.sql import SqlStore
from tests.journal.bank import execute_sql
from tests.journal.postgres import Cluster

CONVERSATIONS, ONE_IN = 320_000, 16
OLD, CUTOFF, RECENT = (f"{year}-01-01T00:00:00.000000+00:00" for year in (2020, 2021, 2022))
NUMBERS = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {})"
RUNS = f"""INSERT INTO bactrian_runs {NUMBERS.format(CONVERSATIONS)}
    SELECT 'r' || n, 'completed', 'c' || n, '{OLD}', CASE n % {ONE_IN} WHEN 0 THEN '{OLD}' ELSE '{RECENT}' END,
    10, '', '', 0, false FROM numbers"""
EVENTS = f"""INSERT INTO bactrian_events {NUMBERS.format(10)}
    SELECT id, n, 'result', '', updated, '{{}}', '', '', '{"x" * 500}' FROM bactrian_runs, numbers
    WHERE updated = '{OLD}'"""


def measure(name: str, url: str) -> None:
    store = SqlStore(url)
    for statement in (RUNS, EVENTS, "ANALYZE"):
        execute_sql(url, statement)
    began = time.perf_counter()
    pruned = store.prune(CUTOFF)
    print(f"{name}: pruned {pruned:,} of {CONVERSATIONS:,} conversations in {time.perf_counter() - began:.1f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure("SQLite", f"sqlite:///{folder}/runs.db")
    with Cluster() as cluster:
        measure("PostgreSQL", cluster.new_store())


if __name__ == "__main__":
    main()
