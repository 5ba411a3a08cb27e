"""Going through iterables, and suspending generators, with labels.

Whoever consumes a walk is inside a branch on `walk.label`, and ends it by tainting its site's effects.
"""

from collections.abc import Callable, Iterator, Sequence, Sized
from itertools import repeat
from typing import Any

from bactrian.interpreter.analysis.places import Place, Site
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.objects import PlanIterator, Raised, Walk
from bactrian.interpreter.values.mappings import DictView
from bactrian.interpreter.values.records import Model


def iterate(m: Machine, site: Site, iterable: Value) -> Walk:
    target, reference = iterable
    walk = Walk(reference)
    m.guard(reference)
    if isinstance(target, PlanIterator):
        walk.items = _follow(m, site, walk, target)
    elif id(target.mapping if type(target) is DictView else target) in m.heap.notes:
        walk.items = _read(m, walk, target, iter(target))
    else:
        walk.items, walk.uniform = zip(target, repeat(reference)), target
    return walk


def observe(m: Machine, walk: Walk, label: Label) -> Label:
    """Note that `label` decides whether the walk goes on."""
    walk.label = join(walk.label, label)
    m.guard(walk.label)
    return walk.label


def _read(m: Machine, walk: Walk, container: Any, items: Iterator[Any]) -> Iterator[Value]:
    """Labels are looked up at each step, because the container may change on the way."""
    heap, index = m.heap, 0
    kind = container.kind if type(container) is DictView else "items" if isinstance(container, Model) else None
    owner = container.mapping if type(container) is DictView else container
    indexed = isinstance(owner, list | tuple)
    if kind == "values":
        items = iter(owner.items())
    label = observe(m, walk, heap.outline(owner))
    for item in items:
        if kind == "values":
            yield item[1], join(label, heap.slot(owner, item[0]))
        elif kind == "items":
            yield pack(m, [(item[0], CLEAN), (item[1], heap.slot(owner, item[0]))], label)
        else:
            yield item, join(label, heap.slot(owner, index)) if indexed else label
        index += 1  # noqa: SIM113
        label = observe(m, walk, heap.outline(owner))


def _follow(m: Machine, site: Site, walk: Walk, iterator: PlanIterator) -> Iterator[Value]:
    while True:
        item, walk.label = advance(m, site, iterator, walk.label)
        if item is None:
            return
        yield item


def advance(m: Machine, site: Site, iterator: PlanIterator, reference: Label) -> tuple[Value | None, Label]:
    """The next item, or None at the end, and what decided which."""
    m.meter.spend(12)
    note = m.heap.writable(site, iterator)
    label = join(reference, m.heap.outline(iterator))
    outer = m.enter(label)
    if iterator.running:
        raise ValueError("generator already executing")
    iterator.running = True
    try:
        item = next(iterator.walk.items, None)
    finally:
        iterator.running = False
    m.context = outer
    label = note.shape = join(label, iterator.walk.label)
    m.guard(label)
    return None if item is None else (item[0], join(item[1], label)), label


def each(m: Machine, site: Site, walk: Walk) -> Iterator[Value]:
    """The items, for a consumer that takes them all. Until the end, the context includes the walk's label."""
    outer = m.context
    for item in walk.items:
        m.context = join(outer, walk.label)
        m.meter.spend(12)
        yield item
    m.context = outer
    m.taint(site.effects, walk.label)


def collect(m: Machine, site: Site, iterable: Value) -> tuple[list[Any], Sequence[Label], Label]:
    """All the items, their labels (none if they add nothing), and the label of how many there are."""
    walk = iterate(m, site, iterable)
    if isinstance(walk.uniform, Sized):
        count = len(walk.uniform)
        m.heap.reserve(8 * count)
        m.meter.spend(count * (1 if isinstance(walk.uniform, list | tuple) else 8))
        m.taint(site.effects, walk.label)
        return list(iterable[0]), (), walk.label
    items = list(each(m, site, walk))
    return [item[0] for item in items], [item[1] for item in items], walk.label


def drain(m: Machine, site: Site, iterable: Value) -> tuple[list[Value], Label]:
    """All the items as values, and the label of how many there are."""
    walk = iterate(m, site, iterable)
    return list(each(m, site, walk)), walk.label


def pack(m: Machine, items: Sequence[Value], label: Label) -> Value:
    """A tuple whose items keep their own labels."""
    targets, labels = zip(*items, strict=True) if items else ((), ())
    m.heap.fill_items(targets, labels, label)
    return targets, label


def new_iterator(m: Machine, place: Place, name: str, walk: Walk) -> PlanIterator:
    iterator = PlanIterator(name, walk, m.pull)
    m.meter.fuel -= 100
    m.heap.born(iterator, place)
    return iterator


def suspended(m: Machine, walk: Walk, resume: Callable[[], Value | None]) -> Iterator[Value]:
    """Run a generator's code in steps, each time putting back the control state in which it stopped."""
    context = pending = risk = CLEAN
    guards = 0
    while True:
        outer = m.context, m.pending, m.risk, m.guards, m.inherited
        m.inherited = m.full_context()
        m.context, m.pending, m.risk = context, pending, risk
        m.guards += guards
        try:
            item = resume()
        except Raised as raised:
            if isinstance(raised.error, StopIteration):
                raise RuntimeError("generator raised StopIteration") from None
            raise
        finally:
            context, pending, risk, guards = m.context, m.pending, m.risk, m.guards - outer[3]
            m.context, m.pending, m.risk, m.guards, m.inherited = outer
            observe(m, walk, join(context, risk))
        if item is None:
            return
        yield item
