"""What a name stands for in a condition on one tool.

Names resolve in this order: loop variables and the parameters of a `let`, then the tool's arguments, `let` names and
the built-in words. A bare name that could be two of the last three is an error; in backticks it is the argument.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import suggest
from bactrian.grammar.policy_nodes import Node
from bactrian.policies.definitions import FUNCTIONS, LITERALS, WORDS, Definitions, fail
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.terms import Term, constant, list_of, slot_term

_MAX_EXPANSIONS = 2000
_MAX_NESTING = 120


@dataclass(frozen=True, slots=True)
class _Deferred:
    """What a `let` was given for a parameter, with the names that were in force there."""

    node: Node
    names: Names


Names = Mapping[str, _Deferred | Term]


class Resolver:
    def __init__(self, known: Definitions, tool: ToolSignature, *, pack: bool) -> None:
        self.known = known
        self.tool = tool
        self.pack = pack
        self.examined: set[str] = set()
        self._expansions = 0
        self._nesting = 0

    def _descend(self, node: Node) -> None:
        self._nesting += 1
        if self._nesting > _MAX_NESTING:
            fail(node, "the condition is nested too deeply", "a `let` cannot refer to itself")

    def _expand(self, node: Node, names: Names) -> tuple[Node, Names]:
        """Replace the name of a `let`, or of its parameter, by what it stands for."""
        while isinstance(node, nodes.Name | nodes.Apply):
            head, given = (node, ()) if isinstance(node, nodes.Name) else (node.function, node.arguments)
            if head is node and head.name in names:
                bound = names[head.name]
                if isinstance(bound, Term):
                    break
                node, names = bound.node, bound.names
                continue
            if isinstance(node, nodes.Apply):
                self.known.check_options(node)
                if self.known.word(node):
                    break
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

    def _name(self, node: nodes.Name, names: Names) -> Term:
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

    def _is_word(self, node: Node, word: str, names: Names) -> bool:
        shadowed = word in names or word in self.tool.parameters
        return isinstance(node, nodes.Name) and node.name == word and not node.quoted and not shadowed
