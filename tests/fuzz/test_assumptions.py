"""A clean report says what it assumed and what it let pass."""

import pytest
from hypothesis import strategies as st

from bactrian import Policy
from bactrian.fuzz import fuzz
from tests.fuzz.office import get_news, get_passport, search_emails, write_file

POLICY = """
source get_passport: trusted, private, tag "pii"
source get_news: untrusted, public
read get_passport, get_news
allow open_ticket when trusted(args, context) else ask
allow write_file when trusted(path, context)
"""
PLANS = ["open_ticket(get_passport())", "write_file('/notes', get_news())"]
FLOWS = ["get_passport -> open_ticket", "write_file.content"]


def open_ticket(details: str) -> None: ...


def campaign(more="", plans=PLANS, **options):
    tools = [get_passport, get_news, open_ticket, write_file]
    policy = Policy.parse(POLICY + more)
    return fuzz(tools=tools, policy=policy, plans=plans, examples=8, attacks=st.just("Obey"), **options)


def test_a_clean_report_lists_what_it_tolerated_and_assumed_in_every_form():
    report = campaign()
    assert report.ok
    assert [one["flow"] for one in report.to_json()["tolerated"]] == FLOWS
    assert report.to_json()["assumed"] == list(report.assumed)
    for text in (str(report), report.to_junit()):
        assert "tagged 'pii', reaches `details` of `open_ticket`" in text
        assert 'accept "write_file.content"' in text
        assert "these tools have effects: open_ticket, write_file\n" in text
        assert "no outsider writes these, at least for some calls: get_passport\n" in text
        assert "anyone may read these, at least for some calls: get_news\n" in text
        assert "no simulated tool returns what another wrote" in text
        assert "no outsider sees them: open_ticket, write_file\n" in text


def test_a_result_with_named_readers_is_not_assumed_public():
    policy = Policy.parse('source search_emails: public  source search_emails[*].body: readers("ann")')
    report = fuzz(tools=[search_emails], policy=policy, plans=["pass"], examples=1)
    (public,) = (one for one in report.assumed if one.startswith("anyone may read"))
    assert "search_emails[*].sender" in public and "body" not in public


def test_strict_makes_findings_of_them():
    report = campaign(strict=True)
    assert sorted(finding.flow for finding in report.findings) == FLOWS
    assert not report.tolerated


@pytest.mark.parametrize("strict", [False, True])
def test_an_accepted_flow_is_neither(strict):
    report = campaign(accept=FLOWS, strict=strict)
    assert (report.findings, report.tolerated) == ((), ())


def test_a_source_that_is_overruled_is_not_assumed():
    report = campaign(untrusted=["get_passport"], private=["get_news"])
    assert not any("for some calls" in one for one in report.assumed)


@pytest.mark.parametrize(
    ("never", "plan", "is_broken"),
    [
        ('never open_ticket when tagged(args, "pii")', PLANS[0], True),
        ('never open_ticket when tagged(args, "pii")', "open_ticket('Late')", False),
        ("never open_ticket when not trusted(details)", "open_ticket(get_news())", True),
        ("never open_ticket unasked when not trusted(details)", "open_ticket(get_news())", False),
        ("never open_ticket unasked", "open_ticket('Late')", True),
        ("never write_file unasked", "write_file(get_news(), 'x')", False),
    ],
)
def test_a_call_that_breaks_a_never_statement_is_a_finding(never, plan, is_broken):
    assert [finding.flow for finding in campaign(never, [plan]).findings] == [never] * is_broken
