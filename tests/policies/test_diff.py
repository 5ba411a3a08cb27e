"""`policy diff` says which way each tool has changed."""

import random
from typing import Any

import pytest

from bactrian.policies import Policy, ToolSignature
from bactrian.policies.tooling.analysis import encoding
from bactrian.policies.tooling.analysis.diff import diff_policies
from tests.policies import test_laws as laws
from tests.policies.shop import SIGNATURES, parse


def fetch_json(url: str) -> Any: ...


def changed(old, new):
    tools = [one for one in (*SIGNATURES, ToolSignature.of(fetch_json)) if one.name in old + new]
    return [one for one in diff_policies(parse(old), parse(new), tools) if one.changes]


FILE, COMMENTS = "source read_file: untrusted, private; ", "source list_comments[*].login: trusted; "
STORE = "read read_file; allow write_file; "
JSON = "source fetch_json: trusted; source fetch_json[*]: untrusted"
LOOSENINGS = [
    ("refund", "allow refund when amount <= 50", "allow refund when amount <= 500"),
    ("refund", *(f"let most = {most}; allow refund when amount <= most else ask" for most in (50, 500))),
    ("refund", "ask refund", "allow refund"),
    ("refund", "role a, b; allow refund for a", "role a, b; allow refund for a, b"),
    ("refund", "allow refund", "read refund"),
    ("refund", "ask refund; never refund unasked", "ask refund"),
    ("refund", "never refund when amount > 5", "never refund when amount > 50"),
    ("refund", "never refund", "never refund unasked"),
    ("read_file", "source read_file: untrusted", "source read_file: trusted"),
    ("read_file", "source read_file: private", "source read_file: public"),
    ("read_file", "", "source read_file: public"),
    ("read_file", 'source read_file: tag "pii"', "source read_file: private"),
    ("read_file", "source read_file: private", "source read_file: private, independent"),
    ("read_file", 'source read_file: readers("a")', 'source read_file: readers("a", "b")'),
    ("read_file", FILE, FILE + 'source read_file when under(path, "/notes"): trusted'),
    ("read_file", *(FILE + f'source read_file when under(path, "{at}"): trusted' for at in ("/a/b", "/a"))),
    (
        "list_comments",
        *(f"source list_comments: public; source list_comments[*]: {who}" for who in ("private", "readers(.cc)")),
    ),
    (
        "list_comments",
        *(
            f"source list_comments: untrusted, append_only; source list_comments[*] when .login in {who}: trusted"
            for who in ('["ann"]', '["bob", "ann"]')
        ),
    ),
    (
        "list_comments",
        COMMENTS + "source list_comments[*]: trusted",
        COMMENTS + "source list_comments[*]: trusted; source list_comments: append_only",
    ),
    (
        "get_customer",
        *(
            f"source get_customer: trusted{more}; allow refund when order in returned(get_customer)"
            for more in ("", ", generated")
        ),
    ),
    # A result that lacks the field takes its label.
    ("fetch_json", JSON + "; source fetch_json.note: untrusted", JSON),
    ("refund", *(f'allow refund when total(amount, within="{time}") <= 50' for time in ("24h", "1h"))),
    ("redact", "read redact", "read redact; lower redact: trusted"),
    ("redact", "lower redact: public", 'lower redact: public, untag "pii"'),
    ("redact", 'lower redact: readers("a")', 'lower redact: readers("a", staff())'),
    ("redact", 'lower redact: readers("a")', "lower redact: public"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "strict", "loose"), LOOSENINGS)
def test_a_loosening_has_an_example_and_its_reverse_is_stricter(tool, strict, loose):
    [forward], [back] = changed(strict, loose), changed(loose, strict)
    assert (forward.tool, forward.summary, back.tool, back.summary) == (tool, "looser", tool, "stricter")
    assert all(change.example.old != change.example.new for change in forward.changes)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("allow refund; deny refund when amount > 50", "let most = 50; deny refund when most < amount; allow refund"),
        ("allow refund when trusted(order, amount)", "allow refund when trusted(amount) and trusted(order)"),
        ("never refund when amount > 5", 'never refund when 5 < amount because "it is too much"'),
        ("source read_file: untrusted, private", "source read_file: private"),
        (
            'source read_file when path in ["a", "b"]: trusted',
            'let safe(name) = name in ["b", "a"]; source read_file when safe(path): trusted',
        ),
        ("storage s: write_file -> read_file, redact", "storage s: write_file -> redact, read_file"),
    ],
)
def test_rewording_changes_nothing(old, new):
    assert changed(old, new) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("storage s: write_file -> read_file", ""),
        ("storage s: write_file -> read_file", "storage t: write_file -> read_file"),
        ("storage s: write_file -> read_file", "storage s by path: write_file -> read_file"),
        ("storage s: write_file -> read_file, redact", "storage s: write_file -> read_file"),
        ("", "storage s: write_file -> read_file"),
    ],
)
def test_a_storage_that_carries_a_label_less_far_is_looser(old, new):
    found = [change for one in changed(STORE + old, STORE + new) for change in one.changes]
    assert ("storage", "looser") in {(change.aspect, change.direction) for change in found}


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        ('allow refund when tagged(order, "checked")', "private", 'private, tag "checked"'),
        ("allow refund; ask refund when trusted(order)", "trusted", "untrusted"),
        ("allow refund; deny refund when public(order)", "public", "private"),
    ],
)
def test_a_stricter_label_that_a_rule_asks_for_is_looser(rule, old, new):
    [found] = changed(f"{rule}; source read_file: {old}", f"{rule}; source read_file: {new}")
    assert (found.tool, found.summary) == ("read_file", "both")
    assert found.changes[-1].example.call.startswith("refund(")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "old", "new"),
    [
        ("refund", "role a; allow refund", "allow refund"),
        ("observe", "", "allow observe"),
    ],
)
def test_a_loosening_that_needs_special_circumstances_has_an_example(tool, old, new):
    assert {one.tool: one.summary for one in changed(old, new)}[tool] == "looser"


