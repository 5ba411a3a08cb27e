"""The longest and the deepest values are kept, or are refused before they can end a run."""

from typing import Any

import pytest

from bactrian import Agent, Answer, Policy
from bactrian.testing import ScriptedPlanner


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


def get() -> Any:
    return nested(100)


def put(value: Any) -> None: ...


def test_a_later_turn_knows_a_long_text_that_was_returned():
    def texts() -> list[str]:
        return ["a" * 20_000, "b"]

    policy = Policy.parse(
        "read texts source texts: trusted, generated\nallow put when value in returned(texts, per=conversation)"
    )
    planner = ScriptedPlanner("texts()", "put('a' * 20_000)\nput('b')", "put('a' * 20_001)")
    agent = Agent(tools=[texts, put], policy=policy, planner=planner, preflight=False)
    assert [agent.run("go", conversation="c").status for _ in range(3)] == ["completed", "completed", "blocked"]


def test_an_input_that_is_too_deep_begins_no_run():
    events = []
    agent = Agent(tools=[put], policy=Policy.parse("allow put"), on_event=events.append)
    with pytest.raises(TypeError, match="100 deep"):
        agent.execute("x: dict\nput(x)", inputs={"x": nested(101)})
    assert not events
    assert agent.execute("x: dict\nput(x)", inputs={"x": nested(100)}).status == "completed"


def test_an_answer_that_is_too_deep_leaves_the_question_open():
    agent = Agent(tools=[], policy=Policy.parse("allow ask_user"))
    paused = agent.execute("ask_user('What?', dict)")
    with pytest.raises(ValueError, match="100 deep"):
        agent.resume(paused.id, {paused.pending[0].id: Answer(nested(101))})
    assert agent.resume(paused.id, {paused.pending[0].id: Answer(nested(100))}).status == "completed"


@pytest.mark.parametrize("frames", range(600, 900, 50))
def test_a_resume_from_a_full_stack_does_not_end_the_run(frames):
    agent = Agent(tools=[get, put], policy=Policy.parse("read get ask put"))
    paused = agent.execute("put(get())")

    def resume(frames):
        return resume(frames - 1) if frames else agent.resume(paused.id, {paused.pending[0].id: True})

    resume(frames)
    assert resume(0).status == "completed"
