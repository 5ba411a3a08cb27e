"""The one rule for the library: a result, and whatever a call changes, carries all that the call could read.

A library function works on plain objects and knows nothing of labels, so a `NativeCall` stands between it and the plan:

1. Before the call, it joins the labels of the arguments, as deep as the entry's row says that it reads.
2. The function may run plan code, through a callback or by advancing an iterator. That code runs in a branch on all
   that has been read so far, and is handed values with that label. What it gives back joins the label in turn, and so
   does any change that it made to the arguments.
3. An object that the function changes has the label throughout. Afterwards it also goes to the result, and to all that
   the call could have written.

INVARIANT latched: an exception from plan code always comes out of the call, whatever the function does with it.
Pydantic, for one, turns even a denial into a validation error, which a plan could catch.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from sys import getsizeof
from typing import Any

from bactrian.interpreter.analysis.places import Place, Site
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.entry import Entry, Reads, Result, Shares
from bactrian.interpreter.memory import LARGE, MUTABLE, footprint
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.iteration import advance, new_iterator, observe
from bactrian.interpreter.objects import PlanIterator, Walk, is_catchable
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.opaque import Callee

Keywords = Mapping[str, Operand]
Caller = Callable[[Monitor, Site, Operand, Sequence[Operand], Keywords], Operand]
NO_KEYWORDS: Keywords = {}

_END = object()


def native_call(
    m: Monitor,
    site: Site,
    entry: Entry,
    arguments: Sequence[Operand],
    keywords: Keywords = NO_KEYWORDS,
    spread: Label = CLEAN,
    caller: Caller | None = None,
) -> Value:
    """`spread` is what decided which arguments there are, and `caller` calls the functions among them."""
    if not keywords and (simple := fast_paths.simple_arguments(m, entry, arguments, spread)):
        plain, label = simple
        m.guard(label)
        result = _run(m, entry, plain, {})
    else:
        call = NativeCall(m, site, spread)
        result, label = call.run(entry, arguments, keywords, caller), call.label
    if type(result) is str:
        m.memory.hold(result, 64 + len(result) if result.isascii() else getsizeof(result))
    elif type(result) not in fast_paths.SMALL:
        m.memory.hold_whole(result)
        m.heap.born_whole(result, site.made, site.inner)
    if site.effects:
        # With no other code to run, only the first argument changes, and the rest have no say in which object that is.
        alone = entry.mutates and arguments and not (entry.calls or site.runs)
        m.taint(site.effects, join(spread, arguments[0][1]) if alone else label)
    m.meter.spend(8)
    return result, label


def _run(m: Monitor, entry: Entry, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    if entry.cost:
        try:
            size = entry.cost(*positional, **named)
        except Exception:
            size = 0  # The function itself reports the misuse, in CPython's words.
        m.memory.reserve(size)
    return entry.run(*positional, **named)


class NativeCall:
    """One call of a library function. For a lazy one, it lasts as long as the iterator."""

    def __init__(self, m: Monitor, site: Site, label: Label) -> None:
        self.m = m
        self.site = site
        self.label = label
        self._size = 0
        self._changeable: list[object] = []
        self._versions: dict[Place, int] = {}
        self._receiver: object = None
        """The object that the function changes."""
        self._escaped: BaseException | None = None

    def run(self, entry: Entry, arguments: Sequence[Operand], keywords: Keywords, caller: Caller | None) -> Any:
        m = self.m
        positional = [self._prepare(entry, index, value, caller) for index, value in enumerate(arguments)]
        named = {name: self._prepare(entry, name, value, caller) for name, value in keywords.items()}
        if entry.mutates and positional and isinstance(positional[0], MUTABLE):
            self._receiver, before = positional[0], footprint(positional[0])
            self._mark_receiver()
            result = self._step(lambda: _run(m, entry, positional, named))
            m.meter.spend(max(0, footprint(self._receiver) - before) >> 3)
            return result
        result = self._step(lambda: _run(m, entry, positional, named))
        if entry.result is Result.LAZY and not isinstance(result, PlanIterator):
            return self._lazy(result, entry.name.rpartition(".")[2], self.site.made)
        return result

    def _saw(self, label: Label) -> None:
        self.label = join(self.label, label)

    def _mark_receiver(self) -> None:
        """Whenever the function gets control: it may move any item, and plan code may look before it has ended."""
        if self._receiver is not None:
            self._saw(self.m.heap.surface(self._receiver))
            note = self.m.writable(self.site, self._receiver)
            note.mark(self.label)
            note.slots.clear()

    def _prepare(self, entry: Entry, position: int | str, value: Operand, caller: Caller | None) -> Any:
        target, label = value
        self._saw(label)
        if position in entry.calls and caller and isinstance(target, Callee | type):
            return self._callback(caller, target)
        if type(target) is range and entry.result is Result.LAZY and entry.shares is not Shares.ARGUMENT:
            return self._counted(target)
        if position != 0 or entry.reads is Reads.ALL:
            self._read(target)
        elif entry.reads is not Reads.TYPE:
            self._saw(self.m.heap.outline(target) if entry.reads is Reads.OUTLINE else self.m.heap.surface(target))
        return target

    def _counted(self, numbers: range) -> Iterator[int]:
        for number in numbers:
            self.m.meter.spend(4)
            yield number

    def _read(self, target: Any) -> None:
        versions: dict[Place, int] = {}
        label, size = self.m.heap.measure(target, versions)
        self._saw(label)
        self._size += size
        self.m.memory.admit(self._size)
        if versions:
            self._changeable.append(target)
            self._versions = versions | self._versions

    def _catch_up(self) -> None:
        """Plan code has run, and may have changed something that the function was given earlier."""
        if any(place.version != version for place, version in self._versions.items()):
            changeable, self._changeable, self._versions, self._size = self._changeable, [], {}, 0
            for target in changeable:
                self._read(target)
        self._mark_receiver()
        self.m.guard(self.label)

    def _step(self, work: Callable[[], Any]) -> Any:
        m = self.m
        m.guard(self.label)
        m.meter.spend(30)
        outer, m.running_call = m.running_call, self
        try:
            result = work()
        except Exception:
            if self._escaped and not is_catchable(self._escaped):  # INVARIANT latched
                raise self._escaped from None
            raise
        finally:
            m.running_call = outer
        self._require_no_escape()
        if self._size > 8 * LARGE:
            m.meter.check()
        return result

    def _require_no_escape(self) -> None:
        """The function is going on after an exception from plan code. Nothing has labelled what decided that."""
        if self._escaped:
            if is_catchable(self._escaped):
                self._escaped = Untracked("a library function hid an exception that the plan raised")
            raise self._escaped

    def _receive(self, produce: Callable[[], Operand | None]) -> Any:
        """Run plan code for the library function."""
        self._require_no_escape()
        try:
            outer = self.m.enter(self.label)
            item = produce()
            self.m.context = outer
            if item is not None:
                self._saw(item[1])
                if type(item[0]) not in fast_paths.SMALL:
                    self._read(item[0])
            self._catch_up()
        except BaseException as error:
            self._escaped = error
            raise
        return _END if item is None else item[0]

    def _callback(self, caller: Caller, function: object) -> Callable[..., Any]:
        def call(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Operand:
            named = {name: self._hand_out(argument) for name, argument in keywords.items()}
            return caller(self.m, self.site, (function, CLEAN), list(map(self._hand_out, arguments)), named)

        return lambda *arguments, **keywords: self._receive(lambda: call(arguments, keywords))

    def _hand_out(self, target: Any) -> Value:
        if type(target) not in ATOMS:
            self.m.heap.born_whole(target, self.site.inner, self.site.inner)
        self.m.memory.hold_whole(target)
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
                self._size, self._escaped = 0, None
                # Iterators that share a source must each know what made the others advance.
                self._saw(self.m.heap.outline(iterator))
                self._catch_up()
                item = self._step(lambda: next(items, _END))
                observe(self.m, walk, self.label)
                if item is _END:
                    return
                yield self._hand_out(item)

        walk.items = steps()
        iterator: PlanIterator = new_iterator(self.m, place, name, walk)[0]
        return iterator
