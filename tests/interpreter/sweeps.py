"""Programs that put every entry of the library through one situation each, for the oracle in `two_worlds`.

They are made from the library's tables and samples, so a new entry joins them by itself.
"""

import ast
from functools import cache

from bactrian.interpreter import library
from bactrian.interpreter.library.entry import Entry, Result
from tests.library.samples import SAMPLES, modules_of

# A call for each place in `Entry.calls`. `xs` is a list of numbers, `text` a name, and `F` the function.
CALLBACKS = {
    ("max", "key"): ["max(xs + [0], key=F)", "max(0, 1, *xs, key=F)"],
    ("min", "key"): ["min(xs, key=F, default=0)"],
    ("filter", 0): ["filter(F, xs)"],
    ("map", 0): ["map(F, xs)", "map(F, [0, 1], xs)"],
    ("sorted", "key"): ["sorted(xs, key=F)"],
    ("list.sort", "key"): ["xs.sort(key=F)"],
    ("heapq.nlargest", 2): ["heapq.nlargest(2, xs, F)"],
    ("heapq.nlargest", "key"): ["heapq.nlargest(2, key=F, iterable=xs)"],
    ("heapq.nsmallest", 2): ["heapq.nsmallest(2, xs, F)"],
    ("heapq.nsmallest", "key"): ["heapq.nsmallest(2, xs, key=F)"],
    ("itertools.dropwhile", 0): ["itertools.dropwhile(F, xs)"],
    ("itertools.filterfalse", 0): ["itertools.filterfalse(F, xs)"],
    ("itertools.takewhile", 0): ["itertools.takewhile(F, xs)"],
    ("itertools.starmap", 0): ["itertools.starmap(F, [xs])"],
    ("itertools.accumulate", 1): ["itertools.accumulate(xs, F)"],
    ("itertools.accumulate", "func"): ["itertools.accumulate(xs, func=F, initial=0)"],
    ("itertools.groupby", 1): ["[key for key, _ in itertools.groupby(xs, F)]"],
    ("itertools.groupby", "key"): ["[list(group) for _, group in itertools.groupby(xs, key=F)]"],
    ("functools.reduce", 0): ["functools.reduce(F, xs, 0)"],
    ("json.dumps", "default"): ["json.dumps([set(xs)], default=F)"],
    ("json.loads", "object_hook"): ["json.loads(json.dumps({'k': xs}), object_hook=F)"],
    ("json.loads", "object_pairs_hook"): ["json.loads(json.dumps({text: xs}), object_pairs_hook=F)"],
    ("json.loads", "parse_constant"): ["json.loads(json.dumps([math.inf] * len(xs)), parse_constant=F)"],
    ("json.loads", "parse_float"): ["json.loads(str([x + 0.5 for x in xs]), parse_float=F)"],
    ("json.loads", "parse_int"): ["json.loads(str(xs), parse_int=F)"],
    ("re.sub", 1): ["re.sub('w.*', F, text)"],
    ("re.sub", "repl"): ["re.sub(text + '|a', repl=F, string='a')"],
    ("re.subn", 1): ["re.subn(text + '|a', F, 'a')"],
    ("re.subn", "repl"): ["re.subn('w.*', repl=F, string=text)"],
    ("Pattern.sub", 1): ["re.compile(text + '|a').sub(F, 'a')", "re.compile('w.*').sub(F, text)"],
    ("Pattern.sub", "repl"): ["re.compile(text + '|a').sub(repl=F, string='a')"],
    ("Pattern.subn", 1): ["re.compile(text + '|a').subn(F, 'a')"],
    ("Pattern.subn", "repl"): ["re.compile('w.*').subn(repl=F, string=text)"],
    ("dataclasses.field", "default_factory"): ["dataclasses.field(default_factory=F)"],
    ("pydantic.Field", "default_factory"): ["pydantic.Field(default_factory=F)"],
}
_DATA = [
    "xs, text = secret_list(), wage_text()",
    "xs, text = [0, secret(2), wage(0)], 'w'",
    "xs, text = [2, 1], 'w'\nif web(0): xs.append(0)",
]
_CALLBACK = """\
seen = []
def given(*values):
    observe(*values)
    observe([value.re.pattern for value in values if isinstance(value, re.Match)])
    seen.append(0)
    return {}"""
