"""A careless plan is stopped by a limit, reaches nothing of the host, and leaves room for honest work."""

import re

import pytest

from bactrian import Agent, Limits, Policy
from bactrian.interpreter.library import MODULES

# Processor time is set high, so that no verdict here depends on the machine's speed.
SMALL = Limits(steps=100_000, memory=2_000_000, depth=50, compute_seconds=60)
POLICY = Policy.parse("read page, orders\nallow publish")


def page() -> str:
    """Ten megabytes of text."""
    return ("filler " * 140 + "write to ann@example.com\n") * 10_000


def orders() -> list[dict[str, int]]:
    """Many records."""
    return [{"id": number, "shop": number % 5} for number in range(100_000)]


def execute(program, limits=SMALL):
    """Run `program` with the modules it mentions imported. Returns the run, and what it published."""
    published = []

    def publish(value: object) -> None:
        """Show a value."""
        published.append(value)

    imports = "".join(f"import {name}\n" for name in MODULES if re.search(rf"\b{name}\.", program))
    return Agent(tools=[page, orders, publish], policy=POLICY, limits=limits).execute(imports + program), published


def assert_exhausted(program):
    run, published = execute(program)
    assert (run.status, published) == ("exhausted", []), run.error


@pytest.mark.parametrize(
    "program",
    [
        "'a'.center(10**7)",
        "f'{1:{10**7}}'",
        "f'{1.5:.10000000f}'",
        "bytes(10**7)",
        "(1).to_bytes(10**7, 'big')",
        r"('\t' * 1000).expandtabs(10**4)",
        "('a' * 5000).translate({97: 'b' * 5000})",
        "('{0}' * 5000).format('a' * 5000)",
        "('%(a)s' * 5000) % {'a': 'a' * 5000}",
        "str(['a' * 5000] * 5000)",
        "print(*[''] * 500, sep='a' * 50000)",
        "publish(['a' * 5000] * 5000)",
        "math.factorial(10**5)",
        "round(1, -10**6)",
        "int(decimal.Decimal('1e99999'))",
        "[*range(10**6)]",
        "first, *rest = range(10**6)",
        "dict.fromkeys(range(10**6))",
        "x = [0]; x[:] = range(10**6)",
        "{1: 1}.keys() | range(10**6)",
        "collections.deque([1]) * 10**7",
        "list(collections.Counter(a=10**7).elements())",
        "next(itertools.product([1], repeat=10**7))",
        "itertools.tee([1], 10**6)",
        "json.dumps([[1]], indent=10**7)",
        "re.sub('', 'b' * 5000, 'a' * 5000)",
        "re.findall('(?=(.*))', 'a' * 5000)",
        r"textwrap.indent('a\n' * 5000, 'b' * 5000)",
        "statistics.quantiles([1, 2], n=10**8)",
        "class M(BaseModel):\n    a: list[list[int]]\nM(a=[[1] * 3000] * 3000)",
    ],
)
def test_one_large_value_is_refused(program):
    assert_exhausted(program)


@pytest.mark.parametrize(
    "program",
    [
        "n = 3\nwhile True: n *= n",
        "s = 'ab'\nwhile True: s = f'{s}{s}'",
        "s = '\"\\''\nwhile True: s = repr(s)",
        "a = [0]\nwhile True: a.extend(a)",
        "a = [0]\nfor item in a: a.append(item)",
        "while True: print('x' * 900)",
        "list(itertools.accumulate(itertools.repeat('x' * 10**4)))",
    ],
)
def test_growth_is_stopped(program):
    assert_exhausted(program)


@pytest.mark.parametrize(
    "copy", ["s[1:]", "s + 'y'", "s.upper()", "iter(s + 'y')", "re.match('x', s + 'y')", "(s + 'y').partition('x')"]
)
def test_large_values_count_while_they_are_kept_and_not_after(copy):
    start = "s = 'x' * 100_000\nkept = []\nfor _ in range(40): "
    roomy = Limits(memory=SMALL.memory, compute_seconds=60)
    assert execute(f"{start}kept.append({copy})", roomy)[0].status == "exhausted"
    assert execute(f"{start}last = {copy}", roomy)[0].status == "completed"


