"""Limits and results that span runs."""

from dataclasses import replace
from decimal import Decimal

import pytest

from bactrian.grammar.errors import PolicyError
from bactrian.policies import History, Policy
from bactrian.policies.ledger import MemoryLedger
from bactrian.policies.tooling.cases import run_policy_tests
from tests.policies.office import TOOLS, UNTRUSTED, bind, call, label, verdict


def failures(policy):
    report = run_policy_tests(Policy.parse(policy), TOOLS.values())
    return [str(failure) for result in report.results for failure in result.failures]


def test_a_total_follows_the_user_until_the_window_has_passed():
    assert not failures("""
        let day = "24h"
        allow refund, send_money when total(amount, within=day) <= 50 else ask
        test "t" {
            refund(amount=30) is allow
            given next() = "conversation"
            send_money(amount=30) is ask
            given user() = "ann"
            refund(amount=50) is allow
            given elapsed() = "23h"
            refund(amount=0.01) is ask
            given elapsed() = "61m"
            refund(amount=50) is allow
        }""")


def test_a_conversation_spans_its_turns_and_no_more():
    assert not failures("""
        source search_contacts: trusted
        allow refund when count(per=conversation) <= 1
        allow buy when count() <= 1 and after(refund, per=conversation)
        allow act when target in returned(search_contacts, per=conversation) and requested(target)
        allow archive_email when id in returned(search_contacts)
        test "t" {
            given request() = "Find Bob"
            given search_contacts() = ["Bob"]
            refund() is allow
            buy() is allow
            given next() = "turn"
            given next() = "turn"
            refund() is deny
            buy() is allow
            act(target="Bob") is allow
            archive_email(id="Bob") is deny
            given next() = "conversation"
            given request() = "Find Bob"
            buy() is deny
            act(target="Bob") is deny
            refund() is allow
        }""")


def test_what_an_outsider_shaped_in_an_earlier_turn_counts_only_against_a_call():
    test = "target in returned(search_contacts, per=conversation)"
    for rules in (f"allow act when {test}", f"allow act deny act when {test}"):
        rulebook, first = bind(f"source search_contacts: trusted {rules}"), History()
        label(rulebook, "search_contacts", ["eve"], history=first, inputs=UNTRUSTED)
        assert verdict(rulebook, "act", History(earlier=first), target="eve") == "deny"


def test_entries_are_named_after_the_call_and_not_the_rule():
    rulebook = bind("""
        role boss
        ask buy for boss when total(order.price, per=user) > 1 or total(order.price, within="1d") > 2
        deny act when count(buy, per=conversation) > 3
    """)
    assert rulebook.entries(call("buy", order={"price": 0.1})) == [
        ("conversation", "count buy", 1),
        ("user", "total buy.order.price", Decimal("0.1")),
    ]
    assert rulebook.entries(call("act")) == []
    assert [tool for tool in TOOLS if rulebook.uses_ledger(tool)] == ["buy", "act"]


@pytest.mark.parametrize("amount", [-100, float("nan"), float("inf"), "100", True])
def test_an_unreadable_amount_buys_no_headroom(amount):
    rulebook, ledger = bind('allow refund when total(amount, within="1h") <= 50'), MemoryLedger(clock=lambda: 0)
    assert verdict(rulebook, "refund", amount=amount) == "deny"
    assert [entry.amount for entry in rulebook.entries(call("refund", amount=amount))] == [1]
    rulebook.record(call("refund", amount=amount), History(ledger=ledger))
    assert verdict(rulebook, "refund", History(ledger=ledger), amount=1) == "deny"
    assert verdict(rulebook, "refund", History(ledger=replace(ledger, clock=lambda: 3601)), amount=1) == "allow"


def test_a_ledger_that_fails_denies():
    history = History(ledger=MemoryLedger(clock=lambda: 1 / 0))
    assert verdict("allow refund ask refund when count(per=user) > 9", "refund", history) == "deny"


def test_the_planner_is_told_that_earlier_runs_count():
    summary = bind('let day = "1d" allow refund when count(per=user, within=day) < 3').summary(["refund"])
    assert "`per=`" in summary and "`within=`" in summary and 'let day = "1d"' in summary


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("when total(amount, per=team) < 1", "`total` cannot be per `team`"),
        ('when count(per="user") < 1', "`count` cannot be per"),
        ("when after(act, per=user)", "`after` cannot be per `user`"),
        ("when count(per=user, per=user) < 1", "`per` is given twice"),
        ("when total(per=user) < 1", "wrong arguments for `total`"),
        *((f"when count(within={bad}) < 1", "is not a duration") for bad in ('"0s"', '"1w"', "24", "amount")),
        ('when after(act, within="1h")', "`after` has no option `within`"),
        ("when trusted(amount, per=user)", "`trusted` has no option `per`"),
        ("when f(x=amount) let f(x) = true", "`f` has no option `x`"),
        ('test "t" { given elapsed() = 3 refund() is allow }', "expected a duration"),
        ('test "t" { given next() = "day" refund() is allow }', 'expected "turn" or "conversation"'),
        ('test "t" { given request() = 3 refund() is allow }', "expected the user's message"),
    ],
)
def test_a_misplaced_option_is_refused_when_the_policy_loads(text, message):
    with pytest.raises(PolicyError, match=message):
        failures(f"allow refund {text}")
