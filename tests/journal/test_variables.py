"""A variable that is stored and loaded means to the next plan what it would have meant without."""

import pytest

from bactrian.interpreter.host import Kept
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Source, join
from bactrian.interpreter.objects import DROPPED
from bactrian.interpreter.run import Environment, Plan, load_plan, run_plan
from bactrian.journal.variables import UnreadableVariable, dump, load
from tests.interpreter.flow_programs import for_trials
from tests.interpreter.worlds import _ENVIRONMENT, _LIMITS, World, _parts


def run(source, variables=None):
    plan = load_plan(source, Environment({**_ENVIRONMENT.names, **(variables or {})}))
    assert isinstance(plan, Plan), plan
    return run_plan(plan, World({}, False), _LIMITS)


def stored(variables):
    shared = {}
    texts = {name: dump(variable) for name, variable in variables.items()}
    loaded = {name: load(text, {}, shared) for name, text in texts.items()}
    assert {name: dump(variable) for name, variable in loaded.items()} == texts
    return loaded


def seen(outcome):
    """All that a plan shows, with the labels."""
    printed = [(text, label.origins, label.readers, label.tags) for text, label in outcome.output]
    return printed, repr(outcome.error), repr(outcome.decided_by)


CASES = [
    ("x = [1, 2.5, None, 'é', b'a', (1,), {2}, frozenset({3}), {1: 2}, 1j, ..., range(1, 9, 2)]", "print(x)"),
    ("x = [1, secret(0), {'a': web(0), 2: 0}]", "print(x[0]); print(x[1]); print(x[2]['a']); print(x[2][2])"),
    ("x = inbox()", "print(x[0].x); print(x[0].y); print(x[0].items, x)"),
    ("x = span(); T = Ordered; U = type(entry())", "print(x[0]); print(x, T(1, 2), isinstance(entry(), U))"),
    (
        "from collections import Counter, OrderedDict, deque, defaultdict\n"
        "x = [Counter('aab'), OrderedDict(a=1), deque([1], 2), defaultdict(list, a=[1])]",
        "x[3]['b'].append(1); x[2].extend([2, 3]); print(x, x[0].most_common(1), Counter)",
    ),
    (
        "import json, re, datetime\nfrom math import sqrt\nf = str.lower\ng = dict.fromkeys\nN = type(None)",
        "print(json.dumps(1), sqrt(4), f('A'), g('a'), datetime, N)",
    ),
    (
        "import re\np = re.compile('(?P<a>x)(y)?', re.I)\nm = p.search('aX')\nf = re.I | re.M",
        "print(p, m, m.groups(), m['a'], m.lastgroup, m.span(2), m.pos, p.findall('xy'), f)",
    ),
    (
        "import operator as o\na = o.itemgetter(1, 0)\nb = o.attrgetter('real')\nc = o.methodcaller('split', 'a', maxsplit=1)",
        "print(a('xy'), b(1), c('babab'))",
    ),
    ("a = object()\nb = object()\nc = [a]", "print(c[0] is a, c[0] is b)"),
    (
        "from pydantic import Field\nclass C(Enum):\n  A = 1\n  B = (2, 3)\n  Z = 1\n"
        "class M(BaseModel):\n  'Doc'\n  c: C = C.A\n  n: list[int] | None = Field(default=[1], max_length=2)\n"
        "class N(M, frozen=True):\n  k: Literal['a', C.B] = 'a'\nm = M(c=C.B)\nn = [N()]\nc = C.Z",
        "print(isinstance(n[0], M), m == M(c=C.B), c is C.A, n[0].c is c, m.model_dump(exclude_unset=True))\n"
        "print(N.model_json_schema(), list(C))\nM(n=[1, 2, 3])",
    ),
    (
        "from dataclasses import dataclass, field\nfrom typing import NamedTuple, TypedDict\n"
        "@dataclass(order=True, frozen=True)\nclass D:\n  a: int\n  b: tuple = field(default=(), repr=False)\n"
        "class R(NamedTuple):\n  a: int = 1\nclass T(TypedDict, total=False):\n  a: int\nd = {D(1): R()}\nk = D(1)",
        "print(d[k], k < D(2), isinstance(d[k], R), T(a=1), R(5)._asdict())\nk.a = 2",
    ),
    (
        "from enum import StrEnum, auto\nclass S(StrEnum):\n  A = auto()\nclass I(int, Enum):\n  A = 1\ns = S.A",
        "print(s, s is S('a'), I.A + 1)",
    ),
    ("class E(ValueError):\n  pass\nclass F(E):\n  pass", "try:\n  raise F('x')\nexcept E as e:\n  print(repr(e))"),
    ("class M(BaseModel):\n  a: int = secret(0)", "print(M())"),
    ("def f(a, b=[secret(0)]):\n  return a, b\ng = f", "print(f(1)[0]); print(g(1))"),
    ("x = iter([1])", "print(x)"),
    ("if secret(0):\n  x = 1", "print(x)"),
    ("x = [1]\nx.append(x)", "print(x)"),
    ("a = [1]\nx = [a, a]", "x[0].append(2); print(x)"),
    ("x = 7 ** 9000\ny = ['é', x, '\\ud800\\udc00', 'a\\nb']", "print(x % 1000, y[1] == x, ascii(y[2:]))"),
    ("x = 1\nfor _ in range(98):\n  x = {1: x}", "print(x)"),
]


