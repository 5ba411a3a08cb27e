"""Binds the server's policy to the tools that a client brings.

A client may lack tools that the policy names. Each of those gets a stand-in, which takes any argument that the policy
mentions and is granted to no run. So the whole policy is always in force: a total over two tools counts both, also when
different clients bring them.
"""

import json
import logging
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from bactrian.agent import Agent
from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.errors import PolicyError
from bactrian.integrations.gateway.access import Caller
from bactrian.integrations.gateway.wire import ApiError, Definitions
from bactrian.integrations.lock import Changed, hold_to_lock
from bactrian.policies import Policy, built_in
from bactrian.policies.definitions import WORDS
from bactrian.runs.shadow import Shadow
from bactrian.state.run_state import Setup
from bactrian.tools.annotations import ToolDefinitionError
from bactrian.tools.registry import Authority, Toolbox
from bactrian.tools.tool import Tool

_KEPT = 32
_log = logging.getLogger("bactrian")


@dataclass(frozen=True, slots=True)
class Toolset:
    setup: Setup
    granted: list[str]

    def authority(self, caller: Caller) -> Authority:
        return self.setup.toolbox.authority(caller.user, caller.role, self.granted)


class Toolsets:
    def __init__(self, policy: Policy, own: list[Tool], lock: Path | None, options: dict[str, Any]) -> None:
        self._policy, self._own, self._lock = policy, own, lock
        self._stand_ins = _stand_ins(policy, {tool.name for tool in own})
        self._shadow_policy: Policy | None = options.pop("shadow_policy", None)
        self.agent = Agent(tools=[*own, *self._stand_ins.values()], policy=policy, **options)
        """Has the models, the limits and the store that every set shares."""
        if shadow := self._shadow(own):
            shadow.candidate()  # For its errors.
        self._pinning = threading.Lock()
        self._cached = lru_cache(_KEPT)(self._build)

    def of(self, definitions: Definitions) -> Toolset:
        return self._cached(json.dumps(definitions))

    def _build(self, text: str) -> Toolset:
        definitions: Definitions = json.loads(text)
        absent = {name: tool for name, tool in self._stand_ins.items() if name not in definitions}
        if taken := [tool.name for tool in self._own if tool.name in definitions]:
            raise ApiError(f"the server has its own tool `{taken[0]}`; rename yours", "invalid_tool", param="tools")
        try:
            tools = [Tool.from_schema(name, it["description"], it["inputSchema"]) for name, it in definitions.items()]
            toolbox = Toolbox([*self._own, *tools, *absent.values()], self._policy)
        except ToolDefinitionError as error:
            raise ApiError(str(error), "invalid_tool", param="tools") from None
        except PolicyError as error:  # Its text would quote the policy, which is the server's.
            problems = "; ".join(each.message for each in error.diagnostics)
            raise ApiError(f"the tools do not fit the policy: {problems}", "policy_mismatch", param="tools") from None
        self._pin(definitions, toolbox)
        if definitions and absent:
            names = ", ".join(f"`{name}`" for name in absent)
            _log.warning("the policy names tools that a client lacks; check that none is misspelt: %s", names)
        granted = [name for name in toolbox.granted_names(Authority()) if name not in absent]
        return Toolset(replace(self.agent._setup, toolbox=toolbox, shadow=self._shadow([*self._own, *tools])), granted)

    def _shadow(self, tools: list[Tool]) -> Shadow | None:
        """It has stand-ins of its own. No client is turned away because its tools do not fit the shadow."""
        if (policy := self._shadow_policy) is None:
            return None
        return Shadow(self.agent._setup, [*tools, *_stand_ins(policy, {tool.name for tool in tools}).values()], policy)

    def _pin(self, definitions: Definitions, toolbox: Toolbox) -> None:
        """Each tool by itself, since clients bring different sets. One that nobody may call is shown to no planner."""
        if self._lock is None:
            return
        rules = toolbox.storage.binding.rules
        named = [name for name in definitions if any(rule.grants or rule.offers_ask for rule in rules[name])]
        listings = {f"client tool {name}": {name: definitions[name]} for name in named}
        try:
            with self._pinning:
                hold_to_lock(self._lock, listings, update=False, what="the client's tools")
        except Changed as error:
            raise ApiError(str(error), "tools_changed", param="tools") from None


def _stand_ins(policy: Policy, own: set[str]) -> dict[str, Tool]:
    every = list(_within(one.node for one in policy._statements if not isinstance(one.node, nodes.TestBlock)))
    tools = {each.name for node in every for each in _tools_in(node) if isinstance(each, nodes.Name)}
    taken = {*WORDS, *(node.name.name for node in every if isinstance(node, nodes.Let))}
    names = {node.name for node in every if isinstance(node, nodes.Name) and (node.quoted or node.name not in taken)}
    schema: dict[str, Any] = {"properties": {name: {} for name in sorted(names)}}
    missing = tools - own - {name for row in built_in.TABLE for name in (row.name, *row.spellings)}
    return {name: Tool.from_schema(name, "", schema) for name in sorted(missing)}


def _within(parts: Iterable[object]) -> Iterator[nodes.Node]:
    for part in parts:
        if isinstance(part, tuple):
            yield from _within(part)
        elif isinstance(part, nodes.Node):
            yield part
            yield from _within(getattr(part, each.name) for each in fields(part))


def _tools_in(node: nodes.Node) -> Iterable[nodes.Node | None]:
    match node:
        case nodes.RuleStatement() | nodes.NeverStatement() | nodes.LowerStatement():
            return node.tools
        case nodes.SourceStatement():
            return [path.base for path in node.paths]
        case nodes.Access():
            return [node.tool]
        case nodes.Apply() if node.function.name in ("after", "count", "returned", "linked"):
            given = node.arguments[1:] if node.function.name == "linked" else node.arguments
            return [each.base if isinstance(each, nodes.Path) else each for each in given]
    return ()
