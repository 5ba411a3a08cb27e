"""All that `bactrian policy check` has to say of a policy."""

from collections.abc import Iterable

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.policies.policy import Policy, binding_of
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.tooling.cases import check_tests
from bactrian.policies.tooling.lint import lint
from bactrian.policies.tooling.undeclared_storage import undeclared_storage


def check_policy(policy: Policy, signatures: Iterable[ToolSignature]) -> list[Diagnostic]:
    """Every error against these tools or, when there is none, every warning."""
    binding = binding_of(policy, signatures)
    check_tests(binding)
    return binding.errors or [*lint(binding), *undeclared_storage(binding)]
