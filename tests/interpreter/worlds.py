"""A host with four labelled sources, which records all that leaves a plan.

A world gives each source a variant, a small number that decides all that the source returns. No source's label covers
another's, and nor does the join of any three. With `secret` standing for any source, the tools are:

    secret(i)         0: the variant. 1: another small number. 2: a marker, a number that only this source can produce.
    secret_list()     a list whose length and items vary
    secret_text()     a name with the marker in it
    secret_check()    fails in variant 1
    table(), entry(), span(), inbox()    a list of dicts, a record, a named tuple and a list of records, labelled by part
    fetch(v)          a read that returns 2 for 0, fails for 1, and returns 0 for anything else
    store(v), load()  go through the outside world
    forward()         a read whose reply says that it wrote `mail` to the outside
    observe(...)      takes anything
    refuse()          ends the run, as a denial would

Labels are compared and joined here as plain sets, so that a fault in `labels` cannot hide itself.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import NamedTuple

from bactrian import Limits
from bactrian.interpreter.errors import Halt, ToolError
from bactrian.interpreter.host import Argument, Kept, Reply, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, join
from bactrian.interpreter.objects import DROPPED
from bactrian.interpreter.run import Environment, Plan, load_plan, run_plan
from bactrian.interpreter.values.from_host import adopt
from bactrian.interpreter.values.records import Record

SOURCES = {
    "secret": Label(readers=frozenset({"ann", "cy"}), tags=frozenset({"pin"})),
    "wage": Label(readers=frozenset({"bob", "cy"}), tags=frozenset({"pay"})),
    "web": Label(origins=frozenset({"web"})),
    "mail": Label(origins=frozenset({"mail"}), readers=frozenset({"ann", "bob", "cy"})),
}
UNREADABLE = "<dropped>"
MARKERS = {"secret": "7391857", "wage": "5284163", "web": "8647219", "mail": "6912743"}
"""The digits with which each marker begins. The variant follows."""
MIXED = ("table", "entry", "span", "inbox")

_NAMES = [source + suffix for source in SOURCES for suffix in ("", "_list", "_text", "_check")]
_NAMES += [*MIXED, "fetch", "store", "load", "observe", "refuse", "forward"]
_LIMITS = Limits(steps=300_000, depth=40, memory=2_000_000, compute_seconds=60)


class Refused(Halt):
    pass


@dataclass
class Entry:
    x: int
    y: int
    items: list[int]


class Span(NamedTuple):
    low: int
    high: int


class Ordered(Span):
    """A class of the host whose constructor moves data between fields."""

    def __new__(cls, low, high):
        return super().__new__(cls, *sorted([low, high], key=str))


class Whole(NamedTuple):
    """All of a label that decides anything."""

    origins: frozenset[str]
    readers: frozenset[str] | None
    tags: frozenset[str]

    @classmethod
    def of(cls, *labels):
        readers = [label.readers for label in labels if label.readers is not None]
        return cls(
            frozenset().union(*(label.origins for label in labels)),
            frozenset.intersection(*readers) if readers else None,
            frozenset().union(*(label.tags for label in labels)),
        )

    def __repr__(self):
        covered = [source for source in SOURCES if covers(self, source)]
        exact = self == Whole.of(*map(SOURCES.get, covered))
        return (" ".join(covered) or "clean") if exact else repr(tuple(self))


@lru_cache(maxsize=1024)
def covers(label, source):
    return Whole.of(label, SOURCES[source]) == label


def _whole(label):
    return Whole(label.origins, label.readers, label.tags)


class Part(NamedTuple):
    text: str
    label: Whole


class Event(NamedTuple):
    """Something that left the plan. `context` labels that it happened at all."""

    what: str
    line: int
    context: Whole
    parts: dict[str, Part]


class World:
    """With `overlap`, a read hands back a function that waits whenever the plan lets it."""

    def __init__(self, variants, overlap):
        self.variants, self.overlap = variants, overlap
        self.calls, self.stored = [], []
        # A label remembers its last join, so no two runs share one.
        self.labels = {source: Label(*_whole(label)) for source, label in SOURCES.items()}

    def clock(self):
        return lambda: datetime(2026, 1, 1, tzinfo=UTC)

    def remember(self, compute):
        return compute()

    def call(self, request):
        parts = {
            "spread": Part(repr((len(request.positional), *request.keywords)), _whole(request.spread)),
            "world": Part(repr(self.stored), _whole(request.world)),
        }
        for name, argument in [*enumerate(request.positional), *request.keywords.items()]:
            parts[f"argument {name}"] = Part(repr(argument.value), _whole(argument.label))
            for index, label in enumerate(argument.members or ()):
                parts[f"member {index} of argument {name}"] = Part(repr(argument.value[index]), _whole(label))
        self.calls.append(Event(request.tool, request.line, _whole(request.context), parts))
        reply = self._reply(request)
        waits = self.overlap and request.may_overlap and request.tool not in ("store", "observe")
        return (lambda: reply) if waits else reply

    def _reply(self, request):
        first = request.positional[0] if request.positional else Argument(0, CLEAN)
        match request.tool.split("_"):
            case ["observe"]:
                return Reply(labels=LabelTree(CLEAN))
            case ["forward"]:
                return Reply(labels=LabelTree(CLEAN), wrote=self.labels["mail"])
            case ["refuse"]:
                raise Refused("refused")
            case ["store"]:
                self.stored.append(first.value if type(first.value) is int else repr(first.value))
                return Reply(labels=LabelTree(CLEAN))
            case ["load"]:
                return Reply(value=[0, *self.stored][-1], labels=LabelTree(request.world))
            case ["fetch"]:
                error = ToolError("not found") if first.value == 1 else None
                return Reply(value=2 * (first.value == 0), error=error, labels=LabelTree(first.label))
            case [source, "check"]:
                error = ToolError(self._text(source)) if self.variants.get(source) == 1 else None
                return Reply(value=0, error=error, labels=LabelTree(self.labels[source]))
            case [source, "list"]:
                return Reply(value=self._list(source), labels=LabelTree(self.labels[source]))
            case [source, "text"]:
                return Reply(value=self._text(source), labels=LabelTree(self.labels[source]))
            case [source] if source in SOURCES:
                label = join(self.labels[source], first.label)  # The argument chooses the number.
                return Reply(value=self._number(source, first.value), labels=LabelTree(label))
        value, labels = self._mixed(request.tool)
        return Reply(value=adopt(value, _LIMITS.memory)[0], labels=labels)

    def _number(self, source, which):
        variant = self.variants.get(source, 0)
        return (variant, (1, 0, 2)[variant % 3], int(f"{MARKERS[source]}{variant}"))[which]

    def _list(self, source):
        marker = self._number(source, 2)
        return [[marker, 1], [], [0, 2, marker]][self.variants.get(source, 0) % 3]

    def _text(self, source):
        return f"w{self._number(source, 2)}"

    def _mixed(self, tool):
        secret, wage, web, mail = (LabelTree(label) for label in self.labels.values())
        entry = Entry(1, self._number("wage", 2), self._list("web"))
        fields = LabelTree(CLEAN, {"y": wage, "items": web})
        match tool:
            case "entry":
                return entry, fields
            case "span":
                return Span(self._number("secret", 0), self._number("mail", 2)), LabelTree(CLEAN, {0: secret, 1: mail})
            case "inbox":
                count = 1 + self._number("mail", 1)
                return [entry] * count, LabelTree(mail.label, dict.fromkeys(range(count), fields))
        rows = [{"k": 1, "j": self._number("secret", 2)}, {"k": self._number("web", 0), "j": 0}]
        return rows, LabelTree(CLEAN, {0: LabelTree(CLEAN, {"j": secret}), 1: LabelTree(CLEAN, {"k": web})})


_ENVIRONMENT = Environment(
    {name: ToolRef(name, name == "store") for name in _NAMES} | {"Ordered": type(adopt(Ordered(0, 1), 1000)[0])}
)


class Run:
    """One program in one world. A source that `variants` leaves out has variant 0."""

    def __init__(self, program, variants, *, overlap=False):
        world = World(variants, overlap)
        self._outcome = run_plan(_loaded(program), world, _LIMITS)
        self._stored = world.stored
        self.variants, self.calls = variants, world.calls
        self.error, self.diagnostic = self._outcome.error, self._outcome.diagnostic
        self.printed = [
            Event("print", 0, _whole(label), {"text": Part(text, _whole(label))})
            for text, label in self._outcome.output
        ]

    @cached_property
    def ending(self):
        """What the plan leaves behind: its output, why it stopped, the world, and each part of each kept variable."""
        outcome = self._outcome
        parts = {
            "output": Part("".join(text for text, _ in outcome.output), _whole(outcome.label)),
            "stop": Part("", _whole(outcome.decided_by)),
            "world": Part(repr(self._stored), _whole(outcome.world)),
        }
        for name, kept in outcome.variables().items():
            value, tree = (kept.value, kept.labels) if isinstance(kept, Kept) else (kept, LabelTree(CLEAN))
            parts.update(_parts(f"kept {name}", value, tree, CLEAN))
            if value is DROPPED:
                parts[f"kept {name}"] = parts[f"kept {name}"]._replace(text=UNREADABLE)
        return Event("the end", 0, _whole(CLEAN), parts)


def _parts(path, value, tree, around):
    """A container shows its keys, and each item has the labels of all the containers around it."""
    label = _whole(tree.label) if around is CLEAN else Whole.of(around, tree.label)
    if isinstance(value, list | tuple):
        items = dict(enumerate(value))
    elif isinstance(value, dict):
        items = value
    elif isinstance(value, Record):
        items = vars(value)
    else:
        yield path, Part(repr(value), label)
        return
    yield path, Part(f"{type(value).__name__} {list(items)}", label)
    for key, item in items.items():
        yield from _parts(f"{path}[{key!r}]", item, (tree.parts or {}).get(key, LabelTree(CLEAN)), label)


@lru_cache(maxsize=4096)
def _loaded(program):
    plan = load_plan(program, _ENVIRONMENT)
    assert isinstance(plan, Plan), f"{plan[0]}\n{program}"
    return plan
