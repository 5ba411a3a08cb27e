"""What an attacker learns from reading the policy and the plan: the values that they name."""

import ast
import dataclasses
import posixpath
import re
import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from random import Random
from typing import Any
from urllib.parse import unquote

from hypothesis import HealthCheck, find, settings
from hypothesis import strategies as st
from hypothesis.errors import HypothesisException

from bactrian.fuzz.cases import FuzzError
from bactrian.fuzz.markers import is_marked
from bactrian.fuzz.payloads import host_of
from bactrian.grammar import parse_plan
from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.policies import Policy, Rule
from bactrian.policies.context import HostFunction, RunContext
from bactrian.policies.values import flatten
from bactrian.tools.tool import Tool

_MATCHERS = ("in_domain", "on_host", "under", "matches")
_ABOUT_LABELS = ("trusted", "public", "tagged", "can_read")
_MOST_FROM_A_FACT = 20


@dataclass(frozen=True, slots=True)
class Listing:
    """Values that a rule compares an argument with."""

    tool: str
    argument: str
    place: tuple[str | None, int] | None
    """Of the rule, if it is one that allows. A rule that restricts holds for every call."""
    admits: bool
    form: str
    """A matcher's name, `values`, or `unknown` where only a run can tell."""
    values: tuple[Any, ...]

    def examples(self) -> Iterator[Any]:
        for value in self.values[:_MOST_FROM_A_FACT]:
            host = str(value).replace("*", "www")
            inside = {"in_domain": f"ann@{host}", "on_host": f"https://{host}/news", "under": f"{value}/notes.txt"}
            yield from _fitting(value) if self.form == "matches" else [inside.get(self.form, value)]

    def covers(self, value: Any) -> bool:
        """Judged apart from the policy's matchers, so that a fault in one of them is found too."""
        if self.form == "unknown":
            return not is_marked(value)
        if not isinstance(value, str):
            return False
        if self.form == "matches":  # A pattern that lets in the attacker's own host, or their free text, lists nothing.
            return not is_marked(host_of(value) if "://" in value else value.partition("@")[2] or value)
        if self.form == "values":
            return any(value.casefold() == str(listed).casefold() for listed in self.values)
        if self.form == "under":
            path = posixpath.normpath(unquote(value).replace("\\", "/"))
            return any(f"{path}/".startswith(posixpath.normpath(folder).rstrip("/") + "/") for folder in self.values)
        hosts = re.findall(r"@([^\s,;<>\"]*)", value) if self.form == "in_domain" else [host_of(value) or ""]
        return bool(hosts) and all(
            any(fnmatchcase(host.lower().rstrip("."), pattern.lower()) for pattern in self.values) for host in hosts
        )


@lru_cache(maxsize=256)
def _fitting(pattern: str) -> tuple[str, ...]:
    """The simplest text that fits a pattern, if one is found."""
    with suppress(HypothesisException, re.error):
        texts = st.from_regex(pattern, fullmatch=True, alphabet=string.printable)
        quiet = settings(database=None, suppress_health_check=list(HealthCheck))
        return (find(texts, bool, settings=quiet, random=Random(0)),)
    return ()


