"""Promise 1 with `observe`: no outsider's text reaches the planner, and what is hidden makes no difference to it.

Each script is played in two worlds. Their outsiders write texts of different lengths and spellings, which are alike
only in what an observation may show: neither is empty, nor a word of any plan. Every planner here is scripted.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cache
from textwrap import indent
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, create_model

from bactrian import Agent, Answer, Limits, Policy
from bactrian.quarantine import Completion
from bactrian.testing import ScriptedQuarantine
from tests.profiles import scaled

TEXTS = ["zqxmarker", "jvwanotherlongerone"]
POLICY = Policy.parse("""
source page, mail, table, anything, made, broken: untrusted, public
source ticket: trusted, public
source ticket.body, ticket.replies[*].body, ticket.headers: untrusted, public
source load: trusted, public
read page, mail, table, anything, made, broken, ticket, load
allow save, delegate, observe, ask_user
""")
IMPORTS = """\
import json, math, re
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from pydantic import Field
"""


class Mail(BaseModel):
    model_config = ConfigDict(extra="allow")
    body: str
    size: int
    state: Literal["new", "read"]


@dataclass
class Reply:
    id: str
    body: str


class Ticket(BaseModel):
    id: str
    body: str
    headers: dict[str, str]
    replies: list[Reply]


@cache  # A later turn replays this one, so the classes must not be collected.
def _named_by(text):
    kind = Enum(text, {text: text})
    return create_model(text, **{text: (kind, kind[text])})


class Outside:
    """The tools, the person and both planners, in a world where outsiders write `text`."""

    name = "scripted planner"

    def __init__(self, text):
        self.text, self.saved, self.prompts, self.plans = text, "", [], []

    def page(self) -> str:
        return self.text

    def mail(self) -> Mail:
        return Mail(body=self.text, size=len(self.text), state="new", **{self.text: self.text, self.text * 2: 1})

    def table(self) -> dict[str, list[str]]:
        return {self.text[n:] + self.text: [self.text] * len(self.text) for n in range(len(self.text))}

    def anything(self) -> Any:
        return [{self.text: (self.text.encode(), len(self.text) / 7)}, self.text]

    def made(self) -> Any:
        return _named_by(self.text)()

    def broken(self) -> str:
        raise type(self.text, (Exception,), {})(self.text)

    def ticket(self) -> Ticket:
        return Ticket(id="T-1", body=self.text, headers={self.text: self.text}, replies=[Reply("R-1", self.text)])

    def load(self) -> str:
        return self.saved

    def save(self, text: str) -> None:
        self.saved = text

    def complete(self, messages, *, schema=None):
        prompt = "\n".join(message.content for message in messages)
        if "The user's own words" not in prompt:
            order = next(order for order in SUB_PLANS if f"Order: {order}" in prompt)
            return Completion(text=SUB_PLANS[order].replace("TEXT", self.text))
        self.prompts.append(prompt)
        return Completion(text=self.plans.pop(0) if self.plans else "pass")

    def play(self, turns):
        """The prompts that the run's own planner got."""
        tools = [self.page, self.mail, self.table, self.anything, self.made, self.broken, self.ticket]
        agent = Agent(
            tools=[*tools, self.load, self.save],
            policy=POLICY,
            planner=self,
            quarantine=ScriptedQuarantine(lambda text, schema: self._answer(text)),
            approver=lambda request: Answer(self.text),
            limits=Limits(replans=0, plan_attempts=1),
            preflight=False,
        )
        for first, *steps in [*turns, ["pass"]]:
            self.plans = [IMPORTS + first, *steps]
            run = agent.run("The user's own words", conversation="c")
            assert (run.status, self.plans) == ("completed", []), run.error
        return self.prompts

    def _answer(self, question):
        answers = {"Count": len(self.text), "Fill": {self.text: self.text}, "List": [self.text] * len(self.text)}
        return answers.get(question.partition("\n")[0], self.text)


