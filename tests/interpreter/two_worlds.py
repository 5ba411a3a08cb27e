"""Runs a program with different secrets, and says whether the public observations give them away."""

from collections import Counter
from datetime import UTC, datetime

from bactrian import Limits
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.host import Reply, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, join
from bactrian.interpreter.run import Environment, Plan, load_plan, run_plan

SECRET = Label(origins=frozenset({"secret"}), readers=frozenset())
TOOLS = {name: ToolRef(name, name == "store") for name in ("secret", "secret_list", "observe", "store", "load")}
WORLDS = [((0, 1), []), ((1, 0), [1, 0]), ((2, 2), [2])]
_HIDDEN = object()
_LIMITS = Limits(steps=300_000, depth=40, memory=2_000_000)


class World:
    def __init__(self, numbers, items):
        self.numbers, self.items, self.stored = numbers, items, 0
        self.seen, self.public = [], []

    def now(self):
        return datetime(2026, 1, 1, tzinfo=UTC)

    def call(self, request):
        first, *rest = request.positional or [None]
        match request.tool:
            case "secret":
                return Reply(value=self.numbers[first.value], labels=LabelTree(SECRET))
            case "secret_list":
                return Reply(value=list(self.items), labels=LabelTree(SECRET))
            case "load":
                return Reply(value=self.stored, labels=LabelTree(request.world))
            case "store":
                self.stored = first.value
            case "observe":
                self.seen.append((first.value, repr(rest[0].value)))
                if request.context.public:
                    self.public.append(
                        self.seen[-1] if join(first.label, rest[0].label).public else (first.value, _HIDDEN)
                    )
        return Reply(labels=LabelTree(CLEAN))


def leak(source, secrets=WORLDS, tally=None):
    """A public observation of one world that another world, which ran to its end, did not make."""
    plan = load_plan(source, Environment(TOOLS))
    assert isinstance(plan, Plan), f"{plan[0]}\n{source}"
    worlds = [World(*each) for each in secrets]
    outcomes = [run_plan(plan, world, _LIMITS) for world in worlds]
    for outcome in outcomes:
        assert not isinstance(outcome.error, Untracked), f"{outcome.diagnostic}\n{source}"
    finished = [world for world, outcome in zip(worlds, outcomes, strict=True) if outcome.error is None]
    if tally is not None:
        tally += Counter(programs=1, finished=len(finished) > 1, differing=len({tuple(w.seen) for w in finished}) > 1)
    for world in worlds:
        for other in finished:
            remaining = iter(other.seen)
            for tag, value in world.public:
                if not any(tag == seen[0] and value in (_HIDDEN, seen[1]) for seen in remaining):
                    return f"observation {tag} gives away {world.numbers} from {other.numbers}:\n{source}"
    return None
