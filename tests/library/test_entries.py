import ast
import contextlib
import random
import sys
from collections import Counter
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import ValidationError

from bactrian.interpreter import library, services
from bactrian.interpreter.library import lookup
from bactrian.interpreter.library.entry import Entry, Result, Shares
from bactrian.interpreter.values.classes import Member, dataclass_options, define_class
from bactrian.interpreter.values.opaque import Opaque
from bactrian.interpreter.values.records import Model
from tests.library.evaluate import Evaluation, FakeServices, in_cpython, in_library, outcome
from tests.library.samples import DECLARATIONS, NEED_A_STATEMENT, NEVER_SUCCEED, SAMPLES

CASES = [(name, source) for name, sources in SAMPLES.items() for source in sources if name not in NEVER_SUCCEED]

# The clock has its own tests, and descriptions of fields are our own objects.
NO_ORACLE = {
    *(f"{cls}.{name}" for cls in ("date", "datetime") for name in ("fromtimestamp", "now", "today", "utcnow")),
    *(name for name in SAMPLES if name.startswith("pydantic.")),
    "dataclasses.dataclass",
    "dataclasses.field",
    *(("int.is_integer", "itertools.batched") if sys.version_info < (3, 12) else ()),
}


@pytest.fixture(scope="module")
def declared():
    token = services.current.set(FakeServices(60))
    model = define_class("M", [Model], {}, [], None, [Member("a", int)])
    data = define_class("D", [], {}, [dataclass_options()], None, [Member("a", int)])
    with pytest.raises(ValidationError) as caught:
        model(a="one")
    services.current.reset(token)
    return {"M": model, "D": data, "invalid": caught.value}


def is_frozen(value):
    if isinstance(value, tuple):
        return all(map(is_frozen, value))
    atoms = str | bytes | int | float | complex | Decimal | date | time | timedelta | tzinfo | range | type | None
    return isinstance(value, atoms | Opaque | Entry | Enum)


def test_every_entry_has_a_sample_and_a_name_of_its_own():
    names = Counter(entry.name for entry in library.all_entries())
    assert names.keys() == SAMPLES.keys()
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(("name", "source"), CASES)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_sample_runs_its_entry_and_agrees_with_cpython(name, source, declared):
    evaluation = Evaluation(source, **declared)
    assert name in [entry.name for entry, _ in evaluation.ran]
    assert all(is_frozen(result) for entry, result in evaluation.ran if entry.result is Result.FROZEN)
    pieces = [result for entry, result in evaluation.ran if entry.shares is Shares.NOTHING]
    assert all(type(result) is list and all(map(is_frozen, result)) for result in pieces)
    assert " at 0x" not in repr(evaluation.value)
    if name not in NO_ORACLE:
        real = {"__name__": __name__}
        exec(DECLARATIONS if name in NEED_A_STATEMENT else "", real)
        assert repr(evaluation.value) == repr(in_cpython(source, **real))


@pytest.mark.parametrize(("name", "source"), [case for case in CASES if case[1].startswith("[x := ")])
def test_an_entry_that_changes_its_receiver_says_so(name, source):
    evaluation = Evaluation(source)
    before = in_library(ast.unparse(ast.parse(source).body[0].value.elts[0].value))
    assert evaluation.ran[-1][0].mutates == (repr(before) != repr(evaluation.value[0]))


ODD_VALUES = in_library(
    """lambda: [
        0, 2, 1.5, None, 'a', b'a', [], [2, 1], [[1], [2]], ([1],), {'a': [1]}, {1, 2}, {'a': [1]}.items(),
        collections.Counter(a=[1]), collections.Counter('a'), collections.deque([[1]]), datetime.date(2024, 5, 1),
    ]"""
)
RECEIVERS = {entry: cls for cls, methods in library.METHODS.items() for entry in methods.values()}


