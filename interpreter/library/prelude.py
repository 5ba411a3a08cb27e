"""The builtin functions and exceptions."""

import builtins
from collections.abc import Iterable
from decimal import Decimal
from hashlib import blake2b
from types import FunctionType
from typing import Any

from pydantic import ValidationError

from bactrian.interpreter.errors import MissingTool, NotEnoughInformation, ToolError
from bactrian.interpreter.library.bounds import check_bits, check_clock, check_decimal, items_size, paced, reserve
from bactrian.interpreter.library.containers import sorting_cost
from bactrian.interpreter.library.entry import Entry, Reads, Result, Shares
from bactrian.interpreter.library.formatting import format_value
from bactrian.interpreter.library.lookup import CLASS_NAME, attribute, type_of
from bactrian.interpreter.library.operators import concatenation_cost, power
from bactrian.interpreter.library.tables import Properties, constants, module, properties, rows, table
from bactrian.interpreter.library.text import join
from bactrian.interpreter.values.opaque import Callee, Opaque
from bactrian.interpreter.values.sets import PlanFrozenSet, PlanSet


def _getattr(value: object, name: str, /, *default: object) -> object:
    if len(default) > 1:
        raise TypeError(f"getattr expected at most 3 arguments, got {len(default) + 2}")
    if not isinstance(name, str):
        raise TypeError(f"attribute name must be string, not {type(name).__name__!r}")
    try:
        return attribute(value, name)
    except AttributeError:
        if default:
            return default[0]
        raise


def _hasattr(value: object, name: str, /) -> bool:
    absent = object()
    return _getattr(value, name, absent) is not absent


def _callable(value: object, /) -> bool:
    return isinstance(value, Callee | type)


def _type(*arguments: object) -> type:
    if len(arguments) != 1:
        raise TypeError("type() takes 1 argument")
    return type_of(arguments[0])


def _iter(*arguments: Any) -> Any:
    if len(arguments) != 1:
        raise TypeError("iter() takes 1 argument")
    return iter(arguments[0])


def _hash(value: object, /) -> int:
    hash(value)  # For CPython's error.
    return hash(_without_salt(value))


def _without_salt(value: object) -> object:
    """CPython's hash of text, or of an address, differs from process to process, which a replay must not."""
    if isinstance(value, tuple):
        return tuple(map(_without_salt, value))
    if isinstance(value, str):
        value = value.encode(errors="surrogatepass")
    if isinstance(value, bytes):
        return int.from_bytes(blake2b(value, digest_size=8).digest())
    if isinstance(value, int | float | Decimal | None):
        return value if value is not None and value == value else 0
    raise TypeError("hash() takes only numbers, text, None and tuples of these")


class Marker(Opaque):
    """What `object()` gives."""

    __slots__ = ("token",)
    token: str
    """Tells it from every other, once it has been stored."""

    def __repr__(self) -> str:
        return "<object object>"


Marker.__name__ = "object"


def _print(*values: object, sep: Any = None, end: Any = None, file: None = None, flush: object = False) -> str:
    """The text that CPython would write."""
    if file is not None:
        raise TypeError("print() cannot write to a file")
    for name, option in (("sep", sep), ("end", end)):
        if option is not None and not isinstance(option, str):
            raise TypeError(f"{name} must be None or a string, not {type(option).__name__}")
    line: str = join(" " if sep is None else sep, list(map(str, values)))
    return "".join((line, "\n" if end is None else end))


def _sorted(items: Iterable[Any], /, **options: Any) -> list[Any]:
    reserve(items_size(items))
    ordered = list(items)
    reserve(sorting_cost(ordered))
    ordered.sort(**options)
    return ordered


def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    if isinstance(start, int | float | str | bytes):
        return sum(paced(items), start)
    for item in items:  # Each step copies the whole total, which may be a list.
        check_clock()
        if type(item) is type(start):
            reserve(concatenation_cost(start, item))
        start = start + item
    return start


def _round_cost(number: object, ndigits: object = None) -> int:
    check_decimal(number)
    if isinstance(number, int) and isinstance(ndigits, int):
        check_bits(-3 * ndigits)
    return 0


def _escaping_cost(value: object, /) -> int:
    return len(value) * (4 if value.isascii() else 12) if isinstance(value, str | bytes) else 0


