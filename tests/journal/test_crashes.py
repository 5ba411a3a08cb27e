"""A real process is killed, or loses its store, at every moment that matters; then another carries the run on."""

import sys
from contextlib import suppress
from itertools import count

import pytest

from bactrian import Answer, Limits, StoreError, Tool
from bactrian.journal.sql import SqlStore
from bactrian.journal.stores import MemoryStore
from bactrian.quarantine import Completion
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import POLICY, Bank, answer, die, execute_sql, fork

REPLANNED = {
    "The plan stopped": 'note("begun")\narchive("rest")\nprint("settled", found[0].amount)',
    "Settle": """
found, times = bills(), rate()
note("begun")
pay(extract("Who is owed?", found[0].sender), times)
archive("bill")
print(found[3])
""",
}
STEPPED = {
    "times = 2": """
def settle(to: str) -> None:
    pay(to, times)
name = delegate("Pay what is owed", tools=[bills, settle, archive])
observe(paid=bool(name))
""",
    "Pay what": "owed = bills()[0]\nobserve(to=owed.sender)",
    "to = 'gas@": 'settle("gas@example.com")\narchive("bill")\nobserve(settled=True)',
    "settled = True": 'final_answer("rest")',
    "paid = True": 'archive(name)\nprint("settled", amount)',
    "Settle": 'amount, times = bills()[0].amount, ask_user("How much?", int)\nnote("begun")\nobserve(times=times)',
}
SCRIPTS = pytest.mark.parametrize("script", [REPLANNED, STEPPED], ids=["replanned", "stepped"])
QUICK_FIRST = pytest.mark.parametrize(
    "script", [REPLANNED, pytest.param(STEPPED, marks=pytest.mark.slow)], ids=["replanned", "stepped"]
)
"""Two ways to the same effects. Each plan is given when the planner's last message holds its key."""


class Planner:
    """Scripted, but by what it is asked, since a script's position would die with the process."""

    name = "scripted planner"

    def __init__(self, script):
        self.script = script

    def complete(self, messages, *, schema=None):
        return Completion(text=next(plan for cue, plan in self.script.items() if cue in messages[-1].content))


def approver(request):
    assert not request.in_doubt
    return Answer(2) if request.schema else True


def scenario(bank, script, url=None, **options):
    policy = POLICY + ("allow observe, ask_user, delegate" if script is STEPPED else "")
    return bank.agent(url, policy, planner=Planner(script), approver=approver, cache_plans=False, **options)


def around_writes(store_class, moment, replace=setattr, names=("create", "append", "hand_over")):
    def surrounded(original):
        def write(*arguments):
            moment()
            result = original(*arguments)
            moment()
            return result

        return write

    for name in names:
        replace(store_class, name, surrounded(getattr(store_class, name)))


def at(number, mishap):
    moments = count()
    return lambda: mishap() if next(moments) == number else None


def finish(agent, bank, run_id):
    """Resume as an honest person would, who looks at the ledger. Returns the answers that were needed."""
    run, answers = agent.resume(run_id), []
    if run.status == "paused":
        before = bank.effects
        (doubt,) = run.pending
        assert doubt.in_doubt and doubt.tool != "archive" and run.calls[-1].outcome == "in doubt"
        assert agent.resume(run_id).pending == run.pending and bank.effects == before
        answers.append("done" if any(line.startswith(doubt.tool) for line in before) else True)
        run = answer(agent, run, answers[0])
    assert (run.status, run.output) == ("completed", "settled 12.50\n"), run.error
    archived = [line for line in bank.effects if line.startswith("archive")]
    assert [line for line in bank.effects if line not in archived] == ["note begun", "pay gas@example.com 2"]
    _, names, keys = zip(*(line.split() for line in set(archived)), strict=True)
    assert (sorted(names), len(set(keys))) == (["bill", "rest"], 2)
    assert run.usage.tool_calls == 6 + any(call.tool == "delegate" for call in run.calls)
    return answers + ["repeated"] * (len(archived) - 2)


@pytest.mark.parametrize(
    "url",
    [pytest.param("sqlite", marks=pytest.mark.slow), pytest.param("postgres", marks=pytest.mark.postgres)],
    indirect=True,
)
@SCRIPTS
def test_a_process_killed_at_any_moment_repeats_and_loses_nothing(script, url, tmp_path):
    assert scenario(Bank(tmp_path / "warm-up"), script).run("Settle the bill").status == "completed"
    answers = []
    for number in count():
        bank = Bank(tmp_path / f"ledger-{number}")

        def victim(bank=bank, number=number):
            agent, bank.moment = scenario(bank, script, url), at(number, die)
            around_writes(SqlStore, bank.moment)
            return agent.run("Settle the bill", conversation=str(number)).status

        def heir(bank=bank, number=number):
            agent = scenario(bank, script, url)
            runs = agent._setup.store.runs(conversation=str(number))
            assert len(runs) == (number > 0) and (runs or not bank.effects)
            return finish(agent, bank, runs[0].id) if runs else []

        if fork(victim)() == "completed":
            break
        answers += fork(heir)()
    assert number > 60
    # For each of two effects of either sort: two moments on each side of it, between its two writes.
    assert [answers.count(each) for each in (True, "done", "repeated")] == [4, 4, 4]


