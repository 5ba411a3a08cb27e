"""What is streamed is the run's output, piece for piece and label for label, whatever happens to the run."""

import sys
from collections import defaultdict
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bactrian import StoreError
from tests.journal.crashes import Replanned, Stepped, at
from tests.journal.test_crashes import around_writes
from tests.profiles import scaled
from tests.runtime.stories import Stage, Story, Turn, stories
from tests.runtime.streaming import Streaming
from tests.runtime.test_stories import STEPS, VALUES, ZEROS


class StreamedStage(Stage):
    def __init__(self, *arguments, **options):
        self.heard = defaultdict(list)
        super().__init__(*arguments, **options)

    def _new_agent(self):
        return Streaming(super()._new_agent(), self.heard)


@settings(max_examples=scaled(6, 3_000))
@example(Story([Turn(["fetch(1)\nprint(@, 1)\nprint(@, alpha())"])]), ZEROS, False)
@example(Story([Turn(["print(@, 1)\nconfirm()\nprint(@, page())\nconfirm()\ncrash()\nprint(@, 2)"])]), ZEROS, True)
@example(STEPS, ZEROS, False)
@given(stories(), VALUES, st.booleans())
def test_streaming_gives_the_final_output_and_changes_no_value_and_no_label(story, values, batches):
    assert StreamedStage(story, values, batches=batches).play() == Stage(story, values, batches=batches).play()


def fail():
    raise StoreError("no space left")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "mishap"), [(Replanned, sys.exit), (Stepped, fail)])
def test_a_reader_who_comes_back_after_a_crash_at_any_write_gets_each_piece_once(kind, mishap, tmp_path):
    class Talkative(kind):
        script = {cue: f"print('on', {len(cue)})\n{plan}" for cue, plan in kind.script.items()}  # noqa: RUF012

    for number in count(2):
        story, mishaps = Talkative(tmp_path / str(number)), []
        agent = Streaming(story.agent(None), reconnects=True)
        with pytest.MonkeyPatch.context() as patch, suppress(SystemExit):
            around_writes(at(number, lambda mishaps=mishaps: mishaps.append(1) or mishap()), patch)
            story.tell(agent)
        (info,) = agent._setup.store.runs()
        run = story.carry_on(agent, info.id)
        assert run.status == "completed" and run.output.startswith("on 6\non ") and run.output.endswith("12.50\n")
        if not mishaps:
            break
    assert number > 20
