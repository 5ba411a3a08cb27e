"""With a database, memory follows what a plan holds. Without one, the limit on memory covers the journal."""

import copy
import pickle
import re
import tracemalloc
from contextlib import contextmanager
from dataclasses import asdict

import pytest
from pydantic import BaseModel

from bactrian import Agent, Limits, Policy, StoreError
from bactrian.interpreter import memory
from bactrian.journal import journal, kinds, stores
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from bactrian.journal.sql import SqlStore
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from tests.journal.bank import execute_sql

SIZE, COUNT = 150_000, 32
POLICY = "read fetch\nsource fetch: trusted, public\nallow save, copy_out, upload\nask finish"


class Page(BaseModel):
    text: str


class Logs:
    def __init__(self):
        self.saved = []

    def agent(self, url, policy=POLICY, **options):
        def fetch(number: int, size: int = SIZE) -> str:
            return str(number).ljust(size, ".")

        def save(text: str, name: str = "log") -> None:
            self.saved.append(text[:2])

        def copy_out(number: int) -> str:
            self.saved.append(number)
            return fetch(number)

        def upload(data: bytes, pages: tuple[Page, ...]) -> None: ...

        def finish() -> None: ...

        return Agent(tools=[fetch, save, copy_out, upload, finish], policy=Policy.parse(policy), store=url, **options)


@pytest.fixture
def logs(monkeypatch):
    monkeypatch.setattr(journal, "_HELD_BESIDE_A_DATABASE", 0)
    monkeypatch.setattr(memory, "_GARBAGE_BYTES", SIZE)
    return Logs()