@QUICK_FIRST
def test_a_store_that_fails_at_any_write_stops_the_run_there(script, tmp_path):
    """A failure after the write stands for a commit whose reply was lost."""
    for number in count(2):
        bank, at_failure = Bank(tmp_path / f"ledger-{number}"), []
        agent = scenario(bank, script, preflight=False)

        def fail(bank=bank, at_failure=at_failure):
            at_failure.append(bank.effects)
            raise StoreError("no space left")

        with pytest.MonkeyPatch.context() as patch:
            around_writes(MemoryStore, at(number, fail), patch.setattr)
            run = agent.run("Settle the bill")
        if run.status == "completed":
            break
        assert (run.status, run.error.message, [bank.effects]) == ("failed", "no space left", at_failure)
        finish(agent, bank, run.id)
    assert number > 50


@QUICK_FIRST
def test_an_exit_at_any_moment_reaches_the_host_and_repeats_nothing(script, tmp_path):
    """As when the host's handler for SIGTERM calls `sys.exit`."""
    answers = []
    for number in count(2):
        bank = Bank(tmp_path / f"ledger-{number}")
        agent, bank.moment = scenario(bank, script, preflight=False), at(number, sys.exit)
        with pytest.MonkeyPatch.context() as patch, suppress(SystemExit):
            around_writes(MemoryStore, bank.moment, patch.setattr, ("create", "append"))
            assert agent.run("Settle the bill").status == "completed"
            break
        answers += finish(agent, bank, agent._setup.store.runs()[0].id)
    assert [answers.count(each) for each in (True, "done", "repeated")] == [4, 4, 4]


def crashed(bank, url, plan, moment=1, **options):
    """The id of a run whose process died just after its first effect."""

    def victim():
        bank.moment = at(moment, die)
        bank.agent(url, **options).execute(plan)

    assert fork(victim)() is None
    return execute_sql(url, "SELECT id FROM bactrian_runs")[0][0]


@pytest.mark.parametrize(
    ("verdict", "status", "effects"),
    [
        (True, "completed", ["note a", "note a", "note b"]),
        ("done", "completed", ["note a", "note b"]),
        (False, "blocked", ["note a"]),
    ],
)
def test_an_effect_in_doubt_waits_for_a_person_and_never_the_approver(bank, url, verdict, status, effects):
    run_id, asked = crashed(bank, url, "note('a')\nnote('b')"), []
    agent = bank.agent(url, approver=asked.append, limits=Limits(approval_seconds=0))
    run = agent.resume(run_id)
    assert (run.status, run.pending[0].in_doubt, run.pending[0].expires) == ("paused", True, None)
    assert (answer(agent, run, verdict).status, bank.effects, asked) == (status, effects, [])


def test_a_doubt_outlasts_a_policy_that_now_calls_the_tool_a_read(bank, url):
    run_id = crashed(bank, url, "note('a')")
    run = bank.agent(url, POLICY.replace("allow note, archive", "read note")).resume(run_id)
    assert (run.status, bank.effects) == ("paused", ["note a"])


def test_cancelling_a_crashed_run_does_not_retry_its_idempotent_call(bank, url):
    run_id, agent = crashed(bank, url, "archive('a')", moment=0), bank.agent(url)
    agent.cancel(run_id)
    run = agent.resume(run_id)
    assert (run.error.message, run.calls[0].outcome, bank.effects) == ("the run was cancelled", "in doubt", [])


def test_an_effect_whose_result_was_lost_is_not_made_again_by_a_replan(bank):
    def order(item: str) -> int:
        bank.note(item)
        raise TimeoutError

    planner = ScriptedPlanner("order('tea')", "order('tea')", "print('gave up')")
    agent = bank.agent(policy="allow order", tools=[Tool(order)], planner=planner, approver=approver)
    run = answer(agent, agent.run("Order tea"), "done")
    assert (run.status, [call.outcome for call in run.calls], bank.effects) == (
        "completed",
        ["done", "reused"],
        ["note tea"],
    )
    assert "must not be made again: `order`" in planner.prompts[1]


def test_a_full_disk_stops_before_the_effect(bank, tmp_path):
    agent = bank.agent(f"sqlite:///{tmp_path}/runs.db")

    def allow_pages(pages):
        with agent._setup.store._engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}")

    bank.moment = at(1, lambda: allow_pages(1))
    run = agent.execute("note('a')\nnote('b' * 50_000)")
    assert (run.status, bank.effects) == ("failed", ["note a"])
    assert "disk is full" in run.error.message
    allow_pages(10_000)
    run = agent.resume(run.id)
    run = answer(agent, run, "done") if run.pending else run
    assert (run.status, bank.effects) == ("completed", ["note a", "note " + "b" * 50_000])


@pytest.mark.postgres
def test_a_lost_database_stops_before_the_effect_and_the_run_outlives_it(bank, cluster, monkeypatch):
    monkeypatch.setattr("bactrian.journal.owners.LEASE_SECONDS", 2.0)
    url = cluster.new_store()
    agent = bank.agent(url, on_event=lambda event: (event.kind, event.key) == ("decision", "1.2") and cluster.stop())
    run = agent.execute("note('a')\nnote('b')")
    unreachable = agent.resume(run.id)
    cluster.start()
    assert (run.status, unreachable.status, bank.effects) == ("failed", "failed", ["note a"])
    assert "tests:***@" in run.error.message
    assert (agent.resume(run.id).status, bank.effects) == ("completed", ["note a", "note b"])
