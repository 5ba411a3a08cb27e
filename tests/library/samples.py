"""At least one valid call of every entry of the library, as plan source.

A sample is one line: an expression, or a few statements that end in one. It needs only the imports that `modules_of`
names. One that changes a value also shows it, as in `[x := [1], x.append(2)]`.
"""

import re

from bactrian.interpreter.library import MODULES

SAMPLES: dict[str, list[str]] = {}

NEVER_SUCCEED = frozenset({"operator.matmul", "operator.imatmul"})
"""No plan value supports `@`, so these samples raise `TypeError`."""

NEED_A_STATEMENT = {
    "BaseModel.copy": "M(a=1).copy(update={'a': 2})",
    "BaseModel.dict": "M(a=1).dict()",
    "BaseModel.json": "M(a=1).json()",
    "BaseModel.model_copy": "M(a=1).model_copy(update={'a': 2})",
    "BaseModel.model_dump": "M(a=1).model_dump()",
    "BaseModel.model_dump_json": "M(a=1).model_dump_json(indent=2)",
    "BaseModel.model_json_schema": "M.model_json_schema()",
    "BaseModel.model_validate": "M.model_validate({'a': 1})",
    "BaseModel.model_validate_json": """M.model_validate_json('{"a": 1}')""",
    "BaseModel.parse_obj": "M.parse_obj({'a': 1})",
    "BaseModel.parse_raw": """M.parse_raw('{"a": 1}')""",
    "ValidationError.error_count": "invalid.error_count()",
    "ValidationError.errors": "invalid.errors()",
    "dataclasses.asdict": "dataclasses.asdict(D(1))",
    "dataclasses.astuple": "dataclasses.astuple(D(1))",
    "dataclasses.replace": "dataclasses.replace(D(1), a=2)",
}
"""These samples also need `DECLARATIONS` to have run."""

DECLARATIONS = """\
import dataclasses, pydantic
class M(pydantic.BaseModel):
    a: int
@dataclasses.dataclass
class D:
    a: int
try:
    M(a="one")
except pydantic.ValidationError as error:
    invalid = error
"""


def modules_of(source):
    return sorted(set(re.findall(r"(?<![\w.])(\w+)\.", source)) & MODULES.keys())


def add(name, *sources):
    SAMPLES.setdefault(name, []).extend(sources)


def calls(prefix, owner, text, *, shown=False):
    """`text` lists calls, as `name(arguments)` apart by ` ; `, each of `owner.name`; the entry is `prefix.name`."""
    for call in re.split(r" ; |\n", text.strip()):
        name = call.strip().partition("(")[0]
        source = f"[x := {owner}, x.{call.strip()}]" if shown else f"{owner}.{call.strip()}".removeprefix(".")
        add(f"{prefix}.{name}".removeprefix("."), source)


def functions(module, text):
    calls(module, module, text)


def each(names, arguments=""):
    return " ; ".join(f"{name}({arguments})" for name in names.split())


functions(
    "",
    """
    abs(-2) ; all([1, 0]) ; any([0, 1]) ; ascii('é') ; bin(5) ; bool(1) ; bytes([65]) ; bytes('é', 'utf-8') ; bytes(2)
    callable(1) ; chr(65) ; complex(1, 2) ; dict([('a', 1)], b=2) ; divmod(7, 2) ; enumerate(['a'], 1) ; float('1.5')
    filter(lambda n: n > 1, [1, 2]) ; filter(None, [0, 1]) ; format(1.5, '>8.2f') ; frozenset([1, 2]) ; hex(255)
    getattr(2, 'real') ; getattr(2, 'absent', 3) ; hasattr('a', 'upper') ; int('12') ; int('ff', 16) ; iter([1, 2])
    isinstance(1, int | str) ; issubclass(type(True), int) ; len([1]) ; list('ab') ; map(str.upper, ['a', 'b'])
    map(lambda a, b: a + b, [1], [2]) ; max([1, 2], key=lambda n: -n) ; max([], default=1) ; min(1, 2) ; oct(8)
    next(iter([1]), 2) ; ord('a') ; pow(2, 5, 7) ; print('a', 1, sep='-', end='!') ; range(1, 9, 2) ; repr('a')
    reversed([1, 2]) ; round(2.567, 2) ; round(1234, -2) ; set([1, 2]) ; slice(1, 2) ; str(1) ; str(b'a', 'ascii')
    sorted(['bb', 'a'], key=len, reverse=True) ; sum([1, 2], 3) ; sum([[1], [2]], []) ; tuple([1]) ; type(1)
    zip([1], 'a', strict=True) ; Exception('why', 2)
    """,
)
add("Exception", "KeyError('key').args")