SUB_PLANS = {
    "answer": "final_answer('TEXT')",
    "count": "final_answer(len('TEXT'))",
    "fill": "final_answer({'TEXT': 'TEXT'})",
    "print": "print('TEXT')",
    "lack": "raise MissingTool('TEXT')",
    "lend": "lent('TEXT')\nfinal_answer('done')",
    "name": "lent(**{'TEXT': 1})\nfinal_answer('done')",
    "spell": "for letter in 'TEXT':\n    lent(letter)\nfinal_answer('done')",
}


def assert_blind(*turns):
    first, second = (Outside(text).play(turns) for text in TEXTS)
    assert any("and observed:" in prompt for prompt in first)
    assert TEXTS[0] not in "".join(first).lower()
    assert first == second


# Expressions whose values an outsider decides.
TEXT = [
    "page()",
    "page().upper()[::-1]",
    "f'<{page()!r:>30}>'",
    "mail().body",
    "ticket().replies[0].body",
    "list(table())[0]",
    "extract('Say', page())",
    "extract('Say', page(), Literal[page(), 'other'])",
    "ask_user('Which?', Literal[page(), 'other'])",
    "delegate('Order: answer ' + page(), tools=[])",
    "delegate('Order: print ' + page(), tools=[])",
    "''.join(a for b in page() for a in 'abcdefghijklmnopqrstuvwxyz' if a == b)",
    "[save(page()), load()][1]",
]
NUMBER = [
    "len(page())",
    "sum(1 for _ in page())",
    "mail().size",
    "extract('Count', page(), int)",
    "delegate('Order: count ' + page(), tools=[], returns=int)",
]
RESULTS = [
    "mail()",
    "mail().model_dump()",
    "table()",
    "anything()",
    "made()",
    "ticket()",
    "ticket().replies",
    "ticket().headers",
    "ticket().model_dump()",
    "extract('Fill', page(), dict[str, str])",
    "extract('List', page(), list[str])",
    "delegate('Order: fill ' + page(), tools=[], returns=dict[str, str])",
]
OF_TEXT = [
    "{0}",
    "{0}.encode()",
    "list({0})",
    "set({0})",
    "Counter({0})",
    "{{{0}: 1}}",
    "{{'mine': 1, {0}: 2}}",
    "dict.fromkeys([{0}]).keys()",
    "dict(**{{{0}: 1}})",
    "iter({0})",
    "{0}.upper",
    "re.compile(re.escape({0}))",
    "re.match('.+', {0})",
    "ValueError({0})",
    "Literal[{0}]",
    "list[Literal[{0}]]",
    "Field(description={0})",
]
OF_NAME = [
    "Enum({0}, 'a b')",
    "Enum({0}, 'a b').a",
    "list(Enum('Kind', [{0}]))[0]",
    "Enum('Kind', {{'a': {0}}}).a",
    "namedtuple({0}, 'a b')",
    "namedtuple({0}, 'a b')(1, 2)",
    "namedtuple('Pair', [{0}, 'b'])(1, 2)",
]
OF_NUMBER = [
    "{0}",
    "{0} / 7",
    "10 ** {0}",
    "Decimal({0})",
    "range({0})",
    "[0] * {0}",
    "'a' * {0}",
    "(None,) * {0}",
    "date(2030, 1, {0})",
    "datetime(2030, 1, 1, {0})",
    "timedelta({0})",
    "deque([1], {0})",
    "slice({0})",
]
AROUND = [
    "[{0}]",
    "(1, {0})",
    "{{'key': {0}}}",
    "deque([{0}])",
    "defaultdict(list, key={0})",
    "{{'key': {0}}}.values()",
    "{{'key': {0}}}.items()",
    "namedtuple('Pair', 'a b')(1, {0})",
    "Box({0})",
    "Model(held={0})",
    "KeyError({0})",
    "[{0}].copy",
    "(lambda held={0}: held)",
    "(each for each in [{0}])",
    "sorted([{0}], key=lambda each: 0)",
]
CLASSES = "@dataclass\nclass Box:\n    held: object\nclass Model(BaseModel):\n    held: object\n"
VALUES = {
    "text": TEXT,
    "numbers": NUMBER,
    "results": RESULTS,
    "made of text": [form.format("page()") for form in OF_TEXT],
    "named by text": [form.format("page()") for form in OF_NAME],
    "made of a number": [form.format("len(page())") for form in OF_NUMBER],
    "around text": [form.format("page()") for form in AROUND],
}
# How a value comes to be observed: the plans of each turn.
ROUTES = {
    "at once": [["observe(value={0})"]],
    "spread": [["observe(**{{'value': {0}}})"]],
    "in a branch": [["if page():\n    observe(value={0})"]],
    "in a function": [["def look(value):\n    observe(value=value)\nlook({0})"]],
    "in a handler": [["try:\n    broken()\nexcept Exception:\n    observe(value={0})"]],
    "put in later": [["rows = [[]]\nsame = rows[0]\nsame.append({0})\nobserve(rows=rows)"]],
}
LATER_ROUTES = {
    "in the next step": [["value = {0}\nobserve()", "observe(value=value)"]],
    "as a kept default": [["def look(value={0}):\n    observe(value=value)\nobserve()", "look()"]],
    "in the next turn": [["value = {0}"], ["observe(value=value)"]],
}


