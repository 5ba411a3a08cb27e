"""The examples in the manual's table of departures give what it says, and CPython gives something else."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from bactrian import Agent, Limits, Policy
from tests.interpreter.cpython import AGENT, cpython_answer, plan_answer

MANUAL = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^\| .+ \| `(.+)` \| `(.+)` \|$", MANUAL.partition("## Departures")[2], flags=re.MULTILINE)
IMPORTS = """\
import calendar, collections, dataclasses, decimal, enum, itertools, json, operator, pydantic, re
from pydantic import BaseModel
"""


def test_the_table_is_found():
    assert len(EXAMPLES) > 20


@pytest.mark.parametrize(("example", "result"), EXAMPLES)
def test_a_departure_is_as_documented(example, result):
    source = IMPORTS + example.replace(" ⏎ ", "\n")
    answer = plan_answer(source)
    assert (answer.error or answer.output.strip()).startswith(result)
    assert answer != cpython_answer(source)


def test_the_opening_example_runs_as_in_cpython():
    source = re.search(r"```python\n(.*?)```", MANUAL, flags=re.DOTALL)[1]
    assert plan_answer(source) == cpython_answer(source) == ("Ana: 42.50\nBo: 8.00\n", None)


def test_the_hash_of_text_is_the_same_in_every_process():
    assert AGENT.execute("print(hash('a'))").output == "69979763407995441\n"


class Totals(BaseModel):
    numbers: list[int]


def totals() -> Totals:
    """The sums so far."""
    return Totals(numbers=[])


@pytest.mark.parametrize(
    "source",
    [
        "class M(BaseModel):\n    numbers: list[int]\nM(numbers=['x'] * 50_000)",
        "Totals(numbers=['x'] * 50_000)",
        """Totals.model_validate_json('{"numbers": [' + '"x",' * 50_000 + '1]}')""",
    ],
)
def test_a_flood_of_validation_errors_is_a_limit(source):
    agent = Agent(tools=[totals], policy=Policy.parse(""), limits=Limits(steps=2_000_000, memory=10_000_000))
    assert agent.execute(source).status == "exhausted"
    assert agent.execute(source.replace("50_000", "50")).error.message.startswith("ValidationError")


def test_the_pattern_of_a_field_is_paid_for_before_it_is_matched():
    model = IMPORTS + "class M(BaseModel):\n    text: str = pydantic.Field(pattern='(a{1,90}){1,90}b')\n"
    assert AGENT.execute(model + "M(text='a' * 100_000)").status == "exhausted"
    assert AGENT.execute(model + "print(M(text='aab'))").output == "text='aab'\n"
