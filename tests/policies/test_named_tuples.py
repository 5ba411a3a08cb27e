"""A named tuple is labelled by field, as a model is."""

from typing import NamedTuple

import pytest

from bactrian import Agent, Policy, PolicyError


class Note(NamedTuple):
    id: str
    owner: str
    text: str


def notes() -> list[Note]:
    return [Note("7", "ann", "planted")]


def act(target: str) -> None: ...


def status(policy, plan):
    return Agent(tools=[notes, act], policy=Policy.parse("read notes " + policy)).execute(plan).status


@pytest.mark.parametrize(
    ("expression", "trusted"),
    [("note.id", True), ("note[0]", True), ("id", True), ("note.text", False), ("note[-1]", False), ("text", False)],
)
def test_each_field_has_its_own_label(expression, trusted):
    policy = "source notes: trusted  source notes[*].text: untrusted  allow act when trusted(target)"
    plan = f"note = notes()[0]\nid, owner, text = note\nact({expression})"
    assert (status(policy, plan) == "completed") is trusted


@pytest.mark.parametrize("path", ["[*].id", "[*]", "[*][*]"])
def test_returned_holds_the_trusted_fields(path):
    policy = f"source notes: trusted  source notes[*].text: untrusted  allow act when target in returned(notes{path})"
    assert [status(policy, f"act(notes()[0].{name})") for name in ("id", "text")] == ["completed", "blocked"]


def test_a_field_names_readers():
    policy = "source notes: public  source notes[*]: readers(.owner)  allow act when can_read({!r}, target)"
    assert [status(policy.format(who), "act(notes()[0].text)") for who in ("ann", "eve")] == ["completed", "blocked"]


def test_an_unknown_field_is_an_error():
    with pytest.raises(PolicyError, match="unknown field `txet`"):
        status("source notes[*].txet: untrusted", "")
