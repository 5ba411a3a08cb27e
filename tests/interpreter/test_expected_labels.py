"""Small model-written programs, with the labels that they must give beside their lines.

The programs are in `labels/`, and use the tools of `worlds`. A line `--- title` starts one; a program that stops says
with what, as `--- title: Untracked`. Every source has variant 0. A label is written as the sources that it is the join
of, or `clean`, and must match exactly.

    observe(a, b)  #: secret web, clean      the label of each argument, in a clean context
    observe(a)  #: clean in mail             the same, in the context `mail`
    observe(a)  #: clean; secret             a line that runs twice
    observe(a, b)  #: spread = wage          any other part of the call, by the name that `worlds` gives it
    #: output = secret                       on a line of its own, a part of what the plan leaves behind

Each program must give these labels with and without the quick paths and overlap, and must also pass the oracle.
"""

import re
from itertools import product
from pathlib import Path

import pytest

from tests.interpreter.two_worlds import leak, quick_paths
from tests.interpreter.worlds import Run


def cases():
    for path in sorted(Path(__file__).with_name("labels").glob("*.txt")):
        _, *parts = re.split(r"^--- (.*)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for heading, program in zip(parts[::2], parts[1::2], strict=True):
            title, _, error = heading.partition(": ")
            yield f"{path.stem}: {title}", program, error or None


def described(event, expected):
    """The labels of an event, in the form that `expected` has."""
    if "=" in expected:
        names = [each.partition(" = ")[0] for each in expected.split(", ")]
        return ", ".join(f"{name} = {event.parts[name].label}" for name in names)
    labels = ", ".join(str(part.label) for name, part in event.parts.items() if name.startswith("argument"))
    return f"{labels} in {event.context}".removesuffix(" in clean").strip()


def annotated(program, run):
    """The program, with the labels of this run in place of those that it expects."""
    lines = []
    for number, line in enumerate(program.splitlines(), 1):
        code, mark, expected = line.partition("#: ")
        calls = [call for call in run.calls if (call.what, call.line) == ("observe", number)]
        events = () if not mark else calls if code.strip() else [run.ending]
        lines.append(code + mark + "; ".join(described(event, expected.partition("; ")[0]) for event in events))
    return lines


def check(program, error):
    assert "#: " in program, "the program expects nothing"
    for quick, overlap in product([True, False], repeat=2):
        with quick_paths(quick):
            run = Run(program, {}, overlap=overlap)
        assert (run.error and type(run.error).__name__) == error, run.diagnostic
        assert annotated(program, run) == program.splitlines(), f"{quick=}, {overlap=}"


@pytest.mark.parametrize(("program", "error"), [pytest.param(*case, id=title) for title, *case in cases()])
def test_a_program_gives_the_labels_beside_its_lines(program, error):
    check(program, error)
    assert leak(program, may_be_untracked=error == "Untracked") is None


@pytest.mark.parametrize("expected", ["clean", "secret wage", "secret in web", "secret; secret", "spread = secret"])
def test_a_wrong_expectation_fails(expected):
    with pytest.raises(AssertionError):
        check(f"observe(secret(0))  #: {expected}", None)
