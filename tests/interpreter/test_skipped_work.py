"""Work that a plan does not need is left out, and nothing else changes."""

import ast

import pytest

from bactrian import Agent, Limits, Policy
from bactrian.grammar import parse_plan
from bactrian.interpreter.analysis.places import Outside, Site
from bactrian.interpreter.analysis.resolve import Scopes
from bactrian.interpreter.analysis.write_sets import WriteSets
from bactrian.interpreter.coroutines import Coroutines
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.library import BUILTINS


@pytest.mark.parametrize(
    ("program", "output", "needs_stacks"),
    [
        ("print([n * 2 for n in map(int, '12')])", "[2, 4]\n", False),
        ("print(sum(n for n in [1, 2]))", "3\n", True),
        ("print([next(n for n in [m]) for m in [1]])", "[1]\n", True),
        ("f = lambda n: n and 1 + f(n - 1)\nprint(f(3000))", "3000\n", True),
        ("def f():\n    yield 1\nprint(*f())", "1\n", True),
    ],
)
def test_only_a_plan_with_functions_or_generators_starts_the_launcher(monkeypatch, program, output, needs_stacks):
    calls = []
    for name, method in (("open", Coroutines.open), ("new", Coroutines.new)):
        monkeypatch.setattr(Coroutines, name, lambda *given, n=name, m=method: calls.append(n) or m(*given))
    run = Agent(tools=[], policy=Policy.parse(""), limits=Limits(depth=5000)).execute(program)
    assert (run.output, calls[:1]) == (output, ["open"] if needs_stacks else [])


def test_a_region_is_the_same_without_the_sites_that_do_nothing(monkeypatch):
    tree = parse_plan(
        "rows, seen = fetch(), []\n"
        "def note(x):\n    seen.append(x)\n"
        "total = len(rows[0]['a'].lower()) + 1\n"
        "seen.append(total)\n"
        "note(rows[1])\n"
        "lazy = map(note, rows)\n"
        "found = 1 in lazy\n"
        "print([fetch() for row in rows if row])\n"
    )
    scopes = Scopes(tree)
    write_sets = WriteSets(scopes, {**BUILTINS, "fetch": ToolRef("fetch", False)}, lambda steps: None, Outside())

    def regions():
        nodes = [
            node for node, scope in scopes.nodes if scope is scopes.module and isinstance(node, ast.expr | ast.stmt)
        ]
        found = [write_sets.region([node], scopes.module, lambda steps: None, escapes=False) for node in nodes]
        return [(set(each.variables), each.receivers, set(each.writes), each.calls_tools) for each in found]

    quick = regions()
    monkeypatch.setattr(Site, "acts", True)
    assert quick == regions()
    assert all(any(parts) and not all(parts) for parts in zip(*quick, strict=True))
