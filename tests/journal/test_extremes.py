"""The longest and the deepest values are kept, or are refused before they can end a run."""

from typing import Any

import pytest

from bactrian import Agent, Policy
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


@pytest.mark.parametrize("frames", range(600, 900, 50))
def test_a_resume_from_a_full_stack_does_not_end_the_run(frames):
    agent = Agent(tools=[get, put], policy=Policy.parse("read get ask put"))
    paused = agent.execute("put(get())")

    def resume(frames):
        return resume(frames - 1) if frames else agent.resume(paused.id, {paused.pending[0].id: True})

    resume(frames)
    assert resume(0).status == "completed"
