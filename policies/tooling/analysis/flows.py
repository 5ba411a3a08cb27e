"""Which data can reach which arguments: unasked, with approval, or never.

Data is known by the least label that it has. It reaches an argument if some call, in any role and with any values and
facts, gets through with at least that label there. The solver proves that there is none, or finds one for the real
rulebook to confirm.

`extract`, a tool's result and declared storage all keep the labels of what they were given, so a way through them
leads nowhere that the direct way does not. Three ways can take something off a label: a tool that lowers it, a person
who vouches for a sub-plan's instructions, and what looks like storage but is not declared. Those are followed until
they give no new label. A way is as hard as its hardest step.

INVARIANT: `never` is proved. Where the solver cannot tell, the flow is given as possible, and marked as unconfirmed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from typing import Literal, NamedTuple

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, join
from bactrian.policies.calls import Call, History
from bactrian.policies.conditions import CONTEXT, USER, CanRead
from bactrian.policies.lowering import ENDORSED
from bactrian.policies.policy import Policy, fitting_binding
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.terms import Scope
from bactrian.policies.tooling.analysis.changes import (
    READERS,
    TRUST,
    Version,
    label_with,
    parts_of,
    parts_tested,
    show_call,
    show_label,
    tag,
)
from bactrian.policies.tooling.analysis.diff import has_part
from bactrian.policies.tooling.analysis.encoding import Encoder
from bactrian.policies.tooling.analysis.logic import Formula, both, negated
from bactrian.policies.tooling.analysis.origins import Marks, declared_marks
from bactrian.policies.tooling.analysis.solving import Search, Unknown
from bactrian.policies.tooling.analysis.witnesses import Witness
from bactrian.policies.tooling.undeclared_storage import look_alike
from bactrian.policies.values import show_path

Reach = Literal["unasked", "with approval", "never"]
_REACHES: tuple[Reach, ...] = ("unasked", "with approval", "never")
ASSUMPTIONS = (
    "Each source line is true of its tool.",
    "Data outlives a run only in declared storage, or in tools whose names suggest storage.",
)


@dataclass(frozen=True, slots=True)
class Way:
    reach: Reach
    through: tuple[str, ...] = ()
    """The steps that take something off the label."""
    example: str | None = None
    """The last call, as the real rulebook let it through."""
    doubt: str | None = None
    """Why it could be neither confirmed nor ruled out."""

    def then(self, step: "Way") -> "Way":
        reach = max(self.reach, step.reach, key=_REACHES.index)
        return Way(reach, self.through + step.through, step.example, self.doubt or step.doubt)

    @property
    def difficulty(self) -> tuple[int, bool, int]:
        return _REACHES.index(self.reach), bool(self.doubt), len(self.through)


_NEVER = Way("never")


@dataclass(frozen=True, slots=True)
class Flow:
    tool: str
    argument: str | None
    """None for the context."""
    way: Way
    unchecked: Way
    """The easiest way on which no `can_read` passes for this data, so that it may go to anyone."""

    @property
    def place(self) -> str:
        return f"{self.tool}({self.argument})" if self.argument else f"{self.tool}, its context"


@dataclass(frozen=True, slots=True)
class Data:
    """All sources with one label, or with one tag."""

    label: str
    sources: tuple[str, ...]
    flows: tuple[Flow, ...]
    stored: dict[str, Reach]
    """For each storage, whether the data can be written there. It comes back with its label."""
    added_readers: dict[str, str]
    """For each tool that can give the data more readers, whom it adds. They then pass `can_read`."""


class _Step(NamedTuple):
    marks: Marks
    way: Way


def find_flows(
    policy: Policy, signatures: Iterable[ToolSignature], seconds: float = 10, only: str | None = None
) -> list[Data]:
    """`only` names a tag or a tool. No tool or fact is called. Raises `PolicyError` if the policy does not fit."""
    version = Version(fitting_binding(policy, signatures))
    binding, tracer = version.binding, _Tracer(version, seconds)
    sources: dict[Marks, list[str]] = {}
    for tool in (name for name in binding.tools if name not in binding.built_in):
        for marks, paths in declared_marks(binding, tool).items():
            if only in (None, tool) or tag(only or "") in marks:
                sources.setdefault(marks, []).extend(tool + show_path(steps) for steps in paths)
    groups = {
        show_label(label_with(marks)): [marks] for marks in sorted(sources, key=lambda one: (len(one), sorted(one)))
    }
    for mark in sorted({mark for marks in sources for mark in marks} - {TRUST, READERS}):
        groups[mark] = [marks for marks in sources if mark in marks]
    if only and tag(only) in groups and only not in binding.tools:
        groups = {tag(only): groups[tag(only)]}
    return [
        tracer.data(label, [name for marks in group for name in sources[marks]], group)
        for label, group in groups.items()
    ]


def _easiest(ways: Iterable[Way]) -> Way:
    return min((way for way in ways if way.reach != "never"), key=lambda way: way.difficulty, default=_NEVER)


class _Tracer:
    def __init__(self, version: Version, seconds: float) -> None:
        self._version, self._binding = version, version.binding
        self._sinks = {tool: _Sink(version, tool, seconds) for tool in self._binding.tools}
        storage = version.storage
        self._likely_storage = [
            (writer, reader)
            for writer, reader in permutations(self._sinks, 2)
            if look_alike(writer, reader) and not {*storage.written_by(writer)} & _read_by(version, reader)
        ]

    def data(self, label: str, sources: Iterable[str], starts: Iterable[Marks]) -> Data:
        forms = self._forms(starts)

        def easiest(sink: _Sink, slot: str, *, unchecked: bool) -> Way:
            return _easiest(way.then(sink.reach(slot, marks, unchecked)) for marks, way in forms.items())

        flows = tuple(
            Flow(
                tool, None if slot == CONTEXT else slot, *(easiest(sink, slot, unchecked=one) for one in (False, True))
            )
            for tool, sink in self._sinks.items()
            for slot in sink.slots
        )
        storage = self._version.storage
        stored = {
            name: _easiest(flow.way for flow in flows if name in storage.written_by(flow.tool)).reach
            for name in storage.names
        }
        entered = {flow.tool for flow in flows if flow.argument and flow.way.reach != "never"}
        may_widen = any(READERS in marks and marks.isdisjoint({TRUST, tag(ENDORSED)}) for marks in forms)
        added = {
            tool: lowering.readers_text
            for tool, lowering in self._binding.lowerings.items()
            if lowering.readers and may_widen and tool in entered
        }
        return Data(label, tuple(dict.fromkeys(sources)), flows, stored, added)

    def _forms(self, starts: Iterable[Marks]) -> dict[Marks, Way]:
        """Each label that the data can come to have, with the easiest way to it."""
        forms = dict.fromkeys(starts, Way("unasked"))
        waiting = list(forms)
        while waiting:
            before = waiting.pop()
            for marks, step in self._steps(before):
                way = forms[before].then(step)
                is_new = marks not in forms or way.difficulty < forms[marks].difficulty
                if is_new and way.reach != "never" and not before <= marks:
                    forms[marks] = way
                    waiting.append(marks)
        return forms

    def _steps(self, marks: Marks) -> Iterator[_Step]:
        def entering(tool: str, name: str, slots: Iterable[str]) -> Way:
            return replace(_easiest(self._sinks[tool].reach(slot, marks, False) for slot in slots), through=(name,))

        binding = self._binding
        for tool, lowering in binding.lowerings.items():
            # Added readers leave it private, and so behind `can_read`.
            lowered = replace(lowering, readers=None).apply(label_with(marks), CLEAN, Scope({}, History()))
            way = entering(tool, tool, binding.tools[tool].parameters)
            yield from (_Step(parts_of(lowered) | own, way) for own in declared_marks(binding, tool))
        for tool, row in binding.built_in.items():
            if row.endorsable:
                way = entering(tool, f"{tool}, vouched for", [row.endorsable])
                yield _Step(marks - {TRUST}, Way("with approval").then(way))
        for writer, reader in self._likely_storage:
            way = entering(writer, f"{writer} -> {reader}, undeclared storage", self._sinks[writer].slots)
            way = way.then(self._sinks[reader].reach(CONTEXT, frozenset(), False))
            yield from (_Step(own, way) for own in declared_marks(binding, reader))


def _read_by(version: Version, tool: str) -> set[str]:
    return {name for name in version.storage.names if tool in version.storage.readers_of(name)}


class _Sink:
    """Answers for one tool. A call that got through once is tried first, with the new label, to spare the solver."""

    def __init__(self, version: Version, tool: str, seconds: float) -> None:
        self._version, self._tool = version, tool
        signature = version.binding.tools[tool]
        self.slots = (*signature.parameters, CONTEXT)
        self._search = Search(signature, seconds=seconds)
        self._tests = [
            test for bound in version.binding.rules[tool] if bound.condition for test, _ in bound.condition.tests()
        ]
        self._known = [(version.sample(tool), History(fetch_fact=lambda name, arguments, compute: []))]
        self._solve = cache(self._solved)
        self.reach = cache(self._reach)

    def _reach(self, slot: str, marks: Marks, unchecked: bool) -> Way:
        outer = {*self.slots, USER}
        checks = tuple(
            index
            for index, test in enumerate(self._tests)
            if isinstance(test, CanRead) and slot in test.subjects and outer >= {*test.subjects, *test.terms[0].slots}
            if {*test.terms[0].slots} - {USER}  # An audience that names no argument leaves the recipient free.
        )
        checks = checks if unchecked and READERS in marks else ()
        tested = marks & {part for test in self._tests for part in parts_tested(test)}
        for verdict, reach in zip(("allow", "ask"), _REACHES, strict=False):
            example = self._tried(slot, marks, checks, verdict)
            # What no rule tests cannot change a verdict, so labels that differ only there share one question.
            answer = None if example else self._solve(slot if tested else CONTEXT, tested, checks, verdict)
            if isinstance(answer, Unknown):
                return Way(reach, doubt=answer.why)
            if example or isinstance(answer, Witness):
                return Way(reach, example=example or self._tried(slot, marks, checks, verdict))
        return _NEVER

    def _tried(self, slot: str, marks: Marks, checks: tuple[int, ...], verdict: str) -> str | None:
        for call, history in self._known:
            raised = _raised(call, slot, marks)
            if self._gets(raised, history, checks, verdict):
                return show_call(raised)
        return None

    def _gets(self, call: Call, history: History, checks: tuple[int, ...], verdict: str) -> bool:
        if self._version.rulebook.decide(call, history).verdict != verdict:
            return False
        return not any(self._version.outcome(self._tests[index], call, history) for index in checks)

    def _solved(self, slot: str, marks: Marks, checks: tuple[int, ...], verdict: str) -> object:
        binding = self._version.binding

        def goal(call: Encoder) -> Formula:
            outcomes = (call.condition(self._tests[index]) for index in checks)
            return both(
                getattr(call.verdict(binding), verdict),
                *(has_part(call, slot, mark) for mark in sorted(marks)),
                *(negated(both(outcome.holds, negated(outcome.fails))) for outcome in outcomes),
            )

        answer = self._search.find(goal, lambda witness: self._gets(*witness.play(binding), checks, verdict))
        if isinstance(answer, Witness):
            self._known.append(answer.play(binding))
        return answer


def _raised(call: Call, slot: str, marks: Marks) -> Call:
    label = call.context if slot == CONTEXT else call.arguments[slot].label
    if not (missing := marks - parts_of(label)):
        return call
    label = join(label, label_with(missing))
    if slot == CONTEXT:
        return replace(call, context=label)
    return replace(call, arguments={**call.arguments, slot: Argument(call.arguments[slot].value, label)})
