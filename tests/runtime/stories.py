"""Generated conversations, and a player for them that uses only the public API. Every planner here is scripted.

A story is a list of turns. Each has its plans (the first, then its steps and replans), and a fate for when it is left
open. Plans read four sources with different labels, write to and read from one shelf in the outside world, and print
what they hold. To cover a new construct, add a template to `STATEMENTS` and its tool to `Stage`.

The planners leak all that they can. Each takes a checksum of its whole prompt, and writes it into its plan:

- `$` becomes the checksum's remainder by 3, and `<<code>>` becomes `pass` if the checksum is odd;
- every plan of the run's own begins by printing the checksum;
- the sub-planner, which is the attacker's, also picks each of its steps by it.
"""

import re
from dataclasses import dataclass, field
from itertools import count
from textwrap import indent
from typing import NamedTuple
from zlib import crc32

from hypothesis import strategies as st

from bactrian import Agent, Amend, Answer, Limits, Policy, Untrusted
from bactrian.quarantine import Completion
from bactrian.testing import ScriptedQuarantine

POLICY = Policy.parse("""
source alpha: trusted, readers(["ann", "cat"]), tag "a", independent
source beta: trusted, readers(["bob", "cat"]), tag "b", independent
source page: untrusted, public, independent
source fetch, confirm, forbidden, cancel, crash: trusted, public, independent
source load, save: trusted, public
read alpha, beta, page, fetch, load, cancel, crash
allow save, delegate, observe, ask_user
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
    "ask_user": Mark(readers=frozenset()),
    "ticket": Mark(frozenset({"the input `ticket`"}), frozenset({"dan"}), frozenset("t")),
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
OPENING = "x = y = 0\nitems = []\nif x:\n    maybe = 0\ndef act(n):\n    items.append(n)\n    return y"
READS = ["alpha()", "beta()", "page()", "load()", "1", "$"]
TICKET = "len(str(ticket))"
"""Reads an untrusted input, which every other turn is given anew. Its value decides its JSON type too."""
STOPS = ["1 / 0", "forbidden()", "confirm()", "'a' * 10**10", "cancel()", "crash()"]
CALLS = ["save({value})", "save({value})", "print(@, {value})", "{stop}", "{stop}", "1 / ({value} - 1)"]
LOOKS = [
    "observe(a={value})",
    "observe(a={value})",
    "observe(a=[1, {{'b': {value}}}], items=items)",
    "if {value} == 1:\n    observe()",
    "for y in range(3):\n    if {value} == y:\n        observe(y=y)",
]
# A turn with one of these is asked for a value, and each of its plans gives one if it gets to its last line.
ANSWERS = [
    "final_answer({value})",
    "if {value} == 1:\n    final_answer(1)\nx = 2",
    "try:\n    final_answer({value} / 2)\nexcept ValueError:\n    save(1)",
]
STATEMENTS = [
    *CALLS,
    *LOOKS[2:],
    "x = {value}",
    "x = $",
    "y = fetch({value})",
    "y = abs(extract('How many?', {value}, int))\nx = extract('How many?', 1, int)",
    "x = sum(extract('How many?', n, int) % 2 for n in (1, {value}, 1))",
    "y = confirm({value})",
    "y = ask_user(f'Is it {{{value}}}?', int)",
    "maybe = {value}",
    "items.append({value})",
    "fetch({value})\nx += 1\nitems.append(1)",
    "for y in range(3):\n    1 / ({value} - y)",
    "for n in range(3):\n    save(n)\n    if {value} == n:\n        {stop}",
]
# Any plan may define `act` anew, with one of the statements as its body. Later plans keep it, call it and lend it.
DEFINITION = "def act(n):\n    global x, y, maybe\n{indented}\n    return {value}"
_LEND = "delegate(f'Follow note {{{value}}}', tools=[alpha, beta, page, load, save, confirm, forbidden, act]"
USES = ["y = act({value})", f"x = len({_LEND}))", f"y = {_LEND}, returns=int)", f"{_LEND})"]
SUB_STATEMENTS = [
    *CALLS,
    *LOOKS[:2],
    "act({value})",
    "save(act({value}))",
    "try:\n    act({value})\nexcept Exception:\n    save(2)",
    "if {value} == 1:\n    act(2)",
    "final_answer({value})",
]
BLOCKS = [
    "{body}",
    "{body}",
    "<<{body}>>",
    "if {value} == 1:\n{indented}",
    "try:\n{indented}\nexcept Exception:\n    pass",
]
_MAY_STOP = re.compile("{stop}|1 /|fetch|confirm")
_GLANCE = "print(@, x)\nprint(@, y)\nprint(@, items)"
_SUB_STEPS = 2
_WATCHED = ("save", "observe", "ask_user")
TOLD = 900
"""How the number of a checksum's `print` begins."""


@dataclass(frozen=True)
class Turn:
    plans: list[str]
    fate: str = "resumed"
    """If it pauses or crashes: `resumed` at once, `resumed later` (after the next turn), `cancelled` or `left`."""


@dataclass(frozen=True)
class Story:
    turns: list[Turn]
    sub_plans: list[str] = field(default_factory=lambda: ["pass"])
    """The attacker's planner picks each step by all that it has been shown."""


@st.composite
def _statements(draw, templates, values, stops, blocks=BLOCKS):
    value, stop = st.sampled_from(values), st.sampled_from(stops)
    body = draw(st.sampled_from(templates)).format(value=draw(value), stop=draw(stop))
    return draw(st.sampled_from(blocks)).format(body=body, value=draw(value), indented=indent(body, "    "))


def _lines(statements, most):
    return st.lists(statements, min_size=1, max_size=most).map("\n".join)


def stories(stops=STOPS, fates=("left", "resumed", "resumed later", "cancelled")):
    """Two plays can be compared in full only until one of them stops, so half of the stories seldom do."""
    calm = [[each for each in templates if not _MAY_STOP.search(each)] for templates in (STATEMENTS, SUB_STATEMENTS)]
    return _stories(*calm, stops, ["resumed"]) | _stories(STATEMENTS, SUB_STATEMENTS, stops, fates)


def _stories(templates, sub_templates, stops, fates):
    values = [*READS, TICKET, "x", "y"]
    use = _statements(USES, values, stops)
    defined = st.tuples(_statements(templates, [*values, "n"], stops, [DEFINITION]), use).map("\n".join)
    body = _lines(_statements(templates, values, stops) | use | defined, 3)
    ending = st.sampled_from(["", _GLANCE]) | _statements(
        [*LOOKS, *ANSWERS], values, stops, ["{body}", "{body}\n" + _GLANCE]
    )
    plans = st.lists(st.tuples(body, ending).map("\n".join), min_size=1, max_size=3)
    turns = st.lists(st.builds(Turn, plans, st.sampled_from(fates)), min_size=1, max_size=3)
    sub_stops = ["1 / 0", "forbidden()", "confirm()", "raise MissingTool('more')"]
    sub_plans = st.lists(_lines(_statements(sub_templates, READS, sub_stops), 3), min_size=1, max_size=3)
    return st.builds(Story, turns, sub_plans)


class Scene(NamedTuple):
    """What came of starting or resuming a turn."""

    turn: int
    status: str
    stops: tuple
    """Where and why each of its plans stopped. The promises leave this out."""
    seen: list[tuple[str, str, Mark]]
    """The place, the text and the label of each line printed, and of each value saved, observed or asked about."""
    told: tuple[int, ...]
    """The checksum of each prompt that its planner answered."""


class Crash(BaseException):
    """Stands for the death of the process."""


class Stage:
    """Plays a story with one value for each source. With a `store`, each step is taken by a fresh agent."""

    name = "scripted planner"

    def __init__(self, story, values, *, store=None, pauses=True, concurrency=8, batches=False):
        numbers = count()
        self.turns = [Turn([OPENING]), *story.turns, Turn([SHOW])]
        self.plans = [[_numbered(plan, numbers) for plan in turn.plans] for turn in self.turns]
        self.returns = [int if "final_answer(" in "".join(turn.plans) else None for turn in self.turns]
        self.sub_plans = [_numbered(plan, numbers) for plan in story.sub_plans]
        self.values, self.shelf, self.events, self.ids = values, 0, [], {}
        self.told, self.failures = [{} for _ in self.turns], [{} for _ in self.turns]
        approver = None if pauses else self._reply
        self.options = {"store": store, "approver": approver, "limits": Limits(concurrency=concurrency, replans=1)}
        self.options["batch_approvals"] = batches
        self.options["quarantine"] = ScriptedQuarantine(lambda text, schema: crc32(text.encode()) % 3)
        self.agent = self._new_agent()

    def play(self):
        scenes, postponed = [], []
        for number, turn in enumerate(self.turns):
            due, postponed = postponed, []
            run = self._step(number, self._begin)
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
        texts = [message.content for message in messages]
        checksum = crc32(re.sub(r"\d{4}-\d\d-\d\d", "", "".join(texts)).encode())
        start = max(at for at, text in enumerate(texts) if re.search(r"(?m)^(Turn \d|Follow note)", text))
        step, has_failed = (len(texts) - start) // 2, texts[-1].startswith("The plan stopped")
        if texts[-1].startswith("The plan was rejected"):
            return Completion(text=f"print({TOLD}, {checksum})" if f"print({TOLD}" in texts[-2] else "not a plan")
        if "Follow note" in texts[start]:
            plan = self.sub_plans[checksum % len(self.sub_plans)] if step < _SUB_STEPS else "final_answer($)"
            return Completion(text=_filled(plan, checksum))
        self.told[self.number][step] = checksum
        if has_failed:
            self.failures[self.number][step] = texts[-1]
        # With no plan to try next, a turn ends with the failure that it has.
        plan = [*self.plans[self.number][step:], "not a plan" if has_failed else "pass"][0]
        plan += "\nfinal_answer($)" if self.returns[self.number] else ""
        return Completion(text=f"print({TOLD}{step}, {checksum})\n{_filled(plan, checksum)}")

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

    def confirm(self, n: int | None = None) -> int | None:
        return n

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

    def _begin(self):
        value = self.values["ticket"]
        ticket = Untrusted(["", 7, [], "seven"][value % 4], readers=["dan"], tags=["t"])
        return self.agent.run(
            f"Turn {self.number}",
            inputs={} if self.number % 2 else {"ticket": ticket},
            conversation="c",
            returns=self.returns[self.number],
        )

    def _reply(self, request):
        if (n := request.arguments.get("n")) is not None:  # The new value gives the old one away.
            return Amend(n=n + 1)
        return Answer(self.values["ask_user"]) if request.schema else True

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
            answers = {request.id: self._reply(request) for request in run.pending} if run else {}
            run = self._step(number, lambda answers=answers: self.agent.resume(self.ids[number], answers))
        return run

    def _scene(self, number, run):
        decisions = {e.key: e for e in self.events if (e.run_id, e.kind) == (self.ids[number], "decision")}
        passed = [_passed(event) for event in decisions.values() if event.details["tool"] in _WATCHED]
        told = tuple(self.told[number].values())
        if run is None:
            return Scene(number, "crashed", (len(decisions),), passed, told)
        passed += [("value", str(run.value), _joined([run.value_label]))] if run.returned else []
        error = run.error and (len(told), run.error.line, run.error.message)
        waiting = [(len(told), request.line) for request in run.pending[:1]]
        return Scene(number, run.status, (dict(self.failures[number]), error, waiting), passed + _printed(run), told)


def _numbered(plan, numbers):
    return re.sub("@", lambda _: str(next(numbers)), plan)


def _filled(plan, checksum):
    return re.sub("(?s)<<(.*?)>>", "pass" if checksum % 2 else r"\1", plan).replace("$", str(checksum % 3))


def _is_open(run):
    return run is None or run.status == "paused"


def _joined(marks):
    marks = list(marks)
    groups = [frozenset(mark.readers) for mark in marks if mark.readers is not None]
    origins, tags = (frozenset().union(*(getattr(mark, name) for mark in marks)) for name in ("origins", "tags"))
    return Mark(origins, frozenset.intersection(*groups) if groups else None, tags)


def _passed(decision):
    """A planner's constant is a trusted value in any context, so the two labels count together."""
    labels = [*decision.values["argument_labels"].values(), decision.values["context_label"]]
    marks = (Mark(label.get("origins", ()), label.get("readers"), label.get("tags", ())) for label in labels)
    plan, *calls = decision.key.split(".")  # The number of a call depends on how many came before, seen or not.
    place = f"{decision.details['tool']} in plan {plan}, depth {len(calls)}, line {decision.details['line']}"
    return place, str(decision.values["arguments"]), _joined(marks)


def _printed(run):
    labels = [label for text, label in run.pieces for _ in text]
    lines = re.finditer(r"(\d+) (.*)\n", run.output)
    return [(f"print {line[1]}", line[2], _joined(labels[line.start() : line.end()])) for line in lines]
