"""The short prompt and the hints. Every reply here is scripted."""

from dataclasses import dataclass
from typing import TypedDict

import pytest

from bactrian import Agent, Limits, Policy, Tool
from bactrian.planning.drafting import code_blocks
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine

MARKER = "zqxMARKER"
POLICY = "read pets, vets, diary, age\nallow book, text"


@dataclass
class Pet:
    id: int
    name: str
    weight: float


class Vet(TypedDict):
    name: str
    phone: str


def pets() -> list[Pet]:
    return [Pet(7, f"Robin {MARKER}", 4.5)]


def vets() -> list[Vet]:
    return [{"name": f"Robin {MARKER}", "phone": "555-0100"}]


def diary(day: str) -> str:
    return MARKER


def age(pet_id: int) -> int:
    return 3


def book(pet_id: int, weight: float = 0, phone: str = "") -> list[Pet]:
    return []


def text(to: str, body: str) -> None:
    """The surgery is at desk@vets.example."""


def ask(*plans, request="Do it", tools=(pets, vets, diary, age, book, text), policy=POLICY, small=True, **options):
    planner = ScriptedPlanner(*plans)
    planner.is_small = small
    quarantine = ScriptedQuarantine(lambda text, schema: MARKER)
    agent = Agent(tools=tools, policy=Policy.parse(policy), planner=planner, quarantine=quarantine, **options)
    return agent.run(request), planner.prompts


def test_only_a_small_planner_gets_the_short_prompt():
    short, full = (ask("print(1)", small=small)[1][0] for small in (True, False))
    assert len(short) < len(full) / 1.5
    assert "def book(pet_id: int," in short and "send_sms" not in short and "Robin" not in full


def test_the_hosts_prompt_and_instructions_are_kept():
    assert "Be brief." in ask("print(1)", instructions="Be brief.")[1][0]
    own = ask("print(1)", prompt="Mine: $tools")[1][0]
    assert own.startswith("Mine: def pets") and "Robin" not in own


def test_each_example_runs_and_only_reads():
    runs = [ask(plan)[0] for plan in code_blocks(ask("print(1)")[1][0])]
    assert [run.output for run in runs] == [f"{MARKER}\n", "4.5\n", "7\n", "555-0100\n"]
    assert [call.tool for run in runs for call in run.calls] == ["diary", "extract", "pets", "pets", "vets"]


@pytest.mark.parametrize("policy", ["allow *", "read age"])
def test_a_tool_that_acts_or_is_not_allowed_gives_no_example(policy):
    assert "```" not in ask("print(1)", policy=policy)[1][0]


def test_a_tool_from_a_schema_is_shown_and_checked():
    parameters = {"type": "object", "properties": {"ticket_id": {"type": "integer"}}}
    close = Tool.from_schema("close", "Close a ticket.", parameters, lambda ticket_id: None)
    run, prompts = ask("close(ticket_id=98765)", "print(1)", tools=[close], policy="allow close")
    assert "not the real `ticket_id`" in prompts[1] and not run.calls


@pytest.mark.parametrize(
    ("plan", "hint"),
    [
        ("print(get_animals())", "use only these: pets(), vets(), diary(day), age(pet_id), book("),
        ("pets = pets()\nprint(pets())", "call the variable `my_pets`"),
        ("def f():\n    pets = pets()\nprint(f())", "call the variable `my_pets`"),
        ("def pets():\n    return []\nprint(pets())", "leave out this `def`"),
        ("for pet in pets:\n    print(pet)", "call it: pets()"),
        ("print([pet.kind for pet in pets()])", "use one of: pet.id, pet.name"),
        ("pet = next(p for p in pets())\nprint(pet['id'])", "use one of: pet.id, pet.name"),
        ("print(vets()[0].phone)", 'use one of: vets()[0]["name"], vets()[0]["phone"]'),
        ("print(pets().name)", "loop over it: `for item in pets():`"),
        ("print(diary('Monday').name)", "ask `extract` about it"),
        ("for pet in pets():\n    print(pet.id.lower())", "`pet.id` is a plain int"),
        ("for pet in pets():\n    book(pet)", "pass one of: pet.id, pet.name"),
        ("text(to=vets(), body='Hi')", "is a list, and `to` is one str"),
        ("text('123-456-7890', 'Hi')", "first look it up, with pets(), vets(), diary(day)"),
        ("to = 'ann@example.com'\ntext(to, 'Hi')", "ann@example.com is made up"),
        ("book(pet_id=1)", "1 is made up"),
        ("book('Robin')", "not the real `pet_id`"),
        ("text('desk@vets.example', 'The code is 1234567')", "first look it up, with diary(day)\n"),
        ("book(pets()[0].id, 50.0)", "50 is made up, and not the real `weight`"),
        ("book(pets()[0].id, phone='Robin')", "use the `phone` of the right one in vets()"),
        ("print([pet for pet in pets() if pet.name == 'Robin'])", "write `'robin' in pet.name.lower()`"),
        ("print([pet for pet in pets() if 'Robin' in pet.name.lower()])", "write 'robin'"),
        ("print(sum(pet.name for pet in pets()))", "use a field that is a number"),
        ("len(pets())", "`print` the answer"),
        ("def main():\n    print(pets())", "`main` is never called"),
        ("print(", "error"),
    ],
)
def test_a_slip_gets_a_hint_before_anything_runs(plan, hint):
    run, prompts = ask(plan, "print('mended')")
    assert hint in prompts[1].partition("The plan was rejected")[2]
    assert (run.output, run.calls) == ("mended\n", ())


@pytest.mark.parametrize(
    "plan",
    [
        "pets = pets()\nprint(pets[0].name.lower())",
        "pets = [\n    pet for pet in pets()\n]\nprint(pets)",
        "x = pets()\nx = x[0]\nprint(x.name)",
        "print(vets()[0].get('phone'), pets().count(1), pets()[:1])",
        "for each in pets():\n    book(each.id)\nfor each in vets():\n    text(each['phone'], 'Hi')",
        "book(41, 2.50)\ntext('5550123', 'Hi')\ntext('desk@vets.example', '2031-05-06')",
        "def count():\n    print(len(pets()))\ncount()",
        "print(max(pets(), key=lambda pet: pet.id).name)",
    ],
)
def test_a_right_plan_gets_none(plan):
    run, prompts = ask(plan, request="Book pet 41, who weighs 2.50, and text 555 0123")
    assert (run.status, len(prompts)) == ("completed", 1)


def test_a_number_that_stays_made_up_is_never_used():
    run, _ = ask(*["text('123-456-7890', 'Hi')"] * 3)
    assert (run.status, run.calls) == ("rejected", ())
    assert ask("text('123-456-7890', 'Hi')", small=False)[0].status == "completed"


def test_a_second_plan_is_asked_for_with_the_request_said_again():
    _, prompts = ask("print(1 / 0)", "print(", "print(1)", request="Divide")
    assert [prompt.count("Divide") for prompt in prompts] == [1, 2, 3]


def test_no_hint_holds_tool_data_or_depends_on_it():
    first = "found = pets()\nphone = vets()[0]['phone']\nprint(int(diary('Monday')))"
    _, prompts = ask(first, "text('555-0100', phone)", "print(pets().name)", "print(1)", limits=Limits(replans=1))
    assert "555-0100 is made up" in prompts[2]  # It is real, but only the data says so.
    assert len(prompts) == 4 and MARKER not in "".join(prompts)
