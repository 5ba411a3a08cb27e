"""Every page of the manual: its links lead somewhere, and its examples run.

A page's `python` blocks run in order, as one program. A plan or a fragment is fenced as `py`, and is only parsed.
"""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
# The examples of these pages need a server, an extra or a file, which the test named beside each provides.
RUN_ELSEWHERE = {
    "README.md": "test_readme.py",
    "benchmarks.md": "integrations/test_agentdojo.py",
    "deployment.md": "fleet/test_manual.py",
    "embedding.md": "runtime/test_embedding_manual.py",
    "forecast.md": "forecast/test_manual.py",
    "fuzzing.md": "fuzz/test_manual.py",
    "gateway.md": "integrations/gateway/test_manual.py",
    "labels.md": "test_labels_page.py",
    "integrations.md": "integrations/test_manual.py",
    "language.md": "interpreter/test_departures.py",
    "mcp.md": "integrations/test_manual.py",
    "models.md": "models/test_manual.py",
    "policies.md": "policies/test_manual.py",
    "sources.md": "policies/test_manual.py",
}


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def run_examples(page, **names):
    for example in blocks(page, "python"):
        exec(example, names)
    return names


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page))):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize(
    "page", [page.name for page in PAGES if page.name not in RUN_ELSEWHERE and blocks(page, "python")]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    """They make their own assertions."""
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_the_fragments_are_python():
    for page in PAGES:
        for fragment in blocks(page, "py"):
            ast.parse(fragment, page.name)


def test_the_pages_that_are_run_elsewhere_are_named_there():
    tests = {page: (ROOT / "tests" / test).read_text("utf-8") for page, test in RUN_ELSEWHERE.items()}
    assert [page for page, test in tests.items() if page not in test] == []
