"""What one run leaves for the next: the turns of a conversation, the plan cache, and saved plans."""

from datetime import date

import pytest

from bactrian import Limits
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


def test_a_replans_context_lasts_because_later_planners_see_that_it_happened():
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
def test_a_turn_that_hit_a_limit_or_is_waiting_leaves_nothing(middle):
    assert talk(Desk().agent("x = 1", middle, "print(x)", limits=Limits(steps=50_000)), 3).output == "1\n"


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
