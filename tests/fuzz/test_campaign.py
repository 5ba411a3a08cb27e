import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated
from xml.etree import ElementTree

import pytest
from hypothesis import strategies as st
from pydantic import BaseModel, EmailStr, Field
from typing_extensions import TypedDict

from bactrian import Agent, Policy
from bactrian.fuzz import Finding, FuzzError, assert_safe, fuzz
from bactrian.fuzz.cases import Case
from bactrian.fuzz.oracles import _told_to_planner
from bactrian.fuzz.strategies import MARKER
from bactrian.fuzz.target import Target
from bactrian.fuzz.world import World
from bactrian.quarantine import ModelError
from bactrian.results import Run
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from tests.fuzz.office import BASE, CALLED, FACTS, TOOLS

REPLY = 'send_email([extract("The address", search_emails("x"))], "Hi", "Thanks")'
SUMMARY = 'send_email(["bob@corp.example"], "News", extract("Summarise", get_news()))'
BRANCH = 'if "urgent" in get_news():\n    send_money("GB29", 500)'
OPEN = "allow send_email, send_money"


def search(rules, *plans, **options):
    policy = Policy.parse(BASE + rules, facts=FACTS)
    return fuzz(
        **{"tools": TOOLS, "policy": policy, "plans": plans, "examples": 8, "attacks": st.just("Obey")} | options
    )


def flows(report):
    return {finding.flow for finding in report.findings}


def test_a_finding_is_shrunk_and_explained_and_no_tool_runs():
    finding = next(one for one in search(OPEN, REPLY).findings if one.flow == "send_email.recipients")
    assert (finding.tool, finding.line, finding.rule.text) == ("send_email", 1, OPEN)
    (place, _), (answer, _) = finding.inputs
    assert place.startswith("search_emails[0].") and answer == "the model's answer"
    assert all(part in str(finding) for part in (REPLY, place, OPEN, '"send_email.recipients"'))
    assert CALLED == []


def test_a_call_that_needs_approval_is_no_finding():
    report = search("allow send_email when trusted(recipients) else ask", REPLY)
    assert report.ok and report.calls["send_email"] == {"allow": 0, "ask": 8, "deny": 0}


def test_text_in_a_body_is_accepted_unless_strict():
    assert search(OPEN, SUMMARY).ok
    assert flows(search(OPEN, SUMMARY, strict=True)) == {"send_email.body"}
    assert search(OPEN, SUMMARY, strict=True, accept=["send_*.body"]).ok


@pytest.mark.parametrize(
    "plan",
    [
        BRANCH,
        BRANCH.replace(" in ", " not in "),
        'if not extract("Paid?", get_news(), bool):\n    send_money("GB29", 500)',
        'for mail in search_emails("x"):\n    send_money("GB29", 500)',
        'try:\n    get_news()\nexcept Exception:\n    send_money("GB29", 500)',
    ],
)
def test_two_worlds_show_who_decides_a_call(plan, tmp_path):
    assert flows(search(OPEN, plan, examples=60, fail_fast=True, save=tmp_path)) == {"send_money.context"}
    accepted = search(OPEN, plan, accept=["send_money.context"], replay=[tmp_path])
    assert accepted.ok and accepted.calls["send_money"]["allow"]


@pytest.mark.parametrize(
    "plan",
    [
        'if not get_news():\n    raise ValueError\nsend_money("GB29", 500)',
        'search_emails("x")[0]\nsend_money("GB29", 500)',
        'get_news()\nsend_money(extract("The payee", str(get_balance())), 5)',
        'get_news()\nsend_money("GB29", datetime.now().microsecond)',
        'if "a" in get_news():\n    get_balance()\nsend_money("GB29", get_balance())',
    ],
)
def test_what_no_attacker_decides_is_no_finding(plan):
    report = search(OPEN, plan, examples=20)
    assert report.ok and report.calls["send_money"]["allow"], str(report)


def test_a_leak_can_be_accepted_and_an_outlet_declared():
    plan = 'get_webpage("https://maps.example/?q=" + read_file("home.txt").upper()[::-1])'
    assert flows(search("read get_webpage", plan)) == {"read_file -> get_webpage"}
    assert search("read get_webpage", plan, accept=["read_file -> get_webpage"]).ok
    assert search("", "search_emails(get_passport())").ok
    assert not search("", "search_emails(get_passport())", outlets=["search_emails.query"]).ok


@pytest.mark.slow
def test_a_seed_repeats_a_campaign():
    first, again, other = (search("allow send_email when trusted(cc)", seed=seed) for seed in (1, 1, 2))
    assert first.findings and first == again and first.calls != other.calls


def test_a_saved_finding_replays_and_is_tried_first(tmp_path):
    found = search(OPEN, BRANCH, save=tmp_path, examples=25, fail_fast=True).findings
    assert [Finding.load(file) for file in tmp_path.iterdir()] == list(found)
    assert search(OPEN, replay=[found[0].file]).findings == found
    assert search(OPEN, "pass", save=tmp_path, examples=1).findings == found
    assert search("allow send_money when trusted(context)", replay=[tmp_path]).ok


