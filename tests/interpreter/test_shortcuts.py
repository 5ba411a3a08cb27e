"""The quick paths change nothing: not a value, not an origin, a reader or a tag, not an error."""

import importlib
import operator
import re
import threading
from datetime import date
from pathlib import Path

import pytest

from bactrian import Agent, Limits, Policy
from bactrian.interpreter import library
from bactrian.interpreter.library import lookup
from bactrian.interpreter.library.entry import Result
from bactrian.interpreter.library.regex_syntax import translate
from bactrian.interpreter.memory import LARGE
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.inlining.writer import Writer
from tests.interpreter import loop_programs, test_library_labels
from tests.interpreter.flow_programs import for_trials
from tests.interpreter.two_worlds import leak, quick_path_difference, quick_paths
from tests.profiles import scaled

WORKLOADS = Path(__file__).parents[2] / "benchmarks" / "workloads"
LOOPS = scaled(len(loop_programs.BODIES), 1_000)
PROGRAMS = scaled(150, 1_000)
TEXT = """
word = ["Ann Lee", "bob"][secret(0) % 2]
row = {"to": " Cy ", "from": mail_text(), "body": word}
counts = {}
for part in word.split() + ["ann", web_text()]:
    counts[part] = counts.get(part, 0) + len(part)
for part in word.split():
    fresh, kept = [], [[], counts][len(counts) > 9]
    if "n" in part:
        fresh.append(1)
    if "n" in part:
        kept.clear()
    observe(fresh)
observe(row["to"].strip())
observe("nn" in row["body"].lower())
observe((len(counts), len(row), row.get("to"), counts.get("bob", 1)))
"""


@pytest.mark.parametrize("variant", [0, 1])
def test_work_on_text_is_the_same_without_them(variant):
    found = quick_path_difference(TEXT, {"secret": variant})
    assert found is None, found


@pytest.mark.parametrize("shard", range(scaled(1, 10)))
def test_a_generated_program_does_the_same_without_them(shard):
    def same(trial):
        found = quick_path_difference(trial.program, trial.base)
        assert found is None, found

    for_trials(same, PROGRAMS, shard)


def check_loop(program, base):
    found = leak(program, (1,), base=base) or quick_path_difference(program, base)
    assert found is None, found


@pytest.mark.parametrize("shard", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, scaled(4, 10)))])
def test_a_loop_that_calls_no_tool_leaks_nothing_and_does_the_same_without_them(shard):
    for program, base in loop_programs.programs(LOOPS, shard):
        check_loop(program, base)


@pytest.mark.parametrize(
    "program",
    [
        "later = [lambda x=x: observe(x) for x in rows]",
        "def make(v):\n    return lambda tool=observe: tool(v)\nlater = [make(x) for x in rows]",
        "for x in rows:\n    def show(v=x):\n        observe(v)\n    later += [show]",
        "def show(v):\n    yield observe(v)\nfor it in [show(x) for x in rows]:\n    next(it)",
        "for it in [(observe(y) for y in [x]) for x in rows]:\n    next(it)",
        "def work(x):\n    later.append(lambda: observe(x))\n    for x in rows:\n        1 / 0\n"
        "try:\n    work(0)\nexcept Exception:\n    pass",
        "def key(x):\n    raise ValueError(lambda: observe(x))\n"
        "try:\n    sorted(rows, key=key)\nexcept ValueError as error:\n    error.args[0]()",
    ],
)
def test_an_item_keeps_its_label_for_a_tool_call_that_is_made_after_the_loop(program):
    check_loop(f"rows, later = secret_list(), []\n{program}\nfor each in later:\n    each()", {})


@pytest.mark.parametrize(
    ("lost", "program"),
    [
        (r"= join\(l\d+, l\d+\)$", "y = a + b"),
        (r"join\(l\d+, held\)", "y = row['a']"),
        (r"m\.guard\(", "try:\n    1 // (a + 1)\n    y = 1\nexcept Exception:\n    pass"),
        (r"m\.leave\(", "if a:\n    y = 1"),
        (r"m\.conclude\(", "y = [[], []][a].append(1)"),
        (r"^if not CLEAN is", "y = [a]"),
    ],
)
def test_a_label_that_inlined_code_loses_is_noticed(lost, program, monkeypatch):
    """The mutants of the monitor do not reach the source that it writes."""
    program, line = f"a, b = secret(0), wage(0)\nrow, y = {{'a': a}}, 0\n{program}\nobserve(y)", Writer.line
    assert quick_path_difference(program, {}) is None
    monkeypatch.setattr(Writer, "line", lambda w, text: line(w, "pass" if re.search(lost, text) else text))
    assert quick_path_difference(program, {})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("step", [19, pytest.param(1, marks=pytest.mark.slow)])
def test_an_entry_of_the_library_does_the_same_when_inlined(step):
    for name, source in test_library_labels.CASES[::step]:
        sample = test_library_labels.Sample(name, source)
        for value, program in sample.variants():
            # Through a variable, since nothing that calls a tool is inlined.
            program, seen = "hidden = secret()\n" + program.replace("secret()", "hidden"), []
            for enabled in (True, False):
                with quick_paths(enabled):
                    seen.append(test_library_labels.observe(program, value))
            assert seen[0] == seen[1], program