@pytest.fixture
def file(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


@contextmanager
def holding_few():
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < COUNT * SIZE * 0.75


def approve(agent, run):
    return agent.resume(run.id, {run.pending[0].id: True})


def each(line):
    return f"for i in range({COUNT}):\n    {line}\n"


@pytest.mark.parametrize(
    "line",
    [
        "len(fetch(i))",
        pytest.param("save(fetch(i))", marks=pytest.mark.slow),
        pytest.param("copy_out(i)", marks=pytest.mark.slow),
        pytest.param("len(extract('Sum up.', fetch(i)))", marks=pytest.mark.slow),
    ],
)
def test_values_that_the_plan_lets_go_of_are_not_held(logs, file, line):
    heard = []
    # Each call under way holds its values, so only a few may be.
    quarantine, limits = ScriptedQuarantine(lambda text, schema: "short"), Limits(concurrency=2)
    agent = logs.agent(file, on_event=heard.append, quarantine=quarantine, limits=limits)
    approve(agent, agent.execute(f"i = 0\n{line}\nfinish()"))
    with holding_few():
        paused = agent.execute(each(line) + "finish()")
        run = approve(agent, paused)
        stored = stored_run(Journal.read(agent._setup.store, run.id))
        seen = sum(len(str(event.export(values=True))) for event in heard)
        read = sum(len(str([call.result, dict(call.arguments)])) for call in (*run.calls, *stored.calls))
    assert run.status == stored.status == "completed"
    assert min(seen, read / 2) > COUNT * SIZE


@pytest.mark.slow
def test_looking_back_at_long_results_does_not_hold_them(logs, file):
    agent = logs.agent(file, "read fetch\nsource fetch: trusted, public\nallow save when text in returned(fetch)")
    agent.execute("save(fetch(0))")
    with holding_few():
        run = agent.execute(each("len(fetch(i))") + f"save('3'.ljust({SIZE}, '.'))\nsave('99'.ljust({SIZE}, '.'))")
    assert (run.status, logs.saved) == ("blocked", ["0.", "3."])


def test_a_replan_reuses_a_result_from_the_database(logs, file):
    planner = ScriptedPlanner("copy_out(1)\n[][0]", "print(len(copy_out(1)))")
    run = logs.agent(file, planner=planner).run("Copy it.")
    assert (run.output, logs.saved, run.calls[1].outcome) == (f"{SIZE}\n", [1], "reused")
    assert run.calls[1].result == "1".ljust(SIZE, ".")


@pytest.mark.parametrize("data", [b"\xff\x00", b"base64:"])
def test_large_arguments_come_back_in_their_types(logs, url, data):
    run = logs.agent(url).execute(f"upload({data!r} * 5000, [{{'text': 'a' * 5000}}])")
    assert run.calls[0].arguments == {"data": data * 5000, "pages": (Page(text="a" * 5000),)}


def test_a_copy_of_an_event_needs_no_database(logs, file):
    heard = []
    logs.agent(file, on_event=heard.append).execute("fetch(1)")
    event = next(filter(kinds.RESULT.matches, heard))
    for other in (copy.deepcopy(event), pickle.loads(pickle.dumps(event))):
        assert (other, other.values, asdict(other)) == (event, event.values, asdict(event))


def test_after_pruning_small_values_remain_and_large_ones_say_where_they_went(logs, url):
    small, large, saving = logs.agent(url).execute("fetch(1, 3)\nsave(fetch(2))").calls
    SqlStore(url).prune("9999")
    assert (small.result, saving.arguments["name"], list(saving.arguments)) == ("1..", "log", ["text", "name"])
    assert "text" in saving.arguments
    for read in (lambda: large.result, lambda: saving.arguments["text"]):
        with pytest.raises(StoreError, match=r"event \d+ of run `\w+` are no longer in its store"):
            read()


def test_a_result_that_was_changed_in_the_database_is_refused(logs, url):
    agent = logs.agent(url)
    paused = agent.execute("fetch(1)\nfinish()")
    execute_sql(url, "UPDATE bactrian_events SET payload = replace(payload, '1...', '2...')")
    with pytest.raises(StoreError, match=f"run `{paused.id}` is damaged: event 4 "):
        _ = paused.calls[0].result
    assert f"run `{paused.id}` is damaged: event 4 " in approve(agent, paused).error.message


@pytest.mark.slow
@pytest.mark.parametrize("fetches", range(1, 7))
def test_no_plan_can_catch_the_failure_to_read_a_payload(logs, file, monkeypatch, fetches):
    agent = logs.agent(file)
    paused = agent.execute("try:\n    save(fetch(1))\nexcept Exception:\n    save('caught')\nfinish()")
    store, count = agent._setup.store, iter(range(1, 100))

    def payload(run_id, sequence):
        if next(count) == fetches:
            raise StoreError("the store is away")
        return SqlStore.payload(store, run_id, sequence)

    monkeypatch.setattr(store, "payload", payload)
    assert approve(agent, paused).error.message == "the store is away"
    assert (approve(agent, paused).status, logs.saved) == ("completed", ["1."])


@pytest.mark.parametrize("line", ["copy_out(i)", f"save(str(i) + '.' * {SIZE})"])
def test_without_a_database_the_limit_stops_the_run_between_calls(logs, line):
    run = logs.agent(None, limits=Limits(memory=SIZE * 11 // 2)).execute(each(line))
    assert run.status == "exhausted"
    assert "store=" in run.error.help
    assert [call.outcome for call in run.calls] == ["done"] * len(set(logs.saved)) == ["done"] * 6


def test_with_a_database_the_journal_does_not_count_against_the_limit(logs, file):
    assert logs.agent(file, limits=Limits(memory=SIZE * 11 // 2)).execute(each("copy_out(i)")).status == "completed"


def test_the_memory_store_drops_old_runs_as_soon_as_it_is_over_its_bound(logs, monkeypatch):
    monkeypatch.setattr(stores, "_KEPT_BYTES", SIZE * 5 // 2)
    agent = logs.agent(None)
    runs = [agent.execute("fetch(1)") for _ in range(4)]
    assert {info.id for info in agent._setup.store.runs()} == {run.id for run in runs[2:]}
    assert len(runs[0].calls[0].result) == SIZE


@pytest.mark.parametrize("column", ["kind", "key", "time", "details", "values_hash", "hash", "payload"])
@pytest.mark.parametrize("value", ["'{}'", pytest.param("x'ff'", marks=pytest.mark.slow)])
def test_damage_to_any_column_names_the_run_and_the_event(logs, file, column, value):
    agent = logs.agent(file)
    paused = agent.execute("finish()")
    execute_sql(file, f"UPDATE bactrian_events SET {column} = {value} WHERE sequence = 1")
    assert re.search(f"run `{paused.id}` is damaged: .*(event|sequence =) 1\\b", approve(agent, paused).error.message)
