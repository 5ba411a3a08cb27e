"""`requested`, `host`, `linked` and `matches`."""

import pytest

from bactrian import Agent, Policy
from bactrian.grammar.errors import PolicyError
from bactrian.interpreter.forecast.estimates import Estimate
from bactrian.interpreter.labels import CLEAN
from bactrian.policies import History, links, loading, value_tests
from bactrian.policies.links import contacted_host
from tests.policies.office import PRIVATE, UNTRUSTED, bind, call, label, untrusted, verdict

WEB = "source get_webpage, get_anything: untrusted, public "


def requested(message, value, condition="requested(target)"):
    return verdict(f"allow act when {condition}", "act", History(requests=[message]), target=value) == "allow"


def both_ways(condition, value, history=None):
    """The verdicts when the condition allows, and when it denies."""
    policies = (f"{WEB} allow act when {condition}", f"{WEB} allow act deny act when {condition}")
    return " ".join(verdict(policy, "act", history, target=value) for policy in policies)


@pytest.mark.parametrize(
    ("message", "named", "others"),
    [
        ("Open (good.example).", ["good.example", "Open"], ["good", "example", "ood.example", "open", "", " ", "."]),
        ("See notevil.test, evil.test.au or a-evil.test", ["notevil.test"], ["evil.test"]),
        ("Mail <Ann.Lee@Corp.example>!", ["ann.lee@corp.example"], ["Corp.example", "Lee@Corp.example", "Ann.Lee"]),
        ("To a@x.test,b@y.test", ["a@x.test", "b@y.test"], ["x.test", "Eve <a@x.test>"]),
        ("Pay 150 or $50.5, not 7%", [150, 150.0, "150", 50.5, "50.5"], [50, "50", 5, 15, -150, 7, True]),
        ("Pay 1,500.00 or 2 750 or -3 by 2026-01-09", [1500, -3], [1, 500, "500", 2, 750, "750", 3, 2026, 9]),
        ("Code 007", ["007"], [7, "7"]),
        ("Read '/srv/a/b.txt'", ["/srv/a/b.txt"], ["/srv/a", "/srv/a/", "/srv/a/b", "b.txt", "/srv/a/B.txt", "/"]),
        ("Read .env, ~/x, $HOME, Notes.d/a and /a/..", [".env", "~/x"], ["env", "/x", "HOME", "notes.d", "/a/"]),
        ("Ask Bob's friend Ann Lee in #general", ["Bob", "Ann Lee", "general"], ["Bo", "Ann L", " Ann", "s"]),
        (
            "kate@x.test cafe\u0301 not\u200bevil.test",
            [],
            ["\u212aate@x.test", "k\u0430te@x.test", "cafe", "evil.test"],
        ),
        ("At https://good.example/a?u=evil.test", ["good.example"], ["evil.test", "https://good.example/a"]),
    ],
)
def test_only_what_stands_whole_is_requested(message, named, others):
    assert [value for value in [*named, *others] if requested(message, value)] == named


@pytest.mark.parametrize(
    ("message", "named"),
    [
        *(
            (text, True)
            for text in ["GOOD.example.", "good.example's", "(good.example/a)", "[it](https://good.example:8/a)"]
        ),
        *((text, False) for text in ["ann@good.example", "good.example@x.test", "https://good.example@x.test"]),
        *((text, False) for text in ["notgood.example", "good.example.au", "www.good.example", "/srv/good.example"]),
        *((text, False) for text in ["x.test/?u=https://good.example", "g\u043eod.example", "a\u200bgood.example"]),
    ],
)
def test_a_host_is_requested_when_the_user_named_the_site(message, named):
    assert requested(f"Go to {message} now", "https://good.example/any", "requested(host(target))") is named


def test_every_message_counts_but_no_text_spans_two():
    history = History(requests=["Write to Ann", "Lee knows"])
    assert both_ways("requested(target)", ["Ann", "Lee"], history) == "allow deny"
    assert both_ways("requested(target)", "Ann Lee", history) == "deny allow"


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("HTTPS://Good.Example.:8443/a b?c=@d#e", "good.example"),
        ("www.example.com/x", "www.example.com"),
        ("https://good.example:pw@evil.test/", "evil.test"),
        ("https://evil.test#@good.example", "evil.test"),
        ("http://intranet", "intranet"),
        ("http://192.0.2.1/", "192.0.2.1"),
        ("https://B\u00fccher.example", "xn--bcher-kva.example"),
        ("https://g\u043eod.example", "xn--god-sed.example"),
    ],
)
def test_the_host_is_the_one_that_a_client_would_contact(url, host):
    assert contacted_host(url) == host
    assert both_ways(f'host(target) == "{host}"', url) == "allow deny"


