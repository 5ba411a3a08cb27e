"""Runs per second with 1, 2 and 4 workers, and what a run costs. The model is scripted, and its latency simulated.

It starts its own Temporal and PostgreSQL, as the tests do: `python -m benchmarks.fleet`.
"""

import os
import sys
import tempfile
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from bactrian.integrations.fleet import Fleet
from bactrian.journal.sql import SqlStore
from tests.fleet.servers import TemporalServer, Worker, eventually
from tests.journal.bank import execute_sql
from tests.journal.postgres import Cluster
from tests.models.server import FakeServer

LATENCY = 1.0
PLAN = 'mail = read_mail()\nsend("bob@example.com", extract("Summarise.", mail))\nprint("sent")'
FILES = {
    "tools.py": "def read_mail() -> str:\n    return 'word ' * 200\n\ndef send(to: str, text: str) -> None: ...\n",
    "mail.policy": "read read_mail\nallow send when trusted(to)\n",
}
PROJECT = """
format = 1
tools = ["tools.py"]
policy = "mail.policy"
model = {{ name = "scripted", base_url = "{model}" }}
fleet = {{ address = "{address}", concurrency = {concurrency} }}
"""


class SlowModel(FakeServer):
    request_queue_size = 1024


def reply(request: dict[str, Any]) -> str:
    time.sleep(LATENCY)
    return '{"answer": "a summary", "found": true}' if "response_format" in request else PLAN


def processor_seconds(process: int) -> float:
    """Of a process and its children, on Linux."""
    total = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            if process in (int(stat.parent.name), int(fields[1])):
                total += sum(map(int, fields[11:15]))
    return total / os.sysconf("SC_CLK_TCK")


def measure(cluster: Cluster, model: str, size: int, concurrency: int, runs: int) -> str:
    url = cluster.new_store()
    with TemporalServer() as temporal, tempfile.TemporaryDirectory() as folder:
        project = PROJECT.format(model=model, address=temporal.address, concurrency=concurrency)
        for name, text in (FILES | {"bactrian.toml": project}).items():
            Path(folder, name).write_text(text)
        fleet, store = Fleet(store=url, address=temporal.address), SqlStore(url)
        workers = [Worker(folder, url) for _ in range(size)]
        try:
            for worker in workers:
                worker.ready()
            for run_id in [fleet.submit(f"Warm up {n}") for n in range(4 * size)]:
                fleet.wait(run_id)
            parts = {
                "workers": [each.process.pid for each in workers],
                "Temporal": [temporal.pid],
                "PostgreSQL": [cluster.pid],
            }
            before = {name: sum(map(processor_seconds, ids)) for name, ids in parts.items()}
            # Each request differs, so that no plan comes from the cache.
            ids = {fleet.submit(f"Summarise mail {n} for Bob") for n in range(runs)}
            eventually(lambda: time.sleep(1) or not store.runs(only_open=True, limit=1), 900)
            spent = {name: sum(map(processor_seconds, ids)) - before[name] for name, ids in parts.items()}
        finally:
            for worker in workers:
                worker.kill()
    ended = [run for run in store.runs(limit=None) if run.id in ids]
    assert {run.status for run in ended} == {"completed"}
    first, last = min(run.created for run in ended), max(run.updated for run in ended)
    seconds = (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()
    kilobytes = stored_bytes(url) / len(store.runs(limit=None)) / 1000
    costs = ", ".join(f"{name} {1000 * total / runs:.0f} ms" for name, total in spent.items())
    return f"{runs / seconds:5.1f} runs/s; a run: {ended[0].length} events, {kilobytes:.0f} kB; {costs}"


def stored_bytes(url: str) -> int:
    sizes = " + ".join(f"pg_total_relation_size('bactrian_{table}')" for table in ("events", "runs", "plans"))
    return int(execute_sql(url, f"SELECT {sizes}")[0][0])


def main(runs: int = 400) -> None:
    with Cluster() as cluster, SlowModel(reply) as model:
        for concurrency in (5, 50):
            for size in (1, 2, 4):
                count = min(runs, 20 * size * concurrency)
                print(f"{size} x {concurrency:<2}", measure(cluster, model.url, size, concurrency, count), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
