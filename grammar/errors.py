"""The exceptions that a host can meet.

BactrianError
├── ModelError        a model that gave no usable reply (defined beside `Model`)
├── PlanSyntaxError   plan text that cannot be parsed
├── PolicyError       a policy that cannot be loaded, or does not fit the tools
├── SourceError       a plan or policy file that cannot be read as text
├── StoreError        a store that cannot be used (defined beside `Store`)
└── ToolDefinitionError   a function that cannot be a tool (defined beside `Tool`)
"""

from collections.abc import Iterable

from bactrian.grammar.diagnostics import Diagnostic, render


class BactrianError(Exception):
    """The base of every exception that Bactrian raises."""


class _DiagnosedError(BactrianError):
    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return render(self.diagnostics)


class PlanSyntaxError(_DiagnosedError):
    """A plan is not Python, or is too large or too deep. `diagnostics` says where."""


class PolicyError(_DiagnosedError):
    """A policy is malformed, or does not fit the tools. `diagnostics` lists every problem."""


class SourceError(_DiagnosedError):
    """A file is missing, too large or not text. `diagnostics` says which."""
