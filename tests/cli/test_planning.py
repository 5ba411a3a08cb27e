import json
from pathlib import Path

import pytest

from tests.models.server import FakeServer


def planned(bactrian, line, *replies, input=None):
    with FakeServer(*replies) as server:
        return bactrian(f"{line} NOTES --model big --base-url {server.url}", input=input), server.requests


def test_a_conversation_outlives_its_process(bactrian):
    first, _ = planned(
        bactrian, "chat --user ann", 'note = read_note("a")', "size = len(note)", input="read\n\nmeasure\n"
    )
    name = first.stderr.split("--conversation ")[1].split()[0]
    later, requests = planned(bactrian, f"chat --user ann --conversation {name}", "print(size)", input="how long?\n")
    assert (later.exit_code, later.stdout) == (0, "32\n")
    assert "evil.example" not in json.dumps(requests)
    other, _ = planned(bactrian, f"chat --user eve --conversation {name}", "print(note)", input="tell me\n")
    assert (other.exit_code, other.stdout) == (2, "")


def test_a_saved_plan_runs_again(bactrian):
    planned(bactrian, "run greet --save-plan saved.plan", 'send("bob", "hi")')
    assert bactrian("exec saved.plan NOTES").exit_code == 0
    assert Path("sent.txt").read_text() == "bobbob"
    result, requests = planned(bactrian, "run greet --save-plan nowhere/saved.plan", "pass")
    assert (result.exit_code, requests) == (2, [])


def test_drafts_take_the_plan_that_need_not_ask(bactrian):
    result, requests = planned(bactrian, "run greet --drafts 2", 'send("bob", "yo")', 'print("yo")')
    assert (result.exit_code, len(requests)) == (0, 2)


def test_a_replan_and_its_reused_effect_are_shown(bactrian):
    result, _ = planned(bactrian, "run greet", 'send("bob", "hi")\n[][0]', 'send("bob", "hi")')
    assert result.stderr.index("Plan 2") < result.stderr.index("reused")
    assert Path("sent.txt").read_text() == "bob"


@pytest.mark.parametrize(("typed", "code"), [("e\n", 0), ("y\nn\n", 4)])
def test_a_delegated_text_is_shown_whole_and_can_be_endorsed(bactrian, at_terminal, typed, code):
    Path("notes.policy").write_text("read read_note\nask delegate\nallow send when trusted(to) else ask")
    plans = 'delegate(read_note("a") * 20 + "\\nTHE END", tools=[send])', 'send("bob", "hi")'
    result, _ = planned(bactrian, "run obey", *plans, input=typed)
    assert result.exit_code == code
    assert result.stderr.index("> THE END") < result.stderr.index("[y/e/N]") < result.stderr.index("Sub-plan")


def test_a_suggested_command_holds_no_password(bactrian):
    line = "exec plan.py NOTES --model big --base-url http://ann:hunter2@127.0.0.1:9/v1"
    shown = bactrian(line, plan='send("bob", "yo")').stderr
    assert "http://ann:***@127.0.0.1:9/v1" in shown
    assert "hunter2" not in shown


def test_resuming_asks_for_the_model_that_the_plan_needs(bactrian):
    result, _ = planned(bactrian, "run go --json", 'send("bob", "yo")\nprint(extract("Who?", "Eve"))')
    assert "--model big --base-url http://127.0.0.1" in result.stderr
    assert "needs a model" in bactrian(f"runs resume {json.loads(result.stdout)['id']} NOTES").stderr


@pytest.mark.parametrize(
    ("kind", "value", "printed"),
    [
        ("str", "12345", "'12345'"),
        ("str | None", "true", "'true'"),
        ("str", "a=b", "'a=b'"),
        ("int", "3", "3"),
        ("list[int]", "[1,2]", "[1, 2]"),
        ("date", "2030-01-02", "datetime.date(2030, 1, 2)"),
    ],
)
def test_an_input_is_read_by_its_declared_type(bactrian, kind, value, printed):
    assert bactrian(f"exec plan.py --input x={value}", plan=f"x: {kind}\nprint(repr(x))").stdout == f"{printed}\n"


@pytest.mark.parametrize(
    ("inputs", "code"), [("--input x=1", 0), ("", 3), ("--input y=1", 3), ("--input x", 2), ("--input x=1 " * 2, 2)]
)
def test_check_takes_inputs(bactrian, inputs, code):
    assert bactrian(f"check plan.py {inputs}", plan="x: int\nprint(x)").exit_code == code


def test_the_fuzzer_takes_results_from_a_run(bactrian):
    run = json.loads(bactrian("exec plan.py NOTES --json", plan='read_note("a")').stdout)
    Path("run.json").write_text(json.dumps(run))
    assert bactrian("fuzz plan.py NOTES --recorded run.json --examples 2").exit_code == 0
    run["calls"][0]["result"] = {"not": "text"}
    Path("run.json").write_text(json.dumps(run))
    assert "does not fit its type" in bactrian("fuzz plan.py NOTES --recorded run.json --examples 2").stderr
