"""What one run leaves for the next: the turns of a conversation, the plan cache, and saved plans."""

from contextlib import suppress
from datetime import date
from textwrap import dedent

import pytest

from bactrian import Agent, Limits, Policy
from bactrian.testing import ScriptedPlanner
from tests.runtime.desk import Desk, answer


def talk(agent, turns, **options):
    return [agent.run(f"Turn {turn}", conversation="c", **options) for turn in range(turns)][-1]


def test_variables_keep_their_labels_across_turns_and_restarts(tmp_path):
    desk, store = Desk(text="the figures"), f"sqlite:///{tmp_path}/runs.db"

    def turn(request, plan):
        return desk.agent(plan, store=store).run(request, conversation="c", user="ann")

    turn("Read the page", "found = [page()]\npost('seen')")
    turn("Add a note", "found.append('note')")
    assert turn("Now send that to Bob", "send('bob', ', '.join(found))").status == "completed"
    assert (desk.effects, desk.reads) == ([("post", "seen"), ("send", "bob", "the figures, note")], 1)
    prompt = desk.planner.prompts[0]
    assert [part for part in ("Read the page", "found.append", "them: found.") if part not in prompt] == []
    assert "the figures" not in prompt
    paused = turn("Write to whoever that is", "send(found[0])")
    assert (paused.status, answer(desk.agent(store=store), paused).status) == ("paused", "completed")
    assert len(desk.effects) == 3


def test_a_new_turn_may_repeat_an_effect_and_starts_in_a_clean_context():
    desk = Desk()
    assert talk(desk.agent("wipe()\npage()", "wipe()"), 2).status == "completed"
    assert desk.effects == [("wipe",)] * 2


def test_a_failure_caused_by_an_earlier_turns_data_raises_the_context():
    desk = Desk()
    run = talk(desk.agent("mails = {'all': [page()]}", "int(mails['all'][0])", "wipe()"), 2)
    assert (run.status, desk.effects) == ("blocked", [])


def test_what_a_replan_assigned_takes_its_context():
    plans = "ok = False\nint(page())", "ok = True", "if ok:\n    wipe()"
    desk = Desk()
    assert (talk(desk.agent(*plans), 2).status, desk.effects) == ("blocked", [])


def test_a_value_is_not_washed_between_turns_and_the_forecast_knows_it():
    reports = []
    run = talk(Desk().agent("save(page())", "send('bob')\nsend(load())", review=lambda r: not reports.append(r)), 2)
    assert run.status == "paused"
    assert [call.outlook for call in reports[1].forecast if call.tool == "send"] == [
        "always allowed",
        "depends on data",
    ]


@pytest.mark.parametrize("middle", ["x = 2\nwhile True: pass", "x = 2\nsend(page())"], ids=["exhausted", "paused"])
def test_a_turn_that_hit_a_limit_or_is_waiting_leaves_no_variables(middle):
    assert talk(Desk().agent("x = 1", middle, "print(x)", limits=Limits(steps=50_000)), 3).output == "1\n"


class Crash(BaseException):
    """Stands for the death of the process."""


def die_at(kind, tool):
    def on_event(event):
        if (event.kind, event.details.get("tool")) == (kind, tool):
            raise Crash

    return on_event


def sent(desk):
    return [effect for effect in desk.effects if effect[0] == "send"]


def leave_unreplayable(how, desk, store, *plans):
    """Plays a turn whose last plan gets to its end, and then no further."""
    last = {"exhausted": "'a' * 10**10", "crashed": "inbox()"}.get(how, "send(page())")
    agent = desk.agent(*plans[:-1], f"{plans[-1]}\n{last}", store=store, on_event=die_at("result", "inbox"))
    with suppress(Crash):
        run = agent.run("Begin", conversation="c")
        if how == "cancelled":
            agent.cancel(run.id)


UNREPLAYABLE = pytest.mark.parametrize("how", ["exhausted", "paused", "cancelled", "crashed"])


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


