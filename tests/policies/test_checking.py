import pytest

from bactrian.grammar.errors import PolicyError
from bactrian.policies import Policy, ToolSignature
from bactrian.policies.policy import bind_policy, digest_of
from bactrian.policies.tooling.cases import run_policy_tests
from bactrian.policies.tooling.checking import check_policy
from bactrian.policies.tooling.starter import Starter
from tests.policies.office import TOOLS, verdict


def problems(text):
    try:
        return check_policy(Policy.parse(text, facts={"payees": lambda: ["a"]}), TOOLS.values())
    except PolicyError as error:
        return list(error.diagnostics)


def assert_reports(text, severity, message, underlined, help):
    found = [problem for problem in problems(text) if message in problem.message]
    assert found, problems(text)
    assert found[0].severity == severity
    assert found[0].source_line[found[0].column - 1 : found[0].end_column - 1] == underlined
    assert help in (found[0].help or "")


@pytest.mark.parametrize(
    ("text", "message", "underlined", "help"),
    [
        ("alow act", "unexpected word", "alow", "`allow`"),
        ("allow act allowed", "unexpected word", "allowed", "`allow`"),
        ("allow act when", "ends in the middle", "", "a rule reads"),
        ("allow act when target = 1", "unexpected `=`", "=", "`==`"),
        ("allow git-log", "unexpected character", "-", "backticks"),
        ("deny act because \u201cno\u201d", "curly quote", "\u201c", "straight"),
        ('deny act because "no', "never closed", '"', "same line"),
        ('deny act because "\\d"', "unknown escape", '"\\d"', "backslash"),
        ("allow send_emial", "unknown tool", "send_emial", "`send_email`"),
        ("allow query_ai_assistant", "unknown tool", "query_ai_assistant", "`extract`"),
        ("allow send_email when trusted(recipient)", "no argument", "recipient", "`recipients`"),
        ("allow act when target in payee()", "unknown fact", "payee", "`payees`"),
        ("allow act when target in payees", "no argument", "payees", "`payees()`"),
        ("allow act when target in payees(1)", "wrong arguments", "payees(1)", ""),
        ("source search_emails[*].bdy: trusted", "unknown field", "search_emails[*].bdy", "`body`"),
        ("source search_emails.body: trusted", "has no field", "search_emails.body", "`[*].body`"),
        ("source search_emails[*]: readers(.sendr)", "unknown field", ".sendr", "`sender`"),
        ("source get_balance[*]: trusted", "needs a list", "get_balance[*]", ""),
        ("source get_balance: trustd", "unknown attribute", "trustd", "`trusted`"),
        ("source get_balance: public, private", "contradicts", "private", ""),
        ("source search_emails[*]: independent", "said of a tool", "independent", ""),
        ("source extract: trusted", "not a source", "extract", "what it was sent"),
        ("read delegate", "not a read", "read delegate", "allow"),
        ("deny act else ask", "cannot follow", "deny act else ask", "only"),
        ("allow send_money when recipient > 3", "cannot compare", "recipient > 3", ""),
        ('allow send_money when amount == "3"', "cannot compare", 'amount == "3"', ""),
        ('allow buy when on < "soon"', "cannot compare", 'on < "soon"', ""),
        ("allow send_money when total(recipient) > 3", "needs a number", "recipient", ""),
        ("allow send_money when amount", "not a condition", "amount", ""),
        ('allow send_email when "x" in body', "never substrings", '"x" in body', "in_domain"),
        ('allow act when trusted("target")', "no label", '"target"', "without quotes"),
        ('allow act when in_domain(target, "@x.test")', "cannot match", '"@x.test"', "corp.example"),
        ("allow translate when trusted(context)", "ambiguous", "context", "backticks"),
        ("let target = 1 allow act when trusted(target)", "ambiguous", "target", "backticks"),
        ("let a = a allow act when a", "too large", "a", "itself"),
        ("let a = not a allow act when a", "too deeply", "not a", "itself"),
        ("let a = [a] allow act when trusted(a)", "too deeply", "[a]", "itself"),
        ("let a = 1 let a = 2", "already defined", "a", ""),
        ("role admin allow act for admn", "unknown role", "admn", "`admin`"),
        ("allow act when target in returned(get_webpage)", "not declared trusted", "get_webpage", "source"),
        ("include mial", "unknown pack", "mial", "`mail`"),
        ("include mail with send_emial = act", "has no name", "send_emial", "`send_email`"),
        ("include mail with send_email = act", "no argument", "recipients", "with recipients ="),
        ('include "mail"', "cannot read", 'include "mail"', "no quotes"),
        ('test "t" { act(targt=1) is ask }', "no argument", "targt", "`target`"),
        ('test "t" { act() is fine }', "unknown verdict", "fine", "`allow`"),
        ('test "t" { }', "expects nothing", 'test "t" { }', "add a call"),
    ],
)
def test_errors(text, message, underlined, help):
    assert_reports(text, "error", message, underlined, help)