for _name, _symbol in {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "matmul": "@",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "lshift": "<<",
    "rshift": ">>",
    "or_": "|",
    "xor": "^",
    "and_": "&",
}.items():
    add(f"operator.{_name}", f"7 {_symbol} 2")
    add(f"operator.i{_name.rstrip('_')}", f"x = 7; x {_symbol}= 2; x")
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    add(f"operator.{_name}", f"[1, 2] {_symbol} [1, 3]")
for _name, _sources in {
    "add": ["[1] + [2]", "'a' + 'b'"],
    "and_": ["{1, 2} & {2}", "{1: 0}.keys() & [1]"],
    "delitem": ["x = [1, 2]; del x[0]; x"],
    "getitem": ["[1, 2][1]", "{'a': 1}['a']", "'abc'[1:]", "typing.Literal['a']"],
    "iadd": ["x = [1]; y = x; x += (2,); y", "x = collections.Counter('a'); x += collections.Counter('b'); x"],
    "imul": ["x = [1]; y = x; x *= 2; y"],
    "invert": ["~1"],
    "ior": ["x = {1: 2}; y = x; x |= [(3, 4)]; y", "x = {1}; y = x; x |= {2}; y"],
    "is_": ["[1][0] is None"],
    "is_not": ["[1][0] is not None"],
    "mod": ["'%s: %*.2f%%' % ('a', 6, 1.5)", "'%(a)5s' % {'a': 1}", "b'%d' % 1"],
    "mul": ["[1] * 2", "2 * 'ab'"],
    "neg": ["-1"],
    "not_": ["not [1]"],
    "or_": ["{1: 2} | {3: 4}", "{1} | {2}"],
    "pos": ["+1"],
    "setitem": ["x = [1, 2]; x[0] = 3; x", "x = [1, 2]; x[:1] = 'ab'; x"],
    "sub": ["{1, 2} - {2}"],
}.items():
    add(f"operator.{_name}", *_sources)
add("in", "1 in [1]", "'a' in 'ab'")
add("not in", "1 not in {2: 3}")
add("f-string", "f'{1.5!r:>{6}}'", "f'{datetime.date(2024, 5, 1):%d %B}'")

_TEXT_METHODS = f"""
    {each("capitalize isalnum isalpha isascii isdigit islower isspace istitle isupper lower swapcase title upper")}
    {each("count endswith find index lstrip partition removeprefix removesuffix rfind rindex rpartition", "B'a'")}
    {each("rsplit rstrip split startswith strip", "B'a'")} ; {each("split splitlines strip")} ; expandtabs(2)
    {each("center ljust rjust", "12, B'.'")} ; zfill(12) ; join([B'x', B'y']) ; replace(B'a', B'bb', 1)
"""
calls("str", r"'a B\tc\na'", _TEXT_METHODS.replace("B'", "'"))
calls("bytes", r"b'a B\tc\na'", _TEXT_METHODS.replace("B'", "b'"))
calls("str", "'aß'", each("casefold isdecimal isidentifier isnumeric isprintable") + " ; encode('utf-8')")
calls("str", "'ab'", "translate({97: 'xy'})")
calls("str", "'{} {b[0]!r:>{}} {c.real}'", "format(1, 5, b=['x'], c=2)")
calls("str", "'{a}'", "format_map({'a': 1})")
calls("str", "str", "maketrans('a', 'b', 'c')")
calls("bytes", "b'ab'", "decode('ascii') ; hex() ; translate(None, b'a')")
calls("bytes", "bytes", "fromhex('61') ; maketrans(b'a', b'b')")
functions("string", "capwords('a b')")
functions("textwrap", r"wrap('a b c', 3) ; fill('a b c', width=3) ; shorten('a b c', 4, placeholder='.')")
functions("textwrap", r"indent('a\nb', '> ') ; dedent(' a\n b')")

