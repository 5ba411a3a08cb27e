"""Warnings about a policy that fits its tools but may not say what its author meant. None affects a decision."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import Diagnostic, suggest, visible
from bactrian.interpreter.forecast.estimates import Estimate
from bactrian.policies import conditions
from bactrian.policies.binding import Binding, BoundRule
from bactrian.policies.calls import History
from bactrian.policies.conditions import CONTEXT, ORDERINGS, USER, Condition
from bactrian.policies.lowering import ENDORSED
from bactrian.policies.signatures import Parameter, ToolSignature, choices, kinds, member_type
from bactrian.policies.terms import Scope
from bactrian.policies.tooling.lint_labels import lint_labels
from bactrian.policies.value_tests import Linked, Requested
from bactrian.policies.values import flatten, number, quote

_LINKS = {"url", "uri", "link", "host", "endpoint", "webhook"}
_PLACES = {"to", "cc", "bcc", "recipient", "address", "email", "phone", "iban", "account", "payee", "channel", "user"}
_PLACES |= {"participant", "attendee", "destination", "dest", "path", "folder", *_LINKS}
_QUALIFIERS = {"id", "name", "number", "list"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}


def lint(binding: Binding) -> list[Diagnostic]:
    found = list(_statements(binding))
    tags = {tag for part in binding.parts.values() for tag in part.strictest.tags}
    tags |= {ENDORSED for lowering in binding.lowerings.values() if lowering.trusted}
    for name, tool in binding.tools.items():
        found += lint_labels(name, binding)
        for bound in binding.rules[name]:
            if not bound.pack:
                found += _rule(bound, tool, binding, tags)
        if name not in binding.open_by_default:
            row = binding.built_in.get(name)
            found += _gaps(tool, binding.rules[name], harmless=row is not None and not row.has_effects)
    return sorted(dict.fromkeys(found), key=lambda warning: (warning.file or "", warning.line, warning.column))


def is_destination(name: str, parameter: Parameter, *, read: bool = False) -> bool:
    """Guess, from its name and type, whether an argument says where something goes. A read sends only to a URL."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    while len(words) > 1 and words[-1].removesuffix("s") in _QUALIFIERS:
        words.pop()
    forms = {words[-1], words[-1].removesuffix("s"), words[-1].removesuffix("es")} if words else set()
    members = member_type(parameter.annotation)
    if choices(members) or not kinds(members) & {"text", "any"}:
        return False
    if read:
        return bool(forms & _LINKS) or "Url" in str(members)
    # An `email_id` names a message, not a person.
    return (bool(forms & _PLACES) and not re.search(r"mail_?ids?$", name, re.I)) or "EmailStr" in str(members)


def _warn(where: Any, message: str, help: str | None = None) -> Diagnostic:
    span: nodes.Span = where.span
    return span.diagnostic(message, help, "warning")


def _statements(binding: Binding) -> Iterator[Diagnostic]:
    files = {bound.rule.file for rules in binding.rules.values() for bound in rules}
    for statement in binding.statements:
        if statement.pack or isinstance(statement.node, nodes.TestBlock):
            continue
        for node in _within(statement.node):
            if isinstance(node, nodes.IncludePack) and f"<pack {node.pack.name}>" not in files:
                help = "give it your names: `with PACK_NAME = YOUR_NAME`"
                yield _warn(node, f"the pack `{node.pack.name}` applies to none of the tools", help)
            elif isinstance(node, nodes.Glob) and not binding.known.matching(node, lenient=True):
                yield _warn(node, f"`{node.name}` matches no tool")
            elif isinstance(node, nodes.Constant) and isinstance(node.value, str) and _deceives(node.value):
                yield _warn(node, "this string has look-alike or hidden characters", f"it reads {node.value!a}")
        if isinstance(statement.node, nodes.IncludePack):
            yield from _renames(statement.node, binding)


