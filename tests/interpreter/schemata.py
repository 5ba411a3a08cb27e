"""Compiles the monitor once with all its mutants in it, each behind a switch.

A mutant takes one label out of one call. `join(a, b)` has two and `join_all([a, *b])` one for each item listed; any
other call in `LABEL_MOVERS` has one, in which every label that it is given is `CLEAN`. With no mutant switched on, the
code does what it always did, and notes which mutants would have changed a label.
"""

import ast
import sys
from collections import Counter
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from typing import NamedTuple

MONITOR = Path(__file__).parents[2] / "interpreter" / "monitor"
LABEL_MOVERS = {"raised", "guard", "taint", "enter", "leave", "mark", "collapse", "observe"}
"""The functions and methods, beside the joins, that put a label somewhere."""


class Mutant(NamedTuple):
    function: str
    change: str
    """With `function`, a name that lasts while the code around it changes."""
    place: str


class Switchboard:
    """What instrumented code calls. Mutants are known by their index in `mutants`."""

    def __init__(self):
        self.mutants = []
        self.active = None
        self.reached = set()
        self._trees = {}
        self._names = Counter()

    def install(self):
        """Must come before the first import of the package."""
        assert "bactrian" not in sys.modules, "the monitor has already been imported as it is"
        for path in sorted(MONITOR.rglob("*.py")):
            tree = _Instrumenter(self, path).visit(ast.parse(path.read_text(encoding="utf-8")))
            self._trees[path.resolve()] = ast.fix_missing_locations(tree)
        sys.meta_path.insert(0, self)
        from bactrian.interpreter import labels

        self._labels = labels

    def add(self, function, change, place):
        self._names[function, change] += 1
        count = self._names[function, change]
        self.mutants.append(Mutant(function, change if count == 1 else f"{change} ({count})", place))
        return ast.Constant(len(self.mutants) - 1)

    def find_spec(self, name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name.startswith("bactrian.interpreter.monitor") else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin, self._trees[Path(spec.origin).resolve()], self)
        return spec

    def joined(self, first, *groups):
        """The join of groups of labels. Mutant `first + n` leaves out group `n`."""
        join_all = self._labels.join_all
        if self.active is not None:
            return join_all([label for at, group in enumerate(groups, first) if at != self.active for label in group])
        parts = [join_all(group) for group in groups]
        for at, part in enumerate(parts):
            if first + at not in self.reached and not join_all(parts[:at] + parts[at + 1 :]).covers(part):
                self.reached.add(first + at)
        return join_all(parts)

    def join(self, first, left, right):
        if self.active is None and left is not right:
            return self.joined(first, [left], [right])
        return right if self.active == first else left if self.active == first + 1 else self._labels.join(left, right)

    def argument(self, mutant, value):
        if type(value) is not self._labels.Label or value is self._labels.CLEAN:
            return value
        self.reached.add(mutant)
        return self._labels.CLEAN if self.active == mutant else value


class _Loader(SourceFileLoader):
    def __init__(self, name, path, tree, switchboard):
        super().__init__(name, path)
        self._tree, self._switchboard = tree, switchboard

    def exec_module(self, module):
        module.__mutants__ = self._switchboard
        exec(compile(self._tree, self.path, "exec", dont_inherit=True), vars(module))


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, switchboard, path):
        self._switchboard, self._path, self._scope = switchboard, path.relative_to(MONITOR), []

    def visit_FunctionDef(self, node):
        self._scope.append(node.name)
        self.generic_visit(node)
        self._scope.pop()
        return node

    visit_ClassDef = visit_FunctionDef

    def visit_Call(self, node):
        name, text = getattr(node.func, "id", None), ast.unparse(node)

        def add(what):
            return self._switchboard.add(".".join(self._scope), f"{text} without {what}", f"{self._path}:{node.lineno}")

        if name == "join":
            first, _ = [add(ast.unparse(argument)) for argument in node.args]
            return _ask("join", first, *self.generic_visit(node).args)
        if name == "join_all":
            if not isinstance(node.args[0], ast.List | ast.Tuple):
                return _ask("joined", add("any"), *self.generic_visit(node).args)
            first, *_ = [add(ast.unparse(item)) for item in node.args[0].elts]
            return _ask(
                "joined", first, *(ast.List([item], ast.Load()) for item in self.generic_visit(node).args[0].elts)
            )
        if (name or getattr(node.func, "attr", None)) not in LABEL_MOVERS:
            return self.generic_visit(node)
        mutant = add("its label")
        self.generic_visit(node)
        node.args = [each if isinstance(each, ast.Starred) else _ask("argument", mutant, each) for each in node.args]
        for keyword in node.keywords:
            keyword.value = _ask("argument", mutant, keyword.value)
        return node


def _ask(method, *arguments):
    return ast.Call(ast.Attribute(ast.Name("__mutants__", ast.Load()), method, ast.Load()), list(arguments), [])
