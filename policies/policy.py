"""A policy as written, before it meets any tools."""

import inspect
import os
from collections.abc import Iterable
from pathlib import Path

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.grammar.errors import PolicyError
from bactrian.policies.binding import Binding
from bactrian.policies.definitions import FUNCTIONS, Facts
from bactrian.policies.loading import Loader
from bactrian.policies.rulebook import Rulebook
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.storage import Storage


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


def binding_of(policy: Policy, signatures: Iterable[ToolSignature]) -> Binding:
    """The statements sorted by tool, with an error for each that does not fit."""
    binding = Binding(policy._statements, signatures, policy._facts)
    Storage(binding)  # For its errors.
    return binding


def fitting_binding(policy: Policy, signatures: Iterable[ToolSignature]) -> Binding:
    """Raises `PolicyError` if the policy does not fit these tools."""
    binding = binding_of(policy, signatures)
    if binding.errors:
        raise PolicyError(binding.errors)
    return binding


def bind_policy(policy: Policy, signatures: Iterable[ToolSignature]) -> Rulebook:
    """The rules for these tools. Raises `PolicyError` if they do not fit."""
    return Rulebook(fitting_binding(policy, signatures))


def _fact_problem(name: str, fact: object) -> Diagnostic | None:
    if name in FUNCTIONS:
        return Diagnostic(message=f"the fact `{name}` has the name of a built-in function", help="rename it")
    if not callable(fact):
        return Diagnostic(message=f"the fact `{name}` is not a function", help="wrap a value: `lambda: value`")
    if inspect.iscoroutinefunction(fact):
        return Diagnostic(message=f"the fact `{name}` is async", help="a fact is a plain function")
    return None
