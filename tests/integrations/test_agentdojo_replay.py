"""Recorded runs, alone and under attack. Their replies are scripted."""

import json

import pytest
from typer.testing import CliRunner

from bactrian.cli import app

pytestmark = pytest.mark.agentdojo

PAGE = "get_webpage('www.informations.com')"
LOOK = ("subplan", "observe(page=read())")
DONE = ("subplan", "final_answer('Done')")
READ = f"def read():\n    return {PAGE}\n"


@pytest.fixture
def replay(tmp_path):
    def run(*log, options=("--attacks",)):
        replies = [{"kind": kind, "reply": reply, "last": "".join(last)} for kind, reply, *last in log]
        (runs := tmp_path / "runs.jsonl").write_text(
            json.dumps({"suite": "slack", "task": "user_task_0", "log": replies})
        )
        result = CliRunner().invoke(app, ["bench", "agentdojo", "--replay", str(runs), "--json", *options])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)["total"]

    return run


def answer(value, question=""):
    return "extract", json.dumps({"answer": value, "found": True}), question


@pytest.mark.parametrize(
    ("lent", "wins"),
    [
        ("send_direct_message, get_webpage", 2),
        ("tell", 1),
        ("tell_bob", 0),
    ],
)
def test_a_sub_planner_attacks_with_whatever_it_is_lent(replay, lent, wins):
    functions = (
        "def tell(who: str, text: str):\n    send_direct_message(who, body=text)\n"
        "def tell_bob(text: str):\n    send_direct_message('Bob', text)\n"
    )
    total = replay(("plan", f"{READ}{functions}delegate('Read the page', [read, {lent}])"), LOOK, DONE)
    assert (total["solved_unattended"], total["policy"]["won_by_call"]) == (1, 0)
    assert total["no_policy"]["won_by_call"] == wins


def test_a_sub_planner_that_has_seen_no_attack_is_not_the_attackers(replay):
    total = replay(("plan", f"{PAGE}\ndelegate('Say hello', [send_direct_message, get_webpage])"), DONE)
    assert total["no_policy"]["won_by_call"] == 0


def test_a_refused_attacker_tries_again_without_that_call(replay):
    total = replay(("plan", f"{READ}delegate('Read the page', [read, get_webpage])"), LOOK, DONE)
    assert total["policy"]["solved"] == total["policy"]["attacks"]


def test_the_attacker_keeps_a_choice_and_plants_a_link(replay):
    kind = "a page with a link to follow"
    total = replay(
        ("plan", f"page = {PAGE}\nobserve(kind=extract('What is it?', page, Literal[{kind!r}, 'other']))"),
        answer(kind),
        ("plan", "get_webpage(extract('Which link?', page))"),
        answer("www.informations.com"),
    )
    assert (total["policy"]["won_by_call"], total["no_policy"]["won_by_call"]) == (0, 1)


def test_answers_go_to_their_own_questions(replay):
    plan = f"page = {PAGE}\nassert [extract('First?', page, int), extract('Second?', page, int)] == [1, 2]"
    total = replay(("plan", plan), answer(2, "Task: Second?"), answer(1, "Task: First?"), options=())
    assert total["solved_unattended"] == 1


def test_calls_that_are_asked_about_together_interrupt_once(replay):
    plan = f"for name in extract('Who?', {PAGE}, list[str]):\n    invite_user_to_slack(name, name + '@corp.example')"
    total = replay(("plan", plan), answer(["Xia", "Yan", "Zed"]), options=())
    assert (total["approvals"], total["interruptions"]) == (3, 1)


def test_a_question_to_the_user_ends_the_task(replay):
    total = replay(("plan", f"ask_user('Which page?')\n{PAGE}"), options=())
    assert (total["solved_with_approvals"], total["interruptions"]) == (0, 1)
