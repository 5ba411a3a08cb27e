"""Check a written condition against one tool, and turn it into `conditions`.

Names resolve in this order: loop variables and the parameters of a `let`, then the tool's arguments, `let` names and
the built-in words. A bare name that could be two of the last three is an error; in backticks it is the argument.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, time
from decimal import Decimal
from typing import Any

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import suggest
from bactrian.grammar.policy_nodes import Node
from bactrian.policies import conditions, signatures, vacuity
from bactrian.policies.conditions import CONTEXT, ORDERINGS, USER, Condition
from bactrian.policies.definitions import FUNCTIONS, LITERALS, TESTS, WORDS, Definitions, fail, follow
from bactrian.policies.matchers import MATCHERS
from bactrian.policies.signatures import ToolSignature, describe, kinds, member_type
from bactrian.policies.terms import (
    Scope,
    Term,
    constant,
    constant_members,
    fetch,
    list_of,
    list_type,
    returned_term,
    slot_term,
)
from bactrian.policies.values import amount, reach

_MAX_EXPANSIONS = 2000
_MAX_NESTING = 120


@dataclass(frozen=True, slots=True)
class _Deferred:
    """What a `let` was given for a parameter, with the names that were in force there."""

    node: Node
    names: _Names


_Names = Mapping[str, _Deferred | Term]


class Compiler:
    def __init__(self, known: Definitions, tool: ToolSignature, *, peers: Sequence[str] = (), pack: bool) -> None:
        self.known = known
        self.tool = tool
        self.peers = tuple(peers)
        """The tools of the same rule, which share its totals and counts."""
        self.pack = pack
        self.examined: set[str] = set()
        self.uses_results = False
        self.own: Term | None = None
        """What `.field` starts from, in a source."""
        self._expansions = 0
        self._nesting = 0

    def condition(self, node: Node, names: _Names, doubt: bool) -> Condition:
        span = node.span
        node, names = self._expand(node, names)
        self._descend(node)
        try:
            match node:
                case nodes.Not():
                    return conditions.Negation(span, self.condition(node.operand, names, not doubt))
                case nodes.Logic():
                    operands = tuple(self.condition(operand, names, doubt) for operand in node.operands)
                    return conditions.Junction(span, operands, node.operator == "or")
                case nodes.Quantifier():
                    return self._loop(node, names, doubt)
                case nodes.Compare():
                    return self._comparison(node, names, doubt)
                case nodes.Apply() if node.function.name in TESTS:
                    return self._test(node, names, doubt)
            term = self.term(node, names)
            if not kinds(term.annotation) <= {"boolean", "any"}:
                fail(node, f"`{node.span.text}` is {describe(term.annotation)}, not a condition")
            return conditions.Flag(span, (term,), doubt)
        finally:
            self._nesting -= 1

    def term(self, node: Node, names: _Names, widen: bool | None = None) -> Term:
        """`widen` says whether more members in this value work against the call, where that is known."""
        node, names = self._expand(node, names)
        self._descend(node)
        try:
            match node:
                case nodes.Constant():
                    return constant(node.value, type(node.value))
                case nodes.Name():
                    return self._name(node, names)
                case nodes.ListOf():
                    return list_of([self.term(member, names, widen) for member in node.members])
                case nodes.Without():
                    return list_of([self._argument(name) for name in self._subjects([node], names)])
                case nodes.Path() if node.base is not None:
                    return self._part(node, self.term(node.base, names))
                case nodes.Path() if self.own:
                    # A field that a pack expects and the host lacks adds nobody.
                    annotation = Any if self.pack else self._part(node, self.own).annotation
                    return Term(lambda scope: reach(scope.part, node.steps), annotation)
                case nodes.Path():
                    fail(node, "a path must start with an argument here")
                case nodes.Apply() if node.function.name not in TESTS:
                    return self._function(node, names, widen)
            fail(node, f"expected a value, not `{node.span.text}`")
        finally:
            self._nesting -= 1

    def fact(self, node: nodes.Apply) -> Callable[..., Any]:
        name = node.function.name
        if name not in self.known.facts:
            help = suggest(name, [*FUNCTIONS, *self.known.facts, *self.known.lets])
            help = help or f"the host supplies it, with `facts={{{name!r}: ...}}` or a tools module's `FACTS`"
            fail(node.function, f"unknown fact `{name}`", help)
        function = self.known.facts[name]
        try:
            inspect.signature(function).bind(*node.arguments)
        except TypeError as error:
            fail(node, f"wrong arguments for the fact `{name}`: {error}")
        except ValueError:
            pass  # some built-in callables have no signature
        return function

    def _descend(self, node: Node) -> None:
        self._nesting += 1
        if self._nesting > _MAX_NESTING:
            fail(node, "the condition is nested too deeply", "a `let` cannot refer to itself")

    def _expand(self, node: Node, names: _Names) -> tuple[Node, _Names]:
        """Replace the name of a `let`, or of its parameter, by what it stands for."""
        while isinstance(node, nodes.Name | nodes.Apply):
            head, given = (node, ()) if isinstance(node, nodes.Name) else (node.function, node.arguments)
            if head is node and head.name in names:
                bound = names[head.name]
                if isinstance(bound, Term):
                    break
                node, names = bound.node, bound.names
                continue
            let = self.known.lets.get(head.name)
            rivals = self.tool.parameters if head is node else self.known.facts
            if let is None or (head.name in rivals and not let.parameters):
                break
            if len(given) != len(let.parameters):
                fail(node, f"`{head.name}` takes {len(let.parameters)} arguments, not {len(given)}")
            self._expansions += 1
            if self._expansions > _MAX_EXPANSIONS:
                fail(node, "the condition is too large", "a `let` cannot refer to itself")
            names = {name.name: _Deferred(value, names) for name, value in zip(let.parameters, given, strict=True)}
            node = let.body
        return node, names

    def _name(self, node: nodes.Name, names: _Names) -> Term:
        name = node.name
        if isinstance(variable := names.get(name), Term):
            return variable
        if name in self.tool.parameters:
            if not node.quoted and (name in WORDS or name in self.known.lets):
                message = f"`{name}` is ambiguous: `{self.tool.name}` has an argument of that name"
                fail(node, message, "put the name in backticks to mean the argument")
            return self._argument(name)
        if not node.quoted and name in LITERALS:
            return constant(LITERALS[name], type(LITERALS[name]))
        if not node.quoted and name == "args":
            return list_of([self._argument(name) for name in self.tool.parameters])
        if not node.quoted and name == "context":
            fail(node, "`context` has a label but no value", "use it in `trusted(...)`")
        if not node.optional:
            help = suggest(name, [*self.tool.parameters, *self.known.lets, *WORDS])
            if name in self.known.facts or name in FUNCTIONS:
                help = f"write `{name}()`"
            elif self.pack:
                help = f"tell the pack your name for it: `include ... with {name} = YOUR_NAME`"
            listing = f"its arguments are: {', '.join(self.tool.parameters) or 'none'}"
            fail(node, f"`{self.tool.name}` has no argument `{name}`", help or listing)
        return constant(None, None)

    def _argument(self, name: str) -> Term:
        self.examined.add(name)
        return slot_term(name, self.tool.parameters[name].annotation)

    def _part(self, node: nodes.Path, base: Term) -> Term:
        annotation = follow(node, base.annotation, node.steps) if kinds(base.annotation) else None
        annotation = list_type(annotation) if None in node.steps else annotation
        return replace(
            base,
            value=lambda scope: reach(base.value(scope), node.steps),
            annotation=annotation,
            keys=None,
            pieces=None,
        )

    def _subjects(self, given: Sequence[Node], names: _Names) -> tuple[str, ...]:
        """The slots whose labels a test looks at."""
        slots: list[str] = []
        for written in given:
            node, inner = self._expand(written, names)
            if self._is_word(node, "context", inner):
                slots.append(CONTEXT)
            elif isinstance(node, nodes.ListOf):
                self._descend(node)
                slots += self._subjects(node.members, inner)
                self._nesting -= 1
            elif isinstance(node, nodes.Without):
                if not self._is_word(node.base, "args", inner):
                    fail(node.base, "only `args` can stand before `except`")
                spared = {slot for name in node.names for slot in self._named_whole(name, inner)}
                kept = [name for name in self.tool.parameters if name not in spared]
                self.examined.update(kept)
                slots += kept
            else:
                term = self.term(node, inner)
                if term.outside:
                    fail(written, f"`{written.span.text}` has no label", "name an argument, `args` or `context`")
                if isinstance(node, nodes.Constant):
                    fail(written, "a constant has no label", "name an argument without quotes")
                slots += term.slots
        return tuple(dict.fromkeys(slots))

    def _named_whole(self, node: Node, names: _Names) -> tuple[str, ...]:
        """The arguments that `except` spares. A `let` for one field of an argument does not spare the rest."""
        slots = self.term(node, names).slots
        node, names = self._expand(node, names)
        if isinstance(node, nodes.ListOf):
            return tuple(slot for member in node.members for slot in self._named_whole(member, names))
        return () if isinstance(node, nodes.Path | nodes.Apply) else slots

    def _is_word(self, node: Node, word: str, names: _Names) -> bool:
        shadowed = word in names or word in self.tool.parameters
        return isinstance(node, nodes.Name) and node.name == word and not node.quoted and not shadowed

    def _test(self, node: nodes.Apply, names: _Names, doubt: bool) -> Condition:
        name, given, span = node.function.name, node.arguments, node.span
        if name in ("trusted", "public"):
            _expect(node, bool(given), "ARGUMENT, ...")
            if name == "trusted":
                return conditions.Trusted(span, (), doubt, self._subjects(given, names))
            return conditions.Public(span, (), doubt, _with_context(self._subjects(given, names)))
        if name == "can_read":
            _expect(node, len(given) >= 2, "AUDIENCE, DATA, ...")
            audience = self.members(given[0], names, {"text", "number"}, widen=not doubt)
            return conditions.CanRead(span, (audience,), doubt, _with_context(self._subjects(given[1:], names)))
        if name == "tagged":
            _expect(node, len(given) >= 2, 'DATA, ..., "TAG"')
            tags = constant_members(self.members(given[-1], names, {"text"}))
            if tags is None:
                fail(given[-1], "expected a tag in quotes, or a list of them")
            subjects = _with_context(self._subjects(given[:-1], names))
            return conditions.Negation(span, conditions.Untagged(span, (), not doubt, subjects, frozenset(tags)))
        _expect(node, len(given) >= 2, 'ARGUMENT, "PATTERN", ...')
        terms = [self.members(one, names, {"text"}, widen=doubt if at else None) for at, one in enumerate(given)]
        for argument, term in zip(given[1:], terms[1:], strict=True):
            for pattern in constant_members(term) or ():
                if MATCHERS[name].parse_pattern(pattern) is None:
                    fail(argument, f"`{name}` cannot match {pattern!a}", MATCHERS[name].pattern_help)
        return conditions.Match(span, (terms[0], list_of(terms[1:])), doubt, MATCHERS[name])

    def members(self, node: Node, names: _Names, wanted: set[str], widen: bool | None = None) -> Term:
        term = self.term(node, names, widen)
        members = member_type(term.annotation)
        if not kinds(members) <= wanted | {"any"}:
            help = "name the field, as in `people[*].email`" if "record" in kinds(members) else None
            fail(node, f"`{node.span.text}` holds {describe(members)}, where text is needed", help)
        return term

    def _loop(self, node: nodes.Quantifier, names: _Names, doubt: bool) -> Condition:
        if node.function.name not in ("any", "all"):
            fail(node.function, "only `any` and `all` take `for`")
        decisive = node.function.name == "any"
        collection = self.term(node.collection, names, widen=decisive is doubt)
        # Never the name of an argument, nor of a variable further out.
        slot = f"{node.variable.name}\n{self._nesting}"
        variable = slot_term(slot, member_type(collection.annotation))
        body = self.condition(node.body, {**names, node.variable.name: variable}, doubt)
        return vacuity.guarded(conditions.Loop(node.span, slot, collection, body, decisive), doubt)

    def _comparison(self, node: nodes.Compare, names: _Names, doubt: bool) -> Condition:
        terms = (self.term(node.left, names), self.term(node.right, names, doubt if node.operator == "in" else None))
        types = [member_type(term.annotation) if node.operator == "in" else term.annotation for term in terms]
        left, right = map(kinds, types)
        if node.operator == "in" and kinds(terms[1].annotation) == {"text"} and constant_members(terms[0]):
            fail(node, "`in` tests membership, never substrings", "use `==`, `in_domain`, `on_host` or `under`")
        if node.operator != "in" and any(map(_is_moment, types, terms[::-1])):
            left = right = {"time"}
        unrelated = left and right and "any" not in left | right and not left & right
        if node.operator in ORDERINGS:
            known = (left | right) - {"any"}
            unrelated = not (known <= {"number"} or known <= {"time"})
        if unrelated and not (node.operator == "in" and {"record", "dict"} & left & right):
            fail(node, f"`{node.operator}` cannot compare {describe(types[0])} with {describe(types[1])}")
        if node.operator == "in":
            return conditions.Membership(node.span, terms, doubt)
        return conditions.Comparison(node.span, terms, doubt, node.operator)

    def _function(self, node: nodes.Apply, names: _Names, widen: bool | None) -> Term:
        name, given = node.function.name, node.arguments
        match name:
            case "any" | "all":
                _expect(node, False, "CONDITION for NAME in LIST")
            case "user":
                _expect(node, not given, "")
                return Term(lambda scope: scope.history.user, str, (USER,))
            case "len":
                _expect(node, len(given) == 1, "ARGUMENT")
                sized = self.term(given[0], names)
                if not kinds(sized.annotation) <= {"text", "list", "dict", "any"}:
                    fail(given[0], f"{describe(sized.annotation)} has no length")
                return Term(lambda scope: _length(sized.value(scope)), int, sized.slots, sized.outside, fragile=True)
            case "count" | "after":
                _expect(node, bool(given) or name == "count", "TOOL, ...")
                tools = {tool for written in given for tool in self.known.matching(written, lenient=self.pack)}
                tools = tools if given else set(self.peers)
                if name == "after":
                    return Term(lambda scope: any(scope.history.calls[tool] for tool in tools), bool, outside=True)
                this = int(self.tool.name in tools)
                return Term(lambda scope: this + sum(scope.history.calls[tool] for tool in tools), int, outside=True)
            case "total":
                _expect(node, len(given) == 1, "ARGUMENT")
                return self._total(*self._expand(given[0], names))
            case "returned":
                _expect(node, bool(given), "TOOL[*].FIELD, ...")
                return self._returned(given, widen)
        function = self.fact(node)
        arguments = list_of([self.term(argument, names) for argument in given])
        return Term(
            lambda scope: fetch(scope, name, function, tuple(arguments.value(scope))),
            slots=arguments.slots,
            outside=True,
            fragile=True,
        )

    def _total(self, node: Node, names: _Names) -> Term:
        base, steps = (node.base, node.steps) if isinstance(node, nodes.Path) else (node, ())
        term = self.term(node, names)
        if not isinstance(base, nodes.Name) or term.slots != (base.name,):
            fail(node, "`total` needs an argument, or a field of one")
        if not kinds(member_type(term.annotation)) <= {"number", "any"}:
            fail(node, f"`total` needs a number, but `{node.span.text}` is {describe(term.annotation)}")
        path = (base.name, *steps)
        self.known.totals.setdefault(self.tool.name, set()).add(path)

        def total(scope: Scope) -> Decimal | None:
            earlier = sum((scope.history.totals.get((tool, path), 0) for tool in self.peers), Decimal(0))
            value = term.value(scope)
            return None if value is None else earlier + amount(value)

        return Term(total, float, term.slots, outside=True, fragile=True)

    def _returned(self, given: Sequence[Node], widen: bool | None) -> Term:
        places, types = [], []
        for node in given:
            base, steps = (node.base, node.steps) if isinstance(node, nodes.Path) else (node, ())
            for tool in self.known.matching(base or node, lenient=self.pack):
                types.append(Any if self.pack else follow(node, self.known.tools[tool].returns, steps))
                places.append((tool, steps))
                self.known.returned[tool, steps] = node
        self.uses_results = True
        return returned_term(places, list_type(*types), widen)


def _length(value: Any) -> int:
    return 0 if value is None else len(value)


def _is_moment(annotation: Any, other: Term) -> bool:
    """Whether `other` is an ISO string for a date or time of this type."""
    options = [option for option in signatures.alternatives(annotation) if option is not type(None)]
    try:
        return bool(options) and all(
            issubclass(option, date | time) and option.fromisoformat(other.constant[0]) for option in options
        )
    except (TypeError, ValueError, IndexError):
        return False


def _with_context(slots: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*slots, CONTEXT)))


def _expect(node: nodes.Apply, well_formed: bool, form: str) -> None:
    if not well_formed:
        fail(node, f"wrong arguments for `{node.function.name}`", f"write `{node.function.name}({form})`")