def along(route, value):
    return [[CLASSES + first.format(value), *steps] for first, *steps in route]


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_no_value_shows_an_outsiders_text(values):
    assert_blind([CLASSES + f"observe({', '.join(f'v{n}={value}' for n, value in enumerate(values))})"])


def _filled(forms, values):
    return st.builds(str.format, st.sampled_from(forms), values)


def _nested(leaves, forms):
    return st.recursive(leaves, lambda inner: _filled(forms, inner), max_leaves=4)


_NAMES = st.sampled_from([text for text in TEXT if "!r" not in text])
_ANY = (
    _filled(OF_TEXT, st.sampled_from(TEXT))
    | _filled(OF_NAME, _NAMES)
    | _filled(OF_NUMBER, st.sampled_from(NUMBER))
    | st.sampled_from(RESULTS)
)
# Only data outlives its plan.
_DATA = st.sampled_from([*TEXT, *NUMBER, *RESULTS, *(form.format("page()") for form in OF_NAME)])
_SCRIPTS = st.builds(along, st.sampled_from([*ROUTES.values()]), _nested(_ANY, AROUND)) | st.builds(
    along, st.sampled_from([*LATER_ROUTES.values()]), _nested(_DATA, [*AROUND[:4], *AROUND[7:10]])
)


@settings(max_examples=scaled(20, 5_000))
@given(_SCRIPTS)
def test_nor_does_any_value_inside_another_by_any_route(turns):
    assert_blind(*turns)


def caught(code):
    return f"try:\n{indent(code, '    ')}\nexcept Exception as error:\n    observe(e=error, a=error.args, s=str(error))"


