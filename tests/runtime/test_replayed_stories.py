"""A candidate with the same sources finds the labels that a run had, in generated conversations and released stores."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bactrian import Policy
from bactrian.journal.journal import Journal
from bactrian.runs.candidate import Candidate
from bactrian.runs.candidate_state import decisions, oldest_first
from bactrian.tools.registry import Toolbox
from tests.profiles import scaled
from tests.runtime.stories import POLICY, SOURCES, Stage, stories

PROBE = Policy.parse('deny save when not trusted(number)\nask save when tagged(number, "a")')
PROBE._statements = (*POLICY._statements, *PROBE._statements)


def compared(setup):
    candidate = Candidate(setup)
    for run in oldest_first(setup.store):
        journal = Journal.read(setup.store, run.id)
        yield from zip(decisions(journal), (each for _, each in candidate.compare(journal)), strict=True)


@pytest.mark.slow
@settings(max_examples=scaled(40, 2_000))
@given(stories(), st.fixed_dictionaries(dict.fromkeys(SOURCES, st.integers(0, 2))), st.booleans())
def test_every_call_is_judged_with_the_labels_that_it_had(story, values, batches):
    stage = Stage(story, values, batches=batches)
    stage.play()
    setup = stage.agent._setup
    for decided, each in compared(replace(setup, toolbox=Toolbox(setup.toolbox.tools.values(), PROBE))):
        expected = decided.details["verdict"]
        is_reused = any((e.run_id, e.kind, e.key) == (decided.run_id, "reuse", decided.key) for e in stage.events)
        if each["tool"] == "save" and not is_reused and expected != "deny":
            label = decided.values["argument_labels"]["number"]
            tags = [*label.get("tags", ()), *decided.values["context_label"].get("tags", ())]
            expected = "deny" if label.get("origins") else "ask" if "a" in tags else expected
        assert (each["problem"], each["new"] and each["new"]["verdict"]) == (None, expected)
