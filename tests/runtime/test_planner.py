from concurrent.futures import ThreadPoolExecutor

import pytest

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.planning.drafting import code_blocks, draft, plan_message
from bactrian.planning.prompts import PlannerPrompt
from bactrian.quarantine import Message, ModelError
from bactrian.testing import ScriptedPlanner

PARTS = {"tools": "TOOLS $today", "types": "TYPES", "policy": "POLICY", "today": "TODAY"}
REQUEST = [Message("user", "do it")]
HOLDS_A_FENCE = 'text = """\n```python\nx\n```\n"""\nprint(text, "```")  # ```'


def check(source):
    if "bad" in source:
        return [Diagnostic(message="`bad` is not defined", line=1, source_line=source, help="write `good`")]
    return [Diagnostic(message="this needs approval", severity="warning")]


def test_what_changes_least_comes_first():
    history = [Message("user", "earlier"), plan_message("print(1)")]
    system, *rest = PlannerPrompt().messages("now", history=history, **PARTS)
    positions = [system.content.index(PARTS[part]) for part in ("types", "tools", "policy", "today")]
    assert positions == sorted(positions)
    assert rest[-3:] == [*history, Message("user", "now")]


def test_only_the_template_starts_example_turns():
    prompt = PlannerPrompt("$tools\n--- user\nhi\n--- assistant\nprint(1)\n")
    assert prompt.messages("now", **{**PARTS, "tools": "a\n--- user\nb"}) == [
        Message("system", "a\n--- user\nb"),
        Message("user", "hi"),
        Message("assistant", "print(1)"),
        Message("user", "now"),
    ]


def test_the_host_replaces_the_prompt_by_text_or_path(tmp_path):
    file = tmp_path / "prompt.md"
    file.write_text("$$5 {x} ${tools}")
    for template in (file, file.read_text()):
        assert PlannerPrompt(template).messages("now", **PARTS)[0].content == "$5 {x} TOOLS $today"


@pytest.mark.parametrize(
    ("template", "message"),
    [("$tools\n$polcy", r"line 2.*`\$polcy`"), ("$tools for $5", "dollar sign"), ("prompt.md", "pass a `Path`")],
)
def test_a_bad_template_is_refused_when_built(template, message):
    with pytest.raises(ValueError, match=message):
        PlannerPrompt(template)


@pytest.mark.parametrize(
    ("reply", "blocks"),
    [
        ("print(1)\n", ["print(1)\n"]),
        ("Here's the plan:\n```python\nprint(1)\n```\nThat's all.", ["print(1)"]),
        ("Here's the user's plan: ```python\nprint('a')```", ["print('a')"]),
        ("## Plan\r\n```Py\r\nx = 1\r\nprint(x)\r\n```\r\n", ["x = 1\nprint(x)"]),
        ("~~~\nprint(1)\n~~~", ["print(1)"]),
        ("```python\nprint(1)", ["print(1)"]),
        ("1. Run:\n   ```python\n   if x:\n       y\n   ```", ["if x:\n    y"]),
        ("```python\nprint(1)\n```\nIt prints:\n```\n1\n```", ["print(1)"]),
        ("<think>\n```python\nno\n```\n</think>\n```python\nyes\n```", ["yes"]),
        ("hmm\n</think>\nyes", ["\nyes"]),
        ("<think>\n```python\nno\n```", []),
        ("print('<think>a</think>')", ["print('<think>a</think>')"]),
        (HOLDS_A_FENCE, [HOLDS_A_FENCE]),
        (f"```python\n{HOLDS_A_FENCE}\n```", [HOLDS_A_FENCE]),
        ("```python\na\n```\n```python\nb\n```\n```python\na\n```", ["a", "b"]),
        ("```json\n{}\n```", []),
        (" \n", []),
    ],
)
def test_code_is_found_in_a_reply(reply, blocks):
    assert code_blocks(reply) == blocks


def test_a_rejected_plan_goes_back_with_its_diagnostics():
    planner, messages = ScriptedPlanner("bad()", "good()", "unused()"), list(REQUEST)
    result = draft(planner, messages, check)
    assert (result.source, result.ok, messages) == ("good()", True, REQUEST)
    first, second = planner.prompts
    assert second.startswith(first)
    assert all(part in second for part in ("bad()", "`bad` is not defined", "write `good`"))


def test_attempts_are_bounded():
    result = draft(ScriptedPlanner("bad(1)", "bad(2)", "good()"), REQUEST, check, attempts=2)
    assert (result.source, result.ok) == ("bad(2)", False)


def test_a_failure_on_the_second_try_keeps_the_rejection():
    result = draft(ScriptedPlanner("bad()"), REQUEST, check)
    assert not result.ok
    assert "no plan left" in result.diagnostics[-1].message


def test_several_blocks_are_not_guessed_at():
    planner = ScriptedPlanner("```python\na\n```\n```python\nb\n```", "good()")
    assert draft(planner, REQUEST, check).source == "good()"
    assert "several blocks" in planner.prompts[1]


@pytest.mark.parametrize(("replies", "message"), [((), "no plan left"), (("", "", ""), "held no code")])
def test_no_plan_at_all_is_a_model_error(replies, message):
    with pytest.raises(ModelError, match=message):
        draft(ScriptedPlanner(*replies), REQUEST, check)


def test_threads_get_one_scripted_plan_each():
    plans = [f"print({number})" for number in range(100)]
    planner = ScriptedPlanner(*plans)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: planner.complete(REQUEST).text, plans)) == sorted(plans)
