"""What a plan inherits from those before it, in its run and in its conversation.

Within a turn, the planner sees all its plans, and the context only rises. A new turn begins in a clean context again.
That is sound because of three rules:

- Its planner is shown only the plans that were written in a clean context, and only the names that those assigned. So
  nothing that it reads can have been influenced by untrusted or private data.
- When a turn ends, what its other plans could have changed takes their context. After an observation the planner could
  have changed anything, and what it left alone tells as much. So every variable, and the world, also becomes as private
  as what was observed. They stay trusted: an outsider who can only have a trusted value left alone gains no more than
  by making a plan fail.
- No label covers which names exist, or the text of a function. So after private data has been observed, a planner's
  new functions end with the turn, and its new variables become secret: see `Environment.secret`. A later plan that uses
  one takes their secrecy into its context. So does one that was drafted again, which may be because there was none.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bactrian.interpreter.errors import Ended
from bactrian.interpreter.host import Kept, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, join, join_all
from bactrian.interpreter.monitor import relabelled
from bactrian.interpreter.objects import DROPPED
from bactrian.interpreter.run import Outcome, Plan
from bactrian.planning.drafting import plan_message
from bactrian.quarantine import Message

_TURNS_SHOWN = 20
_WENT_ON = "\n# If it observed, further plans went on from here."


@dataclass(slots=True)
class Memory:
    variables: dict[str, object] = field(default_factory=dict)
    world: Label = CLEAN
    storage: Mapping[str, Label] = field(default_factory=dict)
    turns: list["Turn"] = field(default_factory=list)
    secret: set[str] = field(default_factory=set)
    """The variables whose being there depends on `secrecy`."""
    secrecy: Label = CLEAN

    def open_variables(self) -> dict[str, object]:
        return {name: kept for name, kept in self.variables.items() if name not in self.secret}

    def history(self) -> list[Message]:
        return [message for turn in self.turns[-_TURNS_SHOWN:] for message in turn.messages()]

    def sources(self) -> list[str]:
        return [source for turn in self.turns[-_TURNS_SHOWN:] for source in turn.shown]

    def add(self, turn: "Turn") -> None:
        secrecy = turn.secrecy
        if (before := turn.before_secrets) is not None:
            self.secret, self.secrecy = self.variables.keys() - before, join(self.secrecy, secrecy)
            self.variables |= {name: _unless_redefined(before.get(name), now) for name, now in self.variables.items()}
        for name, kept in self.variables.items():
            if not _is_clean(label := join(turn.changed.get(name, CLEAN), secrecy)):
                self.variables[name] = relabelled(kept, label)
        if not _is_clean(secrecy):
            self.world = join(self.world, secrecy)
            self.storage = {name: join(label, secrecy) for name, label in self.storage.items()}
        self.turns.append(turn)


class Turn:
    """The plans of one run, as they go by.

    The first release showed a planner every earlier plan, so a turn that it began keeps their context.
    """

    def __init__(self, memory: Memory, request: str, *, saw_every_plan: bool = False) -> None:
        before = memory.turns[-1] if memory.turns else None
        self._memory = memory
        self.request = request
        self._contexts: Label = before._contexts if before else CLEAN
        self.context = self._contexts if saw_every_plan else CLEAN
        """That of the next plan."""
        self.decided_by = CLEAN
        """What was observed, and what decided whether it was."""
        self._clean_names: dict[str, None] = dict(before._clean_names) if before else {}
        self.names = dict(self._clean_names)
        """The variables that this turn's planner is told of."""
        self.changed: dict[str, Label] = {}
        self.shown: list[str] = []
        """The plans that later planners see."""
        self.has_hidden_plans = False
        self._shows_data: bool = bool(before and before._shows_data)
        self.has_seen_data = self._shows_data
        self.before_secrets: dict[str, object] | None = None
        """The variables as they were when private data was first observed."""
        self._may_observe = False
        self._read = CLEAN
        """All that the steps since the last replan were handed."""

    @property
    def secrecy(self) -> Label:
        return Label(frozenset(), self.decided_by.readers, self.decided_by.tags)

    def messages(self) -> list[Message]:
        text = ("\n".join(self.shown) or "pass") + (_WENT_ON if self._may_observe else "")
        return [Message("user", self.request), plan_message(text)]

    def ran(self, plan: Plan, outcome: Outcome) -> None:
        self._memory.world, self._memory.storage = outcome.world, outcome.storage
        if outcome.error is None or isinstance(outcome.error, Ended):
            self.decided_by = join(self.decided_by, outcome.decided_by)
        if _is_clean(self.context):
            self.shown.append(plan.source)
            self._shows_data = self.has_seen_data
            named = map(plan.environment.names.get, plan.own_names)
            self._may_observe = any(isinstance(each, ToolRef) and each.ends_plan for each in named)
        else:
            self.has_hidden_plans = True

    def keep(self, plan: Plan, outcome: Outcome) -> None:
        saved = outcome.variables()
        self._memory.variables |= saved
        self._memory.secret -= saved.keys()
        own = plan.own_names  # The function of a hidden plan may have brought in others.
        names = dict.fromkeys(name for name in saved if name in own)
        self.names |= names
        if _is_clean(self.context):
            self._clean_names |= names
        self.changed |= dict.fromkeys(outcome.changed(), join(self.context, self.decided_by))

    def step(self, outcome: Outcome, shown: Label) -> None:
        self._read = join(self._read, outcome.seen())
        self.has_seen_data = True
        self.learn(shown)

    def learn(self, label: Label) -> None:
        """The plans from here on depend on data with this label."""
        self.decided_by = join(self.decided_by, label)
        self.context = join(self.context, self.decided_by)
        if self.before_secrets is None and not _is_clean(self.secrecy):
            self.before_secrets = self._memory.open_variables()

    def replan(self, failed: Outcome) -> None:
        self.context = join_all([failed.decided_by, failed.seen(), self._read])
        self._contexts = join(self._contexts, self.context)
        self._read = CLEAN


def _unless_redefined(before: object, now: object) -> object:
    old, new = (each.definitions if isinstance(each, Kept) else () for each in (before, now))
    return now if old == new else Kept(DROPPED, LabelTree(CLEAN))


def _is_clean(label: Label) -> bool:
    return CLEAN.covers(label)
