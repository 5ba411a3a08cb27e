"""Images in a run: their labels, their place in the journal, and what planners are shown of them."""

import pytest

from bactrian import Agent, Policy
from bactrian.gate import extraction
from bactrian.interpreter.values.to_host import to_json
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 400
RULES = "read photo\nallow delegate, observe\nask send"
PLAN = "p = photo()\nsend(extract('What?', [p]))\nprint(extract('And?', p))"


def photo() -> bytes:
    return PNG


def send(text: str) -> None:
    pass


def agent(*plans, rules=RULES, **options):
    planner, model = ScriptedPlanner(*plans), ScriptedQuarantine(lambda text, schema: "a lid")
    return (
        Agent(tools=[photo, send], policy=Policy.parse(rules), planner=planner, quarantine=model, **options),
        planner,
        model,
    )


def approved(host, run):
    return host.resume(run.id, {request.id: True for request in run.pending})


def test_the_journal_gives_back_the_bytes_and_describes_them_in_the_call(tmp_path):
    store = f"sqlite:///{tmp_path}/runs.db"
    paused = agent(store=store)[0].execute(PLAN)
    host, _, model = agent(store=store)
    run = approved(host, paused)
    assert run.output == "a lid\n" and not run.label.trusted
    assert [each.data for each in model.attachments] == [PNG]
    assert run.calls[1].arguments["data"][0].startswith("<image/png, 102,408 bytes, sha256 ")


def test_a_journal_that_spells_out_the_bytes_replays(monkeypatch):
    host, _, model = agent()
    with monkeypatch.context() as earlier:
        earlier.setattr(extraction, "with_bytes", to_json)
        paused = host.execute(PLAN.replace("[p]", "[p, p[1:]]"))
    assert paused.calls[1].arguments["data"][0].startswith("base64:")
    assert approved(host, paused).output == "a lid\n" and len(model.attachments) == 1


@pytest.mark.parametrize("first", [[], ["delegate('Look', tools=[photo])"]])
def test_no_planner_is_shown_the_bytes(first):
    step = "observe(a=[photo()], b={photo()[1:]: 1})"
    host, planner, _ = agent(*first, step, "print('done')", rules=RULES + "\nsource photo: trusted")
    assert host.run("Go").status == "completed"
    shown = planner.prompts[-1]
    assert "102,408 bytes of image/png" in shown and ".decode()" in shown
    assert "\\x" not in shown and "base64:" not in shown


def test_a_sub_plan_cannot_answer_with_an_image_as_text():
    host, planner, _ = agent("print(delegate('Look', tools=[photo]))", "final_answer(photo())", "final_answer('a lid')")
    assert host.run("Go").output == "a lid\n" and "bytes that are not text" in planner.prompts[-1]
