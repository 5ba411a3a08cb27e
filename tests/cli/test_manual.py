import re
from pathlib import Path

from bactrian.cli.errors import EXIT_CODES

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/cli.md").read_text("utf-8")


def test_the_opening_commands_run_as_written(bactrian, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/expenses")
    results = [bactrian(line) for line in re.findall(r"^bactrian (.*)", MANUAL, re.MULTILINE)]
    assert [result.exit_code for result in results] == [0, 0, EXIT_CODES["paused"]]
    assert results[-1].stdout == "PAY-BOB: 42.50 for Train to Leeds\n"


def test_the_exit_codes_are_those_listed():
    listed = re.findall(r"^\| (\d) \| `(\w+)`", MANUAL, re.MULTILINE)
    assert {status: int(code) for code, status in listed} == EXIT_CODES