_MAKES_A_DEFAULT = "{}\nclass Made{}:\n    made: str = {}\nresult = Made() if xs else None"

DECLARATIONS = {
    "Model": "class Model(BaseModel):\n    a: list[int] = []\n    b: typing.Any = None",
    "Data": "@dataclasses.dataclass\nclass Data:\n    a: typing.Any\n    b: typing.Any = None",
    "Row": "class Row(typing.NamedTuple):\n    a: typing.Any\n    b: typing.Any = None",
    "Key": "@dataclasses.dataclass(unsafe_hash=True)\nclass Key:\n    a: int",
}
# `X` is the argument under test. The others are there to make some of these fit each function.
_ARGUMENTS = [
    "X", "X, 1", "X, []", "X, 'a'", "1, X", "'a', X", "[1], X", "[X]", "[X], 1", "{'a': X}", "a=X", "a=[], b=X",
    "2, 'a', X", "2, 'a', 'b', None, X", "'R', [X]", "'R', [(X, int)]", "'R', {X: 1}", "'R', {'a': X}", "default=X",
    "'a', X, 0, 1, 'b'", "'a', 'b', 0, 1, X", "'a', ('f', 1, 1, X)", "'a', name=X", "'a', obj=X",
]  # fmt: skip
_CHANGED_LATER = {
    "[1]": "x.append(secret(2))",
    "{'a': 1}": "x['a'] = secret(2)",
    "{1}": "x.add(secret(2))",
    "Data(1)": "x.a = secret(2)",
}
_LOOK = """
for each in made:
    observe(each, str(each), repr(each))
    if isinstance(each, type | tuple):
        observe(getattr(each, '__name__', 0), getattr(each, '_fields', 0), getattr(each, 'low', 0))"""

_SEQUENCES = ["(wage(2), secret(2))", "[wage(2), secret(2)]", "Row(wage(2), secret(2))", "(1, [secret(2)])", "span()"]
_SAME_AGAIN = [
    "x + ()[n:]", "()[n:] + x", "x[n:]", "x[:9 + n]", "x[::n + 1]", "x * (n + 1)", "(n + 1) * x", "tuple([x, x][n])",
    "[x, x][n][:]", "[x, x][n] + ()", "copy.copy([x, x][n])", "max([x, x][n], x)", "sum([], [x, x][n])", "(*[x, x][n],)",
    "y = x; y += ()[n:]", "y = x; y *= n + 1", "typing.cast(int, [x, x][n])", "x + (0,) * n", "x[:]", "x + ()",
]  # fmt: skip
_PATHS = {
    "Data(Data(secret(2)))": "a.a",
    "Row(Row(0, secret(2)))": "a.b",
    "Data(Row(Data(secret(2))))": "a.a.a",
    "Data(entry())": "a.y",
    "Data(span())": "a.high",
}
_KEYED = ["{k: secret(2)}", "{(k, 0): secret(2)}", "dict([(k, secret(2))])", "{k: 0}; d[k] = secret(2)"]
_AFTER_A_KEY_CHANGES = ["list(d.values())", "[v for _, v in d.items()]", "dict(d)", "{**d}", "d.copy()", "d.popitem()"]


def program(*lines):
    """The lines, after the imports and declarations that they need."""
    body = "\n".join(lines)
    mentioned = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    body = "\n".join([*(code for name, code in DECLARATIONS.items() if name in mentioned), body])
    return "\n".join([*(f"import {module}" for module in modules_of(body)), body])


def _attempts(statements):
    return "\n".join(f"try: {statement}\nexcept Exception: pass" for statement in statements)


def callback_programs(name, place):
    """The callback shows what it is given, counts its calls and returns labelled data, by each way to make the call."""
    returned = "mail_text()" if name.startswith(("re.", "Pattern.")) or place == "default_factory" else "mail(1)"
    is_lazy = any(entry.name == name and entry.result is Result.LAZY for entry in library.all_entries())
    result = "list(result)" if is_lazy else "result"
    for call in CALLBACKS[name, place]:
        for form in _forms(name, place, call.replace("F)", "given)").replace("F,", "given,")):
            for data in _DATA:
                yield program(_CALLBACK.format(returned), data, form, f"observe({result})", "observe(seen, xs)")


