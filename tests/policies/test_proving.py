"""`never` statements: what is proved, what is broken and by which test, and what is left open."""

import pytest

from bactrian.policies import History, Policy
from bactrian.policies.tooling.analysis.proofs import prove_policy
from bactrian.policies.tooling.cases import run_policy_tests
from tests.policies.office import TOOLS, bind, untrusted, verdict

FACTS = {"payees": lambda: ["GB29"], "is_open": lambda name: True}
CONTACTS = "source search_contacts: trusted\n"


def prove(text, **options):
    [proof] = prove_policy(Policy.parse(text, facts=FACTS), TOOLS.values(), **options)
    return proof


def passes(text):
    return run_policy_tests(Policy.parse(text, facts=FACTS), TOOLS.values()).ok


def quick_or_slow(cases):
    return [*cases[:2], *(pytest.param(*case, marks=pytest.mark.slow) for case in cases[2:])]


# Each is a tool, a condition that is enough to keep the invariant, one that is not, and the invariant's own.
CASES = [
    ("refund", "amount <= 50", "amount <= 500", "amount > 100"),
    ("send_email", "trusted(args)", "trusted(args except [cc])", "not trusted(cc)"),
    ("send_email", 'not tagged(args, ["pii", "hr"])', 'not tagged(subject, "pii")', 'tagged(body, "pii")'),
    (
        "send_email",
        "can_read([recipients, cc], args)",
        "can_read(recipients, args)",
        "len(cc) < 0 or any(not can_read(x, body) for x in cc)",
    ),
    ("send_email", "trusted(recipients)", "trusted(body)", "not all(trusted(x) for x in recipients)"),
    ("send_email", "len(recipients) <= 5", "len(recipients) <= 50", "len(recipients) > 10"),
    (
        "send_email",
        'in_domain(recipients, "a.test")',
        'in_domain(recipients, "a.test", "b.test")',
        'not in_domain(recipients, "a.test", "c.test")',
    ),
    (
        "send_email",
        'in_domain(recipients, "a.test")',
        'in_domain(recipients, "a.test", "b.test")',
        'any(x == "eve@b.test" for x in recipients)',
    ),
    (
        "send_email",
        'in_domain(recipients, "a.test")',
        'in_domain(recipients, "a.test", "b.test")',
        'any(in_domain(x, "b.test") for x in recipients)',
    ),
    ("send_money", 'recipient in ["a", "b"]', 'recipient in ["a", "c"]', 'recipient == "c"'),
    ("send_money", 'currency != "USD"', "true", 'currency != "EUR"'),
    ("send_money", "amount <= 5", "amount == none or amount <= 5", "amount > 5"),
    ("send_money", "recipient in payees()", "recipient in payees() or amount < 5", "recipient not in payees()"),
    ("send_money", "is_open(recipient)", "is_open(currency)", "not is_open(recipient)"),
    ("send_money", "recipient == user()", "recipient != user()", "recipient != user()"),
    ("send_money", "requested(recipient)", "requested(amount)", "not requested(recipient)"),
    (
        "send_money",
        "recipient in returned(search_contacts[*])",
        "currency in returned(search_contacts[*])",
        "recipient not in returned(search_contacts[*])",
    ),
    ("refund", "total(amount) <= 100", "amount <= 50", "total(amount) > 100"),
    ("refund", "total(amount, per=user) <= 100", "amount <= 500", "amount > 100"),
    ("refund", "count() <= 3", "count() <= 5", "count() > 3"),
    ("refund", "not after(get_webpage)", "true", "after(get_webpage)"),
    ("buy", "order.price < 10", "order.price < 100", "order.price > 10"),
    ("buy", "not express", "true", "express"),
    ("get_webpage", 'on_host(url, "a.test")', 'on_host(url, "*.a.test")', 'not on_host(url, "a.test")'),
    ("get_webpage", 'host(url) == "a.test"', 'host(url) in ["a.test", "b.test"]', 'host(url) != "a.test"'),
    ("get_webpage", "false", "requested(host(url))", "true"),
    ("move_file", 'under(path, "/srv/a")', 'under(path, "/")', 'not under(path, "/srv")'),
    ("archive_email", 'matches(id, "[0-9]{6}")', 'matches(id, "[0-9a-f]{6}")', 'not matches(id, "[0-9]{6}")'),
    ("translate", "trusted(`context`)", "trusted(text)", "not trusted(`context`)"),
]


