"""Quick paths for the commonest expressions. Leave them all out, and a plan does the same, more slowly.

Each applies only where no `try` is active and nothing needs marking, so the label is a plain join. Each is
given the general rule to fall back on, and a test compares runs with and without them.
"""

import ast
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Region, Site
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.entry import Result
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.heap_labels import LARGE
from bactrian.interpreter.objects import NOTHING, Assignment, Expression, Frame

ENABLED = True
# Numbers below this size take constant time and space, so they need no metering of their own.
WORD = 1 << 62
NUMBERS = frozenset({int, float})
SCALARS = frozenset({int, float, str, bool, type(None)})
_CONTAINERS = frozenset({list, dict})
_SIZED = _CONTAINERS | {str}
ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_ORDERINGS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

Binary = Callable[[Value, Value], Value]


def _applies(site: Site) -> bool:
    return ENABLED and not site.effects


def _literal(node: ast.expr) -> Any:
    return node.value if isinstance(node, ast.Constant) else ...


def arithmetic(
    m: Machine, site: Site, node: ast.BinOp, left: Expression, right: Expression, general: Binary
) -> Expression | None:
    compute, number = ARITHMETIC.get(type(node.op)), _literal(node.right)
    if compute is None or not _applies(site):
        return None

    def with_literal(frame: Frame) -> Value:
        a, label = left(frame)
        if type(a) in NUMBERS and -WORD < a < WORD and not m.guards:
            return compute(a, number), label
        return general((a, label), (number, CLEAN))

    def with_any(frame: Frame) -> Value:
        a, first = left(frame)
        b, second = right(frame)
        if type(a) in NUMBERS and type(b) in NUMBERS and -WORD < a < WORD and -WORD < b < WORD and not m.guards:
            return compute(a, b), first if second is CLEAN or second is first else join(first, second)
        return general((a, first), (b, second))

    return with_literal if type(number) in NUMBERS and abs(number) < WORD else with_any


def comparison(
    m: Machine, site: Site, node: ast.Compare, left: Expression, right: Expression, general: Binary
) -> Expression | None:
    kind, needle, other = type(node.ops[0]), _literal(node.left), _literal(node.comparators[0])
    compare, negated = _ORDERINGS.get(kind), kind is ast.NotIn
    literal = None if other is ... else (other, CLEAN)

    def ordering(frame: Frame) -> Value:
        a, first = left(frame)
        b, second = literal or right(frame)
        if type(a) in SCALARS and type(b) in SCALARS and not m.guards:
            return compare(a, b), first if second is CLEAN else join(first, second)  # type: ignore[misc]
        return general((a, first), (b, second))

    def search(frame: Frame) -> Value:
        text, label = right(frame)
        if type(text) is str and len(text) < LARGE and not m.guards:
            return (needle in text) is not negated, label
        return general((needle, CLEAN), (text, label))

    searches = kind in (ast.In, ast.NotIn) and type(needle) is str
    return None if not _applies(site) else ordering if compare else search if searches else None


def field(m: Machine, site: Site, node: ast.Subscript, container: Expression, general: Binary) -> Expression | None:
    """`record["name"]`"""
    key, notes, slot = _literal(node.slice), m.heap.notes, m.heap.slot

    def run(frame: Frame) -> Value:
        target, label = container(frame)
        if type(target) is not dict or m.guards:
            return general((target, label), (key, CLEAN))
        if id(target) in notes:
            label = join(label, slot(target, key))
        return target[key], label

    return run if _applies(site) and type(key) is str else None


def set_field(
    m: Machine, site: Site, container: Expression, key: Expression, general: Callable[..., None]
) -> Assignment:
    """`table[name] = value`, where the dictionary's shape already has the label of both, as it soon does in a loop."""
    heap, enabled = m.heap, ENABLED

    def run(frame: Frame, value: Value) -> None:
        (target, reference), (name, chosen) = container(frame), key(frame)
        if enabled and type(target) is dict and type(name) is str and reference is CLEAN and not m.guards:
            note = heap.writable(site, target, wait=False)
            if (
                note.shape is chosen
                and not (note.slots or heap.unfilled)
                and type(value) is tuple
                and value[1] is chosen
            ):
                target[name] = value[0]
                return
        general((target, reference), (name, chosen), value)

    return run


def marker(m: Machine, region: Region) -> Callable[[Frame, Label], None]:
    """`m.mark`, which skips a repeat if the region only adds to one container: a shape never loses a label."""
    if not ENABLED or region.variables or region.writes or len(region.receivers) != 1:
        return partial(m.mark, region)
    ((hops, index, key, _),) = region.receivers
    marked: Value | None = None
    marked_with = CLEAN

    def mark(frame: Frame, label: Label) -> None:
        nonlocal marked, marked_with
        if frame[index] is not marked or label is not marked_with:
            m.mark(region, frame, label)
            target, reference = value = frame[index]
            marked, marked_with = value if reference is CLEAN and type(target) in _CONTAINERS else None, label

    return partial(m.mark, region) if hops or key else mark


def length(m: Machine, site: Site, argument: Expression, general: Callable[[Value], Value]) -> Expression | None:
    notes = m.heap.notes

    def run(frame: Frame) -> Value:
        target, label = argument(frame)
        if type(target) in _SIZED and id(target) not in notes and not m.guards:
            return len(target), label
        return general((target, label))

    return run if _applies(site) else None


def text_method(
    m: Machine, site: Site, name: str, owner: Expression, general: Callable[[Frame, Value], Value]
) -> Expression | None:
    """`text.lower()` and the like. With no argument, a short text cannot give a large result."""
    entry, meter = library.METHODS[str].get(name), m.meter
    if entry is None or entry.result is Result.LAZY or name == "expandtabs" or site.made.written or not _applies(site):
        return None
    compute, rate = entry.run, 4 if entry.result is Result.NEW else 1

    def run(frame: Frame) -> Value:
        text, label = owner(frame)
        if type(text) is not str or len(text) >= LARGE or m.guards:
            return general(frame, (text, label))
        meter.fuel -= rate * len(text)
        return compute(text), label

    return run


def look_up(
    m: Machine, site: Site, owner: Expression, arguments: list[Expression], general: Callable[[Frame, Value], Value]
) -> Expression | None:
    """`mapping.get(key)` and `mapping.get(key, default)`."""
    heap, key, fallback = m.heap, arguments[0], arguments[1] if len(arguments) == 2 else None

    def run(frame: Frame) -> Value:
        target, label = owner(frame)
        if type(target) is not dict or m.guards:
            return general(frame, (target, label))
        name, chosen = key(frame)
        default = fallback(frame) if fallback else NOTHING
        chosen = chosen if type(name) is str else m.whole((name, chosen))
        label = chosen if label is CLEAN else join(label, chosen)
        if (held := heap.slot(target, name)) is not label:
            label = join(label, held)
        return (target[name], label) if name in target else (default[0], join(label, default[1]))

    return run if _applies(site) else None
