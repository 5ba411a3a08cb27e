"""One question for many calls, at the terminal and through `runs`. Every model reply is scripted."""

import json
import re
import time
from pathlib import Path

import pytest

from bactrian.cli import terminal
from tests.cli.test_planning import planned
from tests.cli.test_runs import CRASHES, listed, sent, start, suggested

THREE = 'for to in "abc":\n    send(to, "x" * 100)\nprint("sent")'


@pytest.fixture(autouse=True)
def _asking(bactrian):
    Path("notes.policy").write_text('read read_note\nallow send\nask send when to != ""')


def waiting(bactrian):
    (run,) = listed(bactrian)
    return run["status"], "".join(request["arguments"]["to"] for request in run["pending"])


@pytest.mark.parametrize(
    ("typed", "code", "effects", "unmade"),
    [
        ("a\n", 0, "abc", None),
        ("n\n", 4, "", "2 later calls"),
        ("\n", 4, "", "2 later calls"),
        ("", 4, "", "2 later calls"),
        ("o\ny\ny\ny\n", 0, "abc", None),
        ("o\ny\nn\n", 4, "a", "1 later call"),
        ("y\ny\nn\n", 4, "ab", None),
    ],
)
def test_a_batch_is_shown_once_and_answered_together(bactrian, at_terminal, typed, code, effects, unmade):
    result = bactrian("exec plan.py NOTES", plan=THREE, input=typed)
    assert (result.exit_code, sent(), result.stdout) == (code, effects, "" if code else "sent\n")
    assert [result.stderr.count(part) for part in (repr("x" * 100), "Why", "Approval needed")] == [3, 1, 1]
    assert re.findall(r"Not made: (\d+ later calls?)", result.stderr) == ([unmade] if unmade else [])


def test_each_answer_stands_under_its_call(bactrian, at_terminal):
    live = bactrian("exec plan.py NOTES", plan=THREE, input="a\n").stderr
    for text in (live, bactrian(f"runs show {listed(bactrian)[0]['id']}").stdout):
        assert re.findall(r"send\(to='(.)'|approved", text) == ["a", "", "b", "", "c", ""]


def test_a_reason_that_differs_is_shown(bactrian, at_terminal):
    Path("notes.policy").write_text('allow send\nask send when to == "a"\nask send when to != "a"')
    shown = bactrian("exec plan.py NOTES", plan=THREE, input="n\n").stderr.partition("Allow")[0]
    assert shown.count("Why") == 2 and 'to == "a"' in shown and 'to != "a"' in shown


def test_all_covers_only_what_was_shown(bactrian, at_terminal):
    plan = 'send("a", "x")\nsend("b", "x")\nsend("c", read_note("n"))'
    result = bactrian("exec plan.py NOTES", plan=plan, input="a\n")
    assert (result.exit_code, sent(), "Allow this call of `send`?" in result.stderr) == (4, "ab", True)


def test_run_chat_and_resume_ask_once_too(bactrian, monkeypatch):
    run = start(bactrian, THREE)
    monkeypatch.setattr(terminal, "is_interactive", lambda: True)
    assert bactrian(f"runs resume {run} NOTES", input="a\n").stdout == "sent\n"
    assert planned(bactrian, "run greet NOTES", THREE, input="a\n")[0].stdout == "sent\n"
    assert planned(bactrian, "chat NOTES", THREE, "print(to)", input="hail\na\nwho\n")[0].stdout == "sent\nc\n"
    assert json.loads(bactrian("exec plan.py NOTES --json", input="a\n").stdout)["status"] == "completed"
    assert sent() == "abc" * 4


def test_the_time_that_a_person_takes_is_not_the_runs(bactrian, at_terminal, monkeypatch):
    clock, asked = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 10**5 * len(asked))
    monkeypatch.setattr(terminal, "ask", lambda question: asked.append(question) or "y")
    assert (bactrian("exec plan.py NOTES", plan=THREE).exit_code, len(asked)) == (0, 3)


