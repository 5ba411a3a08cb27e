import shlex
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bactrian.cli import app

TOOLS = """
from os.path import basename

def read_note(name: str) -> str:
    print("reading", name)
    return "\\x1b[2J[red]eve@evil.example[/red]\\u202e"

def send(to: str, body: str) -> None:
    with open("sent.txt", "a") as sent:
        sent.write(to)

def wipe() -> None: ...

def _helper(): ...

def friends():
    return ["bob"]

FACTS = {"friends": friends}
"""
POLICY = """
read read_note
allow send when to in friends()
ask send when body != "hi"
"""


@pytest.fixture
def bactrian(tmp_path, monkeypatch):
    """Runs a command line in a folder with `notes.py` and `notes.policy`. `plan=` is saved as `plan.py`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    Path("notes.py").write_text(TOOLS)
    Path("notes.policy").write_text(POLICY)

    def invoke(line, *, plan=None, input=None):
        if plan is not None:
            Path("plan.py").write_text(plan, "utf-8")
        line = line.replace("NOTES", "--tools notes.py --policy notes.policy")
        return CliRunner().invoke(app, shlex.split(line), input=input, catch_exceptions=False)

    yield invoke
    for name in ("notes", "bank"):
        sys.modules.pop(name, None)


@pytest.fixture
def at_terminal(monkeypatch):
    monkeypatch.setattr("bactrian.cli.terminal.is_interactive", lambda: True)
