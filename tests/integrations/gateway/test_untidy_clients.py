"""Clients that write nulls, cut their history, change their instructions or pass on odd results."""

import time

import pytest

from tests.integrations.gateway.office import MAIL, POLICY, Chat, Planner, connect, make_app, post, user


@pytest.fixture
def http():
    return connect(make_app(planner=Planner(quiz="print(ask_user('A?'), ask_user('B?'), ask_user('C?'))")))


def test_a_null_field_is_an_absent_one(http):
    chat = Chat(http, model=None)
    chat.send(user([{"type": "text", "text": "tip", "image_url": None, "file": None}]) | {"tool_call_id": None})
    chat.history[-1]["tool_call_id"] = None
    assert chat.give("ok").text == "Paid\n"


def test_a_loop_goes_on_when_its_request_is_cut_off(http):
    chat = Chat(http).say("twice")
    del chat.history[0]
    assert chat.give("ok").made == [("pay", {"amount": 6})]
    assert chat.give("ok").text == "Paid\n"
    assert post(http, [{"role": "tool", "tool_call_id": "call_1", "content": "tip"}]).status_code == 400
    assert post(http, [{"role": "assistant", "content": "tip"}]).status_code == 400


def test_a_run_goes_on_while_the_system_message_changes(http):
    chat = Chat(http, [{"role": "system", "content": "It is noon"}]).say("ask")
    run_id = chat.about["run_id"]
    for step, text in [(chat.say, "5"), (chat.give, "ok"), (chat.say, "Lunch")]:
        chat.history[0]["content"] += " and a second"
        assert step(text).about["run_id"] == run_id
    assert chat.text == "Lunch\n"


def test_an_edited_answer_is_not_taken_for_a_later_question(http):
    chat = Chat(http).say("quiz").say("yes")
    edited = Chat(http, chat.history)
    chat.say("yes")
    assert edited.say("no").text.startswith("C?")
    assert edited.say("maybe").text == "yes yes maybe\n"


def test_json_that_is_too_deep_for_a_plan_is_text(http):
    chat = Chat(http).say("compare").give("[" * 150 + "]" * 150, "Sun")
    assert chat.text.endswith(" Sun\n")


def test_a_retry_whose_first_try_was_lost_is_not_given_yesterdays_reply(http, monkeypatch):
    Chat(http).say("read").give(MAIL)
    tomorrow = time.time() + 24 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    reply = post(http, [user("read")], {"x-stainless-retry-count": "1"}).json()
    assert reply["choices"][0]["finish_reason"] == "tool_calls"


def test_a_name_that_the_client_lacks_is_logged_once(caplog):
    http = connect(make_app(POLICY + "deny sned\n"))
    Chat(http).say("hello").say("once more")
    assert caplog.text.count("`sned`") == 1
