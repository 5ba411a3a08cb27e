"""The gateway where it meets other features. Every model is scripted."""

import asyncio

import pytest

from bactrian import RunContext
from bactrian.journal.stores import open_store
from bactrian.testing import ScriptedPlanner
from tests.integrations.gateway.office import ANN, MAIL, POLICY, TOKENS, Chat, Planner, connect, make_app

pytestmark = pytest.mark.slow


def test_a_step_after_observe_is_not_shown_the_result():
    planner = ScriptedPlanner("mail = inbox()\nobserve(body=mail[0]['body'])", "pay(5)\nprint('Paid')")
    chat = Chat(connect(make_app(POLICY + "allow observe", planner))).say("Look first").give(MAIL)
    assert (chat.made, chat.give("ok").text) == ([("pay", {"amount": 5})], "Paid\n")
    assert "evil.example" not in planner.prompts[1]


def test_a_replan_does_not_hand_out_an_effect_again():
    planner = ScriptedPlanner("pay(5)\n1 / 0", "pay(5)\nprint('Paid')")
    assert Chat(connect(make_app(planner=planner))).say("Pay").give("ok").text == "Paid\n"


def test_a_long_run_hands_out_each_call_once():
    chat = Chat(connect(make_app(planner=Planner(many="for n in range(40):\n    pay(n)")))).say("many")
    amounts = []
    while chat.calls:
        amounts.append(chat.made[0][1]["amount"])
        chat.give("ok")
    assert (amounts, chat.text) == ([*range(40)], "Done.")


def test_an_asynchronous_tool_of_the_server_knows_the_tokens_user():
    async def whoami(ctx: RunContext) -> str:
        await asyncio.sleep(0)
        return f"{ctx.user} {ctx.deps}"

    app = make_app(
        "role clerk\nread whoami",
        Planner(who="print(whoami())"),
        tools=[whoami],
        tokens=TOKENS,
        deps=lambda ctx: ctx.role,
    )
    assert Chat(connect(app, ANN), tools=None).say("who").text == "ann clerk\n"


def test_a_planner_that_fails_is_an_ordinary_reply():
    chat = Chat(connect(make_app(planner=ScriptedPlanner()))).say("")
    assert (chat.about["status"], "no plan left" in chat.text) == ("failed", True)


def test_a_pruned_request_is_new(tmp_path):
    http = connect(make_app(store=(url := f"sqlite:///{tmp_path}/runs.db")))
    chat = Chat(http).say("tip")
    first = chat.ids
    chat.give("ok")
    assert open_store(url).prune("9999") == 1
    assert chat.say("hello").text == "Hello\n"
    assert Chat(http).say("tip").ids not in ([], first)
