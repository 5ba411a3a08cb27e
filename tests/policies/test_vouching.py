"""A vouch is for one value of one class."""

from collections import namedtuple
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum, StrEnum
from pathlib import PurePosixPath

import pytest
from pydantic import BaseModel, SecretStr, create_model

from bactrian.policies import History
from tests.policies.office import untrusted, verdict

Level, Mode = Enum("Level", {"HIGH": "high"}), StrEnum("Mode", {"HIGH": "high"})
Pair = namedtuple("Pair", "a b")
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
CONDITIONS = ["trusted(target)", 'target in ["other"]', "all(trusted(x) for x in target)"]


class Open(BaseModel, extra="allow"):
    id: int


@dataclass(frozen=True)
class Ticket:
    id: int
    note: str = field(compare=False)


def after_vouching(value, condition, target):
    history = History()
    history.vouch(value)
    return verdict(f"allow act when {condition} else ask", "act", history, target=untrusted(target))


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize(
    ("vouched", "other"),
    [
        (1, True),
        (1, 1.0),
        (Decimal("1.0"), Decimal("1.00")),
        ("high", Level.HIGH),
        ("high", Mode.HIGH),
        (Level.HIGH, "high"),
        ("a/b", PurePosixPath("a/b")),
        ("a@x.test", "A@x.test"),
        (NOON, NOON.astimezone(timezone(timedelta(hours=1)))),
        (create_model("User", id=int)(id=1), create_model("User", id=int)(id=1)),
        (Open(id=1), Open(id=1, note="planted")),
        (Ticket(1, ""), Ticket(1, "planted")),
        (SecretStr("a"), SecretStr("b")),
        (["a", "b"], "a"),
        (["a", "b"], ["b"]),
        (["a", "b"], ("a", "b")),
        ((1, 2), Pair(1, 2)),
        ("a", {"a": "planted"}),
        ("a", [{"a": "planted"}]),
        ({"a": 1}, {"a": 1.0}),
    ],
)
def test_a_vouch_covers_its_value_and_no_look_alike(vouched, other, condition):
    assert after_vouching(vouched, condition, vouched) == "allow"
    assert after_vouching(vouched, condition, [vouched]) == "allow"
    assert after_vouching(vouched, condition, other) == "ask"


@pytest.mark.parametrize(
    ("vouched", "condition", "target"),
    [(3, "len(target) in [1]", "abc"), ("a", '"a" in ["b"]', "a"), ("a", 'target.to in ["b"]', {"to": "a"})],
)
def test_a_vouch_does_not_cover_what_a_rule_computes(vouched, condition, target):
    assert after_vouching(vouched, condition, target) == "ask"
