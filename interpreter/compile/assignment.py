"""Compiles what can stand to the left of `=`, and after `del`."""

import ast
from collections.abc import Callable

from bactrian.interpreter import monitor
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.compile.compiler import Compiler
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.objects import Assignment, Frame


def assignment(c: Compiler, target: ast.expr) -> Assignment:
    assign = c.compiled.assignments[target] = _assignment(c, target)
    if (slot := c.local_slot(target)) is not None:
        c.compiled.slots[target] = slot
    return assign


def _assignment(c: Compiler, target: ast.expr) -> Assignment:
    m = c.m
    c.weight += 1
    if isinstance(target, ast.Name):
        return c.bind(target)
    site = c.site(target)
    if isinstance(target, ast.Subscript):
        container, key = c.expression(target.value), c.expression(target.slice)
        c.weight += 12  # For the room that a new key takes.
        return lambda frame, value: monitor.set_item(m, site, container(frame), key(frame), value)
    if isinstance(target, ast.Attribute):
        owner, name = c.expression(target.value), target.attr
        return lambda frame, value: monitor.set_attribute(m, site, owner(frame), name, value)
    assert isinstance(target, ast.Tuple | ast.List)
    star = star_among(c, target.elts)
    assignments = [assignment(c, part.value if isinstance(part, ast.Starred) else part) for part in target.elts]

    def unpack(frame: Frame, value: Operand) -> None:
        for assign, item in zip(assignments, monitor.unpack(m, site, value, len(assignments), star)):  # noqa: B905
            assign(frame, item)

    return unpack


def star_among(c: Compiler, nodes: list[ast.expr] | list[ast.pattern]) -> tuple[int, Site] | None:
    """The position and site of the starred target or pattern."""
    starred = (ast.Starred, ast.MatchStar)
    return next(((index, c.site(node)) for index, node in enumerate(nodes) if isinstance(node, starred)), None)


def deletion(c: Compiler, target: ast.expr) -> Callable[[Frame], object]:
    m = c.m
    if isinstance(target, ast.Name):
        variable = c.scopes.variables[target]
        load, store, unassigned = c.load(variable), c.store(variable), c.unassigned(variable)
        return lambda frame: (load(frame), store(frame, unassigned))
    if isinstance(target, ast.Subscript):
        site, container, key = c.site(target), c.expression(target.value), c.expression(target.slice)
        return lambda frame: monitor.delete_item(m, site, container(frame), key(frame))
    if isinstance(target, ast.Tuple | ast.List):
        parts = [deletion(c, part) for part in target.elts]
        return lambda frame: [part(frame) for part in parts]

    def refuse(frame: Frame) -> None:
        raise AttributeError("a plan cannot delete an attribute")

    return refuse
