"""An example call, held as the text of a `test` block, so that what is confirmed is what is printed."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.policy_parser import parse_policy
from bactrian.policies.binding import Binding
from bactrian.policies.calls import Call, Decision, History
from bactrian.policies.definitions import LITERALS
from bactrian.policies.rulebook import Rulebook
from bactrian.policies.tooling.cases import staged
from bactrian.policies.values import quote


@dataclass(frozen=True, slots=True, kw_only=True)
class Witness:
    call: str
    given: tuple[str, ...] = ()
    role: str | None = None
    repeats: int = 0
    """How often the same call was allowed before."""

    def test(self, title: str, verdict: str) -> str:
        steps = [*self.given, *[f"{self.call} is allow"] * self.repeats, f"{self.call} is {verdict}"]
        role = f" for {quote(self.role)}" if self.role else ""
        return "\n".join([f"test {literal(title)}{role} {{", *(f"    {step}" for step in steps), "}"])

    def play(self, binding: Binding) -> tuple[Call, History]:
        """The call and what went before it, with all that the policy's rules and invariants look back on."""
        [block] = parse_policy(self.test("example", "allow"))
        assert isinstance(block, nodes.TestBlock)
        watchful = _watchful(binding)
        calls = staged(block, watchful, Rulebook(watchful))
        return [next(calls) for _ in range(self.repeats + 1)][-1]

    def decide(self, binding: Binding) -> Decision:
        return Rulebook(binding).decide(*self.play(binding))


def literal(value: Any) -> str:
    """A value as a policy must spell it, with hidden characters escaped."""
    if value is None or isinstance(value, bool):
        return next(word for word, meant in LITERALS.items() if meant is value)
    if isinstance(value, str):
        return '"' + "".join(map(_escaped, value)) + '"'
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {literal(member)}" for key, member in value.items()) + "}"
    return f"{Decimal(value):f}"


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if character.isprintable() or ord(character) > 0xFFFF else f"\\u{ord(character):04x}"


def _watchful(binding: Binding) -> Binding:
    rules, invariants, merged = binding.known, binding.known_to_invariants, copy(binding)
    merged.known = replace(
        rules,
        totals={tool: rules.totals.get(tool, set()) | invariants.totals.get(tool, set()) for tool in binding.tools},
        measures={
            tool: rules.measures.get(tool, set()) | invariants.measures.get(tool, set()) for tool in binding.tools
        },
        returned=rules.returned | invariants.returned,
        linked=rules.linked | invariants.linked,
    )
    return merged
