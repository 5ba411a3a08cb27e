"""Compiles what can stand to the left of `=`, and after `del`."""

import ast
from collections.abc import Callable
from functools import partial
from itertools import islice

from bactrian.interpreter.compile.compiler import Compiler
from bactrian.interpreter.labels import Value
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.iteration import each, iterate
from bactrian.interpreter.monitor.operations import delete_item, gather_star, set_attribute, set_item
from bactrian.interpreter.objects import Assignment, Frame, Walk


def assignment(c: Compiler, target: ast.expr) -> Assignment:
    m = c.m
    c.weight += 1
    if isinstance(target, ast.Name):
        return c.bind(target)
    site = c.site(target)
    if isinstance(target, ast.Subscript):
        container, key = c.expression(target.value), c.expression(target.slice)
        c.weight += 12  # For the room that a new key takes.
        return fast_paths.set_field(m, site, container, key, partial(set_item, m, site))
    if isinstance(target, ast.Attribute):
        owner, name = c.expression(target.value), target.attr
        return lambda frame, value: set_attribute(m, site, owner(frame), name, value)
    assert isinstance(target, ast.Tuple | ast.List)
    return _unpacking(c, target)


def _unpacking(c: Compiler, target: ast.Tuple | ast.List) -> Assignment:
    m, site, wanted = c.m, c.site(target), len(target.elts)
    star = next((index for index, element in enumerate(target.elts) if isinstance(element, ast.Starred)), None)
    star_site = site if star is None else c.site(target.elts[star])
    assignments = [assignment(c, part.value if isinstance(part, ast.Starred) else part) for part in target.elts]

    def start(value: Value) -> Walk:
        try:
            return iterate(m, site, value)
        except TypeError:
            raise TypeError(f"cannot unpack non-iterable {type(value[0]).__name__} object") from None

    def exact(frame: Frame, value: Value) -> None:
        outer, walk = m.context, start(value)
        items = list(islice(walk.items if walk.uniform is not None else each(m, site, walk), wanted + 1))
        m.context = outer
        m.taint(site.effects, walk.label)
        if len(items) > wanted:
            raise ValueError(f"too many values to unpack (expected {wanted})")
        if len(items) < wanted:
            raise ValueError(f"not enough values to unpack (expected {wanted}, got {len(items)})")
        for assign, item in zip(assignments, items):  # noqa: B905
            assign(frame, item)

    def starred(frame: Frame, value: Value) -> None:
        assert star is not None
        walk = start(value)
        items = list(each(m, site, walk))
        if len(items) < wanted - 1:
            raise ValueError(f"not enough values to unpack (expected at least {wanted - 1}, got {len(items)})")
        gather_star(m, star_site, items, star, wanted, walk.label)
        for assign, item in zip(assignments, items, strict=True):
            assign(frame, item)

    return exact if star is None else starred


def deletion(c: Compiler, target: ast.expr) -> Callable[[Frame], object]:
    m = c.m
    if isinstance(target, ast.Name):
        variable = c.scopes.variables[target]
        load, store, initial = c.load(variable), c.store(variable), c.initial(variable)
        return lambda frame: (load(frame), store(frame, initial))
    if isinstance(target, ast.Subscript):
        site, container, key = c.site(target), c.expression(target.value), c.expression(target.slice)
        return lambda frame: delete_item(m, site, container(frame), key(frame))
    if isinstance(target, ast.Tuple | ast.List):
        parts = [deletion(c, part) for part in target.elts]
        return lambda frame: [part(frame) for part in parts]

    def refuse(frame: Frame) -> None:
        raise AttributeError("a plan cannot delete an attribute")

    return refuse
