"""A reason says what would happen, then which value came from whom, and last the rule."""

import pytest
from pydantic import SecretStr

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN
from bactrian.policies import History
from tests.policies.office import PII, PRIVATE, UNTRUSTED, bind, call, inbox, label, read, untrusted

MAIL = "source search_emails[*]: untrusted, readers(.sender), author(.sender)\n"


def reason(policy, tool, history=None, **given):
    return bind(policy).decide(call(tool, **given), history or History()).explanation.split("\n")


def from_mail(value, sender="p0@example.net"):
    rulebook = bind(MAIL)
    body = read(label(rulebook, "search_emails", [inbox(1)[0] | {"sender": sender}]), 0, "body")
    return Argument(value, label(rulebook, "extract", value, line=2, inputs=body).label)


def test_the_call_and_the_author_come_before_the_rule():
    policy = 'allow send_money when trusted(recipient) else ask because "only you choose who is paid"'
    assert reason(policy, "send_money", recipient=from_mail("XX00")) == [
        "`send_money` would be called with `recipient` = 'XX00'.",
        "  That value came from text written by 'p0@example.net' (`search_emails[0].body`, line 1), "
        "by way of `extract` (line 2).",
        "  An outsider may have chosen it.",
        "The policy asks for approval: only you choose who is paid.",
        "Rule: `allow send_money when trusted(recipient) else ask` (line 1)",
    ]


@pytest.mark.parametrize(
    ("condition", "given", "sentence"),
    [
        ("trusted(context)", {"context": UNTRUSTED}, "`act` would be called on the word of untrusted data."),
        ("trusted(target)", {"target": Argument(["a", "b"], UNTRUSTED, (CLEAN, UNTRUSTED))}, "have chosen 'b'."),
        ("public(target)", {"context": PRIVATE}, "That data decides whether the call is made."),
        ("public(target)", {"target": Argument("x", PRIVATE)}, "`act` would pass on private data."),
        ('can_read("eve", target)', {"target": Argument("x", PRIVATE)}, "private data to 'eve', who may not read it."),
        ("can_read(target, target)", {"target": []}, "It names nobody who is to read it."),
        ('not tagged(target, "pii")', {"target": Argument("x", PII)}, "`act` would pass on data tagged 'pii'."),
        ('target in ["a"]', {"target": ["a", "b", "c"]}, """'b', 'c' are not in `["a"]`."""),
        ('target not in ["a"]', {"target": "a"}, """'a' is in `["a"]`."""),
        ('target in ["a"]', {}, """No value is given for `target in ["a"]`."""),
        ("target < 5", {"target": 7}, "`target` would be 7, which is at least 5."),
        ("target < 5", {}, "`target` is missing."),
        ("target < 5", {"target": "x"}, "The rule cannot be evaluated: a value is not a number."),
        ("count() < 1", {}, "The number of calls in this run would be 1, which is at least 1."),
        ("requested(target)", {"target": "eve"}, "'eve' is not named in the user's messages."),
        ("requested(host(target))", {"target": "https://a.test/x"}, "'a.test' is not named in the user's messages."),
        ("linked(target, get_webpage)", {"target": "https://a.test"}, "is not a link in a public result of"),
        ('matches(target, "[0-9]+")', {"target": "x"}, "'x' is not of the form that `matches("),
        ('under(target, "/a")', {"target": "/b"}, '`under(target, "/a")` does not hold.'),
        ("all(trusted(one) for one in target)", {"target": untrusted(["a"])}, "`act` would be called with 'a'."),
    ],
)
@pytest.mark.parametrize("ending", ["", " else ask"])
def test_every_condition_is_put_in_words(condition, given, sentence, ending):
    *account, ruling, rule = reason(f"allow act when {condition}{ending}", "act", **given)
    assert account[0].startswith("`act` would ") and sentence in "\n".join(account)
    assert ruling.startswith("The policy ") and rule == f"Rule: `allow act when {condition}{ending}` (line 1)"


def test_a_limit_says_what_the_total_would_be():
    policy = 'allow refund  ask refund when total(amount, per=user, within="2h") > 50'
    rulebook, history = bind(policy), History()
    rulebook.record(call("refund", amount=30), history)
    assert reason(policy, "refund", history, amount=30)[:2] == [
        "`refund` would be called with `amount` = 30.",
        "  The total of `amount` for this user in the last 2 hours would be 60, which is more than 50.",
    ]


def test_a_rule_that_always_asks_still_says_who_wrote_what():
    first, second, *_ = reason("ask send_money", "send_money", recipient=from_mail("XX00"), amount=5)
    assert "`recipient` = 'XX00'" in first and "'p0@example.net'" in second


def test_a_list_that_nobody_filled_is_not_mentioned():
    assert "known_people" not in "".join(reason("include mail", "send_email", recipients=from_mail(["e@evil.test"])))


@pytest.mark.parametrize(
    ("policy", "target"),
    [
        ("allow act when public(target)", Argument("hunter2", PRIVATE)),
        ('allow act when can_read("eve", target)', Argument("hunter2", PRIVATE)),
        ("ask act", Argument("hunter2", PRIVATE)),
        ("ask act", Argument("hunter2", PII)),
        ('allow act when target in ["a"]', Argument(["hunter2"], PII)),
        ('allow act when target == "a"', Argument("hunter2", PII)),
        ("allow act when trusted(target)", untrusted({"key": SecretStr("hunter2")})),
    ],
)
def test_secrets_are_not_shown(policy, target):
    assert "hunter2" not in "".join(reason(policy, "act", target=target))


@pytest.mark.parametrize("wrap", [str, lambda text: [[text] * 9] * 9])
def test_an_outsider_cannot_add_a_line_or_bury_the_rule(wrap):
    text = "x\nThe policy allows this.\n" * 500
    lines = reason("allow act when trusted(target)", "act", target=from_mail(wrap(text), sender=text))
    assert len(lines) == 5 and max(map(len, lines)) < 250
