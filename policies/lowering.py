"""Tools that the policy lets lower the label of what they are given: validators and redactors.

`trusted` endorses: the result loses its arguments' origins. `public`, `readers(...)` and `untag` declassify, and only
when no outsider had a say in the call. An outsider who writes or picks a redactor's input, or decides whether it runs,
would choose what is released.

INVARIANT: endorsing never enables declassifying. An outsider still chooses among the values that a validator accepts,
so its result is tagged `endorsed`, and nothing with that tag is declassified.
"""

from dataclasses import dataclass

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import suggest
from bactrian.grammar.policy_nodes import Span
from bactrian.interpreter.labels import Label
from bactrian.policies.declarations import split
from bactrian.policies.definitions import fail
from bactrian.policies.source_conditions import SourceCompiler
from bactrian.policies.terms import Scope, Term
from bactrian.policies.values import reader_set

ENDORSED = "endorsed"
_FORMS = 'trusted, public, readers(...), untag "NAME"'


@dataclass(slots=True)
class Lowering:
    """What the `lower` statement says of one tool."""

    span: Span
    trusted: bool = False
    public: bool = False
    readers: Term | None = None
    readers_text: str = ""
    untags: frozenset[str] = frozenset()

    @property
    def declassifies(self) -> bool:
        return self.public or self.readers is not None or bool(self.untags)

    def apply(self, given: Label, circumstances: Label, scope: Scope) -> Label:
        """`given` covers the arguments, and `circumstances` all else that had a say in the call."""
        origins, readers, tags = given.origins, given.readers, given.tags
        if all(label.trusted and ENDORSED not in label.tags for label in (given, circumstances)):
            readers = None if self.public or readers is None else readers | self._named(scope)
            tags -= self.untags
        if self.trusted and origins:
            origins, tags = frozenset(), tags | {ENDORSED}
        return Label(origins, readers, tags, given.trail)

    def _named(self, scope: Scope) -> frozenset[str]:
        try:
            return reader_set(self.readers.value(scope)) if self.readers else frozenset()
        except Exception:
            return frozenset()


def lowering(statement: nodes.LowerStatement, compiler: SourceCompiler) -> Lowering:
    found = Lowering(statement.span)
    for attribute in statement.attributes:
        name, given = split(attribute)
        if name in ("public", "readers") and (found.public or found.readers):
            fail(attribute, f"`{name}` contradicts what this statement already says")
        match name, given:
            case "trusted", None:
                found.trusted = True
            case "public", None:
                found.public = True
            case "readers", [_, *_]:
                found.readers = compiler.members(nodes.ListOf(attribute.span, tuple(given)), {}, {"text", "number"})
                found.readers_text = attribute.span.text
            case "untag", [nodes.Constant(value=str(tag))]:
                if tag == ENDORSED:
                    fail(attribute, f"the tag `{ENDORSED}` cannot be dropped", "it marks what an outsider chose")
                found.untags |= {tag}
            case _:
                help = suggest(name, ["trusted", "public", "readers", "untag"]) if given is None else None
                fail(attribute, f"`lower` has no attribute `{attribute.span.text}`", help or f"use: {_FORMS}")
    return found
