"""Check a policy's statements against the tools, and sort them by tool."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import Diagnostic, suggest
from bactrian.grammar.errors import PolicyError
from bactrian.policies import built_in, sources
from bactrian.policies.calls import Rule
from bactrian.policies.compiler import Compiler
from bactrian.policies.conditions import Condition
from bactrian.policies.declarations import Declaration, declare
from bactrian.policies.definitions import FUNCTIONS, WORDS, Definitions, Facts, fail
from bactrian.policies.loading import Statement
from bactrian.policies.lowering import Lowering, lowering
from bactrian.policies.narrowing import narrowed_part
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.source_conditions import SourceCompiler
from bactrian.policies.values import show_path


@dataclass(frozen=True, slots=True, eq=False)
class BoundRule:
    """A rule as it applies to one tool."""

    rule: Rule
    written: nodes.RuleStatement
    condition: Condition | None
    roles: frozenset[str]
    """Empty for every role."""
    grants: bool
    """Whether it lets a call through when its condition holds."""
    offers_ask: bool
    """Whether it sends to a person a call that nothing allows."""
    examined: frozenset[str]
    uses_results: bool
    pack: bool


@dataclass(frozen=True, slots=True, eq=False)
class Invariant:
    """A `never` statement as it applies to one tool. It takes no part in a decision."""

    written: nodes.NeverStatement
    tool: str
    condition: Condition | None
    """It is read as that of a `deny` rule would be."""
    roles: frozenset[str]
    pack: bool


class Binding:
    """Collects every error, and goes on with the next statement."""

    def __init__(self, statements: Sequence[Statement], signatures: Iterable[ToolSignature], facts: Facts) -> None:
        self.statements = statements
        self.errors: list[Diagnostic] = []
        own = {signature.name: signature for signature in signatures}
        written = [tool for one in statements if isinstance(one.node, nodes.RuleStatement) for tool in one.node.tools]
        self.built_in = built_in.beside(own, {tool.name for tool in written if isinstance(tool, nodes.Name)})
        self.tools = {name: row.signature for name, row in self.built_in.items()} | own
        self.absent = {row.name for row in built_in.judged()} - self.tools.keys()
        """The built-in calls that no plan has, because no rule names them. A `never` holds of them."""
        self.open_by_default = {name for name, row in self.built_in.items() if not row.needs_grant}
        self.roles = frozenset(
            name.name for one in statements if isinstance(one.node, nodes.Roles) for name in one.node.names
        )
        self.known = Definitions(self.tools, self.built_in, self._lets(facts), facts)
        self.rules: dict[str, list[BoundRule]] = {name: [] for name in self.tools}
        self.declarations: dict[str, list[Declaration]] = {name: [] for name in self.tools}
        self.lowerings: dict[str, Lowering] = {}
        self.invariants: list[Invariant] = []
        self.known_to_invariants = Definitions(self.tools, self.built_in, self.known.lets, facts)
        """Kept apart, so that no run keeps a total or a result for the sake of a `never`."""
        for statement in statements:
            if isinstance(statement.node, nodes.RuleStatement):
                with self.collecting():
                    self._add_rule(statement.node, statement.pack)
            elif isinstance(statement.node, nodes.SourceStatement):
                self._add_source(statement.node, statement.pack)
            elif isinstance(statement.node, nodes.LowerStatement):
                self._add_lowering(statement.node, statement.pack)
            elif isinstance(statement.node, nodes.NeverStatement):
                with self.collecting():
                    self._add_invariant(statement.node, statement.pack)
        self.parts = {name: sources.build(name, found) for name, found in self.declarations.items()}
        self.narrowed: dict[str, sources.Part] = {}
        """For each `append_only` tool, what labels its trusted members when they are asked for alone."""
        for name, found in self.declarations.items():
            with self.collecting():
                if part := narrowed_part(name, self.parts[name], found):
                    self.narrowed[name] = part
        transparent = [name for name, row in self.built_in.items() if row.is_transparent]
        self.parts |= dict.fromkeys(transparent, sources.TRANSPARENT)
        for (tool, steps), node in self.known.returned.items():
            path = tool + show_path(steps)
            if not sources.can_be_trusted(self.parts[tool], steps) or tool in transparent:
                help = f"if no outsider can write it, say so: `source {path}: trusted`"
                self.errors.append(node.span.diagnostic(f"`{path}` is not declared trusted", help))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except PolicyError as error:
            self.errors += [problem for problem in error.diagnostics if problem not in self.errors]

    def check_roles(self, names: Iterable[nodes.Name]) -> frozenset[str]:
        for role in names:
            if role.name not in self.roles:
                help = suggest(role.name, self.roles) or f"declare it: `role {role.span.text}`"
                fail(role, f"unknown role `{role.name}`", help)
        return frozenset(role.name for role in names)

    def _lets(self, facts: Facts) -> dict[str, nodes.Let]:
        own: dict[str, nodes.Let] = {}
        defaults: dict[str, nodes.Let] = {}
        for statement in self.statements:
            if isinstance(let := statement.node, nodes.Let):
                name = let.name.name
                with self.collecting():
                    if name in (*FUNCTIONS, *WORDS):
                        fail(let.name, f"`{name}` is built in", "choose another name")
                    if name in facts and let.parameters and not statement.pack:
                        fail(let.name, f"`{name}` is ambiguous: the host supplies a fact of that name")
                    if name in own and not statement.pack:
                        fail(let.name, f"`{name}` is already defined, at {own[name].span.place}")
                    (defaults if statement.pack else own)[name] = let
        return defaults | own

    def _add_rule(self, node: nodes.RuleStatement, pack: bool) -> None:
        granting = node.verb in ("allow", "read")
        if node.else_ask and not granting:
            fail(node, f"`else ask` cannot follow `{node.verb}`", "only `allow` and `read` rules take it")
        roles = self.check_roles(node.roles)
        named = self._named(node.tools, pack)
        for name, row in self.built_in.items():
            if node.verb == "read" and name in named and row.has_effects:
                fail(node, f"`{name}` can have effects, so it is not a read", f"write `allow {name}`")
        # A glob restricts the built-in tools like any other, but never grants them.
        tools = list(dict.fromkeys(named if granting else named + self._built_in_under(node.tools)))
        rule = Rule(text=node.span.text, file=node.span.file, line=node.span.line)
        peers = self._copies(node) if pack else tools
        for tool in tools:
            with self.collecting():
                compiler = Compiler(self.known, self.tools[tool], peers=peers, pack=pack)
                condition = compiler.condition(node.condition, {}, doubt=not granting) if node.condition else None
                asks = node.else_ask or (node.verb == "ask" and condition is None and tool in named)
                examined, uses_results = frozenset(compiler.examined), compiler.uses_results
                self.rules[tool].append(
                    BoundRule(rule, node, condition, roles, granting, asks, examined, uses_results, pack)
                )

    def _add_invariant(self, node: nodes.NeverStatement, pack: bool) -> None:
        roles = self.check_roles(node.roles)
        present = [tool for tool in node.tools if tool.name not in self.absent]
        tools = list(dict.fromkeys(self._named(present, pack) + self._built_in_under(node.tools)))
        peers = self._copies(node) if pack else tools
        for tool in tools:
            with self.collecting():
                compiler = Compiler(self.known_to_invariants, self.tools[tool], peers=peers, pack=pack)
                condition = compiler.condition(node.condition, {}, doubt=True) if node.condition else None
                self.invariants.append(Invariant(node, tool, condition, roles, pack))

    def _named(self, tools: Iterable[nodes.Name | nodes.Glob], pack: bool) -> list[str]:
        named: list[str] = []
        for written in tools:
            with self.collecting():
                named += self.known.matching(written, lenient=pack)
        return named

    def _built_in_under(self, tools: Iterable[nodes.Name | nodes.Glob]) -> list[str]:
        globs = [written.name for written in tools if isinstance(written, nodes.Glob)]
        return [name for name in self.built_in if any(fnmatchcase(name, glob) for glob in globs)]

    def _copies(self, node: nodes.RuleStatement | nodes.NeverStatement) -> list[str]:
        """The tools of every renamed copy of a pack's statement, so that they share one total."""
        rules = [one.node for one in self.statements if isinstance(one.node, type(node))]
        names = [name for rule in rules if rule.span.place == node.span.place for name in rule.tools]
        return sorted({tool for name in names for tool in self.known.matching(name, lenient=True)})

    def _add_source(self, node: nodes.SourceStatement, pack: bool) -> None:
        for path in node.paths:
            with self.collecting():
                for tool in self.known.matching(path.base, lenient=pack):
                    if tool in self.built_in:
                        fail(path, f"`{tool}` is not a source", "its answer carries the labels of what it was sent")
                    compiler = Compiler(self.known, self.tools[tool], pack=pack)
                    self.declarations[tool].append(declare(node, path, compiler))

    def _add_lowering(self, node: nodes.LowerStatement, pack: bool) -> None:
        for written in node.tools:
            with self.collecting():
                if isinstance(written, nodes.Glob):
                    fail(written, "a glob cannot lower labels", "name each tool, so that none added later is included")
                for tool in self.known.matching(written, lenient=pack):
                    if tool in self.built_in:
                        fail(written, f"`{tool}` cannot lower labels", "a model does what its input says")
                    if tool in self.lowerings:
                        fail(written, f"`{tool}` already lowers labels, at {self.lowerings[tool].span.place}")
                    compiler = SourceCompiler(self.known, self.tools[tool], own=None, pack=pack)
                    self.lowerings[tool] = lowering(node, compiler)
