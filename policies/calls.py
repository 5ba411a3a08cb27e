"""What a decision is made from, and what it says."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, Protocol

from bactrian.grammar.policy_nodes import Steps
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, Label
from bactrian.policies.context import RunContext
from bactrian.policies.ledger import Ledger, MemoryLedger
from bactrian.policies.links import Links
from bactrian.policies.values import exact

Verdict = Literal["allow", "ask", "deny"]

FactHook = Callable[[str, tuple[Any, ...], Callable[[], Any]], Any]
"""Given a fact's name, its arguments and a function that computes it (collections come as lists), gives its value."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    tool: str
    arguments: Mapping[str, Argument]
    """Every parameter: bound, defaulted and validated."""
    context: Label = CLEAN
    line: int = 0
    amended: Sequence[str] = ()
    """The parameters whose values an approver gave. It explains and never decides."""


Returned = dict[tuple[str, Steps], set[Hashable]]


class Turns(Protocol):
    """What a policy can ask of one turn of a conversation, or of several together."""

    @property
    def requests(self) -> Sequence[str]: ...
    @property
    def calls(self) -> Counter[str]: ...
    @property
    def returned(self) -> Returned: ...
    @property
    def echoed(self) -> Returned: ...
    def turns(self) -> Iterator[Turns]: ...


@dataclass(slots=True, kw_only=True)
class History:
    """All that a policy remembers of one run, its replans and sub-plans included.

    `Rulebook.record` and `Rulebook.label_result` write it, so replaying a run rebuilds it.
    """

    user: str | None = None
    role: str | None = None
    fetch_fact: FactHook = lambda name, arguments, compute: compute()
    context: Callable[[], RunContext[Any]] | None = field(default=None, repr=False)
    """What facts are told of the run. Outside one, they are told the user and the role."""
    requests: Sequence[str] = field(default=(), repr=False)
    """The user's own messages in this turn. A sub-plan's instructions are not among them."""
    ledger: Ledger = field(default_factory=MemoryLedger, repr=False)
    earlier: Turns | None = field(default=None, repr=False)
    """The conversation's earlier turns."""
    calls: Counter[str] = field(default_factory=Counter, init=False)
    totals: dict[tuple[str, Steps], Decimal] = field(default_factory=dict, init=False, repr=False)
    returned: Returned = field(default_factory=dict, init=False, repr=False)
    """What tools gave at each path that `returned` names."""
    echoed: Returned = field(default_factory=dict, init=False, repr=False)
    """What else they gave there, which may have come from an untrusted argument, write or part."""
    links: dict[str, Links] = field(default_factory=dict, init=False, repr=False)
    """For each tool that `linked` names."""
    vouched: set[Hashable] = field(default_factory=set, init=False, repr=False)

    def turns(self) -> Iterator[Turns]:
        """This one, then those of the conversation's earlier turns."""
        yield self
        if self.earlier:
            yield from self.earlier.turns()

    def vouch(self, value: Any) -> None:
        """Let exactly this value, of this class, satisfy the conditions that take a vouch, in calls that would ask."""
        self.vouched.add(exact(value))


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    text: str
    file: str | None = None
    line: int = 0

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"line {self.line}"

    def __str__(self) -> str:
        return f"`{self.text}` ({self.place})"


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    verdict: Verdict
    rule: Rule | None = None
    """None when no rule applies, and the default decides."""
    clause: str | None = None
    """The part of the rule's condition that stood in the way."""
    because: str | None = None
    explanation: str = field(default="", repr=False)
    """For a person. It may hold values and authors, with hidden characters escaped."""
    blind: str = ""
    """For the planner. It depends on nothing but the tool, the verdict and the rule."""
