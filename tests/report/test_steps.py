"""Steps, questions and lent functions on the page. Every planner is scripted."""

from bactrian import Answer
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store
from bactrian.report import render_report
from tests.report.runs import Page, hostile_text
from tests.runtime.desk import Desk

LENDS = "def greet(to):\n    send(to)\ndelegate('Greet', tools=[greet, page])"


def report(folder, *plans, text="eve", answers=()):
    store, waiting = f"sqlite:///{folder}/runs.db", list(answers)
    approver = (lambda request: waiting.pop(0)) if answers else None
    run = Desk(text).agent(*plans, rules="allow delegate, observe, ask_user", store=store, approver=approver).run("Go")
    return Page(render_report(Journal.read(open_store(store), run.id)))


def test_a_step_comes_with_what_its_planner_was_shown(tmp_path):
    page = report(tmp_path, "observe(text=page())", "[][0]", "pass")
    assert "after call 1.2Its planner was shown:text = <str>" in page.text and "Shown to the planner" in page.text
    assert "observed" in page.pieces
    assert "after plan 1 stopped" not in page.text and "after plan 2 stopped" in page.text


def test_a_sub_plans_step_and_a_lent_function_are_named(tmp_path):
    page = report(tmp_path, LENDS, "observe(text=page())", "greet('eve')")
    assert page.text.count("delegated") == 1 and "Its planner was shown:text = 'eve'" in page.text
    assert "Called from plan 1, line 2, in a function lent to sub-plan 1.1, step 2" in page.text
    assert "failed" not in page.pieces
    assert {link[1:] for link in page.attribute("href")} <= set(page.attribute("id"))


def test_each_asking_has_its_own_answer(tmp_path):
    page = report(tmp_path, "ask_user('How many?', int)", answers=[Answer("plenty"), Answer(42)])
    asked = page.text.rpartition("Questions and approvals")[2]
    assert asked.count("● trusted questionHow many?") == 2
    assert asked.index("plenty") < asked.index("does not fit") < asked.rindex("UTCBy approver42")


def test_an_untrusted_question_is_marked_and_stays_text(tmp_path):
    page = report(tmp_path, "ask_user(page(), Literal[page(), 'no'])", text=hostile_text("http://127.0.0.1:9"))
    assert page.text.count("▲ untrusted question") == 2 and "\x1b" not in page.text
    assert not {"script", "img", "link"} & {name for name, _ in page.elements}


def test_a_batch_is_shown_whole_with_no_link_to_a_call_that_was_not_reached():
    agent = Desk("ann bob cy").agent(batch_approvals=True)
    run = agent.execute("for name in page().split():\n    send(name, name + ' hi')")
    paused = Page(render_report(Journal.read(agent._setup.store, run.id)))
    agent.resume(run.id, {run.pending[0].id: False})
    ended = Page(render_report(Journal.read(agent._setup.store, run.id)))
    assert [page.text.count("is waiting for a person") for page in (paused, ended)] == [3, 0]
    assert "waiting" not in ended.text and ended.pieces.count("unanswered") == 2
    for page in (paused, ended):
        assert page.text.count("Not reached") == 2 and "cy hi" in page.text
        assert {link[1:] for link in page.attribute("href")} <= set(page.attribute("id"))
