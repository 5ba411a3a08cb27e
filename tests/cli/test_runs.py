import json
import os
import re
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store

ASKS = 'send("bob", "secret")'
LOOP = 'to = read_note("a")\nfor body in "xyz":\n    send(to, body)'
CRASHES = """
def pay(amount: int) -> None:
    with open("sent.txt", "a") as sent:
        sent.write("$")
    if open("sent.txt").read() == "$":
        raise KeyboardInterrupt
"""


def sent():
    return Path("sent.txt").read_text() if Path("sent.txt").exists() else ""


def suggested(result):
    return re.findall(r"^  bactrian (.*)", result.stderr, re.MULTILINE)


def listed(bactrian, options=""):
    return json.loads(bactrian(f"runs list --json {options}").stdout)["runs"]


def start(bactrian, plan=ASKS):
    return json.loads(bactrian("exec plan.py NOTES --json", plan=plan).stdout)["id"]


@pytest.mark.parametrize("store", ["", "--store 'sqlite:///my runs.db'"])
@pytest.mark.parametrize(("choice", "code", "effects"), [(0, 0, "bob"), (1, 4, "")])
def test_the_commands_that_a_pause_prints_work_as_printed(bactrian, store, choice, code, effects):
    commands = suggested(bactrian(f"exec plan.py NOTES {store}", plan=ASKS))
    assert (bactrian(commands[choice]).exit_code, sent()) == (0, "")
    assert [run["status"] for run in listed(bactrian, store)] == ["answered"]
    for _ in range(2):
        assert (bactrian(commands[2]).exit_code, sent()) == (code, effects)


def test_an_old_command_cannot_answer_a_later_question(bactrian):
    approve, _, resume = suggested(bactrian("exec plan.py NOTES", plan='send("bob", "a")\nsend("bob", "b")'))
    bactrian(approve)
    assert bactrian(resume).exit_code == 5
    assert "does not wait on" in bactrian(approve).stderr
    assert (bactrian(resume).exit_code, sent()) == (5, "bob")


def test_show_has_the_plan_the_arguments_and_the_rule(bactrian):
    shown = bactrian(f"runs show {start(bactrian)[:4]}").stdout
    assert [
        part for part in (f"1 | {ASKS}", "body = 'secret'", 'ask send when body != "hi"') if part not in shown
    ] == []


def test_an_id_must_name_one_run(bactrian, monkeypatch):
    monkeypatch.setattr("bactrian.runs.lifecycle.new_run_id", iter(["aa11", "aa22"]).__next__)
    start(bactrian), start(bactrian)
    assert "several runs begin with `aa`" in bactrian("runs approve aa").stderr
    assert "there is no run `b`" in bactrian("runs show b").stderr
    assert bactrian("runs approve ''").exit_code == 2
    assert bactrian("runs approve aa2").exit_code == 0
    assert {run["id"]: run["status"] for run in listed(bactrian)} == {"aa11": "paused", "aa22": "answered"}


def test_resuming_without_the_tools_changes_nothing(bactrian):
    run = start(bactrian)
    bactrian(f"runs approve {run}")
    result = bactrian(f"runs resume {run}")
    assert (result.exit_code, "the run is unchanged" in result.stderr) == (2, True)
    assert (bactrian(f"runs resume {run} NOTES").exit_code, sent()) == (0, "bob")


def test_vouching_answers_a_whole_loop(bactrian):
    Path("notes.policy").write_text("read read_note\nallow send when trusted(to) else ask")
    run = json.loads(bactrian("exec plan.py NOTES --json", plan=LOOP).stdout)
    assert "not a value of this call" in bactrian(f"runs approve {run['id']} --vouch eve").stderr
    address = run["pending"][0]["arguments"]["to"]
    assert bactrian(f"runs approve {run['id']} --vouch '{address}'").exit_code == 0
    assert (bactrian(f"runs resume {run['id']} NOTES").exit_code, sent()) == (0, address * 3)


@pytest.mark.parametrize(("typed", "calls"), [("v\n1\n", 3), ("y\n", 1), ("v\n2\n", 1), ("v\n9\nn\n", 0)])
def test_vouching_at_the_terminal(bactrian, at_terminal, typed, calls):
    Path("notes.policy").write_text("read read_note\nallow send when trusted(to) else ask")
    result = bactrian("exec plan.py NOTES", plan=LOOP, input=typed)
    assert sent().count("eve@") == calls
    assert "came from `read_note`" in result.stderr


@pytest.mark.parametrize(("answer", "payments"), [(0, "$"), (1, "$$")])
def test_a_call_in_doubt_is_repeated_only_on_purpose(bactrian, answer, payments):
    Path("bank.py").write_text(CRASHES)
    Path("bank.policy").write_text("allow pay")
    [resume] = suggested(bactrian("exec plan.py --tools bank.py --policy bank.policy", plan="pay(5)"))
    assert [run["status"] for run in listed(bactrian)] == ["interrupted"]
    doubted = bactrian(resume)
    assert "IN DOUBT" in doubted.stderr
    [run] = listed(bactrian)
    assert run["status"] == "in doubt"
    assert bactrian(f"runs approve {run['id']}").exit_code == 2
    bactrian(suggested(doubted)[answer])
    assert (bactrian(resume).exit_code, sent()) == (0, payments)


