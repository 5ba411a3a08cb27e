"""A call whose arguments are bound: what the policy judges, and how to make it."""

from __future__ import annotations

import copy
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from bactrian.interpreter.host import Argument
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal import kinds
from bactrian.journal.events import held_size
from bactrian.journal.fingerprints import fingerprint
from bactrian.journal.records import StoredArguments, small_names
from bactrian.policies import Call
from bactrian.policies.built_in import BuiltIn
from bactrian.tools.tool import Tool, validated

_COPIED = 65_536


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

    def lasting_arguments(self, decided: kinds.Decided | None) -> Mapping[str, Any]:
        """For keeping after the call. Large ones are read from its decision, so that the plan's own can be freed."""
        if decided is None or 0 < held_size(decided) <= _COPIED:
            return self.arguments()
        values = self.values
        held = copy.deepcopy({name: values[name] for name in small_names(self.shown)})
        lengths = {name: len(value) for name, value in values.items() if isinstance(value, bytes)}
        return StoredArguments(decided, values, held, partial(_from_json, self.tool, lengths))

    @cached_property
    def identity(self) -> str:
        """Equal only for calls that give the same tool the very same values."""
        return fingerprint((self.call.tool, self.values), id)

    @cached_property
    def shown(self) -> dict[str, Any]:
        return {name: to_json(argument.value) for name, argument in self.call.arguments.items()}


def _from_json(tool: Tool | None, byte_lengths: Mapping[str, int], name: str, shown: Any) -> Any:
    """An argument in its parameter's type, if that gives the same JSON back. Otherwise it stays JSON."""
    if name in byte_lengths:
        text = shown.encode()
        return text if len(text) == byte_lengths[name] else b64decode(text.removeprefix(b"base64:"))
    with suppress(TypeError, ValueError):
        if tool and to_json(value := validated(tool, name, shown)) == shown:
            return value
    return shown
