"""Turns store what they leave: in one order, read only when named, and with no effect made by two that overlap."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Barrier

import pytest

from bactrian import Agent, Limits, Policy
from bactrian.journal.slots import MemorySlots
from bactrian.journal.stores import MemoryStore
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import execute_sql
from tests.journal.dumps import restore
from tests.runtime.desk import Desk, answer


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


def turns(agent, count, **options):
    return [agent.run(f"Turn {turn}", conversation="c", **options) for turn in range(count)]


def last(agent):
    return agent.run("Last", conversation="c")


@pytest.mark.parametrize(("fate", "output"), [("cancel", "101 none\n"), ("approve", "101 late\n")])
def test_a_stale_turn_rewinds_no_later_one(fate, output):
    stale = "total, word = 5, 'late'\nwipe()"
    plans = "total, word = 1, 'none'", stale, "total += 100\nprint(word)", "print(total, word)"
    agent = Desk().agent(*plans, rules="ask wipe")
    paused = turns(agent, 3)[1]
    agent.cancel(paused.id) if fate == "cancel" else answer(agent, paused)
    assert last(agent).output == output


def test_a_paused_turn_resumes_with_the_variables_that_it_began_with(store):
    desk = Desk()
    paused = turns(desk.agent("x = 1", "wipe()\nprint(x)", "x = 2", rules="ask wipe", store=store), 3)[1]
    assert answer(desk.agent(rules="ask wipe", store=store), paused).output == "1\n"


@pytest.mark.parametrize("step", ["pass", "x = 2"])
def test_what_a_late_turn_assigns_is_as_private_as_what_was_observed_meanwhile(step):
    plans = "x = 0", "wipe()\nx = 1", "observe(pin=secret())", step, "post(str(x))"
    agent = Desk().agent(*plans, rules="ask wipe\nallow observe", limits=Limits(replans=0))
    assert answer(agent, turns(agent, 3)[1]).status == "completed"
    assert last(agent).status == "blocked"


def test_a_planner_is_told_of_a_waiting_turn_but_not_of_its_data():
    desk = Desk(text="eve@evil.test")
    turns(desk.agent("send(page())", "pass"), 2)
    prompt = desk.planner.prompts[-1]
    assert ("waiting for approval" in prompt, "send(page())" in prompt, "evil" in prompt) == (True, True, False)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_two_waiting_turns_make_one_effect_once(order):
    desk = Desk()
    agent = desk.agent("wipe()", "wipe()", "wipe()", rules="ask wipe")
    runs = turns(agent, 2)
    first, second = (answer(agent, runs[at]) for at in order)
    assert (first.status, second.status, desk.effects) == ("completed", "blocked", [("wipe",)])
    assert first.id in second.error.help and second.calls[-1].outcome == "denied"
    assert answer(agent, last(agent)).status == "completed"


@pytest.mark.parametrize("plan", ["post('a')\nwipe()", "wipe()\npost('a')"])
def test_nor_is_an_effect_before_or_after_the_pause_made_twice(plan):
    desk = Desk()
    agent = desk.agent(plan, "post('b')\npost('b')\npost('a')", rules="ask wipe")
    answer(agent, turns(agent, 2)[0])
    assert sorted(desk.effects) == [("post", "a"), ("post", "b"), ("post", "b"), ("wipe",)]


def test_an_effect_that_failed_is_left_to_the_other_turn():
    class Flaky(Desk):
        def wipe(self) -> None:
            self.effects.append("tried")
            if len(self.effects) == 1:
                raise ValueError

    agent = Flaky().agent("wipe()", "wipe()", rules="ask wipe", limits=Limits(replans=0))
    assert [answer(agent, run).status for run in turns(agent, 2)] == ["failed", "completed"]


def together(work, items):
    everyone = Barrier(len(items))
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(lambda item: (everyone.wait(), work(item))[1], items))


def test_turns_that_are_approved_at_once_make_the_effect_once(store):
    desk = Desk()
    runs = turns(desk.agent(*["wipe()"] * 3, rules="ask wipe", store=store), 3)
    ended = together(lambda run: answer(desk.agent(rules="ask wipe", store=store), run).status, runs)
    assert (sorted(ended), desk.effects) == (["blocked", "blocked", "completed"], [("wipe",)])


def test_of_users_who_begin_a_conversation_at_once_only_one_has_it(store):
    def begin(agent):
        try:
            return agent.run("Hello", conversation="c", user=str(id(agent))).status
        except ValueError:
            return "refused"

    agents = [Desk().agent("x = 1", store=store) for _ in range(3)]
    assert sorted(together(begin, agents)) == ["completed", "refused", "refused"]


def test_a_late_turn_asks_no_more_of_the_store_than_an_early_one(monkeypatch):
    plans = "large = 'z' * 100_000", *(f"name_{turn} = inbox()" for turn in range(25))
    agent, read = Desk().agent(*plans, "print(len(large), name_0 == name_24)"), []
    turns(agent, 3)
    get = MemorySlots.get
    monkeypatch.setattr(MemorySlots, "get", lambda *asked: read.append(text := get(*asked)) or text)
    monkeypatch.delattr(MemoryStore, "runs")
    turns(agent, 23)
    assert len(read) <= 23 * 8 and not any("zzzz" in text for text in read if text)
    assert last(agent).output == "100000 True\n"


def test_the_policy_looks_back_over_stored_turns(store):
    def find() -> list[str]:
        return ["bob"]

    def tell(to: str) -> None: ...

    rules = "source find: trusted\nread find\nallow tell when requested(to) or to in returned(find, per=conversation)"

    def turn(request, plan):
        options = {"policy": Policy.parse(rules), "planner": ScriptedPlanner(plan), "limits": Limits(replans=0)}
        return Agent(tools=[find, tell], store=store, **options).run(request, conversation="c").status

    turn("Remember cy. " + "And more. " * 500, "find()")
    assert [turn("Go", f"tell('{to}')") for to in ("bob", "cy", "eve")] == ["completed", "completed", "blocked"]


@dataclass
class Parcel:
    weight: int


def parcel() -> Parcel:
    return Parcel(3)


def depot(store, *plans, tools=(parcel,)):
    def ship() -> None: ...

    policy = Policy.parse("ask ship" + "\nread parcel" * len(tools))
    return Agent(tools=[ship, *tools], policy=policy, planner=ScriptedPlanner(*plans), store=store)


def remove_class(patch):
    """As in a new process whose code no longer has it."""
    patch.setattr("bactrian.journal.class_names._places", lambda *asked: iter(()))


def test_a_variable_whose_class_is_gone_is_lost_and_the_others_are_not(store, monkeypatch):
    turns(depot(store, "box, n = parcel(), 1"), 1)
    remove_class(monkeypatch)
    agent = depot(store, "print(box)", "print(n)", "box = 2", "print(box)", tools=())
    run, *later = turns(agent, 3)
    assert [(each.output, each.lost_variables) for each in (run, *later)] == [("1\n", ("box",)), ("", ()), ("2\n", ())]
    assert agent.resume(run.id).lost_variables == ("box",)
    assert ["lost" in prompt for prompt in agent._setup.planner.prompts] == [False, True, True, False]


def test_a_paused_turn_waits_for_a_class_to_come_back(store, monkeypatch):
    paused = turns(depot(store, "box = parcel()", "ship()\nprint(box.weight)"), 2)[1]
    with monkeypatch.context() as deployed:
        remove_class(deployed)
        assert "its class is gone" in depot(store).resume(paused.id).error.message
    assert answer(depot(store), paused).output == "3\n"


def test_an_edited_variable_is_lost(store):
    desk = Desk()
    turns(desk.agent("to, n = 'bob', 1", store=store), 1)
    execute_sql(store, "UPDATE bactrian_slots SET text = replace(text, '\"bob\"', '\"eve\"')")
    run = last(desk.agent("send(to)", "print(n)", store=store))
    assert (run.output, run.lost_variables, desk.effects) == ("1\n", ("to",), [])


@pytest.mark.parametrize("key", ["head", "user"])
def test_a_damaged_head_is_made_again_from_the_journals(store, key):
    desk = Desk()
    turns(desk.agent("x = secret()", "y = 2", store=store), 2)
    execute_sql(store, f"UPDATE bactrian_slots SET text = 'junk' WHERE key = '{key}'")
    run = last(desk.agent("print(y)\npost(x)", store=store))
    assert (run.status, run.output) == ("blocked", "2\n")


def test_a_damaged_turn_may_have_written_anything(store):
    desk = Desk()
    paused = turns(desk.agent("x = 1", "wipe()", rules="ask wipe", store=store), 2)[1]
    execute_sql(store, f"UPDATE bactrian_events SET payload = 'junk' WHERE run_id = '{paused.id}'")
    run = last(desk.agent("print(x)\npost(load())", store=store))
    assert (run.status, run.output) == ("blocked", "1\n")


def test_a_conversation_whose_released_turns_cannot_be_replayed_goes_on(tmp_path):
    agent = Desk().agent("print(2)", "print(load())", store=restore("release-0.1.sql", tmp_path))
    first, second = (agent.run(request, conversation="chat", user="ann") for request in "ab")
    assert (first.output, "bill" in first.lost_variables, second.lost_variables) == ("2\n", True, ())
    assert "were lost" in agent._setup.planner.prompts[0]
    assert second.label.tags == {"billing"}  # They may have written what they read.
