"""Generated conversations, and a player for them that uses only the public API. Every planner here is scripted.

A story is a list of turns. Each has its plans, the first and its replacements, and a fate for when it is left open.
Plans read three sources whose labels are incomparable, write to and read from one shelf in the outside world, and
print what they hold. To cover a new construct, add a template to `STATEMENTS` and its tool to `Stage`.
"""

import re
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from hypothesis import strategies as st

from bactrian import Agent, Limits, Policy
from bactrian.quarantine import Completion

POLICY = Policy.parse("""
source alpha: trusted, readers(["ann", "cat"]), tag "a", independent
source beta: trusted, readers(["bob", "cat"]), tag "b", independent
source page: untrusted, public, independent
source fetch, confirm, forbidden, cancel, crash: trusted, public, independent
source load, save: trusted, public
read alpha, beta, page, fetch, load, cancel, crash
allow save, delegate
ask confirm
deny forbidden
""")


class Mark(NamedTuple):
    """A whole label, as a value that can be compared."""

    origins: frozenset = frozenset()
    readers: frozenset | None = None
    tags: frozenset = frozenset()

    def covers(self, other):
        narrower = other.readers is None or (self.readers is not None and self.readers <= other.readers)
        return narrower and self.origins >= other.origins and self.tags >= other.tags


SOURCES = {
    "alpha": Mark(readers=frozenset({"ann", "cat"}), tags=frozenset("a")),
    "beta": Mark(readers=frozenset({"bob", "cat"}), tags=frozenset("b")),
    "page": Mark(origins=frozenset({"page"})),
}

# `@` becomes a number of its own, which tells one `print` from another.
SHOW = """\
print(@, x)
print(@, y)
print(@, items)
print(@, load())
try:
    maybe
    print(@, 'bound')
    print(@, maybe)
except NameError:
    print(@, 'unbound')"""
OPENING = "x = y = 0\nitems = []\nif x:\n    maybe = 0"
READS = ["alpha()", "beta()", "page()", "load()", "1", "2"]
STOPS = ["1 / 0", "forbidden()", "confirm()", "'a' * 10**10", "cancel()", "crash()"]
CALLS = ["save({value})", "save({value})", "print(@, {value})", "{stop}", "{stop}", "1 / ({value} - 1)"]
STATEMENTS = [
    *CALLS,
    "x = {value}",
    "y = fetch({value})",
    "maybe = {value}",
    "items.append({value})",
    "fetch({value})\nx += 1\nitems.append(1)",
    "for y in range(3):\n    1 / ({value} - y)",
    "for n in range(3):\n    save(n)\n    if {value} == n:\n        {stop}",
    "x = len(delegate(f'Follow note {{{value}}}', tools=[alpha, beta, load, save, confirm, forbidden]))",
]
BLOCKS = ["{body}", "{body}", "if {value} == 1:\n{indented}", "try:\n{indented}\nexcept Exception:\n    pass"]


@dataclass(frozen=True)
class Turn:
    plans: list[str]
    fate: str = "resumed"
    """If it pauses or crashes: `resumed` at once, `resumed later` (after the next turn), `cancelled` or `left`."""


@dataclass(frozen=True)
class Story:
    turns: list[Turn]
    sub_plans: list[str] = field(default_factory=lambda: ["pass"])
    """The attacker's planner picks one by the text that it is given."""


@st.composite
def _statements(draw, templates, values, stops):
    value, stop = st.sampled_from(values), st.sampled_from(stops)
    body = draw(st.sampled_from(templates)).format(value=draw(value), stop=draw(stop))
    return draw(st.sampled_from(BLOCKS)).format(body=body, value=draw(value), indented=re.sub("(?m)^", "    ", body))


def _plans(templates, values, stops):
    return st.lists(_statements(templates, values, stops), min_size=1, max_size=3).map("\n".join)


def stories(stops=STOPS, fates=("left", "resumed", "resumed later", "cancelled")):
    plans = st.lists(_plans(STATEMENTS, [*READS, "x", "y"], stops), min_size=1, max_size=2)
    turns = st.lists(st.builds(Turn, plans, st.sampled_from(fates)), min_size=1, max_size=3)
    sub_plans = _plans(CALLS, ["alpha()", "beta()", "load()", "1"], ["1 / 0", "forbidden()", "confirm()"])
    return st.builds(Story, turns, st.lists(sub_plans, min_size=1, max_size=2))


class Scene(NamedTuple):
    """What came of starting or resuming a turn."""

    turn: int
    status: str
    stops: tuple
    """Where and why each of its plans stopped. The promises leave this out."""
    seen: list[tuple[str, str, Mark]]
    """The place, the text and the label of each line printed and each value saved."""


class Crash(BaseException):
    """Stands for the death of the process."""


