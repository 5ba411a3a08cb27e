"""Small model-written programs, each compared with CPython.

A line `--- title` starts a program. One that ends in an exception says so, as `--- title: ValueError`, so that a
slip in a program cannot pass as agreement.
"""

import re
from pathlib import Path

import pytest

from tests.interpreter.cpython import cpython_answer, plan_answer


def programs():
    for path in sorted(Path(__file__).with_name("programs").glob("*.txt")):
        _, *parts = re.split(r"^--- (.*)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for heading, source in zip(parts[::2], parts[1::2], strict=True):
            title, _, error = heading.partition(": ")
            yield pytest.param(source, error or None, id=f"{path.stem}: {title}")


@pytest.mark.parametrize(("source", "error"), list(programs()))
def test_a_program_gives_cpythons_answer(source, error):
    expected = cpython_answer(source)
    assert expected.error == error
    assert plan_answer(source) == expected
