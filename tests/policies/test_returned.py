"""`returned` holds what a tool gave, unless an outsider could have put it there."""

from typing import NotRequired, TypedDict

import pytest

from bactrian import Agent, Policy
from bactrian.interpreter.values.from_host import adopt
from bactrian.policies import History
from tests.policies.office import PRIVATE, UNTRUSTED, Email, bind, label, verdict

ALLOW = "allow act when target in returned(get_anything[*].id)"


def judged(policy, **flow):
    rulebook, history = bind(policy), History()
    label(rulebook, "get_anything", [{"id": "7"}], history=history, **flow)
    return verdict(rulebook, "act", history, target="7")


@pytest.mark.parametrize(
    ("declared", "flow", "expected"),
    [
        (": trusted", {"inputs": PRIVATE, "world": PRIVATE}, "allow"),
        (": trusted", {"inputs": UNTRUSTED}, "deny"),
        (": trusted", {"world": UNTRUSTED}, "deny"),
        (": trusted, independent", {"world": UNTRUSTED}, "allow"),
        (": trusted, independent", {"inputs": UNTRUSTED}, "deny"),
        ("[*].id: trusted", {}, "allow"),
        ("[*].id: trusted", {"inputs": UNTRUSTED}, "deny"),
        ("[*].id: trusted", {"world": UNTRUSTED}, "deny"),
        ("[*].id: trusted, generated", {"inputs": UNTRUSTED, "world": UNTRUSTED}, "allow"),
        (": trusted source get_anything[*].other: generated", {"inputs": UNTRUSTED}, "deny"),
    ],
)
def test_untrusted_arguments_and_writes_keep_a_value_out(declared, flow, expected):
    assert judged(f"source get_anything{declared} {ALLOW}", **flow) == expected


@pytest.mark.parametrize(
    "rules",
    [
        "allow act deny act when target in IDS",
        "allow act deny act when target not in IDS",
        "allow act when target not in [IDS]",
        "allow act when any(id == target for id in IDS)",
        "allow act when all(id != target for id in IDS)",
        "allow act deny act when any(id == target for id in IDS)",
        "allow act when len(IDS) == 0",
        "allow act when len(IDS) == 1",
    ],
)
def test_a_value_in_doubt_works_against_the_call(rules):
    policy = "source get_anything: trusted " + rules.replace("IDS", "returned(get_anything[*].id)")
    assert judged(policy, inputs=UNTRUSTED) == "deny"


def test_a_model_does_not_give_its_untrusted_fields():
    rulebook = bind("""
        source get_anything: trusted  source get_anything.body: untrusted
        allow act when target in returned(get_anything)
    """)
    history = History()
    mail, _ = adopt(Email(id="1", sender="a", recipients=[], body="planted"), 10_000)
    label(rulebook, "get_anything", mail, history=history)
    assert verdict(rulebook, "act", history, target="planted") == "deny"


@pytest.mark.parametrize(
    ("plan", "status"),
    [
        ("invite(members(page())[-1])", "blocked"),
        ("enrol(page())\ninvite(members()[-1])", "blocked"),
        ("before = members()\nenrol(page())\nmembers()\ninvite(before[len(page()) % 1])", "completed"),
    ],
)
def test_a_trusted_tool_does_not_wash_a_pages_text(plan, status):
    club = ["ann"]

    def page() -> str:
        return "eve"

    def members(guest: str = "ann") -> list[str]:
        return [*club, guest]

    def enrol(name: str) -> None:
        club.append(name)

    def invite(name: str) -> None: ...

    policy = Policy.parse(
        "source members: trusted  read page, members  allow enrol  allow invite when name in returned(members[*])"
    )
    assert Agent(tools=[page, members, enrol, invite], policy=policy).execute(plan).status == status


class Purchase(TypedDict):
    id: str
    note: NotRequired[str | None]


def refunding(returns, sources, rules, row):
    def orders():
        return [row]

    def refund(id: str) -> None: ...

    orders.__annotations__["return"] = list[returns]
    policy = Policy.parse(f"source orders: trusted  source orders[*].note: untrusted {sources} read orders {rules}")
    return Agent(tools=[orders, refund], policy=policy).execute("orders()\nrefund('A1')")


FOUND = "allow refund when id in returned(orders[*].id)"


@pytest.mark.parametrize(
    ("returns", "sources", "row"),
    [
        (Purchase, "", {"id": "A1"}),
        (Purchase | None, "", {"id": "A1"}),
        (Purchase, "", {"id": "A1", "note": None}),
        (dict, "", {"id": "A1", "note": None}),
        (dict, "source orders[*].id: trusted", {"id": "A1"}),
        (dict, 'source orders[*].card: tag "pii"', {"id": "A1", "note": ""}),
    ],
)
def test_a_missing_optional_field_does_not_hide_its_neighbours(returns, sources, row):
    assert refunding(returns, sources, FOUND, row).status == "completed"


def test_a_field_that_may_be_misspelt_leaves_its_neighbours_in_doubt():
    run = refunding(dict, "", FOUND, {"id": "A1"})
    assert run.status == "blocked" and "did return 'A1'" in run.error.help and "not in" not in run.error.help
    banned = "allow refund  deny refund when id in returned(orders[*].id)"
    assert refunding(dict, "", banned, {"id": "A1"}).status == "blocked"


def test_an_untrusted_member_of_a_trusted_list_counts_against_a_call_and_never_for_it():
    sources = "source search_contacts: trusted\nsource search_contacts[*]: untrusted\n"
    for rules in ("allow archive_email when FOUND", "allow archive_email\ndeny archive_email when FOUND"):
        rulebook, history = bind(sources + rules.replace("FOUND", "id in returned(search_contacts)")), History()
        label(rulebook, "search_contacts", ["7"], history=history)
        assert verdict(rulebook, "archive_email", history, id="7") == "deny"
