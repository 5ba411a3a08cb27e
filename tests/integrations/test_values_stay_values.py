"""What was observed, the plans written after it, and questions with their answers, are data.

Each holds a marker here, which must reach nothing that promises to hold no data. Every planner is scripted.
"""

import json
import logging

import pytest

from bactrian import Answer, Limits
from bactrian.integrations.withholding import answer_for_model
from tests.integrations.test_otel import Traces
from tests.runtime.desk import Desk

MARK = "zqmark"
LOOK = "observe(pin=secret())"
QUOTING = f"def {MARK}_f({MARK}_p):\n    save({MARK}_p)\n{MARK}_v = '{MARK}'\n{MARK}_f({MARK}_v)  # {MARK}\n"
STORIES = {
    "a view": [LOOK, "pass"],
    "a step": [LOOK, QUOTING + f"observe({MARK}_k=1)", "pass"],
    "a step that is denied": [LOOK, QUOTING + f"post({MARK}_v)", QUOTING],
    "a step that fails, and its replan": [LOOK, f"class {MARK}(Exception):\n    pass\nraise {MARK}('{MARK}')", QUOTING],
    "a step that is rejected": [LOOK, f"{MARK}()"],
    "a step that the forecast rejects": [LOOK, f"post(inbox()[0].body + inbox()[0]['{MARK}'] + secret())"],
    "a step that lends a function": [LOOK, QUOTING + f"delegate('{MARK}', tools=[{MARK}_f])", f"{MARK}_f('{MARK}')"],
    "a sub-plan's steps": ["delegate('Go', tools=[page, save])", "observe(text=page())", f"int('{MARK}')", QUOTING],
    "a question": ["ask_user(page(), Literal[page(), 'no'])"],
    "an answer": ["save(ask_user('Who?'))"],
    "an answer that does not fit": ["ask_user('How many?', int)"],
    "an answer that is observed": ["observe(who=ask_user('Who?'))", QUOTING],
}


@pytest.mark.parametrize("story", STORIES)
def test_a_marker_is_only_among_the_values(story, caplog):
    caplog.set_level(logging.DEBUG)
    events, plain, full = [], Traces(), Traces()
    listeners = events.append, plain.tracing(), full.tracing(values=True)
    agent = Desk(text=MARK, hidden=MARK).agent(
        *STORIES[story],
        rules="allow observe, delegate, ask_user",
        limits=Limits(plan_attempts=1, replans=1),
        approver=lambda request: Answer(MARK),
        on_event=lambda event: [listener(event) for listener in listeners],
    )
    run = agent.run("Go")

    assert MARK in json.dumps([event.export(values=True) for event in events])
    assert any(MARK in span.to_json() for span in full.spans) or story == "an answer that does not fit"
    outlets = {
        "export": json.dumps([event.export() for event in events]),
        "spans": "".join(span.to_json() for span in plain.spans),
        "log": caplog.text,
        "reprs": repr([run, events, Answer(MARK)]),
        "a calling model": answer_for_model(run),
    }
    assert [name for name, text in outlets.items() if MARK in text] == []


def test_a_later_turn_that_sees_such_a_plan_keeps_its_own_out_of_the_export():
    events = []
    agent = Desk().agent("observe(n=1)", QUOTING, QUOTING, rules="allow observe", on_event=events.append)
    assert [agent.run("Go", conversation="c").status for _ in range(2)] == ["completed", "completed"]
    assert MARK not in json.dumps([event.export() for event in events])
