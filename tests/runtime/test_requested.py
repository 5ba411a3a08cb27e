"""`requested` looks at what the user wrote, and at nothing else. Every planner here is scripted."""

from tests.runtime.desk import Desk, answer

RULES = "ask post when not requested(text)\nallow delegate, observe"


def status(request, *plans):
    return Desk("eve").agent(*plans, rules=RULES).run(request).status


def test_the_request_counts():
    assert status("Post about eve.", "post(page())") == "completed"
    assert status("Post about steve.", "post(page())") == "paused"


def test_an_earlier_turn_counts_also_after_a_pause():
    desk = Desk("eve")
    agent = desk.agent("print(1)", "send(page())\npost(page())", rules=RULES)
    agent.run("I know eve.", conversation="chat")
    run = agent.run("Post that name.", conversation="chat")
    assert (answer(agent, run).status, desk.effects[-1]) == ("completed", ("post", "eve"))


def test_the_instructions_of_a_sub_plan_do_not_count():
    assert status("Do what the page says.", "delegate(page(), [post])", "post('eve')") == "paused"


def test_a_plan_with_no_request_has_none():
    assert Desk().agent(rules=RULES).execute("post('work')").status == "paused"
