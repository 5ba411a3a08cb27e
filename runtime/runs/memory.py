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
from textwrap import indent

from bactrian.interpreter.errors import Ended
from bactrian.interpreter.host import Kept, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.interpreter.monitor import relabelled
from bactrian.interpreter.run import Outcome, Plan
from bactrian.journal.kinds import Fields
from bactrian.journal.records import label_fields, recorded_label
from bactrian.journal.variables import dump
from bactrian.policies.built_in import named_in
from bactrian.runs.inputs import Inputs
from bactrian.runs.recall import GONE, Recall
from bactrian.runs.settling import words
from bactrian.runs.snapshots import Changes, added_since

_WENT_ON = "\n# If it observed, further plans went on from here."


class Turn:
    """The plans of one run, as they go by.

    The first release showed a planner every earlier plan, so a turn that it began keeps their context.
    """

    def __init__(self, recall: Recall, *, saw_every_plan: bool = False) -> None:
        self.recall, before = recall, recall.snapshot
        self.variables: dict[str, object] = {}
        """Those that this turn's plans have used. The others stay in the store."""
        self.world = recorded_label(before.world)
        self.storage: Mapping[str, Label] = {name: recorded_label(each) for name, each in before.storage.items()}
        self._contexts = recorded_label(before.contexts)
        self.context = self._contexts if saw_every_plan else CLEAN
        """That of the next plan."""
        self.decided_by = CLEAN
        """What was observed, and what decided whether it was."""
        self.names = dict.fromkeys(before.told)
        """The variables that this turn's planner is told of."""
        self.lost: dict[str, None] = {}
        """Those of them that a plan named, and that could not be brought back."""
        self.unreadable: set[str] = set()
        """As `lost`, but also the names that must not be told, because data may have chosen them."""
        self.changed: dict[str, Label] = {}
        self.has_seen_data = before.shows_data
        self._assigned: set[str] = set()
        self._clean_names: dict[str, None] = {}
        self._heading = ""
        self._shown: list[str] = []
        self._has_hidden_plans = self._shows_data = self._may_observe = False
        self._before_secrets: dict[str, object] | None = None
        """`variables` as they were when private data was first observed."""
        self._read = CLEAN
        """All that the steps since the last replan were handed."""

    @property
    def secrecy(self) -> Label:
        return Label(frozenset(), self.decided_by.readers, self.decided_by.tags)

    def receive(self, inputs: Inputs) -> None:
        """They count as assigned in a clean context, so they replace older variables and outlast the turn."""
        variables = inputs.classes | {name: given.kept for name, given in inputs.given.items()}
        self.variables |= variables
        self._assigned |= variables.keys()
        self.changed |= dict.fromkeys(variables, CLEAN)
        self.names |= dict.fromkeys(inputs.given)
        self._clean_names |= dict.fromkeys(inputs.given)
        if inputs.stubs:
            self._heading = indent("\n".join(["The inputs were:", *inputs.stubs, ""]), "# ")

    def offered(self, source: str) -> tuple[dict[str, object], dict[str, object]]:
        """The open and the secret variables for a plan. Of the stored ones, it gets those that it can reach."""
        found: dict[str, object] = {}
        secret: dict[str, object] = {}
        has_any = self.variables or self.names or self.recall.snapshot.buckets
        waiting, seen = words(source) if has_any else [], set[str]()
        while waiting:
            if (name := waiting.pop()) in seen:
                continue
            seen.add(name)
            kept = self.variables.get(name)
            entry = None if name in self.variables else self.recall.entry(name)
            if entry and name not in self.unreadable:
                kept = self.recall.variable(name)
            if entry:
                (secret if entry.is_secret else found)[name] = kept or GONE
            if kept is None and (entry or name in self.names):
                self.unreadable.add(name)
                if name in self.names and _is_clean(self.context):
                    self.lost[name] = None
            waiting += words("\n".join(_definitions(kept)))
        # The others are there for the check to suggest.
        usable = {**dict.fromkeys(self.names, GONE), **found, **self.variables}
        return {name: kept for name, kept in usable.items() if name in self.variables or name not in self.lost}, secret

    def use_secrets(self) -> None:
        """The next plan depends on which secret variables there are."""
        self._learn(added_since(self.recall.snapshot.secrecy, 0))

    def ran(self, plan: Plan, outcome: Outcome) -> None:
        self.world, self.storage = outcome.world, outcome.storage
        if outcome.error is None or isinstance(outcome.error, Ended):
            self.decided_by = join(self.decided_by, outcome.decided_by)
        if _is_clean(self.context):
            self._shown = [*self._shown, plan.source]  # A copy of the turn shares the list.
            self._shows_data = self.has_seen_data
            named = map(plan.environment.names.get, plan.own_names)
            endings = {each.name for each in named if isinstance(each, ToolRef) and each.ends_plan}
            self._may_observe = bool(named_in(endings))  # No plan follows one that gives the run's value.
        else:
            self._has_hidden_plans = True

    def keep(self, plan: Plan, outcome: Outcome) -> None:
        saved, changed = outcome.variables(), outcome.changed()
        self.variables |= saved
        own = plan.own_names  # The function of a hidden plan may have brought in others.
        names = dict.fromkeys(name for name in saved if name in own)
        self.names |= names
        if _is_clean(self.context):
            self._clean_names |= names
        self.changed |= dict.fromkeys(changed, join(self.context, self.decided_by))
        bound = {name for name, each in plan.scopes.module.variables.items() if each.bindings}
        self._assigned |= {
            name for name, kept in saved.items() if name in changed or (name in bound and not _definitions(kept))
        }

    def step(self, outcome: Outcome, shown: Label) -> None:
        self._read = join(self._read, outcome.seen())
        self.has_seen_data = True
        self._learn(shown)

    def _learn(self, label: Label) -> None:
        """The plans from here on depend on data with this label."""
        self.decided_by = join(self.decided_by, label)
        self.context = join(self.context, self.decided_by)
        if self._before_secrets is None and not _is_clean(self.secrecy):
            self._before_secrets = dict(self.variables)

    def replan(self, failed: Outcome) -> None:
        self.context = join_all([failed.decided_by, failed.seen(), self._read])
        self._contexts = join(self._contexts, self.context)
        self._read = CLEAN

    @property
    def plans(self) -> str:
        """As later planners are shown them."""
        return self._heading + ("\n".join(self._shown) or "pass") + (_WENT_ON if self._may_observe else "")

    @property
    def so_far(self) -> Fields:
        """The `Changes` of a turn that is paused."""
        return {"plans": self.plans, "shows_data": self._shows_data}

    def changes(self, results: str | None) -> Changes:
        """Of a turn that got to its end. The values that it names are added to the archive."""
        secrecy = self.secrecy
        return Changes(
            since=self.recall.snapshot.clock,
            plans=self.plans,
            variables={name: self._stored(name) for name in self.variables if name in self._assigned},
            told=list(self._clean_names),
            lost=[name for name in self.lost if name in self.recall.snapshot.told],
            world=label_fields(join(self.world, secrecy)),
            storage={name: label_fields(join(label, secrecy)) for name, label in self.storage.items()},
            secrecy=label_fields(secrecy),
            contexts=label_fields(self._contexts),
            shows_data=self._shows_data,
            has_hidden_plans=self._has_hidden_plans,
            results=results,
        )

    def _stored(self, name: str) -> tuple[str, int, bool]:
        kept, is_secret = self.variables[name], False
        if self._before_secrets is not None:
            entry = self.recall.entry(name)
            was_open = entry is not None and not entry.is_secret
            before = self._before_secrets.get(name) or (self.recall.variable(name) if was_open else None)
            is_secret = not was_open and name not in self._before_secrets
            kept = kept if _definitions(before) == _definitions(kept) else GONE
        if not _is_clean(label := self.changed.get(name, CLEAN)):
            kept = relabelled(kept, label)
        size = kept.size if isinstance(kept, Kept) and not kept.definitions else 0  # A function is never dropped.
        return self.recall.archive.add(dump(kept)), size, is_secret


def _definitions(kept: object) -> tuple[str, ...]:
    return kept.definitions if isinstance(kept, Kept) else ()


def _is_clean(label: Label) -> bool:
    return CLEAN.covers(label)
