"""Writes random programs that end by construction, and whose answers are to be CPython's.

Each variable holds one kind of value, so most programs run to the end. A template names the kinds that fill it:
`<int>` is an expression, `<@int>` a variable to read, `<=int>` one to assign, and `<+int>` a new one.
Whatever could grow is cut short, and a function calls only earlier ones or itself on a smaller number.
"""

import random
import re
from dataclasses import dataclass, field, replace

LITERALS = {
    "int": ["0", "1", "2", "3", "7", "(-1)", "(-4)", "12", "True"],
    "str": ["''", "'a'", "'b'", "'Ab c'", "'12'", "' é,x '"],
    "bool": ["True", "False"],
    "list": ["[3, 1, 2]", "[0, 5]", "[4, 4, -1, 9]", "[1]"],
    "dict": ["{'a': 1, 'b': 2}", "{'a': 0}", "dict(b=3, a=5)"],
    "set": ["{1, 2}", "set()", "{0, 3, 7}"],
    "grid": ["[[1, 2], [3]]", "([[0]] * 2)", "[[5], [6, 7], []]"],
    "box": ["Box(1, [2])", "Box(n=0, items=[4, 1])"],
    "func": ["abs", "(lambda v: v + 1)", "int"],
    "iter": ["iter([1, 2, 3])", "iter(range(4))"],
}

