"""A plan's questions, at the terminal and through `runs`. Every model reply is scripted."""

import json
from pathlib import Path

import pytest

from bactrian.cli.questions import login_name
from tests.cli.test_planning import planned
from tests.cli.test_runs import listed, start, suggested

GUESTS = "print(ask_user('How many?', int) + 1)"
HOSTILE = "note = read_note('a')\nprint(len(ask_user('Is it\\n' + note, Literal[note, 'no'])))"


@pytest.fixture(autouse=True)
def _asking(bactrian):
    Path("notes.policy").write_text(Path("notes.policy").read_text() + "allow ask_user\n")


@pytest.mark.parametrize(
    ("schema", "typed", "printed"),
    [
        ("str", "Bob Li\n", "'Bob Li'"),
        ("str", "\nBob\n", "'Bob'"),
        ("str | None", "\n", "None"),
        ("int", "many\n2\n", "2"),
        ("bool", "n\n", "False"),
        ("Literal['tea', 'coffee']", "2\n", "'coffee'"),
        ("list[int]", '["a"]\n[1]\n', "[1]"),
    ],
)
def test_a_question_is_asked_at_the_terminal_until_the_answer_fits(bactrian, at_terminal, schema, typed, printed):
    result = bactrian("exec plan.py NOTES", plan=f"print(repr(ask_user('Well?', {schema})))", input=typed)
    assert (result.exit_code, result.stdout) == (0, printed + "\n")
    assert "    > Well?" in result.stderr and "UNTRUSTED" not in result.stderr


def test_run_and_chat_ask_too(bactrian, at_terminal):
    assert planned(bactrian, "run book", GUESTS, input="2\n")[0].stdout == "3\n"
    assert planned(bactrian, "chat", GUESTS, "print('next')", input="dine\n2\nmore\n")[0].stdout == "3\nnext\n"


@pytest.mark.parametrize(("options", "typed"), [("--json", "2\n"), ("", "")])
def test_json_or_the_end_of_the_input_leaves_it_open(bactrian, at_terminal, options, typed):
    result = bactrian(f"exec plan.py NOTES {options}", plan=GUESTS, input=typed)
    assert result.exit_code == 5 and "runs answer" in suggested(result)[0]


def test_the_commands_that_a_pause_prints_work(bactrian):
    paused = bactrian("exec plan.py NOTES", plan=GUESTS, input="2\n")
    answer, _, resume = suggested(paused)
    assert paused.exit_code == 5 and "VALUE is a whole number" in paused.stderr
    for value, message in [("many", "must be a whole number"), ("", "the answer is missing")]:
        mistake = bactrian(answer.replace("VALUE", value))
        assert (mistake.exit_code, message in mistake.stderr) == (2, True)
    assert bactrian(answer.replace("VALUE", "-- -3")).exit_code == 0
    assert bactrian(resume).stdout == "-2\n"
    shown = bactrian(f"runs show {listed(bactrian)[0]['id']}").stdout
    assert "> How many?" in shown and f"answered by {login_name()}: -3" in shown


def test_runs_answer_asks_at_a_terminal(bactrian, at_terminal):
    run = start(bactrian, GUESTS)
    assert bactrian(f"runs answer {run}", input="").exit_code == 5
    assert bactrian(f"runs answer {run}", input="4\n").exit_code == 0
    assert bactrian(f"runs resume {run} NOTES").stdout == "5\n"


def test_an_answer_that_the_run_finds_unfit_is_asked_for_again(bactrian):
    run = start(bactrian, "print(ask_user('Which?', list[int]))")
    bactrian(f"runs answer {run} '[\"a\"]'")
    again = bactrian(f"runs resume {run} NOTES")
    assert again.exit_code == 5 and "does not fit" in again.stderr
    bactrian(f"runs answer {run} [1]")
    assert bactrian(f"runs resume {run} NOTES").stdout == "[1]\n"


@pytest.mark.parametrize("flags", ["", "--done", "--vouch 'How many?'"])
def test_a_question_cannot_be_approved(bactrian, flags):
    result = bactrian(f"runs approve {start(bactrian, GUESTS)} {flags}")
    assert (result.exit_code, "runs answer" in result.stderr, listed(bactrian)[0]["status"]) == (2, True, "paused")


def test_a_call_cannot_be_answered(bactrian):
    result = bactrian(f"runs answer {start(bactrian)} yes")
    assert (result.exit_code, "runs approve" in result.stderr) == (2, True)


def test_deny_refuses_a_question(bactrian):
    run = start(bactrian, GUESTS)
    assert (bactrian(f"runs deny {run}").exit_code, bactrian(f"runs resume {run} NOTES").exit_code) == (0, 4)


def test_an_untrusted_question_is_marked_and_stays_text(bactrian):
    paused = bactrian("exec plan.py NOTES --json", plan=HOSTILE)
    run = json.loads(paused.stdout)
    (request,) = run["pending"]
    assert request["untrusted"] and request["schema"]["enum"][1] == "no"
    assert listed(bactrian)[0]["pending"] == json.loads(bactrian(f"runs show {run['id']} --json").stdout)["pending"]
    assert listed(bactrian)[0]["pending"] == [request]
    lines = ["runs list", f"runs show {run['id']}", f"runs answer {run['id']} 1", f"runs show {run['id']}"]
    for text in [paused.stderr, *(bactrian(line).output for line in lines)]:
        assert "UNTRUSTED" in text and "\x1b" not in text and "\u202e" not in text
    assert bactrian(f"runs resume {run['id']} NOTES").stdout == "32\n"
