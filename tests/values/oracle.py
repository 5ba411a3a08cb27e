"""Runs a snippet twice, on the real libraries and on our stand-ins, so that CPython is the judge.

The second run rewrites class statements, subscripts, `|`, calls and attributes to go where the evaluator sends them.
"""

import ast
import builtins
import datetime
import importlib
from enum import Enum

from typing_extensions import TypedDict

from bactrian.interpreter.library import schemas
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.values import annotations, classes, records, sets

DATES = {name: getattr(datetime, name) for name in ("date", "datetime", "timedelta")}


def real_names():
    return {
        name: getattr(importlib.import_module(module.name), name)
        for module in schemas.MODULES.values()
        for name in module.members
    } | {"TypedDict": TypedDict}


def our_names():
    names = {name: value for module in schemas.MODULES.values() for name, value in module.members.items()}
    return names | {"set": sets.PlanSet, "frozenset": sets.PlanFrozenSet, "_": Operations}


def inherited(table, cls, name):
    return next((table[base][name] for base in cls.__mro__ if name in table.get(base, ())), None)


class Operations:
    Member, MISSING, define, assign = classes.Member, records.MISSING, classes.define_class, records.set_field

    def call(function, /, *arguments, **keywords):
        if isinstance(function, type):
            for base, entry in schemas.CONSTRUCTORS.items():
                if issubclass(function, base):
                    return entry.run(function, *arguments, **keywords)
        return (function.run if isinstance(function, Entry) else function)(*arguments, **keywords)

    def attribute(value, name):
        if isinstance(value, records.Record) and name in vars(value):
            return vars(value)[name]
        if isinstance(value, records.Row) and name in records.field_names(type(value)):
            return value[records.field_names(type(value)).index(name)]
        if read := inherited(schemas.PROPERTIES, type(value), name):
            return read(value)
        table, cls = (schemas.CLASS_MEMBERS, value) if isinstance(value, type) else (schemas.METHODS, type(value))
        if entry := inherited(table, cls, name):
            return lambda *arguments, **keywords: entry.run(value, *arguments, **keywords)
        return getattr(value, name)

    def subscript(base, key):
        return annotations.subscript_form(base, key) if annotations.is_form(base) else base[key]

    def union(left, right):
        return (
            annotations.union_form(left, right)
            if annotations.is_form(left) or annotations.is_form(right)
            else left | right
        )


def operation(name, *arguments, keywords=()):
    return ast.Call(ast.Attribute(ast.Name("_", ast.Load()), name, ast.Load()), list(arguments), list(keywords))


def listed(nodes):
    return ast.List(list(nodes), ast.Load())


class Reroute(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        return operation("call", node.func, *node.args, keywords=node.keywords)

    def visit_Attribute(self, node):
        return operation("attribute", self.visit(node.value), ast.Constant(node.attr))

    def visit_Set(self, node):
        return ast.Call(ast.Name("set", ast.Load()), [listed(map(self.visit, node.elts))], [])

    def visit_Subscript(self, node):
        return operation("subscript", self.visit(node.value), self.visit(node.slice))

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return operation("union", node.left, node.right) if isinstance(node.op, ast.BitOr) else node

    def visit_Assign(self, node):
        if isinstance(target := node.targets[0], ast.Attribute):
            parts = self.visit(target.value), ast.Constant(target.attr), self.visit(node.value)
            return ast.Expr(operation("assign", *parts))
        return self.generic_visit(node)

    def visit_ClassDef(self, node):
        self.generic_visit(node)
        missing, members = ast.parse("_.MISSING", mode="eval").body, []
        for line in node.body:
            if isinstance(line, ast.AnnAssign):
                members.append(
                    operation("Member", ast.Constant(line.target.id), line.annotation, line.value or missing)
                )
            elif isinstance(line, ast.Assign):
                members.append(operation("Member", ast.Constant(line.targets[0].id), missing, line.value))
        keywords = ast.Dict([ast.Constant(word.arg) for word in node.keywords], [word.value for word in node.keywords])
        header = ast.Constant(node.name), listed(node.bases), keywords, listed(node.decorator_list)
        made = operation("define", *header, ast.Constant(ast.get_docstring(node)), listed(members))
        return ast.Assign([ast.Name(node.name, ast.Store())], made)


def run(source, *, ours, **extra):
    """The snippet's variables; `seen` lists the value, or the error, of each line that is an expression."""
    names = {
        "__name__": "__main__",
        "__builtins__": builtins,
        **DATES,
        **(our_names() if ours else real_names()),
        **extra,
    }
    seen = names["seen"] = []
    for statement in ast.parse(source).body:
        shown = isinstance(statement, ast.Expr)
        tree = ast.Expression(statement.value) if shown else ast.Module([statement], [])
        tree = ast.fix_missing_locations(Reroute().visit(tree) if ours else tree)
        try:
            value = eval(compile(tree, "<snippet>", "eval" if shown else "exec"), names)
        except Exception as error:
            seen.append(f"{type(error).__name__}: {error}")
        else:
            seen += [f"{value!r} / {value}"] * shown
    return names


def declare(source, **extra):
    """The variables of a snippet that must run without an error on the stand-ins."""
    names = run(source, ours=True, **extra)
    assert names["seen"] == []
    return names


def stand_ins(**classes):
    return {name: cls if issubclass(cls, Enum) else records.mirror(cls) for name, cls in classes.items()}
