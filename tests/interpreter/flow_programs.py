"""Hypothesis strategies for programs that move data about by branches, aliases, closures, iterators and exceptions.

The programs use the tools of `worlds`. Every choice is a draw whose simplest outcome comes first, and a variable is
defined only if it is mentioned, so a failing program shrinks to a few lines.
"""

import re
from functools import cache
from typing import NamedTuple

from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from tests.interpreter.worlds import SOURCES

# $int, $list and so on stand for an expression of that type; $n, $a ... for a variable; $block for statements.
EXPRESSIONS = {
    "int": [
        "($int + $int) % 3", "len($list)", "($int if $bool else $int)", "($int or $int)", "($int and $int)",
        "sum($iterable)", "max($iterable, default=$int)", "min($list, key=$function, default=0)", "len($dict)",
        "$dict.get($key, $int)", "next($iterator, $int)", "$function($int)", "$record.x", "$record.y",
        "($list + [0])[0]", "([0] + $list)[-1]", "[$int, $int, $int][$int % 3]", "$list.count($int)",
        "$dict.setdefault($key, $int)", "$dict.pop($key, $int)", "int($bool)", "len($s)", "load()",
        "$function(*[$int])", "$function(**{'v': $int})", "len(str($list))", "len(f'{$dict}')", "len(groups)",
        "len(groups[$key])", "sum($dict.values())", "functools.reduce(lambda p, q: $function(q), $iterable, 0)",
        "$list[$int]", "$dict[$key]", "2 // $int", "next($iterator)", "$list.pop()", "maybe", "$list.pop($int)",
        "$tuple[0]", "$tuple[-1]", "span().low", "table()[$int % 2]['j']", "fetch($int)", "${source}_check()",
        "operator.attrgetter('x')($record)", "operator.attrgetter('inner.y')(Outer($record))", "getattr($record, 'y')",
        "operator.itemgetter(0)($tuple)", "len($text)", "$text.count('1')",
        "sum(fetch(v) + $int for v in $iterable)", "max((fetch(2 * v) for v in $iterable), key=$function, default=0)",
        "${source}_text().count($text)", "len('-'.join(f'{$source(v % 3)}' for v in $iterable))",
    ],
    "bool": [
        "$int == $int", "$int < $int", "$int", "$int == 1", "not $list", "$int in $list", "$key in $dict",
        "($bool and $bool)", "($bool or $bool)", "$list == $list", "$list is $list", "$int in $iterator",
        "any($function(v) for v in $iterable)", "0 < $int <= $int", "$int in $s", "$record == $record",
        "'1' in $text", "$int not in $tuple", "isinstance($int, int)", "$int is None", "all($iterable)",
    ],
    "key": ["'k'", "'j'", "'kjm'[$int % 3]"],
    "list": [
        "[$int, $int]", "[]", "[$int]", "($list if $bool else $list)", "($list or $list)", "grid[$int % 2]", "grid[0]",
        "list($iterable)", "sorted($iterable)", "sorted($list, key=$function)", "$list[$int:]", "$list.copy()",
        "[$int for v in $iterable if $bool]", "[$function(v) for v in $iterable]", "[*$iterable, $int]",
        "[q for p in grid for q in p]", "$list + $list", "$record.items", "groups[$key]", "max(grid, key=len)",
        "pick($bool, $list, $list)", "box['k']", "box.get($key, $list)", "list($dict.values())", "sorted($s)",
        "[p + q for p, q in zip($iterable, $iterable)]", "[p for p, q in enumerate($iterable)]", "copy.copy(grid)[1]",
        "[p.y for p in inbox()]", "[p['k'] for p in table()]", "list($tuple)", "$list * ($int % 3)", "$list[::-1]",
        "[q for p, q in $dict.items()]", "heapq.nsmallest(2, $list, key=$function)", "list(set($iterable))",
    ],
    "tuple": ["($int, $int)", "($int,)", "($tuple + $tuple)", "($tuple + ()[$int:])", "$tuple[$int:]", "$tuple[:]",
              "$tuple * ($int % 2 + 1)", "tuple($tuple)", "(0, *$iterable)", "span()", "Row($int, $int)",
              "Row(0, $int)._replace(p=$int)", "($tuple if $bool else $tuple)"],
    "text": ["str($int)", "f'{$int} {$list}'", "($text + $text)", "$text.upper()", "$text[$int:]", "'%s' % $int",
             "$text.join(map(str, $iterable))", "$text.replace('1', $text)", "json.dumps($dict)", "str($record)",
             "re.sub('[a1]', lambda m: str($function(len(m.string))), $text)"],
    "dict": ["{'k': $int}", "{$key: $int, 'j': $int}", "($dict if $bool else $dict)", "{**$dict, 'm': $int}",
             "dict($dict)", "{$key: v for v in $iterable}", "$dict | $dict", "Pair(x=$int, y=$int).model_dump(exclude={'items'})",
             "table()[$int % 2]", "dict(zip('kj', $iterable))", "dict(k=$int)", "$dict.copy()"],
    "record": ["Pair(x=$int, y=$int)", "($record if $bool else $record)", "copy.copy($record)", "entry()",
               "inbox()[0]", "Pair(x=0, y=$int, items=$list).model_copy()"],
    "iterator": [
        "iter($list)", "(v for v in $list if $bool)", "($function(v) for v in $list)", "map($function, $list)",
        "filter($function, $list)", "numbers($int)", "($iterator if $bool else $iterator)", "reversed($list)",
        "itertools.chain($list, $iterator)", "itertools.takewhile($function, $list)", "itertools.islice($iterator, 2)",
        "(p for p, q in itertools.groupby($list))", "(q for p, q in zip($list, $iterator))",
        "itertools.accumulate($iterable, lambda p, q: $function(q))", "itertools.dropwhile($function, $iterable)",
    ],
    "iterable": ["$list", "$list", "$iterator", "range($int % 3)"],
    "function": ["(lambda v: $int)", "(lambda v: v + $int)", "($function if $bool else $function)", "abs",
                 "[f0, f1][$int % 2]", "counter()", "$list.count", "(lambda v: observe(v) or 0)"],
}  # fmt: skip
VARIABLES = {"n": ["n0", "n1", "n2"], "a": ["a0", "a1", "a2"], "d": ["d0", "d1"], "r": ["r0", "r1"]}
VARIABLES |= {"i": ["i0", "i1"], "f": ["f0", "f1", "tick", "abs"], "s": ["s0"], "t": ["t0", "t1"], "w": ["w0"]}
LEAVES = {"int": ["$n", "$n", "0", "1", "2"], "bool": ["$n", "$n == 1"], "key": ["'k'", "'j'"], "list": ["$a"]}
LEAVES |= {"dict": ["$d"], "record": ["$r"], "iterator": ["$i"], "iterable": ["$a"], "function": ["$f"]}
LEAVES |= {"tuple": ["$t"], "text": ["$w", "'a1'"]}
READS = {"int": ["$source(0)", "$source(1)", "$source(2)"], "bool": ["$source(0)", "$source(1) == 1"]}
READS |= {"list": ["${source}_list()"], "text": ["${source}_text()"], "tuple": ["($source(2), 1)"]}

