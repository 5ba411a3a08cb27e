"""The label tests notice the loss of nearly any join, guard or taint of the monitor, and the rest are explained."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.interpreter.mutants import complaints
from tests.interpreter.schemata import Mutant

CAUGHT = {Mutant("f", f"join(a, b{n}) without a", "x.py:1"): ("generated", 1) for n in range(19)}
SURVIVOR = {Mutant("g", "m.guard(a) without its label", "x.py:2"): (None, 3)}
REASON = {"g": {"m.guard(a) without its label": "the caller has guarded it"}}


@pytest.mark.slow
def test_the_mutants_of_the_monitor_are_caught():
    command = [sys.executable, "-m", "tests.interpreter.mutants"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize(
    ("results", "reasons", "expected"),
    [
        (CAUGHT | SURVIVOR, REASON, []),
        (CAUGHT | SURVIVOR, {}, ["survives (3 checks reach it): x.py:2, g: m.guard(a) without its label"]),
        (CAUGHT, REASON, ["explained, but gone: g: m.guard(a) without its label"]),
        (CAUGHT, {"f": {"join(a, b0) without a": "why"}}, ["explained, but caught: f: join(a, b0) without a"]),
        (SURVIVOR, REASON, ["fewer than 95% are caught"]),
    ],
)
def test_what_fails_a_mutation_run(results, reasons, expected):
    assert list(complaints(results, reasons)) == expected