# One alternative to each `|` with spaces around it; Python's own `|` is written without them.
_EXPRESSIONS = {
    "int": """(<int> + <int>) | (<int> - <int>) | (<int> * <int> % 97) | (<int> // (<int> or 2)) | (<int> % 5)
        | (-<int>) | (<int>|<int>) | (<int> ^ <int> & 6) | (<int> >> 1) | len(<list>) | len(<str>) | len(<dict>)
        | len(<set>) | sum(<list>)
        | sum(<iter>) | max(<list>, default=<int>) | min(<int>, <int>, key=<func>) | <list>[0]
        | <@list>[-1] | <@dict>['a'] | <dict>.get(<str>, <int>) | <@dict>.setdefault(<str>, <int>) | <box>.n
        | <@dict>.pop(<str>, 0) | (<@list>.pop() if <bool> else <int>) | (<int> if <bool> else <int>)
        | (<int> or <int>) | (<int> and <int>) | <func>(<int>) | <@func>(<int>) | next(<@iter>, <int>)
        | next(<iter>, -1) | (<:int> := <int>) | <list>.count(<int>) | <str>.find(<str>) | round(<int> / 3)
        | (print(<int>) or <int>) | (lambda <+int>, <+int>=2: <int>)(3) | int(<bool>) | divmod(<int>, 3)[1]""",
    "str": """(<str> + <str>)[:12] | <str>.upper() | <str>.strip() | <str>[::-1] | <str>[<int>:<int>] | str(<int>)
        | f"{<@int>:>3}{<@str>!r}"[:12] | f"{<@list>}"[:12] | f"{<@int>=}" | ('%s-%d' % (<str>, <int>))[:12]
        | '{1}{0}'.format(<int>, <str>)[:12] | ','.join(map(str, <list>))[:12] | (<str> or <str>)
        | <str>.replace('a', <str>)[:12] | min(<dict>, default='a') | (<str> if <bool> else <str>)
        | ''.join(sorted(<str>)) | <str>.partition(' ')[0] | type(<any>).__name__""",
    "bool": """(<int> < <int>) | (<int> == <int>) | (<int> <= <int> < <int>) | (<int> != <int> >= <int>) | (not <any>)
        | (<bool> and <bool>) | (<bool> or <bool>) | (<int> in <list>) | (<str> not in <dict>) | (<int> in <set>)
        | (<int> in <iter>) | (<str> in <str>) | (<list> < <list>) | (<any> == <any>) | (<@list> is <@list>)
        | (<set> <= <set>) | isinstance(<any>, (int, list)) | bool(<any>) | <str>.isdigit()
        | any(<1bool> for <+int> in <0ints>) | all(<1bool> for <+int> in <0ints>)""",
    "list": """[<int>, <int>] | [*<list>, <int>][:8] | (<list> + <list>)[:8] | <list>[1:] | <list>[::-1] | <list>.copy()
        | list(<ints>) | sorted(<set>) | sorted(<ints>, key=<func>, reverse=<bool>) | <grid>[0] | <@grid>[-1]
        | <box>.items | <@box>.items | (<list> or <list>) | (<list> if <bool> else <list>) | max(<grid>, key=len)
        | [<1int> for <+int> in <0ints>] | [<1int> for <+int> in <0ints> if <1bool>] | (<list> * 2)[:8]
        | [<1int> for <+list> in <0grid> for <+int> in <@list>[:3]][:8] | list(<dict>.values())[:8]
        | [<1int> for <+int>, <+int> in enumerate(<0list>)] | [<1int> for <+int>, <+str> in zip(<0ints>, 'abc')]""",
    "dict": """{'a': <int>, <str>: <int>} | {**<dict>, <str>: <int>} | (<dict>|<dict>) | dict(<dict>, a=<int>)
        | {<1str>: <1int> for <+int> in <0ints>} | {<1str>: <1int> for <+str>, <+int> in list(<0dict>.items())}
        | dict.fromkeys('ab', <int>) | (<dict> or <dict>) | <dict>.copy()""",
    "set": """{<int>, <int>} | set(<ints>) | (<set>|<set>) | (<set> & <set>) | (<set> - <set>) | (<set> ^ <set>)
        | {<1int> for <+int> in <0ints>} | <set>.union(<list>)""",
    "grid": "[<list>, <list>] | ([<@list>] * 2) | <grid>[::-1] | sorted(<grid>) | [<1list> for <+int> in range(2)]",
    "box": "Box(<int>, <list>) | Box(items=<@list>, n=<int>) | replace(<box>, n=<int>) | (<box> if <bool> else <box>)",
    "func": """(lambda <+int>: <int>) | (lambda <+int>, *, <+int>=1: <int>) | (<func> if <bool> else <func>)
        | <@list>.count | [lambda <+int>: <1int> for <+int> in range(2)][0]""",
    "iter": """iter(<list>) | reversed(<list>) | map(<func>, <ints>) | filter(<func>, <ints>)
        | (<1int> for <+int> in <0ints>) | (<1int> for <+int> in <0ints> if <1bool>)""",
    "ints": "<list> | <@list> | <iter> | range(<int> % 4) | (<int>, <int>) | sorted(<set>)",
    "any": "<int> | <str> | <list> | <dict> | <grid> | <box> | <bool> | (<int>, <list>) | None | (<int> / 4)",
}
_STATEMENTS = """
    print(<any>) | print(<any>, <any>, sep=<str>) | print(*<ints>, end='.') | <=int> = <int> | <=int> += <int>
    | <=int> -= <int> | <=int> = <=int> = <int> | <=int>, <=int> = <int>, <int> | <=str> = <str> | <=str> += 'z'
    | <=list> = <list> | <=list> = <@list> | <=dict> = <dict> | <=grid> = <grid> | <=box> = <box> | <=set> ^= <set>
    | <=int>, *<=list> = <list> | (<=int>, <=str>), <=list> = (<int>, <str>), <list> | <=dict>|= <dict> | pass
    | <@list>[0] = <int> | <@list>[-1] += <int> | <@list>[:1] = [<int>] | <@list>[0], <@list>[-1] = <int>, <int>
    | del <@list>[2:] | del <@dict>[<str>] | <@list>.sort() | <@list>.reverse() | <@list>.remove(<int>)
    | <@dict>[<str>] = <int> | <@dict>['a'] += <int> | <@dict>.update(<dict>) | <@set>.add(<int>)
    | <@set>.discard(<int>) | <@grid>[0] = <list> | <grid>[0][0] = <int> | <@grid>.reverse() | <@box>.n += <int>
    | <@box>.items = <list> | <box>.items[0] = <int> | <func>(<int>) | assert <bool> or <bool>, <str>"""