def _renames(include: nodes.IncludePack, binding: Binding) -> Iterator[Diagnostic]:
    known = {
        *binding.tools,
        *binding.known.lets,
        *(name for tool in binding.tools.values() for name in tool.parameters),
    }
    for _, names in include.renames:
        for new in names:
            if isinstance(new, nodes.Name) and new.name not in known:
                yield _warn(new, f"no tool or argument is called `{new.name}`", suggest(new.name, known))


def _within(value: Any) -> Iterator[nodes.Node]:
    if isinstance(value, nodes.Node):
        yield value
        value = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
    if isinstance(value, tuple):
        for member in value:
            yield from _within(member)


def _deceives(text: str) -> bool:
    for word in re.findall(r"[\w@.]+", text):
        scripts = {unicodedata.name(letter, "?").split()[0] for letter in word if letter.isalpha()}
        if "LATIN" in scripts and scripts & {"CYRILLIC", "GREEK", "FULLWIDTH", "MATHEMATICAL"}:
            return True
    return visible(text) != text


def _rule(bound: BoundRule, tool: ToolSignature, binding: Binding, tags: set[str]) -> Iterator[Diagnostic]:
    rules = binding.rules[tool.name]
    written, condition = bound.written, bound.condition
    # A glob is expected to cover tools for which the rule is idle.
    named = any(isinstance(name, nodes.Name) and name.name == tool.name for name in written.tools)
    if named and written.verb != "deny" and (ban := _overriding(bound, rules, "deny")):
        yield _warn(written, f"this rule has no effect on `{tool.name}`, which {ban.rule} always denies")
    elif named and bound.grants and written.verb != "read" and (ask := _overriding(bound, rules, "ask")):
        help = "`ask` beats `allow`; to ask only about other calls, end this rule with `else ask` instead"
        yield _warn(written, f"`{tool.name}` always needs approval, because of {ask.rule}", help)
    usable = tool.name in binding.open_by_default or any(other.grants or other.offers_ask for other in rules)
    if named and written.verb == "ask" and not usable:
        help = "`ask ... when` only tightens an `allow`"
        yield _warn(written, f"this rule can never match: nothing allows `{tool.name}`", help)
    if condition is None:
        return
    if (named or len(rules) == 1) and tool.name not in binding.built_in and _impossible(condition, tool):
        yield _warn(condition, "this condition can never hold")
    for test, positive in condition.tests():
        if isinstance(test, conditions.Untagged):
            for tag in sorted(test.tags - tags):
                yield _warn(test, f"no source has the tag `{tag}`, so this can never match", suggest(tag, tags))
        elif isinstance(test, conditions.Membership | conditions.Comparison) and len(test.terms[1].constant) == 1:
            options = choices(member_type(test.terms[0].annotation))
            for value in flatten(test.terms[1].constant[0]) if options else ():
                if options and value not in options and getattr(test, "operator", "") not in ORDERINGS:
                    help = f"the choices are: {', '.join(map(repr, options))}"
                    yield _warn(test, f"this can never match {value!r}", help)
        several = isinstance(test, conditions.Membership | conditions.Match) and "list" in kinds(
            test.terms[0].annotation
        )
        if several and positive and not bound.grants:
            help = "one harmless member gets past it; write `any(... for member in LIST)`"
            yield _warn(test, "this holds only when every member matches", help)


def _overriding(bound: BoundRule, rules: Sequence[BoundRule], verb: str) -> BoundRule | None:
    for other in rules:
        if other.written.verb == verb and other.condition is None and _spans(other, bound):
            return other
    return None


def _spans(wide: BoundRule, narrow: BoundRule) -> bool:
    """Whether `wide` applies in every role that `narrow` does."""
    return not wide.roles or (bool(narrow.roles) and narrow.roles <= wide.roles)


def _impossible(condition: Condition, tool: ToolSignature) -> bool:
    estimates = dict.fromkeys([*tool.parameters, CONTEXT, USER], Estimate())
    if True not in condition.foresee(estimates, Scope({}, History())):
        return True
    if not isinstance(condition, conditions.Junction):
        return False
    if condition.decisive:
        return all(_impossible(operand, tool) for operand in condition.operands)
    texts = {operand.span.text for operand in condition.operands}
    negated = {
        one.operand.span.text
        for one in condition.operands
        if isinstance(one, conditions.Negation) and one.operand.span.text != one.span.text
    }
    return bool(texts & negated) or _no_number_fits(condition.operands)