@UNREPLAYABLE
@pytest.mark.parametrize("write", ["save(secret())", "if secret() == 'other':\n    save('yes')"])
def test_what_an_unreplayable_turn_could_have_written_keeps_its_label(how, write, store):
    desk = Desk()
    leave_unreplayable(how, desk, store, write)
    assert talk(desk.agent("post('fine')", "post(load())", store=store), 2).status == "blocked"
    assert desk.effects == [("post", "fine")]


@UNREPLAYABLE
def test_so_does_what_it_could_have_written_from_an_earlier_turns_variable(how, store):
    desk = Desk()
    desk.agent("held = secret()", store=store).run("Look", conversation="c")
    leave_unreplayable(how, desk, store, "if held == 'other':\n    save('yes')")
    assert talk(desk.agent("post(load())", store=store), 1).status == "blocked"


def test_so_does_what_a_waiting_sub_plan_wrote():
    desk = Desk()
    plans = "delegate('Go', tools=[secret, save, wipe])", "save(secret())\nwipe()", "post(load())"
    run = talk(desk.agent(*plans, rules="allow delegate\nask wipe"), 2)
    assert (run.status, desk.saved, desk.effects) == ("blocked", "1234", [])


def test_the_context_of_a_replan_outlasts_the_next_replan():
    desk = Desk()
    assert (talk(desk.agent("int(page())", "1 / 0", "wipe()"), 1).status, desk.effects) == ("blocked", [])


@UNREPLAYABLE
def test_the_next_planner_sees_nothing_of_an_unreplayable_turns_replan(how, store):
    desk = Desk()
    leave_unreplayable(how, desk, store, "int(page())", "influenced = 1")
    assert talk(desk.agent("wipe()", store=store), 1).status == "completed"
    assert "influenced" not in desk.planner.prompts[0]


def test_a_later_planner_is_shown_the_same_whether_or_not_data_caused_a_replan():
    def second_turn(text):
        desk = Desk(text=text)
        replan = ["influenced = 1"] * (not text.isdigit())
        run = talk(desk.agent("to = 'bob'\nn = int(page())", *replan, "wipe()\nsend(to)\npost(load())"), 2)
        return run.status, len(desk.effects), desk.planner.prompts[-1]

    assert second_turn("12") == second_turn("eve")
    assert second_turn("eve")[:2] == ("completed", 3)


@pytest.mark.parametrize(
    ("look", "step", "later", "status"),
    [
        ("observe(text=page())", "pass", "wipe()\nsend(to)\nsend(load())", "completed"),
        ("observe(text=page())", "to = 'cy'", "send(to)", "paused"),
        ("observe(text=page())", "rows.append(1)", "send(str(rows))", "paused"),
        ("observe(pin=secret())", "pass", "post('a')", "completed"),
        ("to = page()\nobserve(pin=secret())", "pass", "send(to)", "paused"),
        ("observe(pin=secret())", "pass", "post(to)", "blocked"),
        ("observe(pin=secret())", "pass", "post(load())", "blocked"),
        ("observe(pin=secret())", "quoted = '1234'", "post(quoted)", "blocked"),
        ("observe(pin=secret())", "quoted = '1234'", "print(quoted)", "completed"),
        ("observe(pin=secret())", "quoted = '1234'", "if False:\n    quoted\npost('a')", "blocked"),
        ("observe(pin=secret())", "len = str", "post('a' * len('b'))", "completed"),
        ("observe(n=1)", "to = 'cy'", "send(to)\npost(to)", "completed"),
    ],
)
def test_a_turn_that_observed_leaves_a_clean_context_and_labelled_variables(look, step, later, status):
    desk = Desk()
    agent = desk.agent(f"to, rows = 'bob', []\n{look}", step, later, rules="allow observe", limits=Limits(replans=0))
    assert talk(agent, 2).status == status
    assert "1234" not in desk.planner.prompts[2] and "quoted" not in desk.planner.prompts[2]


def test_a_look_that_a_secret_kept_from_happening_labels_the_variables_too():
    plans = "to = 'bob'\nif not secret():\n    observe()", "post(to)"
    assert talk(Desk().agent(*plans, rules="allow observe", limits=Limits(replans=0)), 2).status == "blocked"