# Whether these throw depends on the type of an operand, which a secret has chosen before any `try`.
CHOSEN = {
    "whole": "[1, None, 'a']", "text": "['a', 1, None]", "row": "[[1, 2], None, (1,)]", "mapping": "[{'k': 1}, None, [0]]",
    "hashable": "['k', [], (1, {})]", "action": "[abs, None, len]", "fielded": "[Pair(x=0, y=1), None, 1]",
}  # fmt: skip
MISUSES = [
    "len(text)", "len(row)", "len(mapping)", "whole + 1", "$n * whole", "-whole", "whole < 2", "$a[whole]", "$a[:whole]",
    "f'{whole:d}'", "range(whole)", "text.lower()", "text + 'a'", "'a' in text", "row[0]", "[*row]", "sorted(row)",
    "$n, $n = row", "[v for v in row]", "$a += row", "max(*row)", "zip($a, row)", "mapping['k']", "mapping.get('k')",
    "mapping['j'] = 0", "{**mapping}", "$d.update(mapping)", "{hashable}", "{hashable: 0}", "hashable in $d",
    "$d.get(hashable)", "action(1)", "sorted($a, key=action)", "fielded.x", "fielded.y = 0", "fielded.x += 1",
]  # fmt: skip

SIMPLE = [
    "$n += 1", "$n = $int", "$n = $int", "$misuse", "$misuse", "$t = $tuple", "$tuple", "$w = $text", "$w += $text", "print($int)",
    "print($text, end=$text)", "observe(*$list)", "observe(**$dict)", "observe($tuple, named=$record)",
    "$n += $int", "$a = $list", "$a = $list", "$d = $dict", "$r = $record", "$i = $iterator",
    "$list.append($int)", "$a.append($int)", "$a += $iterable", "$list.extend($iterable)", "$list[:1] = [$int]",
    "$dict[$key] = $int", "$d['k'] = $int", "$dict.update($dict)", "$record.x = $int", "$r.y += 1", "$list.reverse()",
    "$list.sort(key=$function)", "$list.sort(key=lambda v: observe(v) or 0)", "$t + ()[$hint:]", "$t[$hint:]",
    "$list.insert($int, $int)", "$list.clear()", "grid[$int % 2] = $list", "$int", "$int",
    "box[$key] = $list", "$s.add($int)", "$s.discard($int)", "$n, $n = $int, $int", "$n, *$a = [$int, *$iterable]",
    "tick = $function", "store($int)", "$observe", "$observe", "$observe", "maybe = $int", "push($list, $int)",
    "$r.items = $list", "[($n := v) for v in $iterable if $bool]", "$bool and $list.append(1)", "$list[0] = $int",
    "($d if $hint else $d)[$key] = $int", "$d['kjm'[$hint]] = $int", "$n = sum(map(lambda v: $hint, $a))",
    "[$observe for v in $iterable]", "$n, $n = $iterable", "del $list[$int]", "del $dict[$key]", "del maybe",
    "assert $bool", "add = $list.append; add($int)", "$dict['k'] += 1", "grid[0] += [$int]", "list.append($list, 1)",
]  # fmt: skip
COMPOUND = [
    "if $bool:\n$block", "if $bool:\n$block", "if $bool:\n$block\nelse:\n$block", "if $bool:\n$escape",
    "if $bool:\n$escape\nelif $bool:\n$block", "for $n in $bounded:\n$loop", "for v in $bounded:\n$loop\nelse:\n$block",
    "while $bool and next(fuel, 0):\n$loop", "try:\n$risky\nexcept Exception:\n$block",
    "try:\n$risky\nexcept (KeyError, ValueError) as e:\n    observe(str(e))\nexcept Exception:\n$block\nelse:\n$block",
    "try:\n    try:\n    $risky\n    finally:\n    $block\nexcept Exception:\n    pass", "try:\n$block\nfinally:\n$block",
    "for v in range(3):\n    if $hint:\n    $leave\n$loop", "try:\n    2 // $hint\n$risky\nexcept Exception:\n    pass",
    "try:\n    try:\n        [0][$hint]\n    $risky\n    finally:\n        observe($n)\n    $block\nexcept Exception:\n    pass",
    "def early(v):\n    if $hint:\n        return $int\n    $list.append(v)\n    return $int\n$n = early(1)",
    "def some():\n    if $hint:\n        yield 2\n    seen = 0\n    yield lambda: seen\n    seen = 1\n    yield 1\n$i = (0 if callable(p) else p for p in some())",
    "try:\n    $misuse\n    $n = $int\nexcept Exception:\n$block", "try:\n    $misuse\n$risky\nexcept Exception:\n    pass",
    *["try:\n    $misuse\n    observe(0)\nexcept Exception:\n    pass"] * 3,
    "if $hint:\n$block", "for v in range($hint):\n$loop",
    "match $int:\n    case 0:\n    $block\n    case v if $bool:\n    $block",
    "match $list:\n    case [n0, *a0]:\n    $block\n    case _:\n    $block",
    "match $dict:\n    case {'k': 1, **d1}:\n    $block",
]  # fmt: skip
MAY_THROW = re.compile(r"^\$misuse|\$list\[\$int\]|\$dict\[\$key\]$|//|next\(\$iterator\)|\.pop\((\$int)?\)|^maybe$|^fetch|_check|^del |^assert|\[0\] = |\$n = \$iterable|'k'\] \+=")  # fmt: skip

