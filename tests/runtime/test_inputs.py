"""The inputs of a run: what plans get, and what planners are told. Every planner here is scripted."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any

import pytest
from pydantic import BaseModel

from bactrian import Limits, Untrusted
from tests.runtime.desk import Desk, Mail, answer

PNG = b"\x89PNG\r\n\x1a\n\xff\x00"


class Urgency(Enum):
    LOW = 1
    HIGH = 2


class Case(BaseModel):
    urgency: Urgency
    total: Decimal
    extra: Any = None


@dataclass
class Box:
    held: object


def prompts(inputs, *plans):
    desk = Desk()
    agent = desk.agent(*plans, "pass")
    agent.run("Answer it", inputs=inputs, conversation="c")
    agent.run("And now?", conversation="c")
    return desk.planner.prompts


def test_values_are_exact_after_a_resume_elsewhere_and_in_later_turns(tmp_path):
    store = f"sqlite:///{tmp_path}/runs.db"
    case = Case(urgency=Urgency.HIGH, total=Decimal("1.10"))
    inputs = {"photo": Untrusted(PNG), "case": Untrusted(case), "day": date(2030, 1, 2), "pair": (1, {2: b"x"})}
    show = "print(photo, case.total, case.urgency is Urgency.HIGH, repr(day), pair)"
    shown = f"{PNG} 1.10 True datetime.date(2030, 1, 2) (1, {{2: b'x'}})\n"
    paused = Desk().agent(f"send(page())\n{show}", store=store).run("Go", inputs=inputs, conversation="c")
    assert answer(Desk().agent(store=store), paused).output == shown
    assert Desk().agent(show, store=store).run("Again", conversation="c").output == shown


@pytest.mark.parametrize("plans", [["1 / 0", "print(ticket)"], ["observe()", "print(ticket)"]])
def test_an_input_that_the_first_plan_ignores_reaches_the_next(plans):
    run = Desk().agent(*plans, rules="allow observe").run("Go", inputs={"ticket": Untrusted("hi")})
    assert (run.output, run.label.origins, run.label.public) == ("hi\n", {"the input `ticket`"}, False)


def test_a_new_input_replaces_an_older_variable_and_its_label():
    agent = Desk().agent("to = page()", "pass", "send(to)")
    agent.run("One", conversation="c")
    agent.run("Two", inputs={"to": "bob"}, conversation="c")
    assert agent.run("Three", conversation="c").calls[0].arguments["to"] == "bob"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Untrusted("text"), Untrusted([{"key": 1}])),
        (Untrusted(None), Untrusted(1.5)),
        (Untrusted("a", readers=["bob"]), Untrusted("a", readers=[])),
        (Untrusted(PNG), Untrusted(b"")),
        (Untrusted([], type=list[Mail]), Untrusted([Mail(sender="a", body="b")], type=list[Mail])),
        ([Mail(sender="c", body="d")] * 2, [Mail(sender="a", body="b")]),
        ({"a": 1}, {}),
    ],
)
def test_the_planner_is_told_nothing_of_a_value(one, other):
    plans = "tikket", "raise ValueError(ticket)", "pass"
    assert prompts({"ticket": one}, *plans) == prompts({"ticket": other}, *plans)


def test_the_planner_is_told_names_types_and_fields_in_later_turns_too():
    inputs = {"limit": 50, "mail": Untrusted(Mail(sender="a", body="b"))}
    for prompt in prompts(inputs, "pass"):
        assert all(text in prompt for text in ("limit: int", "mail: Mail  # untrusted", "sender: str"))


def test_a_cached_plan_gets_the_new_value():
    agent = Desk().agent("print(ticket)")
    assert [agent.run("Go", inputs={"ticket": Untrusted(text)}).output for text in "ab"] == ["a\n", "b\n"]


@pytest.mark.parametrize("heading", ["", "to: str\n"])
def test_the_gate_and_the_forecast_know_the_label(heading):
    agent, plan = Desk().agent(), f"{heading}send(to)"
    assert "the input `to`" in agent.execute(plan, inputs={"to": Untrusted("eve")}).calls[0].decision.explanation
    outlooks = [agent.check(plan, inputs={"to": to}).forecast[0].outlook for to in ("bob", Untrusted("eve"))]
    assert outlooks == ["always allowed", "will ask"]


def test_the_forecast_allows_for_a_change_to_an_input():
    report = Desk().agent().check("names.append(page())\nsend(names[-1])", inputs={"names": ["bob"]})
    assert report.forecast[-1].outlook == "depends on data"


def test_an_input_is_private_unless_the_host_says_otherwise():
    agent = Desk().agent()
    refused = agent.execute("post(text)", inputs={"text": Untrusted("a")})
    assert (refused.status, "depends on the input `text`" in refused.error.message) == ("rejected", True)
    assert agent.execute("post(text)", inputs={"text": Untrusted("a", public=True)}).status == "completed"


def test_an_untrusted_input_is_not_requested():
    agent = Desk().agent(
        "send(to)", rules="deny send when not requested(to)", preflight=False, limits=Limits(replans=0)
    )
    assert agent.run("Answer it", inputs={"to": Untrusted("eve")}).status == "blocked"


def test_a_declaration_keeps_bytes_and_may_take_any_name():
    plan = "photo: bytes\nid: int\npage: str\nprint(photo, id, page)"
    run = Desk().agent().execute(plan, inputs={"photo": Untrusted(PNG), "id": "3", "page": date(2030, 1, 2)})
    assert run.output == f"{PNG} 3 2030-01-02\n"


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        *(({name: 1}, "cannot be named") for name in ("a b", "class", 3, "send", "len", "final_answer", "__name__")),
        *(
            ({"x": value}, "wrap the whole input")
            for value in (
                [Untrusted("a")],
                {Untrusted("a"): 1},
                Box(Untrusted("a")),
                Untrusted(Untrusted("a")),
                Case(urgency=Urgency.LOW, total=1, extra=Untrusted("a")),
            )
        ),
        ({"x": "a" * 600_000, "y": "a" * 600_000}, "`y` is too large"),
        ({"x": Untrusted([], type=str)}, "does not have its type"),
        ({"x": object()}, "`x` cannot be used"),
    ],
)
def test_a_bad_input_is_refused_before_anything_is_stored(inputs, message):
    events = []
    with pytest.raises((TypeError, ValueError), match=message):
        Desk().agent(on_event=events.append, limits=Limits(memory=1_000_000)).run("Go", inputs=inputs)
    assert not events


def test_untrusted_text_cannot_become_the_request():
    ticket = Untrusted("secret")
    assert "secret" not in f"{ticket} {ticket!r} {[ticket]}"
    with pytest.raises(TypeError, match="must be text"):
        Desk().agent().run(ticket)