def test_only_a_call_in_doubt_can_be_done(bactrian):
    assert "has not begun" in bactrian(f"runs approve {start(bactrian)} --done").stderr


def test_a_cancelled_run_stays_ended(bactrian):
    run = start(bactrian)
    bactrian(f"runs approve {run}")
    assert bactrian(f"runs cancel {run}").exit_code == 0
    result = bactrian(f"runs resume {run} NOTES")
    assert (result.exit_code, "cancelled" in result.stderr, sent()) == (1, True, "")


def test_a_run_that_another_holds_is_running(bactrian, monkeypatch):
    monkeypatch.setattr("bactrian.journal.approvals._PATIENCE_SECONDS", 0.1)
    run = start(bactrian)
    with Journal.claim(open_store(os.environ["BACTRIAN_STORE"]), run):
        assert listed(bactrian)[0]["status"] == "running"
        assert "another process" in bactrian(f"runs approve {run}").stderr


def test_prune_keeps_what_is_recent_or_open(bactrian):
    waiting, _ = start(bactrian), start(bactrian, 'send("bob", "hi")')
    assert [run["id"] for run in listed(bactrian, "--open")] == [waiting]
    assert bactrian("runs prune --older-than 1").stdout == "Deleted 0 runs.\n"
    assert bactrian("runs prune --older-than 0").stdout == "Deleted 1 run.\n"
    assert [run["id"] for run in listed(bactrian)] == [waiting]


def test_an_export_has_values_only_if_asked(bactrian):
    start(bactrian, 'read_note("a")')
    assert "evil.example" not in bactrian("runs export").stdout
    assert "evil.example" in bactrian("runs export --values").stdout


@pytest.mark.parametrize(
    ("pattern", "replacement", "code"),
    [("^$", "", 0), ('"allow"', '"deny"', 1), ("evil", "good", 1), ('.*"sequence": 2,.*', "", 1), ("}$", "", 2)],
)
def test_verify_finds_an_edit_to_an_export(bactrian, pattern, replacement, code):
    start(bactrian, 'read_note("a")'), start(bactrian)
    Path("log.jsonl").write_text(re.sub(pattern, replacement, bactrian("runs export --values").stdout))
    assert bactrian("runs verify log.jsonl").exit_code == code


def test_verify_says_what_it_could_not_check(bactrian):
    start(bactrian)
    Path("log.jsonl").write_text(bactrian("runs export --values").stdout)
    assert "values were NOT checked" in bactrian("runs verify log.jsonl --store sqlite:///other.db").stdout


def test_verify_finds_an_edit_to_the_store(bactrian):
    intact, edited = start(bactrian, 'read_note("a")'), start(bactrian)
    with closing(sqlite3.connect(os.environ["BACTRIAN_STORE"].removeprefix("sqlite:///"))) as database, database:
        database.execute("UPDATE bactrian_events SET payload = replace(payload, 'secret', 'public')")
    assert [bactrian(f"runs verify {name}").exit_code for name in (intact, edited, "")] == [0, 1, 1]
    assert [run["status"] for run in listed(bactrian)] == ["damaged", "completed"]


def test_the_default_store_is_private_and_opened_only_if_needed(bactrian, monkeypatch, tmp_path):
    monkeypatch.delenv("BACTRIAN_STORE")
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "data")
    assert bactrian("exec plan.py NOTES", plan='print("send")').exit_code == 0
    assert not Path("data").exists()
    start(bactrian, "act = send\nact('bob', 'hi')")
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in ("data", "data/runs.db")] == [0o700, 0o600]


def test_a_plan_that_calls_nothing_loads_no_database_and_no_other_command():
    code = "import atexit, sys; from bactrian.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    done = subprocess.run([sys.executable, "-c", code, "exec", "-"], input="print(42)", capture_output=True, text=True)
    assert {"42", "bactrian.cli.plans"} <= {*done.stdout.split()}
    assert not {"sqlalchemy", "bactrian.cli.runs", "bactrian.cli.fuzz"} & {*done.stdout.split()}


def test_a_report_is_for_its_owner_only_even_over_an_old_file(bactrian):
    run_id = json.loads(bactrian("exec plan.py NOTES --json", plan='send("bob", "hi")').stdout)["id"]
    Path("old.html").touch(mode=0o644)
    for option, path in (("", Path(f"run-{run_id}.html")), ("--output old.html", Path("old.html"))):
        assert bactrian(f"runs report {run_id[:6]} {option}").exit_code == 0
        assert run_id in path.read_text("utf-8") and path.stat().st_mode & 0o777 == 0o600
    assert "cannot write" in bactrian(f"runs report {run_id} --output gone/page.html").stderr
