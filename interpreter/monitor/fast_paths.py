"""Quick paths for the commonest operations. With `ENABLED` off a plan does the same, to the last label, more slowly.

Most apply only where no `try` is active and the site writes nothing, so that the label is a plain join. Each is given
the general rule, which it falls back on.
"""

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Region, Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.entry import Entry, Reads, Result
from bactrian.interpreter.library.operators import BINARY, COMPARE
from bactrian.interpreter.memory import LARGE
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.objects import NOTHING, Assignment, Expression, Frame, Statement

ENABLED = True
SMALL = frozenset({bool, float, type(None)})

_WORD = 1 << 62  # Numbers below this size take constant time and space, so they need no metering of their own.
_NUMBERS = frozenset({int, float})
_SCALARS = SMALL | {int, str}
_CONTAINERS = frozenset({list, dict})
_SIZED = _CONTAINERS | {str}
_Table = dict[type[ast.AST], Callable[..., Any]]
_ARITHMETIC: _Table = {kind: BINARY[kind].run for kind in (ast.Add, ast.Sub, ast.Div, ast.FloorDiv)}
_ARITHMETIC |= {ast.Mult: operator.mul, ast.Mod: operator.mod}  # Without the library's checks of size.
_ORDERINGS: _Table = {kind: COMPARE[kind].run for kind in (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)}
_Operation = Callable[[Operand, Operand], Operand]
_MethodCall = Callable[[Frame, Operand], Operand]


def _applies(site: Site) -> bool:
    return ENABLED and not site.effects


def _literal(node: ast.expr) -> Any:
    return node.value if isinstance(node, ast.Constant) else ...


def simple_arguments(
    m: Monitor, entry: Entry, arguments: Sequence[Operand], label: Label
) -> tuple[list[Any], Label] | None:
    """The plain arguments of a native call with their label, if there is nothing to measure in them."""
    if not ENABLED or entry.result is Result.LAZY:
        return None
    plain: list[Any] = []
    for target, own in arguments:
        kind = type(target)
        if not ((kind is str and len(target) < LARGE) or (kind is int and -_WORD < target < _WORD) or kind in SMALL):
            if plain or entry.reads not in (Reads.TYPE, Reads.OUTLINE):
                return None
            own = own if entry.reads is Reads.TYPE else join(own, m.heap.outline(target))
        plain.append(target)
        if own is not label:
            label = join(label, own)
    return plain, label


def arithmetic(
    m: Monitor, site: Site, node: ast.BinOp, left: Expression, right: Expression, general: _Operation
) -> Expression:
    compute, number = _ARITHMETIC.get(type(node.op)), _literal(node.right)
    if compute is None or not _applies(site):
        return lambda frame: general(left(frame), right(frame))

    def with_literal(frame: Frame) -> Operand:
        a, label = left(frame)
        if type(a) in _NUMBERS and -_WORD < a < _WORD and not m.guards:
            return compute(a, number), label
        return general((a, label), (number, CLEAN))

    def with_any(frame: Frame) -> Operand:
        (a, first), (b, second) = left(frame), right(frame)
        if type(a) in _NUMBERS and type(b) in _NUMBERS and -_WORD < a < _WORD and -_WORD < b < _WORD and not m.guards:
            return compute(a, b), first if second is CLEAN or second is first else join(first, second)
        return general((a, first), (b, second))

    return with_literal if type(number) in _NUMBERS and abs(number) < _WORD else with_any


def accumulation(
    m: Monitor,
    site: Site,
    node: ast.AugAssign,
    load: Expression,
    operand: Expression,
    store: Assignment,
    general: _Operation,
) -> Statement:
    """`total += amount`; and `text += more`, which takes linear time in a loop, as in CPython."""
    compute, adds = _ARITHMETIC.get(type(node.op)) if ENABLED else None, ENABLED and isinstance(node.op, ast.Add)

    def run(frame: Frame) -> None:
        (a, first), (b, second) = load(frame), operand(frame)
        small = type(a) in _NUMBERS and type(b) in _NUMBERS and -_WORD < a < _WORD and -_WORD < b < _WORD
        if not (compute and (small or (adds and type(a) is str and type(b) is str))):
            return store(frame, general((a, first), (b, second)))
        m.guard(label := join(first, second))
        if site.effects:
            m.taint(site.effects, first)
        if small:
            return store(frame, (compute(a, b), label))
        box = [a]
        del a
        store(frame, NOTHING)
        return store(frame, (m.memory.append_text(box, b), label))

    return run


def comparison(
    m: Monitor, site: Site, node: ast.Compare, left: Expression, right: Expression, general: _Operation
) -> Expression:
    kind, needle, other = type(node.ops[0]), _literal(node.left), _literal(node.comparators[0])
    compare, negated = _ORDERINGS.get(kind), kind is ast.NotIn
    literal = None if other is ... else (other, CLEAN)

    def ordering(frame: Frame) -> Operand:
        (a, first), (b, second) = left(frame), literal or right(frame)
        if type(a) in _SCALARS and type(b) in _SCALARS and not m.guards:
            return compare(a, b), first if second is CLEAN else join(first, second)  # type: ignore[misc]
        return general((a, first), (b, second))

    def search(frame: Frame) -> Operand:
        text, label = right(frame)
        if type(text) is str and len(text) < LARGE and not m.guards:
            return (needle in text) is not negated, label
        return general((needle, CLEAN), (text, label))

    if _applies(site) and (compare or (kind in (ast.In, ast.NotIn) and type(needle) is str)):
        return ordering if compare else search
    return lambda frame: general(left(frame), right(frame))


