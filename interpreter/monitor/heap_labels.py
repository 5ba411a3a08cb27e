"""Keeps the labels inside containers, in a table beside the plain objects that the library works on.

An object with no note has nothing to add to the label of a reference to it. That is why a tool result of one
label costs nothing per record. INVARIANT paths: every way to reach an object carries the label of whatever
decided its contents, unless its note does.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum
from itertools import chain
from sys import getrefcount, getsizeof
from typing import Any

from bactrian.interpreter.analysis.places import Cohort, Marks, Place, Site
from bactrian.interpreter.errors import Exhausted, Untracked
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Value, join, join_all
from bactrian.interpreter.library.entry import Entry, Method, Module
from bactrian.interpreter.limits import Meter
from bactrian.interpreter.objects import Function, PlanIterator
from bactrian.interpreter.values.mappings import DictView
from bactrian.interpreter.values.opaque import Opaque
from bactrian.interpreter.values.records import Record
from bactrian.interpreter.values.sets import AnySet, PlanSet
from bactrian.interpreter.values.to_host import ATOMS

MUTABLE = (list, dict, PlanSet, Record, deque, PlanIterator)
LARGE = 512
"""Bytes from which an object counts against the memory limit; a smaller one costs a step for every eight."""

_LEAVES = (*ATOMS, type, Enum, Opaque, range, Function, PlanIterator, Entry, Method, Module, ToolRef)
_MAX_NESTING = 200
_RANGE_BITS = 128


class Note(Marks):
    __slots__ = ("cohort", "target")

    def __init__(self, target: object) -> None:
        self.shape = self.layout = CLEAN
        self.slots = {}
        self.target = target  # Keeps its id from being used again.
        self.cohort: Cohort | None = None

    def put(self, key: Hashable, label: Label) -> None:
        if label is CLEAN or label is self.shape:
            self.slots.pop(key, None)
        else:
            self.slots[key] = label

    def collapse(self, label: Label) -> None:
        """Stop telling the slots apart, because something that we do not follow may move them."""
        self.shape = join(join(self.shape, label), join_all([self.layout, *self.slots.values()]))
        self.slots.clear()


def contents(target: Any) -> Iterable[Any] | None:
    """All that a library function could read through `target`, or None if there is nothing."""
    if isinstance(target, dict):
        return chain(target, target.values())
    if isinstance(target, list | tuple | AnySet | deque):
        return target
    if isinstance(target, Record):
        return target.__dict__.values()
    if isinstance(target, _LEAVES):
        return None
    if isinstance(target, DictView):
        return target.mapping if target.kind == "keys" else [target.mapping]
    if isinstance(target, BaseException):
        return target.args
    if isinstance(target, slice):
        return (target.start, target.stop, target.step)
    raise Untracked(f"a value of type `{type(target).__name__}` cannot be labelled")


class Heap:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.notes: dict[int, Note] = {}
        self.as_of: dict[Place, Cohort] = {}
        """The cohorts for a value whose making was put off."""
        self.unfilled: dict[int, Value] = {}
        """For each container that is waiting for items, the last of them. Reading or changing it waits for that."""
        self._large: dict[int, tuple[object, int]] = {}
        self._held = 0
        self._sweep_at = 10_000

    def note(self, target: object) -> Note:
        note = self.notes.get(id(target))
        if note is None:
            if len(self.notes) + len(self._large) > self._sweep_at:
                self._sweep()
            self.meter.fuel -= 30
            note = self.notes[id(target)] = Note(target)
        return note

    def wait_for(self, target: object) -> None:
        if last := self.unfilled.get(id(target)):
            tuple(last)

    def slot(self, target: object, key: Hashable) -> Label:
        """What a read of one item adds to the labels of the reference and the key."""
        note = self.notes.get(id(target))
        if note is None:
            return CLEAN
        if self.unfilled:
            self.wait_for(target)
        label = join(note.shape, note.slots.get(key, CLEAN)) if note.slots else note.shape
        cohort = note.cohort
        if cohort is None or (cohort.shape is CLEAN and cohort.layout is CLEAN):
            return label
        return join(join(label, cohort.shape), cohort.slots.get(key, CLEAN))

    def outline(self, target: object) -> Label:
        """What decided a container's length, keys and order."""
        note = self.notes.get(id(target.mapping if type(target) is DictView else target))
        if note is None:
            return CLEAN
        if self.unfilled:
            self.wait_for(note.target)
        label = join(note.shape, note.layout)
        return label if note.cohort is None else join(join(label, note.cohort.shape), note.cohort.layout)

    def fill(self, target: object, labels: Iterable[tuple[Hashable, Label]], reference: Label) -> None:
        """Label the slots of a new container, all of whose references will carry `reference`."""
        if slots := {key: label for key, label in labels if label is not CLEAN and label is not reference}:
            self.note(target).slots = slots

    def fill_items(self, target: object, labels: Sequence[Label], reference: Label) -> None:
        if not {CLEAN, reference}.issuperset(labels):
            self.fill(target, enumerate(labels), reference)

    def fill_tree(self, target: Any, tree: LabelTree) -> None:
        if not tree.parts:
            return
        self.note(target).slots = {key: part.label for key, part in tree.parts.items() if part.label is not CLEAN}
        items: Any = target.__dict__ if isinstance(target, Record) else target
        for key, part in tree.parts.items():
            if part.parts:
                self.fill_tree(items[key], part)

    def born(self, target: object, place: Place) -> None:
        """Enrol a new object, if any part of the plan could change it."""
        if place.written and isinstance(target, MUTABLE):
            note = self.note(target)
            note.cohort = note.cohort or self.as_of.get(place) or place.cohort()

    def born_whole(self, target: object, made: Place, inner: Place) -> None:
        """Enrol a result that may hold new objects at any depth."""
        if inner.written and not self._enrolled(target):
            seen, waiting = {id(target)}, [target]
            while waiting:
                for part in contents(waiting.pop()) or ():
                    self.meter.spend(1)
                    if type(part) not in ATOMS and id(part) not in seen and not self._enrolled(part):
                        seen.add(id(part))
                        waiting.append(part)
                        self.born(part, inner)
        self.born(target, made)

    def _enrolled(self, target: object) -> bool:
        note = self.notes.get(id(target))
        return note is not None and note.cohort is not None

    def writable(self, site: Site, target: object, *, wait: bool = True) -> Note:
        """The note of an object that is about to change. INVARIANT foreseen: only foreseen writes happen."""
        note = self.notes.get(id(target))
        if note is None or note.cohort is None or note.cohort.place not in site.writable:
            raise Untracked("this changes an object by a route that labels cannot follow")
        if self.unfilled and wait:
            self.wait_for(target)
        note.cohort.place.version += 1
        return note

    def measure(self, target: object, watched: dict[Place, int] | None = None) -> tuple[Label, int]:
        """The join of all the labels inside a value, and its size in bytes when written out in full.

        `watched` collects the places of the parts that could still change.
        """
        labels: dict[Label, None] = {}
        size = self._measure((target,), labels, watched, set())
        return join_all(labels), size

    def _measure(
        self, parts: Iterable[Any], labels: dict[Label, None], watched: dict[Place, int] | None, path: set[int]
    ) -> int:
        size = count = 0
        for count, part in enumerate(parts, 1):  # noqa: B007
            kind = type(part)
            if kind is str:
                size += len(part) if part.isascii() else 6 * len(part)  # Room for escapes.
            elif kind is int:
                size += part.bit_length() >> 1
            elif (inside := None if kind is float else contents(part)) is None:
                size += _leaf_size(part)
            elif id(part) not in path:
                if len(path) > _MAX_NESTING:
                    raise Exhausted("depth", f"a value is nested more than {_MAX_NESTING} deep")
                if note := self.notes.get(id(part.mapping if kind is DictView else part)):
                    labels[self.outline(part)] = None
                    if kind is not DictView:
                        labels.update(dict.fromkeys(note.slots.values()))
                    if watched is not None and note.cohort is not None:
                        watched[note.cohort.place] = note.cohort.place.version
                path.add(id(part))
                size += self._measure(inside, labels, watched, path)
                path.remove(id(part))
                self.admit(size)
        self.meter.spend(8 + (count >> 1))
        return size + 4 * count

    def admit(self, size: int) -> None:
        """Refuse an operand so large that a few copies of it would not fit."""
        if 3 * size > self.meter.limits.memory:
            raise Exhausted("memory", "a value is too large to work on")

    def reserve(self, size: int) -> None:
        if self._held + size > self.meter.limits.memory:
            self._sweep()
            if self._held + size > self.meter.limits.memory:
                raise Exhausted("memory", "the plan needs too much memory")

    def hold(self, target: object, size: int) -> None:
        """Count a new object against the limits for as long as it lives."""
        if size < LARGE:
            self.meter.fuel -= size >> 3
        elif id(target) not in self._large:
            if len(self.notes) + len(self._large) > self._sweep_at:
                self._sweep()
            self.reserve(size)
            self._large[id(target)] = (target, size)
            self._held += size
            self.meter.beware(size)
            self.meter.spend(30 + (size >> 12))

    def append_text(self, box: list[str], more: str) -> str:
        """`box[0] + more`. If the box holds the only reference, CPython extends it in place, in linear time."""
        text = box.pop()
        size = (len(text) + len(more)) * (1 if text.isascii() and more.isascii() else 4)
        if getrefcount(text) <= 2 + (id(text) in self._large):
            self._release(id(text))
            self.meter.fuel += size >> 12  # `hold` charges for a copy.
        self.reserve(size)
        text += more
        self.hold(text, size)
        return text

    def hold_whole(self, target: object) -> None:
        """The same for a result that may be new at any depth."""
        seen, waiting = {id(target)}, [target]
        while waiting:
            part = waiting.pop()
            if type(part) is range and max(abs(part.start), abs(part.stop)).bit_length() > _RANGE_BITS:
                raise Exhausted("memory", "the numbers of this range are too large")
            self.hold(part, getsizeof(part.members if isinstance(part, AnySet) else part))
            if type(part) is list and set(map(type, part)) == {str} and max(map(len, part)) < LARGE:
                self.meter.spend((40 * len(part) + sum(map(len, part))) >> 3)  # The lines of a text, counted quickly.
                continue
            small = 0
            for inner in contents(part) or ():
                kind = type(inner)
                if kind is str and len(inner) < LARGE:
                    small += 40 + len(inner) if len(inner) > 1 else 0
                elif kind is int and inner.bit_length() < LARGE:
                    small += 0 if -5 <= inner <= 256 else 32
                elif inner is not None and kind is not bool and id(inner) not in seen:
                    seen.add(id(inner))
                    waiting.append(inner)
            self.meter.spend(small >> 3)

    def _sweep(self) -> None:
        """Forget the objects that only these tables keep alive. The newest go first, and free what they hold."""
        self.meter.fuel -= len(self.notes) + len(self._large)
        for key in reversed(list(self.notes)):
            if getrefcount(self.notes[key].target) <= 2 + (key in self._large):
                del self.notes[key]
                self._release(key)
        for key in reversed(list(self._large)):
            if getrefcount(self._large[key][0]) <= 2:
                self._release(key)
        self._sweep_at = 10_000 + 2 * (len(self.notes) + len(self._large))

    def _release(self, key: int) -> None:
        self._held -= self._large.pop(key, (None, 0))[1]


def _leaf_size(leaf: object) -> int:
    if isinstance(leaf, Opaque):
        return leaf.weight
    if isinstance(leaf, range):
        return 8 * max(0, (leaf.stop - leaf.start) // leaf.step)
    if isinstance(leaf, Enum):
        return len(repr(leaf))
    return 64 if isinstance(leaf, type) else getsizeof(leaf)