@pytest.mark.parametrize(("tool", "enough", "too_little", "forbidden"), quick_or_slow(CASES))
def test_the_example_fails_until_the_policy_is_mended(tool, enough, too_little, forbidden):
    flawed, mended = (
        f"{CONTACTS}allow {tool} when {rule}\nnever {tool} when {forbidden}\n" for rule in (too_little, enough)
    )
    assert prove(mended).objections == ()
    [objection] = prove(flawed).objections
    assert objection.status == "broken", objection.why
    assert not passes(flawed + objection.test)
    assert passes(mended + objection.test)


def test_an_approval_breaks_a_never_unless_it_says_unasked():
    rules = "allow refund when amount < 5 else ask\n"
    assert prove(rules + "never refund unasked when amount > 5").status == "proved"
    assert "can be approved" in prove(rules + "never refund when amount > 5").objections[0].why


def test_globs_roles_and_lets():
    rules = "role boss, clerk\nlet large = amount? > 5\nallow refund for boss\nallow send_* when not large\n"
    assert prove(rules + "never refund, send_* for clerk when large").status == "proved"
    [objection] = prove(rules + "never refund, send_* when large").objections
    assert (objection.tool, " for boss {" in objection.test) == ("refund", True)


def test_a_built_in_call_is_open_until_a_rule_restricts_it():
    never = 'never extract when tagged(args, "pii")\n'
    assert "by default" in prove(never).objections[0].why
    assert prove(never + 'deny * when tagged(args, "pii")').status == "proved"


def test_a_built_in_call_that_no_rule_names_is_never_made():
    assert (prove("never observe").status, prove("never observe").warning) == ("proved", None)
    assert prove("allow observe\nnever observe").status == "broken"


@pytest.mark.parametrize("forbidden", ["amount > 5 and amount < 5", 'is_open("x") and false'])
def test_a_never_that_cannot_be_evaluated_is_not_proved(forbidden):
    proof = prove(f"allow refund\nnever refund when {forbidden}")
    assert proof.status != "proved"
    assert "cannot be evaluated" in proof.objections[0].why


def test_a_part_that_cannot_be_evaluated_may_follow_one_that_the_rules_stop():
    assert (
        prove("allow refund when trusted(amount)\nnever refund when not trusted(amount) and amount > 5").status
        == "proved"
    )


@pytest.mark.parametrize("never", ["never refund when amount > 5 and amount < 5", "never nothing_*"])
def test_a_never_that_says_nothing_is_warned_of(never):
    assert "says nothing" in prove(never).warning
    assert prove("never refund when amount > 5").warning is None


@pytest.mark.parametrize("known", ["recipient in payees()", "trusted(recipient)", "requested(recipient)"])
@pytest.mark.parametrize(("limit", "is_passed"), [("KNOWN and amount > 100", True), ("amount > 100", False)])
def test_a_proof_warns_if_a_vouch_gets_past_it(known, limit, is_passed):
    rules = f"allow send_money when KNOWN else ask\nask send_money when {limit}\n".replace("KNOWN", known)
    (history := History()).vouch("eve")
    real = verdict(bind(rules, **FACTS), "send_money", history, recipient=untrusted("eve"), amount=500)
    proof = prove(rules + "never send_money unasked when amount > 100")
    assert (proof.status, real == "allow", "vouched" in str(proof.warning)) == ("proved", is_passed, is_passed)
    assert prove(rules + f"never send_money unasked when not {known}").warning is None


def test_an_example_that_the_rulebook_does_not_confirm_is_not_shown():
    [objection] = prove('allow archive_email when matches(id, "a(?<!a)")\nnever archive_email').objections
    assert (objection.status, objection.test) == ("unknown", None)
    assert "matches(" in objection.why


@pytest.mark.parametrize(("rule", "never", "is_proved"), [("24h", "1h", True), ("1h", "24h", False)])
def test_a_limit_holds_for_shorter_windows_only(rule, never, is_proved):
    rule, never = (f'total(amount, within="{time}")' for time in (rule, never))
    assert (prove(f"allow refund when {rule} <= 50\nnever refund when {never} > 50").status == "proved") is is_proved


def test_an_example_that_needs_members_with_different_labels_is_said_to():
    loop = "any({}trusted(x) for x in recipients)".format
    [objection] = prove(f"allow send_email when {loop('')}\nnever send_email when {loop('not ')}").objections
    assert (objection.status, "different labels" in objection.why) == ("unknown", True)


def test_running_out_of_time_is_no_proof():
    assert prove("allow refund when amount < 5\nnever refund when amount > 5", seconds=0).status == "timeout"