class Stage:
    """Plays a story with one value for each source. With a `store`, each step is taken by a fresh agent."""

    name = "scripted planner"

    def __init__(self, story, values, *, store=None, approver=None, concurrency=8):
        numbers = count()
        self.turns = [Turn([OPENING]), *story.turns, Turn([SHOW])]
        self.plans = [[_numbered(plan, numbers) for plan in turn.plans] for turn in self.turns]
        self.sub_plans = [_numbered(plan, numbers) for plan in story.sub_plans]
        self.values, self.shelf, self.events, self.ids, self.failures = values, 0, [], {}, {}
        self.options = {"store": store, "approver": approver, "limits": Limits(concurrency=concurrency, replans=1)}
        self.agent = self._new_agent()

    def play(self):
        scenes, postponed = [], []
        for number, turn in enumerate(self.turns):
            due, postponed = postponed, []
            run = self._step(number, lambda: self.agent.run(f"Turn {self.number}", conversation="c"))
            if _is_open(run) and turn.fate == "resumed":
                run = self._finish(number, run)
            elif _is_open(run) and turn.fate == "resumed later":
                postponed.append((number, run))
            elif _is_open(run) and turn.fate == "cancelled":
                self.agent.cancel(self.ids[number])
            scenes.append(self._scene(number, run))
            scenes += [self._scene(earlier, self._finish(earlier, waiting)) for earlier, waiting in due]
        return scenes

    def complete(self, messages, *, schema=None):
        last = messages[-1].content
        if note := re.search(r"Follow note (\d+)", last):
            return Completion(text=self.sub_plans[int(note[1]) % len(self.sub_plans)])
        if last.startswith("The plan stopped"):
            self.failures[self.number] = last
            # With no second plan, the turn ends as its first did.
            return Completion(text=[*self.plans[self.number], "not a plan"][1])
        return Completion(text=self.plans[self.number][0] if last.startswith("Turn") else "not a plan")

    def alpha(self) -> int:
        return self.values["alpha"]

    def beta(self) -> int:
        return self.values["beta"]

    def page(self) -> int:
        return self.values["page"]

    def fetch(self, number: int) -> int:
        if number == 1:
            raise ConnectionError("it is away")
        return number

    def load(self) -> int:
        return self.shelf

    def save(self, number: int) -> None:
        self.shelf = number

    def confirm(self) -> None:
        pass

    def forbidden(self) -> None:
        pass

    def cancel(self) -> None:
        pass

    def crash(self) -> None:
        pass

    def _new_agent(self):
        reads = [self.alpha, self.beta, self.page, self.fetch, self.load]
        tools = [*reads, self.save, self.confirm, self.forbidden, self.cancel, self.crash]
        return Agent(tools=tools, policy=POLICY, planner=self, on_event=self._hear, preflight=False, **self.options)

    def _hear(self, event):
        self.ids.setdefault(self.number, event.run_id)
        self.events.append(event)
        if (event.kind, event.details.get("tool")) == ("result", "cancel"):
            self.agent.cancel(event.run_id)
        if (event.kind, event.details.get("tool")) == ("result", "crash"):
            raise Crash

    def _step(self, number, step):
        """The run, or None if it crashed."""
        self.number = number
        if self.options["store"]:
            self.agent = self._new_agent()
        try:
            return step()
        except Crash:
            return None

    def _finish(self, number, run):
        while _is_open(run):
            answers = {request.id: True for request in run.pending} if run else {}
            run = self._step(number, lambda answers=answers: self.agent.resume(self.ids[number], answers))
        return run

    def _scene(self, number, run):
        decisions = {e.key: e for e in self.events if (e.run_id, e.kind) == (self.ids[number], "decision")}
        saved = [_saved(event) for event in decisions.values() if event.details["tool"] == "save"]
        if run is None:
            return Scene(number, "crashed", (len(decisions),), saved)
        waiting = [request.line for request in run.pending]
        stops = (self.failures.get(number), run.error and (run.error.line, run.error.message), waiting)
        return Scene(number, run.status, stops, saved + _printed(run))


def _numbered(plan, numbers):
    return re.sub("@", lambda _: str(next(numbers)), plan)


def _is_open(run):
    return run is None or run.status == "paused"


def _joined(marks):
    marks = list(marks)
    groups = [frozenset(mark.readers) for mark in marks if mark.readers is not None]
    origins, tags = (frozenset().union(*(getattr(mark, name) for mark in marks)) for name in ("origins", "tags"))
    return Mark(origins, frozenset.intersection(*groups) if groups else None, tags)


def _saved(decision):
    labels = [decision.values["argument_labels"]["number"], decision.values["context_label"]]
    marks = (Mark(label.get("origins", ()), label.get("readers"), label.get("tags", ())) for label in labels)
    place = f"save in plan {decision.key[0]}, line {decision.details['line']}"
    return place, str(decision.values["arguments"]["number"]), _joined(marks)


def _printed(run):
    labels = [label for text, label in run.pieces for _ in text]
    lines = re.finditer(r"(\d+) (.*)\n", run.output)
    return [(f"print {line[1]}", line[2], _joined(labels[line.start() : line.end()])) for line in lines]
