"""What makes plans quick without changing a value or a label. With `ENABLED` off a plan does the same, more slowly.

The switch also governs `inlining/`, and the loops that absorb labels (see `loops.py`).
"""

import ast
import operator
from collections.abc import Callable
from typing import Any

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import join
from bactrian.interpreter.memory import WORD
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.objects import NOTHING, Assignment, Expression, Frame, Operation, Statement

ENABLED = True
WARM_UP = 64
"""How often code runs before it is inlined, which costs about as much as those runs. With 0, all of it is at once."""

_NUMBERS = frozenset({int, float})
_ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {ast.Add: operator.add, ast.Sub: operator.sub}


def counting(m: Monitor, site: Site, node: ast.AugAssign, general: Operation) -> Operation:
    """`total += amount`, for small numbers with any labels."""
    compute = _ARITHMETIC.get(type(node.op))
    if compute is None or not ENABLED:
        return general

    def run(left: Operand, right: Operand) -> Operand:
        (a, first), (b, second) = left, right
        if not (type(a) in _NUMBERS and type(b) in _NUMBERS and -WORD < a < WORD and -WORD < b < WORD):
            return general(left, right)
        m.guard(label := join(first, second))
        m.taint(site.effects, first)
        return compute(a, b), label

    return run


def accumulation(
    m: Monitor,
    site: Site,
    node: ast.AugAssign,
    load: Expression,
    operand: Expression,
    store: Assignment,
    general: Operation,
) -> Statement:
    """`text += more`, which takes linear time in a loop, as in CPython."""
    adds = ENABLED and isinstance(node.op, ast.Add)

    def run(frame: Frame) -> None:
        (a, first), (b, second) = load(frame), operand(frame)
        if not (adds and type(a) is str and type(b) is str):
            return store(frame, general((a, first), (b, second)))
        m.guard(label := join(first, second))
        m.taint(site.effects, first)
        box = [a]
        del a
        store(frame, NOTHING)
        return store(frame, (m.memory.append_text(box, b), label))

    return run
