"""Inlines blocks, assignments and `if`. A statement that jumps sets `signal`, and the rest of its block is skipped."""

import ast
from collections.abc import Sequence

from bactrian.interpreter.monitor.inlining.expressions import arithmetic, condition, item
from bactrian.interpreter.monitor.inlining.writer import Local, Writer, writes
from bactrian.interpreter.monitor.writes import set_item
from bactrian.interpreter.objects import BREAK, CONTINUE

_NEVER_JUMP = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass)
_SEQUENCES = frozenset({list, tuple})


def block(w: Writer, nodes: Sequence[ast.stmt]) -> None:
    outer, may_have_jumped = w.blame, False
    with w.charging(w.compiled.weights[nodes[0]]):
        for node in nodes:
            w.blame = node
            with w.under("if signal is None" if may_have_jumped else None):
                if not w.node(node):
                    w.line(f"signal = {w.name(w.compiled.closures[node])}(frame)")
            may_have_jumped = may_have_jumped or not isinstance(node, _NEVER_JUMP)
    w.blame = outer


@writes(ast.Break, ast.Continue, ast.Return)
def _jump(w: Writer, node: ast.Break | ast.Continue | ast.Return) -> bool:
    if isinstance(node, ast.Return):
        w.line(f"signal = {w.expression(node.value) if node.value else w.constant(None)}")
    else:
        w.line(f"signal = {w.name(BREAK if isinstance(node, ast.Break) else CONTINUE)}")
    return True


@writes(ast.Expr)
def _for_effect(w: Writer, node: ast.Expr) -> bool:
    w.expression(node.value)
    w.line("pass")
    return True


@writes(ast.If)
def _if(w: Writer, node: ast.If) -> bool:
    """As `branches.branch`."""
    test, branch = condition(w, node.test), w.local()
    outer, label = branch.value, branch.label
    w.line(f"{label} = CLEAN if {test.label} is CLEAN or m.is_absorbed({test.label}) else {test.label}")
    w.line(f"if {label} is not CLEAN: {outer} = m.enter({label})")
    with w.under(f"if {test.value}"):
        block(w, node.body)
    if node.orelse:
        with w.under("else"):
            block(w, node.orelse)
    w.line(f"if {label} is not CLEAN: m.leave({outer}, {w.name(w.compiled.regions[node])}, frame, {label})")
    return True


@writes(ast.Assign)
def _assign(w: Writer, node: ast.Assign) -> bool:
    value = w.expression(node.value)
    for target in node.targets:
        _store(w, target, value)
    return True


def _store(w: Writer, target: ast.expr, value: Local) -> None:
    slots, general = w.compiled.slots, f"{w.name(w.compiled.assignments[target])}(frame, {value})"
    if target in slots:
        w.line(f"frame[{slots[target]}] = {value}")
    elif isinstance(target, ast.Subscript):
        container, key = w.expression(target.value), w.expression(target.slice)
        w.line(f"{w.name(set_item)}(m, {w.name(w.compiled.site(target))}, {container}, {key}, {value})")
    elif isinstance(target, ast.Tuple) and all(each in slots for each in target.elts) and target.elts:
        tests, items = [w.is_of(value, _SEQUENCES), f"len({value.value}) == {len(target.elts)}"], w.local()
        w.attempt(w.compiled.site(target), [value], [*tests, f"id({value.value}) not in notes"], value.value, items)
        for at, each in enumerate(target.elts):
            w.line(f" frame[{slots[each]}] = {items.value}[{at}], {items.label}")
        w.line(f"else: {general}")
    else:
        w.line(general)


@writes(ast.AugAssign)
def _augmented(w: Writer, node: ast.AugAssign) -> bool:
    def operated(current: Local) -> Local:
        operand = w.expression(node.value)
        rule = f"{w.name(w.compiled.operations[node])}({current}, {operand})"
        return arithmetic(w, w.compiled.site(node), type(node.op), current, operand, rule)

    if isinstance(target := node.target, ast.Subscript):
        site, container, key = w.compiled.site(target), w.expression(target.value), w.expression(target.slice)
        result = operated(item(w, site, container, key))
        w.line(f"{w.name(set_item)}(m, {w.name(site)}, {container}, {key}, {result})")
        return True
    if target not in w.compiled.slots or target not in w.compiled.reads:
        return False
    place = f"frame[{w.compiled.slots[target]}]"
    # Text is extended in place, which needs the only reference to it.
    w.line(f"if type({place}[0]) is str: {w.name(w.compiled.closures[node])}(frame)")
    with w.under("else"):
        w.line(f"{place} = {operated(w.expression(target))}")
    return True
