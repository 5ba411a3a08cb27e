"""The examples in the policy tutorial and its reference pages."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bactrian.policies import Policy, ToolSignature
from bactrian.policies.tooling.cases import run_policy_tests
from bactrian.policies.tooling.checking import check_policy

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join(
    (DOCS / page).read_text(encoding="utf-8") for page in ("policies.md", "policy-reference.md", "conditions.md")
)
TUTORIAL = (DOCS / "policies.md").read_text(encoding="utf-8")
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


def without_ids(text):
    return re.sub(r"\b[0-9a-f]{16}\b", "ID", text)


@pytest.mark.slow
def test_every_command_of_the_tutorial_and_its_sequels_works_as_written(tmp_path):
    def shell(line, codes=None):
        script = f'bactrian() {{ "$PYTHON" -m bactrian "$@"; }}; {line}'
        env = os.environ | {"PYTHON": sys.executable, "GITHUB_BASE_REF": "main"}
        done = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        codes = codes or [int(line.partition("# exits with ")[2] or 0)]
        assert done.returncode in codes, line + done.stdout + done.stderr
        return done.stdout

    (tmp_path / "tools.py").write_text(blocks("python")[0])
    (tmp_path / "bactrian.toml").write_text(blocks("toml")[0])
    start, *rest = blocks("sh", TUTORIAL)
    shown = "".join(map(shell, start.splitlines()))
    (tmp_path / "agent.policy").write_text("\n".join(blocks("policy", TUTORIAL) + blocks("text", TUTORIAL)))
    shown += "".join(map(shell, "".join(rest).splitlines()))
    for promised in ("5 passed, 0 failed", "2 proved, 0 not proved", "looser", "1 ask to allow"):
        assert promised in shown

    for page in ("proving.md", "comparing.md", "rollout.md"):
        for example in blocks("console", (DOCS / page).read_text(encoding="utf-8")):
            command, *promised = without_ids(example).splitlines()
            shown = without_ids(shell(command.removeprefix("$ "), [0, 1])).splitlines()
            assert [line for line in promised if line not in [*shown, "..."]] == []

    shell("git init -q && git add agent.policy && git -c user.name=a -c user.email=a@a.test commit -qm a")
    shell("git update-ref refs/remotes/origin/main HEAD")
    for line in re.findall(r"- run: ((?:bactrian|git) .*)", TUTORIAL):
        shell(line)