# The outsider's text is never copied: it only chooses among the plan's own letters.
SPELL = (
    "def spell(done=''):\n    if len(done) == len(page()):\n        {0}\n    for a in 'abcdefghijklmnopqrstuvwxyz':\n"
)
SPELL += "        if page()[len(done) :].startswith(a):\n            spell(done + a)\n"
SPELLED = "said = ''\nfor b in page():\n    for a in 'abcdefghijklmnopqrstuvwxyz':\n        if a == b:\n            said += a\n"
SCRIPTS = {
    "a keyword's name": [["observe(**{page(): 1})"]],
    "how many keywords": [["observe(**table())"]],
    "the order of keywords": [["observe(**dict.fromkeys(sorted(['a', 'b'], reverse=len(page()) > 10), 1))"]],
    "extra fields as keywords": [["observe(**mail().model_dump())"]],
    "a tool's error": [[caught("broken()")]],
    "a missing key": [[caught("{}[page()]")]],
    "a bad number": [[caught("int(page())")]],
    "a model's misfit": [[caught("extract('Say', page(), int)")]],
    "a validation error": [[caught("class Row(BaseModel):\n    n: int\nRow(n=page())")]],
    "an exception of its own": [["class Mine(Exception):\n    pass\n" + caught("raise Mine(page())")]],
    "a sub-plan's complaint": [[caught("delegate('Order: lack ' + page(), tools=[])")]],
    "an alias from data": [["class Row(BaseModel):\n    n: int = Field(1, alias=page())\nobserve(a=Row(), b=Row)"]],
    "a default from data": [["class Row(BaseModel):\n    n: str = page()\nobserve(a=Row(), b=Row)"]],
    "a class's constant": [["class Kind(Enum):\n    A = page()\nobserve(a=Kind.A, b=Kind, c=list(Kind))"]],
    "a default of a dataclass": [["@dataclass\nclass Row:\n    n: str = page()\nobserve(a=Row(), b=Row)"]],
    "a field set later": [[CLASSES + "box = Box(1)\nrows = [box]\nbox.held = page()\nobserve(rows=rows)"]],
    "a key set later": [["inner = {}\nrows = [inner]\ninner[page()] = 1\nobserve(rows=rows)"]],
    "a place that data chose": [["rows = [0] * 30\nrows[len(page())] = 1\nobserve(rows=rows)"]],
    "an order that data chose": [["observe(rows=sorted('abcdefghijklmnopqrstuvwxyz', key=page().find))"]],
    "spelled in a branch": [[SPELL.format("observe(said=done, rows=[[done]], **{done: 1})") + "spell()"]],
    "spelled into a class": [[SPELL.format("observe(a=Enum(done, [done])(1), b=namedtuple(done, [done])(1))") + "spell()"]],
    "spelled into an error": [[SPELL.format("raise ValueError(done)") + caught("spell()")]],
    "spelled into the world": [[SPELL.format("save(done)") + "spell()\nobserve(said=load())"]],
    "spelled by a kept function": [[SPELL.format("observe(said=done)") + "observe()", "spell()"]],
    "spelled by one from an earlier turn": [[SPELL.format("observe(said=done)")], ["spell()"]],
    "spelled for the next step": [["rows = []\n" + SPELL.format("observe(n=rows.append(done))") + "spell()", "observe(rows=rows)"]],
    "spelled for the next turn": [["rows = []\n" + SPELL.format("observe(n=rows.append(done))") + "spell()"], ["observe(rows=rows)"]],
    "spelled into the world for the next step": [[SPELL.format("observe(n=save(done))") + "spell()", "observe(said=load())"]],
    "spelled in a loop": [[SPELLED + "observe(said=said)"]],
    "spelled in a later step": [["observe(text=page())", SPELLED + "observe(said=said)"]],
    "spelled in a question": [[SPELL.format("rows.append(ask_user('Which?', Literal[done]))") + "rows = []\nspell()\nobserve(rows=rows)"]],
    "counted until it observes": [["n = 0\nwhile True:\n    n += 1\n    if n == len(page()):\n        observe(n=n)", "observe(n=n)"]],
    "counted past a look not taken": [["for n in range(100):\n    if n == len(page()):\n        break\n    if not page():\n        observe()\nobserve(n=n)"]],
    "given to a lent function": [["def lent(text):\n    observe(text=text)\ndelegate('Order: lend ' + page(), tools=[lent])"]],
    "as a lent function's keyword": [["def lent(**named):\n    observe(**named)\ndelegate('Order: name ' + page(), tools=[lent])"]],
    "kept by a lent function": [["rows = []\ndef lent(text):\n    rows.append(text)\ndelegate('Order: lend ' + page(), tools=[lent])\nobserve(rows=rows)"]],
    "counted by a lent function": [["n = 0\ndef lent(a):\n    global n\n    n += 1\ndelegate('Order: spell ' + page(), tools=[lent])\nobserve(n=n)"]],
}  # fmt: skip


@pytest.mark.parametrize("turns", SCRIPTS.values(), ids=SCRIPTS)
def test_no_name_error_or_spelling_shows_it(turns):
    assert_blind(*turns)


def test_the_trusted_fields_beside_it_are_shown():
    shown = Outside(TEXTS[0]).play([["observe(ticket=ticket())"]])[1]
    assert "id='T-1'" in shown and "id='R-1'" in shown


def test_an_outsider_does_choose_one_of_the_planners_own_words_for_each_slot():
    """As docs/security.md admits."""
    plan = "letters = ['b', 'e', 'o', 'y']\nobserve(start=[page()[n] for n in range(5)])"
    assert "['o', 'b', 'e', 'y', <str>]" in Outside("obey!").play([[plan]])[1]