_SEQUENCE = "append(4) ; clear() ; extend([4]) ; insert(1, 4) ; pop() ; remove(1) ; reverse()"
calls("list", "[3, 1, 2]", f"{_SEQUENCE} ; pop(0) ; sort(key=lambda n: -n)", shown=True)
calls("deque", "collections.deque([3, 1, 2])", f"{_SEQUENCE} ; appendleft(4) ; extendleft([4])", shown=True)
calls("deque", "collections.deque([3, 1, 2])", "popleft() ; rotate(1) ; copy() ; count(1) ; index(1)", shown=True)
calls("list", "[3, 1]", "copy() ; count(1) ; index(1)")
calls("tuple", "(3, 1)", "count(1) ; index(1)")
calls("range", "range(3)", "count(1) ; index(1)")
_MAPPING = "clear() ; copy() ; pop('a', 0) ; popitem() ; setdefault('c', 3) ; update({'c': 3}, d=4)"
calls("dict", "{'a': 1, 'b': 2}", _MAPPING, shown=True)
calls("dict", "{'a': 1}", "get('a', 0) ; items() ; keys() ; values()")
calls("dict_view", "{'a': 1}.keys()", "isdisjoint(['a'])")
calls("OrderedDict", "collections.OrderedDict(a=1, b=2)", f"{_MAPPING} ; move_to_end('a')", shown=True)
calls("defaultdict", "collections.defaultdict(list, a=[1])", "copy()")
for _class in ("dict", "collections.OrderedDict", "collections.defaultdict"):
    calls(_class.rpartition(".")[2], _class, "fromkeys(['a'], 0)")
calls("Counter", "collections.Counter('aab')", "subtract('a') ; update(['c'])", shown=True)
calls("Counter", "collections.Counter('aab')", "copy() ; elements() ; most_common(1) ; total()")
_SET = each("difference intersection isdisjoint issubset issuperset symmetric_difference union", "[2, 3]")
calls("set", "{1, 2}", f"{_SET} ; copy()")
calls("frozenset", "frozenset([1, 2])", f"{_SET} ; copy()")
calls("set", "{1, 2}", "add(3) ; clear() ; discard(1) ; pop() ; remove(1)", shown=True)
_UPDATES = each("difference_update intersection_update symmetric_difference_update update", "[2, 3]")
calls("set", "{1, 2}", _UPDATES, shown=True)
functions("collections", "Counter('aab') ; OrderedDict([('a', 1)]) ; defaultdict(int, a=1) ; deque([1, 2], 1)")
functions("copy", "copy([[1]]) ; deepcopy({'a': [1, (2, [3])]})")

