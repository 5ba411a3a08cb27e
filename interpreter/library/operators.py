"""The operators, keyed by their `ast` classes."""

import ast
import math
import operator
from collections import Counter, deque
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from bactrian.interpreter.library.bounds import (
    SLOT,
    char_size,
    check_bits,
    check_decimal,
    foresee,
    items_size,
    paced,
    reserve,
)
from bactrian.interpreter.library.entry import Entry, Reads, Result
from bactrian.interpreter.library.formatting import format_field, percent
from bactrian.interpreter.values.annotations import is_form, subscript_form, union_form

_TEXT = (str, bytes)
_SEQUENCES = (str, bytes, list, tuple, deque)


def concatenation_cost(left: Any, right: Any, /) -> int:
    if isinstance(left, _TEXT):
        return (len(left) + len(right)) * char_size(left, right)
    return (len(left) + len(right)) * SLOT if isinstance(left, _SEQUENCES) else 0


def _check_product(left: Any, right: Any) -> None:
    if not isinstance(left, int):
        left, right = right, left
    if not isinstance(left, int):
        return
    if isinstance(right, int):
        check_bits(left.bit_length() + right.bit_length())
    elif isinstance(right, _SEQUENCES):
        reserve(left * len(right) * (char_size(right) if isinstance(right, _TEXT) else SLOT))


def multiply(left: Any, right: Any, /) -> Any:
    _check_product(left, right)
    return left * right


def _multiply_in_place(left: Any, right: Any, /) -> Any:
    _check_product(left, right)
    left *= right
    return left


def power(base: Any, exp: Any, mod: Any = None) -> Any:
    for value in (base, exp, mod):
        check_decimal(value)
    if isinstance(base, int) and isinstance(exp, int):
        if isinstance(mod, int):
            foresee(exp.bit_length() * (mod.bit_length() // 30) ** 2 // 30)
        elif mod is None and exp > 0 and abs(base) > 1:
            check_bits(exp)
            check_bits(exp * math.log2(abs(base)))
    elif isinstance(base, Decimal) or isinstance(exp, Decimal):
        for value in (base, exp, mod):
            check_decimal(Decimal(value) if isinstance(value, int) else None)
    return pow(base, exp, mod)


def _shift_left(value: Any, places: Any, /) -> Any:
    if isinstance(value, int) and isinstance(places, int) and value:
        check_bits(value.bit_length() + places)
    return value << places


def _modulo(left: Any, right: Any, /) -> Any:
    return percent(left, right) if isinstance(left, _TEXT) else left % right


def _either(left: Any, right: Any, /) -> Any:
    return union_form(left, right) if is_form(left) or is_form(right) else left | right


def _either_in_place(left: Any, right: Any, /) -> Any:
    if is_form(left) or is_form(right):
        return union_form(left, right)
    left |= paced(right) if isinstance(left, dict) else right
    return left


def _on_counts(combine: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A counter applies the operator to each count, which would change a list or set that stood in for one."""

    def run(left: Any, right: Any, /) -> Any:
        if type(left) is Counter and not all(isinstance(count, int | float | Decimal) for count in left.values()):
            raise TypeError("the counts of a Counter must be numbers")
        return combine(left, right)

    return run


def _extension_cost(left: Any, right: Any, /) -> int:
    return items_size(right) if isinstance(left, list | deque) else concatenation_cost(left, right)


def _get_item(base: Any, key: Any, /) -> Any:
    return subscript_form(base, key) if is_form(base) else base[key]


def _slice_assignment_cost(base: object, key: object, value: object, /) -> int:
    return items_size(value) if isinstance(key, slice) else 0


def _pure(name: str, result: Result, run: Callable[..., Any] | None = None, **columns: Any) -> Entry:
    return Entry(f"operator.{name}", run or getattr(operator, name), result, **columns)


def _in_place(name: str, run: Callable[..., Any] | None = None, **columns: Any) -> Entry:
    return _pure(name, Result.PART, run, mutates=True, **columns)


BINARY: Mapping[type[ast.operator], Entry] = {
    ast.Add: _pure("add", Result.NEW, cost=concatenation_cost),
    ast.Sub: _pure("sub", Result.NEW),
    ast.Mult: _pure("mul", Result.NEW, multiply),
    ast.MatMult: _pure("matmul", Result.FROZEN),
    ast.Div: _pure("truediv", Result.FROZEN),
    ast.FloorDiv: _pure("floordiv", Result.FROZEN),
    ast.Mod: _pure("mod", Result.FROZEN, _modulo),
    ast.Pow: _pure("pow", Result.FROZEN, power),
    ast.LShift: _pure("lshift", Result.FROZEN, _shift_left),
    ast.RShift: _pure("rshift", Result.FROZEN),
    ast.BitOr: _pure("or_", Result.NEW, _either),
    ast.BitXor: _pure("xor", Result.NEW),
    ast.BitAnd: _pure("and_", Result.NEW),
}

IN_PLACE: Mapping[type[ast.operator], Entry] = {
    ast.Add: _in_place("iadd", _on_counts(operator.iadd), cost=_extension_cost),
    ast.Sub: _in_place("isub", _on_counts(operator.isub)),
    ast.Mult: _in_place("imul", _multiply_in_place),
    ast.MatMult: _in_place("imatmul"),
    ast.Div: _in_place("itruediv"),
    ast.FloorDiv: _in_place("ifloordiv"),
    ast.Mod: _in_place("imod", _modulo),
    ast.Pow: _in_place("ipow", power),
    ast.LShift: _in_place("ilshift", _shift_left),
    ast.RShift: _in_place("irshift"),
    ast.BitOr: _in_place("ior", _either_in_place),
    ast.BitXor: _in_place("ixor"),
    ast.BitAnd: _in_place("iand"),
}

UNARY: Mapping[type[ast.unaryop], Entry] = {
    ast.UAdd: _pure("pos", Result.NEW),
    ast.USub: _pure("neg", Result.NEW),
    ast.Invert: _pure("invert", Result.FROZEN),
    ast.Not: _pure("not_", Result.FROZEN, reads=Reads.OUTLINE),
}

COMPARE: Mapping[type[ast.cmpop], Entry] = {
    ast.Eq: _pure("eq", Result.FROZEN),
    ast.NotEq: _pure("ne", Result.FROZEN),
    ast.Lt: _pure("lt", Result.FROZEN),
    ast.LtE: _pure("le", Result.FROZEN),
    ast.Gt: _pure("gt", Result.FROZEN),
    ast.GtE: _pure("ge", Result.FROZEN),
    ast.Is: _pure("is_", Result.FROZEN, reads=Reads.TYPE),
    ast.IsNot: _pure("is_not", Result.FROZEN, reads=Reads.TYPE),
    ast.In: Entry("in", lambda item, items: item in items, Result.FROZEN),
    ast.NotIn: Entry("not in", lambda item, items: item not in items, Result.FROZEN),
}

GET_ITEM = _pure("getitem", Result.PART, _get_item, reads=Reads.SLOTS)
SET_ITEM = _pure("setitem", Result.FROZEN, mutates=True, reads=Reads.SLOTS, cost=_slice_assignment_cost)
DELETE_ITEM = _pure("delitem", Result.FROZEN, mutates=True, reads=Reads.SLOTS)
FORMAT = Entry("f-string", format_field, Result.FROZEN)

OPERATORS = (
    *BINARY.values(),
    *IN_PLACE.values(),
    *UNARY.values(),
    *COMPARE.values(),
    GET_ITEM,
    SET_ITEM,
    DELETE_ITEM,
    FORMAT,
)
