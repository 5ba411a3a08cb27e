"""Limits per user and per conversation hold across runs, processes and waits."""

from datetime import UTC, datetime, timedelta

import pytest

from bactrian import Limits, StoreError
from bactrian.journal.accounts import MemoryAccounts
from bactrian.journal.events import now
from bactrian.journal.stores import open_store
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import answer, execute_sql, fork

DAILY = 'deny refund when total(amount, per=user, within="24h") > 50\n'


def statuses(agent, *amounts, **options):
    return [agent.execute(f"refund({amount})", **options).status for amount in amounts]


@pytest.mark.parametrize("scope", ["user", "conversation"])
def test_four_turns_cannot_each_refund_30_under_a_limit_of_50(cabinet, store, scope):
    rules, planner = f"ask refund when total(amount, per={scope}) > 50", ScriptedPlanner(*["refund(30)"] * 5)
    agent = cabinet.agent(store, rules, planner=planner)
    turns = [agent.run("Refund 30", user="ann", conversation="chat").status for _ in range(4)]
    assert (turns, cabinet.lines("refunds")) == (["completed", "paused", "paused", "paused"], ["30"])
    elsewhere = agent.run("Refund 30", user="ann", conversation="other")
    assert elsewhere.status == ("paused" if scope == "user" else "completed")


def test_each_user_has_a_total_and_it_is_exact(cabinet, store):
    agent = cabinet.agent(store, DAILY)
    assert statuses(agent, 49.7, 0.1, 0.1, 0.2, 0.1, user="ann") == ["completed"] * 3 + ["blocked", "completed"]
    assert statuses(agent, 50, 1, user="bob") == statuses(agent, 50, 1) == ["completed", "blocked"]


def test_a_run_outside_any_conversation_is_one_of_its_own(cabinet, store):
    agent = cabinet.agent(store, "deny refund when total(amount, per=conversation) > 50")
    assert statuses(agent, 30, 30) == ["completed"] * 2
    assert agent.execute("refund(30)\nrefund(30)").status == "blocked"


def test_an_amount_leaves_the_window(cabinet, store):
    moments = [datetime(2030, 1, 1, tzinfo=UTC)]
    agent = cabinet.agent(store, DAILY, clock=lambda: moments[-1])
    found = statuses(agent, 30)
    for hours in (23, 2):
        moments.append(moments[-1] + timedelta(hours=hours))
        found += statuses(agent, 30)
    assert found == ["completed", "blocked", "completed"]


def test_reads_are_counted_too(cabinet, store):
    agent = cabinet.agent(store, "deny weather when count(weather, per=user) > 3")
    assert [agent.execute("print(weather(), weather())").status for _ in range(2)] == ["completed", "blocked"]


def test_a_replay_counts_nothing_again(cabinet, store):
    agent = cabinet.agent(store, DAILY + "ask post", planner=ScriptedPlanner("refund(20)\npost('a')", "refund(20)"))
    assert answer(agent, agent.run("First", conversation="chat")).status == "completed"
    assert agent.run("Second", conversation="chat").status == "completed"
    assert statuses(agent, 10, 1) == ["completed", "blocked"]


def test_a_reused_effect_counts_once(cabinet, store):
    agent = cabinet.agent(store, DAILY, planner=ScriptedPlanner("refund(30)\nprint([][0])", "refund(30)"))
    assert [call.outcome for call in agent.run("Refund 30").calls] == ["done", "reused"]
    assert statuses(agent, 20, 1) == ["completed", "blocked"]


def test_a_paused_call_holds_nothing_and_is_judged_again_when_approved(cabinet, store):
    agent = cabinet.agent(store, DAILY + "ask refund when amount > 25")
    first, second, third = (agent.execute("refund(30)") for _ in range(3))
    assert answer(agent, first, False).status == "blocked"
    assert statuses(agent, 20) == ["completed"]
    assert [answer(agent, run).status for run in (second, third)] == ["completed", "blocked"]
    assert cabinet.lines("refunds") == ["20", "30"]


