"""Which values count as the same, for a reused effect and for a vouch. Every planner here is scripted."""

import re
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Any

import pytest
from pydantic import BaseModel, Field, PrivateAttr, SecretStr

from bactrian import Agent, Policy, Vouch
from bactrian.journal.fingerprints import fingerprint
from bactrian.policies import History
from bactrian.testing import ScriptedPlanner
from tests.runtime.desk import Desk, answer, outcomes

FAIL = "\nint('x')"


class Payroll(Enum):
    MAIN = "main"


class Supplier(Enum):
    MAIN = "main"


class Credit(BaseModel):
    cents: int


class Debit(BaseModel):
    cents: int


class Login(BaseModel):
    note: str = Field("", exclude=True, repr=False)
    _token: str = PrivateAttr("")

    def holding(self, token):
        self._token = token
        return self


@dataclass(slots=True)
class Card:
    _pin: str


@pytest.mark.parametrize(
    "make",
    [
        lambda first: 1 if first else True,
        lambda first: [1] if first else [1.0],
        lambda first: {1: 0} if first else {"1": 0},
        lambda first: Decimal(1) if first else "1",
        lambda first: {SecretStr(str(first))},
        lambda first: Login(note=str(first)),
        lambda first: Login().holding(str(first)),
        lambda first: Card(str(first)),
        lambda first: Payroll.MAIN if first else "main",
    ],
)
def test_a_fingerprint_covers_every_part_and_class(make):
    assert fingerprint(make(True)) == fingerprint(make(True)) != fingerprint(make(False))


def replanned(first, second):
    def book(entry: Any, kind: Payroll | Supplier | Credit | Debit | re.Pattern[str] | None = None) -> None: ...

    planner = ScriptedPlanner(f"book({first})" + FAIL, f"book({second})")
    return Agent(tools=[book], policy=Policy.parse("allow book"), planner=planner).run("Go").calls[-1].outcome


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Payroll.MAIN", "Supplier.MAIN"),
        ("Credit(cents=1)", "Debit(cents=1)"),
        ("Credit(cents=1)", "{'cents': 1}"),
        ("(1, 2)", "[1, 2]"),
        ("{1, 2}", "[1, 2]"),
        ("b'a'", "'a'"),
        ("0, 'a+'", "0, 'b+'"),
    ],
)
def test_an_effect_is_reused_only_for_the_very_same_values(first, second):
    assert (replanned(first, first), replanned(first, second)) == ("reused", "waiting")


@pytest.mark.parametrize("made", [1, 2])
def test_an_earlier_effect_stands_for_one_call(made):
    desk = Desk()
    agent = desk.agent("send('bob')\n" * made + FAIL, "print(send('bob'), send('bob'), send('bob'))")
    run = agent.run("Go")
    assert [outcome for _, outcome in outcomes(run)] == ["done"] * made + ["reused"] * made + ["waiting"]
    while run.pending:
        run = answer(agent, run)
    assert (run.output, len(desk.effects)) == ("1 2 3\n", 3)


def test_each_new_plan_may_reuse_an_effect():
    desk = Desk()
    run = desk.agent("send('bob')" + FAIL, "send('bob')" + FAIL, "send('bob')").run("Go")
    assert (run.status, len(desk.effects)) == ("completed", 1)


def test_the_approver_hears_both_the_rule_and_that_the_effect_may_be_repeated():
    reason = Desk().agent("send('bob')" + FAIL, "send(page())").run("Go").pending[0].reason
    assert "trusted(to)" in reason and "may repeat its effect" in reason


@pytest.mark.parametrize("pauses", [False, True])
@pytest.mark.parametrize(
    ("given", "vouch", "vouched"),
    [
        ("keys=['a', 'b']", SecretStr("b"), [SecretStr("b")]),
        ("keys=['a']", SecretStr("b"), []),
        ("keys=['a', 'b']", "**********", []),
        ("[Payroll.MAIN, Supplier.MAIN, 'main']", Supplier.MAIN, [Supplier.MAIN]),
        ("[Payroll.MAIN, 'main']", "main", ["main"]),
        ("[Payroll.MAIN]", Supplier.MAIN, []),
        ("[Payroll.MAIN]", "main", [Payroll.MAIN]),
        ("[Credit(cents=1), Debit(cents=1)]", Debit(cents=1), [Debit(cents=1)]),
        ("[Credit(cents=1), Debit(cents=1)]", {"cents": 1}, []),
        ("[[True], [1.0], (1,), [1]]", [1], [[1]]),
    ],
)
def test_a_vouch_is_for_one_exact_value(monkeypatch, pauses, given, vouch, vouched):
    def book(
        entries: Any = None, keys: tuple[SecretStr, ...] = (), kind: Payroll | Supplier | Credit | Debit | None = None
    ) -> None: ...

    heard = []
    monkeypatch.setattr(History, "vouch", lambda self, value: heard.append(value))
    agent = Agent(tools=[book], policy=Policy.parse("ask book"), approver=None if pauses else lambda _: Vouch(vouch))
    run = answer(agent, agent.execute(f"book({given})"), Vouch(vouch))
    assert (run.status, heard, repr(heard)) == ("completed", vouched, repr(vouched))
