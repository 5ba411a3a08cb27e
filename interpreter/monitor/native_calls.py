"""The one rule for the library: a result, and whatever a call changes, carries all that the call could read.

A library function works on plain objects and knows nothing of labels. Its row in the library's tables says how deep it
reads its first argument, whether it changes that argument, and which arguments it may call. From that row alone:

1. Before the call, the labels of the arguments are joined, as deep as they are read. `len(rows)` reads only how many
   rows there are, and `str(rows)` reads every label inside them.
2. An object that the function changes takes that label before the function starts, since it may fail halfway.
3. Afterwards the label goes to the result, and to every object that the call could have changed in another run.

That is all, unless the function runs code of the plan's, through a callback or by advancing an iterator. Then a
`NativeCall` stands between the two. The plan's code runs in a branch on all that the function has read so far, and is
handed values with that label. What it gives back joins the label in turn, and so does any change that it has made to
the function's arguments.

INVARIANT latched: an exception from plan code always comes out of the call, whatever the function does with it.
Pydantic, for one, turns even a denial into a validation error, which a plan could catch.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from bactrian.interpreter.analysis.places import Place, Site
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.entry import Entry, Reads, Result, Shares
from bactrian.interpreter.memory import FIXED_SIZE, LARGE, MUTABLE, TIMED, WORD
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.iteration import advance, new_iterator, observe
from bactrian.interpreter.objects import END, PlanIterator, Walk, is_catchable
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.opaque import Callee

Keywords = Mapping[str, Operand]
Caller = Callable[[Monitor, Site, Operand, Sequence[Operand], Keywords], Operand]
NO_KEYWORDS: Keywords = {}

_CALLABLE = (Callee, type)
_LAZY, _ALL = Result.LAZY, Reads.ALL  # Looking up the member of an enum is slow.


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
    plain: list[Any] = []
    label, size, costs = spread, 0, False
    runs_plan_code = entry.result is _LAZY or not fast_paths.ENABLED
    for target, own in [*arguments, *keywords.values()] if keywords else arguments:
        kind = type(target)
        if (kind is str and len(target) < LARGE) or kind in FIXED_SIZE:
            pass
        elif kind is int and -WORD < target < WORD:
            costs = entry.cost is not None or costs
        elif runs_plan_code := runs_plan_code or bool(site.runs or (entry.calls and isinstance(target, _CALLABLE))):
            break
        else:
            inside, more = _look(m, target, _ALL if plain or not arguments else entry.reads)
            own, size, costs = own if inside is CLEAN else join(own, inside), size + more, True
        plain.append(target)
        if own is not label and own is not CLEAN:
            label = own if label is CLEAN else join(label, own)
    if runs_plan_code:
        call = NativeCall(m, site, spread)
        result, label = call.run(entry, arguments, keywords, caller), call.label
    elif not (costs or keywords or m.guards):
        result = entry.run(*plain)
    else:
        named = {name: plain.pop(len(arguments)) for name in keywords} if keywords else NO_KEYWORDS
        if entry.mutates and arguments and isinstance(plain[0], MUTABLE):
            label = _mark_receiver(m, site, plain[0], label)
        if m.guards:
            m.guard(label)
        if size > TIMED:
            m.memory.admit(size)
            m.meter.check_soon()
        result = m.memory.run(entry, plain, named)
    if type(result) is not bool or size:
        take_result(m, site, result)
    if site.effects:
        # With no other code to run, only the first argument changes, and the rest have no say in which object that is.
        alone = entry.mutates and arguments and not (entry.calls or site.runs)
        m.taint(site.effects, join(spread, arguments[0][1]) if alone else label)
    return result, label


def take_result(m: Monitor, site: Site, result: object) -> None:
    """Count it against the limits, and enrol what is new in it."""
    if type(result) not in ATOMS:
        m.memory.hold_whole(result)
        if site.made.written or site.inner.written:
            m.heap.born_whole(result, site.made, site.inner)
    elif type(result) not in FIXED_SIZE:
        m.memory.hold(result, result.__sizeof__())
    m.meter.fuel -= 8
    if m.meter.fuel < 0:
        m.meter.check()


def _look(m: Monitor, target: object, reads: Reads, watched: dict[Place, int] | None = None) -> tuple[Label, int]:
    """The labels inside an argument, as deep as it is read; and the size of what is read."""
    if reads is _ALL:
        return m.heap.measure(target, watched)
    if reads is Reads.TYPE:
        return CLEAN, 0
    return m.heap.outline(target) if reads is Reads.OUTLINE else m.heap.surface(target), 0


def _mark_receiver(m: Monitor, site: Site, receiver: object, label: Label) -> Label:
    """Whenever the function gets control: it may move any item, and plan code may look before it has ended."""
    note = m.writable(site, receiver)
    label = join(label, m.heap.surface(receiver))
    if label is not note.shape:
        note.mark(label)
    note.slots.clear()
    return label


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
        positional, named = [], {}
        for index, value in enumerate(arguments):
            positional.append(self._prepare(entry, index, value, caller))
        for name, value in keywords.items():
            named[name] = self._prepare(entry, name, value, caller)
        if entry.mutates and positional and isinstance(positional[0], MUTABLE):
            self._receiver, self.label = positional[0], _mark_receiver(m, self.site, positional[0], self.label)
        result = self._step(partial(m.memory.run, entry, positional, named))
        if entry.result is _LAZY and not isinstance(result, PlanIterator):
            return self._lazy(result, entry.name.rpartition(".")[2], self.site.made)
        return result

    def _saw(self, label: Label) -> None:
        self.label = join(self.label, label)

    def _prepare(self, entry: Entry, position: int | str, value: Operand, caller: Caller | None) -> Any:
        target, label = value
        if label is not CLEAN:
            self._saw(label)
        if type(target) is PlanIterator and target.place in self.site.advances:
            return target
        if position in entry.calls and caller and isinstance(target, _CALLABLE):
            return self._callback(caller, target)
        if type(target) is range and entry.result is Result.LAZY and entry.shares is not Shares.ARGUMENT:
            return self.m.meter.each(target, 4)
        self._read(target, entry.reads if position == 0 else Reads.ALL)
        return target

    def _read(self, target: Any, reads: Reads = Reads.ALL) -> None:
        versions: dict[Place, int] = {}
        label, size = _look(self.m, target, reads, versions)
        self._saw(label)
        self._size += size
        self.m.memory.admit(self._size)
        if versions:
            self._changeable.append(target)
            self._versions = versions | self._versions

    def _catch_up(self) -> None:
        """Plan code has run, and may have changed something that the function was given earlier."""
        if self._versions and any(place.version != version for place, version in self._versions.items()):
            changeable, self._changeable, self._versions, self._size = self._changeable, [], {}, 0
            for target in changeable:
                self._read(target)
        if self._receiver is not None:
            self.label = _mark_receiver(self.m, self.site, self._receiver, self.label)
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
        if self._escaped:
            self._require_no_escape()
        if self._size > TIMED:
            m.meter.check()
        return result

    def _require_no_escape(self) -> None:
        """The function is going on after an exception from plan code. Nothing has labelled what decided that."""
        if self._escaped:
            if is_catchable(self._escaped):
                self._escaped = Untracked("a library function hid an exception that the plan raised")
            raise self._escaped

    def receive(self, source: PlanIterator | Callable[[], Operand]) -> Any:
        """Run plan code for the library function: a callback, or one step of an iterator, which ends with `END`."""
        m = self.m
        item: Operand | None
        if self._escaped:
            self._require_no_escape()
        running, m.running_call = m.running_call, None
        try:
            if type(source) is PlanIterator:
                item, self.label = advance(m, self.site, source, self.label)
            else:
                outer, item = m.enter(self.label), source()  # type: ignore[operator]
                m.context = outer
            target, own = item or (END, CLEAN)
            if own is not self.label:
                self._saw(own)
            if type(target) is str and len(target) < LARGE:
                self._size += 4 + len(target) if target.isascii() else 6 * len(target)
            elif item and type(target) not in FIXED_SIZE and not (type(target) is int and -WORD < target < WORD):
                self._read(target)
            if self._versions or self._receiver is not None or m.guards:
                self._catch_up()
        except BaseException as error:
            self._escaped = error
            raise
        finally:
            m.running_call = running
        return target

    def _callback(self, caller: Caller, function: object) -> Callable[..., Any]:
        def call(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Operand:
            named = {name: self._hand_out(argument) for name, argument in keywords.items()}
            return caller(self.m, self.site, (function, CLEAN), list(map(self._hand_out, arguments)), named)

        return lambda *arguments, **keywords: self.receive(lambda: call(arguments, keywords))

    def _hand_out(self, target: Any) -> Value:
        if type(target) not in ATOMS:
            self.m.heap.born_whole(target, self.site.inner, self.site.inner)
        self.m.memory.hold_whole(target)
        return target, self.label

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
                item = self._step(lambda: next(items, END))
                observe(self.m, walk, self.label)
                if item is END:
                    return
                yield self._hand_out(item)

        walk.items = steps()
        iterator: PlanIterator = new_iterator(self.m, place, name, walk)[0]
        return iterator
