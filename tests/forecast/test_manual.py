import re
from pathlib import Path

from bactrian import Agent, Policy
from bactrian.testing import ScriptedQuarantine

MANUAL = (Path(__file__).parents[2] / "docs/forecast.md").read_text("utf-8")


def page() -> str: ...
def send(to: str, body: str) -> None: ...


def test_the_example_has_the_outlooks_in_its_comments():
    rule, plan = re.search(r"With `(.*?)`.*?```py\n(.*?)```", MANUAL, re.DOTALL).groups()
    policy, quarantine = Policy.parse(f"read page  {rule}"), ScriptedQuarantine(lambda text, schema: "")
    report = Agent(tools=[page, send], policy=policy, quarantine=quarantine).check(plan)
    assert [call.outlook for call in report.forecast if call.tool == "send"] == re.findall("# (.*)", plan)
    assert not report.ok
