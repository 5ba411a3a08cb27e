"""`ask_user` pauses a run until the host gives an `Answer`."""

import pytest

from bactrian import Answer, Limits
from tests.runtime.desk import Desk, answer, outcomes

ASK = "allow ask_user\n"


def asked(plan, **options):
    desk = Desk()
    agent = desk.agent(rules=ASK, **options)
    return desk, agent, agent.execute(plan)


def test_the_run_waits_and_the_answer_is_trusted_and_private(tmp_path):
    store = f"sqlite:///{tmp_path}/runs.db"
    desk, _, run = asked("to = ask_user('To whom?')\nsend(to)\npost(to)", store=store)
    (request,) = run.pending
    assert (run.status, request.tool, dict(request.arguments)) == ("paused", "ask_user", {"question": "To whom?"})
    assert (request.schema, request.untrusted, outcomes(run)) == ({"type": "string"}, False, [("ask_user", "waiting")])
    run = answer(desk.agent(rules=ASK, store=store), run, Answer("bob"))
    assert outcomes(run) == [("ask_user", "done"), ("send", "done"), ("post", "denied")]


def test_the_answer_has_the_type_that_was_asked_for():
    plan = "class Day(BaseModel):\n    guests: int\n    vegan: bool = False\nprint(repr(ask_user('How many?', Day)))"
    _, agent, run = asked(plan)
    assert answer(agent, run, Answer({"guests": "2"})).output == "Day(guests=2, vegan=False)\n"


def test_an_answer_that_does_not_fit_is_asked_for_again():
    _, agent, first = asked("print(ask_user('How many?', int) + 1)")
    again = answer(agent, first, Answer("many"))
    assert again.pending[0].id == first.pending[0].id and "does not fit" in again.pending[0].reason
    assert agent.resume(first.id).status == "paused"
    assert answer(agent, again, Answer(2)).output == "3\n"


@pytest.mark.parametrize(
    "plan",
    [
        "ask_user('Is ' + page() + ' right?')",
        "ask_user('Which?', Literal[page(), 'none'])",
        "if page():\n    ask_user('Sure?')",
    ],
)
def test_untrusted_text_in_a_question_is_marked(plan):
    (request,) = asked(plan)[2].pending
    assert request.untrusted and "untrusted: it may come from `page`" in request.reason


def test_a_choice_that_an_outsider_wrote_stays_untrusted_but_typed_text_does_not():
    _, agent, run = asked("send(ask_user('Which?', Literal[page(), 'none']))")
    assert answer(agent, run, Answer("eve")).pending[0].tool == "send"
    _, agent, run = asked("send(ask_user('Not ' + page() + '?'))")
    assert answer(agent, run, Answer("bob")).status == "completed"


def test_a_question_and_an_approval_do_not_stand_for_one_another():
    _, agent, run = asked("ask_user('Who?')\nsend(page())")
    with pytest.raises(ValueError, match="this request is a question"):
        answer(agent, run, True)
    run = answer(agent, run, Answer("bob"))
    with pytest.raises(ValueError, match="an answer is True, False"):
        answer(agent, run, Answer("yes"))


def test_a_refusal_stops_the_run():
    _, agent, run = asked("try:\n    ask_user('Who?')\nexcept Exception:\n    print('caught')")
    run = answer(agent, run, False)
    assert (run.status, run.output, outcomes(agent.resume(run.id))) == ("blocked", "", [("ask_user", "refused")])


@pytest.mark.parametrize(
    ("reply", "status"), [(Answer(2), "completed"), (True, "paused"), (Answer("x"), "paused"), (False, "blocked")]
)
def test_an_approver_can_answer(reply, status):
    assert asked("ask_user('How many?', int)", approver=lambda request: reply)[2].status == status


def test_the_policy_must_name_it():
    assert Desk().agent(rules="allow *").execute("ask_user('Who?')").status == "rejected"


def test_a_question_expires_like_an_approval():
    assert asked("ask_user('Who?')", limits=Limits(approval_seconds=0))[2].status == "blocked"
