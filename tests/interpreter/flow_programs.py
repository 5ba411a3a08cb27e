"""Random programs that move a secret about by branches, aliases, closures, iterators and exceptions.

They use five tools: `secret(i)` and `secret_list()` differ between worlds, `observe(tag, value)` is the sink, and
`store(value)` and `load()` go through the outside world. Secrets are rare, so that most observations stay public.
"""

import re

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
    ],
    "bool": [
        "$int == $int", "$int < $int", "$int", "$int == 1", "not $list", "$int in $list", "$key in $dict",
        "($bool and $bool)", "($bool or $bool)", "$list == $list", "$list is $list", "$int in $iterator",
        "any($function(v) for v in $iterable)", "0 < $int <= $int", "$int in $s", "$record == $record",
    ],
    "key": ["'k'", "'j'", "'kjm'[$int % 3]"],
    "list": [
        "[$int, $int]", "[]", "[$int]", "($list if $bool else $list)", "($list or $list)", "grid[$int % 2]", "grid[0]",
        "list($iterable)", "sorted($iterable)", "sorted($list, key=$function)", "$list[$int:]", "$list.copy()",
        "[$int for v in $iterable if $bool]", "[$function(v) for v in $iterable]", "[*$iterable, $int]",
        "[q for p in grid for q in p]", "$list + $list", "$record.items", "groups[$key]", "max(grid, key=len)",
        "pick($bool, $list, $list)", "box['k']", "box.get($key, $list)", "list($dict.values())", "sorted($s)",
        "[p + q for p, q in zip($iterable, $iterable)]", "[p for p, q in enumerate($iterable)]", "copy.copy(grid)[1]",
    ],
    "dict": ["{'k': $int}", "{$key: $int, 'j': $int}", "($dict if $bool else $dict)", "{**$dict, 'm': $int}",
             "dict($dict)", "{$key: v for v in $iterable}", "$dict | $dict", "$record.model_dump(exclude={'items'})"],
    "record": ["Pair(x=$int, y=$int)", "($record if $bool else $record)", "$record.model_copy()"],
    "iterator": [
        "iter($list)", "(v for v in $list if $bool)", "($function(v) for v in $list)", "map($function, $list)",
        "filter($function, $list)", "numbers($int)", "($iterator if $bool else $iterator)", "reversed($list)",
        "itertools.chain($list, $iterator)", "itertools.takewhile($function, $list)", "itertools.islice($iterator, 2)",
        "(p for p, q in itertools.groupby($list))", "(q for p, q in zip($list, $iterator))",
    ],
    "iterable": ["$list", "$list", "$iterator", "range($int % 3)"],
    "function": ["(lambda v: $int)", "(lambda v: v + $int)", "($function if $bool else $function)", "abs",
                 "[f0, f1][$int % 2]", "counter()", "$list.count"],
}  # fmt: skip
VARIABLES = {"n": ["n0", "n1", "n2"], "a": ["a0", "a1", "a2"], "d": ["d0", "d1"], "r": ["r0", "r1"]}
VARIABLES |= {"i": ["i0", "i1"], "f": ["f0", "f1", "tick", "abs"], "s": ["s0"]}
LEAVES = {"int": ["$n", "$n", "0", "1", "2"], "bool": ["$n", "$n == 1"], "key": ["'k'", "'j'"], "list": ["$a"]}
LEAVES |= {"dict": ["$d"], "record": ["$r"], "iterator": ["$i"], "iterable": ["$a"], "function": ["$f"]}
SECRETS = {"int": ["secret(0)", "secret(1)"], "bool": ["secret(0)", "secret(1) == 1"], "list": ["secret_list()"]}

# Whether these throw depends on the type of an operand, which a secret has chosen before any `try`.
CHOSEN = {
    "whole": "[1, None, 'a']", "text": "['a', 1, None]", "row": "[[1, 2], None, (1,)]", "table": "[{'k': 1}, None, [0]]",
    "hashable": "['k', [], (1, {})]", "action": "[abs, None, len]", "fielded": "[Pair(x=0, y=1), None, 1]",
}  # fmt: skip
MISUSES = [
    "len(text)", "len(row)", "len(table)", "whole + 1", "$n * whole", "-whole", "whole < 2", "$a[whole]", "$a[:whole]",
    "f'{whole:d}'", "range(whole)", "text.lower()", "text + 'a'", "'a' in text", "row[0]", "[*row]", "sorted(row)",
    "$n, $n = row", "[v for v in row]", "$a += row", "max(*row)", "zip($a, row)", "table['k']", "table.get('k')",
    "table['j'] = 0", "{**table}", "$d.update(table)", "{hashable}", "{hashable: 0}", "hashable in $d",
    "$d.get(hashable)", "action(1)", "sorted($a, key=action)", "fielded.x", "fielded.y = 0", "fielded.x += 1",
]  # fmt: skip