SETUP = {
    "copy": "import copy", "functools": "import functools", "itertools": "import itertools",
    "collections": "import collections", "heapq": "import heapq", "json": "import json", "operator": "import operator",
    "re": "import re", "Row": "Row = collections.namedtuple('Row', 'p q')", "t0": "t0 = ($start, $start)", "t1": "t1 = (1,)",
    "Outer": "Outer = collections.namedtuple('Outer', 'inner')", "w0": "w0 = 'a'",
    "Pair": "class Pair(BaseModel): x: int; y: int; items: list[int] = []",
    "n0": "n0 = 0", "n1": "n1 = $start", "n2": "n2 = 2", "a0": "a0 = $items", "a1": "a1 = [$start]", "a2": "a2 = a0",
    "grid": "grid = [a1, [1, 1]]", "box": "box = {'k': a0}", "d0": "d0 = {'k': 1}", "d1": "d1 = {'j': $start, 'k': 0}",
    "r0": "r0 = Pair(x=0, y=1)", "r1": "r1 = Pair(x=2, y=$start)", "s0": "s0 = {1}", "fuel": "fuel = iter([1, 1, 1])",
    "groups": "groups = collections.defaultdict(list)", "maybe": "if n0:\n    maybe = 0",
    "pick": "def pick(first, one, other):\n    if first:\n        return one\n    return other",
    "push": "def push(items, item):\n    own = []\n    own.append(item)\n    items.extend(own)",
    "counter": "def counter():\n    count = 0\n    def step(v):\n        nonlocal count\n        count += 1\n        return count\n    return step",
    "tick": "tick = counter()",
    **{name: f"{name} = {options}[$source(0) % 3]" for name, options in CHOSEN.items()},
    "f0": "$f0", "f1": "$f1", "numbers": "$numbers", "i0": "i0 = iter([0, 1, 2, 1, 0])", "i1": "i1 = $live",
}  # fmt: skip
WORDS = VARIABLES | {
    "source": list(SOURCES), "hint": READS["int"][:2], "start": ["1", *READS["int"]], "misuse": MISUSES,
    "items": ["[0, 1]", "[0, 1]", "[$start, $start]", "${source}_list()"],
    "leave": ["    break", "    continue"], "live": ["iter(a0)", "reversed(a1)", "(v for v in [2, 1, 0])"],
    "observe": ["observe($n)", "observe($int)", "observe($int)", "observe($list)", "observe($dict)"],
    "bounded": ["range($int % 3)", "$list[:3]", "itertools.islice($iterable, 3)", "$i"],
}  # fmt: skip
# For each function: what it may not mention, so that nothing recurses; how it can leave; and its last line.
FUNCTIONS = {
    "f0": (("f0", "f1", "tick", "numbers"), ("return $int",), "return $int"),
    "f1": (("f1", "tick", "numbers"), ("return $int",), "return $int"),
    "numbers": (("numbers", "f1"), ("return", "yield $int"), "yield v"),
}
# A program ends by observing these as the members of one list. Its other variables are observed as they are kept.
LAST_READS = {
    "a0": "a0, len(a0)", "a1": "a1, a1[:1]", "d0": "d0.get('k'), list(d0)", "d1": "d1, d1.get('j')", "r0": "r0.x, r0.y",
    "r1": "r1", "t0": "t0", "s0": "s0", "grid": "grid", "groups": "groups", "i0": "next(i0, 9)", "i1": "next(i1, 9)",
    "tick": "tick(0)",
}  # fmt: skip
_HOLE = re.compile(r"( *)\$\{?([a-z0-9]+)(?:(?<=\{source)\})?")


