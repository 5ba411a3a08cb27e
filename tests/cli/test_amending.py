import json

import pytest


@pytest.fixture
def run(bactrian):
    return json.loads(bactrian("exec plan.py NOTES --json", plan='send("bob", "secret")').stdout)["id"]


def test_set_changes_an_argument(bactrian, run):
    assert "it has `to`, `body`" in bactrian(f"runs approve {run} --set whom=ann").stderr
    assert bactrian(f"runs approve {run} --set to=ann --by ''").exit_code == 2
    assert bactrian(f"runs approve {run} --set body=a=1 --by meg").exit_code == 0
    (call,) = json.loads(bactrian(f"runs resume {run} NOTES --json").stdout)["calls"]
    assert (call["outcome"], call["arguments"]["body"], call["answered_by"]) == ("done", "a=1", "meg")


def test_a_refusal_is_by_the_login_name_and_stays_text(bactrian, run, monkeypatch):
    monkeypatch.setenv("LOGNAME", "meg")
    bactrian(f"runs deny {run} --reason 'too \x1b[2Jmuch'")
    bactrian(f"runs resume {run} NOTES")
    shown = bactrian(f"runs show {run}").stdout
    assert "refused by meg" in shown and "much" in shown and "\x1b" not in shown
