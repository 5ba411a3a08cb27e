"""The examples of docs/deployment.md, as written, against the tests' own servers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bactrian.cli.project import read_project
from tests.fleet.servers import own_environment

MANUAL = (Path(__file__).parents[2] / "docs/deployment.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def run(site, *command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = {"TEMPORAL_ADDRESS": site.temporal.address, "BACTRIAN_STORE": site.store, "PATH": path}
    done = subprocess.run(command, cwd=site.folder, env=own_environment() | settings, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.mark.fleet
def test_the_commands(site):
    assert run(site, "bash", "-ec", "trap 'kill $! || true' EXIT\n" + blocks("sh")[1]).endswith(
        "sent to alice@example.com\n"
    )


@pytest.mark.fleet
def test_the_program(site):
    assert run(site, sys.executable, "-c", blocks("python")[0] + "print('reached')") == "reached\n"


def test_the_table(tmp_path):
    (file := tmp_path / "bactrian.toml").write_text("format = 1\n" + blocks("toml")[0])
    assert read_project(file).fleet == {"address": "temporal.internal:7233", "queue": "support"}
