"""INVARIANT monitor: outside `interpreter/monitor/`, the evaluator joins no label and touches no control state."""

import ast
from collections import Counter
from pathlib import Path

import pytest

from bactrian import Limits
from bactrian.interpreter.labels import CLEAN
from bactrian.interpreter.limits import Meter
from bactrian.interpreter.monitor import Monitor

INTERPRETER = Path(__file__).parents[1] / "interpreter"
# The forecast works on estimates, and the gate judges every call again.
EVALUATOR = [
    path
    for path in sorted(INTERPRETER.rglob("*.py"))
    if path.relative_to(INTERPRETER).parts[0] not in ("monitor", "forecast", "labels.py")
]
TYPES = {"Label", "LabelTree", "Value"}
LABEL_PARTS = {"origins", "readers", "tags", "trail", "covers", "label", "shape", "layout", "cohort", "cohorts"}
HARMLESS = {"meter", "blame", "failure", "output", "backlog", "coroutines", "outside"}


def monitor_members():
    m = Monitor(None, Meter(Limits()), CLEAN, CLEAN)
    m.coroutines.close()
    return {name for name in dir(m) if not name.startswith("_")}


def breaches(source, *, compiles=True):
    """Code that `compiles` plans may not even name the clean label, with which it could drop another."""
    guarded = monitor_members() - HARMLESS
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module="bactrian.interpreter.labels"):
                allowed = TYPES if compiles else {*TYPES, "CLEAN"}
                yield from (f"imports {alias.name}" for alias in node.names if alias.name not in allowed)
            case ast.ImportFrom() | ast.Import() if any(alias.name.endswith("labels") for alias in node.names):
                yield "imports the module of labels"
            case ast.Call(func=ast.Name(id="Label")):
                yield "makes a label"
            case ast.Attribute(value=ast.Name(id="m") | ast.Attribute(attr="m"), attr=name):
                if name in guarded or not isinstance(node.ctx, ast.Load):
                    yield f"touches m.{name}"
            case ast.Attribute(value=ast.Name(id="self" | "c")):
                pass
            case ast.Attribute(attr=name) if name in LABEL_PARTS | {"risk", "guards", "inherited", "heap"}:
                if compiles or not isinstance(node.ctx, ast.Load):
                    yield f"touches .{name}"
            case ast.arg(annotation=annotation) if annotation and "Monitor" in ast.unparse(annotation):
                yield from [] if node.arg == "m" else [f"calls the monitor {node.arg}, where this test looks for m"]


@pytest.mark.parametrize("path", EVALUATOR, ids=lambda path: str(path.relative_to(INTERPRETER)))
def test_only_the_monitor_moves_labels(path):
    assert list(breaches(path.read_text("utf-8"), compiles=path.parent.name == "compile")) == []


@pytest.mark.parametrize(
    "source",
    [
        "from bactrian.interpreter.labels import join",
        "from bactrian.interpreter.labels import CLEAN",
        "from bactrian.interpreter import labels",
        "import bactrian.interpreter.labels",
        "value = target, Label()",
        "m.context = outer",
        "c.m.guard(label)",
        "m.output = []",
        "state = m; state.risk = other",
        "walk.label = other",
        "value[1].origins",
        "def f(machine: monitor.Monitor): pass",
    ],
)
def test_a_breach_is_noticed(source):
    assert list(breaches(source))


def test_the_monitor_stays_small_enough_to_read():
    """The prose with which a module opens does not count. What only saves time has a cap of its own."""
    lines = Counter()
    for path in (INTERPRETER / "monitor").rglob("*.py"):
        source = path.read_text("utf-8")
        is_quick_path = path.parent.name == "inlining" or path.name == "fast_paths.py"
        lines[is_quick_path] += source.count("\n") - ast.parse(source).body[0].end_lineno
    assert lines[False] <= 3_200 and lines[True] <= 1_000, lines
