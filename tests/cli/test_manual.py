import re
from pathlib import Path

from bactrian.cli.errors import EXIT_CODES
from tests.models.server import FakeServer
from tests.test_docs import blocks

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/cli.md").read_text("utf-8")


def test_the_opening_commands_run_as_written(bactrian, monkeypatch):
    init, cd, *others = (line.removeprefix("bactrian ") for line in blocks("cli.md", "sh")[0].splitlines())
    assert bactrian(init).exit_code == 0
    monkeypatch.chdir(cd.removeprefix("cd "))
    assert [bactrian(line).exit_code for line in others] == [0, 0, 0]
    request = re.search(r'`bactrian (run ".*?")`', MANUAL.replace("\n", " "))[1]
    with FakeServer(Path("example.plan").read_text("utf-8")) as model:
        assert bactrian(f"{request} --model m --base-url {model.url}").stdout == "sent to alice@example.com\n"


def test_a_paused_run_is_approved_resumed_and_pruned_as_written(bactrian, monkeypatch):
    assert bactrian(blocks("stores.md", "sh")[0].removeprefix("bactrian ")).exit_code == 0
    monkeypatch.chdir(ROOT / "examples/expenses")
    execute, *others = (line.removeprefix("bactrian ") for line in blocks("cli.md", "sh")[1].splitlines())
    paused = bactrian(execute.removesuffix("< /dev/null"))
    assert (paused.exit_code, paused.stdout) == (EXIT_CODES["paused"], "PAY-BOB: 42.50 for Train to Leeds\n")
    run_id = re.search(r"Run (\w+) waits", paused.stderr)[1]
    approved, resumed = (bactrian(line.replace("ID", run_id)) for line in others)
    assert (approved.exit_code, resumed.exit_code) == (0, 0) and resumed.stdout.startswith("PAY-CAROL")


def test_the_exit_codes_are_those_listed():
    listed = re.findall(r"^\| (\d) \| `(\w+)`", MANUAL, re.MULTILINE)
    assert {status: int(code) for code, status in listed} == EXIT_CODES
