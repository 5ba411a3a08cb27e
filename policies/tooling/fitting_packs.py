"""Which packs fit a set of tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bactrian.grammar import policy_nodes as nodes
from bactrian.policies.loading import PACKS, Loader, pack_names
from bactrian.policies.policy import Policy, binding_of
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.values import quote


@dataclass(frozen=True, slots=True)
class Fit:
    pack: str
    tools: Mapping[str, str]
    """The host's name for each of the pack's tools that it has."""
    lacking: int

    @property
    def include(self) -> str:
        renames = [f"{old} = {quote(new)}" for old, new in self.tools.items() if old != new]
        return f"include {self.pack}" + (f" with {', '.join(renames)}" if renames else "")


def fitting_packs(tools: Sequence[ToolSignature], servers: Mapping[str, str]) -> list[Fit]:
    """The best first, and no two for one tool. `servers` says which MCP server each tool is from, if any."""
    own_names = {tool.name.removeprefix(f"{servers[tool.name]}_"): tool.name for tool in tools if tool.name in servers}
    names = own_names | {tool.name: tool.name for tool in tools}
    chosen: list[Fit] = []
    for fit in sorted((_fit(pack, names) for pack in pack_names()), key=lambda fit: (-len(fit.tools), fit.lacking)):
        is_new = all(set(fit.tools.values()).isdisjoint(other.tools.values()) for other in chosen)
        text = "\n".join(each.include for each in (*chosen, fit))
        if fit.tools and is_new and not binding_of(Policy.parse(text), tools).errors:
            chosen.append(fit)
    return chosen


def _fit(pack: str, names: Mapping[str, str]) -> Fit:
    (loader := Loader()).add_file(PACKS / f"{pack}.policy")
    rules = [one.node for one in loader.statements if isinstance(one.node, nodes.RuleStatement)]
    known = dict.fromkeys(tool.name for rule in rules for tool in rule.tools)
    found = {name: names[name] for name in known if name in names}
    return Fit(pack, found, len(known) - len(found))
