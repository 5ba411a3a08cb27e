"""What a policy declares about each tool's result, as a tree of parts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import suggest
from bactrian.grammar.policy_nodes import Span, Steps
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.interpreter.values.records import Record
from bactrian.policies.compiler import Compiler
from bactrian.policies.definitions import fail, follow
from bactrian.policies.terms import Scope, Term
from bactrian.policies.values import reach, reader_set

NOBODY: frozenset[str] = frozenset()
_WORDS = ("trusted", "untrusted", "public", "private", "common_readers", "generated", "independent")
_FORMS = ", ".join([*_WORDS, "readers(.FIELD, ...)", 'tag "NAME"', "author(.FIELD)"])


@dataclass(slots=True)
class Declaration:
    """What one `source` statement says of one path. None leaves a property to be inherited."""

    span: Span
    steps: Steps
    trusted: bool | None = None
    readers: Literal["public", "private", "common"] | Term | None = None
    tags: frozenset[str] = NOBODY
    author: Term | None = None
    independent: bool = False
    generated: bool = False


@dataclass(frozen=True, slots=True)
class Part:
    """A declared path, or one on the way to it, with what it inherits."""

    label: Label
    """Private wherever the readers depend on the value."""
    named_readers: bool
    readers: tuple[Term, ...] | None
    """Groups that a reader must be in all of. None if the readers are inherited."""
    author: Term | None
    fields: dict[str, Part]
    each: Part | None
    strictest: Label
    """Covers this part and all below it, whatever the value."""
    adds: bool
    """Whether it, or a part below it, can be stricter than the container around it."""
    adds_below: bool
    generated: bool = False
    """Whether the tool makes it up by itself, whatever it is given or has stored."""

    def child(self, key: Hashable) -> Part | None:
        return (self.fields.get(key) if isinstance(key, str) else None) or self.each


class Bounds(NamedTuple):
    """The least and the most that a policy declares for a read, before the call's own inputs are joined."""

    least: Label
    most_whole: Label
    """Covers all the parts of what is read, too."""
    independent: bool


def declare(statement: nodes.SourceStatement, path: nodes.Path, compiler: Compiler) -> Declaration:
    declared = Declaration(path.span, path.steps)
    returns = compiler.tool.returns
    # A pack or a glob may not fit every tool, and a path that does not fit fails closed.
    loose = compiler.pack or isinstance(path.base, nodes.Glob)
    compiler.own = Term(lambda scope: scope.part, Any if loose else follow(path, returns, path.steps))
    for attribute in statement.attributes:
        name, given = (attribute.name, None) if isinstance(attribute, nodes.Name) else _split(attribute)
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
            case "independent", None:
                if path.steps:
                    fail(attribute, "`independent` is said of a tool, not of a part of its result")
                declared.independent = True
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


def build(tool: str, declarations: Sequence[Declaration]) -> Part:
    """Where two declarations meet at one path the stricter wins, so their order never matters."""
    return _build(tool, declarations, 0, Label(frozenset({tool}), NOBODY), False)


def bounds(root: Part, path: Iterable[str | None], independent: bool) -> Bounds:
    least, most = _least(root), root.strictest if root.fields or root.each else root.label
    # A value that does not fit its path puts the strictest label below on the container, so that is the only `most`.
    part: Part | None = root
    for step in path:
        part = part and (part.each if step is None else part.child(step))
        least = join(least, _least(part)) if part else least
    return Bounds(least, most, independent)


def readers_of(part: Part, value: Any, scope: Scope) -> frozenset[str] | None:
    """Who may read a part that declares its readers. If they cannot be found, only the user may."""
    if not part.readers:
        return part.label.readers
    scope.part = value
    readers = None
    try:
        for group in part.readers:
            names = reader_set(group.value(scope))
            readers = names if readers is None else readers & names
    except Exception:
        return NOBODY
    return readers


def nearest(root: Part, steps: Steps) -> Part:
    """The part that a path inherits from."""
    part = root
    for step in steps:
        child = part.child(step)
        if child is None:
            break
        part = child
    return part


def _build(tool: str, declarations: Sequence[Declaration], depth: int, inherited: Label, named: bool) -> Part:
    here = [declared for declared in declarations if len(declared.steps) == depth]
    trust = [declared.trusted for declared in here if declared.trusted is not None]
    audiences = [declared.readers for declared in here if declared.readers is not None]
    groups = () if "private" in audiences else tuple(group for group in audiences if isinstance(group, Term))
    label = Label(
        (NOBODY if all(trust) else frozenset({tool})) if trust else inherited.origins,
        (None if all(audience == "public" for audience in audiences) else NOBODY) if audiences else inherited.readers,
        inherited.tags.union(*(declared.tags for declared in here)),
    )
    narrows = bool(audiences) and label.readers is not None and named
    common = "common" in audiences and "private" not in audiences
    named = (bool(groups) or common) if audiences else named
    below = [declared for declared in declarations if len(declared.steps) > depth]
    children = {
        step: _build(tool, [one for one in below if one.steps[depth] in (step, None)], depth + 1, label, named)
        for step in dict.fromkeys(declared.steps[depth] for declared in below)
    }
    if common:
        groups += (_common_readers(children),)
    adds_below = any(child.adds for child in children.values())
    return Part(
        label=label,
        named_readers=named,
        readers=groups if audiences else None,
        author=next((declared.author for declared in here if declared.author), None),
        fields={step: child for step, child in children.items() if step is not None},
        each=children.get(None),
        strictest=join_all([label, *(child.strictest for child in children.values())]),
        adds=narrows or not inherited.covers(label) or adds_below,
        adds_below=adds_below,
        generated=any(declared.generated for declared in here),
    )


def _common_readers(children: dict[str | None, Part]) -> Term:
    """Those who may read all of every member. An empty result tells of what was not found, so it has none."""
    each = children.get(None)
    if not each or not each.readers or len(children) > 1 or _names_readers_below(each):
        return Term(lambda scope: None)

    def find(scope: Scope) -> frozenset[str]:
        whole = scope.part
        audiences = {readers_of(each, member, scope) or NOBODY for member in reach(whole, (None,)) or ()}
        scope.part = whole
        return frozenset.intersection(*audiences) if audiences else NOBODY

    return Term(find)


def _names_readers_below(part: Part) -> bool:
    children = filter(None, [*part.fields.values(), part.each])
    return any((one.readers is not None and not one.label.public) or _names_readers_below(one) for one in children)


def _least(part: Part) -> Label:
    return Label(part.label.origins, None, part.label.tags) if part.named_readers else part.label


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


def _split(attribute: nodes.Apply) -> tuple[str, Sequence[nodes.Node]]:
    return attribute.function.name, attribute.arguments


TRANSPARENT = Part(CLEAN, False, (), None, {}, None, CLEAN, False, False)
"""The result of a built-in call that carries only what it was sent."""