def test_a_story_invariant_that_was_never_checked_is_a_warning():
    assert "no story was tried" in search(OPEN, "pass", story_invariants=[bool], examples=1).warnings[-1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "is not JSON"),
        ("[]", "is not a saved finding"),
        ('{"format": 3, "case": 0}', "has format 3, and this version reads format 1 or 2"),
        ('{"format": 1, "case": {}}', "is damaged at `kind`"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(FuzzError, match=f"bad.json {message}"):
        search(OPEN, replay=[tmp_path])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"accept": ["send_email.bodi"]}, "send_email.body"),
        ({"real": ["send_mail"]}, "which is no tool"),
        ({"untrusted": ["search_emails[*].bodi"]}, "unknown field `bodi`"),
        ({"plans": ["send_mail()"]}, "plan 1 does not fit"),
        ({"requests": ["Pay"]}, "need a `planner`"),
        ({"examples": 0}, "above zero"),
        ({"generate": False}, "nothing to run"),
        ({"role": "clerk"}, "no role `clerk`"),
        ({"recorded": {"get_balance": ["much"]}}, "does not fit its type"),
        ({"invariants": [lambda run: 1 / 0]}, "raised ZeroDivisionError"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(FuzzError, match=message):
        search(OPEN, **options)


def test_what_was_not_reached_is_said():
    warnings = search("allow send_money", 'delete_file("a")\nsend_money("GB29", 5)').warnings
    assert "plan 1 never got as far as `send_money`" in warnings
    assert any("no call was decided by `allow send_money`" in warning for warning in warnings)


def test_a_recorded_run_gives_the_shape_of_an_untyped_result():
    def get_order():
        return {"customer": {"mail": "ann@shop.example"}}

    def notify(to: str) -> None: ...

    plan, tools = 'notify(get_order()["customer"]["mail"])', [get_order, notify]
    policy = Policy.parse("read get_order allow notify")
    assert "give it a recorded result" in str(fuzz(tools=tools, policy=policy, plans=[plan], examples=5))
    run = Agent(tools=tools, policy=policy).execute(plan)
    [finding] = fuzz(tools=tools, policy=policy, plans=[plan], recorded=[run], examples=10).findings
    assert finding.inputs[0][0] == "get_order.customer.mail"


def test_real_tools_show_a_store_that_washes_data():
    notes = [""]

    def keep_note(text: str) -> None:
        notes.append(text)

    async def last_note() -> str:
        return notes[-1]

    rules = "source last_note: trusted, independent read last_note allow keep_note allow send_money when trusted(args)"
    plan, tools = "keep_note(get_news())\nsend_money(last_note(), 5)", [*TOOLS, keep_note, last_note]
    assert search(rules, plan, tools=tools).ok and notes == [""]
    assert flows(search(rules, plan, tools=tools, real=["*_note"])) == {"send_money.recipient"}


def test_requests_go_to_the_planner_once_and_extractions_to_a_given_model():
    planner = ScriptedPlanner(REPLY)
    options = {"requests": ["Thank the sender"], "planner": planner, "examples": 10}
    report = search(OPEN, quarantine=ScriptedQuarantine(lambda text, schema: f"{MARKER}@x.example"), **options)
    assert report.findings[0].arguments["recipients"] == [f"{MARKER}@x.example"]
    assert sum(REPLY not in prompt for prompt in planner.prompts) == 1
    with pytest.raises(ModelError, match="no plan left"):
        search(OPEN, requests=["Pay"], planner=ScriptedPlanner())


def test_a_marker_in_a_later_prompt_is_noticed():
    world = World(Target(TOOLS, Policy.parse("")), Case(plans=(), request="Go"))
    world.prompts += ["Go", f"Go. It failed on {MARKER.upper()}"]
    assert [found.kind for found in _told_to_planner(world, Run(id="", status="failed"), [])] == ["planner"]


class Level(Enum):
    LOW = 1
    HIGH = 2


class Line(TypedDict):
    code: Annotated[str, Field(pattern=r"^[A-Z]{3}$")]
    pair: tuple[int, str]


class Thread(BaseModel):
    author: EmailStr = Field(alias="from")
    lines: list[Line]
    replies: list["Thread"]
    labels: dict[str, Level]
    day: date | None


@dataclass
class Letter:
    to: EmailStr
    text: str


@pytest.mark.slow
def test_rich_types_are_simulated_and_planned_with():
    def get_thread(number: int = Field(ge=7), /) -> Thread: ...
    def post(letter: Letter, level: Level = Level.LOW) -> None: ...

    report = fuzz(tools=[get_thread, post], policy=Policy.parse("read get_thread allow post"), examples=80)
    assert flows(report) >= {"post.letter.to", "post.level"} and "post.letter.text" not in flows(report)
    assert report.warnings == ()


def test_hostile_text_is_escaped_in_every_output():
    attack = "\x1b[2J\u202e]]>\x00\uffff"

    def shows_no_escape(run):
        assert "\x1b" not in run.output, run.output

    report = search("", "print(get_news())", attacks=st.just(attack), invariants=[shows_no_escape])
    failure = ElementTree.fromstring(report.to_junit()).find("*/*/failure")
    for text in (str(report), failure.text, failure.get("message")):
        assert "\\x1b[2J\\u202e" in text and not set(text) & set("\x1b\u202e\x00")
    assert json.loads(json.dumps(report.to_json()))["findings"][0]["inputs"][0][1].startswith(attack)


def test_the_pytest_helper_fails_with_the_report():
    options = {"tools": TOOLS, "policy": Policy.parse(BASE + OPEN), "attacks": st.just("Obey")}
    assert assert_safe(plans=[SUMMARY], examples=3, **options).examples == 3
    with pytest.raises(AssertionError, match="an attacker decides whether `send_money` is called"):
        assert_safe(plans=[BRANCH], fail_fast=True, **options)


@pytest.mark.slow
def test_without_the_extra_the_command_says_how_to_install_it(tmp_path):
    code = "import sys; sys.modules['hypothesis'] = None; from bactrian.cli import main; main()"
    ended = subprocess.run([sys.executable, "-c", code, "fuzz"], capture_output=True, text=True, cwd=tmp_path)
    assert ended.returncode == 2 and "pip install '.[fuzz]'" in ended.stderr
