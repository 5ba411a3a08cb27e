"""Warnings about the statements that give a result its label."""

import re
from collections.abc import Iterator, Sequence

from bactrian.grammar.diagnostics import Diagnostic, suggest
from bactrian.grammar.policy_nodes import Span, Steps
from bactrian.policies import conditions, signatures, sources
from bactrian.policies.binding import Binding
from bactrian.policies.declarations import Declaration
from bactrian.policies.lowering import Lowering
from bactrian.policies.source_conditions import Lookup, When
from bactrian.policies.values import quote, show_path

_HAS_SPELLINGS = re.compile(r"path|file|folder|dir|url|uri|link", re.I)


def lint_labels(tool: str, binding: Binding) -> Iterator[Diagnostic]:
    declarations = binding.declarations[tool]
    if lowering := binding.lowerings.get(tool):
        yield from _careless(tool, lowering, binding)
    if (node := binding.known.linked.get(tool)) and not sources.can_be_public(binding.parts[tool]):
        message = f"no result of `{tool}` is public, so `linked` finds no link in it"
        yield _warn(node.span, message, f"if anyone may read what it returns, say so: `source {quote(tool)}: public`")
    for declared in declarations:
        path = quote(tool) + show_path(declared.steps)
        try:
            signatures.follow(binding.tools[tool].returns, declared.steps)
        except signatures.Misfit as misfit:
            yield _warn(declared.span, f"`{path}` does not fit the tool's result: {misfit.args[0]}", misfit.args[1])
        if declared.when:
            yield from _forgeable(tool, declared, declared.when, declarations)
            if not declared.pack:  # A pack's patterns allow for other spellings, and its user cannot edit them.
                yield from _evadable(declared, declared.when)
            continue
        for other in declarations:
            loses_trust = declared.trusted and other.trusted is False
            loses_readers = declared.readers == "public" and other.readers not in (None, "public")
            if other.steps == declared.steps and not other.when and (loses_trust or loses_readers):
                yield _warn(declared.span, f"`{path}` is declared more strictly at {other.span.place}, and that wins")


def _warn(span: Span, message: str, help: str | None = None) -> Diagnostic:
    return span.diagnostic(message, help, "warning")


def _forgeable(tool: str, declared: Declaration, when: When, every: Sequence[Declaration]) -> Iterator[Diagnostic]:
    for steps, node in when.fields.items():
        whole = (*declared.steps, *steps)
        if not _is_trusted(tool, whole, every):
            path = quote(tool) + show_path(whole)
            message = f"`{path}` decides this label but is not itself trusted, so an outsider can choose the label"
            yield _warn(node.span, message, f"if no outsider can write it, say so: `source {path}: trusted`")


def _is_trusted(tool: str, steps: Steps, every: Sequence[Declaration]) -> bool:
    """Whether all of a part is trusted, however the conditions come out."""
    inside = (one for one in every if len(one.steps) > len(steps) and sources.overlap(one.steps, steps))
    trusted = sources.nearest(sources.build(tool, every), steps).label.trusted
    return trusted and all(one.trusted is not False for one in inside)


def _evadable(declared: Declaration, when: When) -> Iterator[Diagnostic]:
    """A label that is strict for one spelling of a path, and loose for all the others."""
    tightens = declared.trusted is False or bool(declared.tags) or declared.readers == "private"
    loosens = declared.trusted or declared.readers == "public"
    for test, positive in when.surely.tests():
        if not isinstance(test, Lookup) or isinstance(test.test, conditions.Match):
            continue
        on_match = positive is not (getattr(test.test, "operator", "") == "!=")
        if (tightens and not loosens) if on_match else loosens:
            for name in filter(_HAS_SPELLINGS.search, test.slots):
                help = "make the plain line the strict one, and name what is safe with `when`"
                yield _warn(test.span, f"another spelling of `{name.split()[0]}` gets the looser label", help)


def _careless(tool: str, lowering: Lowering, binding: Binding) -> Iterator[Diagnostic]:
    span, name, root, signature = lowering.span, quote(tool), binding.parts[tool], binding.tools[tool]
    rules = binding.rules[tool]
    if rules and not any(bound.written.verb == "read" for bound in rules):
        help = f"if it changes nothing, write `read {name}`"
        yield _warn(span, f"`{tool}` has effects, and what it writes keeps the label of its arguments", help)
    if lowering.trusted and not sources.can_be_trusted(root, ()):
        yield _warn(span, f"the result of `{tool}` is untrusted all the same", f"add `source {name}: trusted`")
    if (lowering.public or lowering.readers) and not (root.label.public or root.named_readers or root.variants):
        yield _warn(span, f"the result of `{tool}` is private all the same", f"add `source {name}: public`")
    tags = {tag for part in binding.parts.values() for tag in part.strictest.tags}
    for tag in sorted(lowering.untags - tags):
        yield _warn(span, f"no source has the tag `{tag}`", suggest(tag, tags))
    for tag in sorted(lowering.untags & root.strictest.tags):
        yield _warn(span, f"the source of `{tool}` puts the tag `{tag}` back")
    if lowering.trusted and lowering.declassifies:
        help = "one call either trusts untrusted input or releases trusted input; use two tools"
        yield _warn(span, f"`{tool}` is both a validator and a redactor", help)
    if lowering.trusted and _is_free_text(signature.returns):
        texts = [one for one, given in signature.parameters.items() if _is_free_text(given.annotation)]
        examined = {one for bound in rules for one in bound.examined}
        if texts and examined.isdisjoint(texts):
            help = f"return a `Literal` or an enum, or have a rule limit `{texts[0]}`, as with `matches`"
            yield _warn(span, f"`{tool}` may pass on an outsider's text as trusted, to the planner too", help)


def _is_free_text(annotation: object) -> bool:
    members = signatures.member_type(annotation)
    return bool(signatures.kinds(members) & {"text", "any"}) and not signatures.choices(members)
