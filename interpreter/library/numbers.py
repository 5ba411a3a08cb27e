"""Numbers, with the `math`, `decimal` and `statistics` modules."""

import decimal
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from importlib import import_module
from typing import Any

from bactrian.interpreter.library.bounds import (
    MAX_INT_BITS,
    check_bits,
    check_clock,
    check_decimal,
    decimal_cost,
    foresee,
    items_size,
    paced,
    reserve,
)
from bactrian.interpreter.library.entry import Entry, Reads, Result
from bactrian.interpreter.library.operators import multiply
from bactrian.interpreter.library.tables import Members, Methods, Properties, constants, module, properties, rows, table


class StatisticsError(ValueError):
    """Stands in for the class of that name, so that `statistics` is imported only when a plan uses it."""

    __module__ = "statistics"


def _checked(function: Callable[..., int]) -> Callable[..., int]:
    """For a function that makes an integer in linear time."""

    def run(*arguments: Any, **keywords: Any) -> int:
        number = function(*arguments, **keywords)
        if number.bit_length() > MAX_INT_BITS:
            check_bits(number.bit_length())
        return number

    return run


def _int_cost(value: object = 0, /, base: object = 10) -> int:
    check_decimal(value)
    if isinstance(value, str | bytes) and len(value) > MAX_INT_BITS and value.strip()[1:MAX_INT_BITS].isdigit():
        check_bits(len(value.strip()))
    return 0


def _to_bytes_cost(number: int, /, length: int = 1, *_: object, **__: object) -> int:
    return length


def _decimal(value: Any = "0") -> Decimal:
    number = Decimal(value)
    check_decimal(number)
    return number


def _factorial_cost(n: int, /) -> int:
    return _permutations_cost(n)


def _permutations_cost(n: int, k: int | None = None, /) -> int:
    k = n if k is None else k
    if 0 <= k <= n:
        check_bits(k * (n.bit_length() - 1))
    return 0


