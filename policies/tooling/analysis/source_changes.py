"""Compare what two policies say of one tool's result.

The two trees of parts are walked side by side. At each path, every way in which the `when` conditions of both can come
out is tried, save those that their wording rules out, and the labels that a read would get are compared. That finds
every change, and perhaps some that no result can show. So each is then looked for with the real rulebooks, in results
made from the constants that the conditions name.

A result need not have the declared shape. A container then takes the labels of the parts that it lacks, and `returned`
may leave out its values, so a line that changes no label of a well-formed result can still matter.

INVARIANT: a loosening for which no example is found is reported as undecided, and never dropped.
"""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, permutations, product
from typing import Any, NamedTuple

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.policy_nodes import Steps
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, join
from bactrian.policies.calls import Call, History
from bactrian.policies.carrying import fetched_part
from bactrian.policies.declarations import split
from bactrian.policies.sources import Part, overlap
from bactrian.policies.tooling.analysis.changes import (
    READERS,
    TRUST,
    UNTRUSTED,
    Change,
    Direction,
    Example,
    Version,
    parts_of,
    show_call,
    show_label,
)
from bactrian.policies.tooling.analysis.wording import Form, constants, form_of, implies, members
from bactrian.policies.values import show_path

_MOST_WAYS, _MOST_EXAMPLES = 20_000, 1500
_RANK = {False: 0, None: 1, True: 2}
_OWN_TRUST, _GENERATED = "trust for `returned` and narrowing", "`generated`"
_Groups = frozenset[frozenset[Hashable]]


class _Read(NamedTuple):
    """What reading down to some path has joined."""

    marks: frozenset[str] = frozenset()
    groups: _Groups = frozenset()
    """A reader must be in all of them."""


class _Found(NamedTuple):
    steps: Steps
    part: str
    is_looser: bool
    is_misshapen: bool = False
    """Whether it shows only in a result that lacks a declared part."""


class _Lines:
    """The `source` lines of one policy for one tool."""

    def __init__(self, version: Version, tool: str) -> None:
        self.version, self.tool = version, tool
        binding = version.binding
        self.declarations = binding.declarations[tool]
        self.returned = {steps for name, steps in binding.known.returned if name == tool}
        self.forms: dict[int, Form] = {}
        """Of the conditions and the readers, by identity."""
        written = (one.node for one in binding.statements if isinstance(one.node, nodes.SourceStatement))
        statements = {id(path.span): node for node in written for path in node.paths}
        for declared in self.declarations:
            node = statements[id(declared.span)]
            if node.condition:
                self.forms[id(declared.when)] = form_of(node.condition, binding.known, tool)
            for name, given in map(split, node.attributes):
                if name == "readers" and given:
                    self.forms[id(declared.readers)] = ("list", *(form_of(one, binding.known, tool) for one in given))

    def said(self) -> set[Hashable]:
        return {
            (one.steps, one.trusted, one.tags, one.generated, one.pack, self._form(one.when), self._form(one.readers))
            for one in self.declarations
        }

    def _form(self, compiled: Any) -> Any:
        return self.forms.get(id(compiled), compiled)

    def conditions(self, part: Part) -> list[Form]:
        return [self.forms[id(when)] for when in part.variants.conditions] if part.variants else []

    def settled(self, part: Part, outcomes: Mapping[Form, bool | None]) -> Part:
        return part.variants.part(tuple(outcomes[form] for form in self.conditions(part))) if part.variants else part

    def read(self, above: _Read, part: Part, depth: int) -> _Read:
        return _Read(above.marks | parts_of(part.label) - {READERS}, above.groups | self._groups(part, depth))

    def _groups(self, part: Part, depth: int) -> _Groups:
        if not part.readers:
            is_inherited = part.readers is None and depth > 0
            return frozenset() if is_inherited or part.label.public else frozenset({frozenset()})
        groups: set[frozenset[Hashable]] = set()
        for term in part.readers:
            if form := self.forms.get(id(term)):
                groups.add(frozenset((one, depth * ("'path', None" in repr(one))) for one in members(form)))
            else:  # `common_readers`, which comes to nobody unless the members alone name readers.
                each = part.each if part.each and part.each.readers and not part.fields else None
                common = self._groups(each, depth + 1) if each else [frozenset[Hashable]()]
                below = frozenset(_naming_readers(each)) if each else None
                groups |= {frozenset(("common", one, below) for one in group) for group in common}
        return frozenset(groups)


