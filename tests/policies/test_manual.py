"""The examples in docs/policies.md."""

import inspect
import re
from pathlib import Path

import pytest

from bactrian.policies import Policy, ToolSignature

MANUAL = (Path(__file__).parents[2] / "docs" / "policies.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("example", blocks("policy"), ids=lambda text: re.search('test "(.*?)"', text)[1])
def test_an_example_passes_its_tests_without_warnings(example):
    host = {}
    exec(blocks("python")[0], host)
    tools = [ToolSignature.of(value) for value in host.values() if inspect.isfunction(value)]
    policy = Policy.parse(example, facts=host["facts"])
    assert policy.check(tools) == []
    assert [str(failure) for result in policy.test(tools).results for failure in result.failures] == []