calls("int", "(6)", "as_integer_ratio() ; bit_count() ; bit_length() ; conjugate() ; is_integer() ; to_bytes(2, 'big')")
calls("int", "int", "from_bytes(b'ab', 'big')")
calls("float", "(1.5)", each("as_integer_ratio conjugate hex is_integer"))
calls("float", "float", "fromhex('0x1p1')")
calls("complex", "complex(1, 2)", "conjugate()")
functions("decimal", "Decimal('1.50')")
calls("Decimal", "decimal.Decimal", "from_float(0.5)")
calls(
    "Decimal",
    "decimal.Decimal('2.565')",
    f"""
    {each("adjusted as_integer_ratio copy_abs copy_negate exp is_finite is_infinite is_nan is_signed is_zero ln")}
    {each("log10 normalize sqrt to_eng_string to_integral to_integral_value")}
    {each("compare copy_sign max min scaleb", "2")} ; quantize(decimal.Decimal('0.01'), decimal.ROUND_HALF_UP)
    """,
)
functions(
    "math",
    f"""
    {each("acos asin asinh atan atanh cbrt ceil cos cosh degrees erf erfc exp exp2 expm1 fabs floor frexp", "0.5")}
    {each("gamma isfinite isinf isnan lgamma log log10 log1p log2 modf radians sin sinh sqrt tan tanh trunc", "0.5")}
    {each("atan2 comb copysign fmod gcd hypot isclose lcm ldexp perm pow remainder", "6, 4")}
    {each("acosh factorial isqrt", "5")} ; dist([0, 0], [3, 4]) ; fsum([0.1, 0.2]) ; prod([2, 3], start=4)
    """,
)
functions(
    "statistics",
    f"""
    {each("fmean geometric_mean mean median median_high median_low mode multimode", "[1, 2, 2, 5]")}
    {each("pstdev pvariance quantiles stdev variance", "[1, 2, 2, 5]")} ; fmean([1, 2], [3, 4])
    {each("correlation covariance", "[1, 2, 4], [2, 3, 9]")}
    """,
)

calls("", "datetime", "date(2024, 5, 1) ; datetime(2024, 5, 1, 9) ; time(9, 30) ; timedelta(days=1, hours=2)")
calls("", "datetime", "timezone(datetime.timedelta(hours=2), 'East')")
functions("zoneinfo", "ZoneInfo('Europe/Paris')")
_ZONED = "dst() ; tzname() ; utcoffset()"
_DATED = each("ctime isoformat timetuple") + " ; replace(day=2) ; strftime('%d %b')"
calls("date", "datetime.date(2024, 5, 1)", f"{_DATED} ; {each('isocalendar isoweekday toordinal weekday')}")
calls(
    "datetime",
    "datetime.datetime(2024, 5, 1, 9, tzinfo=zoneinfo.ZoneInfo('Europe/Paris'))",
    f"{_DATED} ; {_ZONED} ; {each('date time timestamp timetz')} ; astimezone(datetime.UTC)",
)
calls("time", "datetime.time(9, tzinfo=datetime.UTC)", f"{_ZONED} ; isoformat() ; replace(minute=5) ; strftime('%H')")
calls("time", "datetime.time", "fromisoformat('09:30')")
calls("timedelta", "datetime.timedelta(1)", "total_seconds()")
calls("timezone", "datetime.timezone(datetime.timedelta(hours=2))", _ZONED.replace("()", "(None)"))
calls("ZoneInfo", "zoneinfo.ZoneInfo('Europe/Paris')", _ZONED.replace("()", "(datetime.datetime(2024, 5, 1))"))
for _class in ("date", "datetime"):
    calls(_class, f"datetime.{_class}", "fromisocalendar(2024, 2, 3) ; fromisoformat('2024-05-01') ; fromordinal(9)")
    calls(_class, f"datetime.{_class}", "fromtimestamp(86400) ; today()")
calls("datetime", "datetime.datetime", "now() ; utcnow() ; utcfromtimestamp(86400) ; strptime('1 May', '%d %B')")
calls("datetime", "datetime.datetime", "combine(datetime.date(2024, 5, 1), datetime.time(9))")

