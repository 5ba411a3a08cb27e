"""Compiles the expressions that build containers: displays, comprehensions and generator expressions."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.compile.assignment import assignment
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.futures import any_pending
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.iteration import drain, iterate, new_iterator, suspended
from bactrian.interpreter.monitor.operations import sequence
from bactrian.interpreter.objects import Expression, Frame, Walk
from bactrian.interpreter.values.sets import PlanSet

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Clause = Callable[[Frame, Walk, Walk], Iterator[Any]]
"""Takes the walk to go through, and one that gathers all that decides how many elements there are."""


def items_of(c: Compiler, nodes: Sequence[ast.expr]) -> Callable[[Frame], tuple[list[Value], Label]]:
    """Evaluates a list of expressions, some starred. Also gives the label of how many values that made."""
    m = c.m
    if not any(isinstance(node, ast.Starred) for node in nodes):
        plain = list(map(c.expression, nodes))
        return lambda frame: ([evaluate(frame) for evaluate in plain], CLEAN)
    parts = [
        (c.expression(n.value), c.site(n)) if isinstance(n, ast.Starred) else (c.expression(n), None) for n in nodes
    ]

    def run(frame: Frame) -> tuple[list[Value], Label]:
        items, count = [], CLEAN
        for evaluate, site in parts:
            more, label = drain(m, site, evaluate(frame)) if site else ([evaluate(frame)], CLEAN)
            items += more
            count = join(count, label)
        return items, count

    return run


def spread_mapping(m: Machine, mapping: Value) -> tuple[dict[Any, Value], Label]:
    """What `**mapping` gives, and the label of its keys."""
    target, reference = mapping
    m.guard(outline := join(reference, m.heap.outline(target)))
    if not isinstance(target, dict):
        raise TypeError(f"{type(target).__name__!r} object is not a mapping")
    m.meter.spend(16 * len(target))
    return {key: (item, join(outline, m.heap.slot(target, key))) for key, item in target.items()}, outline


def _sequence(kind: type, m: Machine, site: Site, items: list[Value], count: Label) -> Value:
    if m.backlog.jobs and any_pending(items):
        return m.later(site, lambda: _sequence(kind, m, site, [(target, label) for target, label in items], count))
    targets, labels = zip(*items, strict=True) if items else ((), ())
    return sequence(m, site, kind, targets, labels, count)


def _set(m: Machine, site: Site, items: Iterable[Value], count: Label) -> Value:
    members = PlanSet()
    m.guard(count)  # Even with no items, since a `try` may have begun at a `yield` after they were counted.
    for item in items:
        m.guard(count := join(count, m.whole(item)))
        members.add(item[0])
    m.heap.hold(members, 200 + 60 * len(members))
    m.heap.born(members, site.made)
    return members, count


def dictionary(m: Machine, site: Site, items: Iterable[tuple[Value, Value]], count: Label) -> Value:
    values: dict[Any, Value] = {}
    for key, value in items:
        if (label := m.whole(key)) is not CLEAN:
            m.guard(count := join(count, label))
        values[key[0]] = value
    if m.backlog.jobs and any_pending(values.values()):
        return m.later(site, lambda: _filled(m, site, values, count))
    return _filled(m, site, values, count)


def _filled(m: Machine, site: Site, values: dict[Any, Value], count: Label) -> Value:
    made = {key: value[0] for key, value in values.items()}
    m.heap.hold(made, 200 + 40 * len(made))
    m.heap.fill(made, ((key, value[1]) for key, value in values.items()), count)
    m.heap.born(made, site.made)
    return made, count


_BUILDERS: dict[type, Callable[[Machine, Site, Any, Label], Value]] = {
    ast.List: partial(_sequence, list),
    ast.Tuple: partial(_sequence, tuple),
    ast.Set: _set,
    ast.SetComp: _set,
    ast.DictComp: dictionary,
}


@compiles(ast.List, ast.Tuple, ast.Set)
def _display(c: Compiler, node: ast.List | ast.Tuple | ast.Set) -> Expression:
    m, site, items, build = c.m, c.site(node), items_of(c, node.elts), _BUILDERS[type(node)]
    return lambda frame: build(m, site, *items(frame))


@compiles(ast.Dict)
def _dict_display(c: Compiler, node: ast.Dict) -> Expression:
    m, site = c.m, c.site(node)
    entries = [
        (key and c.expression(key), c.expression(value)) for key, value in zip(node.keys, node.values, strict=True)
    ]

    def run(frame: Frame) -> Value:
        items, count = [], CLEAN
        for key, value in entries:
            if key:
                items.append((key(frame), value(frame)))
            else:
                spread, outline = spread_mapping(m, value(frame))
                items += [((name, CLEAN), item) for name, item in spread.items()]
                count = join(count, outline)
        return dictionary(m, site, items, count)

    return run


@compiles(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
def _comprehension(c: Compiler, node: Comprehension) -> Expression:
    m, site, first_site = c.m, c.site(node), c.site(node.generators[0])
    first = c.expression(node.generators[0].iter)
    with c.inside(node):
        clauses, blank, shared = _clause(c, node, 0), c.blank_frame(), c.shared()

    def start(frame: Frame) -> tuple[Iterator[Any], Walk]:
        count, inner = Walk(), [frame, *blank[1:]]
        for slot, place in shared:
            inner[slot + 1] = place.cohort()
        return clauses(inner, iterate(m, first_site, first(frame)), count), count

    def lazy(frame: Frame) -> Value:
        elements, count = start(frame)
        count.items = suspended(m, count, partial(next, elements, None))
        return new_iterator(m, site.made, "generator", count), CLEAN

    def eager(frame: Frame) -> Value:
        elements, count = start(frame)
        items = list(elements)
        return _BUILDERS[type(node)](m, site, items, count.label)

    def listed(frame: Frame) -> Value:
        """Keeps no pair for each item, since the garbage collector would go over them all again and again."""
        elements, count = start(frame)
        targets: list[Any] = []
        labels: list[Label] = []
        for item in elements:
            if type(item) is not tuple:
                items = [*zip(targets, labels, strict=True), item, *elements]
                return _sequence(list, m, site, items, count.label)
            targets.append(item[0])
            labels.append(item[1])
        return sequence(m, site, list, targets, labels, count.label)

    return lazy if isinstance(node, ast.GeneratorExp) else listed if isinstance(node, ast.ListComp) else eager


def _clause(c: Compiler, node: Comprehension, position: int) -> Clause:
    """One `for` with its `if`s, and all that follows it."""
    m, meter, clause = c.m, c.m.meter, node.generators[position]
    later = node.generators[position + 1 :]
    elements = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    effects, before = c.site(clause).effects, c.weight
    assign, slot = assignment(c, clause.target), c.local_slot(clause.target)
    test = (
        c.condition(clause.ifs[0] if len(clause.ifs) == 1 else ast.BoolOp(ast.And(), clause.ifs))
        if clause.ifs
        else None
    )
    # A generator stops at each element, so whether it gave one decides whether the next round runs.
    lazy = isinstance(node, ast.GeneratorExp)
    looped = c.region([clause.target, *clause.ifs, *later, *elements], escaping=lazy)
    filtered = c.region([*later, *elements], escaping=lazy)
    idle, inner = not (lazy or filtered.variables or filtered.receivers or filtered.writes), None
    if later:
        site, iterable, inner = c.site(later[0]), c.expression(later[0].iter), _clause(c, node, position + 1)
    else:
        key, *rest = map(c.expression, elements)
        element: Callable[[Frame], Any] = (lambda frame: (key(frame), rest[0](frame))) if rest else key
    weight = 12 + c.weight - before

    def run(frame: Frame, walk: Walk, count: Walk) -> Iterator[Any]:
        outer, entered = m.context, CLEAN
        for item in walk.items:
            if walk.label is not entered:
                m.enter(entered := walk.label)
                count.label = join(count.label, entered)
            meter.fuel -= weight
            if meter.fuel < 0:
                meter.check()
            if slot:
                frame[slot] = item
            else:
                assign(frame, item)
            passed, decided = test(frame) if test else (True, CLEAN)
            if decided is entered and idle:
                decided = CLEAN  # The loop has already entered this label, and there is nothing to mark.
            if decided is not CLEAN:
                context = m.enter(decided)
                count.label = join(count.label, decided)
            if passed and inner:
                yield from inner(frame, iterate(m, site, iterable(frame)), count)
            elif passed:
                yield element(frame)
            if decided is not CLEAN:
                m.leave(context, filtered, frame, decided)
        count.label = join(count.label, walk.label)
        m.leave(outer, looped, frame, walk.label)
        m.taint(effects, walk.label)

    return run
