import inspect
import re
from pathlib import Path

from bactrian import Agent

MANUAL = Path(__file__).parents[2] / "docs/embedding.md"


def test_the_examples_run():
    examples, names = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL), {}
    for example in examples:
        exec(example, names)
    assert names["outbox"]


def test_every_option_of_the_agent_is_described():
    described = " ".join(re.findall(r"^\| (`.*?) \|", MANUAL.read_text("utf-8"), re.MULTILINE))
    assert [name for name in inspect.signature(Agent).parameters if f"`{name}`" not in described] == []
