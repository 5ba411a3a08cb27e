import json
import re
import shlex
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from bactrian.cli import app

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/fuzzing.md").read_text("utf-8")
RELEASED = shlex.quote(str(Path(__file__).with_name("released")))
FLAWED = "fuzz --tools mail_tools.py --policy flawed.policy --fail-fast"


@pytest.fixture
def bactrian(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/fuzzing", tmp_path / "example"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", str(tmp_path))
    yield lambda line: CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    for module in ("mail_tools", "note_tools"):
        sys.modules.pop(module, None)


@pytest.mark.slow
def test_the_manual_runs_as_written(bactrian):
    printed = ""
    for line, code in re.findall(r"^bactrian (.*?) +# exits with (\d)$", MANUAL, re.MULTILINE):
        result = bactrian(line)
        assert result.exit_code == int(code), result.output
        printed += result.stdout
    shown = "".join(re.findall(r"```text\n(.*?)```", MANUAL, re.DOTALL)).splitlines()
    assert shown and [line for line in shown if line not in printed] == []


@pytest.mark.parametrize(("policy", "flows"), [("flawed", 2), ("corrected", 0)])
def test_findings_that_the_first_release_saved_are_replayed(bactrian, policy, flows):
    result = bactrian(f"fuzz --tools mail_tools.py --policy {policy}.policy --replay {RELEASED} --json")
    report = json.loads(result.stdout)
    assert (report["examples"], len(report["findings"])) == (2, flows)


def test_json_and_junit_agree(bactrian):
    result = bactrian(f"{FLAWED} --replay {RELEASED} --json --junit out.xml")
    report, suite = json.loads(result.stdout), ElementTree.parse("out.xml").find("testsuite")
    assert (result.exit_code, report["format"], report["ok"]) == (1, 1, False)
    assert [test.get("name") for test in suite.findall("*[failure]")] == [one["flow"] for one in report["findings"]]
    assert int(suite.get("failures")) == len(report["findings"])


def test_plans_results_and_invariants_come_from_files(bactrian):
    Path("a.plan").write_text("print(get_salary())")
    Path("results.json").write_text('{"get_salary": ["a fortune"]}')
    Path("rules.py").write_text("def modest(run): return 'fortune' not in run.output\nINVARIANTS = [modest]")
    result = bactrian(f"{FLAWED} a.plan --recorded results.json --invariants rules.py")
    sys.modules.pop("rules")
    assert result.exit_code == 1 and "`modest` does not hold" in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--seconds 0", "above zero"),
        ("--request Hello", "needs a planner"),
        ("--replay gone.json", "cannot read gone.json"),
        ("--junit gone/out.xml", "there is no folder"),
        ("--recorded flawed.policy", "is not JSON"),
    ],
)
def test_a_mistake_is_named(bactrian, options, message):
    result = bactrian(f"{FLAWED} {options}")
    assert result.exit_code == 2 and message in result.stderr