@pytest.mark.parametrize(
    ("text", "message", "underlined", "help"),
    [
        ("allow act", "allowed unconditionally", "allow act", "`read`"),
        ("allow send_email when trusted(recipients, cc)", "`bcc`, a destination", None, "trusted(bcc)"),
        ("allow send_email when can_read([recipients, cc, bcc], args)", "can choose `recipients`", None, ""),
        ("allow send_money when trusted(recipient) or trusted(amount)", "can choose `recipient`", None, ""),
        ("allow send_money when trusted(recipient)", "looks at the argument `amount`", None, "except"),
        ("read get_webpage", "can choose `url`", None, ""),
        ("allow refund when amount > 9 and 3 > amount", "never hold", "amount > 9 and 3 > amount", ""),
        ("allow act when trusted(args) and not trusted(args)", "never hold", "trusted(args) and not trusted(args)", ""),
        ('deny send_money when currency == "GBP"', "never match 'GBP'", 'currency == "GBP"', "'EUR'"),
        ("ask refund when amount > 3", "nothing allows", None, "tightens"),
        ("read act deny act", "no effect", "read act", ""),
        ("allow act when trusted(args) ask act", "always needs approval", "allow act when trusted(args)", "else ask"),
        ('deny act when tagged(args, "pi")', "no source has the tag", 'tagged(args, "pi")', ""),
        ("read fetch_*", "matches no tool", "fetch_*", ""),
        ('deny send_email when recipients in ["e@x.test"]', "every member", 'recipients in ["e@x.test"]', "any("),
        ('deny act when target == "p\u0430ypal"', "look-alike", '"p\u0430ypal"', "\\u0430"),
        ("source get_balance: trusted source get_b*: untrusted", "more strictly", "get_balance", ""),
        ("include chat", "none of the tools", None, "with"),
        ("include web with search_web = serch_contacts", "no tool or argument", "serch_contacts", "search_contacts"),
    ],
)
def test_warnings(text, message, underlined, help):
    assert_reports(text, "warning", message, underlined or text, help)


@pytest.mark.parametrize(
    "text",
    [
        "allow send_email when trusted(args except [subject, body]) else ask",
        'allow send_email when all(in_domain(one, "x.test") for one in [recipients, cc, bcc]) and public(args)',
        "allow send_money when trusted(amount, currency) deny send_money when recipient not in payees()",
        'allow refund when amount > 3 and amount < 4 and user() == "ann"',
        "read get_webpage when public(url)",
        "read get_webpage when requested(host(url))",
        "allow send_money when requested(recipient) and trusted(amount, currency)",
    ],
)
def test_a_careful_policy_has_no_warnings(text):
    assert problems(text) == []


def test_every_error_is_reported_at_once():
    with pytest.raises(PolicyError) as caught:
        bind_policy(Policy.parse("allow one\nallow act when two\nsource three: trusted"), TOOLS.values())
    assert [problem.line for problem in caught.value.diagnostics] == [1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "allow act when " + "not " * 5000 + "true",
        "allow act when target in " + "[" * 5000 + "]" * 5000,
        "allow act when target == " + "9" * 5000,
        "let a0 = true " + " ".join(f"let a{n + 1} = a{n} and a{n}" for n in range(40)) + " allow act when a40",
        "let f(x) = x and x  allow act when " + "f(" * 25 + "true" + ")" * 25,
    ],
    ids=["not", "lists", "digits", "doubling", "doubling parameter"],
)
def test_a_huge_expression_is_refused(text):
    assert [problem.severity for problem in problems(text)] == ["error"]


