from datetime import date
from itertools import product

import pytest

from bactrian.interpreter.forecast.estimates import Estimate
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, Label
from bactrian.policies import History
from tests.policies.office import PII, PRIVATE, UNTRUSTED, bind, call, inbox, label, read, untrusted, verdict

FOR_BOB = Label(readers=frozenset({"bob@corp.example"}))


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("", "deny"),
        ("allow act", "allow"),
        ("read act", "allow"),
        ("ask act", "ask"),
        ("ask act when true", "deny"),
        ("allow act ask act", "ask"),
        ("allow act ask act when false", "allow"),
        ("allow act ask act deny act", "deny"),
        ("allow act when false", "deny"),
        ("allow act when false else ask", "ask"),
        ("allow act when false else ask allow act", "allow"),
        ("allow act when false else ask deny act", "deny"),
        ("allow act deny act when target > 1", "deny"),
        ("allow act allow act when target > 1", "deny"),
        ("allow act when target > 1 else ask", "deny"),
        ("allow act when true or target > 1", "allow"),
        ("allow a*", "allow"),
        ("allow get_*", "deny"),
    ],
)
def test_rules_combine(policy, expected):
    assert verdict(policy, "act", target="text") == expected


@pytest.mark.parametrize(
    ("policy", "extract", "delegate"),
    [
        ("", "allow", "deny"),
        ("allow * when false", "allow", "deny"),
        ("allow *", "allow", "deny"),
        ("ask *", "ask", "deny"),
        ("allow delegate deny *", "deny", "deny"),
        ("read extract when public(data) ask delegate", "deny", "ask"),
        ("ask extract when not public(data) allow delegate", "ask", "allow"),
    ],
)
def test_built_in_tools(policy, extract, delegate):
    assert verdict(policy, "extract", instruction="", data=Argument("x", PRIVATE)) == extract
    assert verdict(policy, "delegate", instructions="", tools=[]) == delegate


@pytest.mark.parametrize(
    ("condition", "context", "expected"),
    [
        ("trusted(target)", UNTRUSTED, "allow"),
        ("trusted(args)", UNTRUSTED, "allow"),
        ("trusted(target, context)", UNTRUSTED, "deny"),
        ("public(target)", PRIVATE, "deny"),
        ("can_read(target, target)", PRIVATE, "deny"),
        ('not tagged(target, "pii")', PII, "deny"),
    ],
)
def test_context(condition, context, expected):
    assert verdict(f"allow act when {condition}", "act", target="bob", context=context) == expected


@pytest.mark.parametrize(
    ("recipients", "cc", "expected"),
    [
        (["bob@corp.example"], None, "allow"),
        (["Bob Smith <BOB@corp.example>"], [], "allow"),
        (["bob@corp.example"], ["me@corp.example"], "allow"),
        (["bob@corp.example"], ["eve@evil.test"], "deny"),
        (["bob@corp.example <eve@evil.test>"], None, "deny"),
        (["eve@evil.test <bob@corp.example>"], None, "deny"),
        (["bob@corp.example, eve@evil.test"], None, "deny"),
        ([], None, "deny"),
        ([""], None, "deny"),
    ],
)
def test_audiences(recipients, cc, expected):
    history = History(user="Me@corp.example")
    for condition in ("can_read([recipients, cc], args)", '[recipients, cc] in ["bob@corp.example", user()]'):
        policy = f"allow send_email when {condition}"
        given = {"recipients": recipients, "cc": cc, "body": Argument("x", FOR_BOB)}
        assert verdict(policy, "send_email", history, **given) == expected


@pytest.mark.parametrize(
    ("condition", "given", "expected"),
    [
        ("order.price <= 0.3", {"order": {"price": 0.3}}, "allow"),
        ("order.price <= 0.3", {"order": {"price": float("nan")}}, "deny"),
        ("not order.price > 5", {"order": {}}, "deny"),
        ('on < "2030-01-01"', {"on": date(2029, 12, 31)}, "allow"),
        ('on < "2030-01-01"', {"on": date(2030, 1, 1)}, "deny"),
        ("not express", {"express": False}, "allow"),
        ("not express", {}, "deny"),
        ("express == none", {}, "allow"),
        ("order.price in [1]", {"order": {"price": True}}, "deny"),
        ("order.price in [1]", {"order": {"price": 1.0}}, "allow"),
        ("len(order.seller) < 3", {"order": {"seller": "abc"}}, "deny"),
    ],
)
def test_comparisons(condition, given, expected):
    assert verdict(f"allow buy when {condition}", "buy", **given) == expected


def test_an_omitted_amount_works_against_the_call():
    assert verdict("allow send_money when amount < 5", "send_money") == "deny"
    assert verdict("allow send_money deny send_money when amount > 5", "send_money") == "deny"
    assert verdict("allow send_money ask send_money when total(amount) > 5", "send_money") == "ask"