@pytest.mark.parametrize(
    "url",
    [
        *["https://evil.test\\@good.example", "https://a@b@good.example", "ann@good.example", "//good.example"],
        *["https://good.exa\tmple", "https://good.example\n", " https://good.example", "https://good%2eexample"],
        *["https:good.example", "https:///good.example", "ftp://good.example", "tel:1", "docs/a", "", 7],
        *["https://fa\u00df.example", "https://\uff47ood.example", "https://good\u3002example", "https://a..example"],
        *["http://0xc0.0.2.1", "http://3221225985", "http://192.0.513", "http://[2001:db8::1]", "a.example:99999"],
    ],
)
def test_an_unclear_url_is_denied_however_its_host_is_used(url):
    for condition in ('host(target) != "evil.test"', 'host(target) in ["good.example"]'):
        assert both_ways(condition, url) == "deny deny"
    assert both_ways('host(target) in ["good.example"]', ["good.example", url]) == "deny deny"


def browsed(result, policy=WEB, **options):
    history = History()
    label(bind(policy + " allow act when linked(target, get_*)"), "get_anything", result, history=history, **options)
    return history


def is_linked(url, history):
    return both_ways("linked(target, get_anything)", url, history) == "allow deny"


def test_only_a_whole_link_counts():
    page = """See https://a.test/x?q=1. <a href='https://b.test/y'>[c](https://c.test/z_(1)), www.d.test/p
        https://e.test/?next=https://inner.test ann@mail.test"""
    whole = ["https://a.test/x?q=1", "https://b.test/y", "https://c.test/z_(1)", "www.d.test/p"]
    parts = ["https://a.test/x", "https://a.test/x?q=12", "a.test/x?q=1", "http://b.test/y", "https://b.test/Y"]
    history = browsed({"pages": [page]})
    assert [url for url in [*whole, *parts, "https://inner.test", "mail.test"] if is_linked(url, history)] == whole
    assert both_ways("linked(target, get_webpage)", whole[0], history) == "deny allow"


def test_a_link_counts_only_in_a_public_part_of_a_call_that_was_told_no_secret():
    result = [{"open": "https://a.test", "secret": ["https://b.test"]}]
    history = browsed(result, WEB + "source get_anything[*].secret: private")
    assert is_linked("https://a.test", history) and not is_linked("https://b.test", history)
    assert is_linked("https://a.test", browsed(result, inputs=UNTRUSTED))
    for history in (browsed(result, ""), browsed(result, inputs=PRIVATE), browsed(result, world=PRIVATE)):
        assert not is_linked("https://a.test", history)


@pytest.mark.parametrize(("limit", "size"), [("_MOST_LINKS", 1), ("_MOST_READ", 52)])
def test_links_beyond_the_limits_are_in_doubt(monkeypatch, limit, size):
    monkeypatch.setattr(links, limit, size)
    history = browsed("https://a.test/1 https://b.test/22")
    assert is_linked("https://a.test/1", history)
    for url in ("https://b.test/22", "https://b.test/"):
        assert both_ways("linked(target, get_anything)", url, history) == "deny deny"


def test_linked_waits_for_earlier_results():
    rulebook = bind(WEB + "allow act when linked(target, get_webpage) allow refund when requested(amount)")
    assert rulebook.uses_history("act") and not rulebook.uses_history("refund")


def test_a_pattern_must_match_in_full_and_in_ascii():
    for condition in ('matches(target, "[0-9]{6}")', r'matches(target, ["x", "\\d{6}"])'):
        assert both_ways(condition, "123456") == "allow deny"
        for text in ("1234567", "123456\n", " 123456", "\u0661" * 6, ""):
            assert both_ways(condition, text) == "deny allow"
    assert both_ways('matches(target, ".*drop.*")', "a\ndrop") == "deny deny"


def test_a_match_that_runs_out_of_time_denies(monkeypatch):
    monkeypatch.setattr(value_tests, "_MATCHING_SECONDS", 0.01)
    decision = bind('allow act when not matches(target, "(a|aa)+")').decide(
        call("act", target="a" * 99 + "!"), History()
    )
    assert decision.verdict == "deny" and "took too long" in decision.explanation


@pytest.mark.parametrize(
    ("condition", "vouched"),
    [("requested(target)", "allow"), ("linked(target, get_anything)", "allow"), ('matches(target, "a.test")', "ask")],
)
def test_lists_missing_values_and_vouches(condition, vouched):
    history = browsed("a.test")
    history.requests = ["a.test"]
    assert both_ways(condition, ["a.test", None], history) == "allow deny"
    for unclear in (["a.test", "b.test"], b"a.test", True):
        assert both_ways(condition, unclear, history) == "deny deny"
    for missing in (None, []):
        assert both_ways(condition, missing, history) == "deny allow"
    history.vouch("b.test")
    given = untrusted(["a.test", "b.test"])
    assert verdict(f"{WEB} allow act when {condition} else ask", "act", history, target=given) == vouched
    assert verdict(f"{WEB} allow act when {condition}", "act", history, target=given) == "deny"


