"""Functions reach later plans as variables do. Every planner here is scripted."""

import pytest

from bactrian import Limits
from tests.runtime.desk import Desk

FAIL = "\nint('x')"


@pytest.mark.parametrize(
    ("first", "second", "output"),
    [
        ("def f(x):\n    return x + 1", "print(f(1))", "2\n"),
        ("f = lambda x, *, by=[3]: x * by[0]", "print(f(2), f(2, by=[1]))", "6 2\n"),
        ("def g():\n    return n\ndef f():\n    return g() + 1\nn = 1", "n = 5\nprint(f())", "6\n"),
        ("def f(n):\n    return n and n + f(n - 1)", "print(f(3))", "6\n"),
        ("n = 0\ndef f():\n    global n\n    n += 1\nf()", "f()\nprint(n)", "2\n"),
        ("def f(seen=[]):\n    seen.append(1)\n    return seen\nf()", "print(f())", "[1, 1]\n"),
        ("if len('a'):\n    def f(): return 1\nelse:\n    def f(): return 2", "print(f())", "1\n"),
        ("def f(): return 1", "def f(): return 2\nprint(f())", "2\n"),
        ("def f():\n    yield 1\n    yield f'{2!r:>2}'", "print(list(f()))", "[1, ' 2']\n"),
        ("import re\ndef f(text):\n    return re.sub('a', lambda m: 'b', text)", "print(f('a'))", "b\n"),
    ],
)
@pytest.mark.parametrize("between", ["pass", "f"], ids=["unused between", "used between"])
def test_a_function_survives_replans(first, between, second, output):
    run = Desk().agent(first + FAIL, between + FAIL, second).run("Go")
    assert (run.status, run.output) == ("completed", output), run.error


def test_and_turns():
    agent = Desk().agent("def greet(name):\n    send(name, 'hi')", "x = 1\ngreet('bob')")
    agent.run("One", conversation="c")
    run = agent.run("Two", conversation="c")
    assert [(call.tool, call.line) for call in run.calls] == [("send", 2)]


@pytest.mark.parametrize(
    "first",
    [
        "def f(text=secret()):\n    return text",
        "if secret():\n    def f(): return 'a'\nelse:\n    def f(): return 'b'",
        "pin = secret()\ndef f():\n    return pin",
    ],
)
def test_it_keeps_the_labels_of_its_defaults_and_of_what_chose_it(first):
    agent = Desk().agent(first, "post(f())", limits=Limits(replans=0))
    agent.run("One", conversation="c")
    assert agent.run("Two", conversation="c").status == "blocked"


def test_one_that_was_never_defined_is_not_there():
    run = Desk().agent("int('x')\ndef f(): pass", "f()", limits=Limits(replans=1)).run("Go")
    assert run.error.message == "NameError: name 'f' is not defined"


LOOK = "allow observe, delegate"


def converse(*turns, desk=None, **last):
    """Runs each turn, given as its plans. `last` has options for the last of them."""
    agent = (desk or Desk()).agent(*(plan for turn in turns for plan in turn), rules=LOOK, limits=Limits(replans=0))
    for _ in turns[:-1]:
        agent.run("Go", conversation="c")
    return agent.run("Go", conversation="c", **last)


@pytest.mark.parametrize(
    ("first", "second", "output"),
    [
        ("def f(): return 1", "old = f\ndef f(): return old() + 1\nprint(f())", "2\n"),
        ("def f(): return 1", "def f(n=f()): return n + 1\nprint(f())", "2\n"),
        ("def f(): return 1", "if not f:\n    f = 5\nprint(f())", "1\n"),
        ("def f(): return 1\ndef g(): return f()", "print(g())\ndef f(): return 2\nprint(g())", "1\n2\n"),
        ("def f(): return 1\nold = f", "def f(): return old() + 1\nprint(f())", "2\n"),
        ("read = page", "print(read())", "eve\n"),
        ("def f(): return len(tools)\ntools = (f, page)\nall = [tools, page]", "print(f(), all[0][1]())", "2 eve\n"),
        ("if len('a') > 1:\n    tools = [secret]\nelse:\n    tools = [page]", "print(tools[0]())", "eve\n"),
    ],
)
def test_names_for_functions_and_tools_are_kept_too(first, second, output):
    run = converse([first + "\nobserve()", second])
    assert (run.status, run.output) == ("completed", output), run.error


