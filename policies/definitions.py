"""What a policy may name (built-in words, tools, their fields, `let`s and facts), and how a wrong name is refused."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NoReturn

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import suggest
from bactrian.grammar.errors import PolicyError
from bactrian.grammar.policy_nodes import Node, Steps
from bactrian.policies import signatures
from bactrian.policies.built_in import BuiltIn
from bactrian.policies.ledger import Measure, Per
from bactrian.policies.matchers import MATCHERS
from bactrian.policies.signatures import ToolSignature

LITERALS = {"true": True, "false": False, "none": None}
WORDS = ("args", "context", *LITERALS)
TESTS = ("trusted", "public", "tagged", "can_read", *MATCHERS)
FUNCTIONS = (*TESTS, "returned", "total", "count", "after", "len", "user", "any", "all")
"""No `let` or fact may take these names."""
UNRESERVED = ("requested", "linked", "matches", "host")
"""Built-in functions that give way to a `let` or a fact of the same name."""
ALL_TESTS = (*TESTS, "requested", "linked", "matches")
_OPTIONS = {"total": ("per", "within"), "count": ("per", "within"), "after": ("per",), "returned": ("per",)}

Facts = Mapping[str, Callable[..., Any]]


def fail(node: Node, message: str, help: str | None = None) -> NoReturn:
    raise PolicyError([node.span.diagnostic(message, help)])


def expect(node: nodes.Apply, well_formed: bool, form: str) -> None:
    if not well_formed:
        fail(node, f"wrong arguments for `{node.function.name}`", f"write `{node.function.name}({form})`")


@dataclass(slots=True)
class Definitions:
    """What conditions may name, and what they turn out to need from a run."""

    tools: Mapping[str, ToolSignature]
    built_in: Mapping[str, BuiltIn]
    lets: Mapping[str, nodes.Let]
    facts: Facts
    totals: dict[str, set[Steps]] = field(default_factory=dict)
    returned: dict[tuple[str, Steps], Node] = field(default_factory=dict)
    linked: dict[str, Node] = field(default_factory=dict)
    """The tools whose links are kept."""
    measures: dict[str, set[tuple[Per, Measure]]] = field(default_factory=dict)
    """By tool, what its calls add to the ledger."""
    ledger_readers: set[str] = field(default_factory=set)

    def word(self, node: nodes.Apply) -> str | None:
        """The built-in function that is applied, if it is one. A pack means it, whatever the host has defined."""
        name = node.function.name
        if name not in UNRESERVED:
            return name if name in FUNCTIONS else None
        let = self.lets.get(name)
        taken = name in self.facts or (let is not None and (bool(let.parameters) or not node.arguments))
        return name if not taken or (node.span.file or "").startswith("<pack ") else None

    def check_options(self, node: nodes.Apply) -> None:
        function, seen = node.function.name, set()
        for option in node.arguments:
            if isinstance(option, nodes.Option):
                name, known = option.name.name, _OPTIONS.get(function, ())
                if name not in known:
                    listing = f"it takes {' and '.join(f'`{one}=`' for one in known)}" if known else None
                    fail(option, f"`{function}` has no option `{name}`", listing or f"leave out `{name}=`")
                if name in seen:
                    fail(option, f"`{name}` is given twice")
                seen.add(name)

    def matching(self, node: Node | None, *, lenient: bool) -> list[str]:
        """The tools that a name or a glob stands for. A glob never stands for a built-in tool."""
        if isinstance(node, nodes.Glob):
            return [name for name in self.tools if name not in self.built_in and fnmatchcase(name, node.name)]
        assert node is not None
        if not isinstance(node, nodes.Name):
            fail(node, "expected the name of a tool")
        if node.name not in self.tools and not lenient:
            spelt = (f"write `{name}`" for name, row in self.built_in.items() if node.name in row.spellings)
            help = next(spelt, None) or suggest(node.name, self.tools)
            fail(node, f"unknown tool `{node.name}`", help)
        return [node.name] if node.name in self.tools else []


def follow(node: Node, annotation: Any, steps: Steps) -> Any:
    try:
        return signatures.follow(annotation, steps)
    except signatures.Misfit as misfit:
        fail(node, *misfit.args)
