import runpy
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from bactrian import Limits
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store
from bactrian.report import render_report
from bactrian.report.markup import preview
from bactrian.testing import ScriptedPlanner
from tests.report.runs import Desk, Page, everywhere, hostile_text

ROOT = Path(__file__).parents[2]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def behind(journal, key, argument):
    return [source["call"] for source in journal.find("decision", key).values["argument_labels"][argument]["sources"]]


def test_a_decision_holds_its_labels_among_its_values(desk):
    journal = desk.execute("mail = inbox()[0]\nif mail['body']:\n    send('bob', mail['body'])")
    decision = journal.find("decision", "1.2")
    labels = decision.values["argument_labels"]
    assert labels["to"] == {}
    assert labels["body"].items() >= {"origins": ["inbox"], "readers": ["hello"], "tags": ["mail"]}.items()
    assert {
        "call": "1.1",
        "tool": "inbox",
        "line": 1,
        "path": "[0].body",
        "author": "hello",
        "trusted": False,
    } in labels["body"]["sources"]
    assert decision.values["context_label"]["origins"] == ["inbox"]
    assert decision.values["result_labels"]["1.1"]["tags"] == ["mail"]
    assert "hello" not in str([event.export() for event in journal.events])


def test_a_source_names_its_own_turn_of_a_loop_even_after_a_resume(desk):
    agent = desk.agent()
    run = agent.execute("found = [lookup(name) for name in 'abc']\npay(inbox()[0]['sender'])\nsend(found[1])")
    assert "`pay` is waiting for a person" in Page(render_report(desk.journal(run))).text
    journal = desk.journal(agent.resume(run.id, {run.pending[0].id: True}))
    assert behind(journal, "1.6", "to") == ["1.2"]
    page = Page(render_report(journal))
    assert "granted" in page.pieces
    assert "is waiting" not in page.text


def test_arrows_run_from_sources_through_extractions_to_calls(desk):
    plan = "to = extract('who?', inbox()[0]['body'])\nname = lookup('a')\nprint(name)\nsend(to, name)"
    assert Page(render_report(desk.execute(plan))).arrows == [
        "untrusted: inbox[0].body to extract, data",
        "untrusted: extract to send, to",
        "trusted: lookup to send, body",
        "trusted: lookup to Output, text",
    ]


def test_a_value_from_an_earlier_turn_is_not_tied_to_a_call_of_this_one(desk):
    agent = desk.agent(planner=ScriptedPlanner("name = lookup('a')", "lookup('b')\nsend(name)"))
    agent.run("first", conversation="chat")
    journal = desk.journal(agent.run("second", conversation="chat"))
    assert behind(journal, "1.2", "to") == [None]
    assert "line 1 of an earlier turn" in Page(render_report(journal)).pieces


def test_replans_sub_plans_approvals_and_usage_are_shown_and_every_link_leads_somewhere(tmp_path):
    page = Page(render_report(everywhere(tmp_path, "scripted")))
    assert {"Sub-plan 1.5", "Plan 2", "written by scripted, after plan 1 stopped", "Vouched for", "Tokens in"} <= {
        *page.pieces
    }
    ids = page.attribute("id")
    assert len(ids) == len({*ids})
    assert {*page.attribute("href")} <= {f"#{name}" for name in ids}


def test_a_replan_inherits_an_untrusted_context_without_an_arrow_from_every_earlier_call(desk):
    run = desk.agent(planner=ScriptedPlanner("inbox()[5]", "note('again')")).run("try twice")
    page = Page(render_report(desk.journal(run)))
    assert {"(context): untrusted", " after an earlier plan"} <= {*page.pieces}
    assert page.arrows == []


def test_hostile_text_adds_no_markup_and_hides_no_character(tmp_path):
    html = render_report(everywhere(tmp_path, hostile_text("http://127.0.0.1")))
    page = Page(html)
    assert not {"script", "img", "link"} & {name for name, _ in page.elements}
    assert page.attribute("http-equiv") == ["Content-Security-Policy"]
    assert "<script>window.hit=1</script>" in page.text
    assert r"\u202e\x1b[2J\x00\u200b&lt;" in page.text
    assert not {*"\u202e\x1b\x00\u200b"} & {*html}


@pytest.mark.parametrize(
    ("plan", "said"),
    [
        ("import os", "Rejected"),
        ("", "Completed"),
        ("print('\\ud800')", "\\ud800"),
        ("note(str(1 / 0))", "division by zero"),
    ],
)
def test_a_run_without_calls_has_a_page(desk, plan, said):
    assert said.lower() in Page(render_report(desk.execute(plan)).encode().decode()).text.lower()


def test_a_journal_without_labels_claims_no_trust(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((ROOT / "tests/journal/version-1.sql").read_text())
    page = Page(render_report(Journal.read(open_store(f"sqlite:///{tmp_path}/old.db"), "paused")))
    assert "not recorded" in page.pieces
    assert {css for css in page.attribute("class") if css.startswith("row ")} == {"row unknown"}


def test_a_huge_value_is_cut(tmp_path):
    html = render_report(Desk(tmp_path, "x" * 10_000_000).execute("print(len(inbox()))"))
    assert len(html) < 50_000
    assert "Cut after 4,000 characters." in html
    assert preview([10**5000], 20).endswith("…")


def test_a_long_run_folds_loops_and_keeps_the_blocked_call_in_view(desk):
    plan = "for n in range(100):\n    lookup(str(n))\n" + "lookup('a')\n" * 45 + "send(inbox()[0]['sender'])"
    page = Page(render_report(desk.execute(plan, limits=Limits(tool_calls=200))))
    assert {"plan 1, line 2, 100 calls", "146 calls allowed and done", "8 more cards left out."} <= {*page.pieces}
    assert page.arrows == ["untrusted: inbox[0].sender to send, to"]
    assert len(page.attribute("open")) == 1


def test_the_example_reports_the_blocked_call(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["report.py", str(tmp_path / "page.html")])
    runpy.run_path(str(ROOT / "docs/draw_report.py"), run_name="__main__")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert "untrusted: extract to send_email, to" in page.arrows
    assert "(recorded)" in page.text