def test_short_text_cannot_ask_much_of_an_entry():
    """Which is why a call with such arguments alone need not work out its cost."""
    texts = ["", "%c" * (LARGE // 2 - 1), "\t\U0001f600" * (LARGE // 2 - 1), "9" * (LARGE - 1), date.max, 1e308]
    calls = [given for a in texts for b in texts for given in ([a], [a, b], [a, "", b], [a, [str(b)] * 32])]
    entries = [each for each in library.all_entries() if each.cost and each.result is not Result.LAZY]
    costs = []
    for entry in set(entries) - set(lookup.CONSTRUCTORS.values()):
        for given in calls:
            try:
                costs.append(operator.index(entry.cost(*given)))
            except Exception:  # A limit is not one of these.
                continue
    assert 0 < max(costs) < 2_000_000


def test_a_very_long_expression_is_not_written_out(monkeypatch):
    """Python's compiler would run out of stack, and take memory that no limit counts."""
    written, line = [], Writer.line
    monkeypatch.setattr(Writer, "line", lambda w, text: (written.append(text), line(w, text)))
    with quick_paths(True):
        run = Agent(tools=[], policy=Policy.parse("")).execute("n = 1\nprint(len(f'" + "{n}a" * 150 + "'))")
    assert run.output == "300\n" and max(map(len, written)) < 2_000


@pytest.mark.parametrize("text", ["s[1:]", "s + ''", "s.upper()", "f'{s}.'"])
def test_short_text_is_paid_for_by_its_size(text):
    """Small values count against no limit but the steps, at eight bytes to a step."""
    program = f"s, out = '\U0001f600' * 100, []\nfor n in range(1000):\n    out += [{', '.join([text] * 10)}]"
    run = Agent(tools=[], policy=Policy.parse(""), limits=Limits(steps=10_000 * 400 // 8)).execute(program)
    assert run.status == "exhausted"


def test_a_pattern_that_cpython_is_slow_to_compile_is_left_to_the_other_engine():
    assert translate("(?i)[a-z\u4e00-\u9fff]x", 0).longest_safe > 0
    assert translate("(?i)" + "[\x00-\uffff]" * 9, 0).longest_safe == 0


def test_no_text_of_a_plan_becomes_source(monkeypatch):
    written, line = [], Writer.line
    monkeypatch.setattr(Writer, "line", lambda w, text: (written.append(text), line(w, text)))
    program = """
def zebra(zebra_a, zebra_b=1):
    return {"zebra": zebra_a}["zebra"]
for zebra_n in range(100):
    zebra_x = f"zebra{zebra_n:z>777}" + str(zebra(777, zebra_b="zebra"))
    if zebra_n < 0:
        zebra_x.zebra(zebra_x.zebra, dict(zebra=777.0))
"""
    run = Agent(tools=[], policy=Policy.parse("")).execute(program + "class A(BaseModel):\n    zebra: int")
    assert run.status == "completed", run.error
    assert len(written) > 30 and [text for text in written if re.search("zebra|777", text)] == []


@pytest.mark.parametrize(
    "body",
    ["x = [1, int('a' if n == 99 else '1')]", "if n:\n        y = 1\n        x = 1 // (99 - n)", "x = f(n).strip()"],
)
def test_an_error_in_inlined_code_is_shown_at_the_same_place(body, monkeypatch):
    program = f"def f(n):\n    return '' if n < 99 else [][n]\nfor n in range(100):\n    {body}"
    agent = Agent(tools=[], policy=Policy.parse(""))
    inlined = agent.execute(program).error
    monkeypatch.setattr(fast_paths, "ENABLED", False)
    assert inlined and str(inlined) == str(agent.execute(program).error)


def test_a_helper_that_runs_often_does_not_wait_for_the_reads_that_it_is_handed():
    meeting = threading.Barrier(3, timeout=20)

    def page(n: int) -> int:
        return meeting.wait() * 0

    plan = "out = []\ndef keep(x):\n    out.append(x)\nfor n in range(200):\n    keep(0)\n"
    plan += "for n in range(3):\n    keep(page(n))\nprint(sum(out))"
    run = Agent(tools=[page], policy=Policy.parse("read page")).execute(plan)
    assert (run.error, run.output) == (None, "0\n")


@pytest.mark.parametrize("path", sorted(WORKLOADS.glob("*.plan")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_workload_of_the_benchmark_gives_cpythons_text(path, monkeypatch):
    monkeypatch.syspath_prepend(WORKLOADS.parent)
    tools = importlib.import_module("workloads.tools")
    tools.delivered.clear()
    agent = Agent(tools=tools.TOOLS.values(), policy=Policy.load(WORKLOADS / "workloads.policy"))
    assert agent.execute(path.read_text()).error is None
    exec(path.read_text(), {"__name__": __name__, **tools.TOOLS})
    ours, theirs = tools.delivered
    assert ours == theirs
