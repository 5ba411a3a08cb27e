"""`get` and `runs` say how runs stand, and change nothing."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from bactrian import Agent, Policy, RunContext, UnknownRun
from bactrian.journal import migrations
from bactrian.testing import ScriptedPlanner


def pay() -> None: ...


def ids(runs):
    return [run.id for run in runs]


def test_a_run_says_whose_it_is(store):
    agent = Agent(tools=[pay], policy=Policy.parse("ask pay"), planner=ScriptedPlanner("pay()"), store=store)
    run = agent.run("Pay", user="ann", conversation="bills")
    for each in (run, agent.get(run.id), asyncio.run(agent.aget(run.id)), *agent.runs(conversation="bills")):
        assert (each.status, each.user, each.conversation, each.request) == ("paused", "ann", "bills", "Pay")
        assert each.pending[0].id == run.pending[0].id


def test_looking_under_a_looser_policy_makes_no_call(tmp_path):
    store = f"sqlite:///{tmp_path}/runs.db"
    run = Agent(tools=[pay], policy=Policy.parse("ask pay"), store=store).execute("pay()")
    looser = Agent(tools=[pay], policy=Policy.parse("allow pay"), store=store)
    before = looser._store.info(run.id)
    assert [each.status for each in (looser.get(run.id), *looser.runs())] == ["paused", "paused"]
    assert looser._store.info(run.id) == before


def test_a_run_under_way_is_running(store):
    def look(ctx: RunContext) -> str:
        run = agent.get(ctx.run_id)
        return f"{run.status} {run.pending} {len(agent.runs(status='running'))}"

    agent = Agent(tools=[look], policy=Policy.parse("ask look"), store=store)
    run = agent.execute("print(look())")
    assert agent.resume(run.id, {run.pending[0].id: True}).output == "running () 1\n"


def test_a_missing_user_sees_no_runs_of_others(store):
    agent = Agent(tools=[], policy=Policy.parse(""), store=store)
    ann, nobody, odd = (agent.execute("x = 1", user=user) for user in ("ann", None, "a\0" * 5000))
    assert ids(agent.runs()) == ids([odd, nobody, ann])
    for run in (ann, nobody, odd):
        assert ids(agent.runs(user=run.user)) == [agent.get(run.id, user=run.user).id]
    for user in (None, "", "Ann"):
        with pytest.raises(UnknownRun):
            agent.get(ann.id, user=user)


def test_pages_hold_still_while_runs_begin_and_end(store):
    agent = Agent(tools=[pay], policy=Policy.parse("ask pay"), store=store)
    runs = [agent.execute("pay()", user="ann") for _ in range(5)][::-1]
    page = agent.runs(user="ann", status="paused", limit=2)
    assert ids(page) == ids(runs[:2])
    agent.execute("pay()", user="ann")
    agent.cancel(runs[1].id)
    agent.cancel(runs[3].id)
    assert ids(asyncio.run(agent.aruns(user="ann", status="paused", before=page[-1].id))) == ids([runs[2], runs[4]])


@pytest.mark.parametrize("wrong", [{"status": "waiting"}, {"limit": 0}, {"user": 7}, {"conversation": "\0"}])
def test_a_wrong_filter_is_named(wrong):
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
        Agent(tools=[], policy=Policy.parse("")).runs(**wrong)


def test_earlier_runs_are_indexed_in_spite_of_a_damaged_one(tmp_path):
    import sqlalchemy

    def opened(name):
        return Agent(tools=[], policy=Policy.parse(""), store=f"sqlite:///{tmp_path}/{name}")

    ann, damaged, bob = (opened("new.db").execute("x = 1", user=user) for user in ("ann", "ann", "bob"))
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/old.db")
    with engine.begin() as connection:
        migrations.MIGRATIONS[0](connection)
    engine.dispose()
    with closing(sqlite3.connect(tmp_path / "old.db")) as old, old:
        old.execute("ATTACH ? AS new", [str(tmp_path / "new.db")])
        columns = ", ".join(row[1] for row in old.execute("PRAGMA main.table_info(bactrian_runs)"))
        old.execute("INSERT INTO main.bactrian_version VALUES (1)")
        old.execute(f"INSERT INTO main.bactrian_runs SELECT {columns} FROM new.bactrian_runs")
        old.execute("INSERT INTO main.bactrian_events SELECT * FROM new.bactrian_events")
        old.execute("UPDATE main.bactrian_events SET payload = CAST(x'ff' AS TEXT) WHERE run_id = ?", [damaged.id])
    agent = opened("old.db")
    assert [ids(agent.runs(user=user)) for user in ("ann", "bob", None)] == [[ann.id], [bob.id], []]
    assert [run.status for run in agent.runs()] == ["completed", "failed", "completed"]