@pytest.mark.parametrize(("first", "second"), CASES)
def test_the_next_plan_cannot_tell(first, second):
    outcome = run(first)
    assert outcome.error is None
    assert seen(run(second, stored(outcome.variables()))) == seen(run(second, outcome.variables()))


def test_what_is_filed_under_nan_keeps_its_label():
    variables = stored(run("x = {float('nan'): secret(0)}").variables())
    [(_, label)] = run("for key in x:\n  print(x[key])", variables).output
    assert not label.public


def test_a_class_without_a_name_is_dropped():
    assert stored(run("x = type(iter([]))").variables())["x"].value is DROPPED


def test_variables_share_their_sources():
    web = Label(frozenset({"web"}))
    label = Label(web.origins, trail=(Source("fetch", ".body", 3, web, CLEAN, "eve"),))
    a, b = stored({"a": Kept(1, LabelTree(label)), "b": Kept(2, LabelTree(label))}).values()
    [source] = join(a.labels.label, b.labels.label).trail
    assert (source.tool, source.path, source.line, source.author) == ("fetch", ".body", 3, "eve")


def test_a_long_history_does_not_grow_the_text():
    label, sizes = CLEAN, set()
    for turn in range(2000):
        label = Label(frozenset({"web"}), trail=(Source("fetch", "", 1, CLEAN, label),))
        if turn in (20, 1999):
            sizes.add(len(dump(Kept(1, LabelTree(label)))))
    assert len(sizes) == 1


def test_damage_is_noticed():
    text = dump(run("x = web(0)").variables()["x"])
    for damaged in ("", text[:-1], text.replace("web", "wed"), text[1:]):
        with pytest.raises(UnreadableVariable, match="damaged"):
            load(damaged, {}, {})


def left_by(variables):
    """Each part of each variable, with its labels."""
    kept = {name: each for name, each in variables.items() if isinstance(each, Kept)}
    return [(each.size, list(_parts(name, each.value, each.labels, CLEAN))) for name, each in kept.items()]


@pytest.mark.slow
def test_generated_plans_leave_the_same_values_and_labels():
    def check(trial):
        variables = run(trial.program).variables()
        loaded = stored(variables)
        assert left_by(loaded) == left_by(variables)
        assert seen(run(trial.program, loaded)) == seen(run(trial.program, variables))

    for_trials(check, 60, shrink=False)
