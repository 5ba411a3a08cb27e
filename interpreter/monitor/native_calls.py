"""The one rule for the library: a result, and whatever a call changes, carries all that the call could read.

A library function works on plain objects, so this module stands between it and the plan. It joins the labels of
everything handed over, at the start or later by a callback or an iterator, and runs that plan code inside a
branch on what has been read so far.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from sys import getsizeof
from typing import Any

from bactrian.interpreter.analysis.places import Place, Site
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.entry import Entry, Method, Result
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.heap_labels import LARGE, MUTABLE
from bactrian.interpreter.monitor.iteration import advance, new_iterator, observe
from bactrian.interpreter.objects import Function, PlanIterator, Walk
from bactrian.interpreter.values.sets import AnySet
from bactrian.interpreter.values.to_host import ATOMS

CALLABLES = (Function, Entry, Method, ToolRef, type)
NO_KEYWORDS: Mapping[str, Value] = {}
Caller = Callable[[Machine, Site, Value, Sequence[Value], Mapping[str, Value]], Value]

_SMALL = frozenset({bool, float, type(None)})
_END = object()


def run_entry(
    m: Machine,
    site: Site,
    entry: Entry,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value] = NO_KEYWORDS,
    spread: Label = CLEAN,
    caller: Caller | None = None,
) -> Value:
    label = spread
    plain = None if keywords or entry.result is Result.LAZY else _small_atoms(arguments)
    if plain is None:
        result, label = Crossing(m, site, label).run(entry, arguments, keywords, caller)
    else:
        for _, given in arguments:
            if given is not label:
                label = join(label, given)
        if m.guards:
            m.guard(label)
        if entry.cost:
            _reserve(m, entry.cost, plain, {})
        result = entry.run(*plain)
    if type(result) is str:
        m.heap.hold(result, 64 + len(result) if result.isascii() else getsizeof(result))
    elif type(result) not in _SMALL:
        m.heap.hold_whole(result)
        m.heap.born_whole(result, site.made, site.inner)
    if site.effects:
        # With no other code to run, only the first argument changes, and the rest have no say in which object that is.
        alone = entry.mutates and arguments and not (entry.calls or site.runs)
        m.taint(site.effects, join(spread, arguments[0][1]) if alone else label)
    m.meter.spend(8)
    return result, label


def _small_atoms(arguments: Sequence[Value]) -> list[Any] | None:
    """The plain arguments, if they hold no labels inside and are quick to work on."""
    plain = []
    for target, _ in arguments:
        kind = type(target)
        if not ((kind is str and len(target) < LARGE) or (kind is int and target.bit_length() < 64) or kind in _SMALL):
            return None
        plain.append(target)
    return plain


def _footprint(container: object) -> int:
    return getsizeof(container.members if isinstance(container, AnySet) else container)


def _reserve(m: Machine, cost: Callable[..., int], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    try:
        size = cost(*arguments, **keywords)
    except Exception:
        return  # The function itself reports the misuse, in CPython's words.
    m.heap.reserve(size)


class Crossing:
    """One call of a library function. For a lazy one, it lasts as long as the iterator."""

    def __init__(self, m: Machine, site: Site, label: Label) -> None:
        self.m = m
        self.site = site
        self.label = label
        self._size = 0
        self._changeable: list[object] = []
        self._versions: dict[Place, int] = {}
        self._plan_raised = False

    def run(
        self, entry: Entry, arguments: Sequence[Value], keywords: Mapping[str, Value], caller: Caller | None
    ) -> Value:
        heap = self.m.heap
        positional = [self._prepare(entry, index, value, caller) for index, value in enumerate(arguments)]
        named = {name: self._prepare(entry, name, value, caller) for name, value in keywords.items()}
        note = None
        if entry.mutates and positional and isinstance(positional[0], MUTABLE):
            note = heap.writable(self.site, positional[0])
            note.collapse(self.label)
            before = _footprint(note.target)

        def work() -> Any:
            if entry.cost:
                _reserve(self.m, entry.cost, positional, named)
            return entry.run(*positional, **named)

        result = self._step(work)
        if note is not None:
            note.collapse(self.label)
            self.m.meter.spend(max(0, _footprint(note.target) - before) >> 3)
        if entry.result is Result.LAZY and not isinstance(result, PlanIterator):
            result = self._lazy(result, entry.name.rpartition(".")[2], self.site.made)
        return result, self.label

    def _prepare(self, entry: Entry, position: int | str, value: Value, caller: Caller | None) -> Any:
        m, (target, label) = self.m, value
        self.label = join(self.label, label)
        if position in entry.calls and caller and isinstance(target, CALLABLES):
            return self._callback(caller, target)
        if entry.result is Result.LAZY and type(target) is range and entry.name != "itertools.repeat":
            return self._counted(target)
        if position == 0 and entry.moves_only:
            note = m.heap.notes.get(id(target))
            self.label = join(self.label, m.heap.outline(target))
            for slot in () if note is None else set(note.slots.values()):
                self.label = join(self.label, slot)
            return target
        return self._read(target)

    def _counted(self, numbers: range) -> Iterator[int]:
        for number in numbers:
            self.m.meter.spend(4)
            yield number

    def _read(self, target: Any) -> Any:
        versions: dict[Place, int] = {}
        label, size = self.m.heap.measure(target, versions)
        self.label = join(self.label, label)
        self._size += size
        self.m.heap.admit(self._size)
        if versions:
            self._changeable.append(target)
            self._versions = versions | self._versions
        return target

    def _catch_up(self) -> None:
        """Plan code has run, and may have changed something that the function was given earlier."""
        if any(place.version != version for place, version in self._versions.items()):
            changeable, self._changeable, self._versions, self._size = self._changeable, [], {}, 0
            for target in changeable:
                self._read(target)
        self.m.guard(self.label)

    def _step(self, work: Callable[[], Any]) -> Any:
        m = self.m
        m.guard(self.label)
        m.meter.spend(30)
        outer, m.library_call = m.library_call, self
        self._plan_raised = False
        try:
            result = work()
        finally:
            m.library_call = outer
        if self._plan_raised:
            # With no `try` active, nothing has labelled what decided that exception.
            raise Untracked("a library function hid an exception that the plan raised")
        if self._size > 8 * LARGE:
            m.meter.check()
        return result

    def _receive(self, produce: Callable[[], Value | None]) -> Any:
        """Run plan code for the library function."""
        outer = self.m.enter(self.label)
        try:
            item = produce()
        except Exception:
            self._plan_raised = True
            raise
        self.m.context = outer
        if item is not None:
            self.label = join(self.label, item[1])
            if type(item[0]) not in _SMALL:
                self._read(item[0])
        self._catch_up()
        return _END if item is None else item[0]

    def _callback(self, caller: Caller, function: object) -> Callable[..., Any]:
        def callback(*arguments: Any, **keywords: Any) -> Any:
            values = [self._hand_out(argument) for argument in arguments]
            named = {name: self._hand_out(argument) for name, argument in keywords.items()}
            return self._receive(lambda: caller(self.m, self.site, (function, CLEAN), values, named))

        return callback

    def _hand_out(self, target: Any) -> Value:
        if type(target) not in ATOMS:
            self.m.heap.born_whole(target, self.site.inner, self.site.inner)
        self.m.heap.hold_whole(target)
        return target, self.label

    def pull(self, iterator: PlanIterator) -> Any:
        def produce() -> Value | None:
            item, self.label = advance(self.m, self.site, iterator, self.label)
            return item

        item = self._receive(produce)
        if item is _END:
            raise StopIteration
        return item

    def nest(self, items: Iterable[Any], name: str) -> PlanIterator:
        return self._lazy(items, name, self.site.inner)

    def _lazy(self, source: Iterable[Any], name: str, place: Place) -> PlanIterator:
        walk, items = Walk(self.label), iter(source)

        def steps() -> Iterator[Value]:
            while True:
                self._size = 0
                # Iterators that share a source must each know what made the others advance.
                self.label = join(self.label, self.m.heap.outline(iterator))
                self._catch_up()
                item = self._step(lambda: next(items, _END))
                observe(self.m, walk, self.label)
                if item is _END:
                    return
                yield self._hand_out(item)

        walk.items = steps()
        iterator = new_iterator(self.m, place, name, walk)
        return iterator