class _Scope(NamedTuple):
    depth: int = 2
    escapes: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    guarded: bool = False


@cache
def _templates(kind, scope):
    """What can stand for `kind`, simplest first. A template is repeated to make it likelier."""
    if kind in WORDS:
        options = WORDS[kind]
    elif kind == "escape":
        options = ["pass"] * (not scope.escapes) + [*scope.escapes] + ["raise ValueError($int)"] * scope.guarded
    elif kind == "statement":
        compound = [each for each in COMPOUND if scope.depth > 1 or "def " not in each] * (2 if scope.depth > 0 else 0)
        options = SIMPLE + compound + ["yield $int"] * (40 if "return" in scope.escapes else 0)
    else:
        compound = [f"({each})" for each in EXPRESSIONS[kind]] if scope.depth > 0 else []
        share = max(len(compound), 10)
        leaves, reads = LEAVES[kind], READS.get(kind, [])
        options = leaves * (3 * share // 2 // len(leaves)) + reads * (share // 2 // max(len(reads), 1)) + compound
    # Outside `try` an error ends the run. Only a failing read is worth that: it may overtake later lines.
    risky = [each for each in options if "fetch" not in each and MAY_THROW.search(_bare(each))]
    # The risky come last, so that a draw keeps its meaning when shrinking lifts it out of a `try`.
    options = [each for each in options if each not in risky] + risky * scope.guarded
    return st.sampled_from([each for each in options if not any(name in each for name in scope.hidden)])


def _bare(template):
    return template[1:-1] if template.startswith("(") and template.endswith(")") else template


@cache
def _code(kind, scope):
    """A strategy of its own for each part lets Hypothesis delete it, or put one of its parts in its place."""
    inner = scope._replace(depth=max(scope.depth - 1, 0))
    if kind in ("block", "loop", "risky"):
        escapes = tuple(dict.fromkeys([*scope.escapes, "break", "continue"])) if kind == "loop" else scope.escapes
        return _block(inner._replace(escapes=escapes, guarded=scope.guarded or kind == "risky"))
    if kind in FUNCTIONS:
        return _function(kind)
    if kind in VARIABLES or kind in ("source", "leave", "live"):
        return _templates(kind, scope)
    return _filled(_templates(kind, scope), inner if kind in EXPRESSIONS or kind == "misuse" else scope)


@st.composite
def _filled(draw, templates, scope):
    return _fill(draw, draw(templates), scope)


def _fill(draw, template, scope):
    def part(match):
        margin, kind = match.groups()
        if kind in ("block", "loop", "risky", "escape"):
            return "\n".join(f"{margin}    {line}" for line in draw(_code(kind, scope)).split("\n"))
        return margin + draw(_code(kind, scope))

    return _HOLE.sub(part, template)


def _block(scope, longest=2):
    return st.lists(_code("statement", scope), min_size=1, max_size=longest).map("\n".join)


@st.composite
def _function(draw, name):
    hidden, escapes, last = FUNCTIONS[name]
    body = _fill(draw, f"$block\n    {last}", _Scope(draw(st.sampled_from([1, 2])), escapes, hidden))
    shared = [each for each in (*SETUP, "add") if each in _names(body)]
    return f"def {name}(v):\n" + f"    global {', '.join(shared)}\n" * bool(shared) + body


def _names(code):
    return set(re.findall(r"\w+", code))


@st.composite
def programs(draw):
    body = draw(_block(_Scope(), longest=3))
    definitions, mentioned = {}, _names(body)
    while missing := [name for name in SETUP if name in mentioned and name not in definitions]:
        for name in missing:
            definitions[name] = _fill(draw, SETUP[name], _Scope())
            mentioned |= _names(definitions[name])
    reads = ", ".join(reads for name, reads in LAST_READS.items() if name in definitions)
    lines = [definitions[name] for name in SETUP if name in definitions]
    return "\n".join([*lines, body, *[f"observe([{reads}])"] * bool(reads)])


class Trial(NamedTuple):
    """A program, with the arguments for `leak`."""

    program: str
    base: dict[str, int]
    overlap: bool


def trials():
    variants = st.integers(0, 3 ** len(SOURCES) - 1).map(lambda n: {s: n // 3**i % 3 for i, s in enumerate(SOURCES)})
    return st.builds(Trial, programs(), variants, st.booleans())


def for_trials(check, count, shard=0, *, shrink=True):
    """Calls `check` on `count` trials, which `shard` decides. If one fails, raises the failure of the simplest."""
    phases = [Phase.generate, *[Phase.shrink] * shrink]
    chosen = settings(max_examples=count, phases=phases, derandomize=False, database=None, report_multiple_bugs=False)
    seed(shard)(chosen(given(trials())(lambda trial: check(trial))))()


def some_trials(count, shard=0):
    found = []
    for_trials(found.append, count, shard)
    return found