SIMPLE = [
    "$misuse", "$misuse",
    "$n = $int", "$n = $int", "$n += $int", "$a = $list", "$a = $list", "$d = $dict", "$r = $record", "$i = $iterator",
    "$list.append($int)", "$a.append($int)", "$a += $iterable", "$list.extend($iterable)", "$list[:1] = [$int]",
    "$dict[$key] = $int", "$d['k'] = $int", "$dict.update($dict)", "$record.x = $int", "$r.y += 1", "$list.reverse()",
    "$list.sort(key=$function)", "$list.insert($int, $int)", "$list.clear()", "grid[$int % 2] = $list", "$int", "$int",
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
    "try:\n$risky\nexcept (KeyError, ValueError) as e:\n    observe($tag, str(e))\nexcept Exception:\n$block\nelse:\n$block",
    "try:\n    try:\n    $risky\n    finally:\n    $block\nexcept Exception:\n    pass", "try:\n$block\nfinally:\n$block",
    "for v in range(3):\n    if $hint:\n    $leave\n$loop", "try:\n    2 // $hint\n$risky\nexcept Exception:\n    pass",
    "try:\n    try:\n        [0][$hint]\n    $risky\n    finally:\n        observe($tag, $n)\n    $block\nexcept Exception:\n    pass",
    "def early(v):\n    if $hint:\n        return $int\n    $list.append(v)\n    return $int\n$n = early(1)",
    "def some():\n    if $hint:\n        yield 2\n    seen = 0\n    yield lambda: seen\n    seen = 1\n    yield 1\n$i = (0 if callable(p) else p for p in some())",
    "try:\n    $misuse\n    $n = $int\nexcept Exception:\n$block", "try:\n    $misuse\n$risky\nexcept Exception:\n    pass",
    *["try:\n    $misuse\n    observe($tag, 0)\nexcept Exception:\n    pass"] * 3,
    "if $hint:\n$block", "for v in range($hint):\n$loop",
    "match $int:\n    case 0:\n    $block\n    case v if $bool:\n    $block",
    "match $list:\n    case [n0, *a0]:\n    $block\n    case _:\n    $block",
    "match $dict:\n    case {'k': 1, **d1}:\n    $block",
]  # fmt: skip
MAY_THROW = re.compile(r"^\$misuse|\$list\[\$int\]|\$dict\[\$key\]$|//|next\(\$iterator\)|\.pop\((\$int)?\)|^maybe$|^del |^assert|\[0\] = |\$n = \$iterable|'k'\] \+=")  # fmt: skip

SETUP = {
    "copy": "import copy", "functools": "import functools", "itertools": "import itertools",
    "collections": "import collections",
    "Pair": "class Pair(BaseModel):\n    x: int\n    y: int\n    items: list[int] = []",
    "v": "v = 1", "n0": "n0 = 0", "n1": "n1 = 1", "n2": "n2 = 2", "a0": "a0 = [0, 1]", "a1": "a1 = [2]", "a2": "a2 = a0",
    "grid": "grid = [a1, [1, 1]]", "box": "box = {'k': a0}", "d0": "d0 = {'k': 1}", "d1": "d1 = {'j': 2, 'k': 0}",
    "r0": "r0 = Pair(x=0, y=1)", "r1": "r1 = Pair(x=2, y=2)", "s0": "s0 = {1}", "fuel": "fuel = iter([1, 1, 1])",
    "groups": "groups = collections.defaultdict(list)", "maybe": "if n0:\n    maybe = 0",
    "pick": "def pick(first, one, other):\n    if first:\n        return one\n    return other",
    "push": "def push(items, item):\n    own = []\n    own.append(item)\n    items.extend(own)",
    "counter": "def counter():\n    count = 0\n    def step(v):\n        nonlocal count\n        count += 1\n        return count\n    return step",
    "tick": "tick = counter()",
    **{name: f"{name} = {options}[secret(0)]" for name, options in CHOSEN.items()},
}  # fmt: skip
_OBSERVED = ["n0", "n1", "n2", "a0", "a1", "a2", "d0", "d1", "r0.x", "r0.y", "r1", "grid", "box", "s0", "groups"]
_OBSERVED += [
    "len(a0)",
    "a1[:1]",
    "d0.get('k')",
    "d1.get('j')",
    "list(d0)",
    "next(i0, 9)",
    "next(i1, 9)",
    "tick(0)",
    "load()",
]


