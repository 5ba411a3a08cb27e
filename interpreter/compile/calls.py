"""Compiles calls."""

import ast

from bactrian.interpreter import monitor
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.compile.containers import starrable
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.monitor import call
from bactrian.interpreter.objects import Expression, Frame


@compiles(ast.Call)
def _call(c: Compiler, node: ast.Call) -> Expression:
    m, site = c.m, c.site(node)
    c.weight += 6
    callee = c.expression(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
    positional = starrable(c, node.args)
    arguments = monitor.arguments_of(m, positional, [(each.arg, c.expression(each.value)) for each in node.keywords])
    if isinstance(node.func, ast.Attribute):
        return monitor.method_call(m, site, node.func.attr, callee, arguments)

    def run(frame: Frame) -> Operand:
        try:
            return call(m, site, callee(frame), *arguments(frame))
        except (Exception, Halt) as error:
            m.blame(error, node)
            raise

    return run