@pytest.mark.parametrize("how", ["exhausted", "crashed"])
def test_a_turn_that_could_not_act_labels_nothing(how, store):
    desk = Desk()
    leave_unreplayable(how, desk, store, "secret()")
    assert talk(desk.agent("post(load())", store=store), 1).status == "completed"


def test_a_turn_that_is_resumed_late_writes_for_those_that_are_waiting_and_those_to_come():
    desk = Desk()
    agent = desk.agent("post('1')\nsave(page())", "post('2')\nsend(load())", "pass", "send(load())", rules="ask post")
    first, second, _ = (agent.run(request, conversation="c") for request in "abc")
    assert answer(agent, first).status == "completed"
    assert [answer(agent, second).status, agent.run("d", conversation="c").status, sent(desk)] == ["paused"] * 2 + [[]]


def test_a_turn_that_is_resumed_late_reads_what_later_turns_wrote_and_hides_none_of_them():
    desk = Desk()
    agent = desk.agent("post('1')\nprint(load())", "save(page())", "send(load())", rules="ask post")
    first, _ = (agent.run(request, conversation="c") for request in "ab")
    assert answer(agent, first).label.origins == {"page"}
    assert (agent.run("c", conversation="c").status, sent(desk)) == ("paused", [])


def test_a_replay_gives_a_result_the_label_that_it_first_had():
    desk = Desk()
    agent = desk.agent("to = load()\npost('1')\nsend(to)", "save(page())", "send(to)", rules="ask post")
    desk.saved = "bob"
    first, _ = (agent.run(request, conversation="c") for request in "ab")
    assert [answer(agent, first).status, agent.run("c", conversation="c").status] == ["completed"] * 2
    assert sent(desk) == [("send", "bob", "")] * 2


@pytest.mark.parametrize("delegated", [False, True])
def test_a_turn_that_writes_while_another_is_reading_labels_that_read(delegated):
    class Shared(Desk):
        def load(self) -> str:
            agent.run("Meanwhile", conversation="c")
            return self.saved

    plans = ["delegate('Post it', tools=[load, post])"] * delegated + ["post(load())", "save(secret())"]
    desk = Shared()
    agent = desk.agent(*plans, rules="allow delegate")
    assert (talk(agent, 1).status, desk.saved, desk.effects) == ("blocked", "1234", [])


def test_a_turn_that_begins_while_another_is_writing_gets_its_label():
    class Shared(Desk):
        def save(self, text: str) -> None:
            self.saved = text
            self.meanwhile = agent.run("Meanwhile", conversation="c")

    desk = Shared()
    agent = desk.agent("save(secret())", "post(load())")
    assert (talk(agent, 1).status, desk.meanwhile.status, desk.effects) == ("completed", "blocked", [])


def test_a_result_that_was_stored_just_before_a_crash_is_labelled_on_resuming(store):
    desk, events = Desk(), []
    leave_unreplayable("exhausted", desk, store, "save(secret())")
    dying = desk.agent("post(load())", store=store, on_event=lambda e: events.append(e) or die_at("result", "load")(e))
    with pytest.raises(Crash):
        talk(dying, 1)
    assert (desk.agent(store=store).resume(events[0].run_id).status, desk.effects) == ("blocked", [])


def test_no_turn_is_lost_behind_a_hundred_that_are_waiting():
    desk = Desk()
    plans = "x = 1", "save(secret())\nwipe()", *["wipe()"] * 101, "print(x)\npost(load())"
    run = talk(desk.agent(*plans, rules="ask wipe", cache_plans=False), len(plans))
    assert (run.status, run.output, desk.effects) == ("blocked", "1\n", [])


@pytest.mark.parametrize(("to", "status"), [("r0", "completed"), ("r9", "blocked"), ("eve", "blocked")])
def test_a_turn_stored_without_these_labels_admits_only_the_readers_that_it_names(to, status, store, monkeypatch):
    def team() -> dict[str, list[str]]:
        return {"members": [f"r{number}" for number in range(10)]}

    def tell(to: str, text: str) -> None:
        pass

    desk = Desk()
    policy = """
    source team: trusted, readers(.members)
    source load, save: trusted, public
    read team, load
    allow save
    allow tell when can_read(to, text)
    """
    planner = ScriptedPlanner("save(str(team()))\n'a' * 10**10", f"tell('{to}', load())")
    tools = [team, tell, desk.load, desk.save]
    agent = Agent(tools=tools, policy=Policy.parse(dedent(policy)), planner=planner, store=store)
    with monkeypatch.context() as older:
        older.setattr("bactrian.runs.plan_loop.label_fields", lambda label: {})
        assert talk(agent, 1).status == "exhausted"
    assert agent.run("Tell", conversation="c").status == status