def _combinations_cost(n: int, k: int, /) -> int:
    k = min(k, n - k)
    if k > 0:
        check_bits(k * ((n // k).bit_length() + 1))
    return 0


def _folded(combine: Callable[[Any, Any], Any], items: Iterable[Any], total: Any) -> Any:
    for item in items:
        check_clock()
        total = combine(total, item)
    return total


def _product(items: Iterable[Any], /, *, start: Any = 1) -> Any:
    return _folded(multiply, items, start)


def _statistic(name: str, samples: int = 1) -> Entry:
    """The first `samples` arguments are sequences of numbers."""

    def run(*arguments: Any, **keywords: Any) -> Any:
        statistics = import_module("statistics")
        data = [_sample(items, numeric=name not in _ORDINAL) for items in arguments[:samples]]
        options = [*arguments[samples:]]
        if "data" in keywords:
            keywords["data"] = _sample(keywords["data"], numeric=name not in _ORDINAL)
        if name in _WEIGHTED:
            options = [option if option is None else _sample(option, numeric=True) for option in options]
            if keywords.get("weights") is not None:
                keywords["weights"] = _sample(keywords["weights"], numeric=True)
        else:
            _sample(
                [value for value in (*options, *keywords.values()) if not isinstance(value, _OPTIONS)], numeric=True
            )
        if isinstance(keywords.get("n"), int):
            foresee(keywords["n"] * 20)
        try:
            return getattr(statistics, name)(*(map(paced, data) if "mode" in name else data), *options, **keywords)
        except statistics.StatisticsError as error:
            raise StatisticsError(*error.args) from None

    return Entry(f"statistics.{name}", run, Result.PART if name in _ORDINAL else Result.NEW)


_ORDINAL = frozenset({"median", "median_high", "median_low", "mode", "multimode"})
_WEIGHTED = frozenset({"fmean"})
_OPTIONS = (str, list, type(None))


def _sample(items: Iterable[Any], *, numeric: bool) -> list[Any]:
    reserve(items_size(items))
    values = list(items)
    steps = 10 * len(values)
    foresee(steps)
    for value in values if numeric else ():
        # Sums are exact fractions, whose cost grows with the square of their digits.
        if isinstance(value, Decimal):
            check_decimal(value)
            steps += (len(str(value)) + abs(value.adjusted())) ** 2 // 100
        elif isinstance(value, int):
            steps += value.bit_length() ** 2 // 10_000
        elif not isinstance(value, float):
            raise TypeError(f"can't convert type {type(value).__name__!r} to numerator/denominator")
        foresee(steps)
    return values


TYPES = {
    bool: Entry("bool", bool, Result.FROZEN, reads=Reads.OUTLINE),
    int: Entry("int", _checked(int), Result.FROZEN, cost=_int_cost),
    float: Entry("float", float, Result.FROZEN),
    complex: Entry("complex", complex, Result.FROZEN),
    Decimal: Entry("decimal.Decimal", _decimal, Result.FROZEN),
}

METHODS: Methods = {
    int: table(
        *rows(int, "as_integer_ratio bit_count bit_length conjugate", Result.FROZEN),
        *rows(int, "to_bytes", Result.FROZEN, cost=_to_bytes_cost),
        Entry("int.is_integer", lambda number, /: True, Result.FROZEN),
    ),
    float: table(*rows(float, "as_integer_ratio conjugate hex is_integer", Result.FROZEN)),
    complex: table(*rows(complex, "conjugate", Result.FROZEN)),
    Decimal: table(
        *rows(Decimal, "adjusted copy_abs copy_negate is_finite is_infinite is_nan is_signed is_zero", Result.FROZEN),
        *rows(Decimal, "as_integer_ratio compare copy_sign exp ln log10 max min", Result.FROZEN, cost=decimal_cost),
        *rows(Decimal, "normalize quantize scaleb sqrt to_eng_string", Result.FROZEN, cost=decimal_cost),
        *rows(Decimal, "to_integral to_integral_value", Result.FROZEN, cost=decimal_cost),
    ),
}

STATIC_MEMBERS: Members = {
    int: table(Entry("int.from_bytes", _checked(int.from_bytes), Result.FROZEN)),
    float: table(*rows(float, "fromhex", Result.FROZEN)),
    Decimal: table(*rows(Decimal, "from_float", Result.FROZEN)),
}

PROPERTIES: Properties = {
    int: properties("denominator imag numerator real"),
    float: properties("imag real"),
    complex: properties("imag real"),
    Decimal: properties("imag real"),
}

MODULES = {
    **module(
        "math",
        *rows(math, "acos acosh asin asinh atan atan2 atanh cos cosh degrees radians sin sinh tan tanh", Result.FROZEN),
        *rows(math, "cbrt exp exp2 expm1 isqrt log log10 log1p log2 pow sqrt erf erfc gamma lgamma", Result.FROZEN),
        *rows(math, "copysign dist fabs fmod frexp fsum hypot ldexp modf remainder", Result.FROZEN),
        *rows(math, "isclose isfinite isinf isnan", Result.FROZEN),
        *rows(math, "ceil floor trunc", Result.FROZEN, cost=decimal_cost),
        *rows(math, "factorial", Result.FROZEN, cost=_factorial_cost),
        *rows(math, "perm", Result.FROZEN, cost=_permutations_cost),
        *rows(math, "comb", Result.FROZEN, cost=_combinations_cost),
        Entry("math.gcd", lambda *numbers: _folded(math.gcd, numbers, 0), Result.FROZEN),
        Entry("math.lcm", lambda *numbers: _folded(_checked(math.lcm), numbers, 1), Result.FROZEN),
        Entry("math.prod", _product, Result.PART),
        **constants(math, "e inf nan pi tau"),
    ),
    **module(
        "decimal",
        **constants(decimal, "Decimal DecimalException DivisionByZero InvalidOperation Overflow"),
        **constants(decimal, "ROUND_05UP ROUND_CEILING ROUND_DOWN ROUND_FLOOR ROUND_UP"),
        **constants(decimal, "ROUND_HALF_DOWN ROUND_HALF_EVEN ROUND_HALF_UP"),
    ),
    **module(
        "statistics",
        *map(_statistic, sorted(_ORDINAL)),
        *map(_statistic, ("fmean", "geometric_mean", "mean", "pstdev", "pvariance", "quantiles", "stdev", "variance")),
        *(_statistic(name, samples=2) for name in ("correlation", "covariance")),
        StatisticsError=StatisticsError,
    ),
}
