"""A real process is killed, or loses its store, at every moment that matters; then another carries the work on."""

import sys
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count

import pytest
import sqlalchemy

from bactrian import Limits, StoreError, Tool
from bactrian.journal import tables
from bactrian.journal.engines import open_engine
from bactrian.journal.stores import MemoryStore
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import POLICY, answer, die, execute_sql, fork
from tests.journal.crashes import (
    Abandoned,
    Amended,
    Batched,
    Extracted,
    HandedOut,
    Replanned,
    Served,
    Stepped,
    Stored,
    Talked,
    approver,
    at,
)


def stories(quick, *others):
    return pytest.mark.parametrize("kind", [quick, *(pytest.param(kind, marks=pytest.mark.slow) for kind in others)])


def before_commits(moment):
    """In every transaction that has written, to whichever table. What lies between two commits is all one state."""

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute")
    def note(connection, cursor, statement, *rest):
        if not statement.startswith(("SELECT", "PRAGMA")):
            connection.info["has written"] = True

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "commit")
    def commit(connection):
        if connection.info.pop("has written", False):
            moment()


def around_writes(moment, patch, names=("create", "append")):
    def surrounded(original):
        def write(*arguments, **options):
            moment()
            result = original(*arguments, **options)
            moment()
            return result

        return write

    for name in names:
        patch.setattr(MemoryStore, name, surrounded(getattr(MemoryStore, name)))


def empty(url):
    engine = open_engine(url)
    with engine.begin() as connection:
        for table in set(tables.metadata.tables.values()) - {tables.version}:
            connection.execute(table.delete())
    engine.dispose()


def finish(story, agent):
    """Returns what had to be done about calls in doubt."""
    if runs := [run.id for run in agent._setup.store.runs()]:
        story.finish(agent, runs)
    else:
        assert not story.tools.effects
    return story.doubts


@pytest.mark.parametrize(
    "kind", [Replanned, Stepped, Batched, Extracted, HandedOut, Amended, Served, Stored, Talked, Abandoned]
)
def test_a_process_killed_at_any_moment_repeats_and_loses_nothing(kind, slow_url, tmp_path):
    story, doubts = kind(tmp_path / "story"), Counter()
    agent = story.agent(slow_url)
    if slow_url.startswith("sqlite"):  # Only processes are killed here, so nothing need reach the disk.
        engine = agent._setup.store._engine
        sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF"))
    assert story.tell(agent).status == kind.ending
    assert finish(story, agent) == []

    def victim(number):
        story.tools.moment = at(number, die)
        before_commits(story.tools.moment)
        return story.tell(agent).status

    for number in count():
        story.rewind()
        empty(slow_url)
        if status := fork(partial(victim, number))():
            break
        doubts.update(finish(story, agent))
    assert status == kind.ending and number > 10
    # Each effect has a moment before it, one after it, and one before its result is committed.
    assert doubts[True] >= kind.effects and doubts["done"] >= 2 * kind.effects
    assert doubts["repeated"] == 2 * kind.idempotent


@stories(Replanned, Stepped, Batched, Extracted, Served, Talked)
def test_a_store_that_fails_at_any_write_stops_the_run_there(kind, tmp_path):
    """A failure after the write stands for a commit whose reply was lost."""
    for number in count(2):
        story, at_failure = kind(tmp_path / str(number)), []
        agent = story.agent(None)

        def fail(story=story, at_failure=at_failure):
            at_failure.append(story.tools.effects)
            raise StoreError("no space left")

        with pytest.MonkeyPatch.context() as patch, suppress(StoreError):  # Leaving an answer has no run to fail.
            around_writes(at(number, fail), patch, ("create", "append", "hand_over"))
            run = story.tell(agent)
            assert run.status == "completed" or (run.status, run.error.message) == ("failed", "no space left")
        if not at_failure:
            break
        assert run.status == "completed" or [story.tools.effects] == at_failure
        finish(story, agent)
    assert number > 20


@stories(Replanned, Stepped, Batched, Abandoned)
def test_an_exit_at_any_moment_reaches_the_host_and_repeats_nothing(kind, tmp_path):
    """As when the host's handler for SIGTERM calls `sys.exit`."""
    doubts = Counter()
    for number in count():
        story = kind(tmp_path / str(number))
        agent, story.tools.moment = story.agent(None), at(number, sys.exit)
        with pytest.MonkeyPatch.context() as patch, suppress(SystemExit):
            around_writes(story.tools.moment, patch)
            assert story.tell(agent).status == "completed"
            break
        doubts.update(finish(story, agent))
    # Each effect has two moments on each side of it, between its two writes.
    assert min(doubts[True], doubts["done"]) >= 2 * kind.effects and doubts["repeated"] == 2 * kind.idempotent
    assert number > 20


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
