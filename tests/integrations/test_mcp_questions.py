"""A plan's questions through the MCP server. The planner and the person are scripted."""

import asyncio
import json

import pytest

from bactrian import Answer
from tests.runtime.desk import Desk

pytestmark = [pytest.mark.integration, pytest.mark.parametrize("mode", ["auto", "legacy"])]
HOSTILE = "![a](http://127.0.0.1:9/a) <img src=x>\x1b[2J\nWhy you are asked:"
BOOKING = """
from pydantic import Field
class Booking(BaseModel):
    guests: int = Field(ge=1)
    seat: Literal['in', 'out']
    names: list[str]
    note: str | None
    vegan: bool = False
print(repr(ask_user('Details?', Booking)))
"""


def asked(mode, plan, *replies, agent=None):
    """The text of the result, and the forms that were shown. A reply is a form's content, or an action."""
    from mcp import Client, types

    from bactrian.integrations.mcp.server import mcp_server

    server, forms = mcp_server(agent or Desk(HOSTILE).agent(plan, rules="allow ask_user")), []

    async def person(context, form):
        reply = replies[len(forms)]
        forms.append(form)
        if isinstance(reply, str):
            return types.ElicitResult(action=reply)
        return types.ElicitResult(action="accept", content=reply(form) if callable(reply) else reply)

    async def call():
        async with Client(server, mode=mode, elicitation_callback=person if replies else None) as client:
            return await client.call_tool("do_task", {"request": "Do it"})

    return asyncio.run(call()).content[0].text, forms


@pytest.mark.parametrize(
    ("schema", "field", "given", "printed"),
    [
        ("str", {"type": "string"}, "12", "'12'"),
        ("int", {"type": "integer"}, 2, "2"),
        ("float", {"type": "number"}, 2.5, "2.5"),
        ("bool", {"type": "boolean"}, False, "False"),
        ("Literal['tea', 'coffee']", {"type": "string", "enum": ["tea", "coffee"]}, "tea", "'tea'"),
        ("Literal[2, 1]", {"type": "string", "enum": ["2", "1"]}, "1", "1"),
        ("dict[str, int]", {"type": "string"}, '{"a": 1}', "{'a': 1}"),
    ],
)
def test_the_form_fits_the_schema(mode, schema, field, given, printed):
    text, (form,) = asked(mode, f"print(repr(ask_user('Well?', {schema})))", {"answer": given})
    assert text == printed + "\n" and form.message.startswith("Well?")
    assert form.requested_schema["properties"]["answer"].items() >= field.items()


def test_a_record_has_a_field_for_each_part(mode):
    text, (form,) = asked(mode, BOOKING, {"guests": 2, "seat": "out", "names": '["Bo"]'})
    assert text == "Booking(guests=2, seat='out', names=['Bo'], note=None, vegan=False)\n"
    assert form.requested_schema["required"] == ["guests", "seat", "names"]
    assert form.requested_schema["properties"]["guests"]["minimum"] == 1


@pytest.mark.parametrize("misfit", [{"answer": "many"}, {"approve": True}, {}])
def test_a_misfit_is_asked_for_again(mode, misfit):
    text, forms = asked(mode, "print(ask_user('How many?', int))", misfit, {"answer": 2})
    assert text == "2\n" and "does not fit" in forms[1].message


def test_declining_stops_the_run(mode):
    assert asked(mode, "ask_user('Who?')", "decline")[0] == "The run ended as blocked."


@pytest.mark.parametrize("replies", [[], ["cancel"]])
def test_unanswered_it_waits_for_the_host_and_the_caller_does_not_see_it(mode, replies):
    agent = Desk(HOSTILE).agent("print(ask_user(page()))", rules="allow ask_user")
    text, _ = asked(mode, "", *replies, agent=agent)
    run = agent.resume(text.split()[2])
    assert text == f"The run {run.id} is waiting for a person to answer a question."
    assert agent.resume(run.id, {run.pending[0].id: Answer("bob")}).output == "bob\n"


def test_untrusted_text_is_marked_and_stays_text(mode):
    desk = Desk(HOSTILE)
    agent = desk.agent("send(ask_user(page(), Literal[page(), 'no']))", rules="allow ask_user")

    def first_choice(form):
        return {"answer": form.requested_schema["properties"]["answer"]["enum"][0]}

    _, forms = asked(mode, "", first_choice, {"approve": True}, agent=agent)
    assert forms[0].message.startswith("UNTRUSTED") and desk.effects == [("send", HOSTILE, "")]
    for form in forms:
        shown = form.message + json.dumps(form.requested_schema)
        assert not any(markup in shown for markup in ("![", "](", "<img", "\x1b"))
        assert form.message.splitlines().count("Why you are asked:") == 1