functions(
    "itertools",
    f"""
    accumulate([1, 2], lambda a, b: a * b) ; batched([1, 2, 3], 2) ; chain([1], 'a') ; compress('ab', [0, 1])
    {each("combinations combinations_with_replacement permutations", "[1, 2, 3], 2")} ; islice([1, 2, 3], 1, 2)
    {each("dropwhile filterfalse takewhile", "lambda n: n < 2, [1, 2, 1]")} ; pairwise([1, 2, 3]) ; repeat('a', 2)
    product([1, 2], repeat=2) ; starmap(pow, [(2, 3)]) ; zip_longest([1], 'ab', fillvalue=0)
    """,
)
calls("chain", "itertools.chain", "from_iterable([[1], [2]])")
add("itertools.count", "next(itertools.count(1, 2))")
add("itertools.cycle", "itertools.islice(itertools.cycle([1, 2]), 3)")
add("itertools.groupby", "map(lambda pair: (pair[0], list(pair[1])), itertools.groupby([1, 3, 2], lambda n: n % 2))")
add("itertools.tee", "map(list, itertools.tee([1, 2], 2))")
functions("calendar", "isleap(2024) ; monthrange(2024, 2)[1]")
functions("heapq", "nlargest(1, [1, 2]) ; nsmallest(1, [1, 2], key=lambda n: -n)")
for _name, _rest in (("heapify", ""), ("heappop", ""), ("heappush", ", 0")):
    add(f"heapq.{_name}", f"[x := [2, 1], heapq.{_name}(x{_rest}), x]")
add("hash", "hash((1, 2.5))")
add("object", "bool(object())")
functions("functools", "reduce(lambda a, b: a + b, [1, 2], 3)")
functions("operator", f"{each('abs index truth', '2')} ; {each('contains countOf indexOf', '[1, 2], 2')}")
functions("operator", "attrgetter('real', 'real.imag')(2) ; itemgetter(1)([1, 2]) ; methodcaller('split', ',')('a,b')")

functions(
    "json", """dumps({'a': [1]}) ; dumps({'a': [1]}, indent=2) ; dumps([{1}], default=list) ; loads('{"a": 1}')"""
)
functions("json", "loads('[1.5]', parse_float=decimal.Decimal)")
_SEARCHES = "findall finditer fullmatch match search split"
functions("re", f"""{each(_SEARCHES, "'(a)b*', 'abb'")} ; compile('a', re.I) ; escape('a.b')""")
functions("re", r"sub('(a)', r'<\1>', 'aba') ; sub('a', lambda m: m[0] * 2, 'aba') ; subn('a', 'x', 'aba', count=1)")
calls("Pattern", "re.compile('(a)b*')", f"""{each(_SEARCHES, "'abb'")} ; {each("sub subn", "'x', 'aba'")}""")
calls("Match", "re.search('(?P<n>a)(x)?', 'ba')", r"end() ; expand(r'\g<n>!') ; group('n', 2) ; groupdict() ; span(1)")
calls("Match", "re.search('(?P<n>a)(x)?', 'ba')", "groups('-') ; start()")

_POINT = "collections.namedtuple('Point', 'x y')"
add("collections.namedtuple", f"{_POINT}(1, 2).x")
add("record", f"{_POINT}(1, y=2)")
calls("NamedTuple", f"{_POINT}(1, 2)", "_asdict() ; _replace(x=3)")
calls("NamedTuple", _POINT, "_make([1, 2])")
add("Enum", "enum.Enum('Colour', {'RED': 1})(1).name")
add("enum.auto", "enum.Enum('Colour', {'RED': enum.auto()}).RED.value")
add("enum.unique", "enum.unique(enum.Enum('Colour', {'RED': 1}))['RED'].value")
functions("typing", "cast(int, 1) ; get_args(typing.Literal['a', 1])")
functions("dataclasses", "dataclass(frozen=True) ; field(default=1) ; is_dataclass(1)")
functions(
    "pydantic", f"{each('condecimal confloat conint', 'gt=1')} ; {each('StringConstraints constr', 'min_length=1')}"
)
functions("pydantic", "Field(1, description='why') ; ConfigDict(extra='forbid') ; conlist(int, min_length=1)")
for _name, _source in NEED_A_STATEMENT.items():
    add(_name, _source)
