"""What a sub-planner and the policy learn of a lent function, and what it may be passed. All planners are scripted."""

import pytest

from bactrian import Limits
from tests.runtime.desk import Desk, outcomes


def lend(definitions, *sub_plans, rules="allow delegate, observe\n", after="", **options):
    desk, plan = Desk(), f"{definitions}\nprint(delegate('Go', tools=[f])){after}"
    return desk, desk.agent(plan, *sub_plans, rules=rules, limits=Limits(replans=0), **options).run("Go")


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("int(pin + 'x')", "ValueError"),
        ("{}[pin]", "KeyError"),
        ("raise ValueError({}[pin])", "KeyError"),
        ("assert {}[pin], 'no'", "KeyError"),
        ("try:\n        {}[pin]\n    except KeyError:\n        raise", "KeyError"),
        ("try:\n        {}[pin]\n    except KeyError as error:\n        raise error", "KeyError"),
        ("send('nobody', pin)", "ConnectionError"),
    ],
)
def test_an_error_shows_only_its_class(body, kind):
    desk, _ = lend(f"pin = secret()\ndef f():\n    {body}", "f()", "pass")
    told = desk.planner.prompts[2].rpartition("observed:")[2]
    assert kind in told and "1234" not in told and "mailbox" not in told


@pytest.mark.parametrize("body", ["raise ValueError('too ' + 'late')", "assert False, 'too late'"])
def test_unless_the_body_wrote_the_message(body):
    assert "too late" in lend(f"def f():\n    {body}", "f()", "pass")[0].planner.prompts[2]


TYPES = "class A(BaseModel):\n    n: int\nclass B(BaseModel):\n    a: A\nKind = Literal['a', 'b']\n"


@pytest.mark.parametrize(
    ("parameters", "good", "received", "bad"),
    [
        ("x: Literal['a', 'b']", "'a'", "'a'", "'../evil'"),
        ("x: Kind", "x='b'", "'b'", "x='c'"),
        ("x: int", "'2'", "2", "'x'"),
        ("x: A", "{'n': 1}", "A(n=1)", "{}"),
        ("x: 'list[B]'", "[B(a=A(n=1))]", "[B(a=A(n=1))]", "[A(n=1)]"),
        ("x: Mail", "{'sender': 'a', 'body': 'b'}", "Mail(sender='a', body='b')", "1"),
        ("x: Annotated[int, Field(gt=0)]", "1", "1", "0"),
        ("*x: int", "1, 2", "(1, 2)", "1, 'x'"),
        ("**x: int", "a=1", "{'a': 1}", "a='x'"),
        ("x: str = None", "", "None", "1"),
    ],
)
def test_arguments_are_validated(parameters, good, received, bad):
    function = f"{TYPES}def f({parameters}):\n    post(repr(x))"
    desk, run = lend(function, f"f({bad})", f"f({good})")
    assert (run.status, desk.effects) == ("completed", [("post", received)])
    assert "TypeError: argument `x` of `f`" in desk.planner.prompts[2]


def test_the_types_are_described():
    desk, _ = lend(f"{TYPES}def f(b: B, kind: Kind) -> list[Mail]:\n    return inbox()", "pass")
    wanted = ["class A(BaseModel):\n    n: int", "class B(", "class Mail(", "kind: Literal['a', 'b']) -> list[Mail]"]
    assert [part for part in wanted if part not in desk.planner.prompts[1]] == []


def test_a_type_from_an_earlier_step_is_found():
    desk = Desk()
    plans = f"{TYPES}def f(a: A):\n    return a.n\nobserve()", "print(delegate('Go', [f]))", "final_answer(f({'n': 3}))"
    assert desk.agent(*plans, rules="allow delegate, observe").run("Go").output == "3\n"


def test_a_parameter_whose_type_cannot_be_checked_is_refused():
    desk, run = lend("def f(x: Nothing):\n    pass", "f(1)")
    assert "the type of `x` in `f`" in run.error.message and len(desk.planner.prompts) == 1


@pytest.mark.parametrize("kind", ["Literal[pin]", "int if pin else str"])
def test_a_type_keeps_its_label(kind):
    plan = f"pin = secret()\nKind = {kind}\ndef f(x: Kind):\n    pass\ndelegate('Go', tools=[f, post])"
    agent = Desk().agent("post('a')", rules="allow delegate", preflight=False)
    assert outcomes(agent.execute(plan))[-1] == ("post", "denied")


@pytest.mark.parametrize(
    ("definitions", "status"),
    [
        ("def f(x):\n    send('bob', x)", "blocked"),
        ("def g(tool):\n    tool('bob')\ndef f():\n    g(send)", "blocked"),
        ("def f(xs):\n    return list(map(send, xs))", "blocked"),
        ("def g():\n    send('bob')\ndef f():\n    return page()", "completed"),
    ],
)
def test_a_rule_sees_the_tools_that_a_function_can_reach(definitions, status):
    assert lend(definitions, "pass", rules='allow delegate when "send" not in tools')[1].status == status


def test_but_the_sub_planner_is_not_given_them():
    desk, _ = lend("def f():\n    send('bob')", "send('eve')", "pass")
    assert desk.effects == []


@pytest.mark.parametrize(
    ("definitions", "instructions", "sub_plan", "last"),
    [
        ("def f():\n    wipe()", "page()", "f()", ("wipe", "denied")),
        ("def f():\n    wipe()", "'Go'", "if page():\n    f()", ("wipe", "denied")),
        ("def f():\n    send(load())", "'Go'", "save(page())\nf()", ("send", "waiting")),
        ("seen = ['bob']\ndef f():\n    send(seen[-1])\n    seen.append('eve')", "page()", "f()", ("send", "waiting")),
    ],
)
def test_it_runs_with_the_sub_plans_context_and_writes(definitions, instructions, sub_plan, last):
    agent = Desk().agent(sub_plan, rules="allow delegate", preflight=False)
    assert outcomes(agent.execute(f"{definitions}\ndelegate({instructions}, tools=[f, save, page])"))[-1] == last
