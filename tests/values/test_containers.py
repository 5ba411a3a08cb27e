import operator
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bactrian.interpreter.values.mappings import DefaultDict, DictView
from bactrian.interpreter.values.sets import AnySet, PlanFrozenSet, PlanSet

NAMES = ("or_", "and_", "sub", "xor", "ior", "iand", "isub", "ixor", "eq", "ne", "lt", "le", "gt", "ge")
OPERATORS = [getattr(operator, name) for name in NAMES]
numbers = st.lists(st.integers(0, 5), max_size=5)
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def outcome(function, *arguments):
    try:
        value = function(*arguments)
    except Exception as error:
        return type(error)
    return (type(value).__name__, set(value)) if isinstance(value, AnySet | set | frozenset) else value


def operands(items, *, ours):
    mapping = dict.fromkeys(items, 0)
    if ours:
        return [
            PlanSet(items),
            PlanFrozenSet(items),
            DictView(mapping, "keys"),
            DictView(mapping, "items"),
            list(items),
        ]
    return [set(items), frozenset(items), mapping.keys(), mapping.items(), list(items)]


@quick
@given(numbers, numbers)
def test_operators_agree_with_cpython(left, right):
    for function in OPERATORS:
        ours, real = (
            [
                outcome(function, operands(left, ours=side)[i], other)
                for i in range(5)
                for other in operands(right, ours=side)
            ]
            for side in (True, False)
        )
        assert ours == real


@quick
@given(numbers, numbers)
def test_methods_agree_with_cpython(items, other):
    for name in [name for name in dir(set) if not name.startswith("_") and name != "pop"]:
        for arguments in [(), (other,), (other, items), (3,)]:
            ours, real = PlanSet(items), set(items)
            assert outcome(getattr(ours, name), *arguments) == outcome(getattr(real, name), *arguments)
            assert set(ours) == real


def test_sets_keep_insertion_order():
    letters = PlanSet("cab") | PlanSet("za")
    assert repr(letters) == "{'c', 'a', 'b', 'z'}"
    assert letters.pop() == "c"
    assert [repr(PlanSet()), repr(PlanFrozenSet([2, 1])), repr(PlanSet)] == [
        "set()",
        "frozenset({2, 1})",
        "<class 'set'>",
    ]


def test_only_frozen_sets_hash():
    assert PlanSet([2, 1]) in PlanSet([PlanFrozenSet([1, 2])])
    with pytest.raises(TypeError, match="unhashable type: 'set'"):
        hash(PlanSet())


@pytest.mark.parametrize("kind", ["keys", "values", "items"])
def test_views_are_live(kind):
    mapping = {"a": 1}
    ours, real = DictView(mapping, kind), getattr(mapping, kind)()
    mapping["b"] = 2
    assert (repr(ours), len(ours), list(reversed(ours)), "b" in ours) == (
        repr(real),
        2,
        list(reversed(real)),
        "b" in real,
    )


def test_a_default_dict_prints_as_one_but_never_fills_itself():
    ours = DefaultDict(list, a=[1])
    assert repr({"b": 2} | ours.copy()) == repr({"b": 2} | defaultdict(list, a=[1]))
    with pytest.raises(KeyError):
        ours["missing"]