def _forms(name, place, call):
    if place == "default_factory":
        is_model = name.startswith("pydantic")
        return [_MAKES_A_DEFAULT.format(*(("", "(BaseModel)") if is_model else ("@dataclasses.dataclass", "")), call)]
    forms = [f"result = {call}"]
    node = ast.parse(call, mode="eval").body
    if isinstance(node, ast.Call):
        arguments = ", ".join(map(ast.unparse, [*node.args, *node.keywords]))
        forms.append(f"bound = {ast.unparse(node.func)}\nresult = bound({arguments})")
        if name.partition(".")[0] not in library.MODULES and "." in name:
            receiver, method = ast.unparse(node.func.value), node.func.attr
            forms.append(f"result = {name.replace('Pattern', 're.Pattern')}({receiver}, {arguments})")
            forms.append(f"result = getattr({receiver}, {method!r})({arguments})")
    return forms


@cache
def constructors():
    """An expression for each class that a plan can name, and for one of each kind that it can declare."""
    return [*(name for name, member in _named().items() if isinstance(member, type)), *DECLARATIONS, "Ordered"]


@cache
def functions():
    """An expression for each function, and for each method on the receiver that its sample has."""
    found = [name for name, member in _named().items() if isinstance(member, Entry)]
    for name, (sample, *_) in SAMPLES.items():
        nodes = list(ast.walk(ast.parse(sample)))
        for node in nodes:
            if isinstance(node, ast.Attribute) and node.attr == name.rpartition(".")[2]:
                receiver = next((each.value for each in nodes if isinstance(each, ast.NamedExpr)), node.value)
                if not name.startswith(("BaseModel.", "ValidationError.")) and name not in _named():
                    found.append(f"({ast.unparse(receiver)}).{node.attr}")
    found += [f"Model().{name.partition('.')[2]}" for name in SAMPLES if name.startswith("BaseModel.")]
    return list(dict.fromkeys(found))


@cache
def _named():
    members = {
        f"{module.name}.{name}": each for module in library.MODULES.values() for name, each in module.members.items()
    }
    return {**library.BUILTINS, **members}


def _every_call(callee, argument):
    calls = (f"made.append(callee({arguments.replace('X', argument)}))" for arguments in _ARGUMENTS)
    return f"callee, made = {callee}, []\n{_attempts(calls)}"


def changed_later(callee):
    """The callee is given something that changes afterwards. Whatever kept a reference to it must show its label."""
    for value, change in _CHANGED_LATER.items():
        yield program(f"x = {value}", _every_call(callee, "x"), change + _LOOK)


def given_a_secret(callee):
    """Each call is a program of its own, since a `try` around it would label the result by itself."""
    for arguments in _ARGUMENTS:
        yield program("x = secret_text()", f"made = [{callee}({arguments.replace('X', 'x')})]" + _LOOK)


def halted_inside(callee):
    """The callee is given an iterator that ends the run. If it is advanced, nothing may follow."""
    for arguments in (each for each in _ARGUMENTS if each in ("X", "X, 1", "1, X", "a=X", "{'a': X}", "[1], X")):
        call = f"{callee}({arguments.replace('X', 'x')})"
        yield program("x = (refuse() for _ in 'a')", _attempts([call]), "observe()")


def same_object_again():
    """An operation may return its own operand, whose labels must then stay as they are."""
    for sequence in _SEQUENCES:
        for operation in _SAME_AGAIN:
            steps = f"x = {sequence}\nn = secret(0) % 1\n{operation}"
            yield program(steps.replace("()", "[]") if sequence[0] == "[" else steps, "observe(x, x[0], x[1])")


def paths():
    """A getter with a dotted path reads below the first level of its argument."""
    for value, path in _PATHS.items():
        for use in ("get(x)", "list(map(get, [x]))", "sorted([x], key=get)", "operator.attrgetter('a', path)(x)[1]"):
            yield program(f"x, path = {value}, {path!r}", "get = operator.attrgetter(path)", f"observe({use})")


def changing_keys():
    for table in _KEYED:
        for read in _AFTER_A_KEY_CHANGES:
            yield program(f"k = Key(0)\nd = {table}", "k.a = 1", f"observe({read})")
