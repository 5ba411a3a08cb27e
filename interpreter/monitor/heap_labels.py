"""The labels inside containers, kept in a table beside the plain objects that the library works on.

A value's own label belongs to one reference to an object. What decided the object's contents is in its note:

    row = {"to": "ann"}      # No note: every read gives the label of the reference.
    row["body"] = secret     # The note's slot "body" is secret; row["to"] is still clean.
    row[secret] = 1          # The note's shape is secret, and with it every read.

An object with no note adds nothing, which is why a tool result of one label costs nothing per record.
INVARIANT paths: every way to reach an object carries the label of whatever decided its contents, unless its note does.

A branch that is not taken must also label the objects that it would have changed, and those cannot be found without
running it. So each object that the plan could change joins a cohort of its place when it is made. Marking a place marks
its cohorts and starts a new one. That reaches every object that exists by then, none made later, and walks no heap.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from bactrian.interpreter.analysis.places import Place, Site
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.futures import Pending
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, join, join_all
from bactrian.interpreter.limits import Meter
from bactrian.interpreter.memory import LARGE, MUTABLE, Memory, contents, leaf_size
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.mappings import DictView
from bactrian.interpreter.values.records import Record

_MAX_NESTING = 200


class Marks:
    __slots__ = ("layout", "shape", "slots")

    def __init__(self) -> None:
        self.shape = CLEAN
        """Joined into every read."""
        self.layout = CLEAN
        """Joined into reads of length and order, but not into a read by key."""
        self.slots: dict[Hashable, Label] = {}

    def mark(self, label: Label, key: str | None = None) -> None:
        """Data with this label decided a change: to this one key, or else to anything."""
        if key is None:
            self.shape = join(self.shape, label)
        else:
            self.layout = join(self.layout, label)
            self.slots[key] = join(self.slots.get(key, CLEAN), label)


class Cohort(Marks):
    """The objects that a place made between two markings."""

    __slots__ = ("place",)

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place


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


class Heap:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.notes: dict[int, Note] = {}
        self.memory = Memory(meter, self.notes)
        self.as_of: dict[Place, Cohort] = {}
        """The cohorts for a value whose making was put off."""
        self.unfilled: dict[int, Pending] = {}
        """For each container that is waiting for items, the last of them. Reading or changing it waits for that."""
        self.marked: dict[Place, Label] = {}
        """A label that all the objects of a place have been given, until it makes another."""
        self._cohorts: defaultdict[Place, list[Cohort]] = defaultdict(list)

    def note(self, target: object) -> Note:
        note = self.notes.get(id(target))
        if note is None:
            self.memory.tidy()
            self.meter.fuel -= 30
            note = self.notes[id(target)] = Note(target)
        return note

    def wait_for(self, target: object) -> None:
        if last := self.unfilled.get(id(target)):
            last.wait()

    # Places

    def cohort(self, place: Place) -> Cohort:
        """The cohort for an object made now."""
        cohorts = self._cohorts[place]
        if not cohorts or cohorts[-1].shape is not CLEAN or cohorts[-1].layout is not CLEAN:
            cohorts.append(Cohort(place))
            self.marked.pop(place, None)
        return cohorts[-1]

    def mark_place(self, place: Place, label: Label, key: str | None) -> None:
        for cohort in reversed(self._cohorts[place]):
            present = cohort.shape if key is None else cohort.slots.get(key, CLEAN)
            if present is label or present.covers(label):
                break  # An older cohort has had every mark that a newer one has.
            cohort.mark(label, key)
            place.version += 1
        if key is None:
            self.marked[place] = label

    def born(self, target: object, place: Place) -> None:
        """Enrol a new object, if any part of the plan could change it."""
        if place.written and isinstance(target, MUTABLE):
            note = self.note(target)
            note.cohort = note.cohort or self.as_of.get(place) or self.cohort(place)

    def born_whole(self, target: object, made: Place, inner: Place) -> None:
        """Enrol a result that may hold new objects at any depth."""
        if inner.written and not self._enrolled(target):
            seen, waiting = {id(target)}, [target]
            while waiting:
                parts = [*(contents(waiting.pop()) or ())]
                self.meter.spend(len(parts))
                for part in parts:
                    if type(part) not in ATOMS and id(part) not in seen and not self._enrolled(part):
                        seen.add(id(part))
                        waiting.append(part)
                        self.born(part, inner)
        self.born(target, made)

    def _enrolled(self, target: object) -> bool:
        note = self.notes.get(id(target))
        return note is not None and note.cohort is not None

    # New containers

    def fill(self, target: object, labels: Iterable[tuple[Hashable, Label]], reference: Label = CLEAN) -> None:
        """Label the slots of a container, all of whose new references will carry `reference`.

        It need not be new, since `t + ()` is `t` itself. So a slot keeps the label that it has.
        """
        slots = {}
        for key, label in labels:
            if label is not reference and label is not CLEAN:
                slots[key] = label
        if slots:
            note = self.note(target)
            note.slots = slots | note.slots if note.slots else slots

    def adopt(self, target: object, tree: LabelTree, size: int, site: Site) -> None:
        """Take in a value from the host."""
        self.meter.admit(size)
        self.memory.hold(target, size)
        self._fill_tree(target, tree)
        self.born_whole(target, site.made, site.inner)

    def _fill_tree(self, target: Any, tree: LabelTree) -> None:
        if not tree.parts:
            return
        self.note(target).slots = {key: part.label for key, part in tree.parts.items() if part.label is not CLEAN}
        items: Any = target.__dict__ if isinstance(target, Record) else target
        for key, part in tree.parts.items():
            if part.parts:
                self._fill_tree(items[key], part)

    # What a read adds to the label of the reference, from the least that it can look at to the most

    def slot(self, target: object, key: Hashable) -> Label:
        """One item, or that there is none under this key."""
        note = self.notes.get(id(target))
        if note is None:
            return CLEAN
        if self.unfilled:
            self.wait_for(target)
        label, cohort = note.shape, note.cohort
        if note.slots and key in note.slots:
            label = note.slots[key] if label is CLEAN else join(label, note.slots[key])
        if cohort is not None and cohort.shape is not CLEAN and cohort.shape is not label:
            label = join(label, cohort.shape)
        return join(label, cohort.slots[key]) if cohort and cohort.slots and key in cohort.slots else label

    def outline(self, target: object) -> Label:
        """The length, keys and order."""
        note = self.notes.get(id(target.mapping if type(target) is DictView else target))
        if note is None:
            return CLEAN
        if self.unfilled:
            self.wait_for(note.target)
        label, cohort = note.shape if note.layout is CLEAN else join(note.shape, note.layout), note.cohort
        if cohort is None or (cohort.layout is CLEAN and (cohort.shape is CLEAN or cohort.shape is label)):
            return label
        return join(join(label, cohort.shape), cohort.layout)

    def surface(self, target: object) -> Label:
        """The outline and every item, but not what is inside the items."""
        label, note = self.outline(target), self.notes.get(id(target))
        if note and note.slots:
            for held in note.slots.values():
                label = label if held is label else join(label, held)
        return label

    def tree(self, target: Any, reference: Label) -> LabelTree:
        """The labels inside a value, part by part, in the form in which the host gives them."""
        items: Iterable[tuple[Hashable, Any]]
        if type(target) in ATOMS:
            return LabelTree(reference)
        if isinstance(target, list | tuple):
            items = enumerate(target)
        elif isinstance(target, Record):
            items = vars(target).items()
        elif isinstance(target, dict) and ATOMS.issuperset(
            map(type, target)
        ):  # A copy of any other key may not equal it.
            items = target.items()
        else:
            return LabelTree(join(reference, self.measure(target)[0]))
        parts = ((key, self.tree(item, self.slot(target, key))) for key, item in items)
        telling = {key: part for key, part in parts if part.label is not CLEAN or part.parts}
        return LabelTree(join(reference, self.outline(target)), telling)

    def measure(self, target: object, watched: dict[Place, int] | None = None) -> tuple[Label, int]:
        """Everything inside a value; and its size in bytes when written out in full.

        `watched` collects the places of the parts that could still change.
        """
        if (inside := target if type(target) is list or type(target) is tuple else contents(target)) is None:
            return CLEAN, leaf_size(target) if type(target) is not str or target.isascii() else 6 * len(target)
        labels: dict[Label, None] = {}
        size = self._measure(target, inside, labels, watched, set())
        return join_all(labels) if labels else CLEAN, size

    def _measure(
        self,
        target: Any,
        parts: Iterable[Any],
        labels: dict[Label, None],
        watched: dict[Place, int] | None,
        path: set[int],
    ) -> int:
        if len(path) > _MAX_NESTING:
            raise Exhausted("depth", f"a value is nested more than {_MAX_NESTING} deep")
        if note := self.notes.get(id(target.mapping if type(target) is DictView else target)):
            labels[self.surface(target)] = None
            if watched is not None and note.cohort is not None:
                watched[note.cohort.place] = note.cohort.place.version
        size = count = 0
        for part in parts:
            count += 1
            kind = type(part)
            if kind is str:
                size += len(part) if part.isascii() else 6 * len(part)  # Room for escapes.
            elif kind is int:
                size += part.bit_length() >> 1
            elif kind is float or kind is bool or part is None:
                size += 24
            elif kind in ATOMS or (inside := contents(part)) is None:
                size += leaf_size(part)
            elif part is not target and id(part) not in path:
                path.add(id(target))
                size += self._measure(part, inside, labels, watched, path)
                path.remove(id(target))
                self.memory.admit(size)
        self.meter.fuel -= 8 + (count >> 1)
        if self.meter.fuel < 0:
            self.meter.check()
        if (size := size + 4 * count) > LARGE:
            self.memory.admit(size)
        return size
