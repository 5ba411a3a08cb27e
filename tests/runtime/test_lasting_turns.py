"""Stored turns where they meet a deploy, a damaged head, an observation or one another."""

from dataclasses import make_dataclass
from secrets import token_hex

import pytest
from pydantic import Field

from bactrian import Agent, Limits, Policy, Tool
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import execute_sql
from tests.runtime.desk import Desk, answer
from tests.runtime.test_stored_turns import last, turns


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


@pytest.mark.parametrize("name", ["नाम", "ชื่อ", "col·legi", "ﬁle"])
def test_a_name_in_any_script_is_read_back(name):
    assert turns(Desk().agent(f"{name} = 1", f"print({name})"), 2)[1].output == "1\n"


@pytest.mark.parametrize(
    "reading",
    ["print(items)", "post(str(sorted(items)))", "n = items.count(1)", "for i in items: print(i)", "other = items"],
)
def test_a_turn_that_only_reads_a_variable_does_not_undo_a_waiting_one(reading):
    agent = Desk().agent("items = [1]", "wipe()\nitems.append(2)", reading, "print(items)", rules="ask wipe")
    answer(agent, turns(agent, 3)[1])
    assert last(agent).output == "[1, 2]\n"


def test_a_damaged_head_hides_no_write_from_a_waiting_turn(store):
    desk = Desk()
    agent = desk.agent("wipe()\nsave(secret())", "send(page())\npost(load())", rules="ask wipe", store=store)
    writer, reader = turns(agent, 2)
    answer(agent, writer)
    execute_sql(store, "UPDATE bactrian_slots SET text = 'junk' WHERE key = 'head'")
    answer(desk.agent(store=store, limits=Limits(replans=0)), reader)
    assert desk.effects == [("wipe",), ("send", "eve", "")]


def first(to: str, note: str = "rent") -> None: ...
def extended(to: str, note: str = "rent", urgent: bool = False) -> None: ...
def other_default(to: str, note: str = "gift") -> None: ...
def numbered(to: str, note: str = Field(default_factory=token_hex)) -> None: ...


@pytest.mark.parametrize(("old", "new"), [(first, extended), (first, other_default), (numbered, numbered)])
def test_a_default_does_not_make_it_another_effect(store, old, new):
    def release(pay):
        planner = ScriptedPlanner("pay('bo')", "pay('bo')")
        return Agent(tools=[Tool(pay, name="pay")], policy=Policy.parse("ask pay"), planner=planner, store=store)

    one, two = turns(release(old), 2)
    assert [answer(release(old), one).status, answer(release(new), two).status] == ["completed", "blocked"]


def depot(store, *plans, added=()):
    parcel_type = make_dataclass("Parcel", [("weight", int), *((name, str, "red") for name in added)])

    def parcel() -> parcel_type:
        return parcel_type(3)

    def ship(text: str) -> None: ...

    policy = Policy.parse("read parcel  ask ship")
    return Agent(tools=[parcel, ship], policy=policy, planner=ScriptedPlanner(*plans), store=store)


def test_a_waiting_turn_finds_a_variable_with_the_fields_that_it_had(store, monkeypatch):
    monkeypatch.setattr("bactrian.journal.class_names._stored_as", lambda name: ())  # As in a new process.
    plan = "ship(str(box))\nprint(box)"
    early = turns(depot(store, "box = parcel()", plan), 2)[1]
    late = last(depot(store, plan, added=["colour"]))
    newest = depot(store, added=["colour", "tape"])
    outputs = [answer(newest, run).output for run in (early, late)]
    assert outputs == ["Parcel(weight=3)\n", "Parcel(weight=3, colour='red')\n"]


def test_what_a_waiting_turn_observed_stays_out_of_the_next_one_s_audit():
    desk, events = Desk(), []
    desk.saved = "observed"
    plans = "observe(text=load())", "post('observed')\nwipe()", "print('observed')"
    turns(desk.agent(*plans, rules="ask wipe\nallow observe", on_event=events.append), 2)
    assert "'observed'" in desk.planner.prompts[-1]
    assert not [event for event in events if "'observed'" in event.details.get("source", "")]


def test_the_request_of_a_waiting_turn_counts_as_the_user_s():
    def tell(to: str) -> None: ...
    def wipe() -> None: ...

    policy, planner = Policy.parse("allow tell when requested(to)  ask wipe"), ScriptedPlanner("wipe()", "tell('cy')")
    agent = Agent(tools=[tell, wipe], policy=policy, planner=planner, limits=Limits(replans=0))
    agent.run("Wipe it for cy", conversation="c")
    assert agent.run("And tell her", conversation="c").status == "completed"


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_two_turns_that_the_release_left_waiting_make_one_effect_once(store, monkeypatch, order):
    desk = Desk()
    with monkeypatch.context() as release:  # Its turns pinned no snapshot.
        release.setattr("bactrian.runs.conversations.Conversation.begin", lambda self: None)
        runs = turns(desk.agent("wipe()", "wipe()", rules="ask wipe", store=store), 2)
    statuses = [answer(desk.agent(rules="ask wipe", store=store), runs[at]).status for at in order]
    assert (statuses, desk.effects) == (["completed", "blocked"], [("wipe",)])


@pytest.mark.parametrize("plans", [("post('a')\nwipe()",), ("wipe()\npost('a')", "post('a')")])
def test_nor_is_an_effect_that_the_release_made_in_an_overlapping_turn_repeated(store, monkeypatch, plans):
    desk = Desk()
    with monkeypatch.context() as release:
        release.setattr("bactrian.runs.conversations.Conversation.begin", lambda self: None)
        paused = turns(desk.agent(*plans, rules="ask wipe", store=store), len(plans))[0]
    agent = desk.agent(*["post('a')"] * 2, rules="ask wipe", store=store)
    if len(plans) == 1:
        assert last(agent).status == "blocked"
    answer(agent, paused)
    assert desk.effects == [("post", "a"), ("wipe",)]
    assert last(agent).status == "completed"