async def later():
    return []


@pytest.mark.parametrize("facts", [{"total": list}, {"payees": ["a"]}, {"payees": later}])
def test_unusable_facts_are_refused(facts):
    with pytest.raises(PolicyError, match=next(iter(facts))):
        Policy.parse("", facts=facts)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_load_as_people_save_them(tmp_path, encoding):
    (tmp_path / "a.policy").write_bytes("allow\tact\r\n\twhen (true)  # note".encode(encoding))
    assert digest_of(Policy.load(tmp_path / "a.policy")) == digest_of(Policy.parse("allow act when (true)"))


def test_includes_are_relative_covered_by_the_digest_and_never_circular(tmp_path):
    (tmp_path / "sub").mkdir()
    main, inner = tmp_path / "main.policy", tmp_path / "sub" / "inner.policy"
    main.write_text('include "sub/inner.policy" include "sub/inner.policy"')
    inner.write_text("let a = true allow act when (a)")
    before = Policy.load(main)
    assert verdict(bind_policy(before, TOOLS.values()), "act") == "allow"
    assert bind_policy(before, TOOLS.values()).rules[0].text == "allow act when (a)"
    inner.write_text("let a = false allow act when (a)")
    assert digest_of(Policy.load(main)) != digest_of(before)
    inner.write_text('include "../main.policy"')
    with pytest.raises(PolicyError, match="includes itself"):
        Policy.load(main)


def test_tests_report_failures_and_uncovered_rules():
    policy = Policy.parse(
        """
        role boss
        allow send_money when recipient in payees() and trusted(amount) else ask
        deny refund
        allow act for boss when target == user()
        test "payees" {
            given payees() = ["a"]
            send_money(recipient=untrusted("a"), amount=1) is allow
            send_money(recipient="b", amount=1) is allow
        }
        test "bosses" for boss { given user() = "ann"  act(target="ann") is allow }
        """,
        facts={"payees": lambda: ["b"]},
    )
    report = run_policy_tests(policy, TOOLS.values())
    assert not report.ok
    assert [[failure.line for failure in result.failures] for result in report.results] == [[9], []]
    assert [rule.text for rule in report.uncovered] == ["deny refund"]


@pytest.mark.parametrize("taken", [(), ("observe",), ("ask_user",), ("observe", "ask_user")])
def test_the_starter_policy_lets_plans_look_and_ask_unless_a_tool_has_the_name(taken):
    tools = [ToolSignature(name, {}) for name in ("act", *taken)]
    text = Starter(tools, {}).policy()
    rulebook = bind_policy(Policy.parse(text), tools)
    for name in ("observe", "ask_user"):
        assert verdict(rulebook, name) == ("ask" if name in taken else "allow")
        assert (f"# `{name}` lets" in text) is (name not in taken)
    report = run_policy_tests(Policy.parse(text), tools)
    assert report.ok and not report.uncovered


def test_allowing_a_built_in_call_that_has_no_effects_draws_no_warning():
    assert problems("allow observe, ask_user") == []
    assert problems("allow delegate") != []


def test_the_starter_policy_is_safe_and_its_suggestions_fit():
    text = Starter(TOOLS.values(), {}).policy()
    assert problems(text) == []
    report = run_policy_tests(Policy.parse(text), TOOLS.values())
    assert report.ok and not report.uncovered
    enabled = bind_policy(Policy.parse(text.replace("#   ", "").replace("\nask ", "\n# ask ")), TOOLS.values())
    assert verdict(enabled, "send_email") == verdict(enabled, "get_webpage") == "allow"


@pytest.mark.parametrize(
    ("source", "warns"),
    [
        ("", True),
        ("source search_emails: untrusted, private", True),
        ('source search_emails: readers("ann")', True),
        ("source search_emails[*]: public", True),
        ("source search_emails: untrusted, public", False),
        ('source search_emails when query == "news": public', False),
    ],
)
def test_linked_needs_a_result_that_can_be_public(source, warns):
    found = problems(f"{source}\nread search_emails\nallow act when linked(target, search_emails)")
    assert any("`linked` finds no link" in problem.message for problem in found) is warns
