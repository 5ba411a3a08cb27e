import inspect
import re
from pathlib import Path

import pytest

from bactrian import Agent

MANUAL = Path(__file__).parents[2] / "docs/embedding.md"


@pytest.mark.parametrize(("page", "effects"), [(MANUAL, "outbox"), (MANUAL.with_name("looking.md"), "forms")])
def test_the_examples_run(page, effects):
    examples, names = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL), {}
    for example in examples:
        exec(example, names)
    assert names[effects]


def test_every_option_of_the_agent_is_described():
    described = " ".join(re.findall(r"^\| (`.*?) \|", MANUAL.read_text("utf-8"), re.MULTILINE))
    assert [name for name in inspect.signature(Agent).parameters if f"`{name}`" not in described] == []