def field(
    m: Monitor, site: Site, node: ast.Subscript, container: Expression, key: Expression, general: _Operation
) -> Expression:
    """`record["name"]`"""
    name, notes, slot = _literal(node.slice), m.heap.notes, m.heap.slot

    def run(frame: Frame) -> Operand:
        target, label = container(frame)
        if type(target) is not dict or m.guards:
            return general((target, label), (name, CLEAN))
        if id(target) in notes:
            label = join(label, slot(target, name))
        return target[name], label

    return run if _applies(site) and type(name) is str else lambda frame: general(container(frame), key(frame))


def set_field(
    m: Monitor, site: Site, container: Expression, key: Expression, general: Callable[..., None]
) -> Assignment:
    """`table[name] = value`, where the dictionary's shape already has the label of both, as it soon does in a loop."""
    enabled = ENABLED

    def run(frame: Frame, value: Operand) -> None:
        (target, reference), (name, chosen) = container(frame), key(frame)
        if enabled and type(target) is dict and type(name) is str and reference is CLEAN and type(value) is tuple:
            note = m.writable(site, target)
            if note.shape is chosen and value[1] is chosen and not (note.slots or m.guards):
                target[name] = value[0]
                return
        general((target, reference), (name, chosen), value)

    return run


def marker(m: Monitor, region: Region) -> Callable[[Frame, Label], None] | None:
    """`m.mark`, which skips a repeat if the region only adds to one container: a shape never loses a label."""
    if not ENABLED or region.escapes:
        return None
    if region.variables or region.writes or [(hops, key) for hops, _, key, _ in region.receivers] != [(0, None)]:
        return partial(m.mark, region)
    index = region.receivers[0][1]
    marked: Operand | None = None
    marked_with = CLEAN

    def mark(frame: Frame, label: Label) -> None:
        nonlocal marked, marked_with
        if frame[index] is not marked or label is not marked_with:
            m.mark(region, frame, label)
            target, reference = value = frame[index]
            marked, marked_with = value if reference is CLEAN and type(target) in _CONTAINERS else None, label

    return mark


def length(m: Monitor, site: Site, argument: Expression, general: Callable[[Value], Operand]) -> Expression:
    notes, applies = m.heap.notes, _applies(site)

    def run(frame: Frame) -> Operand:
        target, label = argument(frame)
        if applies and type(target) in _SIZED and id(target) not in notes and not m.guards:
            return len(target), label
        return general((target, label))

    return run


def plain_field(m: Monitor, evaluate: Expression, general: Callable[[Value], Operand]) -> Expression:
    """`f"{name}"`"""
    enabled = ENABLED

    def run(frame: Frame) -> Operand:
        if (operand := evaluate(frame)) is m.backlog.unknown:
            return operand
        target, label = operand
        if enabled and not m.guards and (type(target) is str or (type(target) in _NUMBERS and -_WORD < target < _WORD)):
            return str(target), label
        return general((target, label))

    return run


def method(
    m: Monitor, site: Site, name: str, owner: Expression, arguments: list[Expression] | None, general: _MethodCall
) -> Expression:
    """`arguments` is None unless they are all plain positional ones."""
    entry, meter = library.METHODS[str].get(name), m.meter

    def on_text(frame: Frame) -> Operand:
        """`text.lower()` and the like. With no argument, a short text cannot give a large result."""
        text, label = owner(frame)
        if type(text) is not str or len(text) >= LARGE or m.guards:
            return general(frame, (text, label))
        meter.fuel -= rate * len(text)
        return compute(text), label

    def look_up(frame: Frame) -> Operand:
        target, label = owner(frame)
        if type(target) is not dict or m.guards:
            return general(frame, (target, label))
        (wanted, chosen), default = key(frame), fallback(frame)
        if m.guards:  # A `try` has begun at a `yield` among the arguments.
            m.guard(join(label, m.whole((wanted, chosen))))
        chosen = chosen if type(wanted) is str else m.whole((wanted, chosen))
        label = chosen if label is CLEAN else join(label, chosen)
        if (held := m.heap.slot(target, wanted)) is not label:
            label = join(label, held)
        return (target[wanted], label) if wanted in target else (default[0], join(label, default[1]))

    if _applies(site) and arguments == [] and entry and entry.result is not Result.LAZY:
        compute, rate = entry.run, 4 if entry.result is Result.NEW else 1
        if name != "expandtabs" and not site.made.written:
            return on_text
    if _applies(site) and name == "get" and arguments and len(arguments) <= 2:
        key, fallback = arguments if len(arguments) == 2 else (arguments[0], lambda frame: NOTHING)
        return look_up
    return lambda frame: general(frame, owner(frame))
