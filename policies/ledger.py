"""What limits remember across runs: amounts, added up by scope and measure.

A call that goes ahead adds its `Rulebook.entries`, and a later decision asks for sums. A measure is named after a tool
and an argument, never after a rule, so editing the policy does not reset it.

INVARIANT: every amount is finite and positive, so no entry lowers a sum. An argument that is no such amount is counted
under a measure of its own, and a total that such a call belongs to cannot be evaluated.
"""

import re
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, NamedTuple, Protocol

from bactrian.grammar.policy_nodes import Steps
from bactrian.policies.values import Unevaluable, amount, quote, reach, show_path

Per = Literal["user", "conversation"]

DURATION_HELP = 'write a whole number and a unit in quotes, such as "90s", "15m", "24h" or "7d"'
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Entry(NamedTuple):
    scope: Per
    measure: str
    amount: Decimal


class Ledger(Protocol):
    """The entries of one run's user and conversation.

    Runs with no user share one anonymous user. A run outside any conversation is a conversation of its own.
    """

    def total(self, scope: Per, measure: str, within: int | None) -> Decimal:
        """The sum over the last `within` seconds, or over all time.

        It includes this run's earlier calls, and not the call being decided. If this raises, the call is denied.
        """

    def add(self, entries: Sequence[Entry]) -> None:
        """Called by `Rulebook.record`, on replay too. A ledger that outlives the run must count each call once."""


@dataclass(slots=True, kw_only=True)
class MemoryLedger:
    """A ledger that is saved nowhere. A copy made by `dataclasses.replace` shares its rows."""

    user: str | None = None
    conversation: Hashable = None
    clock: Callable[[], float] = time.monotonic
    rows: dict[Hashable, list[tuple[float, Decimal]]] = field(default_factory=dict, repr=False)

    def total(self, scope: Per, measure: str, within: int | None) -> Decimal:
        now, rows = self.clock(), self.rows.get(self._key(scope, measure), ())
        return sum((added for when, added in rows if within is None or now - when <= within), Decimal(0))

    def add(self, entries: Sequence[Entry]) -> None:
        for scope, measure, added in entries:
            self.rows.setdefault(self._key(scope, measure), []).append((self.clock(), added))

    def _key(self, scope: Per, measure: str) -> Hashable:
        return scope, self.user if scope == "user" else self.conversation, measure


class Measure(NamedTuple):
    """The calls of a tool, or with a `path`, the sum of one of its arguments."""

    tool: str
    path: Steps = ()

    @property
    def name(self) -> str:
        """Stores hold these names, so their form must not change."""
        return f"{'total' if self.path else 'count'} {quote(self.tool)}{show_path(self.path)}"

    @property
    def _unreadable(self) -> str:
        return f"unreadable {self.name}"

    def entries(self, scope: Per, arguments: Mapping[str, Any]) -> Iterator[Entry]:
        try:
            if added := amount(reach(arguments, self.path)) if self.path else Decimal(1):
                yield Entry(scope, self.name, added)
        except (Unevaluable, ArithmeticError):
            yield Entry(scope, self._unreadable, Decimal(1))

    def read(self, ledger: Ledger, scope: Per, within: int | None) -> Decimal:
        if self.path and ledger.total(scope, self._unreadable, within):
            raise Unevaluable("an earlier amount was negative or not a number")
        return ledger.total(scope, self.name, within)


def seconds(duration: object) -> int | None:
    """The length of a duration such as "24h", or None if it is not one."""
    match = re.fullmatch(r"([1-9][0-9]{0,8})([smhd])", duration) if isinstance(duration, str) else None
    return int(match[1]) * _UNITS[match[2]] if match else None
