"""A call whose arguments are bound: what the policy judges, and how to make it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bactrian.interpreter.host import Argument
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal import kinds
from bactrian.journal.fingerprints import fingerprint
from bactrian.policies import Call
from bactrian.policies.built_in import BuiltIn
from bactrian.tools.tool import Tool


@dataclass(frozen=True)
class Action:
    call: Call
    """What the policy judges."""
    perform: Callable[[Action], Any] = lambda action: None
    """Acts on a copy of the same arguments."""
    tool: Tool | None = None
    built_in: BuiltIn | None = None
    convert: Callable[[Any], Any] | None = None
    """Turns what `perform` gave, and the journal keeps, into what the plan asked for."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """By parameter, the defaults that could come out otherwise on a replay."""
    idempotency_key: str | None = None
    only_trusted: Argument | None = None
    """Whether the plan asked for just the trusted members of the result, if it said. The tool is not told."""

    @property
    def idempotent(self) -> bool:
        return bool(self.tool and self.tool.idempotent)

    @property
    def counts_as_tool_call(self) -> bool:
        return not self.built_in or self.built_in.counts_as_tool_call

    @property
    def values(self) -> dict[str, Any]:
        return {name: argument.value for name, argument in self.call.arguments.items()}

    @property
    def key_field(self) -> kinds.Keyed:
        return {"idempotency_key": self.idempotency_key} if self.idempotency_key else {}

    def arguments(self) -> dict[str, Any]:
        return copy.deepcopy(self.values)

    @cached_property
    def identity(self) -> str:
        """Equal only for calls that give the same tool the very same values."""
        return fingerprint((self.call.tool, self.values), id)

    @cached_property
    def shown(self) -> dict[str, Any]:
        return {name: to_json(argument.value) for name, argument in self.call.arguments.items()}
