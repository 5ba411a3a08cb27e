"""What a policy declares about each tool's result, as a tree of parts.

A path with `when` lines has one variant of its part, and of all below it, for each way in which their conditions can
come out. `Part.settled` picks the variant for a value. Lines that hold replace what they speak of in the plain lines:
trust, or readers and with them tags. Lines in doubt replace nothing, and add whatever is strict in them.

INVARIANT: a part that has not been settled is the variant with every condition in doubt, which covers all the others.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

from bactrian.grammar.policy_nodes import Steps
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.policies.declarations import Declaration
from bactrian.policies.source_conditions import When
from bactrian.policies.terms import Scope, Term
from bactrian.policies.values import reach, reader_set

NOBODY: frozenset[str] = frozenset()
_Outcomes = tuple[bool | None, ...]


class Variants(NamedTuple):
    conditions: tuple[When, ...]
    part: Callable[[_Outcomes], Part]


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
    own_tags: frozenset[str] = NOBODY
    """Those that it does not merely inherit."""
    variants: Variants | None = None

    def settled(self, value: Any, scope: Scope) -> Part:
        if self.variants is None:
            return self
        return self.variants.part(tuple(when.outcome(value, scope) for when in self.variants.conditions))

    def child(self, key: Hashable) -> Part | None:
        return (self.fields.get(key) if isinstance(key, str) else None) or self.each


class Bounds(NamedTuple):
    """The least and the most that a policy declares for a read, before the call's own inputs are joined."""

    least: Label
    most_whole: Label
    """Covers all the parts of what is read, too."""
    independent: bool


def build(tool: str, declarations: Sequence[Declaration], undeclared: Label | None = None) -> Part:
    """Where two declarations meet at one path the stricter wins, so their order never matters."""
    return _build(tool, declarations, 0, undeclared or Label(frozenset({tool}), NOBODY), False)


def bounds(root: Part, path: Iterable[str | None], independent: bool, narrowed: Part | None = None) -> Bounds:
    """`narrowed` labels the result in place of `root` if the plan asks for that, and is looser only in trust."""
    least, most = CLEAN, root.strictest if root.fields or root.each else root.label
    # A value that does not fit its path puts the strictest label below on the container, so that is the only `most`.
    part: Part | None = root
    for step in (*path, None):
        if part is None or part.variants:  # A condition may lift what is declared from here down.
            break
        least = join(least, _least(part))
        part = part.each if step is None else part.child(step)
    if narrowed:
        least, most = Label(NOBODY, least.readers, least.tags), join(most, narrowed.strictest)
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


def can_be_trusted(part: Part, steps: Steps) -> bool:
    """Whether a path is trusted for some way in which the conditions on it come out."""
    children = [(one, one.child(steps[0]) if steps else None) for one in _options(part)]
    return any(can_be_trusted(child, steps[1:]) if child else one.label.trusted for one, child in children)


def can_be_public(part: Part, steps: Steps = ()) -> bool:
    """Whether a path can be public. What lies in a part is never looser than it is."""
    children = [(one.child(steps[0]) if steps else None) for one in _options(part) if one.label.public]
    return any(child is None or can_be_public(child, steps[1:]) for child in children)


def _options(part: Part) -> list[Part]:
    """With none of its conditions holding, and with each alone. Several at once are no looser."""
    if not part.variants:
        return [part]
    places = range(len(part.variants.conditions))
    return [part.variants.part(tuple(at == held for at in places)) for held in (None, *places)]


def _build(tool: str, declarations: Sequence[Declaration], depth: int, inherited: Label, named: bool) -> Part:
    here = [declared for declared in declarations if len(declared.steps) == depth]
    below = [declared for declared in declarations if len(declared.steps) > depth]
    conditions = tuple(declared.when for declared in here if declared.when)
    if not conditions:
        return _variant(tool, here, below, depth, inherited, named)
    here += _given_away(conditions, below, depth)

    @cache
    def part(outcomes: _Outcomes) -> Part:
        in_force = _in_force(here, dict(zip(conditions, outcomes, strict=True)), is_root=not depth)
        return _variant(tool, in_force, below, depth, inherited, named)

    return replace(part((None,) * len(conditions)), variants=Variants(conditions, part))


def _given_away(conditions: Sequence[When], below: Sequence[Declaration], depth: int) -> Iterator[Declaration]:
    """A label tells of the fields that decided it, so it is as secret as they are declared to be."""
    read = [steps for when in conditions for steps in when.fields]
    for declared in below:
        if any(overlap(declared.steps[depth:], steps) for steps in read):
            is_secret = declared.readers not in (None, "public")
            readers: Literal["private"] | None = "private" if is_secret else None
            yield Declaration(declared.span, declared.steps[:depth], readers=readers, tags=declared.tags, fixed=True)


def overlap(first: Steps, second: Steps) -> bool:
    """Whether one path can lead into the other."""
    return all(one == other or None in (one, other) for one, other in zip(first, second, strict=False))


def _in_force(here: Sequence[Declaration], outcomes: dict[When, bool | None], *, is_root: bool) -> list[Declaration]:
    held = [declared for declared in here if declared.when and outcomes[declared.when]]
    firm = [*held, *(_replaced(declared, held) for declared in here if not declared.when)]
    # The root has no container to keep it private, should its own `readers(...)` not apply.
    may_name = not is_root or any(declared.readers is not None for declared in firm)
    doubted = [
        replace(
            declared,
            trusted=False if declared.trusted is False else None,
            readers=declared.readers if may_name and declared.readers != "public" else None,
            author=None,
            generated=False,
        )
        for declared in here
        if declared.when and outcomes[declared.when] is None
    ]
    return firm + doubted


def _replaced(plain: Declaration, held: Sequence[Declaration]) -> Declaration:
    """What is left of a plain line. A pack never overrules the host."""
    rivals = [one for one in held if one.steps == plain.steps and (plain.pack or not one.pack) and not plain.fixed]
    if any(one.trusted is not None for one in rivals):
        plain = replace(plain, trusted=None)
    if any(one.readers is not None for one in rivals):
        plain = replace(plain, readers=None, tags=NOBODY)
    return plain


def _variant(
    tool: str, here: Sequence[Declaration], below: Sequence[Declaration], depth: int, inherited: Label, named: bool
) -> Part:
    trust = [declared.trusted for declared in here if declared.trusted is not None]
    audiences = [declared.readers for declared in here if declared.readers is not None]
    groups = () if "private" in audiences else tuple(group for group in audiences if isinstance(group, Term))
    own_tags = NOBODY.union(*(declared.tags for declared in here))
    label = Label(
        (NOBODY if all(trust) else frozenset({tool})) if trust else inherited.origins,
        (None if all(audience == "public" for audience in audiences) else NOBODY) if audiences else inherited.readers,
        inherited.tags | own_tags,
    )
    narrows = bool(audiences) and label.readers is not None and named
    common = "common" in audiences and "private" not in audiences
    named = (bool(groups) or common) if audiences else named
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
        own_tags=own_tags,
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


TRANSPARENT = Part(CLEAN, False, (), None, {}, None, CLEAN, False, False)
"""The result of a built-in call that carries only what it was sent."""
