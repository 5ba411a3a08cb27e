"""A policy as written, before it meets any tools."""

import inspect
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.grammar.errors import PolicyError
from bactrian.policies.binding import Binding
from bactrian.policies.definitions import FUNCTIONS, Facts
from bactrian.policies.loading import Loader
from bactrian.policies.rulebook import Rulebook
from bactrian.policies.signatures import ToolSignature

if TYPE_CHECKING:
    from bactrian.policies.cases import TestReport


class Policy:
    """Says where data comes from and where it may go. Make one with `load` or `parse`."""

    def __init__(self, loader: Loader, facts: Facts | None) -> None:
        self._statements = tuple(loader.statements)
        self._facts = dict(facts or {})
        self._digest = loader.digest()
        problems = [problem for name, fact in self._facts.items() if (problem := _fact_problem(name, fact))]
        if problems:
            raise PolicyError(problems)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, facts: Facts | None = None) -> "Policy":
        """Read a policy file. `facts` are the functions that it may call. Raises `PolicyError`."""
        loader = Loader()
        loader.add_file(Path(path))
        return cls(loader, facts)

    @classmethod
    def parse(cls, text: str, *, facts: Facts | None = None) -> "Policy":
        """As `load`, from text. Included files are looked for in the working directory."""
        if not isinstance(text, str):
            raise TypeError(f"expected the text of a policy, not {type(text).__name__}; `Policy.load` reads a file")
        loader = Loader()
        loader.add_text(text, None, Path())
        return cls(loader, facts)


def digest_of(policy: Policy) -> str:
    """Identifies the statements, included ones too. It does not cover facts."""
    return policy._digest


def check_policy(policy: Policy, signatures: Iterable[ToolSignature]) -> list[Diagnostic]:
    """Every error against these tools or, when there is none, every warning."""
    from bactrian.policies.cases import check_tests
    from bactrian.policies.lint import lint

    binding = Binding(policy._statements, signatures, policy._facts)
    check_tests(binding)
    return binding.errors or lint(binding)


def run_policy_tests(policy: Policy, signatures: Iterable[ToolSignature]) -> "TestReport":
    """Run the policy's `test` blocks. No tool is called. Raises `PolicyError` if policy or tests do not fit."""
    from bactrian.policies.cases import run_tests

    return run_tests(policy._statements, signatures, policy._facts)


def bind_policy(policy: Policy, signatures: Iterable[ToolSignature]) -> Rulebook:
    """The rules for these tools. Raises `PolicyError` if they do not fit."""
    binding = Binding(policy._statements, signatures, policy._facts)
    if binding.errors:
        raise PolicyError(binding.errors)
    return Rulebook(binding)


def _fact_problem(name: str, fact: object) -> Diagnostic | None:
    if name in FUNCTIONS:
        return Diagnostic(message=f"the fact `{name}` has the name of a built-in function", help="rename it")
    if not callable(fact):
        return Diagnostic(message=f"the fact `{name}` is not a function", help="wrap a value: `lambda: value`")
    if inspect.iscoroutinefunction(fact):
        return Diagnostic(message=f"the fact `{name}` is async", help="a fact is a plain function")
    return None
