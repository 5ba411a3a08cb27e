"""The forecast never contradicts a real run.

The rules here ask and the approver agrees, so a run goes on past every verdict.
"""

import os
import re
from collections import Counter
from random import Random
from typing import Any

from bactrian import Agent, Limits, Policy
from bactrian.testing import ScriptedQuarantine
from bactrian.tools.registry import Toolbox
from tests.forecast import office
from tests.interpreter.flow_programs import some_trials
from tests.interpreter.worlds import SOURCES, Entry, Span

PROGRAMS = int(os.environ.get("FORECAST_PROGRAMS", "60"))
OUTLOOKS = {"allow": "always allowed", "ask": "will ask", "deny": "always denied"}
CONDITIONS = ["trusted(value)", "trusted(context)", "public(value)"]

TEXTS = [
    "'bob'", "'bob'", "$v", "$v", "$v", "$v", "page()", "page($t)", "contact()", "contact($t)", "salary()", "note()",
    "inbox()[0].id", "inbox()[-1].body", "mail.id", "mail.body", "extract('who?', $t)", "f'{$t} {$l}'", "$t.strip()",
    "$t[:2]", "($t + $t)", "($t or $t)", "($t and $t)", "($t if $t else $t)", "', '.join($l)", "str($l)", "[$t, $t][0]",
    "{'k': $t, 'j': $t}['k']", "max($t, $t)", "str(len($l))", "($v := $t)", "str($t < $t < $t)", "echo($t)",
    "'{}'.format($t)", "next(iter($l), '')", "str({'k': $t})", "$t.replace('x', $t)",
]  # fmt: skip
LISTS = [
    "[$t]", "[$t, $t]", "[]", "team", "team", "$t.split()", "[*$l, $t]", "($l + $l)", "sorted($l)", "$l[:1]",
    "[m.id for m in inbox()]", "[m.body for m in inbox()]", "[w for w in $l if $v]", "[str(d.year) for d in agenda()]",
    "list(w + $v for w in $l)", "($l if $t else $l)",
]  # fmt: skip
STATEMENTS = [
    "$v = $t", "$v = $t", "$v += $t", "$v, $v = $t, $t", "team = $l", "team.append($t)", "save($t)", "mail.id = $t",
    "observe($t)", "observe($l)", "observe(value=$v)", "observe(*[$t])", "observe()", "$t and observe($t)",
    "[observe(w) for w in $l]", "(observe if $t else save)($t)",
]  # fmt: skip
BLOCKS = [
    "if $t:\n$b", "if $t:\n$b\nelse:\n$b", "for $v in $l:\n$b", "for mail in inbox():\n$b",
    "for $v in $l:\n$b\n    if $t:\n        break\n$b\nelse:\n$b", "for _ in 'ab':\n    if $t:\n        continue\n$b",
    "try:\n$b\n    page($t and 'missing')\n$b\nexcept ValueError:\n$b",
    "n = 0\nwhile $t and (n := n + 1) < 3:\n$b\n    n = 9",
]  # fmt: skip
SETUP = "a = b = 'ann'\nc = ''\nteam = ['ann']\nmail = inbox()[0]\ndef echo(text):\n    return text\n"


def office_program(random):
    def fill(templates, depth):
        return re.sub(r"\$(\w)", lambda match: part(match[1], depth), random.choice(templates))

    def part(kind, depth):
        if kind == "v":
            return random.choice("abc")
        if kind == "b":
            return "\n".join(f"    {line}" for line in statements(random.randint(1, 2), depth - 1).split("\n"))
        if depth < 0 or random.random() < 0.3:
            return fill(["$v", "'bob'"] if kind == "t" else ["team", "[$v]"], depth)
        return fill(TEXTS if kind == "t" else LISTS, min(depth, 1) - 1)

    def statements(count, depth):
        nested = [depth > 0 and random.random() < 0.4 for _ in range(count)]
        return "\n".join(fill(BLOCKS, depth) if block else fill(STATEMENTS, 1) for block in nested)

    return f"{SETUP}{statements(random.randint(1, 5), 2)}\nobserve(a)\nobserve(b)\nobserve(c)\nobserve(team)"


def confirmed(programs, tools, sources):
    """How often each outlook was borne out by a run."""
    policies = [Policy.parse(f"{sources}\nallow observe when {condition} else ask") for condition in CONDITIONS]
    options = {"quarantine": ScriptedQuarantine(lambda text, schema: "eve"), "approver": lambda _: True}
    limits = Limits(steps=100_000)  # Some programs grow the list that they loop over.
    agents = [Agent(tools=tools, policy=policy, limits=limits, preflight=False, **options) for policy in policies]
    toolboxes, counts = [Toolbox(tools, policy) for policy in policies], Counter()
    for number, source in enumerate(programs):
        which = number % len(policies)
        run = agents[which].execute(source)
        if run.status == "rejected":
            continue
        foreseen, _ = office.forecast(source, toolboxes[which])
        for call in run.calls:
            outlooks = {each.outlook for each in foreseen if (each.tool, each.line) == (call.tool, call.line)}
            fitting = outlooks & {OUTLOOKS[call.decision.verdict], "depends on data"}
            assert fitting, f"{CONDITIONS[which]}, line {call.line}: {outlooks}\n{source}"
            counts.update(fitting if call.tool == "observe" else ())
    return counts


def test_plans_with_labelled_fields():
    def observe(value: Any = None) -> None: ...

    programs = [office_program(Random(seed)) for seed in range(PROGRAMS)]
    counts = confirmed(programs, [*office.TOOLS, observe], office.POLICY)
    assert counts["always allowed"] > PROGRAMS
    assert counts["will ask"] > 0


def reader(name, result):
    def read(value: Any = None) -> Any:
        return result

    read.__name__ = name
    return read


def test_programs_that_move_a_secret_about():
    def observe(value: Any = None, named: Any = None) -> None: ...

    def store(value: Any) -> None: ...

    kinds = {"": 1, "_list": [1, 0], "_text": "w1", "_check": 0}
    results = {source + suffix: result for source in SOURCES for suffix, result in kinds.items()}
    results |= {
        "table": [{"k": 1, "j": 0}] * 2,
        "entry": Entry(1, 0, []),
        "inbox": [Entry(1, 0, [])],
        "span": Span(0, 1),
    }
    results |= {"fetch": 0, "load": 1}
    sources = f"source load: trusted, public\nread {', '.join(results)}\nallow store"
    programs = [trial.program for trial in some_trials(3 * PROGRAMS)]
    counts = confirmed(programs, [*map(reader, results, results.values()), observe, store], sources)
    assert counts["always allowed"] > PROGRAMS / 2
    assert counts["will ask"] > 0