@pytest.mark.filterwarnings("ignore")
def test_rows_tell_the_truth_about_odd_arguments():
    chance, succeeded = random.Random(0), 0
    for entry in library.all_entries():
        values = in_library("make()", make=ODD_VALUES)
        for _ in range(30):
            receivers = [value for value in values if isinstance(value, RECEIVERS.get(entry, object))]
            if not receivers or entry in lookup.CONSTRUCTORS.values():
                break
            arguments = [chance.choice(receivers), *chance.choices(values, k=chance.randrange(3))]
            others = [value for value in values if not (entry.mutates and value is arguments[0])]
            before, evaluation = repr(others), None
            with contextlib.suppress(Exception):
                call = f"[entry({', '.join(f'given[{place}]' for place in range(len(arguments)))})]"
                evaluation = Evaluation(call, entry=entry, given=arguments)
            assert repr(others) == before, entry
            if evaluation:
                succeeded += 1
                (result,) = evaluation.value
                assert type(result) not in (set, frozenset), entry
                assert entry.result is not Result.FROZEN or is_frozen(result), entry
                assert (
                    entry.result is not Result.NEW
                    or is_frozen(result)
                    or isinstance(result, tuple)
                    or (all(result is not value for value in values))
                ), entry
            if entry.mutates:
                values = in_library("make()", make=ODD_VALUES)
    assert succeeded > 500


EDGES = r"""
1 @ 2
'{} {0}'.format(1)
'{0} {}'.format(1)
'{.real}{[0]}'.format(1, 'ab')
'{:{:{}}}'.format(1, 2, 3)
'{2}'.format(1)
'{a}'.format(b=1)
'{!x}'.format(1)
'{{{0!a:^9}}}'.format('é')
'{'.format()
'{0[0]}'.format(1)
'{}'.format_map({})
'{self}{template}'.format(self=1, template=2)
'%d%% of 5551234567890 (tel)5551234567890' % 5
'%*d' % (5, 10 ** 12)
'%s' % {'a': 1}
'%s %s' % (1,)
format(1, '9' * 30)
format(datetime.date(2024, 5, 1), '%Y 20240101120000')
','.join([1])
','.join(1)
','.join(iter('ab'))
str.upper(1)
set.add([], 1)
'é'.encode('ascii', errors='xmlcharrefreplace')
'é'.encode('ascii')
'a'.encode('no-such-codec')
str(object=b'a', encoding='UTF_8')
bytes(source='a', encoding='ascii')
str()
int('x')
int(' ' * 200_000 + '1')
1 ** 10 ** 100
0 << 10 ** 12
'' * 10 ** 12
[1] * -5
2 ** -2
pow(base=2, exp=3)
sum(['a'], '')
sum([0.1] * 3000)
sum([datetime.timedelta(1)], datetime.timedelta(2))
sorted([1, 'a'])
len(set(range(5000)))
dict.fromkeys(list(range(5000)))[4999]
collections.Counter(tuple('ab' * 2000))
collections.defaultdict(1)
print(1, sep=2)
print()
getattr(1, 2)
(1).absent
int.absent
math.absent
type(None).__name__
type(ValueError('a')).__name__
type(re.match('a', 'a'))
type(len)
math.comb(10 ** 30, 2)
math.factorial(-1)
math.gcd()
math.lcm(4, 6, 10)
statistics.mean([])
statistics.mean(['a'])
statistics.mean(data=iter([decimal.Decimal('1.5'), decimal.Decimal(2)]))
statistics.mode(['a', 'b', 'b'])
statistics.quantiles([1, 2, 3], n=3, method='inclusive')
decimal.Decimal('x')
decimal.Decimal('1.1') ** 2
datetime.date(2024, 5, 1).isocalendar().week
datetime.datetime(2024, 5, 1).timetuple().tm_yday
datetime.datetime(2024, 5, 1).weekday()
zoneinfo.ZoneInfo('No/Where')
json.loads('{')
json.loads(b'[1]')
json.dumps({1})
json.dumps({'b': 1, 'a': 'é'}, sort_keys=True, ensure_ascii=False, separators=(',', ':'))
json.dumps([[1]], indent='\t')
json.dumps([datetime.date(2024, 5, 1)], default=str)
x = [1]; x.append(x); y = copy.deepcopy(x); (y[1] is y, y is x)
x = [[1]]; (copy.copy(x)[0] is x[0], copy.deepcopy(x)[0] is x[0])
operator.itemgetter('a', 'b')({'a': 1, 'b': 2})
operator.methodcaller('absent')(1)
collections.namedtuple('P', 'count')(3).count
enum.StrEnum('Kind', {'title': 't'}).title.upper()
""".strip().splitlines()