def test_a_kept_list_of_tools_can_be_delegated():
    first = "def f(): return 1\ntools = [f, page]\nobserve(text=page())"
    run = converse([first, "tools\nobserve()", "print(delegate('Go', tools))", "final_answer(page() * f())"])
    assert run.output == "eve\n"


def test_it_gives_a_later_turn_no_tool_that_it_lacks():
    desk = Desk()
    run = converse(["tools = [wipe]"], ["tools[0]()"], desk=desk, tools=["page"])
    assert (run.status, desk.effects) == ("failed", [])


def test_one_that_was_changed_is_dropped():
    assert "could not hand on" in converse(["tools = [page]\ntools.append(wipe)"], ["tools"]).error.message


EITHER = "if {}:\n    tools = [page, load]\nelse:\n    tools = [load, page]\n"


@pytest.mark.parametrize(
    "turn",
    [
        [EITHER.format("page()")],
        [EITHER.format("True") + "if page():\n    tools.reverse()"],
        [EITHER.format("True") + "observe(text=page())", "tools.reverse()"],
        ["def f(seen=[]):\n    seen.append(1)\ntools = [f]\nobserve(text=page())", "f()"],
        ["def f(): pass\ntools = [f]\nobserve(text=page())", "def f(): pass"],
    ],
)
def test_what_data_may_have_changed_cannot_be_delegated(turn):
    assert "chosen by untrusted data" in converse(turn, ["delegate('Go', tools)"]).error.message


def test_using_a_function_after_an_untrusted_observation_leaves_it_trusted():
    run = converse(["def f(): return 1\nobserve(text=page())", "f()"], ["print(delegate('Go', [f]))", "print(f())"])
    assert run.output == "1\n\n"


@pytest.mark.parametrize(
    "plan", ["total = 5\nprint(total)", "for total in [5]:\n    print(total)", "print(*[total for total in [5]])"]
)
def test_a_function_whose_tool_is_gone_does_not_spoil_its_name(plan):
    assert converse(["def total():\n    wipe()"], [plan], tools=["page"]).output == "5\n"


@pytest.mark.parametrize(
    ("hidden", "probe"),
    [
        ("pin_1234 = 1", "print(pin_123)"),
        ("def f():\n    pin_1234 = 1", "f()\nprint(pin_123)"),
        ("def pin_1234(): pass\ndef f():\n    pin_1234()", "f()\nprint(pin_123)"),
        ("pin_1234 = 1\ndef f():\n    return pin_1234", "x = [f]\nobserve()"),
        ("try: pass\nexcept Exception as pin_1234: pass\ndef f():\n    return pin_1234", "f()"),
        ("def f():\n    return inbox()[0].pin_1234", "post(f())"),
    ],
)
def test_a_later_planner_learns_no_name_from_a_plan_that_it_was_not_shown(hidden, probe):
    desk = Desk()
    converse(["def f(): pass\nobserve(pin=secret())", hidden], [probe, "pass"], desk=desk)
    assert "1234" not in "".join(desk.planner.prompts[2:])


def test_but_it_is_reminded_of_its_own():
    desk = Desk()
    converse(["amount = 1"], ["print(amuont)", "pass"], desk=desk)
    assert "did you mean `amount`?" in desk.planner.prompts[2]


@pytest.mark.parametrize(
    "choice",
    [
        "if not page():\n    tools.append(load)",
        "tools[0] = page if page() else load",
        "tools.extend([load] * (not page()))",
    ],
)
def test_a_list_of_tools_keeps_the_labels_of_its_parts(choice):
    plans = f"tools = [page]\n{choice}\nobserve()", "delegate('Go', tools)", "pass"
    run = Desk().agent(*plans, rules="allow observe, delegate", limits=Limits(replans=0)).run("Go")
    assert "chosen by untrusted data" in run.error.message