@pytest.mark.parametrize("other", ["d", None])
def test_nothing_crosses_between_conversations(other):
    desk = Desk()
    agent = desk.agent("held_back = secret()", "print(held_back)")
    agent.run("My confidential words", conversation="c")
    assert agent.run("Show it", conversation=other).status == "rejected"
    assert [part for part in ("confidential words", "held_back") if part in desk.planner.prompts[1]] == []


@pytest.mark.parametrize("other", ["bob", None])
def test_a_conversation_belongs_to_its_user(other):
    agent = Desk().agent("x = secret()", "print(x)")
    agent.run("Look", conversation="c", user="ann")
    with pytest.raises(ValueError, match="belongs to another user"):
        agent.run("Show it", conversation="c", user=other)


def test_the_same_request_reuses_its_plan_with_fresh_data_and_a_fresh_review(tmp_path):
    desk, reviews, store = Desk(), [], f"sqlite:///{tmp_path}/runs.db"
    desk.agent("print(page())", store=store).run("Read")
    desk.text = "news"
    run = desk.agent(store=store, review=lambda report: not reviews.append(report)).run("Read")
    assert (run.output, run.usage.model_calls, len(reviews)) == ("news\n", 0, 1)


@pytest.mark.parametrize(
    ("agent_options", "run_options"),
    [
        ({}, {"request": "Other"}),
        ({}, {"user": "bob"}),
        ({}, {"tools": ["page"]}),
        ({"rules": "deny wipe"}, {}),
        ({"cache_plans": False}, {}),
    ],
)
def test_any_difference_misses_the_cache(tmp_path, agent_options, run_options):
    desk, store = Desk(), f"sqlite:///{tmp_path}/runs.db"
    desk.agent("print(1)", store=store).run("Read")
    assert desk.agent("print(2)", store=store, **agent_options).run(**{"request": "Read"} | run_options).output == "2\n"


def test_neither_a_failed_plan_nor_its_replacement_is_cached():
    agent = Desk().agent("int('x')", "print(1)", "print(2)")
    assert [agent.run("Go").output for _ in range(3)] == ["1\n", "2\n", "2\n"]


SAVED = """
class Note(BaseModel):
    day: date
to: str
notes: list[Note]
times: int = 2
send(to, notes[0].day.isoformat() * times)
"""
INPUTS = {"to": "bob", "notes": [{"day": date(2030, 1, 2)}]}


def test_a_saved_plan_takes_typed_and_trusted_inputs():
    desk = Desk()
    assert desk.agent().check(SAVED, inputs=INPUTS).ok
    assert desk.agent().execute(SAVED, inputs=INPUTS | {"to": "'); wipe() #", "times": 1}).status == "completed"
    assert desk.effects == [("send", "'); wipe() #", "2030-01-02")]


@pytest.mark.parametrize(
    ("inputs", "status", "message"),
    [
        ({"to": "bob"}, "rejected", "the input `notes` was not given"),
        (INPUTS | {"tims": 1}, "rejected", "the plan has no input `tims`"),
        (INPUTS | {"times": "often"}, "failed", "the input `times` does not fit its type"),
    ],
)
def test_a_wrong_input_is_named_and_nothing_acts(inputs, status, message):
    desk = Desk()
    run = desk.agent().execute(SAVED, inputs=inputs)
    assert (run.status, message in run.error.message, desk.effects) == (status, True, [])


def test_inputs_survive_a_pause():
    agent = Desk().agent()
    paused = agent.execute("day: date\nsend(page())\nprint(day.year)", inputs={"day": date(2030, 1, 2)})
    assert answer(agent, paused).output == "2030\n"
