"""A throw-away Temporal server, and worker processes, all on loopback.

`uv run --extra fleet pytest -m fleet` needs `temporal` on the `PATH`, and PostgreSQL's programs.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

# Each worker passes for a machine of its own, so that only its lease says whether it is alive.
_WORKER = """
import os, sys
from functools import partial
from bactrian.cli import fleet, main
from bactrian.journal import owners
owners.LEASE_SECONDS, owners._machine = float(sys.argv.pop()), lambda: f"machine{os.getpid()}"
fleet.open_agent = partial(fleet.open_agent, batch_approvals=sys.argv.pop() == "True")
main()
"""


def eventually(condition, seconds=120):
    """The first true result. The time is only there to end a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def own_environment():
    """Without the settings that could lead to someone's real Temporal or model."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "OPENAI_", "BACTRIAN_STORE"))} | {
        "TEMPORAL_CONFIG_FILE": os.devnull,
        "TEMPORAL_VERSION_CHECK_DISABLED": "1",
    }  # fmt: skip


class TemporalServer:
    def __init__(self):
        if not shutil.which("temporal"):
            raise RuntimeError("`temporal` is not on the PATH; install conda-forge's `temporalio-cli`")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self):
        """It keeps its state in memory, so each start is a new, empty server."""
        command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self._port)]
        self._process = subprocess.Popen(command, env=own_environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)  # fmt: skip
        try:
            eventually(lambda: self._process.poll() is not None or self._ask("workflow", "count").returncode == 0)
            assert self._process.poll() is None, "Temporal did not start"
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    @property
    def pid(self):
        return self._process.pid

    def _ask(self, *words):
        command = ["temporal", *words, "--address", self.address, "--output", "json"]
        return subprocess.run(command, env=own_environment(), capture_output=True, text=True, timeout=60)

    def workflow(self, verb, run_id):
        done = self._ask("workflow", verb, "--workflow-id", f"bactrian-{run_id}")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def terminate(self, run_id):
        self._ask("workflow", "terminate", "--workflow-id", f"bactrian-{run_id}")
        assert self.status(run_id) == "TERMINATED"

    def status(self, run_id):
        return self.workflow("describe", run_id)["workflowExecutionInfo"]["status"].rpartition("_STATUS_")[2]


class Worker:
    """`bactrian worker`, in a folder with a `bactrian.toml`."""

    def __init__(self, folder, store, lease=30, batches=False):
        self._log = Path(folder, f"worker-{os.urandom(4).hex()}.log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _WORKER, "worker", str(batches), str(lease)],
                cwd=folder,
                env=own_environment() | {"BACTRIAN_STORE": store},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    def says(self, text):
        eventually(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log, self.log
        return self

    def ready(self):
        return self.says("serving the queue")

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()