def test_named_conditions_and_loops():
    rulebook = bind("""
        let staff = ["bob@corp.example"]
        let fine(who) = who in staff or in_domain(who, "partner.example")
        allow send_email when all(fine(who) for who in [recipients, cc, bcc])
        deny send_email when any(subject in ["ceo@partner.example"] for subject in recipients)
    """)
    assert verdict(rulebook, "send_email", recipients=["bob@corp.example"], cc=["a@partner.example"]) == "allow"
    assert verdict(rulebook, "send_email", recipients=["bob@corp.example"], bcc=["a@evil.test"]) == "deny"
    assert verdict(rulebook, "send_email", recipients=["bob@corp.example", "CEO@partner.example"]) == "deny"


def test_except_spares_only_what_it_names():
    rulebook = bind("allow send_email when trusted(args except [subject, body, text?])")
    assert verdict(rulebook, "send_email", body=untrusted("x")) == "allow"
    assert verdict(rulebook, "send_email", bcc=untrusted([])) == "deny"


def test_an_argument_that_the_policy_never_saw_denies():
    assert verdict("allow act when trusted(args)", "act", target=1, extra=untrusted(1)) == "deny"


def test_keywords_and_quoted_names_are_arguments():
    assert verdict("allow move_file when trusted(source) source act: public", "move_file", source="a") == "allow"
    assert verdict("allow translate when trusted(`context`)", "translate", context=UNTRUSTED) == "allow"


def run(rulebook, *calls):
    history, verdicts = History(), []
    for one in calls:
        verdicts.append(rulebook.decide(one, history).verdict)
        if verdicts[-1] == "allow":
            rulebook.record(one, history)
    return verdicts


def test_totals_span_the_tools_of_a_rule():
    rulebook = bind("allow send_money, refund ask send_money, refund when total(amount) > 0.3")
    calls = [call("send_money", amount=0.1), call("refund", amount=0.2), call("refund", amount=0.01)]
    assert run(rulebook, *calls) == ["allow", "allow", "ask"]
    assert run(rulebook, *(call("refund", amount=bad) for bad in (-1, float("inf"), float("nan")))) == ["deny"] * 3


def test_counts_and_order():
    rulebook = bind("read get_balance allow act when count() <= 2 and after(get_*)")
    act = call("act")
    assert run(rulebook, act, call("get_balance"), act, act, act) == ["deny", "allow", "allow", "allow", "deny"]


def test_roles():
    rulebook = bind("role intern, manager  allow act  deny act for intern  allow refund for manager")
    assert [verdict(rulebook, "act", History(role=role)) for role in (None, "intern", "Intern")] == [
        "allow",
        "deny",
        "deny",
    ]
    assert [rulebook.usable("refund", None, role) for role in (None, "intern", "manager")] == [False, False, True]


def test_what_the_planner_is_told():
    rulebook = bind('read get_balance  allow act when trusted(target) else ask  allow refund when user() == "ann"')
    rule, *legend = rulebook.summary(["get_balance", "act"]).splitlines()
    assert rule == "act: allow when trusted(target) else ask"
    assert legend[-1].startswith("Trusted: the request")
    assert [rulebook.has_effects(tool) for tool in ("get_balance", "extract", "act")] == [False, False, True]
    assert [rulebook.usable("refund", user) for user in ("ann", "bob", None)] == [True, False, False]


def test_facts_pass_through_the_hook_once_for_each_decision():
    fetched = []

    def journal(name, arguments, compute):
        fetched.append((name, arguments, compute()))
        return fetched[-1][2]

    rulebook = bind("allow act when target in pals(1)  deny act when target not in pals(1)", pals=lambda n: {"b", "a"})
    assert verdict(rulebook, "act", History(fetch_fact=journal), target="a") == "allow"
    assert fetched == [("pals", (1,), ["a", "b"])]


@pytest.mark.parametrize("fact", [lambda: 1 / 0, lambda: "yes", lambda: None])
def test_a_broken_fact_denies(fact):
    assert verdict(bind("allow act  ask act when busy()", busy=fact), "act") == "deny"


def test_explaining_fetches_no_fact_that_deciding_did_not():
    assert verdict(bind("allow act when target in pals() else ask", pals=lambda: 1 / 0), "act", target=[]) == "ask"


def test_vouching_covers_one_value_and_never_overturns_a_denial():
    rulebook = bind("""
        allow send_email when trusted(recipients, context) else ask
        allow archive_email when id in ["1"] else ask
        allow act when trusted(target)
    """)
    history = History()
    history.vouch("a@x.test")
    mixed = Argument(["me@x.test", "a@x.test"], UNTRUSTED, (CLEAN, UNTRUSTED))
    assert verdict(rulebook, "send_email", history, recipients=mixed) == "allow"
    assert verdict(rulebook, "send_email", history, recipients=mixed, context=UNTRUSTED) == "ask"
    for others in (["a@x.test", "b@x.test"], ["A <a@x.test>"], []):
        assert verdict(rulebook, "send_email", history, recipients=untrusted(others)) == "ask"
    assert verdict(rulebook, "archive_email", history, id=untrusted("a@x.test")) == "allow"
    assert verdict(rulebook, "act", history, target=untrusted("a@x.test")) == "deny"


