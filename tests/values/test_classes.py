import sys
from datetime import timezone
from decimal import Decimal

import pytest
from pydantic import TypeAdapter, ValidationError

from bactrian.interpreter.values.annotations import host_type, subscript_form, union_form
from bactrian.interpreter.values.records import builds_fieldwise, match_args
from bactrian.interpreter.values.sets import PlanSet
from bactrian.interpreter.values.to_host import adopt, export
from tests.values.oracle import declare, run

SNIPPETS = {
    "model": """
class Step(BaseModel):
    "One step."
    name: str = Field(description="what", min_length=2)
    cost: float = 1
    tags: list[str] = []
    due: Optional[date] = None
Step
Step(name="ab", cost="2.5", due="2024-05-01", other=1)
Step(name="a", cost="x")
Step()
Step("ab")
a, b = Step(name="ab"), Step(name="ab")
a == b, a == 1, dict(a)
a.tags.append("x")
a, b, Step(name="cd")
a.cost = 3.0
a.nothing = 1
a.model_dump(), a.model_dump(exclude_unset=True), a.model_dump(exclude={"tags"}, exclude_none=True)
Step(name="ab", due=date(2024, 1, 2)).model_dump_json(indent=1)
a.model_copy(update={"cost": 9}), a.model_copy().tags is a.tags, a.model_copy(deep=True).tags is a.tags
Step.model_validate({"name": "xy"}), Step.model_validate(a) is a
Step.model_validate(3)
Step.model_validate_json('{"name": "xy", "due": "2020-02-02"}')
Step.model_validate_json('{')
Step.model_json_schema()
hash(a)
a < b
try:
    Step(name=[1])
except ValidationError as error:
    found = error.errors(), error.error_count(), error.title
found
""",
    "nested models": """
class Leaf(BaseModel):
    n: int
class Big(Leaf):
    m: int = Field(default_factory=lambda: 4)
class Tree(BaseModel):
    one: Leaf
    many: List[Leaf] = []
    either: int | Leaf | None = None
    anything: Any = None
    bare: list = []
leaf, items = Big(n=1), [1]
tree = Tree(one=leaf, many=[{"n": "2"}, leaf], anything=items, bare=items, either={"n": 3})
tree, tree.one is leaf, tree.many[1] is leaf, tree.anything is items, tree.bare is items, isinstance(leaf, Leaf)
tree.model_dump(), tree.model_dump_json()
Tree(one={"n": "x"}, many=[3], either="q")
Tree.model_json_schema()
""",
    "model options": """
class A(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)
    s: str
    n: PositiveInt = 1
    c: constr(to_upper=True, max_length=3) = "A"
    r: Annotated[int, Field(ge=0, le=5)] = 0
    secret: str = Field("x", repr=False, alias="Secret")
    mail: EmailStr | None = None
    exact: StrictInt = 0
    even: int = Field(0, multiple_of=2, lt=9)
a = A(s=" x ", c="ab", Secret="y", mail="a@Example.com")
a, a.secret, hash(a) == hash(a.model_copy()), a.model_dump(by_alias=True)
a.s = "z"
A(s="", n=0, c="abcd", r=9, more=1, mail="x", exact="1", even=3)
A.model_json_schema()
class B(BaseModel, frozen=True):
    t: tuple[int, ...]
    p: Tuple[int, str]
    k: Literal["a", 1]
    d: Dict[str, timedelta]
B(t=["1"], p=[1, "a"], k=1, d={"a": 60})
B(t=1, p=[1], k="b", d=[])
""",
    "dataclass": """
@dataclass
class P:
    x: int
    y: int = 2
    items: list = field(default_factory=list, compare=False)
P(1), P("a", y=3), P(1) == P(1, 2, [3]), P(1).items is P(1).items
P()
P(1, 2, 3, 4)
P(1, x=2)
P(1, z=2)
hash(P(1))
P(1) < P(2)
asdict(P(P(1), [P(2)])), astuple(P(P(1))), replace(P(1), y=5), is_dataclass(P), is_dataclass(1)
@dataclass(frozen=True, order=True)
class Q:
    a: int
    b: str
    c: int
    d: int = field(kw_only=True, repr=False)
Q()
Q(1, "b", 3)
q = Q(1, "b", 3, d=4)
q, q < Q(2, "", 0, d=0), hash(q) == hash((1, "b", 3, 4))
q.a = 2
@dataclass
class R(P):
    z: int = 0
R(1), isinstance(R(1), P), R(1) == P(1)
@dataclass
class Bad:
    items: list = []
@dataclass
class Thawed(Q):
    pass
class Holder(BaseModel):
    p: P
Holder(p={"x": "1"}), Holder(p=P(5)).model_dump()
""",
    "enum": """
class Color(Enum):
    RED = auto()
    GREEN = auto()
    PAIR = (1, "a")
    ALIAS = 1
Color, list(Color), Color(2), Color["RED"], Color.PAIR.value, Color.ALIAS.name, len(Color)
Color(9)
Color["x"]
class Size(str, Enum):
    S = "s"
class Level(IntEnum):
    LOW = 1
class Word(StrEnum):
    HI = auto()
Size.S == "s", f"{Size.S} {Level.LOW} {Word.HI}", Level.LOW + 1, Word.HI
list(Enum("E", "a b")), list(Enum("E", {"New York": "ny"})), list(IntEnum("E", ["a"], start=5))
@unique
class Twice(Enum):
    A = 1
    B = 1
class M(BaseModel):
    size: Size
M(size="s"), M(size="s").model_dump(mode="json")
M(size="x")
M.model_json_schema()
""",
    "tuples, dictionaries and exceptions": """
class Point(NamedTuple):
    x: int
    y: int = 0
p = Point(1)
p, p.x, p == (1, 0), p._asdict(), p._replace(y=2), p._fields, Point._make([3, 4])
Point()
namedtuple("N", "a, b", defaults=[1])(0)
namedtuple("N", "a a")
class Movie(TypedDict):
    title: str
    year: NotRequired[int]
Movie(title="x"), TypedDict("T", {"a": int})(a=1)
class Shelf(BaseModel):
    movie: Movie
    at: Point
Shelf(movie={"title": "x", "year": "1"}, at=["1", 2])
class Oops(ValueError):
    pass
Oops("no"), isinstance(Oops(), ValueError), Oops
""",
    "forms": """
list[int], dict[str, list[int]], tuple[int, ...], set[str], int | None, int | str | int, List[str], Any
Optional[int], Union[int, str, None], Literal["a", 1], Optional[int] | str, Union[int], list[date]
Optional[int] == (None | int), list[int] == list[str], Literal[1] == Literal[True]
isinstance(1, int | str), isinstance(None, Optional[str]), isinstance([], List)
int[str]
int | 3
""",
}