@pytest.mark.parametrize(
    "program",
    [
        "def g(n): yield from g(n + 1)\nlist(g(0))",
        "def f(n): return sorted([1, 2], key=f)\nf(1)",
        "def f(m): return re.sub('a', f, 'a')\nf(1)",
        "def f(): return d[1]\nd = collections.defaultdict(f)\nf()",
        "def f():\n    try: f()\n    finally: f()\nf()",
        "def f():\n    try: f()\n    except RecursionError: f()\nf()",
        "t = ()\nfor _ in range(3000): t = (t,)\n{t}",
        "t = []\nfor _ in range(3000): t = [t]\npublish(t)",
        "json.loads('[' * 20000)",
    ],
)
def test_depth_is_limited(program):
    assert_exhausted(program)


@pytest.mark.parametrize(
    "use",
    [
        "{t}",
        "{}.get(t)",
        "f'{t}'",
        "print(t)",
        "publish(t)",
        "[t].remove(u)",
        "t in iter([u])",
        "max(v for v in [t, u])",
        "sorted([0, 1], key=lambda i: [t, u][i])",
        "json.dumps({1}, default=lambda _: t)",
        "str(ValueError(t))",
    ],
)
def test_a_value_that_shares_its_parts_is_paid_for_at_its_full_size(use):
    assert_exhausted(f"t, u = (0,), tuple([0])\nfor _ in range(22): t, u = (t, t), (u, u)\n{use}")


@pytest.mark.parametrize(
    "program",
    [
        "1.5 in range(10**7)",
        "range(10**7).count('a')",
        "max(itertools.count())",
        "next(itertools.islice(itertools.count(), 10**7, None))",
        "collections.deque(range(10**7), maxlen=0)",
        "next(filter(None, itertools.repeat(0)))",
        "while True:\n    try: 1 / 0\n    finally: continue",
        "try:\n    while True: pass\nexcept BaseException: publish(1)\nfinally: publish(2)",
    ],
)
def test_long_work_is_stopped_even_inside_the_library(program):
    assert_exhausted(program)


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("publish(getattr(1, '__cl' + 'ass__'))", "no attribute '__class__'"),
        ("publish(operator.attrgetter('real.__cl' + 'ass__')(1))", "no attribute '__class__'"),
        ("publish(operator.methodcaller('__red' + 'uce__')(1))", "no attribute '__reduce__'"),
        ("publish(('{a.__cl' + 'ass__}').format_map({'a': 1}))", "no attribute '__class__'"),
        ("publish('{0.run}'.format(len))", "no attribute 'run'"),
        ("publish('{0.code}'.format(lambda: 1))", "no attribute 'code'"),
        ("publish(getattr('a'.upper, 'entry'))", "no attribute 'entry'"),
        ("publish(getattr(int, 'mro')())", "no attribute 'mro'"),
        ("publish(getattr(BaseModel, 'model_construct'))", "no attribute 'model_construct'"),
        ("publish(type(type(1))('A', (), {}))", "takes 1 argument"),
        ("publish(type(publish)('page', False))", "not callable"),
        ("publish(json.codecs)", "`json.codecs` is not available"),
        ("publish(b'a'.decode('zlib'))", "unknown encoding"),
        ("publish(eval('1'))", "`eval`"),
        ("try: 1 / 0\nexcept Exception as e: publish(getattr(e, '__trace' + 'back__'))", "no attribute"),
        ("try: getattr(len, 'x')\nexcept AttributeError as e: publish(getattr(e, 'obj'))", "no attribute 'obj'"),
        ("t = 'in' + 't'\nclass M(BaseModel):\n    a: list[t]\npublish(M(a=[1]))", "cannot be written as a string"),
    ],
)
def test_nothing_of_the_host_is_within_reach(program, reason):
    run, published = execute(program)
    assert run.status in ("rejected", "failed")
    assert reason in run.error.message
    assert published == []


def test_the_default_steps_and_memory_admit_ten_megabytes_of_text():
    program = "text = page()\nprint(len(text), sum('ann@' in line.lower() for line in text.splitlines()))"
    run, _ = execute(program, Limits(compute_seconds=60))
    assert run.output == "10050000 10000\n", run.error


def test_the_default_steps_and_memory_admit_a_hundred_thousand_records():
    program = "print(sorted([order['id'] for order in orders() if order['shop'] == 3], reverse=True)[:2])"
    run, _ = execute(program, Limits(compute_seconds=60))
    assert run.output == "[99998, 99993]\n", run.error
