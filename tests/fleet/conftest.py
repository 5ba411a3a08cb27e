import os
import secrets
import shutil
from pathlib import Path

import pytest

from tests.fleet.servers import TemporalServer, Worker
from tests.journal.postgres import Cluster
from tests.models.server import FakeServer

PROJECT = """
format = 1
tools = ["ledger.py"]
policy = "ledger.policy"

[model]
name = "scripted"
base_url = "{model}"

[fleet]
address = "{address}"
queue = "{queue}"
concurrency = {concurrency}

[limits]
{limits}
"""


def scripted_reply(request):
    """The plan is the request itself, between `<<` and `>>`. A line `# next` begins the plan for the next step."""
    if "response_format" in request:
        return '{"answer": "confidential-answer", "found": true}'
    said = "".join("\0" if each["role"] == "assistant" else each["content"] for each in request["messages"][1:])
    script, _, since = said.rpartition("<<")[2].partition(">>")
    plans = script.split("# next\n")
    return plans[min(since.count("\0"), len(plans) - 1)]


class Site:
    """A project with an empty store and a queue of its own."""

    def __init__(self, folder, temporal, cluster, model):
        from bactrian.integrations.fleet import Fleet

        self.folder, self.temporal, self.model = folder, temporal, model
        self.store, self.queue = cluster.new_store(), secrets.token_hex(4)
        self.fleet = Fleet(store=self.store, address=temporal.address, queue=self.queue)
        self.workers = []
        for name in ("ledger.py", "ledger.policy"):
            shutil.copy(Path(__file__).with_name(name), folder)
        (folder / "ledger").touch()
        self.configure()

    def configure(self, concurrency=10, limits=""):
        place = {"model": self.model.url, "address": self.temporal.address, "queue": self.queue}
        (self.folder / "bactrian.toml").write_text(PROJECT.format(**place, concurrency=concurrency, limits=limits))

    def worker(self, lease=30, batches=False):
        self.workers.append(Worker(self.folder, self.store, lease, batches))
        return self.workers[-1]

    @property
    def effects(self):
        return (self.folder / "ledger").read_text().splitlines()

    def outcome(self, run_id):
        return self.fleet.wait(run_id, timeout=120)


@pytest.fixture(autouse=True)
def _no_other_temporal(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)


@pytest.fixture(scope="session")
def temporal():
    with TemporalServer() as server:
        yield server


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as running:
        yield running


@pytest.fixture
def site(tmp_path, temporal, cluster):
    with FakeServer(scripted_reply) as model:
        made = Site(tmp_path, temporal, cluster, model)
        yield made
        for worker in made.workers:
            worker.kill()
            print(worker.log[-2000:])
