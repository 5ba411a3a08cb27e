"""docs/labels.md and docs/security.md show the labels and the output that the runtime really gives."""

import re
from pathlib import Path

import pytest

from bactrian import Agent, Policy, Untrusted

PAGE, SECURITY = (
    (Path(__file__).parents[1] / "docs" / name).read_text("utf-8") for name in ("labels.md", "security.md")
)


def run_examples():
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    return names


def test_the_output_is_as_shown(capsys):
    run_examples()
    shown = re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1]
    assert capsys.readouterr().out == shown + "to ann@corp.example: Please call me.\n"


def test_each_value_has_the_label_in_the_table():
    names = run_examples()
    rows = re.findall(r"^\| (\d+) \| `(.+?)` \| `(.+?)` \|", PAGE, re.MULTILINE)
    assert [int(line) for line, _, _ in rows] == list(range(1, 9))
    for line, value, label in rows:
        so_far = "\n".join(names["PLAN"].splitlines()[: int(line)])
        body = " pass" if so_far.endswith(":") else ""
        run = names["run"](f"{so_far}{body}\nprint({value})", names["POLICY"])
        assert [repr(found) for _, found in run.pieces] == [label], f"line {line}"


@pytest.mark.parametrize("plan", re.findall(r"```py\n(.*?)```", SECURITY, re.DOTALL))
@pytest.mark.parametrize("page", ["7", "I want a refund"])
def test_a_rule_of_the_security_page_gives_the_labels_in_its_comments(plan, page):
    run = Agent(tools=[], policy=Policy.parse("")).execute(plan, inputs={"page": Untrusted(page)})
    assert run.status == "completed"
    assert ["trusted" if label.trusted else "untrusted" for _, label in run.pieces] == re.findall(r"# (\w+)", plan)