@pytest.mark.parametrize(("meanwhile", "status"), [(20, "completed"), (25, "blocked")])
def test_a_call_is_judged_again_after_an_approver_has_taken_its_time(cabinet, store, meanwhile, status):
    asked = []

    def approver(request):
        asked.extend(statuses(agent, meanwhile))
        return True

    agent = cabinet.agent(store, DAILY + "ask refund when amount > 25", approver=approver)
    assert (statuses(agent, 30), asked) == ([status], ["completed"])


def test_a_run_that_is_overtaken_after_its_decision_is_judged_again(cabinet, store):
    rivals = ["refund(40)"]

    def overtake(event):
        if event.kind == "decision" and rivals:
            agent.execute(rivals.pop())

    agent = cabinet.agent(store, DAILY, on_event=overtake)
    assert (statuses(agent, 30), cabinet.lines("refunds")) == (["blocked"], ["40"])


def test_one_question_for_many_calls_counts_those_before_each_and_holds_nothing(cabinet, store):
    agent = cabinet.agent(store, DAILY + "ask refund when amount > 15", batch_approvals=True)
    run = agent.execute("for amount in (20, 21, 22):\n    refund(amount)")
    assert [request.arguments["amount"] for request in run.pending] == [20, 21]
    assert statuses(agent, 15) == ["completed"]
    assert (answer(agent, run).status, cabinet.lines("refunds")) == ("blocked", ["15", "20"])


def test_racing_processes_use_up_the_limit_exactly(cabinet, url):
    agent = cabinet.agent(url, DAILY)
    racers = [fork(lambda: statuses(agent, *[2] * 8, user="ann")) for _ in range(6)]
    found = [status for wait in racers for status in wait()]
    assert (found.count("completed"), found.count("blocked"), len(cabinet.lines("refunds"))) == (25, 23, 25)


@pytest.mark.parametrize("method", ["balance", "book"])
def test_a_store_that_fails_stops_the_run_and_denies_nothing(cabinet, monkeypatch, method):
    def fail(*arguments):
        raise StoreError("no space left")

    agent = cabinet.agent(rules=DAILY)
    with monkeypatch.context() as patch:
        patch.setattr(MemoryAccounts, method, fail)
        run = agent.execute("refund(30)")
    assert (run.status, run.error.message, cabinet.lines("refunds")) == ("failed", "no space left", [])
    assert agent.resume(run.id).status == "completed"


@pytest.mark.parametrize("amount", ["many", "-30", "NaN"])
def test_a_damaged_amount_stops_the_run(cabinet, url, amount):
    agent = cabinet.agent(url, DAILY)
    statuses(agent, 30)
    execute_sql(url, f"UPDATE bactrian_entries SET amount = '{amount}'")
    assert "is damaged" in agent.execute("refund(1)").error.message


def test_a_process_that_has_lost_its_run_cannot_take_back_a_booking(cabinet, url):
    agent = cabinet.agent(url, DAILY)
    run = agent.execute("refund(30)")
    with pytest.raises(StoreError, match="taken over"):
        open_store(url).accounts.take_back(run.id, "a former owner", ["1.1"])
    assert statuses(agent, 30) == ["blocked"]


def test_pruning_resets_no_limit(cabinet, url):
    agent = cabinet.agent(url, DAILY)
    statuses(agent, 30)
    assert open_store(url).prune(now()) == 1
    assert statuses(agent, 30) == ["blocked"]


@pytest.mark.parametrize("first", ["weather()", "weather()\nwhile True:\n    pass"], ids=["completed", "exhausted"])
def test_a_rule_sees_the_calls_and_messages_of_earlier_turns(cabinet, store, first):
    rules = "deny post when not (after(weather, per=conversation) and requested(text))"
    planner = ScriptedPlanner(first, "pass", "post('umbrella')\npost('today')\npost('boots')")
    agent = cabinet.agent(store, rules, planner=planner, limits=Limits(steps=20_000, replans=0))
    runs = [agent.run(text, conversation="chat") for text in ("Take an umbrella?", "Thanks", "Post it today")]
    assert [call.outcome for call in runs[-1].calls] == ["done", "done", "denied"]
