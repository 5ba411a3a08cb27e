"""The examples in docs/policies.md, docs/conditions.md and docs/sources.md."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bactrian.policies import Policy, ToolSignature
from bactrian.policies.tooling.cases import run_policy_tests
from bactrian.policies.tooling.checking import check_policy

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("policies.md", "conditions.md"))
SOURCES = (DOCS / "sources.md").read_text(encoding="utf-8")


def blocks(language, text=MANUAL):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("example", blocks("policy"), ids=lambda text: re.search('test "(.*?)"', text)[1])
def test_an_example_passes_its_tests_without_warnings(example):
    check_example(example, MANUAL)


@pytest.mark.parametrize("example", blocks("policy", SOURCES), ids=lambda text: text.partition("\n")[0])
def test_an_example_of_sources_does_too(example):
    check_example(example, SOURCES)


def check_example(example, page):
    host = {}
    exec(blocks("python", page)[0], host)
    tools = [ToolSignature.of(value) for value in host.values() if inspect.isfunction(value)]
    policy = Policy.parse(example, facts=host["FACTS"])
    assert check_policy(policy, tools) == []
    assert [str(failure) for result in run_policy_tests(policy, tools).results for failure in result.failures] == []


def test_the_tutorial_works_as_one_file_with_its_commands(tmp_path):
    steps = blocks("policy")[: MANUAL.partition("## Reference")[0].count("```policy")]
    (tmp_path / "tools.py").write_text(blocks("python")[0])
    (tmp_path / "agent.policy").write_text("\n".join(steps))
    tested, checked = (
        subprocess.check_output([sys.executable, "-m", *command.split()], cwd=tmp_path, text=True)
        for command in blocks("sh")[0].splitlines()
    )
    assert "5 passed, 0 failed" in tested
    assert checked == "ok\n"
