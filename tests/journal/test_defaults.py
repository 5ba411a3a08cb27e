"""A default that is new each time stays, on every replay, what it was at first. The models here are scripted."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, PrivateAttr

from bactrian import Agent, Policy
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from tests.journal.bank import answer


@dataclass(frozen=True)
class Room:
    name: str
    booking: UUID = field(default_factory=uuid4)


class Stamp(BaseModel):
    at: Any = Field(default_factory=lambda: datetime.now(UTC))
    salt: bytes = Field(default_factory=lambda: b"\xff" + os.urandom(8))
    links: list[UUID] = Field(default_factory=lambda: [uuid4()])


class Meeting(BaseModel):
    title: str
    uid: str = Field(default_factory=lambda: uuid4().hex)
    rooms: dict[str, list[Room]] = Field(default_factory=dict)
    _trace: UUID = PrivateAttr(default_factory=uuid4)


class Note(BaseModel):
    stamp: Stamp = Field(default_factory=Stamp)


class Plain(BaseModel):
    tags: list[str] = Field(default_factory=list)
    folders: list[str] = Field(default_factory=lambda: ["inbox"])


def office(*plans, **options):
    made = []

    def create(
        item: Meeting | None = None,
        note: Note | None = None,
        room: Room | None = None,
        plain: Plain | None = None,
        nonce: bytes = Field(default_factory=lambda: b"\xff" + os.urandom(8)),
    ) -> None:
        made.append({"item": item, "note": note, "room": room, "plain": plain, "nonce": nonce})

    quarantine = ScriptedQuarantine(lambda text, schema: {"title": "x"})
    policy = Policy.parse("ask create")
    return made, Agent(tools=[create], policy=policy, planner=ScriptedPlanner(*plans), quarantine=quarantine, **options)


@pytest.mark.parametrize(
    "given",
    [
        "",
        "Meeting(title='x')",
        "{'title': 'x'}",
        "{'title': 'x', 'rooms': {'a': [{'name': 'b'}, Room('c')]}}",
        "Meeting(title='x', rooms={'a': [{'name': 'b'}]})",
        "Meeting.model_validate({'title': 'x'})",
        "Meeting(title=Meeting(title='x').uid)",
        "extract('Which?', 'text', Meeting)",
        "note={}",
        "room={'name': 'a'}",
        "room=Room(Room('a').booking)",
    ],
)
def test_the_tool_receives_what_was_approved(given):
    made, agent = office(f"create({given})\ncreate({given})", "print('again')")
    first = agent.run("Book", conversation="chat")
    second = answer(agent, first)
    assert answer(agent, second).status == "completed"
    assert made == [first.pending[0].arguments, second.pending[0].arguments] and made[0] != made[1]
    assert agent.run("And now?", conversation="chat").output == "again\n"


def test_a_later_turn_reads_the_same_default():
    _, agent = office("meeting = Meeting(title='x')\nprint(meeting.uid)", "print(meeting.uid)")
    assert agent.run("Book", conversation="chat").output == agent.run("Which?", conversation="chat").output != ""


def test_only_a_default_that_may_vary_is_journalled():
    events = []
    _, agent = office(on_event=events.append)
    loop = "Plain(), Room('b', room.booking), Meeting(title='x', uid='y', rooms={'a': [room]})"
    assert agent.execute(f"room = Room('a')\nfor _ in range(9):\n    {loop}").status == "completed"
    assert [event.kind for event in events].count("default") == 1