def source_changes(old: Version, new: Version, tool: str) -> Iterator[Change]:
    before, after = _Lines(old, tool), _Lines(new, tool)
    yield from _narrowing(old, new, tool)
    if before.said() == after.said():
        return
    seen: set[_Found] = set()
    for narrowed in (False, True)[: 1 + (old.rulebook.narrows(tool) and new.rulebook.narrows(tool))]:
        roots = [(one.binding.narrowed if narrowed else one.binding.parts)[tool] for one in (old, new)]
        comparison = _Comparison(before, after, narrowed)
        every = comparison.walk(roots[0], roots[1], (), _Read(), _Read())
        for found in sorted(every, key=lambda one: one.is_misshapen):
            alike = [one.steps for one in seen if (one.part, one.is_looser) == (found.part, found.is_looser)]
            if not any(found.is_misshapen or found.steps[: len(steps)] == steps for steps in alike):
                seen.add(found)
                yield comparison.change(found)
        if comparison.ways > _MOST_WAYS:
            yield Change(tool, "source", "undecided", "its `source` lines have too many conditions to compare")


def saved_changes(old: Version, new: Version, tool: str, storage: str) -> set[tuple[str, bool]]:
    """The parts of a label that a writer may save otherwise because of its own lines, each with whether it is lost."""
    first, second = (fetched_part(one.storage, tool, storage) for one in (old, new))
    comparison = _Comparison(_Lines(old, tool), _Lines(new, tool), False)
    found = {(one.part, one.is_looser) for one in comparison.walk(first, second, (), _Read(), _Read())}
    saved = {True: parts_of(first.strictest), False: parts_of(second.strictest)}
    if comparison.ways > _MOST_WAYS:
        found |= {(part, True) for part in saved[True]}
    # Readers are saved only together with an origin or a tag.
    return {(part, is_lost) for part, is_lost in found if part in saved[is_lost] and saved[is_lost] != {READERS}}


def _narrowing(old: Version, new: Version, tool: str) -> Iterator[Change]:
    before, after = (version.rulebook.narrows(tool) for version in (old, new))
    if before != after:
        gives = {True: "a trusted list", False: "no such keyword"}
        example = Example(f"{tool}(..., only_trusted=True)", gives[before], gives[after])
        message = f"a plan can {'now' if after else 'no longer'} narrow its list to the trusted members"
        yield Change(tool, "source", "looser" if after else "stricter", message, example, frozenset({TRUST}))


