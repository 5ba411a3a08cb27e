"""The statements and expressions of a policy, as written."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from bactrian.grammar.diagnostics import Diagnostic

Steps = tuple[str | None, ...]
"""A way into a value: field names, and None for `[*]`."""


@dataclass(frozen=True, slots=True)
class Span:
    file: str | None
    line: int
    column: int
    text: str
    """What it covers, on one line and without comments."""
    end_column: int = field(repr=False)
    source_line: str = field(repr=False)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"line {self.line}"

    def diagnostic(
        self, message: str, help: str | None = None, severity: Literal["error", "warning"] = "error"
    ) -> Diagnostic:
        return Diagnostic(
            message=message,
            line=self.line,
            column=self.column,
            end_column=self.end_column,
            source_line=self.source_line,
            help=help,
            file=self.file,
            severity=severity,
        )


@dataclass(frozen=True, slots=True)
class Node:
    span: Span


@dataclass(frozen=True, slots=True)
class Name(Node):
    name: str
    quoted: bool = False
    optional: bool = False
    """Written `cc?`: an argument that the tool need not have."""


@dataclass(frozen=True, slots=True)
class Glob(Node):
    name: str


@dataclass(frozen=True, slots=True)
class Constant(Node):
    value: str | int | float


@dataclass(frozen=True, slots=True)
class ListOf(Node):
    members: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class DictOf(Node):
    entries: tuple[tuple[Constant, Node], ...]


@dataclass(frozen=True, slots=True)
class Path(Node):
    base: Node | None
    """None in `.sender`, which starts at the part that a source declares."""
    steps: Steps


@dataclass(frozen=True, slots=True)
class Without(Node):
    base: Node
    names: tuple[Name, ...]


@dataclass(frozen=True, slots=True)
class Option(Node):
    """`per=user`, among the arguments of a function."""

    name: Name
    value: Node


@dataclass(frozen=True, slots=True)
class Apply(Node):
    function: Name
    arguments: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Quantifier(Node):
    function: Name
    body: Node
    variable: Name
    collection: Node


@dataclass(frozen=True, slots=True)
class Compare(Node):
    left: Node
    operator: str
    right: Node


@dataclass(frozen=True, slots=True)
class Not(Node):
    operand: Node


@dataclass(frozen=True, slots=True)
class Logic(Node):
    operator: Literal["and", "or"]
    operands: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class SourceStatement(Node):
    paths: tuple[Path, ...]
    condition: Node | None
    attributes: tuple[Name | Apply, ...]


@dataclass(frozen=True, slots=True)
class LowerStatement(Node):
    tools: tuple[Name | Glob, ...]
    attributes: tuple[Name | Apply, ...]


@dataclass(frozen=True, slots=True)
class Access(Node):
    """A writer or a reader of some storage."""

    tool: Name | Glob
    keys: tuple[Name, ...]
    """Its arguments that name keys, where they are not the storage's own, as in `move_file(source, destination)`."""


@dataclass(frozen=True, slots=True)
class StorageStatement(Node):
    name: Name
    key: Name | None
    writers: tuple[Access, ...]
    readers: tuple[Access, ...]


@dataclass(frozen=True, slots=True)
class RuleStatement(Node):
    verb: Literal["read", "allow", "ask", "deny"]
    tools: tuple[Name | Glob, ...]
    roles: tuple[Name, ...]
    condition: Node | None
    else_ask: bool
    because: str | None


@dataclass(frozen=True, slots=True)
class NeverStatement(Node):
    """An invariant: no such call is allowed or can be approved. If `unasked`, none is allowed without a person."""

    tools: tuple[Name | Glob, ...]
    unasked: bool
    roles: tuple[Name, ...]
    condition: Node | None
    because: str | None


@dataclass(frozen=True, slots=True)
class Let(Node):
    name: Name
    parameters: tuple[Name, ...]
    body: Node


@dataclass(frozen=True, slots=True)
class Roles(Node):
    names: tuple[Name, ...]


@dataclass(frozen=True, slots=True)
class IncludeFile(Node):
    path: str


@dataclass(frozen=True, slots=True)
class IncludePack(Node):
    pack: Name
    renames: tuple[tuple[Node, tuple[Node, ...]], ...]
    """Each name or field of the pack, with the host's names for it."""


@dataclass(frozen=True, slots=True)
class Given(Node):
    target: Node
    value: Node


@dataclass(frozen=True, slots=True)
class Expectation(Node):
    tool: Name
    arguments: tuple[tuple[Name, Node], ...]
    verdict: Name


@dataclass(frozen=True, slots=True)
class TestBlock(Node):
    title: str
    roles: tuple[Name, ...]
    steps: tuple[Given | Expectation, ...]
