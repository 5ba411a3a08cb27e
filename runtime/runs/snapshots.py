"""What a conversation holds between turns, and what one turn changes in it.

A snapshot has a bounded size. What grows with the conversation, its variables and its log, it names by digests (see
`archive.py`).

A conversation has a clock, which ticks whenever a turn begins or is settled. A turn's number is the time at which it
began. Turns can overlap, so a turn is settled by merging its changes into the snapshot of that moment, in any order.
"""

import json
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from bactrian.interpreter.labels import CLEAN, Label, join
from bactrian.journal.kinds import Fields, StoredLabel
from bactrian.journal.records import label_fields, recorded_label

TURNS_SHOWN = 20
NAMES_TOLD = 200
_CLEAN = label_fields(CLEAN)


class Entry(NamedTuple):
    """Where a variable is, and which turn assigned it."""

    digest: str
    """Empty if its value was dropped, to make room."""
    size: int
    is_secret: bool
    turn: int
    since: int
    """The time of the snapshot that its turn began from."""

    def yields_to(self, other: "Entry") -> bool:
        """The later turn wins. But a secret variable never hides an open one, which would show that it is there."""
        return (not self.is_secret, self.turn) <= (not other.is_secret, other.turn)


Timeline = list[tuple[int, StoredLabel]]
"""Labels that were added at various times. Each is joined with those after it, so there are few different ones."""


def added_since(timeline: Timeline, time: int) -> Label:
    return next((recorded_label(label) for until, label in timeline if until > time), CLEAN)


def extended(timeline: Timeline, time: int, label: Label) -> Timeline:
    if CLEAN.covers(label):
        return timeline
    steps = [*((until, joined(each, label)) for until, each in timeline), (time, label_fields(label))]
    return [step for step, following in zip(steps, [*steps[1:], (0, None)], strict=True) if step[1] != following[1]]


def joined(stored: StoredLabel, label: Label) -> StoredLabel:
    return label_fields(join(recorded_label(stored), label))


@dataclass(kw_only=True)
class Changes:
    """Those of one turn. They are stored in the event that pauses or ends it."""

    since: int = 0
    plans: str = "pass"
    """As later planners are shown them."""
    variables: dict[str, tuple[str, int, bool]] = field(default_factory=dict)
    """The first fields of each one's `Entry`."""
    told: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    world: StoredLabel | None = None
    """None for a turn that did not get to its end."""
    storage: dict[str, StoredLabel] = field(default_factory=dict)
    secrecy: StoredLabel = field(default_factory=_CLEAN.copy)
    contexts: StoredLabel = field(default_factory=_CLEAN.copy)
    shows_data: bool = False
    has_hidden_plans: bool = False
    results: str | None = None
    """What its tools gave that the policy's `returned` asks for."""


@dataclass(kw_only=True)
class Snapshot:
    user: str | None
    clock: int = 0
    open: dict[str, tuple[int, str]] = field(default_factory=dict)
    """For each run that has begun and is not settled, its number and the digest of the snapshot that it began from."""
    buckets: dict[str, str] = field(default_factory=dict)
    """The index of the variables."""
    size: int = 0
    """The memory that all of them would take."""
    told: list[str] = field(default_factory=list)
    """The names that planners are told: the latest that plans in a clean context used."""
    lost: list[str] = field(default_factory=list)
    unreported: list[str] = field(default_factory=list)
    """Those of `lost` that the next turn is to tell the host of."""
    shown: list[tuple[int, str, str]] = field(default_factory=list)
    """The latest turns, each with its number, request and plans."""
    shows_data: bool = False
    has_hidden_plans: bool = False
    world: StoredLabel = field(default_factory=_CLEAN.copy)
    storage: dict[str, StoredLabel] = field(default_factory=dict)
    unfinished: StoredLabel = field(default_factory=_CLEAN.copy)
    """Covers the writes of the turns that left no `world`."""
    writes: Timeline = field(default_factory=list)
    """Covers the writes of each turn, by when it was settled."""
    secrecy: Timeline = field(default_factory=list)
    """What turns have observed. A variable takes all that its own turn did not begin with."""
    seen: StoredLabel = field(default_factory=_CLEAN.copy)
    """Covers all that any turn was handed."""
    contexts: StoredLabel = field(default_factory=_CLEAN.copy)
    """Those of all replans, for a turn that the first release began."""
    calls: dict[str, int] = field(default_factory=dict)
    log: list[Fields] = field(default_factory=list)
    """The latest turns' requests and results, for the policy."""
    earlier_log: str | None = None

    def text(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text))