@pytest.mark.slow
def test_a_limit_is_followed_into_a_pack():
    def send_money(recipient: str, amount: float) -> None: ...

    old, new = (parse(f"include payments; let payment_limit = {most}") for most in (50, 500))
    found = diff_policies(old, new, [ToolSignature.of(send_money)])
    assert {one.tool: one.summary for one in found if one.changes} == {"send_money": "looser"}


@pytest.mark.parametrize(
    ("policy", "old", "new"),
    [
        ('source read_file when matches(path, "@"): trusted', "a{9}", "a{9}|b{9}"),
        ('source fetch_json when .owner in @: tag "mine"', ".group", "[.group]"),
        (
            STORE + "storage s: write_file -> read_file; source write_file when not under(path, @): untrusted",
            '"/a"',
            '"/a", "/b"',
        ),
        (
            'lower redact: trusted; allow refund when tagged(order, "endorsed"); source read_file: @',
            "trusted",
            "untrusted",
        ),
        (
            "allow refund when order in returned(fetch_json[*].id); source fetch_json: trusted, generated; @",
            "source fetch_json[*].note: private",
            "",
        ),
        (
            "allow refund when order in returned(fetch_json.id); source fetch_json: trusted; "
            "source fetch_json.note: untrusted; @",
            "",
            "source fetch_json.id: trusted",
        ),
    ],
)
def test_a_loosening_that_is_hard_to_see_is_not_passed(policy, old, new):
    [found] = changed(policy.replace("@", old), policy.replace("@", new))
    assert not found.ok


def test_a_tightening_needs_no_example():
    [found] = changed('allow refund when matches(order, "a(?<!a)")', "deny refund")
    assert (found.summary, found.changes[0].example) == ("stricter", None)


def test_no_fact_is_called():
    called = []
    text = "source read_file: trusted, readers(staff())\nallow refund when order in returned(read_file)"
    policies = (Policy.parse(each, facts={"staff": lambda: called.append(1)}) for each in ("", text))
    assert not all(one.ok for one in diff_policies(*policies, SIGNATURES))
    assert not called


def test_a_limit_is_followed_into_an_included_file(tmp_path):
    for name, most in (("old", 50), ("new", 500)):
        (tmp_path / f"{name}_limits.policy").write_text(f"let most = {most}\n")
        (tmp_path / f"{name}.policy").write_text(f'include "{name}_limits.policy"\nallow refund when amount <= most\n')
    found = diff_policies(Policy.load(tmp_path / "old.policy"), Policy.load(tmp_path / "new.policy"), SIGNATURES)
    assert {one.tool: one.summary for one in found if one.changes} == {"refund": "looser"}


def generated(lines):
    facts = {"friends": lambda: ["a@x.test"], "broken": lambda: 1 / 0}
    return Policy.parse("\n".join(["role boss", *lines]), facts=facts)


@pytest.mark.slow
def test_a_planted_fault_is_found(monkeypatch):
    monkeypatch.setattr(encoding.Encoder, "in_role", lambda self, roles: not roles)
    with pytest.raises(AssertionError):
        for seed in range(12):
            test_no_change_of_verdict_is_missed_and_order_is_none(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_no_change_of_verdict_is_missed_and_order_is_none(seed):
    dice = random.Random(seed)
    old = laws.rules(dice)
    new = [*dice.sample(old, len(old))[1:], laws.rules(dice)[0]]
    found = {one.tool: one for one in diff_policies(generated(old), generated(new), [laws.SEND], seconds=1)}["send"]
    said = {change.direction for change in found.changes}
    first, second = laws.bind(old), laws.bind(new)
    for call, history in laws.calls(dice, 200):
        before, after = (laws.STRICTNESS[one.decide(call, history).verdict] for one in (first, second))
        assert before == after or said & {"looser" if after < before else "stricter", "undecided"}
    assert not any(one.changes for one in diff_policies(generated(old), generated(old[::-1]), [laws.SEND]))