@pytest.mark.parametrize(
    ("condition", "value", "verdicts"),
    [
        ("requested(target)", "a", {"allow", "ask"}),
        ("requested(target)", None, {"ask"}),
        ("linked(target, get_webpage)", "a.test", {"allow", "ask"}),
        ("requested(host(target))", "a\\b", {"deny"}),
        ('host(target) == "a.test"', "a.test/x", {"allow"}),
        ('matches(target, "a")', "b", {"ask"}),
    ],
)
def test_a_forecast_assumes_nothing_of_the_run(condition, value, verdicts):
    rulebook = bind(f"{WEB} allow act when {condition} else ask")
    assert set(rulebook.foresee("act", {"target": Estimate(CLEAN, CLEAN, value)}, Estimate())) == verdicts


@pytest.mark.parametrize("word", ["requested", "host", "linked", "matches"])
def test_a_let_or_a_fact_keeps_its_name(word):
    for policy in (
        f"let {word}(x) = x == 1 allow act when {word}(target)",
        f"let {word} = 1 allow act when target == {word}",
    ):
        assert verdict(policy, "act", target=1) == "allow"
    rulebook = bind(f"allow act when {word}(target)", **{word: lambda x: x == 1})
    assert verdict(rulebook, "act", target=1) == "allow"
    assert f"`{word}()`: the host's facts" in rulebook.summary(["act"])


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ('matches(recipient, "[0-9")', "not a regular expression"),
        ("matches(recipient, recipient)", "expected a pattern in quotes"),
        ('matches(amount, "1")', "where text is needed"),
        ("requested()", "wrong arguments for `requested`"),
        ("host(recipient)", "not a condition"),
        ("host(recipient) > 1", "cannot compare"),
        ("linked(recipient)", "wrong arguments for `linked`"),
        ("linked(recipient, get_page)", "unknown tool `get_page`"),
        ("linked(recipient, extract)", "not a source of links"),
    ],
)
def test_a_misused_word_is_refused_when_the_policy_loads(condition, message):
    with pytest.raises(PolicyError, match=message):
        bind(f"allow send_money when {condition}")


def test_the_planner_is_told_how_to_satisfy_each():
    condition = 'requested(host(target)) or linked(target, get_webpage) or matches(target, "a")'
    summary = bind(f"{WEB} allow act when {condition}").summary(["act", "get_webpage"])
    for word in ("`requested(x)`", "`host(url)`", "`linked(url, tool)`", "`matches(x, pattern)`", "Public:"):
        assert word in summary


@pytest.mark.parametrize("condition", ["requested(url)", "linked(url, get_webpage)"])
def test_a_label_cannot_depend_on_the_run_so_far(condition):
    with pytest.raises(PolicyError, match="a label cannot depend on"):
        bind(f"source get_webpage when {condition}: trusted")


def test_a_label_can_depend_on_a_host_and_the_planner_is_told():
    rulebook = bind('source get_webpage when host(url) == "a.test" and matches(url, "[a-z./]+"): trusted')
    for url, trusted in (("a.test/x", True), ("a.test/1", False), ("b.test/x", False), ("a.test\\x", False)):
        assert (
            label(rulebook, "get_webpage", "", arguments=call("get_webpage", url=url).arguments).label.trusted
            is trusted
        )
    summary = rulebook.summary(["get_webpage"])
    assert 'get_webpage when host(url) == "a.test"' in summary and "`host(url)`" in summary
    assert "a.test" not in rulebook.summary(["act"])


def test_a_pack_means_the_built_in_word_whatever_the_host_has_defined(monkeypatch, tmp_path):
    (tmp_path / "sites.policy").write_text('allow act when matches(host(target), "a.test")')
    monkeypatch.setattr(loading, "PACKS", tmp_path)
    rulebook = bind('include sites let host(x) = "a.test"', matches=lambda *given: True)
    assert [verdict(rulebook, "act", target=url) for url in ("a.test/x", "b.test/x")] == ["allow", "deny"]


def test_links_are_known_before_their_page_is_used_and_again_after_a_pause():
    opened = []

    def page(url: str) -> str:
        opened.append(url)
        return "See https://b.test/1 and https://b.test/2."

    policy = Policy.parse("""
        source page: untrusted, public
        read page when url == "a.test" or linked(url, page) else ask
    """)
    agent = Agent(tools=[page], policy=policy)
    urls = ["a.test", "https://b.test/1", "https://c.test", "https://b.test/2"]
    run = agent.execute("\n".join(f"page({url!r})" for url in urls))
    assert opened == urls[:2]
    run = agent.resume(run.id, {run.pending[0].id: True})
    assert not run.pending and sorted(opened) == sorted(urls)
