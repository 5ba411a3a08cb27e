"""CPython's parser as the oracle, and model-written snippets that cover the plan grammar."""

import ast
import sys
import warnings

from bactrian.grammar import parse_plan
from bactrian.grammar.errors import PlanSyntaxError

SNIPPETS = [
    "",
    "# only a comment",
    "x = 1  # no final newline",
    "a = b = c, *d = 1, 2,; pass;\n",
    "x += 1; y[0] //= 2; z.a **= 3; w >>= 1; v @= u",
    "x: int; y: list[str] = []; (z): int = 1; a.b: str = yield",
    "del a, b[0], (c.d, [e]),",
    "assert x, 'why'\nraise E from cause\nraise\nreturn *a, b\nglobal g, h\nnonlocal n",
    "import a.b as c, d\nfrom . import e\nfrom ...f.g import (h as i, j,)\nfrom k import *",
    "if a:\n    b\nelif (c := d):\n    e\n\n  # aside\nelse: f; g",
    "while x := f():\n\tbreak\nelse:\n\tcontinue",
    "for i, (j, *k) in *a, b:\n    pass\nelse:\n    pass",
    "try:\n    a\nexcept (A, B) as e:\n    b\nexcept:\n    c\nelse:\n    d\nfinally:\n    e",
    "try: a\nexcept* A as e: b\ntry: c\nfinally: d",
    "with a as b, c as (d, e): pass\nwith (a as b, c,): pass\nwith (a, b) as c: pass\nwith (a): pass",
    "@d\n@e.f(1)\ndef g(a, b=1, /, c: int = 2, *d: *T, e, f=3, **g: str) -> None:\n    '''Text.'''\n    yield from h",
    "async def f():\n    async with a as b: await c ** 2\n    async for d in e: [x async for x in y]",
    "@dataclass\nclass A(B, *c, d=1, **e):\n    x: int = 1\nclass F: pass\nclass G(): ...",
    "match x, *y:\n    case 1 | -2.5 | 1 + 2j | 'a' 'b' | None as z if z: pass\n    case a.b, *_: pass",
    "match (x):\n    case [a, *b] | (c,) | (): pass\n    case {'k': v, a.b: _, **r}: pass\n    case P(1, y=(z)): pass",
    "match = case = type = _ = 1\nmatch(x)\nmatch[x]: int\nmatch.case(match)",
    "a or b and not c < d <= e != f in g not in h is i is not j",
    "a | b ^ c & d << e + f * -g ** ~h // i % j @ k - (l + m) / n",
    "a if b else c if d else lambda e, f=1, /, *, g=2, **h: lambda *i: (yield)",
    "f(a, *b, c=1, *d, **e)(x for x in y)(z := 1).g[0]",
    "a[1:2, ::3, ..., *b][:][c:][:d:][e := 1][*f][g,]",
    "(), (1,), [], [*a, b], {1, *c}, {}, {1: 2, **d,}, ((e)), (f := 1, 2)",
    "[a for b in c if d if e for f, g in h or i], {j for j in k}, {l: m for l in n}, (o := p for p in q)",
    "0, 00, 1_000, 0xFF, 0o17, 0b1_0, 1., .5, 1e-3, 1_0.0_1E+2, 2j, 09.5, 1 .real, True, None",
    "1if x else 0b1and 2",
    r"""'a' "b" '''c'd''', u'e', r'\'\d', b'\x00\777\u1234' Rb'\n', '\N{BULLET}\u00e9\U0001F600\101\q'""",
    "s = '''one\ntwo\\\n''' \\\n    'three'\nt = [\n    1,  # one\n\n  2]",
    "é = 'ü' + ﬁ.名前  # ß",
    "f'a{b}c{d!r}{e:>{w}.{p}f}{{}}{f = }{g=:5}{h!s:}' 'i' f''",
    r"""rf'\d{a}\{b}', f'\N{BULLET}{c["k"]}\n{d != e}{(lambda: 1)()}{(f := 1)}{ {1: 2}[1] }{g:%H:%M}'""",
    'f"""{a}\n{f\'{b}\'} "c" """',
]

NEWER_FSTRINGS = {
    'f"{a["k"]}"': "f'{a[\"k\"]}'",
    'f"{f"{x:{"<"}5}"}"': "f'''{f\"{x:{'<'}5}\"}'''",
    "f'{a +\n  b  # sum\n}'": "f'{a + b}'",
    "f'{x!r }'": "f'{x!r}'",
}
"""What only Python 3.12 reads, and the same as Python 3.11 would have it."""


def cpython_tree(source):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError):
            return None


def dump(tree):
    """Places inside f-strings are left out before Python 3.12, which only guessed them."""
    if sys.version_info < (3, 12):
        for field in [node for node in ast.walk(tree) if isinstance(node, ast.FormattedValue)]:
            for node in ast.walk(field):
                node.lineno = node.col_offset = node.end_lineno = node.end_col_offset = 0
    return ast.dump(tree, include_attributes=True)


def refusal(source):
    try:
        parse_plan(source)
    except PlanSyntaxError as error:
        (diagnostic,) = error.diagnostics
        return diagnostic
    raise AssertionError(f"accepted: {source!r}")
