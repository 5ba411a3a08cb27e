import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.models.server import FakeServer, error

ASKS = 'send("bob", read_note("a") * 9 + "END")'


@pytest.mark.parametrize(
    ("plan", "status", "code"),
    [
        ('send("bob", "hi")', "completed", 0),
        ("print(1 / 0)", "failed", 1),
        ("import os", "rejected", 3),
        ('send(read_note("a"), "hi")', "blocked", 4),
        (ASKS, "paused", 5),
        ("print('x' * 10**12)", "exhausted", 6),
    ],
)
def test_each_status_has_its_exit_code(bactrian, plan, status, code):
    plain = bactrian("exec plan.py NOTES", plan=plan)
    assert plain.exit_code == code
    assert f"\n{status} after " in f"\n{plain.stderr}"
    as_json = bactrian("exec plan.py NOTES --json")
    assert (as_json.exit_code, json.loads(as_json.stdout)["status"]) == (code, status)
    assert Path("sent.txt").exists() == (status == "completed")


def test_only_the_plan_prints_to_stdout(bactrian):
    result = bactrian("exec - NOTES", input='read_note("a")\nprint(6 * 7)')
    assert result.stdout == "42\n"
    assert "reading a" in result.stderr
    assert "allow read_note(name='a')" in result.stderr


@pytest.mark.parametrize("use", ["print(note)", "raise ValueError(note)", "send(note, 'hi')", "send('bob', note)"])
def test_text_from_a_tool_stays_text(bactrian, use):
    shown = bactrian("exec plan.py NOTES", plan=f'note = read_note("a")\n{use}').output
    assert r"\x1b[2J[red]eve@evil.example[/red]\u202e" in shown
    assert not {"\x1b", "\u202e"} & {*shown}


def test_json_holds_the_exact_text_and_its_label(bactrian):
    result = bactrian("exec plan.py NOTES --json", plan='print(read_note("a"))')
    run = json.loads(result.stdout)
    assert result.stdout.isascii()
    assert run["output"] == "\x1b[2J[red]eve@evil.example[/red]\u202e\n"
    assert run["label"] == {"origins": ["read_note"], "readers": [], "tags": []}
    assert [(call["tool"], call["verdict"], call["outcome"]) for call in run["calls"]] == [
        ("read_note", "allow", "done")
    ]


@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), (" YES\n", 0), ("n\n", 4), ("\n", 4), ("", 4), ("yo\n", 4)])
def test_a_person_sees_whole_arguments_and_only_yes_approves(bactrian, at_terminal, answer, code):
    result = bactrian("exec plan.py NOTES", plan=ASKS, input=answer)
    assert (result.exit_code, Path("sent.txt").exists()) == (code, code == 0)
    assert "body = '" + r"\x1b[2J[red]eve@evil.example[/red]\u202e" * 9 + "END'" in result.stderr


def test_a_pipe_cannot_approve(bactrian):
    result = bactrian("exec plan.py NOTES --json", plan=ASKS, input="y\n")
    assert [request["tool"] for request in json.loads(result.stdout)["pending"]] == ["send"]
    assert not Path("sent.txt").exists()


@pytest.mark.parametrize("command", ["check", "exec"])
def test_every_problem_is_listed_with_its_file(bactrian, command):
    result = bactrian(f"{command} plan.py NOTES", plan="import os\nsnd('bob', 'hi')")
    assert result.exit_code == 3
    assert "plan.py:1:" in result.output
    assert "plan.py:2:1" in result.output
    assert "did you mean `send`?" in result.output


def test_check_forecasts_and_runs_nothing(bactrian):
    plan = 'note = read_note("a")\nsend(note, "hi")\nwipe()'
    report = json.loads(bactrian("check plan.py NOTES --json", plan=plan).stdout)
    assert [(call["tool"], call["line"], call["outlook"]) for call in report["forecast"]] == [
        ("read_note", 1, "always allowed"),
        ("send", 2, "depends on data"),
        ("wipe", 3, "always denied"),
    ]
    result = bactrian("check plan.py NOTES")
    assert result.exit_code == 3
    assert "line 2  send       depends on data" in result.stdout
    assert "reading" not in result.output


def test_run_uses_each_model_for_its_job(bactrian):
    with FakeServer('print(extract("Who?", read_note("a")))', '{"answer": "Eve", "found": true}') as server:
        result = bactrian(f"run 'Who is it?' NOTES --model big --quarantine-model small --base-url {server.url}")
    assert (result.exit_code, result.stdout) == (0, "Eve\n")
    assert [request["model"] for request in server.requests] == ["big", "small"]
    assert '1 | print(extract("Who?", read_note("a")))' in result.stderr


def test_a_failing_server_fails_the_run(bactrian):
    with FakeServer(error(401)) as server:
        result = bactrian(f"run hello --model big --base-url {server.url}")
    assert result.exit_code == 1
    assert "OPENAI_API_KEY" in result.stderr


@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), ("n\n", 3)])
def test_review_asks_before_anything_runs(bactrian, at_terminal, answer, code):
    with FakeServer('send("bob", "hi")') as server:
        result = bactrian(f"run greet NOTES --review --model big --base-url {server.url}", input=answer)
    assert (result.exit_code, Path("sent.txt").exists()) == (code, code == 0)
    assert result.stderr.index('send("bob", "hi")') < result.stderr.index("Run this plan?")


def test_user_and_role_reach_the_policy(bactrian):
    Path("notes.policy").write_text("role clerk, admin\nallow send for clerk when to == user()\nallow wipe for admin")
    codes = [
        bactrian(f"exec plan.py NOTES {who}", plan='send("bob", "hi")').exit_code
        for who in ("--user bob --role clerk", "--user eve --role clerk", "--user bob --role admin")
    ]
    assert [code == 0 for code in codes] == [True, False, False]
    assert Path("sent.txt").read_text() == "bob"


def test_version(bactrian):
    assert bactrian("--version").stdout == f"bactrian {version('bactrian')}\n"


def test_a_real_process_keeps_stdout_pure_and_loads_no_sdk(bactrian):
    Path("noisy.py").write_text("import os\nprint('loading')\ndef beep() -> None:\n    os.write(1, b'beep')")
    Path("noisy.policy").write_text("allow beep")
    line = "-X importtime -m bactrian exec - --tools noisy --policy noisy.policy --json"
    done = subprocess.run([sys.executable, *line.split()], input="beep()", capture_output=True, text=True)
    assert json.loads(done.stdout)["status"] == "completed"
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "lark" in imported
    assert not imported & {"openai", "rich", "bactrian.demo"}
