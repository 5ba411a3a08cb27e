"""Programs in which a secret decides whether an operation throws, by choosing the type or the shape of one operand.

The operand is chosen before the `try`, because choosing it inside would raise the context by itself.
"""

import ast
import copy
import textwrap

from tests.library.samples import modules_of

# Each form succeeds as written. It may use `DECLARATIONS`.
SYNTAX = [
    "1 + 2", "1.5 / 2", "'a' + 'b'", "[1] + [2]", "{'a': 1} | {'b': 2}", "-(1 + 1)", "not [1]", "1 < 2", "1 < 2 < 3",
    "'a' in 'ab'", "1 in [1]", "1 in {1: 2}", "1 in {1}", "1 in range(2)", "(1, 2) in {1: 2}.keys()", "0 or 1",
    "[1][0]", "{'a': 1}['a']", "{(1, 2): 3}[1, 2]", "'ab'[1]", "[1, 2][0:2:1]", "collections.defaultdict(int)['a']",
    "x = [1]; x[0] = 2", "x = {}; x['a'] = 2", "x = [1]; x[0:1] = [2]", "x = [1]; del x[0]", "x = {1: 2}; del x[1]",
    "x = 1; x += 2", "x = 'a'; x += 'b'", "x = [1]; x += [2]", "x = {}; x |= {1: 2}", "x = {'a': 1}; x['a'] += 2",
    "D(1).a", "R(1).a", "(1).real", "D(1).a = 2", "D(1).a += 2", "M(a=1).a = 2", "abs.__name__ if 0 else same.__name__",
    "same(1)", "same(*[1])", "same(**{'v': 1})", "abs(*[1])", "dict(**{'a': 1}, b=2)", "(lambda *p, **q: 0)(*'a', **{})",
    "store(*[1])", "f = 'a'.upper; f()", "list.append([1], 2)", "print(1, 2)",
    "p, q = [1, 2]", "p, q = iter('ab')", "p, *q = [1, 2]", "(p, q), r = (1, 2), 3", "[*[1], 2]", "(*{1: 2},)",
    "{1: 2}", "{(1, 2): 3}", "{**{1: 2}}", "{1, 2}", "{*[1]}", "f'{1}'", "f'{1:d}'", "f'{1.5!r:{6}}'",
    "[v for v in [1]]", "{v for v in [1]}", "{v: 0 for v in [1]}", "[w for v in [[1]] for w in v]", "(v for v in [1])",
    "list(p for p, q in [(1, 2)])", "[v + 1 for v in [1] if v > 0]", "for v in [1]: pass", "for p, q in [(1, 2)]: pass",
    "for p, (q, r) in {1: (2, 3)}.items(): pass", "def g(): yield from [1]\nlist(g())", "assert 1", "assert [1], 'a'",
    "try: raise KeyError\nexcept (ValueError, KeyError): pass", "try: raise OSError(1) from None\nexcept OSError: pass",
    "match 1:\n case 1: pass", "match [1, 2]:\n case [p, *q]: p + 1", "match {'a': 1}:\n case {'a': p, **q}: p + 1",
    "c = D\nmatch D(1):\n case c(p): p + 1", "match 1:\n case p if p > 0: pass", "@same\ndef g(): pass",
    "class C(BaseModel):\n a: int = 1", "class C(Enum):\n A = 1",
    "len('a')", "len([1])", "'a'.lower()", "{'a': 1}.get('a')", "{'a': 1}.pop('a')", "[1].pop(0)", "[1].insert(0, 2)",
    "[1].extend(iter([2]))", "dict([(1, 2)])", "sorted([2, 1], reverse=True)", "max([2, 1], key=abs)", "next(iter([1]))",
]  # fmt: skip
# These stop half-way, outside any `try`, and are resumed inside one.
PAUSING = [
    "dict(**{'b': 1}, a=(yield))", "same(*[], v=(yield))", "same(**{}, v=(yield))", "{*[], *((yield) or [])}",
    "{1: (yield)}", "{**{}, 1: (yield)}", "[1][(yield) or 0]", "1 + ((yield) or 1)", "1 < 2 < ((yield) or 3)",
    "[1].count((yield))", "x = [1]; x[0] += (yield) or 1", "D(1).a += (yield) or 1", "f'{1:{(yield) or 2}}'",
    "for v in [1, 2]: v + 1; yield", "yield from [1]", "assert 1, (yield 1)", "try: 1 + 2\nfinally: yield",
]  # fmt: skip
DECLARATIONS = {
    "same": "def same(v):\n    return v",
    "M": "class M(BaseModel):\n    a: int",
    "D": "import dataclasses\n@dataclasses.dataclass\nclass D:\n    a: int",
    "R": "import typing\nclass R(typing.NamedTuple):\n    a: int",
}
# The first few are of no use to most operations; the rest take other paths through them.
STRANGERS = [
    "None",
    "[[]]",
    "0",
    "'z'",
    "{}",
    "[]",
    "-9",
    "1.5",
    "(1, None)",
    "{'a': None}",
    "frozenset([2])",
    "len",
    "int",
]
CHANGES = {
    ast.List: ["chosen.clear()", "chosen.append(None)", "chosen[:1] = [[]]"],
    ast.Dict: ["chosen.clear()", "chosen['a'] = None", "chosen[0] = []"],
    ast.Set: ["chosen.clear()", "chosen.add(None)"],
}
_CAUGHT = "    ok = True\nexcept Exception:\n    ok = False\nobserve(1, ok)"
SETTINGS = {
    "try": "try:\n{0}\n" + _CAUGHT,
    "function": "def attempt():\n{0}\ntry:\n    attempt()\n" + _CAUGHT,
    "generator": "def attempt():\n    yield\n{0}\n    yield\nsteps = attempt()\nnext(steps)\ntry:\n    next(steps)\n" + _CAUGHT,
    "finally": "ok = False\nfor _ in [1]:\n  try:\n{0}\n    ok = True\n  finally:\n    break\nobserve(1, ok)",
}  # fmt: skip
RESUMED = "def attempt():\n{0}\n    yield 2\n    yield\nsteps = attempt()\nobserve(2, next(steps))\ntry:\n    next(steps)\n" + _CAUGHT  # fmt: skip


