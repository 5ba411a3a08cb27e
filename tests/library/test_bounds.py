import pytest

from bactrian.interpreter.errors import Exhausted
from tests.library.evaluate import in_library

TOO_LARGE = r"""
9 ** 9 ** 9
pow(2, 10 ** 400)
1 << 40_000_000_000
(1 << 90_000) * (1 << 90_000)
x = 9; x **= 9 ** 9; x
round(1, ndigits=-10 ** 9)
int('f' * 10 ** 6, 16)
int('9' * 10 ** 6)
int.from_bytes(b'a' * 10 ** 6)
(1).to_bytes(length=10 ** 10)
math.factorial(10 ** 7)
math.perm(10 ** 7, 10 ** 6)
math.comb(10 ** 7, 10 ** 6)
math.prod([10 ** 100] * 1000)
math.lcm(2 ** 60_000, 3 ** 40_000)
decimal.Decimal('1e999999999')
int(decimal.Decimal(10) ** 999_999)
round(decimal.Decimal(10) ** 999_999)
math.floor(decimal.Decimal(10) ** 999_999)
'%d' % decimal.Decimal(10) ** 999_999
f'{decimal.Decimal(10) ** 999_999:f}'
(decimal.Decimal(10) ** -999_999).as_integer_ratio()
statistics.mean([decimal.Decimal(10) ** 999_999])
[0] * 10 ** 9
10 ** 9 * (0,)
'😀' * 10 ** 8
x = [0]; x *= 10 ** 9; x
collections.deque([0]) * 10 ** 9
list(range(10 ** 9))
set(range(10 ** 9))
list('語' * 3_000_000)
x = []; x += '語' * 3_000_000; x
x = []; x[:] = '語' * 3_000_000; x
[].extend('語' * 3_000_000)
bytes(10 ** 10)
bytes(source=10 ** 10)
'{:>{}}'.format('a', 4_000_000_000)
'{:.4000000000f}'.format(1.5)
format('a', '٤٠٠٠٠٠٠٠٠٠')
f'{1:{4_000_000_000}}'
('{0}' * 10_000).format('a' * 100_000)
'%4000000000d' % 1
'%s%.*f' % (1, 4_000_000_000, 1.5)
b'%4000000000d' % 1
'%((a))4000000000d' % {'(a)': 1}
'%(a)s' * 10_000 % {'a': 'a' * 100_000}
datetime.date(2024, 5, 1).strftime(format='%1000Y' * 10 ** 6)
s = 'a' * 2000; s.replace('a', s).replace('a', s)
s = 'a' * 70_000; s.replace('', s)
s = 'a' * 70_000; s.join(s)
''.join(itertools.repeat('a' * 10 ** 6, 1000))
(',' * 10 ** 7).split(sep=',')
('a ' * 5_000_000).split()
('\n' * 10 ** 7).splitlines()
'a'.center(10 ** 10)
b'a'.zfill(10 ** 10)
'\t'.expandtabs(tabsize=10 ** 9)
('a' * 10 ** 5).translate({97: 'b' * 10 ** 5})
textwrap.indent('a\n' * 10 ** 5, ' ' * 10 ** 5)
operator.methodcaller('ljust', 10 ** 10)('a')
json.dumps([1], indent=10 ** 10)
json.dumps([1] * 1000, indent=10 ** 6)
json.dumps([1] * 1000, separators=iter([',' * 10 ** 6, ':']))
json.loads('[' + '{},' * 3_000_000 + '1]')
itertools.product([1], repeat=10 ** 9)
itertools.combinations_with_replacement([1], r=10 ** 9)
itertools.permutations([1], 10 ** 9)
itertools.tee([1], 10 ** 9)
re.compile('((a{1000}){1000}){1000}')
re.compile('a' * 10 ** 6)
re.match('(a|bc)*', 'a' * 3_000_000)
re.sub('', 'b' * 10 ** 5, 'a' * 10 ** 5)
re.sub('.+', r'\g<0>' * 10_000, 'a' * 10 ** 5)
re.match('(?=(.*))' * 1000, 'a' * 10 ** 6).groups()
""".strip().splitlines()

TOO_SLOW = r"""
pow(3, 1 << 90_000, (1 << 90_000) + 1)
('a' * 10 ** 6).rfind('ab' + 'a' * 10 ** 5)
('a' * 10 ** 6).rsplit(sep='ab' + 'a' * 10 ** 5)
('a' * 10 ** 6).strip('b' * 10 ** 6 + 'a')
sorted([1] * 10 ** 7)
statistics.quantiles([1, 2], n=10 ** 9)
textwrap.wrap('a' * 10 ** 6, 1)
datetime.datetime.strptime('', '%% ' * 10 ** 6)
""".strip().splitlines()

STOPPED_BY_THE_CLOCK = r"""
set(range(0, 10 ** 6 * (2 ** 61 - 1), 2 ** 61 - 1))
sum([[1] * 100] * 100_000, [])
re.match(r'(a|aa)+$', 'a' * 80 + 'b')
re.findall(r'(a|aa)+$', 'a' * 80 + 'b')
re.sub(r'(a|aa)+$', '', 'a' * 80 + 'b')
""".strip().splitlines()


@pytest.mark.parametrize(
    ("source", "limit"),
    [*((source, "memory") for source in TOO_LARGE), *((source, "compute_seconds") for source in TOO_SLOW)],
)
def test_a_call_past_a_limit_is_refused(source, limit):
    with pytest.raises(Exhausted) as caught:
        in_library(source)
    assert caught.value.limit == limit


@pytest.mark.parametrize("source", STOPPED_BY_THE_CLOCK)
def test_a_long_call_watches_the_clock(source):
    with pytest.raises(Exhausted) as caught:
        in_library(source, seconds=0.05)
    assert caught.value.limit == "compute_seconds"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("len(page.split())", 1_500_000),
        ("len(page.splitlines())", 250_000),
        ("len(page.replace('price', 'cost').lower().strip())", 9_749_996),
        ("page.rfind('</div>')", -1),
        ("len(' '.join(page.splitlines()))", 9_999_999),
        (r"re.search(r'\w+(?:\.\w+)+', page)[0]", "12.50"),
        ("len(f'{page:>10}'.encode())", 10_250_000),
    ],
)
def test_ten_megabytes_of_text_are_admitted(source, expected):
    page = "reference: the café's price is 12.50   \n" * 250_000
    assert in_library(source, page=page) == expected