class _Comparison:
    def __init__(self, old: _Lines, new: _Lines, narrowed: bool) -> None:
        self._old, self._new, self._narrowed = old, new, narrowed
        self._tool = old.tool
        self._returned = old.returned & new.returned
        self._uses_own_trust = self._returned or all(one.version.rulebook.narrows(old.tool) for one in (old, new))
        self.ways = 0

    def walk(self, old: Part, new: Part, steps: Steps, before: _Read, after: _Read) -> Iterator[_Found]:
        forms = list(dict.fromkeys(self._old.conditions(old) + self._new.conditions(new)))
        ordered = [pair for pair in permutations(forms, 2) if implies(*pair)]
        for way in product((False, True, None), repeat=len(forms)):
            self.ways += 1
            if self.ways > _MOST_WAYS:
                return
            outcomes = dict(zip(forms, way, strict=True))
            if any(_RANK[outcomes[first]] > _RANK[outcomes[second]] for first, second in ordered):
                continue
            was, now = self._old.settled(old, outcomes), self._new.settled(new, outcomes)
            read, reads = self._old.read(before, was, len(steps)), self._new.read(after, now, len(steps))
            for is_looser, order in ((True, 1), (False, -1)):
                (first, second), (one, other) = (read, reads)[::order], (was, now)[::order]
                yield from (_Found(steps, part, is_looser) for part in _lost(first, second))
                for step in (*one.fields, None):
                    lost = _lost(_lacking(_Read(), one, step), _lacking(second, other, step))
                    yield from (_Found(steps, part, is_looser, True) for part in lost)
                if any(_may_hide(one, steps, path) - _may_hide(other, steps, path) for path in self._returned):
                    yield _Found(steps, _OWN_TRUST, is_looser, True)
            if self._uses_own_trust and was.label.trusted != now.label.trusted and TRUST in read.marks & reads.marks:
                yield _Found(steps, _OWN_TRUST, now.label.trusted)
            if self._returned and was.generated != now.generated:
                yield _Found(steps, _GENERATED, now.generated)
            for step in [*{**was.fields, **now.fields}, *([None] if was.each or now.each else [])]:
                yield from self.walk(_child(was, step), _child(now, step), (*steps, step), read, reads)

    def change(self, found: _Found) -> Change:
        example = next(self._examples(found), None)
        direction: Direction = "stricter" if not found.is_looser else "looser" if example else "undecided"
        place, how = self._tool + show_path(found.steps), "looser" if found.is_looser else "stricter"
        message = f"`{place}` {'is' if example else 'may be'} {how} in its {found.part}"
        if found.part.startswith("tag"):
            verb = "lose" if found.is_looser else "gain"
            message = f"`{place}` {f'{verb}s' if example else f'may {verb}'} the {found.part}"
        return Change(self._tool, "source", direction, message, example, frozenset({found.part}))

    def _examples(self, found: _Found) -> Iterator[Example]:
        for call, result, answer in islice(self._candidates(found), _MOST_EXAMPLES):
            old, new = (self._seen(one.version, found, call, result, answer) for one in (self._old, self._new))
            strict, loose = (old, new) if found.is_looser else (new, old)
            if found.part == READERS:
                differs = not Label(readers=loose.readers).covers(Label(readers=strict.readers))
            else:
                mark = TRUST if found.part in (_OWN_TRUST, _GENERATED) else found.part
                differs = mark in parts_of(strict) - parts_of(loose)
            if differs:
                asks = any("'fact'" in repr(one.forms) for one in (self._old, self._new))
                facts = f", where facts give {answer!r}" if asks else ""
                yield Example(f"{show_call(call)} returning {result!r}{facts}", show_label(old), show_label(new))

    def _seen(self, version: Version, found: _Found, call: Call, result: Any, answer: Any) -> Label:
        """The label that the real rulebook gives to the part."""
        history = History(user="me", fetch_fact=lambda name, arguments, compute: answer)
        keys = [0 if step is None else step for step in found.steps]
        if found.part == _OWN_TRUST:
            values = {name: one.value for name, one in call.arguments.items()}
            declared = version.rulebook.declared(self._tool, keys, result, arguments=values, history=history)
            return Label(frozenset() if declared.trusted else UNTRUSTED.origins, declared.readers, declared.tags)
        tree = version.rulebook.label_result(
            self._tool,
            result,
            line=0,
            inputs=UNTRUSTED if found.part == _GENERATED else CLEAN,
            world=CLEAN,
            history=history,
            arguments=call.arguments,
            narrowed=self._narrowed,
        )
        if found.part == _GENERATED:
            return CLEAN if history.returned else UNTRUSTED
        label = tree.label
        for key in keys:
            tree = (tree.parts or {}).get(key, LabelTree(CLEAN))
            label = join(label, tree.label)
        return label

    def _candidates(self, found: _Found) -> Iterator[tuple[Call, Any, Any]]:
        """Calls, each with a result and with what every fact answers. Each value is tried alone, and then in pairs."""
        version, both = self._new.version, (self._old, self._new)
        parameters = version.binding.tools[self._tool].parameters
        if found.is_misshapen:
            bare: list[Any] = ["x", {}, []]
            yield from ((version.sample(self._tool), _result({found.steps: each}), []) for each in bare)
            return
        shape: dict[Steps, Any] = {found.steps: "x"}
        near: dict[str | Steps, list[Any]] = {}
        for lines, declared in ((one, each) for one in both for each in one.declarations):
            shape.setdefault(declared.steps, "x")
            for path in _fields(lines.forms.get(id(declared.readers))):
                shape[declared.steps + path] = f"{path[-1] or 'member'}@example.com"
            if when := declared.when:
                named = sorted(constants(lines.forms[id(when)]), key=repr)
                values = [value for constant in named for value in _around(constant)] + ["me", True, False, 0]
                slots = [slot for test, _ in when.surely.tests() for slot in test.slots if slot in parameters]
                places: list[str | Steps] = [*slots, *(declared.steps + path for path in when.fields)]
                for place in places:
                    near.setdefault(place, []).extend(values)
        shape = {place: "x" for place in near if not isinstance(place, str)} | shape
        singles = [(place, value) for place, values in near.items() for value in dict.fromkeys(values)]
        for count in range(3):
            for chosen, answer in product(permutations(singles, count), (["x"], [], True, False)):
                values_at = shape | {place: value for place, value in chosen if not isinstance(place, str)}
                given = {place: value for place, value in chosen if isinstance(place, str)}
                yield version.sample(self._tool, given), _result(values_at), answer