def _no_number_fits(operands: Sequence[Condition]) -> bool:
    limits: dict[str, list[tuple[str, Decimal]]] = {}
    for test in operands:
        if isinstance(test, conditions.Comparison) and test.operator in _MIRRORED:
            left, _, right = (side.strip() for side in test.span.text.partition(test.operator))
            for subject, term, operator in ((left, 1, test.operator), (right, 0, _MIRRORED[test.operator])):
                for limit in test.terms[term].constant:
                    if type(limit) in (int, float):
                        limits.setdefault(subject, []).append((operator, number(limit)))
    compare = {**ORDERINGS, "==": Decimal.__eq__}
    for found in limits.values():
        edges = [limit for _, limit in found]
        trials = [min(edges) - 1, max(edges) + 1, *((low + high) / 2 for low in edges for high in edges)]
        if not any(all(compare[operator](trial, limit) for operator, limit in found) for trial in trials):
            return True
    return False


def _gaps(tool: ToolSignature, rules: Sequence[BoundRule], *, harmless: bool) -> Iterator[Diagnostic]:
    """What the rules that allow a tool leave unchecked. A `harmless` one is a read, whichever verb allows it."""
    read = harmless or any(bound.written.verb == "read" for bound in rules)
    examined = {name for bound in rules for name in bound.examined}
    for bound in rules:
        if not bound.grants or _overriding(bound, rules, "ask") or _overriding(bound, rules, "deny"):
            continue
        limits = [other.condition for other in rules if not other.grants and other.condition and _spans(other, bound)]
        if not read and bound.condition is None and not limits:
            help = "add a `when`, or write `read` if it has no effects"
            yield _warn(bound.written, f"`{tool.name}` has effects and is allowed unconditionally", help)
            continue
        pinned = _pinned(bound.condition, True, read) if bound.condition else set()
        pinned = pinned.union(*(_pinned(limit, False, read) for limit in limits))
        for name, parameter in tool.parameters.items():
            if name not in pinned and is_destination(name, parameter, read=read):
                message = f"untrusted data can choose `{name}`, a destination of `{tool.name}`"
                message += "" if name in examined else ": no rule looks at it"
                yield _warn(bound.written, message, f"require `trusted({quote(name)})`, or that it is `in` a known set")
            elif name not in examined and not read and not bound.pack and bound is _first_grant(rules):
                help = f"if it may hold anything, say so: `args except [{quote(name)}]`"
                yield _warn(bound.written, f"no rule looks at the argument `{name}` of `{tool.name}`", help)


def _first_grant(rules: Sequence[BoundRule]) -> BoundRule:
    return next(bound for bound in rules if bound.grants)


def _pinned(condition: Condition, outcome: bool, read: bool) -> set[str]:
    """The arguments that outsiders cannot have written freely when a condition has this outcome."""
    match condition:
        case conditions.Negation():
            return _pinned(condition.operand, not outcome, read)
        case conditions.Junction():
            each = [_pinned(operand, outcome, read) for operand in condition.operands]
            return set.intersection(*each) if condition.decisive is outcome else set.union(*each)
        case conditions.Loop() if condition.decisive is not outcome:
            every = condition.variable in _pinned(condition.body, outcome, read)
            return set(condition.collection.slots) if every else set()
        case conditions.Comparison() if condition.operator == ("==" if outcome else "!="):
            return set(condition.slots)
        case conditions.Trusted() | conditions.Flag() if outcome:
            return set(condition.slots)
        case conditions.Public() if outcome and read:
            return set(condition.slots)
        case conditions.Membership() | conditions.Match() | Requested() | Linked() if outcome:
            return set(condition.terms[0].slots)
    return set()