def _exception(cls: type[Exception], /, *arguments: object) -> Exception:
    if issubclass(cls, ValidationError):  # One that is made by hand has no errors inside, and pydantic panics on it.
        raise TypeError("only a model can raise `ValidationError`; raise `ValueError` instead")
    # An initialiser written in Python calls methods of its arguments and keeps them as attributes.
    if isinstance(cls.__init__, FunctionType) and not all(isinstance(part, str | int | None) for part in arguments):
        raise TypeError(f"{cls.__name__}() takes only text and integers")
    return cls(*arguments)


def _builtin(names: str, result: Result, **columns: Any) -> list[Entry]:
    return rows(builtins, names, result, prefix="", **columns)


_FUNCTIONS = table(
    *_builtin("abs all any bin chr divmod hex issubclass oct ord", Result.FROZEN),
    *_builtin("ascii repr", Result.FROZEN, cost=_escaping_cost),
    *_builtin("isinstance", Result.FROZEN, reads=Reads.TYPE),
    *_builtin("len", Result.FROZEN, reads=Reads.OUTLINE),
    *_builtin("round", Result.FROZEN, cost=_round_cost),
    *_builtin("max min", Result.PART, shares=Shares.CHOICE, calls=("key",)),
    *_builtin("next", Result.PART, shares=Shares.PICK),
    *_builtin("enumerate reversed zip", Result.LAZY, shares=Shares.ITEMS),
    *_builtin("filter map", Result.LAZY, shares=Shares.ITEMS, calls=(0,)),
    Entry("callable", _callable, Result.FROZEN, reads=Reads.TYPE),
    Entry("format", format_value, Result.FROZEN),
    Entry("getattr", _getattr, Result.PART),
    Entry("hasattr", _hasattr, Result.FROZEN, reads=Reads.OUTLINE),
    Entry("hash", _hash, Result.FROZEN),
    Entry("iter", _iter, Result.LAZY, shares=Shares.ITERATOR),
    Entry("pow", power, Result.FROZEN),
    Entry("print", _print, Result.FROZEN, prints=True),
    Entry("sorted", _sorted, Result.NEW, shares=Shares.ITEMS, calls=("key",)),
    Entry("sum", _sum, Result.PART, shares=Shares.PICK),
)

# Only `Exception` and its subclasses can be made, so a plan can name `BaseException` but never raise past the host.
_EXCEPTIONS = {
    **constants(builtins, "BaseException KeyboardInterrupt Exception ArithmeticError AssertionError AttributeError"),
    **constants(builtins, "BlockingIOError BrokenPipeError BufferError ChildProcessError ConnectionAbortedError"),
    **constants(builtins, "ConnectionError ConnectionRefusedError ConnectionResetError EOFError EnvironmentError"),
    **constants(builtins, "FileExistsError FileNotFoundError FloatingPointError IOError ImportError IndexError"),
    **constants(builtins, "InterruptedError IsADirectoryError KeyError LookupError MemoryError ModuleNotFoundError"),
    **constants(builtins, "NameError NotADirectoryError NotImplementedError OSError OverflowError PermissionError"),
    **constants(builtins, "ProcessLookupError RecursionError ReferenceError RuntimeError StopIteration SyntaxError"),
    **constants(builtins, "SystemError TimeoutError TypeError UnboundLocalError UnicodeDecodeError UnicodeEncodeError"),
    **constants(builtins, "UnicodeError UnicodeTranslateError ValueError ZeroDivisionError"),
    **constants(builtins, "Warning DeprecationWarning RuntimeWarning UserWarning"),
    "NotEnoughInformation": NotEnoughInformation,
    "NotEnoughInformationError": NotEnoughInformation,  # CaMeL's name.
    "MissingTool": MissingTool,
    "ToolError": ToolError,
}

PRELUDE = {
    **_FUNCTIONS,
    **_EXCEPTIONS,
    **constants(builtins, "bool bytes complex dict float int list object range slice str tuple type Ellipsis"),
    "frozenset": PlanFrozenSet,
    "set": PlanSet,
}

MODULES = module("__future__", annotations=None)

TYPES = {
    object: Entry("object", lambda: Marker(), Result.FROZEN),
    type: Entry("type", _type, Result.FROZEN, reads=Reads.TYPE),
}

CONSTRUCTORS = {Exception: Entry("Exception", _exception, Result.NEW)}

PROPERTIES: Properties = {
    object: {CLASS_NAME: lambda value: type_of(value).__name__},
    type: properties("__name__"),
    BaseException: properties("args"),
    Callee: {"__name__": lambda callee: callee.name.rpartition(".")[2]},
}