def _lost(first: _Read, second: _Read) -> list[str]:
    """The parts in which the second may be looser than the first."""
    keeps_readers = all(any(kept <= group for kept in second.groups) for group in first.groups)
    return sorted(first.marks - second.marks) + [READERS] * (not keeps_readers)


def _lacking(read: _Read, part: Part, step: str | None) -> _Read:
    """The read of a container that lacks what is declared at this step."""
    child = part.each if step is None else part.fields.get(step)
    marks = parts_of(child.strictest) if child and child.adds else frozenset()
    return _Read(read.marks | marks - {READERS}, read.groups | {frozenset() for mark in marks if mark == READERS})


def _may_hide(part: Part, steps: Steps, path: Steps) -> set[Hashable]:
    """The ways of being misshapen here for which `returned` leaves out the values at `path`, as `labelling` has it."""
    if not (part.adds_below and not part.strictest.trusted and len(steps) <= len(path) and overlap(steps, path)):
        return set()
    ways: set[Hashable] = {"a single value", *["a list"] * bool(part.fields), *["a record"] * bool(part.each)}
    if path[len(steps) :] and path[len(steps)] in part.fields:
        return ways
    return ways | {("without", name) for name, child in part.fields.items() if not child.strictest.trusted}


def _child(part: Part, step: str | None) -> Part:
    bare = replace(part, fields={}, each=None, variants=None, readers=None, adds_below=False)
    return (part.each if step is None else part.child(step)) or bare


def _naming_readers(part: Part) -> Iterator[str | None]:
    for step, child in (*part.fields.items(), (None, part.each)):
        if child and ((child.readers is not None and not child.label.public) or [*_naming_readers(child)]):
            yield step


def _fields(readers: Form | None) -> list[Steps]:
    return [one[2] for one in members(readers) if one[:2] == ("path", None)] if readers else []


def _around(constant: str | float) -> list[Any]:
    """Values on both sides of a test that names this constant."""
    if not isinstance(constant, str):
        return [constant, constant + 1, constant - 1]
    name = constant.replace(".*", "x").replace("*", "x").replace("\\", "")
    return [constant, name, f"{name.rstrip('/')}/x", f"x@{name}", f"https://{name}/"]


def _result(values: Mapping[Steps, Any]) -> Any:
    """The smallest value that has all these parts."""
    below: dict[str | None, dict[Steps, Any]] = {}
    for steps, value in values.items():
        with suppress(IndexError):
            below.setdefault(steps[0], {})[steps[1:]] = value
    if list(below) == [None]:
        return [_result(below[None])]
    return {step or 0: _result(inner) for step, inner in below.items()} if below else values[()]
