"""Building containers, and taking them apart.

`[a, b]` is clean even if `a` is secret, because its length tells nothing. The label of `a` goes to its slot, in the
note that `heap_labels.py` keeps for the list, and comes out again only for a read that reaches that slot. The reference
carries what decided the outline: the labels of a starred iterable's length, and of the keys of a dictionary or a set,
since two keys may turn out to be equal.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice, repeat
from typing import Any

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand, any_pending, awaited
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.iteration import drain, iterate, metered
from bactrian.interpreter.monitor.native_calls import NO_KEYWORDS, Keywords
from bactrian.interpreter.objects import Expression, Frame
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.interpreter.values.sets import PlanSet

Items = Callable[[Frame], tuple[list[Operand], Label]]
"""Gives some values, and the label of how many there are."""
Arguments = Callable[[Frame], tuple[list[Operand], Keywords, Label]]


def sequence(m: Monitor, site: Site, kind: type, items: Sequence[Any], labels: Sequence[Label], count: Label) -> Value:
    """A new list or tuple. `labels` are those of its items, and may be empty."""
    made = items if type(items) is kind else kind(items)
    m.memory.hold(made, 64 + 8 * len(made))
    if labels.count(CLEAN) < len(labels):
        m.heap.fill(made, enumerate(labels), count)
    if site.made.written:
        m.heap.born(made, site.made)
    return made, count


def item_labels(m: Monitor, target: Sequence[Any], indices: range | None = None) -> Sequence[Label]:
    """The labels of a sequence's slots, without its outline."""
    note = m.heap.notes.get(id(target))
    indices = range(len(target)) if indices is None else indices
    m.memory.reserve(16 * len(indices))
    m.meter.spend(len(indices) >> 2)
    if note is None or not note.slots:
        return [CLEAN] * len(indices)
    m.meter.spend(8 * len(indices))
    return [note.slots.get(index, CLEAN) for index in indices]


def build(m: Monitor, site: Site, kind: type, items: Sequence[Any], count: Label = CLEAN) -> Operand:
    """A list, tuple or set of these values, or a dictionary of these pairs of values."""
    if kind is dict or kind is set:
        m.guard(count)  # Even with no items, since a `try` may have begun at a `yield` after they were counted.
        keyed = {}
        for key, value in items if kind is dict else zip(items, items, strict=True):
            name, label = key
            if type(name) not in ATOMS:
                label = m.whole(key)
            if label is not CLEAN and label is not count:
                m.guard(count := join(count, label))
            keyed[name] = value
        return _set(m, site, keyed, count) if kind is set else dictionary(m, site, keyed, count)
    if m.backlog.jobs and any_pending(items):
        return m.backlog.add(m.deferred(site, lambda: awaited(build(m, site, kind, [*map(awaited, items)], count))))
    targets, labels = [], []
    for target, label in items:
        targets.append(target)
        labels.append(label)
    return sequence(m, site, kind, targets, labels, count)


def _set(m: Monitor, site: Site, members: Iterable[Any], count: Label) -> Value:
    made = PlanSet(members)
    m.memory.hold(made, 200 + 60 * len(made))
    m.heap.born(made, site.made)
    return made, count


def dictionary(m: Monitor, site: Site, values: dict[Any, Operand], outline: Label) -> Operand:
    """A new dictionary. `outline` covers the keys."""
    if m.backlog.jobs and any_pending(values.values()):
        return m.backlog.add(m.deferred(site, partial(_dictionary, m, site, values, outline)))
    return _dictionary(m, site, values, outline)


def _dictionary(m: Monitor, site: Site, values: dict[Any, Operand], outline: Label) -> Value:
    made, labels = {}, {}
    for key, value in values.items():
        made[key], labels[key] = value
    m.memory.hold(made, 200 + 40 * len(made))
    m.heap.fill(made, labels.items(), outline)
    m.heap.born(made, site.made)
    return made, outline


