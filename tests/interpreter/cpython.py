"""Runs a program both as a plan and under CPython, the oracle."""

import builtins
import decimal
import io
import sys
import warnings
from functools import partial
from types import ModuleType
from typing import NamedTuple

from bactrian import Agent, Policy

AGENT = Agent(tools=[], policy=Policy.parse(""))


class Answer(NamedTuple):
    output: str
    error: str | None
    """The name of the exception that ended the program."""


def cpython_answer(source):
    output, main = io.StringIO(), ModuleType("__main__")
    main.print = partial(builtins.print, file=output)
    with warnings.catch_warnings(action="ignore"), decimal.localcontext():
        code = compile(source, "<program>", "exec")
        real, sys.modules["__main__"] = sys.modules["__main__"], main  # Where dataclasses and pydantic look up names.
        try:
            exec(code, vars(main))
        except Exception as error:
            return Answer(output.getvalue(), type(error).__name__)
        finally:
            sys.modules["__main__"] = real
    return Answer(output.getvalue(), None)


def plan_answer(source):
    run = AGENT.execute(source)
    if run.status == "completed":
        return Answer(run.output, None)
    if run.status == "failed":
        return Answer(run.output, run.error.message.partition(":")[0])
    return Answer(run.output, f"{run.status}: {run.error.message}")