_GROWTH = ".append(<int>) | .insert(<int>, <int>) | .extend(<list>[:2]) | += (<int>,) | *= 2"
_FAILURES = """raise ValueError(<str>) | raise KeyError(<int>) | raise IndexError | print(<int> // <int>) | int(<str>)
    | print(<list>[<int>]) | print(<dict>[<str>]) | print(<any> + <any>) | print(<any> < <any>) | len(<any>)
    | <=int>, <=int> = <list> | print(next(<@iter>)) | (<any>).upper() | raise TypeError(<str>) from None"""
_PATTERNS = """
    0|1 | [] | [int(<+int>)] | [3|4 as <+int>, *_] | (int(<+int>), list(<+list>)) | {'a': <+int>, **<+dict>} | None
    | str(<+str>) | int() as <+int> | Box(<+int>, [_, *<+list>]) | Box(n=0) | [list(<+list>), *_] | True | 'a'"""
_CAUGHT = ["ValueError", "LookupError", "(TypeError, ZeroDivisionError)", "KeyError"]
_HOLE = re.compile(r"<([@=+:01]?)([a-z]+)>")
_BOX = "from dataclasses import dataclass, replace\n@dataclass\nclass Box:\n    n: int\n    items: list\n"


def _alternatives(text):
    return [part.strip() for part in re.split(r"\s\|\s", text)]


EXPRESSIONS = {kind: _alternatives(text) for kind, text in _EXPRESSIONS.items()}
STATEMENTS, GROWTH, FAILURES, PATTERNS = map(_alternatives, (_STATEMENTS, _GROWTH, _FAILURES, _PATTERNS))


@dataclass
class Place:
    """What may be written at one point of a program."""

    readable: list = field(default_factory=list)
    writable: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    """Templates that call the functions defined so far, with the kind that each gives."""
    declarations: set | None = None
    """The `global` and `nonlocal` lines of the enclosing function, if there is one."""
    outer: tuple = ()
    """The variables of enclosing functions that `nonlocal` may name."""
    returns: str = ""
    depth: int = 0
    in_loop: bool = False
    in_try: bool = False
    in_handler: bool = False
    may_yield: bool = False
    may_bind: bool = True

    def inner(self, **changes):
        copies = {name: list(getattr(self, name)) for name in ("readable", "writable", "calls")}
        return replace(self, **copies | {"depth": self.depth + 1} | changes)


def write_program(seed):
    return _Writer(random.Random(seed)).program()


def _indented(lines):
    return ["    " + line for line in lines]


