"""The condition of a `source ... when`, which holds, fails, or is in doubt.

A rule has one safe answer, so it can turn doubt against the call. A source has none: its line may be looser than the
plain one in trust, and stricter in readers. So its condition is compiled twice, with doubt as false and as true, and
has an answer only where the two agree. It is also in doubt where

- it cannot be evaluated, or reads a field that is missing, or a `None` that it did not ask about;
- a list is tested and only some of its members match, since one label has to do for all of them;
- text that an outsider chose is found to differ from a name, since it may be another spelling of that name.

INVARIANT: it reads only the call's arguments, the part that it labels, the user and facts. So the order in which calls
finish cannot change a label, and a replay labels alike.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.policy_nodes import Node, Steps
from bactrian.policies.compiler import Compiler
from bactrian.policies.conditions import ORDERINGS, Comparison, Condition, Match, Membership, Test
from bactrian.policies.definitions import Definitions, fail
from bactrian.policies.matchers import MATCHERS
from bactrian.policies.names import Names
from bactrian.policies.signatures import ToolSignature, choices, member_type
from bactrian.policies.terms import Scope, Term, constant
from bactrian.policies.value_tests import Matches
from bactrian.policies.values import Unevaluable, comparable, flatten, is_collection, reach, row_fields

_OF_VALUES = (*MATCHERS, "matches", "host", "len", "user", "any", "all")


@dataclass(frozen=True, slots=True, eq=False)
class When:
    surely: Condition
    possibly: Condition
    fields: Mapping[Steps, Node]
    """What it reads of the part that it labels."""

    @property
    def is_timed(self) -> bool:
        """Whether it draws on the time for matching, which all the parts of a result share."""
        tests = (test.test if isinstance(test, Lookup) else test for test, _ in self.surely.tests())
        return bool(self.fields) and any(isinstance(test, Matches) for test in tests)

    def outcome(self, part: Any, scope: Scope) -> bool | None:
        """None is doubt."""
        scope.part = part
        try:
            return self.surely.holds(scope) or (None if self.possibly.holds(scope) else False)
        except Exception:
            return None


def compile_when(node: Node, compiler: "SourceCompiler") -> When:
    surely, possibly = (compiler.condition(node, {}, doubt) for doubt in (False, True))
    return When(surely, possibly, compiler.fields)


@dataclass(frozen=True, slots=True)
class Lookup(Test):
    """`in`, `==`, `!=`, `matches` or a matcher, for which a mismatch is not always the last word."""

    test: Comparison | Match | Matches | Membership

    def holds(self, scope: Scope) -> bool:
        test = self.test
        outcome = test.holds(scope)
        if outcome is not (isinstance(test, Comparison) and test.operator == "!="):
            return outcome
        if not isinstance(test, Comparison) and self._partly(scope):
            return self.doubt
        if not isinstance(test, Match) and any(_may_be_an_alias(term, scope) for term in test.terms):
            return self.doubt
        return outcome

    def _partly(self, scope: Scope) -> bool:
        members = flatten(self.terms[0].value(scope))
        alone = (replace(self.test, terms=(constant(member, Any), *self.terms[1:])) for member in members)
        return not members or (len(members) > 1 and any(test.holds(scope) for test in alone))


class SourceCompiler(Compiler):
    def __init__(self, known: Definitions, tool: ToolSignature, *, own: Term | None, pack: bool) -> None:
        super().__init__(known, tool, pack=pack)
        self.own = own
        self.fields: dict[Steps, Node] = {}
        self._field_reads = 0
        self._may_be_none: set[int] = set()

    def condition(self, node: Node, names: Names, doubt: bool) -> Condition:
        written, inner = self._expand(node, names)
        self._require_values_only(written)
        if isinstance(written, nodes.Compare):
            sides = [self._expand(side, inner)[0] for side in (written.left, written.right)]
            if any(isinstance(side, nodes.Name) and side.name == "none" for side in sides):
                self._may_be_none.update(map(id, sides))
                return super().condition(node, names, doubt)
        found = super().condition(node, names, doubt)
        if (
            isinstance(found, Comparison | Match | Matches | Membership)
            and getattr(found, "operator", "") not in ORDERINGS
        ):
            return Lookup(found.span, found.terms, found.doubt, found)
        return found

    def term(self, node: Node, names: Names, widen: bool | None = None) -> Term:
        node, names = self._expand(node, names)
        self._require_values_only(node)
        if isinstance(node, nodes.ListOf):  # as in a rule, `[to, cc]` groups what is optional
            self._may_be_none.update(id(self._expand(member, names)[0]) for member in node.members)
        before, may_be_none = self._field_reads, id(node) in self._may_be_none
        self._may_be_none.discard(id(node))  # The body of a `let` may stand elsewhere too.
        term = super().term(node, names, widen)
        if isinstance(node, nodes.Path) and node.base is None:
            self.fields.setdefault(node.steps, node)
            self._field_reads += 1
            term = _present(term, node.steps)
        if term.constant or may_be_none:
            return term
        is_same_for_every_part = term.outside and not term.slots and self._field_reads == before
        return _indexed(_not_none(term)) if is_same_for_every_part else _not_none(term)

    def _require_values_only(self, node: Node) -> None:
        name = self.known.word(node) if isinstance(node, nodes.Apply) else None
        if name and name not in _OF_VALUES:
            help = "it can look at the call's arguments, at `.fields` of the result, at `user()` and at facts"
            fail(node, f"a label cannot depend on `{name}`", help)


def _may_be_an_alias(term: Term, scope: Scope) -> bool:
    if not any(slot in scope.slots and scope.slots[slot].label.origins for slot in term.slots):
        return False
    is_text = any(isinstance(member, str) for member in flatten(term.value(scope)))
    return is_text and not choices(member_type(term.annotation))


def _present(term: Term, steps: Steps) -> Term:
    def value(scope: Scope) -> Any:
        if _lacks(scope.part, steps):
            raise Unevaluable("a field is missing")
        return term.value(scope)

    return replace(term, value=value)


def _lacks(value: Any, steps: Steps) -> bool:
    if not steps:
        return False
    if steps[0] is None:
        return not is_collection(value) or any(_lacks(member, steps[1:]) for member in reach(value, (None,)))
    inner = reach(value, steps[:1])
    names = value if isinstance(value, Mapping) else row_fields(value) or getattr(value, "__dict__", ())
    return (inner is None and steps[0] not in names) or _lacks(inner, steps[1:])


def _not_none(term: Term) -> Term:
    def value(scope: Scope) -> Any:
        if (found := term.value(scope)) is None:
            raise Unevaluable("a value is missing")
        return found

    return replace(term, value=value, pieces=None)


def _indexed(term: Term) -> Term:
    """A long list of names is gone through once for a result, and not once for each of its members."""
    key = object()

    def keys(scope: Scope) -> set[Hashable]:
        if key not in scope.facts:
            scope.facts[key] = set(map(comparable, flatten(term.value(scope))))
        found: set[Hashable] = scope.facts[key]
        return found

    return replace(term, keys=keys)