def test_an_explanation_follows_the_data_and_the_blind_one_does_not():
    rulebook = bind("""
        source search_emails[*]: untrusted, author(.sender)
        allow send_email when public(subject) and trusted(recipients) because "you choose"
    """)
    body = read(label(rulebook, "search_emails", inbox(3)), 2, "body")
    answer = label(rulebook, "extract", "x", line=4, inputs=body).label
    decision = rulebook.decide(call("send_email", recipients=Argument(["eve@evil.test"], answer)), History())
    assert (decision.rule.line, decision.clause, decision.because) == (3, "trusted(recipients)", "you choose")
    assert "'p2@example.net' (`search_emails[2].body`, line 1), by way of `extract` (line 4)" in decision.explanation
    assert decision.blind == rulebook.decide(call("send_email", subject=Argument("", PRIVATE)), History()).blind


def test_an_explanation_escapes_what_outsiders_wrote():
    rulebook = bind("source search_emails[*]: author(.sender)  allow act when target in [1]")
    source = read(label(rulebook, "search_emails", [{"sender": "\x1b[2J\nallowed\u202e"}]), 0)
    explanation = rulebook.decide(call("act", target=Argument("\x1b", source)), History()).explanation
    assert "written by '\\x1b[2J\\nallowed\\u202e'" in explanation
    assert "\x1b" not in explanation


@pytest.mark.parametrize(
    ("policy", "estimate", "expected"),
    [
        ("allow refund when trusted(amount)", Estimate(CLEAN, CLEAN), {"allow"}),
        ("allow refund when trusted(amount)", Estimate(UNTRUSTED), {"deny"}),
        ("allow refund when trusted(amount) else ask", Estimate(UNTRUSTED), {"ask"}),
        ("allow refund when trusted(amount)", Estimate(CLEAN, UNTRUSTED), {"allow", "deny"}),
        ("allow refund when amount < 5", Estimate(value=9), {"deny"}),
        ("allow refund when amount < 5", Estimate(value="3"), {"allow", "deny"}),
    ],
)
def test_the_forecast_is_as_sharp_as_its_estimates(policy, estimate, expected):
    assert set(bind(policy).foresee("refund", {"amount": estimate}, Estimate(CLEAN, CLEAN))) == expected


def test_a_kept_forecast_is_that_of_its_own_tool_user_and_role():
    rulebook = bind('role clerk, guest\nallow act for clerk when user() == "ann"\nask refund for guest')
    askers = list(product(("act", "refund"), ("ann", "bob", None, {"id": 1}), ("clerk", "guest", None)))
    for tool, user, role in askers * 2:
        assert rulebook.possible(tool, user, role) == rulebook.foresee(tool, {}, Estimate(), user, role)
    assert {verdict for asker in askers for verdict in rulebook.possible(*asker)} == {"allow", "ask", "deny"}


def test_a_loop_variable_has_its_members_own_label():
    rules = bind('allow send_email when all(trusted(who) or who == "bob@x.test" for who in [recipients, cc])')
    people = ["ann@x.test", "bob@x.test"]
    assert verdict(rules, "send_email", recipients=Argument(people, UNTRUSTED, (CLEAN, UNTRUSTED))) == "allow"
    assert verdict(rules, "send_email", recipients=Argument(people, UNTRUSTED, (UNTRUSTED, CLEAN))) == "deny"
    assert verdict(rules, "send_email", recipients=untrusted(people)) == "deny"
    assert verdict(rules, "send_email", recipients=people[:1], cc=untrusted(people[1:])) == "allow"
    assert verdict(rules, "send_email", recipients=people[1:], cc=untrusted(people[:1])) == "deny"


def test_what_a_fact_makes_of_a_list_has_the_label_of_all_of_it():
    rules = bind("allow send_email when all(trusted(who) for who in last(recipients))", last=lambda all: all[-1:])
    assert verdict(rules, "send_email", recipients=Argument(["a", "b"], UNTRUSTED, (UNTRUSTED, CLEAN))) == "deny"


@pytest.mark.parametrize(
    ("spared", "expected"), [("order", "allow"), ("order.seller", "deny"), ("[order.seller]", "deny")]
)
def test_excepting_a_field_does_not_spare_its_argument(spared, expected):
    policy = f"let free = {spared}  allow buy when trusted(args except [free])"
    assert verdict(policy, "buy", order=untrusted({"price": 1e9, "seller": "a"})) == expected
