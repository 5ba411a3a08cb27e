from dataclasses import dataclass, field
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from bactrian import Agent, Limits, Policy, Tool
from bactrian.planning.briefing import MOST_LOOKUPS
from bactrian.testing import ScriptedPlanner
from bactrian.tools import registry
from bactrian.tools.ranking import words

LARGEST = 40_000
OBSERVING = "source note: trusted\nread *\nallow observe, delegate"
DONE = "print('done')"


def filler(number: int) -> int:
    return number


def note() -> str:
    return "zebra feedZebra"


FILLERS = [Tool(filler, name=f"ledger_{n}", description="Keeps ledger rows. " * 20) for n in range(150)]
ANIMALS = [Tool(filler, name=name) for name in ("feedZebra", "list_ponies", "wash_yak")]
TOOLS = [note, *FILLERS, *ANIMALS]


def planned(request, *plans, tools=TOOLS, policy="read *", granted=None, **options):
    planner = ScriptedPlanner(*plans)
    run = Agent(tools=tools, policy=Policy.parse(policy), planner=planner, **options).run(request, tools=granted)
    assert max(map(len, planner.prompts)) < LARGEST
    return run, planner.prompts


@pytest.mark.parametrize(("one", "other"), [("listPonies", "list_pony"), ("HTTPAddresses", "http address")])
def test_words_match_across_cases_and_plurals(one, other):
    assert words(one) == words(other)


def test_the_request_chooses_the_tools_and_their_rules():
    policy = "read *\nask feedZebra when number > 71\nask wash_yak when number > 72"
    _, [prompt] = planned("Feed the zebras, then find my pony", DONE, policy=policy)
    assert "def feedZebra(" in prompt and "def list_ponies(" in prompt and "> 71" in prompt
    assert "def wash_yak(" not in prompt and "wash_yak" in prompt and "> 72" not in prompt


def test_a_small_prompt_is_the_same_for_every_request():
    first, second = (planned(request, DONE, tools=ANIMALS)[1][0].removesuffix(request) for request in ("yak", "pony"))
    assert first == second and "find_tools" not in first


def test_only_stubs_that_are_shown_are_built(monkeypatch):
    built, stub_of = [], registry.stub_of
    monkeypatch.setattr(registry, "stub_of", lambda tool, added: built.append(tool) or stub_of(tool, added))
    _, [prompt] = planned("hello", DONE)
    assert built and all(f"def {tool.name}(" in prompt for tool in built)


@pytest.mark.parametrize("asking", ["find_tools('wash_yak')", "note()\nprint(find_tools(['washing yaks']))"])
def test_asking_runs_nothing_and_costs_no_attempt(asking):
    events = []
    run, prompts = planned("hi", asking, DONE, limits=Limits(plan_attempts=1, replans=0), on_event=events.append)
    assert (run.status, run.calls) == ("completed", ())
    assert ["def wash_yak(" in prompt for prompt in prompts] == [False, True]
    [plan] = [event for event in events if event.kind == "plan"]
    assert len(plan.values["looked_up"]) == 1 and "redrafted" not in plan.values and "yak" not in str(plan.details)


def test_asking_is_bounded():
    run, prompts = planned("hi", *["find_tools('yak')"] * 20, limits=Limits(plan_attempts=1))
    assert (run.status, len(prompts)) == ("rejected", MOST_LOOKUPS + 1)


def test_asking_finds_only_what_the_run_may_use():
    _, prompts = planned("hi", "find_tools('wash yak')", DONE, granted=[tool.name for tool in FILLERS])
    assert "wash_yak" not in prompts[1] and "'wash yak': nothing" in prompts[1]


def test_an_unshown_tool_works_and_a_wrong_call_brings_its_stub():
    run, prompts = planned("hi", "print(wash_yak(3))")
    assert run.output == "3\n" and "def wash_yak(" not in prompts[0]
    _, prompts = planned("hi", "wash_yak(soap=1)", DONE)
    assert "def wash_yak(" in prompts[1]


def test_a_step_keeps_what_was_asked_for_and_data_chooses_nothing():
    _, prompts = planned("hi", "find_tools('yak')", "observe(seen=note())", DONE, policy=OBSERVING)
    assert "zebra feedZebra" in prompts[2] and "def feedZebra(" not in prompts[2] and "def wash_yak(" in prompts[2]


def test_queries_do_not_cross_a_delegation():
    names = [tool.name for tool in (*FILLERS, *ANIMALS)]
    plans = ["find_tools('yak')", f"delegate('go', tools={names})\nobserve(seen=1)", "find_tools('pony')", DONE, DONE]
    run, prompts = planned("hi", *plans, policy=OBSERVING)
    assert run.status == "completed"
    assert ["def list_ponies(" in prompt for prompt in prompts[2:4]] == [False, True]
    assert "def wash_yak(" not in prompts[2]


def test_a_conversation_keeps_the_tools_of_its_earlier_turns():
    planner = ScriptedPlanner("wash_yak(1)", DONE)
    agent = Agent(tools=TOOLS, policy=Policy.parse("read *"), planner=planner)
    for request in ("Feed the zebra", "Again"):
        agent.run(request, conversation="farm")
    assert "def wash_yak(" in planner.prompts[1] and "def feedZebra(" in planner.prompts[1]


def test_a_huge_tool_is_cut_and_its_parts_can_be_asked_for():
    wide = {"properties": {f"part{n}": {"type": "string", "description": "long " * 90} for n in range(200)}}
    schema = {"properties": {"zone": {"enum": [f"zone, {n}]" for n in range(400)]}, "box": wide}}
    tool = Tool.from_schema("ship", "Ships. " * 9_000, schema, print)
    _, prompts = planned("Ship it", "find_tools('ship.zone', 'ShipBox.part199')", DONE, tools=[tool])
    assert "'zone, 0]'" in prompts[0] and "class ShipBox(" in prompts[0]
    for cut in ("'zone, 399]'", "part199: NotRequired[str]  # long"):
        assert [cut in prompt for prompt in prompts] == [False, True]


class Price(BaseModel):
    net: int = Field(description="net in cents")
    tax: Annotated[int, Field(description="tax in cents")] | None = None
    kind: Literal["no note"] = "no note"


@dataclass
class Line:
    price: Price
    weight: Annotated[int, "in grams"]
    width: Annotated[int, Field(description="in inches")]
    depth: int = field(default=0, metadata={"description": "in feet"})


def test_descriptions_of_nested_fields_reach_the_planner():
    def lines() -> list[Line]:
        return []

    def nested(text):
        return {"properties": {"rows": {"items": {"properties": {"n": {"type": "integer", "description": text}}}}}}

    bill = Tool.from_schema("bill", "", nested("in pence"), print, output=nested("in\nyen"))
    _, [prompt] = planned("hi", DONE, tools=[lines, bill])
    for text in ("net in cents", "tax in cents", "in grams", "in inches", "in feet", "in pence", "in yen"):
        assert f"  # {text}\n" in prompt
    assert "# no note" not in prompt
