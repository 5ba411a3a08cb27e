"""Compiles `def`, `lambda` and `class`."""

import ast
from inspect import Parameter, Signature
from typing import Any

from bactrian.interpreter import monitor
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.analysis.resolve import defaults, parameters
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.library.entry import Entry, Result
from bactrian.interpreter.objects import Code, Expression, Frame, Function, Statement
from bactrian.interpreter.values.classes import Member, define_class
from bactrian.interpreter.values.records import MISSING


@compiles(ast.Lambda)
def _function(c: Compiler, node: ast.FunctionDef | ast.Lambda) -> Expression:
    meter = c.m.meter
    default_values = {parameter.arg: c.expression(value) for parameter, value in defaults(node.args).items()}
    body = node.body if isinstance(node.body, list) else [ast.copy_location(ast.Return(node.body), node.body)]
    collectors = [parameter for parameter in (node.args.vararg, node.args.kwarg) if parameter]
    with c.inside(node):
        variables = [c.scopes.variables[parameter] for parameter in parameters(node.args)]
        c.bound.update(variables)
        slots = {variable.name: variable.index for variable in variables}
        is_plain = not (collectors or node.args.kwonlyargs) and list(slots.values()) == list(range(len(slots)))
        code = Code(
            node=node,
            name=getattr(node, "name", "<lambda>"),
            signature=_signature(node.args),
            slots=slots,
            arity=len(slots) if is_plain else None,
            collectors={parameter.arg: c.site(parameter) for parameter in collectors},
            body=c.block(body),
            layout=c.layout(),
            effects=tuple(Site(runs={c.write_sets.routines[node]}).indirect_writes()),
            generator_place=c.site(node).inner if c.scope.is_generator else None,
            callees=lambda: set().union(*(site.callees for site in c.write_sets.routines[node].reached())),
            global_named=c.global_named,
        )

    def run(frame: Frame) -> Operand:
        meter.fuel -= 30
        return monitor.constant(Function(code, frame, {name: value(frame) for name, value in default_values.items()}))

    return run


def _signature(arguments: ast.arguments) -> Signature:
    optional = defaults(arguments)
    groups = {
        Parameter.POSITIONAL_ONLY: arguments.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: arguments.args,
        Parameter.VAR_POSITIONAL: [arguments.vararg] if arguments.vararg else [],
        Parameter.KEYWORD_ONLY: arguments.kwonlyargs,
        Parameter.VAR_KEYWORD: [arguments.kwarg] if arguments.kwarg else [],
    }
    return Signature(
        [
            Parameter(parameter.arg, kind, default=None if parameter in optional else Parameter.empty)
            for kind, group in groups.items()
            for parameter in group
        ]
    )


@compiles(ast.FunctionDef)
def _def(c: Compiler, node: ast.FunctionDef) -> Statement:
    decorators = [(c.expression(each), c.site(c.write_sets.applications[each])) for each in node.decorator_list]
    make, store = _function(c, node), c.bind(node)

    def run(frame: Frame) -> None:
        wrappers = [(evaluate(frame), site) for evaluate, site in decorators]
        function = make(frame)
        for wrapper, site in reversed(wrappers):
            function = monitor.call(c.m, site, wrapper, [function])
        store(frame, function)

    return run


@compiles(ast.ClassDef)
def _class(c: Compiler, node: ast.ClassDef) -> Statement:
    """A class is made by the library's rule, so it carries the labels of its defaults and types."""
    m, site, doc = c.m, c.site(node), ast.get_docstring(node)
    lines: list[tuple[str, ast.expr | None, ast.expr | None]] = []
    for member in node.body:
        if isinstance(member, ast.AnnAssign) and isinstance(member.target, ast.Name):
            lines.append((member.target.id, member.annotation, member.value))
        elif isinstance(member, ast.Assign):
            lines += [(target.id, None, member.value) for target in member.targets if isinstance(target, ast.Name)]
    header = [*node.decorator_list, *node.bases, *(keyword.value for keyword in node.keywords)]
    parts = [c.expression(part) for part in header + [part for _, *both in lines for part in both if part]]

    def define(*evaluated: Any) -> type:
        given = iter(evaluated)
        decorators, bases = [next(given) for _ in node.decorator_list], [next(given) for _ in node.bases]
        keywords = {keyword.arg or "**": next(given) for keyword in node.keywords}
        members = [Member(name, *(next(given) if part else MISSING for part in both)) for name, *both in lines]
        return define_class(node.name, bases, keywords, decorators, doc, members)

    entry, store = Entry("class", define, Result.FROZEN), c.bind(node)
    return lambda frame: store(frame, monitor.call_entry(m, site, entry, [part(frame) for part in parts]))
