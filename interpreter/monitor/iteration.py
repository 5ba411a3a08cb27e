"""Going through iterables, and suspending generators.

A walk is one pass over an iterable. It gives each item with its label, and has a label of its own, which says what has
decided so far that there is another item. That label can grow on the way, because the list may change under the loop,
or a generator's filter may look at a secret. Whoever runs code for each item does so in a branch on the walk's label.

An iterator has a position, which is state like any other: after `if secret: next(items)`, the next item tells the
secret. So advancing one is a write to it, and a branch that could have advanced it marks it. Advancing may also run
plan code, so each step is a branch of its own, on all that decided the steps before. The exception is an iterator that
no variable or object can hold, as in `sum(x for x in xs)`. Its one consumer already knows all that has moved it.

A generator stops in the middle of its own branches and `try` blocks. `suspended` keeps that state apart from the
consumer's, and adds it to the walk's label at each stop, since those branches decided what came out.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any

from bactrian.interpreter.analysis.places import Place, Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.objects import NOTHING, PlanIterator, Raised, Walk
from bactrian.interpreter.values.mappings import DictView
from bactrian.interpreter.values.records import Model


def iterate(m: Monitor, site: Site, iterable: Operand) -> Walk:
    target, reference = iterable
    walk = Walk(reference)
    if m.guards and reference is not CLEAN:
        m.guard(reference)
    if site.runs:  # In another run it may be an iterator.
        m.taint(site.effects, reference)
    if isinstance(target, PlanIterator):
        walk.items, walk.is_metered = _follow(m, site, walk, target), True
    elif id(target.mapping if type(target) is DictView else target) in m.heap.notes:
        walk.items = _read(m, walk, target, iter(target))
    else:
        walk.items, walk.uniform = zip(target, repeat(reference)), target
    return walk


def observe(m: Monitor, walk: Walk, label: Label) -> Label:
    """Data with this label decides whether the walk goes on."""
    if label is not walk.label:
        walk.label = join(walk.label, label)
    if m.guards:
        m.guard(walk.label)
    return walk.label


def _read(m: Monitor, walk: Walk, container: Any, items: Iterator[Any]) -> Iterator[Value]:
    """Labels are looked up at each step, because the container may change on the way."""
    heap, index = m.heap, -1
    kind = container.kind if type(container) is DictView else "items" if isinstance(container, Model) else None
    owner = container.mapping if type(container) is DictView else container
    indexed = isinstance(owner, (list, tuple))
    if kind == "values":
        items = iter(owner.items())
    note, version, label, is_even = heap.notes[id(owner)], -1, CLEAN, False
    while True:
        # Any change to the container, or to a label in it, is counted in its place.
        if not note.cohort or note.cohort.place.version != version or m.guards or heap.unfilled:
            label = observe(m, walk, heap.outline(owner))
            version = note.cohort.place.version if note.cohort and not heap.unfilled else -1
            is_even = not (note.slots or (note.cohort and note.cohort.slots))
        if (item := next(items, NOTHING)) is NOTHING:
            return
        if kind == "items":
            yield pack(m, [(item[0], CLEAN), (item[1], heap.slot(owner, item[0]))], label)
        elif kind == "values" or indexed:
            key, item = item if kind else (index := index + 1, item)
            yield item, label if is_even else join(label, heap.slot(owner, key))
        else:
            yield item, label


def _follow(m: Monitor, site: Site, walk: Walk, iterator: PlanIterator) -> Iterator[Value]:
    while True:
        item, walk.label = advance(m, site, iterator, walk.label)
        if item is None:
            return
        yield item


def advance(m: Monitor, site: Site, iterator: PlanIterator, reference: Label) -> tuple[Value | None, Label]:
    """The next item, or None at the end, and what decided which."""
    meter, walk, outer, label = m.meter, iterator.walk, m.context, reference
    meter.fuel -= 12
    if meter.fuel < 0:
        meter.check()
    if iterator.place not in site.advances:  # If it is, nothing else can have advanced it, or ever will.
        m.writable(site, iterator)
        label = join(label, m.heap.outline(iterator))
    if label is not CLEAN and (label is not outer or m.guards):
        m.enter(label)
    if iterator.running:
        raise ValueError("generator already executing")
    iterator.running = True
    try:
        item = next(walk.items, None)
    finally:
        iterator.running = False
    m.context = outer
    if walk.label is not label and walk.label is not CLEAN:
        label = join(label, walk.label)
    if site.effects:
        m.taint(site.effects, label)
    if item is None or (type(item) is tuple and item[1] is label):
        return item, label
    target, own = item
    return (target, label if own is CLEAN else join(own, label)), label


def metered(m: Monitor, walk: Walk) -> Iterator[Operand]:
    return walk.items if walk.is_metered else m.meter.each(walk.items, 12)


def drain(m: Monitor, site: Site, iterable: Operand) -> tuple[list[Operand], Label]:
    """All the items, and the label of how many there are."""
    walk = iterate(m, site, iterable)
    return list(metered(m, walk)), walk.label


def collect(m: Monitor, site: Site, iterable: Operand) -> tuple[list[Any], Sequence[Label], Label]:
    """As `drain`, but with the items apart from their labels, which are left out if they add nothing."""
    walk = iterate(m, site, iterable)
    if walk.uniform is not None and hasattr(walk.uniform, "__len__"):
        count = len(walk.uniform)
        m.memory.reserve(8 * count)
        m.meter.spend(count * (1 if isinstance(walk.uniform, (list, tuple)) else 8))
        return list(iterable[0]), (), walk.label
    items = list(metered(m, walk))
    return [item[0] for item in items], [item[1] for item in items], walk.label


def pack(m: Monitor, items: Sequence[Operand], label: Label) -> Value:
    """A tuple whose items keep their own labels."""
    targets, slots = list[Any](), []
    for target, own in items:
        if own is not label and own is not CLEAN and join(label, own) is not label:
            slots.append((len(targets), own))
        targets.append(target)
    packed = tuple(targets)
    if slots:
        m.heap.fill(packed, slots)
    return packed, label


def new_iterator(m: Monitor, place: Place, name: str, walk: Walk) -> Value:
    iterator = PlanIterator(name, walk, place, m)
    m.meter.fuel -= 100
    if place.written:
        m.heap.born(iterator, place)
    return iterator, CLEAN


def generated(items: Iterator[Operand]) -> Iterator[Operand]:
    """The items of a generator, which a `StopIteration` from its code does not end quietly."""
    try:
        yield from items
    except Raised as raised:
        if isinstance(raised.error, StopIteration):
            raise RuntimeError("generator raised StopIteration") from None
        raise


def suspended(m: Monitor, walk: Walk, resume: Callable[[], Operand | None]) -> Iterator[Operand]:
    """Run a generator's code in steps, each time putting back the control state in which it stopped."""
    context = pending = risk = CLEAN
    guards = 0
    while True:
        outer = m.context, m.pending, m.risk, m.guards, m.inherited
        m.inherited = m.own_context()
        m.context, m.pending, m.risk = context, pending, risk
        m.guards += guards
        try:
            item = resume()
        finally:
            context, pending, risk, guards = m.context, m.pending, m.risk, m.guards - outer[3]
            m.context, m.pending, m.risk, m.guards, m.inherited = outer
            observe(m, walk, join(context, risk))
        if item is None:
            return
        yield item