@pytest.mark.parametrize("source", SNIPPETS.values(), ids=SNIPPETS)
def test_behaves_as_the_real_libraries_do(source):
    assert run(source, ours=True)["seen"] == run(source, ours=False)["seen"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class A:\n x: int", "must be a `@dataclass` or extend"),
        ("class A(list):\n pass", "must be a `@dataclass` or extend"),
        ("class A(BaseException):\n pass", "must be a `@dataclass` or extend"),
        ("class A(BaseModel):\n x: 'int'", "cannot be written as a string"),
        ("list['int']", "cannot be written as a string"),
        ("class A(BaseModel):\n x = 1", "needs a type"),
        ("class A(BaseModel, from_attributes=True):\n x: int", "cannot set `from_attributes`"),
        ("class A(BaseModel, metaclass=type):\n x: int", "cannot set `metaclass`"),
        ("class A(BaseModel):\n x: Any = len", "cannot hold a `builtin_function_or_method`"),
        ("class A(BaseModel):\n x: Any = Field", "cannot be copied"),
        ("class A(Enum):\n X = ([],)", "cannot change"),
        ("class A(Enum):\n _missing_ = 1", "underscore"),
        ("@len\nclass A(BaseModel):\n x: int", "cannot be decorated"),
        ("Field(default_factory=list, discriminator='x')", "no option `discriminator`"),
        ("t = int\nfor i in range(60): t = tuple[t, t]", "too large"),
        ("t = int\nfor i in range(60): t = list[t]", "nested more than"),
        ("T = int\nfor i in range(60):\n class T(BaseModel):\n  a: T\n  b: T", "too large"),
        ("T = BaseModel\nfor i in range(60):\n class T(T):\n  pass", "ancestors"),
    ],
)
def test_refusals_say_why(source, message):
    [error] = run(source, ours=True)["seen"]
    assert error.startswith("TypeError") and message in error


def test_a_class_shares_nothing_with_the_plan():
    names = declare("items = [[1]]\nclass A(BaseModel):\n x: list = items\n y: Any = Field(default=items)")
    names["items"][0].append(2)
    names["A"]().x[0].append(3)
    assert repr(names["A"]()) == "A(x=[[1]], y=[[1]])"


