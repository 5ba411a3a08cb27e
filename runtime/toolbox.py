"""An agent's tools, bound to its policy."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

from bactrian import policies
from bactrian.grammar.diagnostics import suggest
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.plan import Environment
from bactrian.tools import Tool, ToolDefinitionError


def _signature(*required: str, **optional: object) -> Signature:
    defaults = dict.fromkeys(required, Parameter.empty) | optional
    return Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=d) for name, d in defaults.items()])


MODEL_FUNCTIONS = {
    "extract": _signature("instruction", data=None, schema=str),
    "query_ai_assistant": _signature("query", output_schema=str),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Authority:
    """For whom a run acts, and with which tools."""

    user: str | None = None
    role: str | None = None
    tools: tuple[str, ...] | None = None


def policy_signature(tool: Tool) -> policies.ToolSignature:
    parameters = tool.signature.parameters.values()
    return policies.ToolSignature(
        tool.name, {each.name: policies.Parameter(each.annotation, each.default) for each in parameters}, tool.returns
    )


class Toolbox:
    def __init__(self, tools: Iterable[Tool | Callable[..., Any]], policy: policies.Policy) -> None:
        self.tools: dict[str, Tool] = {}
        """By the name that plans use."""
        for given in tools:
            tool = given if isinstance(given, Tool) else Tool(given)
            if tool.identifier in (*self.tools, *MODEL_FUNCTIONS, "delegate", "print"):
                raise ToolDefinitionError(f"the name `{tool.identifier}` is taken; use `Tool(function, name=...)`")
            self.tools[tool.identifier] = tool
        self.rulebook = policy.bind(map(policy_signature, self.tools.values()))

    def authority(self, user: str | None, role: str | None, tools: Collection[str] | None) -> Authority:
        if isinstance(tools, str):
            raise TypeError("`tools` takes a list of names, not one string")
        _require("tool", tools or (), [tool.name for tool in self.tools.values()])
        _require("role", () if role is None else [role], self.rulebook.roles)
        return Authority(user=user, role=role, tools=None if tools is None else tuple(tools))

    def granted(self, authority: Authority) -> list[Tool]:
        return [tool for tool in self.tools.values() if authority.tools is None or tool.name in authority.tools]

    def usable(self, authority: Authority) -> list[Tool]:
        """The granted tools that the policy could let this run call."""
        return [
            tool for tool in self.granted(authority) if self.rulebook.usable(tool.name, authority.user, authority.role)
        ]

    def environment(self, authority: Authority) -> Environment:
        tools = self.granted(authority)
        names: dict[str, object] = {name: cls for tool in tools for name, cls in tool.types.items()}
        names |= {name: ToolRef(name, has_effects=False) for name in MODEL_FUNCTIONS}
        names |= {tool.identifier: ToolRef(tool.identifier, self.rulebook.has_effects(tool.name)) for tool in tools}
        signatures = MODEL_FUNCTIONS | {tool.identifier: tool.signature for tool in tools}
        return Environment(names, signatures, frozenset().union(*(tool.attribute_names for tool in tools)))


def _require(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = suggest(name, known) or f"the {kind}s are: {', '.join(sorted(known)) or 'none'}"
            raise ValueError(f"there is no {kind} `{name}`; {hint}")