def test_a_pause_lists_every_request_and_suggests_little(bactrian):
    paused = bactrian("exec plan.py NOTES --json", plan=THREE)
    ids = [request["id"] for request in json.loads(paused.stdout)["pending"]]
    assert (paused.exit_code, len(ids)) == (5, 3) and all(each in paused.stderr for each in ids)
    approve, _, resume = suggested(paused)
    assert bactrian(f"{approve} --all").stderr.count("x" * 100) == 3
    assert (bactrian(resume).exit_code, sent()) == (0, "abc")


def test_a_late_all_cannot_answer_a_later_batch(bactrian):
    approve, _, resume = suggested(bactrian("exec plan.py NOTES", plan=f"{THREE}\nif read_note('n'): send('d', 'x')"))
    bactrian(f"{approve} --all"), bactrian(resume)
    assert "does not wait on" in bactrian(f"{approve} --all").stderr
    assert waiting(bactrian) == ("paused", "d")


def test_any_request_can_be_answered_by_its_id(bactrian):
    run = start(bactrian, THREE)
    assert bactrian(f"runs deny {run}-1.3").exit_code == 0
    assert waiting(bactrian) == ("paused", "ab")
    assert re.search(r"send\(to='c'.*\n +refused", bactrian(f"runs show {run}").stdout)
    bactrian(f"runs approve {run}")
    assert waiting(bactrian) == ("answered", "b")
    assert bactrian(f"runs wait {run} --timeout 0").exit_code == 7
    assert (bactrian(f"runs resume {run} NOTES").exit_code, waiting(bactrian)) == (5, ("paused", "b"))
    bactrian(f"runs approve {run}")
    assert (bactrian(f"runs resume {run} NOTES").exit_code, sent()) == (4, "ab")


def test_an_answer_to_a_later_call_leaves_the_run_waiting(bactrian):
    run = start(bactrian, THREE)
    bactrian(f"runs approve {run}"), bactrian(f"runs resume {run} NOTES"), bactrian(f"runs approve {run}-1.3")
    assert (bactrian(f"runs wait {run} --timeout 0").exit_code, waiting(bactrian)) == (5, ("paused", "b"))


def test_a_runs_id_approves_one_call_however_often_it_is_given(bactrian):
    run = start(bactrian, THREE)
    assert [bactrian(f"runs approve {run}").exit_code for _ in range(2)] == [0, 2]
    assert (bactrian(f"runs resume {run} NOTES").exit_code, sent()) == (5, "a")


def test_whoever_looks_later_is_told_what_was_not_made(bactrian):
    run = start(bactrian, THREE)
    bactrian(f"runs deny {run}")
    for line in (f"runs resume {run} NOTES", f"runs wait {run}", f"runs show {run}"):
        assert bactrian(line).output.count("Not made: 2 later calls") == 1


@pytest.mark.parametrize(("typed", "left"), [("y\n", ("answered", "")), ("\n", ("paused", "abc"))])
def test_approving_all_asks_first_at_a_terminal(bactrian, monkeypatch, typed, left):
    run = start(bactrian, THREE)
    monkeypatch.setattr(terminal, "is_interactive", lambda: True)
    bactrian(f"runs approve {run} --all", input=typed)
    assert waiting(bactrian) == left


@pytest.mark.parametrize("flags", ["--done", "--vouch a"])
def test_all_takes_no_other_answer(bactrian, flags):
    assert bactrian(f"runs approve {start(bactrian, THREE)} --all {flags}").exit_code == 2
    assert waiting(bactrian) == ("paused", "abc")


def test_all_never_repeats_a_call_in_doubt(bactrian):
    Path("bank.py").write_text(CRASHES)
    Path("bank.policy").write_text("ask pay")
    approve, _, resume = suggested(bactrian("exec plan.py --tools bank.py --policy bank.policy", plan="pay(5)\npay(6)"))
    bactrian(approve), bactrian(resume), bactrian(resume)
    (run,) = listed(bactrian)
    assert (run["status"], len(run["pending"])) == ("in doubt", 2)
    assert "IN DOUBT" in bactrian(f"runs show {run['id']}").stdout
    for name in (run["id"], *(request["id"] for request in run["pending"])):
        assert bactrian(f"runs approve {name} --all").exit_code == 2
