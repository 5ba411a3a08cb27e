"""It makes no difference to a conversation who runs its tools."""

from functools import partial

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bactrian import Agent, Answer, Tool
from tests.profiles import scaled
from tests.runtime.stories import POLICY, Stage, Story, Turn, stories
from tests.runtime.test_stories import AMENDED, STEPS, VALUES, ZEROS

NUMBER = {"properties": {"number": {"type": "integer"}}, "required": ["number"]}
PARAMETERS = {"fetch": NUMBER, "save": NUMBER, "confirm": {"properties": {"n": {"type": ["integer", "null"]}}}}
NAMES = ["alpha", "beta", "page", "fetch", "load", "save", "confirm", "forbidden", "cancel", "crash"]
STORIES = stories(stops=["confirm()", "1 / 0", "forbidden()", "fetch(1)"])


class SchemaStage(Stage):
    """The caller runs the tools in `remote`. It answers one call at a time, the last first."""

    def __init__(self, story, values, remote, **options):
        self.effects = []
        self.tools = [
            Tool.from_schema(
                name,
                "",
                {"type": "object", **PARAMETERS.get(name, {"properties": {}})},
                None if name in remote else partial(self.make, name),
            )
            for name in NAMES
        ]
        super().__init__(story, values, **options)

    def make(self, name, **arguments):
        if name in ("save", "confirm"):
            self.effects.append((name, arguments))
        return getattr(self, name)(**arguments)

    def _new_agent(self):
        options = {"on_event": self._hear, "preflight": False, **self.options}
        return Agent(tools=self.tools, policy=POLICY, planner=self, **options)

    def _step(self, number, step):
        run = super()._step(number, step)
        while calls := [request for request in run.pending if request.wants_result]:
            try:
                answer = Answer(self.make(calls[-1].tool, **calls[-1].arguments))
            except ConnectionError as error:
                answer = error
            run = super()._step(number, lambda run=run, given={calls[-1].id: answer}: self.agent.resume(run.id, given))
        return run


def assert_same(story, values, remote, **options):
    local, handed = SchemaStage(story, values, ()), SchemaStage(story, values, remote, **options)
    assert (handed.play(), handed.effects) == (local.play(), local.effects)


@settings(max_examples=scaled(5, 2_000))
@example(STEPS, ZEROS, NAMES)
@example(AMENDED, ZEROS, NAMES)
@example(Story([Turn(["save(1)\nsave(2)\nx = alpha()\nfetch(1)\ny = beta()\nprint(@, y)", "pass"])]), ZEROS, NAMES)
@given(STORIES, VALUES, st.just(NAMES) | st.sets(st.sampled_from(NAMES)))
def test_a_caller_that_runs_the_tools_changes_no_value_no_effect_and_no_label(story, values, remote):
    assert_same(story, values, remote)


@pytest.mark.slow
@settings(max_examples=scaled(5, 500))
@given(STORIES, VALUES)
def test_nor_does_it_if_each_result_goes_to_a_fresh_agent(tmp_path_factory, story, values):
    assert_same(story, values, NAMES, store=f"sqlite:///{tmp_path_factory.mktemp('story')}/runs.db")
