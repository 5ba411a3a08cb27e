"""Compiles calls."""

import ast
from collections.abc import Callable
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.compile.containers import items_of, spread_mapping
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.monitor import fast_paths
from bactrian.interpreter.monitor.calls import call, call_entry
from bactrian.interpreter.monitor.native_calls import NO_KEYWORDS
from bactrian.interpreter.monitor.operations import get_attribute
from bactrian.interpreter.objects import Expression, Frame
from bactrian.interpreter.values.records import Declared

_LEN = (library.BUILTINS["len"], CLEAN)


def _arguments(
    c: Compiler, node: ast.Call
) -> tuple[Callable[[Frame], tuple[list[Value], Any, Label]], list[Expression] | None]:
    """What evaluates them all; and each on its own, if they are plain positional ones."""
    if not node.keywords and not any(isinstance(argument, ast.Starred) for argument in node.args):
        plain = list(map(c.expression, node.args))
        return lambda frame: ([evaluate(frame) for evaluate in plain], NO_KEYWORDS, CLEAN), plain
    m, positional = c.m, items_of(c, node.args)
    named = [(keyword.arg, c.expression(keyword.value)) for keyword in node.keywords]

    def run(frame: Frame) -> tuple[list[Value], Any, Label]:
        arguments, spread = positional(frame)
        keywords: dict[str, Value] = {}
        for name, evaluate in named:
            given, outline = ({name: evaluate(frame)}, CLEAN) if name else spread_mapping(m, evaluate(frame))
            m.guard(spread := join(spread, outline))  # A `try` may have begun at a `yield` since the last `**`.
            for key in given:
                if not isinstance(key, str):
                    raise TypeError("keywords must be strings")
                if key in keywords:
                    raise TypeError(f"got multiple values for keyword argument {key!r}")
            keywords |= given
        return arguments, keywords, spread

    return run, None


@compiles(ast.Call)
def _call(c: Compiler, node: ast.Call) -> Expression:
    m, site = c.m, c.site(node)
    c.weight += 6
    if isinstance(node.func, ast.Attribute):
        return _method_call(c, node, node.func)
    callee, (arguments, plain) = c.expression(node.func), _arguments(c, node)

    def run(frame: Frame) -> Value:
        try:
            return call(m, site, callee(frame), *arguments(frame))
        except (Exception, Halt) as error:
            m.blame(error, node)
            raise

    variable = c.scopes.variables.get(node.func)
    if plain and len(plain) == 1 and variable and not variable.bindings and c.initial(variable) == _LEN:
        return fast_paths.length(m, site, plain[0], lambda value: call(m, site, _LEN, [value], NO_KEYWORDS)) or run
    return run


def _method_call(c: Compiler, node: ast.Call, method: ast.Attribute) -> Expression:
    """The same as calling the attribute, but with no bound method in between."""
    m, site, name = c.m, c.site(node), method.attr
    owner, (arguments, plain) = c.expression(method.value), _arguments(c, node)

    def run(frame: Frame, receiver: Value) -> Value:
        target, choice = receiver
        entry = None if isinstance(target, Declared) else library.method_of(target, name)
        if entry is None:
            return call(m, site, get_attribute(m, (target, choice), name), *arguments(frame))
        m.guard(choice)
        positional, keywords, spread = arguments(frame)
        outer = m.enter(choice)
        result, label = call_entry(m, site, entry, [(target, CLEAN), *positional], keywords, spread)
        m.context = outer
        if site.effects:
            m.taint(site.effects, choice)
        return result, join(choice, label)

    quick = None
    if plain == []:
        quick = fast_paths.text_method(m, site, name, owner, run)
    elif plain and len(plain) <= 2 and name == "get":
        quick = fast_paths.look_up(m, site, owner, plain, run)
    return quick or (lambda frame: run(frame, owner(frame)))
