"""What the language check refuses: the message, the underlined text and the help."""

import pytest
from pydantic import BaseModel

from bactrian import Agent, Policy


class Email(BaseModel):
    sender: str
    subject: str


def agent(calls):
    def search_emails(query: str, limit: int = 5) -> list[Email]:
        """Find emails."""
        calls.append(query)
        return []

    return Agent(tools=[search_emails], policy=Policy.parse("read search_emails"))


AGENT = agent([])
MODEL = "class A(BaseModel):\n    "

REFUSALS = [
    ("serch_emails('a')", "serch_emails", "`serch_emails` is not defined", "`search_emails`"),
    ("total = 1\nprint(totl)", "totl", "`totl` is not defined", "`total`"),
    ("json.loads('1')", "json", "`json` is not defined", "add `import json`"),
    ("Counter()", "Counter", "`Counter` is not defined", "add `from collections import Counter`"),
    ("def f():\n    x = 1\nprint(x)", "x", "`x` is not defined", ""),
    ("[n for n in 'a']\nprint(n)", "n", "`n` is not defined", ""),
    ("open('f')", "open", "`open` is not defined", "only through its tools"),
    ("eval('1')", "eval", "`eval` is not defined", "`json.loads`"),
    ("exit()", "exit", "`exit` is not defined", "raise `ValueError`"),
    ("import os.path", "os.path", "the module `os.path` is not available", "only through its tools"),
    ("import jsn", "jsn", "the module `jsn` is not available", "`json`"),
    ("import pytz", "pytz", "the module `pytz` is not available", "ZoneInfo"),
    ("from . import json", "from . import json", "the module `.` is not available", "the modules are"),
    ("from math import *", "*", "`import *` is not supported", "list the names"),
    ("from math import sqr", "sqr", "`math.sqr` is not available", "`sqrt`"),
    ("import json\njson.load(1)", "json.load", "`json.load` is not available", "`loads`"),
    ("from decimal import getcontext", "getcontext", "`decimal.getcontext` is not available", "`quantize`"),
    ("().__class__", "().__class__", "`__class__` is private", "`type(x)`"),
    ("().__class__.__name__ = 'a'", "().__class__", "`__class__` is private", "`type(x)`"),
    ("x = 1\nx.__dict__", "x.__dict__", "`__dict__` is private", "`model_dump()`"),
    ("e = search_emails('a')[0]\ne.subjct", "e.subjct", "no value in this plan has an attribute `subjct`", "`subject`"),
    ("e = 1\ndel e.sender", "e.sender", "an attribute cannot be deleted", "None"),
    ("search_emails(qery='a')", "search_emails(qery='a')", "it has no parameter `qery`", "`query`"),
    ("search_emails()", "search_emails()", "missing a required argument", "it takes (query, limit)"),
    ("print(end='', end='')", "print(end='', end='')", "the argument `end` appears twice", ""),
    ("lambda a, a: 1", "lambda a, a: 1", "the parameter `a` appears twice", ""),
    ("with 1: pass", "with 1: pass", "`with` is not supported", "`try` and `finally`"),
    ("async def f(): pass", "async def f(): pass", "`async` is not supported", "plain `def`"),
    (MODEL + "def f(self): pass", "def f(self): pass", "a class cannot have methods", "plain function"),
    (MODEL + "print(1)", "print(1)", "a class can hold only fields", "`name: type`"),
    (MODEL + "a: int = 1\n    b: int = a\na = 2", "a", "a default cannot refer to the field `a`", "write the value"),
    (MODEL + "parts: list[A]", "A", "`A` cannot refer to itself", "flat list"),
    ("class A(metaclass=type): pass", "metaclass=type", "a class takes only plain options", ""),
    ("return 1", "return 1", "`return` is outside a function", "`print`"),
    ("def f():\n    [(yield) for _ in 'a']", "yield", "`yield` is outside a function", ""),
    ("for _ in 'a':\n    def f(): break", "break", "`break` is outside a loop", ""),
    ("while 1:\n    def f():\n        if 1: break", "break", "`break` is outside a loop", ""),
    ("for _ in 'a': pass\nelse: continue", "continue", "`continue` is outside a loop", ""),
    ("x = 1\ndef f(): nonlocal x", "nonlocal x", "no enclosing function has a variable `x`", "`global`"),
    ("def f(x): global x", "global x", "`x` is already a parameter", ""),
    ("*a, *b = 'ab'", "*b", "only one target can be starred", ""),
    ("x = *'ab'", "*'ab'", "`*` cannot be used here", "list"),
    ("1 @ 2", "1 @ 2", "`@` is not supported", "matrix"),
    ("[x := 1 for x in 'a']", "x := 1", "`:=` cannot rebind the comprehension's variable `x`", ""),
    ("try: pass\nexcept: pass\nexcept KeyError: pass", "except: pass", "a bare `except` must come last", ""),
    ("match 1:\n    case yes: pass\n    case 2: pass", "yes", "later cases are unreachable", "quote text"),
    ("match 1:\n    case [a, a]: pass", "[a, a]", "the name `a` appears twice", ""),
    ("match 1:\n    case [a] | [b, _]: pass", "[a] | [b, _]", "these alternatives bind different names", ""),
    ("match 1:\n    case int(__class__=c): pass", "int(__class__=c)", "`__class__` is private", "field"),
    ("match 1:\n    case int(real=1, real=2): pass", "int(real=1, real=2)", "the attribute `real` appears twice", ""),
    ("match 1:\n    case [*a, *b]: pass", "[*a, *b]", "only one part of a pattern can be starred", ""),
]


@pytest.mark.parametrize(("source", "underlined", "message", "hint"), REFUSALS, ids=[row[0] for row in REFUSALS])
def test_a_refusal_names_the_place_and_the_way_out(source, underlined, message, hint):
    (problem,) = AGENT.check(source).diagnostics
    assert message in problem.message
    assert problem.source_line[problem.column - 1 : problem.end_column - 1] == underlined
    assert hint in (problem.help or "")


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    return later\nlater = 1",
        "def f(a):\n    return a.size\n" + MODEL + "size: int",
        "def f(x: Undefined) -> Unknown:\n    y: Missing = x",
        "search_emails(*['a'], **{'limit': 1})",
        "def search_emails(): pass\nsearch_emails()",
        "import collections.abc\nprint(collections.abc.Mapping, collections.Counter)",
        "print(Email, BaseModel, EmailStr, Enum, datetime, timedelta, NotEnoughInformationError)",
    ],
)
def test_what_is_fine_is_accepted(source):
    assert [str(problem) for problem in AGENT.check(source).diagnostics] == []


def test_every_problem_is_reported_at_once_and_before_any_tool_runs():
    calls, source = [], "search_emails('a')\nimport os\nprint(missing)\nwith 1: pass"
    assert [problem.line for problem in AGENT.check(source).diagnostics] == [2, 3, 4]
    assert agent(calls).execute(source).status == "rejected"
    assert calls == []


def test_the_number_of_problems_is_capped():
    assert len(AGENT.check("".join(f"missing{n}\n" for n in range(80))).diagnostics) == 50


def test_a_quoted_type_is_checked_like_any_other_code():
    report = AGENT.check(MODEL + "x: \"__import__('os')\"")
    assert [problem.message for problem in report.diagnostics] == ["`__import__` is not defined"]