def programs(form, setting, strangers=STRANGERS):
    """For each operand of `form`, programs in which `secret(0)` replaces or changes it; and the variants that do so."""
    names = {node.id for node in ast.walk(ast.parse(form)) if isinstance(node, ast.Name)}
    header = [f"import {module}" for module in modules_of(form)]
    header += [code for name, code in DECLARATIONS.items() if name in names]
    for operand, rest in _hoisted(form):
        text, body = ast.unparse(operand), setting.format(textwrap.indent(rest, "    "))
        choices = [(f"chosen = [{text}, {', '.join(strangers)}][secret(0)]", len(strangers))]
        if changes := CHANGES.get(type(operand)):
            branches = [f"if secret(0) == {number}: {change}" for number, change in enumerate(changes, 1)]
            choices += [(f"chosen = {text}\n{branch}", len(changes)) for branch in branches]
        for choice, count in choices:
            yield "\n".join([*header, choice, body]), range(1, count + 1)


def _hoisted(form):
    """Each expression that could be evaluated before the form, and the form with `chosen` in its place."""
    tree = ast.parse(form)
    own = {getattr(node, "arg", None) or getattr(node, "name", None) for node in ast.walk(tree)}
    own |= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    fixed = {part for node in ast.walk(tree) if isinstance(node, ast.pattern) for part in ast.walk(node)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            fixed.update(node.values)
        elif isinstance(node, ast.FormattedValue):
            fixed.add(node.format_spec)
        elif isinstance(node, ast.Expr):
            fixed.add(node.value)
    for index, node in enumerate(ast.walk(tree)):
        if not isinstance(node, ast.expr) or isinstance(node, ast.Starred | ast.Slice | ast.YieldFrom) or node in fixed:
            continue
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            continue
        if not any(isinstance(part, ast.Yield) or getattr(part, "id", "") in own for part in ast.walk(node)):
            twin = list(ast.walk(rest := copy.deepcopy(tree)))[index]
            twin.__class__, twin.id = ast.Name, "chosen"
            yield node, ast.unparse(rest)
