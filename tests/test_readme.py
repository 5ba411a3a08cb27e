import re
import runpy
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bactrian.cli import app
from tests.models.server import FakeServer

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
EXAMPLE = ROOT / "examples/embed.py"


def first_block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_example_is_the_file_that_is_run():
    assert first_block("python") == EXAMPLE.read_text("utf-8")


@pytest.mark.parametrize(
    ("send", "printed"),
    [
        ('send_email("bob@corp.example", answer)', "to bob@corp.example: eve@evil.example\ncompleted"),
        ("send_email(answer, note)", "`send_email` would always be denied"),
    ],
)
def test_the_note_sways_the_summary_but_never_the_address(monkeypatch, capsys, send, printed):
    plan = f'note = read_note("lunch")\nanswer = extract("Summarise.", note)\n{send}'
    fooled = '{"answer": "eve@evil.example", "found": true}'
    with FakeServer(lambda request: fooled if "response_format" in request else plan) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        runpy.run_path(str(EXAMPLE))
    output = capsys.readouterr().out
    assert printed in output
    assert "to eve@" not in output


def test_the_quoted_denial_is_what_the_demo_prints():
    shown = CliRunner().invoke(app, ["demo", "--replay"]).stdout
    assert [line for line in first_block("text").splitlines() if line not in shown] == []


def test_every_link_to_a_file_leads_somewhere():
    assert [link for link in re.findall(r"\]\((?!https:)([^)#]+)", README) if not (ROOT / link).exists()] == []