@pytest.mark.parametrize("source", EDGES)
def test_edges_and_errors_agree_with_cpython(source):
    assert outcome(in_library, source) == outcome(in_cpython, source)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("datetime.datetime.now()", "2024-05-15 09:30:00"),
        ("datetime.datetime.today()", "2024-05-15 09:30:00"),
        ("datetime.datetime.now(tz=datetime.UTC)", "2024-05-15 00:30:00+00:00"),
        ("datetime.datetime.utcnow()", "2024-05-15 00:30:00"),
        ("datetime.date.today()", "2024-05-15"),
        ("datetime.datetime.fromtimestamp(0)", "1970-01-01 09:00:00"),
        ("datetime.date.fromtimestamp(20 * 3600)", "1970-01-02"),
        ("datetime.datetime(1970, 1, 1, 9).timestamp()", "0.0"),
        ("datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC).astimezone()", "2024-01-01 09:00:00+09:00"),
        ("datetime.datetime(2024, 1, 1, 9).astimezone(datetime.UTC)", "2024-01-01 00:00:00+00:00"),
    ],
)
def test_the_clock_and_the_local_zone_are_the_hosts(source, expected):
    assert str(in_library(source)) == expected


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("().__class__", AttributeError),
        ("getattr(int, '__mro__')", AttributeError),
        ("'{0.__class__}'.format(1)", AttributeError),
        ("'{a.run}'.format_map({'a': len})", AttributeError),
        ("operator.attrgetter('real.__class__')(1)", AttributeError),
        ("re.match('a', 'a').found", AttributeError),
        ("{}.keys().mapping", AttributeError),
        ("ValueError().__traceback__", AttributeError),
        ("operator.iadd", AttributeError),
        ("decimal.getcontext", AttributeError),
        ("type('Made', (), {})", TypeError),
        ("type(len)('name', 1)", TypeError),
        ("type(lambda: 1)(1)", TypeError),
        ("type(re.compile('a'))(1, 2, 3, 4)", TypeError),
        ("KeyboardInterrupt()", TypeError),
        ("hash(len)", TypeError),
        ("collections.Counter.copy('ab')", TypeError),
        ("iter(list, 1)", TypeError),
        ("print(1, file=[])", TypeError),
        ("json.loads('1', cls=dict)", TypeError),
        ("json.dumps(1, cls=dict)", TypeError),
        ("json.JSONDecodeError([], 'text', 0)", TypeError),
        ("operator.methodcaller('append', 1)([])", TypeError),
        ("operator.itemgetter([1])", TypeError),
        ("x = collections.Counter(a=[1]); x += collections.Counter(a=[2]); x", TypeError),
        ("'a'.encode('punycode')", LookupError),
        ("zoneinfo.ZoneInfo('../UTC')", KeyError),
        ("zoneinfo.ZoneInfo('Europe')", KeyError),
        ("re.compile('a', 128)", ValueError),
    ],
)
def test_what_is_not_listed_is_out_of_reach(source, error):
    with pytest.raises(error):
        in_library(source)


def test_methods_are_found_through_base_classes_but_fields_come_first():
    assert library.method_of(True, "bit_length").name == "int.bit_length"
    assert library.method_of(Counter(), "update").name == "Counter.update"
    assert library.method_of(Counter(), "get").name == "dict.get"
    assert library.method_of(in_library("collections.namedtuple('P', 'count')(3)"), "count") is None
    assert library.method_of(str, "upper") is None


def test_entries_are_listed_by_attribute_name():
    assert {entry.name for entry in library.entries_named("add")} == {"set.add"}
    assert {"append", "year", "loads", "now", "__name__"} <= library.ATTRIBUTES
    assert "__class__" not in library.ATTRIBUTES
