"""Check a `source` statement against one tool, and note what it says of one path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import suggest
from bactrian.grammar.policy_nodes import Span, Steps
from bactrian.interpreter.values.records import Record
from bactrian.policies.compiler import Compiler
from bactrian.policies.definitions import fail, follow
from bactrian.policies.signatures import describe, kinds
from bactrian.policies.source_conditions import SourceCompiler, When, compile_when
from bactrian.policies.terms import Scope, Term
from bactrian.policies.values import reach

_WORDS = ("trusted", "untrusted", "public", "private", "common_readers", "generated", "independent", "append_only")
_FORMS = ", ".join([*_WORDS, "readers(.FIELD, ...)", 'tag "NAME"', "author(.FIELD)"])


@dataclass(slots=True)
class Declaration:
    """What one `source` statement says of one path. None leaves a property to be inherited."""

    span: Span
    steps: Steps
    trusted: bool | None = None
    readers: Literal["public", "private", "common"] | Term | None = None
    tags: frozenset[str] = frozenset()
    author: Term | None = None
    independent: bool = False
    generated: bool = False
    append_only: bool = False
    when: When | None = None
    pack: bool = False
    fixed: bool = False
    """No `when` replaces it."""


def declare(statement: nodes.SourceStatement, path: nodes.Path, compiler: Compiler) -> Declaration:
    declared = Declaration(path.span, path.steps, pack=compiler.pack)
    # A pack or a glob may not fit every tool, and a path that does not fit fails closed.
    loose = compiler.pack or isinstance(path.base, nodes.Glob)
    compiler.own = Term(lambda scope: scope.part, Any if loose else follow(path, compiler.tool.returns, path.steps))
    if statement.condition:
        inner = SourceCompiler(compiler.known, compiler.tool, own=compiler.own, pack=compiler.pack)
        declared.when = compile_when(statement.condition, inner)
    for attribute in statement.attributes:
        name, given = split(attribute)
        said_twice = (name in ("trusted", "untrusted") and declared.trusted is not None) or (
            name in ("public", "private", "readers", "common_readers") and declared.readers is not None
        )
        if said_twice:
            fail(attribute, f"`{name}` contradicts what this source already says")
        match name, given:
            case "trusted" | "untrusted", None:
                declared.trusted = name == "trusted"
            case "public" | "private", None:
                declared.readers = "public" if name == "public" else "private"
            case "common_readers", None:
                declared.readers = "common"
            case "generated", None:
                declared.generated = True
            case "independent" | "append_only", None:
                if path.steps:
                    fail(attribute, f"`{name}` is said of a tool, not of a part of its result")
                if statement.condition:
                    fail(attribute, f"`{name}` is said of every call of a tool", "put it on a line without `when`")
                if name == "append_only" and not kinds(returns := compiler.tool.returns) <= {"list", "any"}:
                    fail(attribute, f"`append_only` needs a list, but `{compiler.tool.name}` gives {describe(returns)}")
                declared.independent |= name == "independent"
                declared.append_only |= name == "append_only"
            case "readers", [_, *_]:
                declared.readers = compiler.members(nodes.ListOf(attribute.span, tuple(given)), {}, {"text", "number"})
                if names := _own_fields(given):
                    declared.readers = replace(declared.readers, value=_getter(names))
            case "author", [author]:
                declared.author = compiler.term(author, {})
            case "tag", [nodes.Constant(value=str(tag))]:
                declared.tags |= {tag}
            case _:
                fail(attribute, f"unknown attribute `{attribute.span.text}`", suggest(name, _WORDS) or f"use: {_FORMS}")
    return declared


def _own_fields(given: Sequence[nodes.Node]) -> list[Any]:
    """The names in `readers(.a, .b)`, if it holds nothing else."""
    names = [one.steps[0] for one in given if isinstance(one, nodes.Path) and not one.base and len(one.steps) == 1]
    return names if len(names) == len(given) and all(names) else []


def _getter(names: list[str]) -> Callable[[Scope], Any]:
    """The usual readers, in one step: this runs once for every record."""

    def get(scope: Scope) -> Any:
        fields = vars(scope.part) if isinstance(scope.part, Record) else scope.part
        if type(fields) is dict:
            return [*map(fields.get, names)]
        return [reach(fields, (name,)) for name in names]

    return get


def split(attribute: nodes.Name | nodes.Apply) -> tuple[str, Sequence[nodes.Node] | None]:
    """The name of an attribute, and its arguments if it has any."""
    if isinstance(attribute, nodes.Name):
        return attribute.name, None
    return attribute.function.name, attribute.arguments
