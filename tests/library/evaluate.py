"""Runs plan source through the library's tables, with no labels, and through CPython to compare."""

import ast
import builtins
import contextlib
import io
import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from importlib import import_module
from zoneinfo import ZoneInfo

from bactrian.interpreter import library, services
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.library import operators
from bactrian.interpreter.library.entry import Entry, Method, Result
from bactrian.interpreter.values.sets import PlanSet
from tests.library.samples import modules_of

NOW = datetime(2024, 5, 15, 9, 30, tzinfo=ZoneInfo("Asia/Tokyo"))


class FakeServices:
    def __init__(self, seconds):
        self.deadline = time.thread_time() + seconds

    def reserve(self, size):
        if size > 200_000_000:
            raise Exhausted("memory", "too large")

    def spend(self, steps):
        pass

    def seconds_left(self):
        return self.deadline - time.thread_time()

    def now(self):
        return NOW

    def iterator(self, items, name):
        return iter(items)


class Function:
    """Like a plan's function, it is not callable from Python."""

    def __init__(self, invoke):
        self.invoke = invoke


class Evaluation:
    """`ran` lists each entry that was called, with its result."""

    def __init__(self, source, *, seconds=60, **variables):
        self.ran = []
        names = {**library.BUILTINS, **{name: library.MODULES[name] for name in modules_of(source)}, **variables}
        token = services.current.set(FakeServices(seconds))
        try:
            for statement in ast.parse(source).body:
                self.value = self.execute(statement, names)
            self.value = _drained(self.value)
        finally:
            services.current.reset(token)

    def call(self, callee, /, *arguments, **keywords):
        if isinstance(callee, Function):
            return callee.invoke(*arguments)
        if isinstance(callee, Method):
            return self.call(callee.entry, callee.receiver, *arguments, **keywords)
        entry = library.constructor(callee) if isinstance(callee, type) else callee
        if not isinstance(entry, Entry):
            raise TypeError("not callable")

        def given(place, value):
            wanted = place in entry.calls and isinstance(value, Function | Entry | Method | type)
            return partial(self.call, value) if wanted else value

        arguments = [given(*pair) for pair in enumerate(arguments)]
        keywords = {name: given(name, value) for name, value in keywords.items()}
        if entry.cost:
            with contextlib.suppress(Exception):
                services.current.get().reserve(entry.cost(*arguments, **keywords))
        result = entry.run(*arguments, **keywords)
        assert entry.result is not Result.LAZY or isinstance(result, Iterator)
        self.ran.append((entry, result))
        return result

    def execute(self, node, names):
        value = partial(self.evaluate, names=names)
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]):
                names[name] = value(node.value)
            case ast.Assign(targets=[target]):
                self.call(operators.SET_ITEM, value(target.value), value(target.slice), value(node.value))
            case ast.Delete(targets=[target]):
                self.call(operators.DELETE_ITEM, value(target.value), value(target.slice))
            case ast.AugAssign(target=ast.Name(id=name)):
                names[name] = self.call(operators.IN_PLACE[type(node.op)], names[name], value(node.value))
            case ast.Expr():
                return value(node.value)
        return None

    def evaluate(self, node, names):
        value = partial(self.evaluate, names=names)
        match node:
            case None:
                return None
            case ast.Constant():
                return node.value
            case ast.Name():
                return names[node.id]
            case ast.NamedExpr():
                names[node.target.id] = value(node.value)
                return names[node.target.id]
            case ast.List() | ast.Tuple() | ast.Set():
                return {ast.List: list, ast.Tuple: tuple, ast.Set: PlanSet}[type(node)](map(value, node.elts))
            case ast.Dict():
                return dict(zip(map(value, node.keys), map(value, node.values), strict=True))
            case ast.Slice():
                return slice(value(node.lower), value(node.upper), value(node.step))
            case ast.Attribute():
                return library.attribute(value(node.value), node.attr)
            case ast.Subscript():
                return self.call(operators.GET_ITEM, value(node.value), value(node.slice))
            case ast.BinOp():
                return self.call(operators.BINARY[type(node.op)], value(node.left), value(node.right))
            case ast.UnaryOp():
                return self.call(operators.UNARY[type(node.op)], value(node.operand))
            case ast.Compare(ops=[comparison], comparators=[right]):
                return self.call(operators.COMPARE[type(comparison)], value(node.left), value(right))
            case ast.JoinedStr():
                return "".join(map(value, node.values))
            case ast.FormattedValue():
                return self.call(operators.FORMAT, value(node.value), node.conversion, value(node.format_spec) or "")
            case ast.Lambda():
                parameters = [parameter.arg for parameter in node.args.args]
                return Function(
                    lambda *given: self.evaluate(node.body, names | dict(zip(parameters, given, strict=True)))
                )
            case ast.Call():
                keywords = {keyword.arg: value(keyword.value) for keyword in node.keywords}
                return self.call(value(node.func), *map(value, node.args), **keywords)
        raise NotImplementedError(ast.dump(node))


def _drained(value):
    return list(value) if isinstance(value, Iterator) else value


def _printed(*values, **options):
    builtins.print(*values, **options, file=(output := io.StringIO()))
    return output.getvalue()


def in_cpython(source, **variables):
    names = {name: import_module(name) for name in modules_of(source)} | {"print": _printed} | variables
    *statements, last = ast.parse(source).body
    exec(compile(ast.Module(statements, []), "<sample>", "exec"), names)
    return _drained(eval(compile(ast.Expression(last.value), "<sample>", "eval"), names))


def in_library(source, **options):
    return Evaluation(source, **options).value


def outcome(run, source, **variables):
    """What a plan could print of the result, or the class of the error."""
    try:
        return repr(run(source, **variables))
    except Exception as error:
        return type(error).__name__
