"""`policy replay`, `runs shadow` and `runs rules`."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

STORE = "--store sqlite:///runs.db"
REPLAY = f"policy replay new.policy --tools notes.py {STORE}"


@pytest.fixture
def stored(bactrian):
    Path("new.policy").write_text("read read_note\nallow send when body != 'hi'".replace("'", '"'))
    Path("bactrian.toml").write_text('format = 1\nshadow_policy = "new.policy"')
    plans = ["send('bob', 'hi')", "send('bob', 'ho')", "send('bob', 'hu')"]
    return [json.loads(bactrian(f"exec plan.py NOTES {STORE} --json", plan=plan).stdout)["id"] for plan in plans]


def dump(statement="SELECT 1"):
    with closing(sqlite3.connect("runs.db")) as database, database:
        database.execute(statement)
        return list(database.iterdump())


def test_a_replay_lists_what_the_shadow_recorded_and_changes_nothing(bactrian, stored):
    before = dump()
    replayed = bactrian(f"{REPLAY} --json")
    for result in (replayed, bactrian(f"runs shadow {STORE} --json")):
        changed = json.loads(result.stdout)["changed"]
        assert [(each["run"], each["new"]["verdict"]) for each in changed] == [
            *zip(stored, ["deny", "allow", "allow"], strict=True)
        ]
    assert (replayed.exit_code, dump(), Path("sent.txt").read_text()) == (1, before, "bob")
    assert "1 run: 1 call judged otherwise (1 ask to allow)" in bactrian(f"{REPLAY} --limit 1 --since 1h").stdout
    assert "allow -> deny" in bactrian(f"runs show {stored[0]} {STORE}").stdout
    assert bactrian(REPLAY.replace("new", "notes")).exit_code == 0
    assert bactrian(f"{REPLAY} --since soon").exit_code == 2


def test_a_damaged_run_and_a_changed_tool_are_said(bactrian, stored):
    dump(f"DELETE FROM bactrian_events WHERE run_id = '{stored[0]}' AND sequence = 2")
    Path("other.py").write_text(Path("notes.py").read_text().replace("body: str)", "body: str, cc: str)"))
    found = json.loads(bactrian(f"{REPLAY} --json".replace("notes.py", "other.py")).stdout)
    assert (found["unchanged"], len(found["unreadable"])) == (0, 1)
    assert ["`send` has other parameters" in each["problem"] for each in found["unjudged"]] == [True, True]


def test_rules_are_ranked_with_their_answers(bactrian, stored):
    bactrian(f"runs approve {stored[1]} {STORE}")
    (rule,) = json.loads(bactrian(f"runs rules {STORE} --json").stdout)["rules"]
    assert (rule["asked"], rule["approved"], rule["unanswered"]) == (2, 1, 1)
    assert rule["rule"]["text"] in bactrian(f"runs rules {STORE}").stdout