def entries(m: Monitor, mapping: Operand) -> tuple[dict[Any, Operand], Label]:
    """What `**mapping` gives, and the label of its keys, which whatever is made of them must carry."""
    target, reference = mapping
    m.guard(reference)
    if not isinstance(target, dict):
        raise TypeError(f"{type(target).__name__!r} object is not a mapping")
    m.meter.spend(16 * len(target))
    outline = join(reference, m.heap.outline(target))
    if id(target) not in m.heap.notes:
        return dict(zip(target, zip(target.values(), repeat(CLEAN)))), outline  # noqa: B905
    return {key: (item, m.heap.slot(target, key)) for key, item in target.items()}, outline


def items_of(m: Monitor, parts: Sequence[tuple[Expression, Site | None]]) -> Items:
    """Evaluates a list of expressions. Those with a site are starred."""

    def run(frame: Frame) -> tuple[list[Operand], Label]:
        items, count = [], CLEAN
        for evaluate, site in parts:
            value = evaluate(frame)
            if site is None:
                items.append(value)
            else:
                more, label = drain(m, site, value)
                items += more
                count = join(count, label)
        return items, count

    return run


def pairs_of(m: Monitor, parts: Sequence[tuple[Expression | None, Expression]]) -> Callable[[Frame], tuple[Any, Label]]:
    """The same for the keys and values of a dictionary. A value with no key follows `**`."""

    def run(frame: Frame) -> tuple[list[tuple[Operand, Operand]], Label]:
        pairs, count = [], CLEAN
        for key, value in parts:
            if key:
                pairs.append((key(frame), value(frame)))
            else:
                spread, outline = entries(m, value(frame))
                pairs += [((name, CLEAN), item) for name, item in spread.items()]
                count = join(count, outline)
        return pairs, count

    return run


def arguments_of(
    m: Monitor, parts: Sequence[tuple[Expression, Site | None]], named: Sequence[tuple[str | None, Expression]]
) -> Arguments:
    """The same for the arguments of a call."""
    positional = items_of(m, parts)
    if not (parts or named):
        return lambda frame: ([], NO_KEYWORDS, CLEAN)

    def run(frame: Frame) -> tuple[list[Operand], Keywords, Label]:
        arguments, spread = positional(frame)
        if not named:
            return arguments, NO_KEYWORDS, spread
        keywords: dict[str, Operand] = {}
        for name, evaluate in named:
            value = evaluate(frame)
            if name and name not in keywords and spread is CLEAN:
                keywords[name] = value
                continue
            given, outline = ({name: value}, CLEAN) if name else entries(m, value)
            m.guard(spread := join(spread, outline))  # A `try` may have begun at a `yield` since the last `**`.
            for key in given:
                if not isinstance(key, str):
                    raise TypeError("keywords must be strings")
                if key in keywords:
                    raise TypeError(f"got multiple values for keyword argument {key!r}")
            keywords |= given
        return arguments, keywords, spread

    return run


def unpack(m: Monitor, site: Site, value: Operand, wanted: int, star: tuple[int, Site] | None) -> list[Operand]:
    """One item for each of `wanted` targets. `star` has the position of a starred one, and the site of its list."""
    target, label = value
    if fast_paths.ENABLED and type(target) is tuple and len(target) == wanted and not (star or site.runs or m.guards):
        if id(target) not in m.heap.notes:
            return [(item, label) for item in target]
        return [(item, join(label, m.heap.slot(target, at))) for at, item in enumerate(target)]
    try:
        walk = iterate(m, site, value)
    except TypeError:
        raise TypeError(f"cannot unpack non-iterable {type(value[0]).__name__} object") from None
    items = list(metered(m, walk) if star else islice(walk.items, wanted + 1))
    if len(items) < wanted - bool(star):
        expected = f"at least {wanted - 1}" if star else wanted
        raise ValueError(f"not enough values to unpack (expected {expected}, got {len(items)})")
    if star:
        middle = slice(star[0], len(items) - (wanted - 1 - star[0]))
        items[middle] = [build(m, star[1], list, items[middle], walk.label)]
    elif len(items) > wanted:
        raise ValueError(f"too many values to unpack (expected {wanted})")
    return items