class _Writer:
    def __init__(self, chance):
        self.chance = chance
        self.pick = chance.choice
        self.globals = {}
        self.names = 0
        self.statements_left = chance.choice((2, 2, 3, 3, 4, 5, 6, 12))

    def program(self):
        place, body = Place(), []
        while self.statements_left > 0:
            body += self.statement(place)
        shown = [
            {"set": f"sorted({name})", "iter": f"list({name})"}.get(kind, name)
            for kind, name in [*((kind, name) for name, kind in self.globals.items()), *place.readable]
            if kind != "func"
        ]
        start = [f"{name} = {self.pick(LITERALS[kind])}" for name, kind in self.globals.items()]
        source = "\n".join([*start, *body, f"print({', '.join(shown)})\n"])
        return _BOX + source if "Box" in source else source

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def variable(self, kind, place, *, assigned=False):
        own = [name for each, name in (place.writable if assigned else place.readable) if each == kind]
        if own and self.chance.random() < 0.7:
            return self.pick(own)
        outer = [name for each, name in place.outer if each == kind and (each, name) in place.readable]
        if assigned and outer:
            place.declarations.add(f"nonlocal {(name := self.pick(outer))}")
            return name
        name = f"{kind}_{self.pick('aab')}"
        self.globals[name] = kind
        if assigned and place.declarations is not None:
            place.declarations.add(f"global {name}")
        return name

    def expression(self, kind, place, depth=2):
        calls = [template for each, template in place.calls if each == kind]
        if calls and depth >= 0 and self.chance.random() < 0.4:
            return self.fill(self.pick(calls), place, depth - 1)
        if kind in LITERALS and (depth <= 0 or self.chance.random() < 0.35):
            if kind == "bool":
                return f"({self.variable('int', place)} > {self.pick(LITERALS['int'])})"
            return self.variable(kind, place) if self.chance.random() < 0.7 else self.pick(LITERALS[kind])
        template = self.pick(EXPRESSIONS[kind])
        if "<:" in template and not place.may_bind:
            template = "<int>"
        if "<+" in template:
            # Python forbids `:=` in most parts of a comprehension.
            place = place.inner(may_bind=False)
        return self.fill(template, place, depth - (kind in LITERALS))

    def fill(self, template, place, depth=2):
        """New variables are in scope for every hole but those marked 0, which are evaluated outside."""
        outside = place.inner() if "<0" in template else place
        new = [(kind, self.fresh(kind[0])) for mark, kind in _HOLE.findall(template) if mark == "+"]
        place.readable += new
        names = iter(new)

        def filled(hole):
            mark, kind = hole.groups()
            if mark == "+":
                return next(names)[1]
            if mark in ("@", "=", ":"):
                return self.variable(kind, place, assigned=mark != "@")
            return self.expression(kind, outside if mark == "0" else place, depth)

        return _HOLE.sub(filled, template)

    def block(self, place, **changes):
        place = place.inner(**changes)
        return _indented([line for _ in range(self.pick((1, 1, 2, 3))) for line in self.statement(place)])

    def statement(self, place):
        self.statements_left -= 1
        kinds = [self.simple] * 4 + [self.assignment, self.growth]
        if place.depth < 3 and self.statements_left > 0:
            kinds += [self.branch, self.for_loop, self.while_loop, self.attempt, self.matching] * 2
            kinds += [self.function] * 3
        kinds += [self.jump] * 2 * (place.in_loop or place.in_handler or bool(place.returns))
        kinds += [self.failure] * 4 * place.in_try + [self.yielding] * 4 * place.may_yield
        return self.pick(kinds)(place)

    def simple(self, place):
        return [self.fill(self.pick(STATEMENTS), place, self.pick((0, 1, 1, 2)))]

    def failure(self, place):
        return [self.fill(self.pick(FAILURES), place, 0)]

    def assignment(self, place):
        kind = self.pick([kind for kind in LITERALS if kind != "bool"])
        value, name = self.expression(kind, place), self.fresh(kind[0])
        place.readable.append((kind, name))
        place.writable.append((kind, name))
        return [f"{name} = {value}"]

    def growth(self, place):
        change = self.fill(self.pick(GROWTH), place, 1)
        name = self.variable("list", place, assigned=not change.startswith("."))
        return [f"if len({name}) < 7: {name}{change}"]

    def jump(self, place):
        jumps = ["break", "continue"] * place.in_loop + ["raise"] * place.in_handler
        jumps += [place.returns] * bool(place.returns)
        return [self.fill(f"if <bool>: {self.pick(jumps)}", place, 1)]

    def yielding(self, place):
        return [self.fill(self.pick(("yield <int>", "yield <int>", "yield from <list>[:2]")), place, 1)]

    def otherwise(self, place, **changes):
        return ["else:", *self.block(place, **changes)] if self.chance.random() < 0.3 else []

    def branch(self, place):
        lines = [self.fill("if <bool>:", place, 1), *self.block(place)]
        if self.chance.random() < 0.2:
            lines += [self.fill("elif <any>:", place, 1), *self.block(place)]
        return lines + self.otherwise(place)

    def for_loop(self, place):
        heads = ["<+int> in <0ints>"] * 3 + ["<+list> in <0grid>", "<+str>, <+int> in <0dict>.items()"]
        heads += ["<+int>, <+str> in enumerate(<0str>[:3])"]
        inside = place.inner(depth=place.depth, may_bind=False)
        head = self.fill(f"for {self.pick(heads)}:", inside, 1)
        return [head, *self.block(inside, in_loop=True, may_bind=True), *self.otherwise(place)]

    def while_loop(self, place):
        turn = self.fresh("turn")
        head = self.fill(f"while ({turn} := {turn} + 1) < 4{self.pick(('', ' and <bool>'))}:", place, 1)
        body = self.block(place, in_loop=True, readable=[*place.readable, ("int", turn)])
        return [f"{turn} = 0", head, *body, *self.otherwise(place)]

    def attempt(self, place):
        has_finally = self.chance.random() < 0.35
        # CPython runs the `finally` of an abandoned generator, and a plan does not.
        guarded = place.inner(depth=place.depth, may_yield=place.may_yield and not has_finally)
        lines = ["try:", *self.block(guarded, in_try=True)]
        for caught in [self.pick(_CAUGHT)] * (self.chance.random() < 0.4) + ["Exception"]:
            name = self.fresh("error")
            lines += [f"except {caught} as {name}:", f"    print(type({name}).__name__)"]
            lines += self.block(guarded, in_handler=True) if self.chance.random() < 0.5 else []
        lines += self.otherwise(guarded)
        return lines + (["finally:", *self.block(place, in_handler=False)] if has_finally else [])

    def matching(self, place):
        lines = []
        for pattern in self.chance.sample(PATTERNS, self.pick((1, 2, 3))):
            inside = place.inner(depth=place.depth)
            pattern = self.fill(pattern, inside)
            guard = self.fill(" if <bool>", inside, 1) if self.chance.random() < 0.2 else ""
            lines += [f"case {pattern}{guard}:", *self.block(inside)]
        lines += ["case _:", *self.block(place)] if self.chance.random() < 0.5 else []
        return [self.fill("match <any>:", place, 1), *_indented(lines)]

    def function(self, place):
        name, kind = self.fresh("f"), self.pick(("int", "int", "list", "iter", "iter", "func"))
        header, call = self.pick(
            [
                ("", ""),
                ("<+int>", "<int>"),
                ("<+list>, <+int>=<0int>", "<list>"),
                ("<+int>, <+list>=[1]", "<int>"),
                ("<+dict>, /, *rest, last=0", "<dict>, *<list>, last=<int>"),
                ("<+box>, **<+dict>", "<box>, a=<int>"),
            ]
        )
        inside = Place(list(place.readable), calls=list(place.calls), depth=place.depth, may_bind=False)
        header = self.fill(header, inside, 0)
        inside.writable = inside.readable[len(place.readable) :]
        inside.outer = (*place.outer, *place.writable) if place.declarations is not None else ()
        inside.declarations, inside.may_bind = set(), True
        inside.returns, inside.may_yield = ("return", True) if kind == "iter" else (f"return <{kind}>", False)
        body = self.block(inside)
        if kind == "func" and self.chance.random() < 0.5:
            inside.depth += 1
            body += _indented(self.function(inside))
        last = self.fill("yield <int>" if kind == "iter" else inside.returns, inside, 1)
        if kind == "int" and call == "<int>" and self.chance.random() < 0.5:
            header += ", left=2"
            last += f" + ({name}(left, left=left - 1) if left else 0)"
        place.calls.append((kind, f"{name}({call})"))
        use = {"iter": "print(*{})", "func": "print({}(2))"}.get(kind, "print({})").format(f"{name}({call})")
        lines = [f"def {name}({header}):", *_indented(sorted(inside.declarations)), *body, f"    {last}"]
        return [*lines, self.fill(use, place, 0)]
