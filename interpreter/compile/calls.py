"""Compiles calls."""

import ast

from bactrian.interpreter import library, monitor
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.compile.containers import starrable
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.monitor import call, fast_paths
from bactrian.interpreter.objects import Expression, Frame

_LEN = monitor.constant(library.BUILTINS["len"])


@compiles(ast.Call)
def _call(c: Compiler, node: ast.Call) -> Expression:
    m, site = c.m, c.site(node)
    c.weight += 6
    callee = c.expression(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
    positional = starrable(c, node.args)
    named = [(keyword.arg, c.expression(keyword.value)) for keyword in node.keywords]
    arguments = monitor.arguments_of(m, positional, named)
    plain = None if named or any(starred for _, starred in positional) else [part for part, _ in positional]
    if isinstance(node.func, ast.Attribute):
        name = node.func.attr
        return fast_paths.method(m, site, name, callee, plain, monitor.method_call(m, site, name, arguments))
    variable = c.scopes.variables.get(node.func)
    if plain and len(plain) == 1 and variable and c.fixed(variable) == _LEN:
        return fast_paths.length(m, site, plain[0], lambda value: call(m, site, _LEN, [value]))

    def run(frame: Frame) -> Operand:
        try:
            return call(m, site, callee(frame), *arguments(frame))
        except (Exception, Halt) as error:
            m.blame(error, node)
            raise

    return run
