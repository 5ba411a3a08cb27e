"""Check a written condition against one tool, and turn it into `conditions`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, time
from typing import Any

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import suggest
from bactrian.grammar.policy_nodes import Node
from bactrian.policies import conditions, signatures, vacuity
from bactrian.policies.conditions import CONTEXT, ORDERINGS, USER, Condition
from bactrian.policies.context import HostFunction
from bactrian.policies.definitions import ALL_TESTS, FUNCTIONS, UNRESERVED, Definitions, expect, fail, follow
from bactrian.policies.links import Host, contacted_host
from bactrian.policies.lookback import SCOPES, Lookback, Period
from bactrian.policies.matchers import MATCHERS
from bactrian.policies.names import Names, Resolver
from bactrian.policies.signatures import ToolSignature, describe, kinds, member_type
from bactrian.policies.terms import (
    Form,
    Term,
    constant,
    constant_members,
    fetch,
    list_of,
    list_type,
    slot_term,
)
from bactrian.policies.value_tests import Linked, Matches, Pattern, Requested
from bactrian.policies.values import Unevaluable, flatten, is_collection, plain, reach


class Compiler(Resolver):
    def __init__(self, known: Definitions, tool: ToolSignature, *, peers: Sequence[str] = (), pack: bool) -> None:
        super().__init__(known, tool, pack=pack)
        self.own: Term | None = None
        """What `.field` starts from, in a source."""
        self._past = Lookback(known, tool.name, tuple(peers), pack)

    @property
    def uses_results(self) -> bool:
        return self._past.uses_results

    def condition(self, node: Node, names: Names, doubt: bool) -> Condition:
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
                case nodes.Apply() if self.known.word(node) in ALL_TESTS:
                    return self._test(node, names, doubt)
            term = self.term(node, names)
            if not kinds(term.annotation) <= {"boolean", "any"}:
                fail(node, f"`{node.span.text}` is {describe(term.annotation)}, not a condition")
            return conditions.Flag(span, (term,), doubt)
        finally:
            self._nesting -= 1

    def term(self, node: Node, names: Names, widen: bool | None = None) -> Term:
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
                    return Term(
                        lambda scope: reach(scope.part, node.steps), annotation, form=Form("own", (), node.steps)
                    )
                case nodes.Path():
                    fail(node, "a path must start with an argument here")
                case nodes.Apply() if self.known.word(node) not in ALL_TESTS:
                    return self._function(node, names, widen)
            fail(node, f"expected a value, not `{node.span.text}`")
        finally:
            self._nesting -= 1

    def fact(self, node: nodes.Apply) -> HostFunction:
        name = node.function.name
        if name not in self.known.facts:
            help = suggest(name, [*FUNCTIONS, *UNRESERVED, *self.known.facts, *self.known.lets])
            help = help or f"the host supplies it, with `facts={{{name!r}: ...}}` or a tools module's `FACTS`"
            fail(node.function, f"unknown fact `{name}`", help)
        function = HostFunction(self.known.facts[name])
        try:
            function.signature.bind(*node.arguments)
        except TypeError as error:
            fail(node, f"wrong arguments for the fact `{name}`: {error}")
        except ValueError:
            pass  # some built-in callables have no signature
        return function

    def _part(self, node: nodes.Path, base: Term) -> Term:
        annotation = follow(node, base.annotation, node.steps) if kinds(base.annotation) else None
        annotation = list_type(annotation) if None in node.steps else annotation
        return replace(
            base,
            value=lambda scope: reach(base.value(scope), node.steps),
            annotation=annotation,
            keys=None,
            pieces=None,
            form=Form("part", (base,), node.steps),
        )

    def _subjects(self, given: Sequence[Node], names: Names) -> tuple[str, ...]:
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

    def _named_whole(self, node: Node, names: Names) -> tuple[str, ...]:
        """The arguments that `except` spares. A `let` for one field of an argument does not spare the rest."""
        slots = self.term(node, names).slots
        node, names = self._expand(node, names)
        if isinstance(node, nodes.ListOf):
            return tuple(slot for member in node.members for slot in self._named_whole(member, names))
        return () if isinstance(node, nodes.Path | nodes.Apply) else slots

    def _test(self, node: nodes.Apply, names: Names, doubt: bool) -> Condition:
        name, given, span = node.function.name, node.arguments, node.span
        if name in ("trusted", "public"):
            expect(node, bool(given), "ARGUMENT, ...")
            if name == "trusted":
                return conditions.Trusted(span, (), doubt, self._subjects(given, names))
            return conditions.Public(span, (), doubt, _with_context(self._subjects(given, names)))
        if name == "can_read":
            expect(node, len(given) >= 2, "AUDIENCE, DATA, ...")
            audience = self.members(given[0], names, {"text", "number"}, widen=not doubt)
            return conditions.CanRead(span, (audience,), doubt, _with_context(self._subjects(given[1:], names)))
        if name == "tagged":
            expect(node, len(given) >= 2, 'DATA, ..., "TAG"')
            tags = constant_members(self.members(given[-1], names, {"text"}))
            if tags is None:
                fail(given[-1], "expected a tag in quotes, or a list of them")
            subjects = _with_context(self._subjects(given[:-1], names))
            return conditions.Negation(span, conditions.Untagged(span, (), not doubt, subjects, frozenset(tags)))
        if name == "requested":
            expect(node, bool(given), "ARGUMENT, ...")
            values = list_of([self.members(one, names, {"text", "number"}) for one in given])
            return Requested(span, (values,), doubt, of_hosts=member_type(values.annotation) is Host)
        if name == "linked":
            expect(node, len(given) >= 2, "URL, TOOL, ...")
            return Linked(span, (self.members(given[0], names, {"text"}),), doubt, self._past.linking(given[1:]))
        expect(node, len(given) >= 2, 'ARGUMENT, "PATTERN", ...')
        if name == "matches":
            patterns = tuple(pattern for one in given[1:] for pattern in self._patterns(one, names))
            return Matches(span, (self.members(given[0], names, {"text"}),), doubt, patterns)
        terms = [self.members(one, names, {"text"}, widen=doubt if at else None) for at, one in enumerate(given)]
        for argument, term in zip(given[1:], terms[1:], strict=True):
            for pattern in constant_members(term) or ():
                if MATCHERS[name].parse_pattern(pattern) is None:
                    fail(argument, f"`{name}` cannot match {pattern!a}", MATCHERS[name].pattern_help)
        return conditions.Match(span, (terms[0], list_of(terms[1:])), doubt, MATCHERS[name])

    def _patterns(self, node: Node, names: Names) -> list[Pattern]:
        texts = constant_members(self.members(node, names, {"text"}))
        if texts is None:
            fail(node, "expected a pattern in quotes, or a list of them")
        try:
            return [Pattern.parse(text) for text in texts]
        except ValueError as error:
            fail(node, f"this is not a regular expression: {error}")

    def members(self, node: Node, names: Names, wanted: set[str], widen: bool | None = None) -> Term:
        term = self.term(node, names, widen)
        members = member_type(term.annotation)
        if not kinds(members) <= wanted | {"any"}:
            help = "name the field, as in `people[*].email`" if "record" in kinds(members) else None
            fail(node, f"`{node.span.text}` holds {describe(members)}, where text is needed", help)
        return term

    def _loop(self, node: nodes.Quantifier, names: Names, doubt: bool) -> Condition:
        if node.function.name not in ("any", "all"):
            fail(node.function, "only `any` and `all` take `for`")
        decisive = node.function.name == "any"
        collection = self.term(node.collection, names, widen=decisive is doubt)
        # Never the name of an argument, nor of a variable further out.
        slot = f"{node.variable.name}\n{self._nesting}"
        variable = slot_term(slot, member_type(collection.annotation))
        body = self.condition(node.body, {**names, node.variable.name: variable}, doubt)
        return vacuity.guarded(conditions.Loop(node.span, slot, collection, body, decisive), doubt)

    def _comparison(self, node: nodes.Compare, names: Names, doubt: bool) -> Condition:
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
        sides = zip(terms, (node.left, node.right), strict=True)
        named = tuple(replace(term, name=term.name or f"`{side.span.text}`") for term, side in sides)
        if node.operator == "in":
            return conditions.Membership(node.span, named, doubt)
        return conditions.Comparison(node.span, named, doubt, node.operator)

    def _function(self, node: nodes.Apply, names: Names, widen: bool | None) -> Term:
        name, given = node.function.name, node.arguments
        match self.known.word(node):
            case "any" | "all":
                expect(node, False, "CONDITION for NAME in LIST")
            case "user":
                expect(node, not given, "")
                return Term(lambda scope: scope.history.user, str, (USER,), form=Form("user"))
            case "len":
                expect(node, len(given) == 1, "ARGUMENT")
                sized = self.term(given[0], names)
                if not kinds(sized.annotation) <= {"text", "list", "dict", "any"}:
                    fail(given[0], f"{describe(sized.annotation)} has no length")
                return Term(
                    lambda scope: _length(sized.value(scope)),
                    int,
                    sized.slots,
                    sized.outside,
                    fragile=True,
                    form=Form("len", (sized,)),
                )
            case "host":
                expect(node, len(given) == 1, "URL")
                url = self.members(given[0], names, {"text"})
                annotation = Host if kinds(url.annotation) <= {"text", "any"} else list_type(Host)
                return Term(
                    lambda scope: _hosts(url.value(scope)),
                    annotation,
                    url.slots,
                    url.outside,
                    fragile=True,
                    form=Form("host", (url,)),
                )
            case "count" | "after" | "total" | "returned":
                return self._look_back(node, names, widen)
        function = self.fact(node)
        operands = tuple(self.term(argument, names) for argument in given)
        arguments = list_of(operands)
        return Term(
            lambda scope: fetch(scope, name, function, tuple(arguments.value(scope))),
            slots=arguments.slots,
            outside=True,
            fragile=True,
            form=Form("fact", operands, (name,)),
        )

    def _look_back(self, node: nodes.Apply, names: Names, widen: bool | None) -> Term:
        given = [one for one in node.arguments if not isinstance(one, nodes.Option)]
        options = {one.name.name: one.value for one in node.arguments if isinstance(one, nodes.Option)}
        for name, value in options.items():
            # `per=user` means the same where `user` is also an argument or a `let`.
            if not (isinstance(value, nodes.Name) and value.name in SCOPES and value.name not in names):
                options[name] = self._expand(value, names)[0]
        period = Period.read(node, options)
        match node.function.name:
            case "count":
                return self._past.count(given, period)
            case "after":
                expect(node, bool(given), "TOOL, ...")
                return self._past.after(given, period)
            case "total":
                expect(node, len(given) == 1, "ARGUMENT")
                summed, names = self._expand(given[0], names)
                return self._past.total(summed, self.term(summed, names), period)
        expect(node, bool(given), "TOOL[*].FIELD, ...")
        return self._past.returned(given, period, widen)


def _hosts(urls: Any) -> str | list[str] | None:
    """An unclear URL is an error, since nothing would pass `!=` and drop out of a list."""
    hosts = []
    for url in flatten(urls):
        if not isinstance(url, str) or (host := contacted_host(url)) is None:
            raise Unevaluable("a URL does not clearly name one host")
        hosts.append(host)
    return hosts if is_collection(plain(urls)) else next(iter(hosts), None)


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
