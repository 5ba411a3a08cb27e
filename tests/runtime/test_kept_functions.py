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
