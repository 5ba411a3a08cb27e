"""A call whose arguments are bound: what the policy judges, and how to make it."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from pydantic import SecretBytes, SecretStr

from bactrian.interpreter.host import Argument
from bactrian.interpreter.values.to_host import deep_copy, is_plain, to_json
from bactrian.journal import kinds
from bactrian.journal.events import held_size
from bactrian.journal.fingerprints import fingerprint
from bactrian.journal.records import StoredArguments, small_names
from bactrian.policies import Call
from bactrian.policies.built_in import BuiltIn
from bactrian.policies.values import exact, is_collection
from bactrian.tools.tool import Tool, validated

_COPIED = 65_536
_Reader = Callable[[Any], Any]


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
    question: Callable[[], str | None] = lambda: None
    """A digest of all that a model is asked, if a later call that asks the same may take this one's answer."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """By parameter, the defaults that could come out otherwise on a replay."""
    idempotency_key: str | None = None
    only_trusted: Argument | None = None
    """Whether the plan asked for just the trusted members of the result, if it said. The tool is not told."""
    amendment: kinds.Amendment | None = None
    omitted: frozenset[str] = frozenset()
    """The parameters whose defaults are judged and shown, but left for the tool to fill in."""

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
    def amended(self) -> list[str]:
        """The parameters whose values a person gave."""
        return list(self.amendment["changes"]) if self.amendment else []

    @property
    def key_field(self) -> kinds.Keyed:
        return {"idempotency_key": self.idempotency_key} if self.idempotency_key else {}

    def arguments(self) -> dict[str, Any]:
        return {name: deep_copy(value) for name, value in self.values.items()}

    def sent(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments().items() if name not in self.omitted}

    def lasting_arguments(self, decided: kinds.Decided | None) -> Mapping[str, Any]:
        """For keeping after the call. A large one is read from its decision, unless JSON has lost some of it."""
        if decided is None or 0 < held_size(decided) <= _COPIED:
            return self.arguments()
        values, small = self.values, small_names(self.shown)
        large = {name: _reader(self.tool, name, values[name], self.shown[name]) for name in values if name not in small}
        readers = {name: read for name, read in large.items() if read}
        held = {name: deep_copy(value) for name, value in values.items() if name not in readers}
        return StoredArguments(decided, values, held, lambda name, shown: readers[name](shown))

    @cached_property
    def identity(self) -> str:
        """Equal only for calls that give the same tool the very same values."""
        return fingerprint((self.call.tool, self.values, *sorted(self.omitted)), id)

    @cached_property
    def shown(self) -> dict[str, Any]:
        return {name: to_json(argument.value) for name, argument in self.call.arguments.items()}


def _reader(tool: Tool | None, name: str, value: Any, shown: Any) -> _Reader | None:
    """What makes this very argument out of its JSON, if anything does."""
    if type(value) is str:
        return str
    if is_plain(value, as_json=True):
        return lambda shown: shown
    mend = _mender(value, shown) or (lambda shown: shown)
    ways: list[_Reader] = [mend, lambda shown: validated(tool, name, mend(shown))] if tool else [mend]
    wanted = exact(value)
    for read in ways:
        with suppress(TypeError, ValueError):
            if exact(Context().run(read, shown)) == wanted:  # The plan does not pay for this.
                return read
    return None


def _mender(value: Any, shown: Any) -> _Reader | None:
    """What puts back the bytes and the secrets, which no validator could find in the JSON."""
    if isinstance(value, bytes) and isinstance(shown, str):
        is_text = len(shown.encode(errors="replace")) == len(value)
        return str.encode if is_text else lambda text: b64decode(text.removeprefix("base64:"))
    if isinstance(value, SecretStr | SecretBytes):
        return lambda _: value.get_secret_value()
    if not isinstance(shown, list | dict):
        return None
    keys = range(len(shown)) if isinstance(shown, list) else list(shown)
    members = value.values() if isinstance(value, Mapping) else value
    if not is_collection(value):
        members = [getattr(value, str(key), None) for key in keys]
    menders = {
        key: mend
        for key, member in zip(keys, members, strict=False)
        if type(member) is not str and (mend := _mender(member, shown[key]))
    }
    return partial(_mended, menders) if menders else None


def _mended(menders: Mapping[Any, _Reader], shown: Any) -> Any:
    whole = shown.copy()
    for key, mend in menders.items():
        whole[key] = mend(shown[key])
    return whole
