"""Programs in which every input of one operation on a container comes from a source of its own.

`secret` chooses the container `x` from `a` and `b`, `wage` has changed them earlier, `web` gives the key `k`, and `mail`
gives the value `v` and the container `y`. Each of them can change the result, so an operation that forgets one input is
found by varying that source. In variant 2 an input is of a kind that fails, which shows inside `try`.
"""

from itertools import product
from typing import NamedTuple

from tests.interpreter.sweeps import program


class Kind(NamedTuple):
    containers: str
    """Values for `a` and `b`."""
    keys: str
    others: str
    """Values for `y`."""
    histories: list[str]
    """Ways to change the container `c`: by a branch, by a chosen key, and by a stored value."""
    reads: str
    operations: list[str]


_ITERATING = [
    "r = list(x)", "r = [*x, *y]", "r = len(x)", "r = bool(x)", "r = k in x", "r = x == y", "r = str(x)", "r = sorted(x)",
    "r = list(zip(x, y))", "r = list(enumerate(x, web(0)))", "r = next(iter(x), v)", "r = max(x, default=v)",
    "for r in x: observe(r)", "r = [observe() for _ in zip(x, (observe() for _ in y))]", "r, _ = x", "r, *_ = x",
    "i = iter(x); next(i); web(0) and x.clear(); r = next(i, v)", "r = list(itertools.chain(x, y))", "x.clear()", "r = x.copy()",
    "r = list(itertools.islice(x, web(0), None))", "r = isinstance(x, [list, dict, 0][web(0)])",
]  # fmt: skip
KINDS = {
    "list": Kind(
        "[3, 1], [4, 6, 5]", "[0, 1, 'a']", "[[7], [], None]",
        ["if wage(0): c.pop()", "if wage(0) == 2: c.clear()", "c.insert(wage(0), 9)", "c[0] = [8, 0, None][wage(0)]"],
        "c[:1], c[-1:]",
        [
            *_ITERATING, "r = x[k]", "r = x[k:]", "x[k] = v", "x[k] += v", "x[k:] = y", "del x[k]", "del x[k:]",
            "x.append(v)", "x.extend(y)", "x.extend(iter(y))", "x += y", "x += iter(y)", "x *= k", "x.insert(k, v)",
            "r = x.pop()", "r = x.pop(k)", "x.remove([1, 3, 0][web(0)])", "x.reverse()", "x.sort(reverse=k)", "r = x + y",
            "r = y + x", "r = x * k", "r = list(reversed(x))", "r = sorted(x, key=[None, str, 0][web(0)])",
            "r = sorted(x, key=lambda n: n, reverse=k)", "r = min(x, key=[abs, operator.neg, 0][web(0)])",
            "x.sort(key=lambda n: n * (1 - 2 * k))", "r = x[0] < v", "r = v < x[0]", "heapq.heappush(x, v)",
            "r = dict(zip(x, y))", "r = (lambda p, q: p)(*x)", "r = list(filter(lambda n: n > 3 * k, x))",
            "match x:\n case [r, _]: pass\n case [_, *r]: pass",
        ],
    ),
    "dict": Kind(
        "{'p': 3, 'q': 1}, {'r': 4, 'p': 6}", "['p', 'q', []]", "[{'p': 7}, {'s': 2}, None]",
        ["if wage(0): del c['p']", "if wage(0): c['s'] = 2", "c['pqs'[wage(0)]] = 9", "c['p'] = [8, 0, None][wage(0)]"],
        "c.get('p'), c.get('q'), list(c)",
        [
            *_ITERATING, "r = x[k]", "r = x['p']", "x[k] = v", "x['q'] = v", "x[k] += v", "del x[k]", "del x['p']",
            "r = x.get(k, v)", "r = x.get('q', v)", "r = x.pop(k)", "r = x.pop(k, v)", "r = x.setdefault(k, v)",
            "r = x.popitem()", "x.update(y)", "x.update(q=v)", "x |= y", "r = x | y", "r = {**x, k: v, **y}",
            "r = dict(x, q=v)", "r = dict(x.items())", "r = list(x.values())", "r = list(reversed(x.items()))",
            "for _, r in x.items(): observe(r)", "r = (lambda p, q=0, **rest: (p, q, rest))(**x)", "r = '-'.join(x)",
            "x[k] = fetch(0)", "match x:\n case {'p': 3, **r}: pass\n case {'p': r}: pass",
        ],
    ),
    "set": Kind(
        "{3, 1}, {4, 6}", "[1, 4, []]", "[{1}, {4}, None]", ["if wage(0): c.pop()", "c.add(wage(0))"], "1 in c",
        ["x.add(k)", "x.discard(k)", "x.remove(k)", "x |= y", "x -= y", "r = x & y", "r = k in x", "r = x.pop()"],
    ),
    "counter": Kind(
        "collections.Counter('pq'), collections.Counter('r')", "['p', 'r', []]", "[['p'], ['s'], None]",
        ["if wage(0): c['s'] = 1", "c['p'] = [8, 0, None][wage(0)]"], "c['p']",
        ["x.update(y)", "x[k] += 1", "r = x[k]", "r = x.most_common(1)", "x.subtract(y)"],
    ),
    "defaultdict": Kind(
        "collections.defaultdict(list), collections.defaultdict(int)", "['p', 'r', []]", "[{'p': 7}, {'s': 2}, None]",
        ["if wage(0): c['p']"], "list(c)",
        ["r = x[k]", "x[k].append(v)", "r = x | y"],
    ),
    "record": Kind(
        "Data(3, 1), Data(4, 6)", "['a', 'b', 0]", "[Data(7), Data(2), None]",
        ["if wage(0): c.a = 9", "c.a = [8, 0, None][wage(0)]"], "c.a, c.b",
        [
            "r = x.a", "x.b = v", "x.a += v", "r = getattr(x, k)", "r = getattr(x, 'z', v)", "r = x == y",
            "r = operator.attrgetter(k)(x)", "r = dataclasses.replace(x, b=v)", "r = Data(x.a, b=v).a",
            "match x:\n case Data(3, r) | Data(b=r): pass",
        ],
    ),
    "model": Kind(
        "Model(a=[3], b=1), Model(a=[4], b=6)", "['a', 'b', 0]", "[{'a': [7]}, {'b': 2}, None]",
        ["c.b = wage(0)"], "c.a, c.b",
        ["x.b = v", "r = x.model_dump()['b']", "r = x.model_copy(update=y).b", "r = Model(**y).b", "r = Model(a=[v]).b"],
    ),
    "row": Kind(
        "Row(3, wage(0)), Row(4, 6)", "[0, 1, 'a']", "[(7,), (), None]", ["pass"], "c.a",
        ["r = x.b", "r = x[k]", "r = x + y", "r = x._replace(a=v).b", "r = operator.itemgetter(k)(x)"],
    ),
}  # fmt: skip
_SETTINGS = ["{}", "ok = False\ntry:\n    {}\n    ok = True\nexcept Exception:\n    pass\nobserve(ok)"]


def programs(name, operation):
    kind = KINDS[name]
    for history, setting in product(kind.histories, _SETTINGS):
        yield program(
            f"a, b = {kind.containers}\nfor c in (a, b):\n    {history}",
            f"x, k, r = [a, b, None][secret(0)], {kind.keys}[web(0)], 0",
            f"v, y = [5, 0, None][mail(0)], {kind.others}[mail(0)]",
            setting.format(operation.replace("\n", "\n" if setting == "{}" else "\n    ")),
            f"observe(r)\nfor c in (a, b):\n    observe(c, {kind.reads})",
        )


CASES = [(name, operation) for name, kind in KINDS.items() for operation in kind.operations]
