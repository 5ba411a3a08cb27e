"""Makes code that runs often quick, by writing it out as one Python function.

A closure for each node is cheap to make, but each run of it pays for a call, for a pair of value and label, and for
asking again what kind of operation this is. So a block that has run `WARM_UP` times is written out once, with each
value and each label in a local variable. `row["price"] * 2` becomes, in effect:

    v1, l1 = frame[3]
    if type(v1) in CONTAINERS:
        l2 = l1
        if guarded: m.guard(l2)
        if id(v1) in notes: l2 = join(l2, slot(v1, k1))
        v2 = v1[k1]
    else:
        v2, l2 = get_item(m, site, (v1, l1), (k1, CLEAN))
    if type(v2) in NUMBERS and -WORD < v2 < WORD:
        l3 = l2
        if guarded: m.guard(l3)
        v3 = v2 * k2
    else:
        v3, l3 = native_call(m, site, multiply, ((v2, l2), (k2, CLEAN)))

Every operation has that form, and so there is one rule here (`Writer.attempt`). If the operands are small and plain,
the monitor's own rule would only join their labels and guard them, and so the work is done on the spot. In every other
case the monitor's operation is called. A node that has no such form, such as a loop or a `try`, keeps its closure.

INVARIANT inlined: a plan does the same with and without this, to the last label; `tests/interpreter/test_shortcuts.py`
compares the two. No text of the plan's becomes source: its constants and names reach the function only as numbered
globals, such as `k1`.
"""

import ast
import weakref
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import TypeVar, cast

from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.inlining import calls, expressions, statements
from bactrian.interpreter.monitor.inlining.expressions import Test
from bactrian.interpreter.monitor.inlining.writer import Compiled, Read, Writer, function_code
from bactrian.interpreter.objects import Frame

__all__ = ["Compiled", "Read", "Test", "calls", "expressions", "inlined", "statements"]

_Result = TypeVar("_Result")
_COLD = function_code("def run(frame): return warm_up(frame)")


def inlined(
    m: Monitor, compiled: Compiled, code: Sequence[ast.stmt] | ast.expr, closure: Callable[[Frame], _Result]
) -> Callable[[Frame], _Result]:
    """The closure of a block or an expression, which gives way to one function once it has run often."""
    if not fast_paths.ENABLED:
        return closure
    backlog, runs, calls_made = m.backlog, 0, 0

    def warm_up(frame: Frame) -> _Result:
        """The written function waits for every value that it touches, so it also comes here while a read is under way.
        It takes over again only when the plan has long gone without a call that it could overlap."""
        nonlocal runs, calls_made
        runs, calls_made = 1 if backlog.jobs and calls_made != len(m.received) else runs + 1, len(m.received)
        if runs != fast_paths.WARM_UP + 1 or backlog.unknown or not compiled.can_inline(code):
            return closure(frame)
        runs, function = 0, cast(FunctionType, itself())
        backlog.settle()
        if function.__code__ is _COLD:
            function.__code__ = _written(Writer(m, compiled, function.__globals__), code)
        return function(frame)  # type: ignore[no-any-return]

    # Its callers keep the one function, whose code is replaced. So nothing stands between them once it is hot.
    run = FunctionType(_COLD, {"warm_up": warm_up})
    itself = weakref.ref(run)  # A cycle would keep the plan's values until the next collection.
    return run


def _written(w: Writer, code: Sequence[ast.stmt] | ast.expr) -> CodeType:
    if isinstance(code, ast.expr):
        with w.charging(0):
            w.line(f"return {w.expression(code)}")
    else:
        w.line("signal = None")
        statements.block(w, code)
        w.line("return signal")
    return w.code()