def test_an_error_does_not_follow_later_changes_to_its_input():
    model, items = declare("class A(BaseModel):\n x: int")["A"], []
    with pytest.raises(ValidationError) as caught:
        model(x=items)
    items.append("secret")
    assert "secret" not in str(caught.value)


def test_an_alias_is_either_known_to_the_class_or_has_no_effect():
    names = declare("""
class Plain(BaseModel):
    x: Annotated[Annotated[int, Field(alias="y")], "note"] = 0
class Aliased(BaseModel):
    x: Annotated[int, Field(alias="y")] = 0
@dataclass
class Data:
    a: int
    b: int = field(kw_only=True)
""")
    assert builds_fieldwise(names["Plain"]) and names["Plain"](y=1).x == 0
    assert not builds_fieldwise(names["Aliased"]) and names["Aliased"](y=1).x == 1
    assert builds_fieldwise(names["Data"]) and match_args(names["Data"]) == ("a",)


@pytest.mark.parametrize("wrapper", ["Optional[{}]", "Optional[list[{}]]", "Annotated[{}, Field(title='t')]"])
@pytest.mark.parametrize("pair", [("Union[int, str]", "Union[str, int]"), ("Literal[1, 2]", "Literal[2, 1]")])
def test_an_earlier_equal_type_does_not_change_a_later_one(wrapper, pair):
    first, second = (TypeAdapter(host_type(declare(f"t = {wrapper.format(part)}")["t"])).json_schema() for part in pair)
    assert first != second


def test_answers_come_back_as_the_classes_of_the_plan():
    names = declare("""
@dataclass
class Item:
    at: datetime
class Extra(TypedDict):
    item: Item
class Answer(BaseModel):
    extra: Extra
    words: set[str]
""")
    data = {"extra": {"item": {"at": "2024-01-01T00:00Z"}}, "words": ["b", "c", "a"]}
    real = TypeAdapter(host_type(subscript_form(list, union_form(names["Answer"], None)))).validate_python([data])
    [answer], _ = adopt(real, 10_000)
    assert answer == names["Answer"](**data)
    assert type(answer.words) is PlanSet and list(answer.words) == ["a", "b", "c"]
    assert str(export(answer.extra["item"])) == str(answer.extra["item"])
    assert list(names["Answer"](**data).words) == ["b", "c", "a"]


def test_a_dumped_set_keeps_its_order():
    words = [str(number) for number in range(30, 0, -1)]
    names = declare("class A(BaseModel):\n s: set[str]\nd = A(s=words).model_dump(mode='json')", words=words)
    assert names["d"] == {"s": words}


@pytest.mark.parametrize("value", ["int", 3, [int], type])
def test_a_schema_must_be_a_type_of_data(value):
    with pytest.raises(TypeError):
        host_type(value)


def test_no_name_from_a_plan_is_compiled():
    compiled = []
    sys.addaudithook(lambda event, args: event == "compile" and compiled is not None and compiled.append(args[0]))
    names = declare("""
@dataclass
class Marker1:
    marker2: Literal["marker3"]
class Marker4(BaseModel):
    marker5: Marker1
    a: Annotated[namedtuple("Marker6", "marker7"), "marker8"]
    b: TypedDict("Marker9", {"marker0": int})
schema = Marker4.model_json_schema()
made = Marker4(marker5={"marker2": "marker3"}, a=[1], b={"marker0": 1})
""")
    sources, compiled = [text for text in compiled if isinstance(text, bytes | str)], None
    assert "marker7=1" in repr(names["made"])
    assert (
        len([text for text in sources if "marker5" in str(text) or "marker2" in str(text) or "marker7" in str(text)])
        == 1
    )


@pytest.mark.parametrize("form", ["int", "list[int] | int", "IntEnum('E', 'a')"])
def test_a_huge_decimal_is_never_made_an_integer(form):
    huge = Decimal("1e99999999")
    model = declare(f"class A(BaseModel):\n x: {form}")["A"]
    with pytest.raises(ValidationError, match="exponent"):
        model(x=huge)
    with pytest.raises(ValueError, match="exponent"):
        export([huge])


def test_a_validated_model_holds_only_plan_values():
    model = declare("class A(BaseModel):\n url: HttpUrl\n at: datetime")["A"]
    record = model(url="https://example.com", at="2024-01-01T00:00+01:00")
    assert (type(record.url), type(record.at.tzinfo)) == (str, timezone)
    assert declare("text = record.model_dump_json()", record=record)["text"] == (
        '{"url":"https://example.com/","at":"2024-01-01T00:00:00+01:00"}'
    )