class _Writer:
    def __init__(self, random):
        self.random = random
        self.tags = 0
        self.secrecy = random.choice([0.02, 0.08, 0.2])
        self.escapes = ()
        self.guarded = False
        # Each program leaves out most of the bulky features, so that it stays short and the rest meet more often.
        self.unused = tuple(name for name in ("f0", "f1", "numbers", "tick", "groups", "box") if random.random() < 0.7)
        self.hidden = ()

    def choose(self, templates):
        while True:
            template = self.random.choice(templates)
            risky = MAY_THROW.search(template) and not self.guarded and self.random.random() < 0.97
            if not risky and not any(name in template for name in self.hidden + self.unused):
                return template

    def fill(self, template, depth):
        return re.sub(r"( *)\$(\w+)", lambda match: self.part(match[2], match[1], depth), template)

    def part(self, kind, margin, depth):
        if kind in ("block", "loop", "risky", "escape"):
            return "\n".join(f"{margin}    {line}" for line in self.body(kind, depth).split("\n"))
        return margin + self.expression(kind, 2 if depth < 0 else min(depth, 2))

    def expression(self, kind, depth):
        if kind in VARIABLES:
            return self.choose(VARIABLES[kind])
        if kind == "hint":
            return self.choose(SECRETS["int"])
        if kind == "misuse":
            return self.fill(self.choose(MISUSES), 0)
        if kind == "leave":
            return "    " + self.random.choice(["break", "continue"])
        if kind == "tag":
            self.tags += 1
            return str(self.tags)
        if kind == "observe":
            return self.fill(f"observe($tag, ${self.random.choice(['int', 'int', 'list', 'dict', 'n'])})", 1)
        if kind == "bounded":
            return self.fill(
                self.random.choice(["$list[:3]", "range($int % 3)", "itertools.islice($iterable, 3)", "$i"]), 1
            )
        if kind in SECRETS and self.random.random() < self.secrecy * (2 if kind == "bool" else 1):
            return self.choose(SECRETS[kind])
        if depth <= 0 or self.random.random() < 0.55:
            return self.fill(self.choose(LEAVES[kind]), 0)
        text = self.fill(self.choose(EXPRESSIONS[kind]), depth - 1)
        return f"({text})"

    def body(self, kind, depth):
        if kind == "escape":
            return self.fill(
                self.random.choice([*self.escapes, *["raise ValueError($int)"] * self.guarded] or ["pass"]), 1
            )
        outer = self.escapes, self.guarded
        self.escapes = (*self.escapes, "break", "continue") if kind == "loop" else self.escapes
        self.guarded |= kind == "risky"
        text = "\n".join(self.statement(depth - 1) for _ in range(self.random.choice([1, 1, 1, 2, 2, 3])))
        self.escapes, self.guarded = outer
        return text

    def statement(self, depth):
        if "return" in self.escapes and self.random.random() < 0.3:
            return self.fill("yield $int", 1)
        if depth > 0 and self.random.random() < 0.5:
            return self.fill(self.choose([each for each in COMPOUND if depth > 1 or "def " not in each]), depth)
        return self.fill(self.choose(SIMPLE), 2)

    def function(self, name, hidden, escapes, last):
        """What a function may mention is limited, so that nothing recurses."""
        self.hidden, self.escapes = hidden, escapes
        body = self.fill(f"$block\n    {last}", self.random.choice([1, 1, 2]))
        self.hidden, self.escapes = (), ()
        shared = [each for each in (*SETUP, "i0", "i1", "add") if each != "v" and re.search(rf"\b{each}\b", body)]
        return f"def {name}(v):\n    global {', '.join(shared or ['n0'])}\n{body}"


def flow_program(random):
    writer = _Writer(random)
    definitions = {
        "f0": writer.function("f0", ("f0", "f1", "tick"), ("return $int",), "return $int"),
        "f1": writer.function("f1", ("f1", "tick"), ("return $int",), "return $int"),
        "numbers": writer.function("numbers", ("numbers", "f1"), ("return", "yield $int"), "yield v"),
        "i0": "i0 = iter([0, 1, 2, 1, 0])",
        "i1": random.choice(["i1 = reversed(a1)", "i1 = iter(a0)", "i1 = (v for v in [2, 1, 0])"]),
    }
    text = "\n".join(writer.statement(2) for _ in range(random.randint(1, 3)))
    available, needed = SETUP | definitions, {}
    while missing := [name for name in available if name not in needed and _mentions(name, text, *needed.values())]:
        needed |= {name: available[name] for name in missing}
    last = [each for each in _OBSERVED if all(name in needed for name in re.findall(r"\w+", each) if name in available)]
    observations = [writer.fill(f"observe($tag, {each})", 0) for each in last]
    return "\n".join([*(code for name, code in available.items() if name in needed), text, *observations])


def _mentions(name, *texts):
    return any(re.search(rf"\b{name}\b", text) for text in texts)