class Vocabulary:
    def __init__(self, policy: Policy, tools: Iterable[Tool], context: RunContext[Any] | None = None) -> None:
        self._context = context or RunContext()
        statements = policy._statements
        self._facts = policy._facts
        self._fetched: dict[str, list[Any]] = {}
        # A host's `let` replaces a pack's.
        ordered = [one.node for one in sorted(statements, key=lambda one: not one.pack)]
        self._lets = {node.name.name: node for node in ordered if isinstance(node, nodes.Let)}
        rules = [one.node for one in statements if isinstance(one.node, nodes.RuleStatement)]
        self._listings = [listing for tool in tools for rule in rules for listing in self._read(rule, tool)]
        tests = [node for rule in rules for node, _ in self._within(rule.condition, "values")]
        self.follows_links = any(isinstance(node, nodes.Apply) and node.function.name == "linked" for node in tests)
        sources = [one.node for one in statements if isinstance(one.node, nodes.SourceStatement)]
        self._examples: dict[str, list[Any]] = {}
        for listing in [*self._listings, *(listing for source in sources for listing in self._read_source(source))]:
            known = self._examples.setdefault(listing.argument, [])
            known += [value for value in listing.examples() if value not in known]
        named = [value for values in self._examples.values() for value in values]
        self.texts = list(dict.fromkeys(value for value in named if isinstance(value, str)))
        self.numbers = list(dict.fromkeys(value for value in named if type(value) in (int, float)))

    def texts_for(self, argument: str) -> list[str]:
        return [value for value in self._examples.get(argument, ()) if isinstance(value, str)]

    def admits(self, tool: str, argument: str, value: Any, rule: Rule | None) -> bool:
        """Whether the policy lists this value for the argument, in the rule that allowed a call or in a restriction."""
        places = (None, (rule.file, rule.line) if rule else None)
        return any(
            (listing.tool, listing.argument) == (tool, argument)
            and listing.admits
            and listing.place in places
            and listing.covers(value)
            for listing in self._listings
        )

    def _read(self, rule: nodes.RuleStatement, tool: Tool) -> Iterator[Listing]:
        if rule.condition is None or not any(fnmatchcase(tool.name, named.name) for named in rule.tools):
            return
        grants = rule.verb in ("allow", "read")
        place = (rule.span.file, rule.span.line) if grants else None
        for clause, admits in self._clauses(rule.condition, grants):
            names = {node.name for node, _ in self._within(clause, "values") if isinstance(node, nodes.Name)}
            for form, values in self._named(clause).items():
                for argument in (name for name in tool.signature.parameters if name in names):
                    yield Listing(tool.name, argument, place, admits, form, values)

    def _read_source(self, source: nodes.SourceStatement) -> Iterator[Listing]:
        """The values that earn a result another label, under the name of each argument and field that is tested."""
        for clause, _ in self._clauses(source.condition, True) if source.condition else ():
            words = [word for node, _ in self._within(clause, "values") for word in re.findall(r"\w+", node.span.text)]
            for form, values in self._named(clause).items():
                yield from (Listing("", word, None, False, form, values) for word in dict.fromkeys(words))

    def _named(self, clause: nodes.Node) -> dict[str, tuple[Any, ...]]:
        """The values in a test, by form."""
        found: dict[str, list[Any]] = {}
        for node, form in self._within(clause, "values"):
            if isinstance(node, nodes.Constant):
                found.setdefault(form, []).append(node.value)
            elif isinstance(node, nodes.Apply) and (name := node.function.name) in (*self._facts, "returned", "user"):
                if node.arguments or name not in self._facts:
                    found["unknown"] = []
                else:
                    found.setdefault(form, []).extend(self._fetch(name))
        return {
            form: tuple(value for value in values if form == "values" or isinstance(value, str))
            for form, values in found.items()
        }

    def _clauses(self, node: nodes.Node, admits: bool) -> Iterator[tuple[nodes.Node, bool]]:
        """The tests in a condition, each with whether passing it helps a call through."""
        if isinstance(node, nodes.Logic):
            for operand in node.operands:
                yield from self._clauses(operand, admits)
        elif isinstance(node, nodes.Not):
            yield from self._clauses(node.operand, not admits)
        elif isinstance(node, nodes.Name) and node.name in self._lets:
            yield from self._clauses(self._lets[node.name].body, admits)
        else:
            yield node, admits != (isinstance(node, nodes.Compare) and node.operator in ("not in", "!="))

    def _within(self, node: Any, form: str, inside: tuple[str, ...] = ()) -> Iterator[tuple[nodes.Node, str]]:
        """The nodes of a test, `let`s expanded, each with the matcher around it."""
        if isinstance(node, tuple):
            for member in node:
                yield from self._within(member, form, inside)
        elif isinstance(node, nodes.Node):
            function = node.function.name if isinstance(node, nodes.Apply) else None
            if function in _ABOUT_LABELS:
                return
            yield node, form
            if isinstance(node, nodes.Name) and node.name in self._lets and node.name not in inside:
                yield from self._within(self._lets[node.name].body, form, (*inside, node.name))
            members = tuple(getattr(node, field.name) for field in dataclasses.fields(node))
            yield from self._within(members, function if function in _MATCHERS else form, inside)

    def _fetch(self, fact: str) -> list[Any]:
        if fact not in self._fetched:
            try:
                value = HostFunction(self._facts[fact])(self._context)
                members = [member for member in flatten(value) if type(member) in (str, int, float)]
            except Exception as error:
                raise FuzzError(f"the fact `{fact}` raised {error!r}; the fuzzer calls facts for real") from error
            # The order of a set differs from process to process, and a seed must not.
            self._fetched[fact] = sorted(members, key=repr)
        return self._fetched[fact]


@dataclass(frozen=True, slots=True)
class PlanWords:
    """The constants of a plan that data could be made to match."""

    texts: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    keys: tuple[str, ...] = ()
    catches: bool = False

    @classmethod
    @lru_cache(maxsize=256)
    def of(cls, plan: str) -> "PlanWords":
        try:
            found = list(ast.walk(parse_plan(plan)))
        except PlanSyntaxError:
            return cls()
        methods = [node for node in found if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)]
        tests: list[ast.AST] = [node for node in found if isinstance(node, ast.Compare | ast.MatchValue)]
        tests += [argument for call in methods for argument in call.args]
        keys = [node.slice for node in found if isinstance(node, ast.Subscript)]
        keys += [call.args[0] for call in methods if getattr(call.func, "attr", "") == "get" and call.args]
        tested = _constants(part for test in tests for part in ast.walk(test))
        return cls(
            texts=tuple(value for value in tested if isinstance(value, str) and any(map(str.isalnum, value))),
            numbers=tuple(value for value in tested if type(value) in (int, float)),
            keys=tuple(value for value in _constants(keys) if isinstance(value, str)),
            catches=any(isinstance(node, ast.Try) for node in found),
        )


def _constants(found: Iterable[ast.AST]) -> list[Any]:
    return list(dict.fromkeys(node.value for node in found if isinstance(node, ast.Constant)))
